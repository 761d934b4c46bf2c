"""Strands. An agent holds its conversation, and a copy would lose its hooks, so trials that share one take turns."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any
from weakref import WeakKeyDictionary

from strands import Agent
from strands.hooks import BeforeToolCallEvent, HookRegistry
from strands.tools import PythonAgentTool
from strands.tools.registry import ToolRegistry
from strands.types.tools import AgentTool

from regate.collector.worker.frameworks import sessions
from regate.collector.worker.frameworks.interface import Ask, Framework, text_of
from regate.collector.worker.frameworks.sessions import AgentSession
from regate.collector.worker.taps.patching import around, around_async


class Strands(Framework):
    name = "Strands"
    agents = (Agent,)

    def __init__(self) -> None:
        self._fresh: WeakKeyDictionary[Agent, tuple[Any, asyncio.Lock]] = WeakKeyDictionary()
        self._users: WeakKeyDictionary[Agent, str] = WeakKeyDictionary()
        around(Agent, "stream_async")(self._claim)

    @asynccontextmanager
    async def conversation(self, agent: Any, session: AgentSession) -> AsyncIterator[Ask]:
        async def ask(prompt: Any) -> str:
            result = await agent.invoke_async(text_of(prompt), invocation_state={"context": session.context})
            return str(result).removesuffix("\n")

        yield ask

    @asynccontextmanager
    async def isolated(self, session: AgentSession) -> AsyncIterator[None]:
        # One that a trial made as it ran is not fresh. Every trial takes the others in the same order.
        kept = [agent for agent in session.holdings.of(Agent) if agent in self._fresh or agent not in self._users]
        for agent in kept:
            if agent not in self._fresh:
                self._fresh[agent] = agent.take_snapshot(preset="session"), asyncio.Lock()
        async with AsyncExitStack() as locks:
            for agent in sorted(kept, key=id):
                snapshot, free = self._fresh[agent]
                await locks.enter_async_context(free)
                if agent in self._users:
                    agent.load_snapshot(snapshot)
                self._users[agent] = session.context.session_id
            yield

    def _claim(self, original: Any, agent: Agent, /, *positional: Any, **named: Any) -> Any:
        session = sessions.current()
        if session and self._users.setdefault(agent, session.context.session_id) != session.context.session_id:
            session.keep_apart("Agent.messages")
        return original(agent, *positional, **named)

    def tool_names(self, session: AgentSession) -> Iterable[str]:
        return [tool.tool_name for tool in session.holdings.of(AgentTool)]

    def intercept(self) -> None:
        @around(ToolRegistry, "get_all_tool_specs")
        def offer(original: Any, registry: ToolRegistry) -> Any:
            specs = original(registry)
            if not (session := sessions.pinned()):
                return specs
            tools = {**registry.dynamic_tools, **registry.registry}
            names = {name for name, tool in tools.items() if not _is_plumbing(tool)}
            withdrawn = names - session.offer(names)
            return [spec for spec in specs if spec["name"] not in withdrawn]

        @around_async(HookRegistry, "invoke_callbacks_async")
        async def call(original: Any, hooks: HookRegistry, event: Any) -> Any:
            outcome = await original(hooks, event)  # the agent's own hooks may cancel or change the call
            if isinstance(event, BeforeToolCallEvent) and (session := sessions.pinned()):
                _answer(event, session)
            return outcome


def _answer(event: Any, session: AgentSession) -> None:
    use, tool = event.tool_use, event.selected_tool
    if tool is None or event.cancel_tool or _is_plumbing(tool):
        return
    if answer := session.answer(use["name"], use["input"]):
        result: Any = {
            "toolUseId": use["toolUseId"],
            "status": "error" if answer.error else "success",
            "content": [{"text": answer.error or text_of(answer.result)}],
        }
        event.selected_tool = PythonAgentTool(use["name"], tool.tool_spec, lambda *_, **__: result)


def _is_plumbing(tool: AgentTool) -> bool:
    """How Strands itself asks for structured output, and hands over within a swarm."""
    return tool.tool_type == "structured_output" or tool.tool_name == "handoff_to_agent"


FRAMEWORK = Strands()
