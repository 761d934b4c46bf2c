"""Gives each trial of a Strands agent a fresh conversation, and the scenario's tool set and fixtures."""

import asyncio
import inspect
import json
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from types import ModuleType
from typing import Any

from strands import Agent
from strands.hooks import BeforeToolCallEvent
from strands.tools import PythonAgentTool
from strands.types.tools import ToolResult

from regate.collector.adapters.interface import LiveTrial
from regate.collector.adapters.user_code import Clock
from regate.datasets.agents import Context
from regate.datasets.arguments import differing_arguments


class Sessions:
    """One agent holds one conversation, and a copy would lose its hooks, so trials that share an agent take turns."""

    def __init__(self, agent: Agent) -> None:
        self._fresh = agent.take_snapshot(preset="session")
        self._tools = dict(agent.tool_registry.registry)
        self._free = asyncio.Lock()
        self._context = Context()
        agent.hooks.add_callback(BeforeToolCallEvent, self._use_fixture)

    @asynccontextmanager
    async def open(self, agent: Agent, context: Context, clock: Clock) -> AsyncIterator[None]:
        async def reset() -> None:
            agent.load_snapshot(self._fresh)

        async with self._free:
            await clock.call(reset)  # on the agent's loop, to follow the cancellation of a trial that timed out
            self._context = context
            offered = self._tools if context.tools is None else context.tools
            agent.tool_registry.registry = {name: tool for name, tool in self._tools.items() if name in offered}
            try:
                yield
            finally:
                self._context = Context()
                agent.tool_registry.registry = dict(self._tools)

    def _use_fixture(self, event: BeforeToolCallEvent) -> None:
        use, tool = event.tool_use, event.selected_tool
        for fixture in self._context.fixtures:
            if tool and fixture.tool == use["name"] and not differing_arguments(fixture.arguments, use["input"]):
                answer = fixture.error or fixture.result
                result: ToolResult = {
                    "toolUseId": use["toolUseId"],
                    "status": "error" if fixture.error else "success",
                    "content": [{"text": answer if isinstance(answer, str) else json.dumps(answer)}],
                }
                event.selected_tool = PythonAgentTool(use["name"], tool.tool_spec, lambda *_, fixed=result, **__: fixed)
                return


def agents_beside(function: Callable[..., Any]) -> list[Agent]:
    """Those that the function's object or module, or a module that it imports, keeps from one call to the next."""
    keepers = (getattr(function, "__self__", function), inspect.getmodule(function))
    own = [value for keeper in keepers for value in getattr(keeper, "__dict__", {}).values()]
    imported = [value for module in own if isinstance(module, ModuleType) for value in list(vars(module).values())]
    return list(dict.fromkeys(value for value in (*own, *imported) if issubclass(type(value), Agent)))


async def ask(agent: Agent, attempt: LiveTrial, context: Context) -> str:
    prompt: Any = attempt.scenario.turns[context.turn].input
    return str(await agent.invoke_async(prompt, invocation_state={"context": context})).removesuffix("\n")
