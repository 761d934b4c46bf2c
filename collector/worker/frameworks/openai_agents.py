"""The OpenAI Agents SDK."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from copy import copy
from typing import Any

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


def _answered(tool: Any, session: AgentSession) -> Any:
    async def invoke(context: Any, arguments: str) -> Any:
        if answer := session.answer(tool.name, decoded(arguments)):
            return answer.error or text_of(answer.result)
        return await tool.on_invoke_tool(context, arguments)

    stand_in = copy(tool)
    stand_in.on_invoke_tool = invoke
    return stand_in


FRAMEWORK = OpenAIAgents()
