"""The tool calls and results within one message, whichever provider or framework wrote it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from regate.collector.messages.values import first_at, value_at

USER_ROLES = ("user", "human")
MODEL_ROLES = ("assistant", "ai", "model", "AIMessageChunk", "response")
TOOL_ROLES = ("tool", "function", "tool_result")

_NAMES = ("name", "function.name", "custom.name", "tool_name", "toolName", "tool", "function")
_ARGUMENTS = (
    *("arguments", "function.arguments", "custom.input", "args", "input", "parameters", "tool_input"),
    *("inputParameters", "input_parameters", "action"),
)
_CALL_IDS = ("call_id", "tool_call_id", "tool_use_id", "toolUseId", "toolCallId")
_CALL_LISTS = ("tool_calls", "invalid_tool_calls", "toolCalls", "toolInvocations", "additional_kwargs.tool_calls")
# Bedrock, Gemini and OpenAI's older functions hold a call under a key. The others give it a type.
_CALL_KEYS = ("toolUse", "functionCall", "function_call", "additional_kwargs.function_call")
_RESULT_KEYS = ("toolResult", "functionResponse", "function_response")
_RESULT_TYPES = ("tool_result", "tool-result", "_call_output", "_call_response", "tool-return")
_RUN_BY_THE_AGENT = ("tool_use", "tool_call", "tool-call", "invalid_tool_call", "function_call", "custom_tool_call")
_RUN_BY_THE_PROVIDER = (
    *("server_tool_use", "mcp_tool_use", "server_tool_call", "builtin-tool-call", "mcp_call", "mcp_approval_request"),
    *("web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call"),
)
# OpenAI's APIs have no mark for a tool that failed. These are the Agents SDK's, LangGraph's and pydantic-ai's words.
_TOLD_AS_FAILED = re.compile(
    r"\AAn error occurred while running the tool|(Please fix your mistakes|Fix the errors and try again)\.\Z"
)
_INNER_LISTS = ("content", "parts", "additional_kwargs.tool_outputs")


@dataclass(frozen=True, slots=True)
class Call:
    name: str | None
    arguments: Any = None
    id: str | None = None
    result: Any = None
    error: Any = None
    hosted: bool = False  # the provider ran it, so no framework gives it a span


@dataclass(frozen=True, slots=True)
class Result:
    id: str | None
    name: str | None
    content: Any
    error: Any


def unwrapped(message: Any) -> Any:
    """Serialised LangChain messages and the items of OpenAI Agents keep their fields one level down."""
    if isinstance(message, Mapping) and "lc" in message:
        return message.get("kwargs")
    if isinstance(message, Mapping) and message.keys() == {"type", "data"} and isinstance(message["data"], Mapping):
        return {"type": message["type"], **message["data"]}
    return first_at(message, "raw_item") or message


def role_of(message: Any) -> str | None:
    role = _text(first_at(unwrapped(message), "role", "type", "kind"))
    if role == "request":  # pydantic-ai sends prompts and tools' results alike
        prompted = any(value_at(part, "part_kind") == "user-prompt" for part in listed(value_at(message, "parts")))
        return "user" if prompted else "tool"
    return role


def text_of(message: Any) -> str:
    content = first_at(unwrapped(message), "content", "parts")
    texts = [content] if isinstance(content, str) else listed(content)
    return "\n".join(filter(None, (_text(each) or _text(first_at(each, "text", "content")) for each in texts)))


def parts_of(message: Any) -> Iterator[Call | Result]:
    """In order. A call may come twice under one id, since LangChain keeps the provider's form beside its own."""
    message = unwrapped(message)
    if message is None or isinstance(message, str):
        return
    kind = _text(first_at(message, "part_kind", "type")) or ""
    if _is_call(message, kind):
        yield read_call(message)
    elif value_at(message, "state") and value_at(message, "toolCallId"):  # Vercel's, with the tool's name in its type
        call = read_call(message)
        yield replace(call, name=call.name or kind.removeprefix("tool-") or None)
    elif kind.endswith(_RESULT_TYPES) or _is_tools_message(message, kind):
        yield _result(message)
    else:
        yield from _parts_within(message)


def read_call(item: Any) -> Call:
    """Something that is known to be a call, or just a tool's name."""
    if isinstance(item, str):
        return Call(item)
    item = unwrapped(item)
    item = first_at(item, *_CALL_KEYS) or item
    kind = _text(first_at(item, "part_kind", "type")) or ""
    name = next(filter(None, (_text(value_at(item, path)) for path in _NAMES)), None)
    return Call(
        name or (kind.removesuffix("_call") if kind.endswith("_call") and kind not in _RUN_BY_THE_AGENT else None),
        first_at(item, *_ARGUMENTS),
        _id(first_at(item, *_CALL_IDS, "id")),
        first_at(item, "result", "output", "tool_result"),
        value_at(item, "error"),
        hosted=kind in _RUN_BY_THE_PROVIDER,
    )


def listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else []


def _parts_within(message: Any) -> Iterator[Call | Result]:
    calls = [read_call(call) for key in _CALL_LISTS for call in listed(value_at(message, key))]
    yield from calls
    if (held := first_at(message, *_CALL_KEYS)) is not None:
        call = read_call(held)
        if call.id or all(call.name != other.name for other in calls):
            yield call
    if (code := first_at(message, "executableCode", "executable_code")) is not None:
        yield Call("code_execution", code, hosted=True)
    if (result := first_at(message, *_RESULT_KEYS)) is not None:
        yield _result(result)
    for key in _INNER_LISTS:
        for block in listed(value_at(message, key)):
            yield from parts_of(block)


def _is_call(item: Any, kind: str) -> bool:
    if kind in ("function", "custom"):
        return bool(value_at(item, f"{kind}.name"))
    # OpenAI keeps adding tools of its own, such as `shell_call`, each with a type of that form.
    is_built_in = kind.endswith("_call") and bool(value_at(item, "call_id"))
    return is_built_in or kind in _RUN_BY_THE_AGENT or kind in _RUN_BY_THE_PROVIDER


def _is_tools_message(message: Any, kind: str) -> bool:
    if kind == "retry-prompt":
        return bool(value_at(message, "tool_name"))
    if first_at(message, "role", "type") not in TOOL_ROLES:
        return False
    blocks = listed(first_at(message, "parts", "content"))
    return bool(first_at(message, *_CALL_IDS)) or not any(part for block in blocks for part in parts_of(block))


def _result(item: Any) -> Result:
    content = first_at(item, "content", "output", "response", "result")
    failed = (
        value_at(item, "is_error")
        or value_at(item, "status") == "error"
        or value_at(item, "part_kind") == "retry-prompt"
        or (isinstance(content, str) and _TOLD_AS_FAILED.search(content))
    )
    error = (content or "the tool failed") if failed else first_at(item, "error.message", "error")
    # A message's own id is not its call's.
    call_id = first_at(item, *_CALL_IDS) or (value_at(item, "id") if value_at(item, "content") is None else None)
    name = _text(first_at(item, "name", "tool_name", "toolName", "function"))
    return Result(_id(call_id), name, None if error else content, error)


def _text(value: Any) -> str | None:
    return value if isinstance(value, str) else None


def _id(value: Any) -> str | None:
    return None if value in (None, "") else str(value)
