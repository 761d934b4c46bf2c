"""LangChain's tools and chat models, which LangGraph's graphs use."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from regate.collector.worker.frameworks import sessions
from regate.collector.worker.frameworks.interface import Framework, text_of
from regate.collector.worker.frameworks.sessions import AgentSession, Answer
from regate.collector.worker.taps.patching import around, around_async
from regate.datasets.agents import ToolError


class LangChain(Framework):
    name = "LangChain"
    always_intercepts = True  # a graph's node may run a tool that no model asked for, which no model call shows

    def tool_names(self, session: AgentSession) -> Iterable[str]:
        return _tool_names(session)

    def intercept(self) -> None:
        from langchain_core.language_models import BaseChatModel
        from langchain_core.tools import BaseTool

        for name in ("generate", "agenerate", "stream", "astream"):
            around(BaseChatModel, name)(_offer)
        around(BaseTool, "run")(_run)
        around_async(BaseTool, "arun")(_run_async)


def _offer(original: Any, /, *positional: Any, **named: Any) -> Any:
    # `with_structured_output` asks for its answer in the form of a tool.
    if named.get("tools") and "ls_structured_output_format" not in named and (session := sessions.pinned()):
        named = _with_tool_set(named, session)
    return original(*positional, **named)


def _run(original: Any, tool: Any, /, tool_input: Any, *positional: Any, **named: Any) -> Any:
    with _call(tool, tool_input, named.get("tool_call_id")) as call:
        if "result" not in call:
            call["result"] = original(tool, tool_input, *positional, **named)
        return call["result"]


async def _run_async(original: Any, tool: Any, /, tool_input: Any, *positional: Any, **named: Any) -> Any:
    with _call(tool, tool_input, named.get("tool_call_id")) as call:
        if "result" not in call:
            call["result"] = await original(tool, tool_input, *positional, **named)
        return call["result"]


@contextmanager
def _call(tool: Any, given: Any, call_id: str | None) -> Iterator[dict[str, Any]]:
    """It has a `result` already if the tool is not to run. A call without an id did not come from a model."""
    arguments = given if isinstance(given, dict) else dict(zip(tool.args, [given], strict=False))
    own, pinned = sessions.current(), sessions.pinned()
    with ExitStack() as stack:
        record = stack.enter_context(own.context.recording(tool.name, arguments)) if own and call_id is None else {}
        answer = pinned and pinned.answer(tool.name, arguments, recorded=call_id is None)
        call = {"result": _output(tool, answer, call_id)} if answer else {}
        yield call
        record.update(call)


def _tool_names(session: AgentSession) -> set[str]:
    from langchain_core.tools import BaseTool

    return {tool.name for tool in session.holdings.of(BaseTool)} - _output_tools(session)


def _output_tools(session: AgentSession) -> set[str]:
    """Those by which `create_agent` asks for structured output."""
    binding = getattr(sys.modules.get("langchain.agents.structured_output"), "OutputToolBinding", None)
    return {held.tool.name for held in session.holdings.of(binding)} if binding else set()


def _with_tool_set(options: dict[str, Any], session: AgentSession) -> dict[str, Any]:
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


def _output(tool: Any, answer: Answer, call_id: str | None) -> Any:
    from langchain_core.messages import ToolMessage

    if call_id is not None:
        content, status = answer.error or text_of(answer.result), "error" if answer.error else "success"
        return ToolMessage(content, tool_call_id=call_id, name=tool.name, status=status)
    if answer.error:
        raise ToolError(answer.error)
    return answer.result


FRAMEWORK = LangChain()
