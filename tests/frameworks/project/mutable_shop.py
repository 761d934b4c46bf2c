"""One simulated shop on five frameworks. The mutation test gives each scenario an edited copy of this file."""

import agents
import pydantic_ai
import strands
from google.adk.agents import Agent as AdkAgent
from google.adk.runners import InMemoryRunner
from google.genai.types import GenerateContentConfig
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from strands.models import BedrockModel

SYSTEM = "You work in a bookshop."
TEMPERATURE = 0.25
SIZE = "mini"
FEES = {"north": 12.95, "south": 8.5}
refunds = []


def shipping_fee(zone: str) -> str:
    """What it costs to send a parcel."""
    return f"{FEES[zone]:.2f}"


def refund(order: str) -> str:
    """Give the money for an order back."""
    refunds.append(order)
    return f"refunded {order}"


TOOLS = [shipping_fee, refund]


def polished(answer):
    return answer.strip()


async def with_langgraph(prompt):
    agent = create_agent(ChatOpenAI(model=f"gpt-4o-{SIZE}", temperature=TEMPERATURE), TOOLS, system_prompt=SYSTEM)
    return (await agent.ainvoke({"messages": [("user", prompt)]}))["messages"][-1].text


async def with_openai_agents(prompt):
    tools, settings = list(map(agents.function_tool, TOOLS)), agents.ModelSettings(temperature=TEMPERATURE)
    agent = agents.Agent("shop", instructions=SYSTEM, model=f"gpt-4o-{SIZE}", tools=tools, model_settings=settings)
    result = agents.Runner.run_streamed(agent, prompt)
    async for _ in result.stream_events():
        pass
    return result.final_output


async def with_pydantic_ai(prompt):
    settings = {"temperature": TEMPERATURE}
    agent = pydantic_ai.Agent(f"openai-chat:gpt-4o-{SIZE}", instructions=SYSTEM, tools=TOOLS, model_settings=settings)
    return (await agent.run(prompt)).output


async def with_strands(prompt):
    model = BedrockModel(model_id=f"simulated-{SIZE}", temperature=TEMPERATURE)
    agent = strands.Agent(model, tools=list(map(strands.tool, TOOLS)), system_prompt=SYSTEM, callback_handler=None)
    return str(await agent.invoke_async(prompt))


async def with_adk(prompt):
    settings = GenerateContentConfig(temperature=TEMPERATURE)
    agent = AdkAgent(
        name="shop", model=f"gemini-{SIZE}", instruction=SYSTEM, tools=TOOLS, generate_content_config=settings
    )
    return (await InMemoryRunner(agent).run_debug(prompt, quiet=True))[-1].content.parts[0].text
