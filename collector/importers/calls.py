"""Tool calls in the shapes that harnesses and model APIs write them."""

import json
import re
from typing import Any

from pydantic_core import from_json

from regate.collector.importers import cells
from regate.collector.messages.parts import MODEL_ROLES, TOOL_ROLES, USER_ROLES, parts_of, read_call, role_of
from regate.collector.messages.record import CallRecord, Coverage, read_messages
from regate.collector.traces.content import decoded

DEEPEST_ARGUMENTS = 100
PLAIN_KEYS = {"name", "arguments", "result"}
PLAIN_NAME = re.compile(r"[!-~]+")
TYPED_ARGUMENTS = re.compile(r"(?<=\w)\([^()]*\)")  # as in search(q=tea, limit=2)
EXAMPLE = '[{"name": "search", "arguments": {"q": "tea"}}]'

Calls = tuple[tuple[str, ...], str | None]  # the names, and the calls in JSON when more than names is known
encode_calls = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False, check_circular=False).encode


def read_calls(text: str) -> Calls | None:
    if "{" not in text:
        names = cells.names(text if text.lstrip().startswith("[") else TYPED_ARGUMENTS.sub("", text))
        return None if names is None else (names, None)
    if (plain := _names_if_plain(text)) is not None:
        return plain, text
    if isinstance(listed := decoded(text), str):
        raise ValueError(f"is not valid JSON, or is nested too deeply. Write it as {EXAMPLE}")
    calls, _ = _calls(listed)
    if text.count("[") + text.count("{") > DEEPEST_ARGUMENTS and _is_deeper(calls, DEEPEST_ARGUMENTS):
        raise ValueError(f"is nested more than {DEEPEST_ARGUMENTS} levels deep")
    return tuple(call["name"] for call in calls), encode_calls(calls)


def is_partial(text: str) -> bool:
    """Whether the cell shows that it lacks calls."""
    return "{" in text and _names_if_plain(text) is None and _calls(decoded(text))[1]


def as_cell(record: CallRecord) -> Any:
    """What a harness's reader gives as a case's `tool_calls`."""
    calls = None if record.calls is None else [vars(call) for call in record.calls]
    return calls if calls is None or record.coverage is Coverage.COMPLETE else {"partial": calls}


def _calls(value: Any) -> tuple[list[dict[str, Any]], bool]:
    """From a list of calls or a conversation, and whether some are missing."""
    if isinstance(value, dict) and value.keys() == {"partial"}:
        return list(map(_call, value["partial"])), True
    entries = value.get("messages", [value]) if isinstance(value, dict) else value
    if any(map(_is_message, entries)):
        calls, coverage = read_messages(entries)
        return [_call(vars(call)) for call in calls or ()], coverage is Coverage.PARTIAL
    return list(map(_call, entries)), False


def _is_message(entry: Any) -> bool:
    speaks = role_of(entry) in (*USER_ROLES, *MODEL_ROLES) or read_call(entry).name is None
    return speaks and (role_of(entry) in (*USER_ROLES, *MODEL_ROLES, *TOOL_ROLES) or any(parts_of(entry)))


def _names_if_plain(text: str) -> tuple[str, ...] | None:
    """Most files spell calls as the warehouse does, and keeping their text is several times faster than rewriting it.

    Text with escapes is rewritten all the same, since they could hide a secret from redaction.
    """
    if "\\u" in text or "\\/" in text or text.count("[") + text.count("{") > DEEPEST_ARGUMENTS:
        return None
    try:
        calls = from_json(text, allow_inf_nan=False)
        names = [call["name"] for call in calls if call.keys() <= PLAIN_KEYS and type(call["arguments"]) is dict]
        return tuple(names) if calls and len(names) == len(calls) and all(map(PLAIN_NAME.fullmatch, names)) else None
    except (ValueError, TypeError, KeyError, AttributeError):
        return None


def _call(call: Any) -> dict[str, Any]:
    read, fields = read_call(call), call if isinstance(call, dict) else {}
    name, error, turn, step = read.name, read.error, fields.get("turn"), fields.get("step")
    if not isinstance(name, str) or not name.strip():
        raise ValueError(f"has a call without a name. Write it as {EXAMPLE}")
    return {
        "name": cells.name(name),
        "arguments": decoded(read.arguments),
        "result": read.result,
        "error": (error if isinstance(error, str) else encode_calls(error)) if error else None,
        "turn": turn if isinstance(turn, int) else 0,
        "step": step if isinstance(step, int) else None,
    }


def _is_deeper(value: Any, levels: int) -> bool:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else None
    return inner is not None and (levels == 0 or any(_is_deeper(item, levels - 1) for item in inner))
