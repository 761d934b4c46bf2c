"""The OpenAI Agents SDK."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from copy import copy
from typing import Any
from weakref import WeakKeyDictionary

from agents import Agent, FunctionTool, Runner

from regate.collector.worker.frameworks import sessions
from regate.collector.worker.frameworks.interface import Ask, Framework, text_of
from regate.collector.worker.frameworks.sessions import AgentSession
from regate.collector.worker.taps.patching import around_async
from regate.datasets.arguments import decoded


class OpenAIAgents(Framework):
    name = "the OpenAI Agents SDK"
    agents = (Agent,)

    @asynccontextmanager
    async def conversation(self, agent: Any, session: AgentSession) -> AsyncIterator[Ask]:
        history: list[Any] = []

        async def ask(prompt: Any) -> str:
            nonlocal agent, history
            result = await Runner.run(agent, [*history, {"role": "user", "content": text_of(prompt)}])
            agent, history = result.last_agent, result.to_input_list()  # after a handoff, the user is with that agent
            if waiting := getattr(result, "interruptions", None):
                session.refuse(
                    f"The agent's tool {waiting[0].name} waits for approval, which regate does not give. "
                    "Name a function that runs the agent and decides."
                )
            return "" if result.final_output is None else text_of(result.final_output)

        async with AsyncExitStack() as connections:
            for server in _mcp_servers(session):
                if server in _connections or server.session is None:
                    await connections.enter_async_context(_connections.setdefault(server, _Connection()).to(server))
            yield ask

    def tool_names(self, session: AgentSession) -> Iterable[str]:
        return [tool.name for tool in session.holdings.of(FunctionTool)]

    def intercept(self) -> None:
        @around_async(Agent, "get_all_tools")
        async def offer(original: Any, /, *positional: Any, **named: Any) -> Any:
            tools = await original(*positional, **named)
            if not (session := sessions.pinned()):
                return tools
            allowed = session.offer(
                (tool.name for tool in tools if isinstance(tool, FunctionTool)),
                (tool.name for tool in tools if not isinstance(tool, FunctionTool)),
            )
            kept = [tool for tool in tools if tool.name in allowed]
            return [_answered(tool, session) if isinstance(tool, FunctionTool) else tool for tool in kept]


class _Connection:
    """The SDK leaves connecting to the program around the agent. Trials share a connection, and the last closes it."""

    def __init__(self) -> None:
        self._turn, self._users = asyncio.Lock(), 0
        self._manager: Any = None

    @asynccontextmanager
    async def to(self, server: Any) -> AsyncIterator[None]:
        from agents.mcp import MCPServerManager

        async with self._turn:
            if self._manager is None:  # in parallel, it has a task of its own, which any trial may end
                manager = MCPServerManager(
                    [server], connect_timeout_seconds=None, strict=True, connect_in_parallel=True
                )
                await manager.connect_all()
                self._manager = manager
            self._users += 1
        try:
            yield
        finally:
            self._users -= 1
            async with self._turn:
                if not self._users and (manager := self._manager):
                    self._manager = None
                    await manager.cleanup_all()


_connections: WeakKeyDictionary[Any, _Connection] = WeakKeyDictionary()


def _mcp_servers(session: AgentSession) -> list[Any]:
    """Its module is slow to import, and is loaded if the agent has one."""
    module = sys.modules.get("agents.mcp.server")
    return [each for each in session.holdings.of(module.MCPServer) if hasattr(each, "session")] if module else []


def _answered(tool: Any, session: AgentSession) -> Any:
    async def invoke(context: Any, arguments: str) -> Any:
        if answer := session.answer(tool.name, decoded(arguments)):
            return answer.error or text_of(answer.result)
        return await tool.on_invoke_tool(context, arguments)

    stand_in = copy(tool)
    stand_in.on_invoke_tool = invoke
    return stand_in


FRAMEWORK = OpenAIAgents()
