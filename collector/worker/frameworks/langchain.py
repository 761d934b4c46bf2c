"""LangChain's tools and chat models, which LangGraph's graphs use."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any

from regate.collector.worker.frameworks import sessions
from regate.collector.worker.frameworks.interface import Framework, around, text_of
from regate.collector.worker.frameworks.sessions import Answer, Session
from regate.datasets.agents import ToolError


class LangChain(Framework):
    name = "LangChain"

    def tool_names(self, session: Session) -> Iterable[str]:
        return _tool_names(session)

    def intercept(self) -> None:
        from langchain_core.language_models import BaseChatModel
        from langchain_core.tools import BaseTool

        @around(BaseChatModel, "generate", "agenerate", "stream", "astream")
        def offer(original: Any, /, *positional: Any, **named: Any) -> Any:
            # `with_structured_output` asks for its answer in the form of a tool.
            if named.get("tools") and "ls_structured_output_format" not in named and (session := sessions.pinned()):
                named = _with_tool_set(named, session)
            return original(*positional, **named)

        @around(BaseTool, "run")
        def call(original: Any, tool: Any, /, tool_input: Any, *positional: Any, **named: Any) -> Any:
            if answer := _answer(tool, tool_input):
                return _output(tool, answer, named.get("tool_call_id"))
            return original(tool, tool_input, *positional, **named)

        @around(BaseTool, "arun")
        async def call_async(original: Any, tool: Any, /, tool_input: Any, *positional: Any, **named: Any) -> Any:
            if answer := _answer(tool, tool_input):
                return _output(tool, answer, named.get("tool_call_id"))
            return await original(tool, tool_input, *positional, **named)


def _tool_names(session: Session) -> set[str]:
    from langchain_core.tools import BaseTool

    return {tool.name for tool in session.holdings.of(BaseTool)} - _output_tools(session)


def _output_tools(session: Session) -> set[str]:
    """Those by which `create_agent` asks for structured output."""
    binding = getattr(sys.modules.get("langchain.agents.structured_output"), "OutputToolBinding", None)
    return {held.tool.name for held in session.holdings.of(binding)} if binding else set()


def _with_tool_set(options: dict[str, Any], session: Session) -> dict[str, Any]:
    """By now the tools are in the provider's form."""
    outputs = _output_tools(session)
    tools = [tool for tool in options["tools"] if _name(tool) not in outputs]
    names = {_name(tool) for tool in tools}
    # A function that is only described to the model is run by the agent's own code, out of a fixture's reach.
    allowed = outputs | session.offer(names & _tool_names(session), (_name(t) for t in tools if _is_hosted(t)))
    allowed |= {name for name in names if session.allows(name)}
    if kept := [tool for tool in options["tools"] if _name(tool) in allowed]:
        return {**options, "tools": kept}
    return {key: value for key, value in options.items() if key not in ("tools", "tool_choice", "parallel_tool_calls")}


def _name(tool: Any) -> str:
    if not isinstance(tool, dict):
        return str(getattr(tool, "name", None) or getattr(tool, "__name__", type(tool).__name__))
    inner = tool.get("function") or tool.get("toolSpec") or tool
    return str(inner.get("name") or inner.get("type") or next(iter(inner), ""))


def _is_hosted(tool: Any) -> bool:
    return isinstance(tool, dict) and tool.keys().isdisjoint(("function", "toolSpec", "input_schema", "parameters"))


def _answer(tool: Any, given: Any) -> Answer | None:
    if not (session := sessions.pinned()):
        return None
    return session.answer(tool.name, given if isinstance(given, dict) else dict(zip(tool.args, [given], strict=False)))


def _output(tool: Any, answer: Answer, call_id: str | None) -> Any:
    from langchain_core.messages import ToolMessage

    if call_id is not None:
        content, status = answer.error or text_of(answer.result), "error" if answer.error else "success"
        return ToolMessage(content, tool_call_id=call_id, name=tool.name, status=status)
    if answer.error:
        raise ToolError(answer.error)
    return answer.result


FRAMEWORK = LangChain()
