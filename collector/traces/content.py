"""Prompts, responses, arguments and results, wherever a convention keeps them."""

import ast
import json
import re
import warnings
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from regate.collector.traces.spans import STRANDS_SCOPE, Span, items, mapping

Side = Literal["input", "output"]

ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "unknown": "user"}
SPEAKER: dict[Side, str] = {"input": "user", "output": "assistant"}
PAYLOAD_ATTRIBUTES: dict[Side, tuple[str, ...]] = {
    "input": ("traceloop.entity.input", "input.value", "gcp.vertex.agent.llm_request"),
    "output": ("traceloop.entity.output", "output.value", "gcp.vertex.agent.llm_response"),
}
TOOL_ATTRIBUTES: dict[Side, tuple[str, ...]] = {
    "input": ("gen_ai.tool.call.arguments", "gcp.vertex.agent.tool_call_args", "traceloop.entity.input", "input.value"),
    "output": ("gen_ai.tool.call.result", "gcp.vertex.agent.tool_response", "traceloop.entity.output", "output.value"),
}
NUMBERED_MESSAGE: dict[Side, re.Pattern[str]] = {
    "input": re.compile(r"(?:gen_ai\.prompt|llm\.input_messages)\.(\d+)\.(?:message\.)?(role|content)"),
    "output": re.compile(r"(?:gen_ai\.completion|llm\.output_messages)\.(\d+)\.(?:message\.)?(role|content)"),
}
WRAPPERS = ("messages", "contents", "inputs", "outputs", "input", "output", "prompt")
BLOCK_KEYS = {"text", "type", "toolUse", "toolResult", "json", "reasoningContent", "image", "document", "cachePoint"}
# LangChain's ToolMessage as `str` prints it, which is how AWS's distro records a tool's result.
PRINTED_RESULT = re.compile(
    r"content=(?P<content>.*['\"\]]) name='[^']*' (?:id='[^']*' )?tool_call_id='[^']*'(?P<rest>.*)", re.DOTALL
)
DECODER = json.JSONDecoder(parse_constant=str)
LONGEST_LITERAL = 100_000


class Message(NamedTuple):
    role: str
    content: Any  # text, or a list of blocks

    @property
    def blocks(self) -> list[Mapping[str, Any]]:
        return [mapping(block) for block in items(self.content)]

    @property
    def text(self) -> str:
        if isinstance(self.content, str):
            return self.content
        return "\n".join(text for block in self.blocks if (text := block_text(block)))


def decoded(value: Any) -> Any:
    """The structure that a string spells in JSON or as a Python literal; anything else as it is."""
    if not isinstance(value, str) or not value.lstrip().startswith(("{", "[")):
        return value
    try:
        return DECODER.decode(value)
    except (ValueError, RecursionError):
        pass
    try:
        with warnings.catch_warnings(action="ignore"):
            return DECODER.decode(json.dumps(ast.literal_eval(value[:LONGEST_LITERAL].strip())))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return value


def block_text(block: Mapping[str, Any]) -> str | None:
    text = block.get("text", block.get("content") if block.get("type") == "text" else None)
    return text if isinstance(text, str) and not block.get("thought") else None


def as_blocks(value: Any) -> Any:
    """Content blocks where the string spells some. An answer that merely is JSON stays the text it was."""
    blocks = decoded(value)
    return (
        blocks if isinstance(blocks, list) and blocks and all(BLOCK_KEYS & set(mapping(b)) for b in blocks) else value
    )


def messages(span: Span, side: Side) -> list[Message]:
    """What went into the span or came out of it, from its event records, its events or its attributes."""
    if entries := _entries(span, side):
        return [message for entry in entries for message in _entry_messages(span, entry, side)]
    numbered: dict[int, dict[str, Any]] = {}
    for name, value in span.attributes.items():
        if found := NUMBERED_MESSAGE[side].fullmatch(name):
            numbered.setdefault(int(found[1]), {})[found[2]] = value
    if spelled_out := [numbered[number] for number in sorted(numbered) if "content" in numbered[number]]:
        return _unwrapped(spelled_out, SPEAKER[side])
    return _payload_messages(span.attribute(*PAYLOAD_ATTRIBUTES[side]), SPEAKER[side])


def said(span: Span, side: Side) -> str | None:
    """The last thing that the user said to the span, or that it answered."""
    return next((m.text for m in reversed(messages(span, side)) if m.role == SPEAKER[side] and m.text), None)


def finish_reason(span: Span) -> Any:
    return next(filter(None, map(_finish_reason, _entries(span, "output"))), None)


def reply(span: Span) -> list[Message]:
    """What a model call answered. On AgentCore its record's output holds the model's earlier messages too."""
    entries = _entries(span, "output")
    own = list(filter(_finish_reason, entries)) or entries[-1:]
    return [message for entry in own for message in _entry_messages(span, entry, "output")]


def _finish_reason(entry: Mapping[str, Any]) -> Any:
    return (mapping(entry.get("content")) or entry).get("finish_reason")


def has_content(span: Span) -> bool:
    return bool(span.records or messages(span, "input") or messages(span, "output"))


def tool_arguments(span: Span) -> Any:
    arguments = decoded(_tool_payload(span, "input"))
    if isinstance(arguments, dict) and "input_str" in arguments:  # LangChain's wrapper
        return arguments.get("inputs") or decoded(arguments["input_str"])
    return arguments


def tool_result(span: Span) -> tuple[Any, bool]:
    """The result without its wrappers, and whether they mark it as an error."""
    result, failed = decoded(_tool_payload(span, "output")), False
    if isinstance(result, dict) and "output" in result and set(result) <= {"output", "kwargs"}:
        result = result["output"]
    wrapper = _printed_message(result) or _langchain_fields(mapping(result))
    if "content" in wrapper and ("tool_call_id" in wrapper or "isError" in wrapper):
        result, failed = wrapper["content"], wrapper.get("status") == "error" or wrapper.get("isError") is True
    if isinstance(result, list) and len(result) == 1 and set(block := mapping(result[0])) <= {"type", "text", "json"}:
        result = block.get("json", block.get("text", result))
    return decoded(result), failed


def _printed_message(result: Any) -> Mapping[str, Any]:
    found = PRINTED_RESULT.match(result) if isinstance(result, str) else None
    if not found or not isinstance(content := decoded(f"[{found['content']}]"), list) or len(content) != 1:
        return {}
    status = "error" if found["rest"].endswith(" status='error'") else "success"
    return {"content": content[0], "tool_call_id": None, "status": status}


def _tool_payload(span: Span, side: Side) -> Any:
    if (payload := span.attribute(*TOOL_ATTRIBUTES[side])) is not None:
        return payload
    for entry in _entries(span, side):
        if parts := items(entry.get("parts")):
            return mapping(parts[0]).get("arguments" if side == "input" else "response")
        return _entry_content(entry)
    return None


def _entries(span: Span, side: Side) -> list[Mapping[str, Any]]:
    """The span's messages in the form that event records give them."""
    bodies = (mapping(mapping(record["body"]).get(side)) for record in span.records)
    entries = [entry for body in bodies for entry in items(body.get("messages"))]
    if not entries:
        attribute = f"gen_ai.{side}.messages"
        entries = items(decoded(span.attributes.get(attribute)))
        for name, attributes in span.events():
            entries += items(decoded(attributes.get(attribute)))
            if side == "output" and name == "gen_ai.choice":
                entries.append({"role": "assistant", "content": attributes})
            elif side == "input" and (found := re.fullmatch(r"gen_ai\.(\w+)\.message", name)):
                entries.append({"role": found[1], "content": attributes})
    return [mapping(entry) for entry in entries]


def _entry_content(entry: Mapping[str, Any]) -> Any:
    content = entry.get("parts", entry.get("content"))
    return content.get("message", content.get("content")) if isinstance(content, Mapping) else content


def _entry_messages(span: Span, entry: Mapping[str, Any], side: Side) -> list[Message]:
    role, content = str(entry.get("role", SPEAKER[side])), _entry_content(entry)
    role = ROLES.get(role, role)
    if span.scope == STRANDS_SCOPE or "parts" in entry:
        return [Message(role, as_blocks(content))]
    return _payload_messages(content, role)


def _payload_messages(payload: Any, role: str) -> list[Message]:
    return [] if payload in (None, "{}") else _unwrapped(decoded(payload), role) or [Message(role, as_blocks(payload))]


def _unwrapped(value: Any, role: str) -> list[Message]:
    """The messages within a framework's state or request."""
    if isinstance(value, str):
        return [Message(role, value)]
    if isinstance(value, list):
        return [message for item in value if not isinstance(item, str) for message in _unwrapped_item(item, role)]
    fields = _langchain_fields(mapping(value))
    speaker = fields.get("role", fields.get("type"))
    if isinstance(speaker, str) and ("content" in fields or "parts" in fields):
        role = role if speaker == "text" else ROLES.get(speaker) or speaker
        return [Message(role, as_blocks(fields.get("parts", fields.get("content"))))]
    if "parts" in mapping(fields.get("content")):
        return _unwrapped(fields["content"], role)
    return next((_unwrapped(fields[key], role) for key in WRAPPERS if key in fields), [])


def _unwrapped_item(item: Any, role: str) -> list[Message]:
    if isinstance(item, list) and len(item) == 2 and all(isinstance(part, str) for part in item):
        return [Message(ROLES.get(item[0]) or item[0], item[1])]  # LangChain's ("user", "...")
    return _unwrapped(item, role)


def _langchain_fields(value: Mapping[str, Any]) -> Mapping[str, Any]:
    """A serialised LangChain message keeps its fields one level down."""
    if "lc" in value:
        return mapping(value.get("kwargs"))
    return mapping(value["data"]) if set(value) == {"type", "data"} else value
