"""Agents that are a framework's objects, and the scenario's tool set and fixtures wherever a framework runs a tool."""

from __future__ import annotations

import importlib
import inspect
import sys
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from functools import cache
from typing import TYPE_CHECKING, Any, cast

from regate.collector.worker.frameworks.holdings import holdings_of
from regate.collector.worker.frameworks.interface import Ask, Framework, Streamed
from regate.collector.worker.frameworks.sessions import AgentSession, kept_in, opened
from regate.datasets.support.errors import RegateError

if TYPE_CHECKING:
    from regate.datasets.agents import Context

__all__ = ["Streamed", "conversation_with", "is_framework_object", "kept_in", "may_read_pins", "session_around"]

# A module that shows that the agent uses the framework, and the module here that knows it.
_KNOWN = {
    "langchain_core.runnables": "langchain",
    "langgraph.pregel": "langgraph",
    "agents.run_context": "openai_agents",
    "pydantic_ai.agent": "pydantic_ai",
    "google.adk.agents": "adk",
    "strands.agent": "strands",
    "bedrock_agentcore.runtime.app": "agentcore",
}
_PACKAGES = (
    "langchain_core.",
    "langgraph.",
    "agents.",
    "pydantic_ai.",
    "google.adk.",
    "strands.",
    "bedrock_agentcore.",
)


def is_framework_object(candidate: object) -> bool:
    """Or one of the framework's own methods of such an object, like `graph.invoke`."""
    return _framework_of(_owner(candidate)) is not None


def conversation_with(
    agent: object, context: Context, pinned: dict[str, Any]
) -> AbstractAsyncContextManager[Ask] | None:
    """One trial's session, which yields the function that plays a turn. None for what is no framework's object.

    `pinned` is the scenario's context as JSON.
    """
    agent = _owner(agent)
    framework = _framework_of(agent)
    return None if framework is None else _conversation(framework, agent, context, pinned)


def may_read_pins(function: object, context: Context) -> bool:
    """False if a function that takes the context surely ignores its fixtures or, without any, its tool set."""
    if not context.fixtures and context.tools is None:
        return True
    holdings = holdings_of(function)
    readers = {"call_tool", "asdict", "vars", *(("fixtures", "fixture_for") if context.fixtures else ("tools",))}
    return not (holdings.is_whole and holdings.words.isdisjoint(readers))


@asynccontextmanager
async def session_around(function: object, context: Context, applies_pins: bool) -> AsyncIterator[None]:
    """One trial of a plain function. With `applies_pins`, it is given the tool set and fixtures to apply itself."""
    async with _session(function, context, applies_pins) as session:
        session.require_reach()
        yield


@asynccontextmanager
async def _conversation(
    framework: Framework, agent: Any, context: Context, pinned: dict[str, Any]
) -> AsyncIterator[Ask]:
    async with _session(agent, context, False) as session, framework.conversation(agent, session) as ask:
        session.payload_context = pinned

        async def checked(prompt: Any) -> Any:
            reply = await ask(prompt)
            session.raise_refusal()
            return reply

        yield checked


@asynccontextmanager
async def _session(agent: object, context: Context, applies_pins: bool) -> AsyncIterator[AgentSession]:
    frameworks = _in_use()
    session = AgentSession(agent, context, frameworks, applies_pins)
    with opened(session):
        async with AsyncExitStack() as held:
            for framework in frameworks:
                if session.is_pinned or framework.always_intercepts:
                    _intercept(framework)
                await held.enter_async_context(framework.isolated(session))
            yield session


def _owner(candidate: object) -> object:
    if inspect.ismethod(candidate) and (candidate.__module__ or "").startswith(_PACKAGES):
        return candidate.__self__
    return candidate


def _framework_of(candidate: object) -> Framework | None:
    return next((framework for framework in _in_use() if isinstance(candidate, framework.agents)), None)


def _in_use() -> list[Framework]:
    return [_load(name) for module, name in _KNOWN.items() if module in sys.modules]


@cache
def _load(name: str) -> Framework:
    return cast(Framework, importlib.import_module(f"{__name__}.{name}").FRAMEWORK)


@cache
def _intercept(framework: Framework) -> None:
    """Once, and not before it is needed."""
    try:
        framework.intercept()
    except (AttributeError, ImportError) as error:
        raise RegateError(f"regate cannot reach the tools of this version of {framework.name}: {error}.") from None
