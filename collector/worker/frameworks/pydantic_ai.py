"""pydantic-ai."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from pydantic_ai import Agent, Tool, exceptions
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.models import Model
from pydantic_ai.toolsets import WrapperToolset

from regate.collector.worker.frameworks import sessions
from regate.collector.worker.frameworks.interface import Ask, Framework, text_of
from regate.collector.worker.frameworks.sessions import AgentSession
from regate.collector.worker.taps.patching import around
from regate.datasets.arguments import decoded


class PydanticAI(Framework):
    name = "pydantic-ai"
    agents = (AbstractAgent,)

    @asynccontextmanager
    async def conversation(self, agent: Any, session: AgentSession) -> AsyncIterator[Ask]:
        if agent.deps_type not in (type(None), None, object, Any):
            session.refuse(
                f"The agent needs deps of the type {getattr(agent.deps_type, '__name__', agent.deps_type)}. "
                "Name a function that runs it with them."
            )
        history = None

        async def ask(prompt: Any) -> str:
            nonlocal history
            result = await agent.run(text_of(prompt), message_history=history)
            history = result.all_messages()
            if type(result.output).__name__ == "DeferredToolRequests":
                session.refuse(
                    "The agent waits for a tool's approval or result, which regate does not give. "
                    "Name a function that runs the agent and decides."
                )
            return text_of(result.output)

        yield ask

    def tool_names(self, session: AgentSession) -> Iterable[str]:
        return [tool.name for tool in session.holdings.of(Tool)]

    def intercept(self) -> None:
        @around(Agent, "_get_toolset")
        def pin(original: Any, /, *positional: Any, **named: Any) -> Any:
            toolset = original(*positional, **named)
            return _Pinned(toolset) if sessions.pinned() else toolset

        @around(Model, "prepare_request")
        def offer_hosted(original: Any, model: Any, /, model_settings: Any, model_request_parameters: Any) -> Any:
            parameters = model_request_parameters
            field = "native_tools" if hasattr(parameters, "native_tools") else "builtin_tools"
            if (hosted := getattr(parameters, field)) and (session := sessions.pinned()):
                allowed = session.offer((), (tool.kind for tool in hosted))
                parameters = replace(parameters, **{field: [tool for tool in hosted if tool.kind in allowed]})
            return original(model, model_settings, parameters)


class _Pinned(WrapperToolset):  # type: ignore[misc, unused-ignore]
    async def get_tools(self, ctx: Any) -> Any:
        tools = await super().get_tools(ctx)
        if not (session := sessions.pinned()):
            return tools
        kinds = {name: tool.tool_def.kind for name, tool in tools.items()}
        allowed = session.offer(
            (name for name, kind in kinds.items() if kind not in ("output", "external")),
            (name for name, kind in kinds.items() if kind == "external"),
        )
        return {name: tool for name, tool in tools.items() if name in allowed or kinds[name] == "output"}

    async def call_tool(self, name: str, tool_args: dict[str, Any], ctx: Any, tool: Any) -> Any:
        session = sessions.pinned() if tool.tool_def.kind != "output" else None
        if not (session and (answer := session.answer(name, _as_sent(tool_args, ctx)))):
            return await super().call_tool(name, tool_args, ctx, tool)
        if answer.error:
            raise getattr(exceptions, "ToolFailed", exceptions.ModelRetry)(answer.error)
        return answer.result


def _as_sent(validated: dict[str, Any], ctx: Any) -> Any:
    """Validation has made dates and models of the arguments, and a fixture has them as JSON."""
    for part in (part for message in reversed(ctx.messages) for part in message.parts):
        if part.part_kind == "tool-call" and (part.tool_call_id, part.tool_name) == (ctx.tool_call_id, ctx.tool_name):
            return part.args_as_dict()
    return decoded(text_of(validated))


FRAMEWORK = PydanticAI()
