import contextvars
from concurrent.futures import ThreadPoolExecutor
from typing import TypedDict

import tools
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain.agents.structured_output import ToolStrategy
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.store.memory import InMemoryStore
from langgraph.types import interrupt
from pydantic import BaseModel

check_stock, refund = tool(tools.check_stock), tool(tools.refund)
model = ChatOpenAI(model="gpt-5")
bound = model.bind_tools([check_stock, refund])


class Quote(BaseModel):
    title: str


def build(**options):
    return create_agent(model, [check_stock, refund], **options)


def graph(node, state=MessagesState):
    return StateGraph(state).add_node("model", node).add_edge(START, "model")


def looping(node):
    built = graph(node).add_node("tools", ToolNode([check_stock, refund])).add_edge("tools", "model")
    return built.add_conditional_edges("model", tools_condition)


async def think(state):
    return {"messages": [await bound.ainvoke(state["messages"])]}


@wrap_model_call
def only_sync(request, handler):
    return handler(request)


@wrap_model_call
async def only_async(request, handler):
    return await handler(request)


@tool
def colleague(request: str) -> str:
    """Ask a colleague."""
    return agent.invoke({"messages": [("user", request)]})["messages"][-1].text


def function(prompt):
    return agent.invoke({"messages": [("user", prompt)]})["messages"][-1].text


agent = build()
method = agent.invoke
checkpointed = build(checkpointer=InMemorySaver())
uncompiled = looping(lambda state: {"messages": [bound.invoke(state["messages"])]})
async_node = looping(think).compile()
sync_middleware = build(middleware=[only_sync])
async_middleware = build(middleware=[only_async])
delegating = create_agent(model, [colleague])
structured = build(response_format=ToolStrategy(Quote))
hosted = create_agent(ChatOpenAI(model="gpt-5", use_responses_api=True), [check_stock, {"type": "web_search"}])


class Inquiry(TypedDict):
    question: str
    notes: str
    answer: str


class Form(TypedDict):
    city: str
    day: str


def remember(state, *, store):
    known = [item.value["said"] for item in store.search(("everyone",))]
    store.put(("everyone",), state["messages"][-1].id, {"said": state["messages"][-1].text})
    return {"messages": [("ai", str(known))]}


def pooled(prompt):
    with ThreadPoolExecutor() as pool:
        return pool.submit(lambda: check_stock.invoke({"sku": prompt})).result()


def detached(prompt):
    return contextvars.Context().run(check_stock.invoke, {"sku": prompt})


routing = graph(lambda state: {"answer": check_stock.invoke(state["question"])}, Inquiry)
answering = graph(lambda state: {"notes": "private", "answer": state["question"].upper()}, Inquiry)
form = graph(lambda state: {"day": f"Monday in {state['city']}"}, Form)
silent = graph(lambda state: {})
asking = graph(lambda state: {"messages": [("ai", "You said " + interrupt("Sure?"))]}).compile(InMemorySaver())
remembering = graph(remember).compile(store=InMemoryStore())
