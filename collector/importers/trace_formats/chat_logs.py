"""Conversations as lists of messages, in any provider's form. A turn begins where the user speaks."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator
from itertools import count, takewhile
from typing import Any

from regate.collector.importers import cells
from regate.collector.importers.rows import as_text
from regate.collector.messages.bodies import completions
from regate.collector.messages.parts import (
    MODEL_ROLES,
    TOOL_ROLES,
    USER_ROLES,
    Call,
    Result,
    parts_of,
    role_of,
    unwrapped,
)
from regate.collector.messages.record import Completeness, read_messages
from regate.collector.messages.values import first_at
from regate.collector.traces.content import block_text, decoded
from regate.collector.traces.spans import Document, items, mapping
from regate.datasets.support.errors import RegateError

LISTS = ("messages", "conversation", "conversations", "history", "chat", "contents", "events")
SESSION_IDS = ("session_id", "conversation_id", "thread_id", "sessionId", "conversationId")
INSTRUCTING_ROLES = ("system", "developer")
KNOWN_ROLES = (*USER_ROLES, *MODEL_ROLES, *TOOL_ROLES, *INSTRUCTING_ROLES)
LONGEST_TURN = 10**9
OTHER_ROLES = {"customer": "user", "observation": "tool"} | dict.fromkeys(["gpt", "bot", "agent"], "assistant")
SPOKEN = (None, "text", "input_text", "output_text", "user-prompt")  # and no reasoning


def chat_documents(file: str, documents: list[Any]) -> Iterator[Document]:
    chats = [(about, turns_of(messages)) for about, messages in _conversations(documents)]
    chats = [(about, turns) for about, turns in chats if turns]
    if chats and (strange := {role for role in _roles(documents) if role not in KNOWN_ROLES}):
        raise RegateError(f"{file} has the role {min(strange)[:40]!r}. Write user, assistant, tool or system.")
    # Many logs keep only the words. One without a single call does not show that none was made.
    keeps_calls = any(read_messages(turn).calls for _, turns in chats for turn in turns)
    starts = count(step=LONGEST_TURN)
    for number, (about, turns) in enumerate(chats, 1):
        name = str(first_at(about, *SESSION_IDS, "id") or f"chat-{number}")
        for turn in turns:
            shared = {"session.id": name, "scenario_id": first_at(about, "scenario_id", "metadata.scenario_id")}
            yield from _spans(turn, shared, next(starts), keeps_calls)


def _conversations(documents: list[Any]) -> Iterator[tuple[Document, list[Any]]]:
    loose: dict[str, list[Any]] = defaultdict(list)
    found: list[tuple[Document, list[Any]]] = []
    for document in documents:
        listed = document if isinstance(document, list) else first_at(mapping(document), *LISTS, "sessions")
        if any(role_of(_plain(item)) in USER_ROLES for item in items(listed)) and isinstance(document, dict):
            found.append((document, list(map(_plain, [*listed, *_reply_beside(document, listed)]))))
        elif isinstance(listed, list):
            found += _conversations(listed)
        elif isinstance(document, dict):
            loose[str(first_at(document, *SESSION_IDS))].append(_plain(document))
    found += [
        ({key: messages[0].get(key) for key in (*SESSION_IDS, "scenario_id")}, messages) for messages in loose.values()
    ]
    # Two records under one id are two conversations, such as repeats of one case.
    seen: set[str] = set()
    for number, (about, messages) in enumerate(found, 1):
        name = str(first_at(about, *SESSION_IDS, "id") or "")
        yield {**about, "session_id": f"{name}-{number}" if name and name in seen else name or None}, messages
        seen.add(name)


def _reply_beside(request: Document, messages: list[Any]) -> list[Any]:
    """A log of requests keeps the last answer apart from the messages."""
    if role_of(_plain(messages[-1])) in MODEL_ROLES:
        return []
    reply = request.get("response")
    return [{"role": "assistant", "content": reply}] if isinstance(reply, str) else completions(reply)[:1]


def _plain(message: Any) -> Any:
    """Out of any record around it, and with the usual name for its role. ShareGPT has words of its own."""
    fields = mapping(message)
    inner = mapping(fields.get("message")) or mapping(fields.get("content"))
    if "role" not in fields and "role" in inner and inner.keys() & {"content", "parts", "tool_calls"}:
        message = {key: fields[key] for key in (*SESSION_IDS, "scenario_id") if key in fields} | dict(inner)
    elif "role" not in fields and isinstance(speaker := first_at(fields, "sender", "speaker"), str):
        message = {**fields, "role": speaker} if role_of(fields) not in KNOWN_ROLES else message
    if {"from", "value"} <= mapping(message).keys():
        if message["from"] == "function_call":
            return {"role": "assistant", "tool_calls": items(calls := decoded(message["value"])) or [calls]}
        message = {"role": message["from"], "content": message["value"]}
    if not isinstance(role := mapping(message).get("role"), str):
        return message
    return {**message, "role": OTHER_ROLES.get(word := cells.keyword(role), word)}


def _roles(values: list[Any]) -> Iterator[str]:
    for value in values:
        if isinstance(role := mapping(_plain(value)).get("role"), str):
            yield role
        yield from _roles(items(value) or items(first_at(mapping(value), *LISTS, "sessions")))


def turns_of(messages: list[Any]) -> list[list[Any]]:
    """Each begins with the user's message. Calls that the agent made before the first belong to the first."""
    early: list[Any] = []
    turns: list[list[Any]] = []
    for message in messages:
        if role_of(message) in USER_ROLES and not any(isinstance(part, Result) for part in parts_of(message)):
            turns.append([message] if turns else [message, *early])
        elif turns and role_of(message) not in INSTRUCTING_ROLES:
            turns[-1].append(message)
        elif any(parts_of(message)):
            early.append(message)
    return turns


def _is_an_answer(message: Any) -> bool:
    """It waits for no call's result."""
    calls = (part for part in parts_of(message) if isinstance(part, Call))
    return role_of(message) in MODEL_ROLES and all(call.hosted or call.result is not None for call in calls)


def _spoken(message: Any) -> str:
    content = first_at(unwrapped(message), "content", "parts", "text", "message", "refusal")
    if isinstance(content, str):
        return content
    blocks = ({"text": block} if isinstance(block, str) else mapping(block) for block in items(content))
    texts = (
        block_text({**block, "type": "text"}) for block in blocks if first_at(block, "type", "part_kind") in SPOKEN
    )
    return "\n".join(filter(None, texts))


def _spans(turn: list[Any], shared: dict[str, Any], start: int, keeps_calls: bool) -> Iterator[dict[str, Any]]:
    """A log has no times, so these only give the order. Calls of one message overlap."""

    def span(name: str, first: int, last: int, attributes: Document, error: str | None = None) -> dict[str, Any]:
        return {
            "traceId": f"{start + 1:032x}",
            "spanId": hashlib.sha256(f"{start} {name}".encode()).hexdigest()[:16],
            "parentSpanId": None if name == "agent" else span("agent", 0, 0, {})["spanId"],
            "name": name,
            "startTimeUnixNano": start + first,
            "endTimeUnixNano": start + last,
            "attributes": {key: value for key, value in {**shared, **attributes}.items() if value is not None},
            "status": {"code": "ERROR" if error else "OK", "message": error or ""},
        }

    def said(role: str, text: str) -> str | None:
        return (
            json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}], ensure_ascii=False)
            if text
            else None
        )

    answers, record = list(takewhile(_is_an_answer, reversed(turn)))[::-1], read_messages(turn)
    end = 2 * max((call.step or 0 for call in record.calls or ()), default=0) + 5
    words = {
        "gen_ai.input.messages": said("user", _spoken(turn[0])),
        "gen_ai.output.messages": said("assistant", "\n\n".join(filter(None, map(_spoken, answers)))),
    }
    yield span("agent", 0, end, {"gen_ai.operation.name": "invoke_agent", **words})
    for number, call in enumerate(record.calls or ()):
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": cells.name(call.name),
            "gen_ai.tool.call.arguments": as_text(call.arguments),
            "gen_ai.tool.call.result": as_text(call.result),
        }
        yield span(f"tool {number}", 2 * (call.step or 0) + 1, 2 * (call.step or 0) + 2, attributes, call.error)
    if keeps_calls and answers and record.coverage is Completeness.COMPLETE:  # a model's span vouches for the calls
        yield span("model", end - 2, end - 1, {"gen_ai.operation.name": "chat"})
