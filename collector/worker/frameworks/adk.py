"""Google's Agent Development Kit."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from copy import copy
from typing import Any

from google.adk.agents import BaseAgent, LlmAgent
from google.adk.apps import App
from google.adk.plugins.plugin_manager import PluginManager
from google.adk.runners import InMemoryRunner, Runner
from google.adk.tools.base_tool import BaseTool
from google.genai import types

from regate.collector.failures import AgentFailedError
from regate.collector.worker.frameworks import sessions
from regate.collector.worker.frameworks.interface import Ask, Framework, text_of
from regate.collector.worker.frameworks.sessions import AgentSession
from regate.collector.worker.taps.patching import around_async

# How ADK itself hands over, ends a loop or a task, and asks for structured output.
_PLUMBING = frozenset(("transfer_to_agent", "exit_loop", "finish_task", "set_model_response"))


class Adk(Framework):
    name = "Google ADK"
    agents = (BaseAgent, App, Runner)

    @asynccontextmanager
    async def conversation(self, agent: Any, session: AgentSession) -> AsyncIterator[Ask]:
        runner = agent
        if not isinstance(agent, Runner):
            runner = InMemoryRunner(app=agent) if isinstance(agent, App) else InMemoryRunner(agent)
        # A user of its own, since `user:` state and memory outlast a session.
        ids = dict.fromkeys(("user_id", "session_id"), session.context.session_id)
        await runner.session_service.create_session(app_name=runner.app_name, **ids)

        async def ask(prompt: Any) -> str:
            message = types.Content(role="user", parts=[types.Part(text=text_of(prompt))])
            reply, error = "", None
            async for event in runner.run_async(new_message=message, **ids):
                if event.is_final_response() and (words := _words(event)):
                    reply, error = words, None
                elif event.error_code:
                    error = f"{event.error_code}: {event.error_message or 'the model gave no answer'}"
            if error:
                raise AgentFailedError(error)
            return reply

        yield ask

    def tool_names(self, session: AgentSession) -> Iterable[str]:
        held = [tool for agent in session.holdings.of(LlmAgent) for tool in agent.tools]
        # A tool that the provider runs has no `run_async` of its own.
        own = [tool.name for tool in session.holdings.of(BaseTool) if type(tool).run_async is not BaseTool.run_async]
        return [*own, *(tool.__name__ for tool in held if hasattr(tool, "__name__"))]

    def intercept(self) -> None:
        # A plugin's `before_tool_callback` would answer ahead of the agent's own, which may be a guard.
        @around_async(PluginManager, "run_before_model_callback")
        async def offer(original: Any, /, *positional: Any, **named: Any) -> Any:
            if session := sessions.pinned():
                _pin(named["llm_request"], session)
            return await original(*positional, **named)


def _pin(request: Any, session: AgentSession) -> None:
    groups = [group for group in request.config.tools or () if isinstance(group, types.Tool)]
    hosted = {kind for group in groups for kind, value in group if value is not None} - {"function_declarations"}
    allowed = _PLUMBING | session.offer(request.tools_dict.keys() - _PLUMBING - hosted, hosted)
    for name, tool in list(request.tools_dict.items()):
        if name not in _PLUMBING:
            request.tools_dict[name] = _answered(tool, session)
    kept = []
    for group in groups:
        functions = [function for function in group.function_declarations or () if function.name in allowed]
        limited = group.model_copy(
            update={**dict.fromkeys(hosted - allowed), "function_declarations": functions or None}
        )
        if any(value is not None for _, value in limited):
            kept.append(limited)
    request.config.tools = kept or None


def _answered(tool: Any, session: AgentSession) -> Any:
    async def run_async(*, args: dict[str, Any], tool_context: Any) -> Any:
        if answer := session.answer(tool.name, args):
            return {"error": answer.error} if answer.error else answer.result
        return await tool.run_async(args=args, tool_context=tool_context)

    stand_in = copy(tool)
    stand_in.run_async = run_async
    return stand_in


def _words(event: Any) -> str:
    parts = (event.content.parts if event.content else None) or ()
    if text := "".join(part.text for part in parts if part.text and not part.thought):
        return text
    # A tool's result is the reply where the tool skips summarisation.
    results = [part.function_response for part in parts if part.function_response]
    shown = [result.response or {} for result in results if result.name not in _PLUMBING]
    return "\n".join(text_of(result["result"] if result.keys() == {"result"} else result) for result in shown)


FRAMEWORK = Adk()
