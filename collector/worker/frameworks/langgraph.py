"""LangGraph's graphs, which LangChain's `create_agent` returns too."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from copy import deepcopy
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, convert_to_messages
from langchain_core.runnables import Runnable
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel
from langgraph.store.base import BaseStore, Item, PutOp
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command

from regate.collector.worker import calls
from regate.collector.worker.frameworks import sessions
from regate.collector.worker.frameworks.holdings import Holdings
from regate.collector.worker.frameworks.interface import Ask, Framework, text_of
from regate.collector.worker.frameworks.sessions import AgentSession
from regate.collector.worker.taps.patching import around, around_async
from regate.datasets.support.errors import RegateError

_INPUT_KEYS = {"input", "question", "query", "prompt", "user_input"}
_ANSWER_KEYS = {"answer", "response", "output", "reply", "final_answer", "final_response", "generation"}
_MIDDLEWARE_HOOKS = ("wrap_model_call", "wrap_tool_call")


class LangGraph(Framework):
    name = "LangGraph"
    agents = (Pregel, StateGraph)

    def __init__(self) -> None:
        self._watched: set[type] = set()
        self._writers: dict[tuple[Any, tuple[str, ...], str], str | None] = {}

    @asynccontextmanager
    async def conversation(self, agent: Any, session: AgentSession) -> AsyncIterator[Ask]:
        yield _Thread(agent.compile() if isinstance(agent, StateGraph) else agent, session).ask

    @asynccontextmanager
    async def isolated(self, session: AgentSession) -> AsyncIterator[None]:
        """A store outlasts a thread by design, and tools may use it directly, so it is watched and not replaced."""
        for kind in {type(store) for store in session.holdings.of(BaseStore)} - self._watched:
            self._watched.add(kind)
            around(kind, "batch")(self._batch)
            around_async(kind, "abatch")(self._batch_async)
        yield

    def _batch(self, original: Any, store: Any, ops: Any) -> Any:
        ops = list(ops)
        return self._checked(store, ops, original(store, ops))

    async def _batch_async(self, original: Any, store: Any, ops: Any) -> Any:
        ops = list(ops)
        return self._checked(store, ops, await original(store, ops))

    def _checked(self, store: Any, operations: list[Any], results: list[Any]) -> list[Any]:
        session = sessions.current()
        own = session.context.session_id if session else None
        for item in (item for result in results for item in (result if isinstance(result, list) else [result])):
            writer = isinstance(item, Item) and self._writers.get((store, tuple(item.namespace), item.key))
            if session and writer and writer != own:
                if isinstance(store, InMemoryStore):
                    session.keep_apart("InMemoryStore")
                session.refuse(
                    f"One trial read what another had put in the graph's store, under {item.namespace}. Put the "
                    "config's `user_id` in the namespace, or name a function that builds the graph with a new store."
                )
        for operation in operations:
            if isinstance(operation, PutOp):
                self._writers[store, tuple(operation.namespace), operation.key] = own
        return results


class _Thread:
    def __init__(self, graph: Any, session: AgentSession) -> None:
        self._graph = graph
        self._is_async = _needs_async(session.holdings)
        own = (graph.config or {}).get("configurable", {})
        name = session.context.session_id
        self._config = {"configurable": {"user_id": name, **own, "thread_id": name}}
        self._remembers = isinstance(graph.checkpointer, BaseCheckpointSaver)
        self._state: Any = None
        self._interrupted = False

    async def ask(self, prompt: Any) -> str:
        given = Command(resume=prompt) if self._interrupted else self._input(deepcopy(prompt))
        output = await calls.call(self._graph.ainvoke if self._is_async else self._graph.invoke, given, self._config)
        state = _fields(output)
        interrupts = state.pop("__interrupt__", ()) if isinstance(state, dict) else ()
        self._interrupted = bool(interrupts) and self._remembers
        before, self._state = self._state, state
        return "\n".join(text_of(one.value) for one in interrupts) if interrupts else _reply(state, before, prompt)

    def _input(self, prompt: Any) -> Any:
        """Without a checkpointer, the last turn's state is handed back."""
        kept = None if self._remembers else self._state
        keys = _input_keys(self._graph)
        if keys == ["__root__"]:
            return [*(kept or ()), HumanMessage(text_of(prompt))]
        if not keys:  # the functional API
            return prompt
        state = {key: value for key, value in (kept or {}).items() if key != "structured_response"}
        new = prompt if isinstance(prompt, dict) else _placed(prompt, keys)
        if "messages" in new:
            overwrites = type(self._graph.channels.get("messages")).__name__ == "LastValue"
            earlier = (self._state or {}).get("messages", ()) if overwrites or not self._remembers else ()
            added = new["messages"] if isinstance(new["messages"], list) else [new["messages"]]
            new["messages"] = [*earlier, *added]
        return {**state, **new}


def _input_keys(graph: Any) -> list[str]:
    builder = getattr(graph, "builder", None)
    return list(builder.schemas[getattr(builder, "input_schema", None) or builder.input]) if builder else []


def _placed(text: str, keys: list[str]) -> dict[str, Any]:
    named = [key for key in keys if key in _INPUT_KEYS]
    if "messages" in keys:
        return {"messages": [HumanMessage(text)], **dict.fromkeys(named, text)}
    if len(chosen := named or [key for key in keys if key not in _ANSWER_KEYS] or keys) == 1:
        return {chosen[0]: text}
    raise RegateError(
        f"The graph's input has no `messages`, and any of {', '.join(chosen)} might take the prompt. "
        "Write the scenario's input as a mapping of these fields."
    )


def _reply(state: Any, before: Any, prompt: Any) -> str:
    if isinstance(state, list) and state and isinstance(state[-1], AIMessage):
        state = {"messages": state}
    if not isinstance(state, dict):
        return _words(state)
    if state.get("structured_response") is not None:
        return text_of(state["structured_response"])
    answers = {key: value for key, value in state.items() if key in _ANSWER_KEYS and value}
    changed = [value for key, value in answers.items() if value != (before or {}).get(key)]
    if len(changed) == 1:  # written from the messages, so later than they
        return _words(changed[0])
    last = convert_to_messages(state["messages"][-1:]) if state.get("messages") else []
    if last and isinstance(last[0], (AIMessage, ToolMessage)):  # a tool may return directly
        return _words(last[0])
    if len(answers) == 1:
        return _words(*answers.values())
    # The user's own words are never the answer.
    asked = prompt if isinstance(prompt, dict) else dict.fromkeys(state, prompt)
    rest = {key: value for key, value in state.items() if key != "messages" and (key, value) not in asked.items()}
    return "" if not rest else _words(*rest.values()) if len(rest) == 1 else text_of(rest)


def _words(value: Any) -> str:
    if not isinstance(value, (AIMessage, ToolMessage)):
        return "" if value is None else text_of(value)
    blocks = [value.content] if isinstance(value.content, str) else value.content
    return "".join(b if isinstance(b, str) else b.get("text", "") if b.get("type") == "text" else "" for b in blocks)


def _fields(state: Any) -> Any:
    is_record = dataclasses.is_dataclass(state) or hasattr(type(state), "model_fields")
    return dict(vars(state)) if is_record and not isinstance(state, AIMessage) else state


def _needs_async(holdings: Holdings) -> bool:
    """`invoke` fails on a part that is only async, and `ainvoke` on a checkpointer or middleware that is only sync."""
    for part in map(vars, holdings.of(Runnable)):
        if (part.get("afunc") or part.get("coroutine")) and not part.get("func"):
            return True
    base = getattr(sys.modules.get("langchain.agents.middleware.types"), "AgentMiddleware", None)
    for kind in map(type, holdings.of(base) if base else ()):
        overridden = {name for name in dir(base) if getattr(kind, name, None) is not getattr(base, name, None)}
        if any(f"a{hook}" in overridden and hook not in overridden for hook in _MIDDLEWARE_HOOKS):
            return True
    return any(type(saver).__name__.startswith("Async") for saver in holdings.of(BaseCheckpointSaver))


FRAMEWORK = LangGraph()
