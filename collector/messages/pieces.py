"""The words that a user would see of a stream, put together from its pieces."""

import re
from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from itertools import pairwise
from typing import Any

from regate.collector.messages.parts import MODEL_ROLES, TOOL_ROLES, USER_ROLES, listed, role_of
from regate.collector.messages.spoken import PLAIN_NAMES, answer_in, is_private, kind_of, text_in
from regate.collector.messages.values import first_at, value_at

# The providers' own forms first, then the habits of frameworks and hand-written servers.
_PROVIDERS_PLACES = (
    *("event.contentBlockDelta.delta.text", "contentBlockDelta.delta.text"),
    *("choices.0.delta.content", "choices.0.delta.refusal", "choices.0.text", "delta.message.content.text"),
)
_PLACES = (
    *_PROVIDERS_PLACES,
    *("delta.text", "delta.content", "delta", "textDelta", "data", "chunk", "token", "token.text", "text", "content"),
    *("payload.text", "data.text", "data.content", "data.token"),
)
# Gemini, LangChain, pydantic-ai and A2A
_NESTED_PLACES = ("candidates.0.content.parts", "data.chunk.content", "delta.content_delta", "result.artifact.parts")
_OF_PIECES_OR_WHOLES = ("response", *PLAIN_NAMES, "output", "message", "result", "completion")
_NEW_MESSAGE = re.compile(r"message_start|text-start|output_item\.added|on_chat_model_start|tool.?(call|use|start)")
_SHORT_PIECE = 8


class _Standing(IntEnum):
    """What an event's type says of its text. A stream's answer comes from the highest that it has."""

    ASIDE = 0
    CLOSING = 1  # the whole once more, or only "ok"
    UNKNOWN = 2
    SPOKEN = 3
    FINAL = 4


_STANDINGS = (
    (
        r"status|progress|citation|draft|debug|metadata|heartbeat|\b(?:sources?|session|log|ping|info)\b",
        _Standing.ASIDE,
    ),
    (r"token|delta|chunk|chat model stream|part start", _Standing.SPOKEN),
    (r"\b(?:done|complete|completed|end|finish|finished)$", _Standing.CLOSING),
    (r"final|answer", _Standing.FINAL),
    (r"^$|text|content", _Standing.SPOKEN),
)


def streamed_answer(events: Sequence[Any], path: str | None = None) -> str:
    """Pieces of text are joined, with a blank line between messages. With none, the last whole answer counts."""
    pieces: dict[tuple[_Standing, str], list[list[str]]] = {}
    wholes: list[Any] = []
    of_graph = ""
    for event in map(_unwrapped, events):
        if not isinstance(event, str) and _begins_a_message(event):
            for messages in pieces.values():
                messages.append([])
        if isinstance(event, tuple) and len(event) == 2:  # LangGraph's (chunk, metadata): its last message counts
            event = event[0]
            if role_of(event) in MODEL_ROLES and (text := text_in(value_at(event, "content"))):
                of_graph = f"message {value_at(event, 'id')}"
                pieces.setdefault((_Standing.SPOKEN, of_graph), [[]])[-1].append(text)
        elif _is_anothers(event) or (not path and is_private(event)):
            continue
        elif found := next(_pieces(event, path), None):
            standing = _Standing.SPOKEN if found[0] in (*_PROVIDERS_PLACES, "nested") else _standing(event)
            pieces.setdefault((standing, found[0]), [[]])[-1].append(found[1])
        elif not value_at(event, "partial"):  # ADK sends the whole after its parts
            wholes.append(event)
    # Strands sends each piece in two forms, so only one kind of piece is joined.
    kinds = [
        (place in (path, of_graph or None, *_PROVIDERS_PLACES), standing, len(text), text)
        for (standing, place), messages in pieces.items()
        if (standing or path) and (text := "\n\n".join(filter(None, map(_joined, messages))))
    ]
    _, standing, _, text = max(kinds, default=(False, _Standing.ASIDE, 0, ""))
    return text if text and (path or standing > _Standing.CLOSING) else _last_whole(wholes) or text


def _standing(event: Any) -> _Standing:
    if is_private(event):
        return _Standing.ASIDE
    kind = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]", " ", kind_of(event)).lower()
    return next((standing for words, standing in _STANDINGS if re.search(words, kind)), _Standing.UNKNOWN)


def _unwrapped(event: Any) -> Any:
    while isinstance(event, tuple) and len(event) > 1 and isinstance(event[0], str | tuple):  # a mode or a subgraph
        event = event[1] if len(event) == 2 else event[1:]
    return value_at(event, "data") if value_at(event, "type") == "raw_response_event" else event


def _is_anothers(event: Any) -> bool:
    """The user's words, a tool's, or a model's second choice."""
    roles = (role_of(event), value_at(event, "choices.0.delta.role"))
    return any(role in (*USER_ROLES, *TOOL_ROLES) for role in roles) or bool(value_at(event, "choices.0.index"))


def _begins_a_message(event: Any) -> bool:
    starts = first_at(event, "event.messageStart", "messageStart", "choices.0.delta.tool_calls.0")
    return starts is not None or bool(_NEW_MESSAGE.search(kind_of(event).lower()))


def _pieces(event: Any, path: str | None) -> Iterator[tuple[str, str]]:
    if isinstance(event, str):
        yield "", event
        return
    for place in (path,) if path else _PLACES:
        if isinstance(piece := value_at(event, place), str):
            yield place, piece
    if path:
        return
    places = [*_NESTED_PLACES, *["part.content"] * (value_at(event, "event_kind") == "part_start")]
    places += ["message.content", "response"] * (value_at(event, "done") is not None)  # Ollama
    if (held := first_at(event, *places)) is not None:
        yield "nested", text_in(held) or ""


def _last_whole(events: list[Any]) -> str:
    """The keys of a whole answer may also carry its pieces, which are short or have a space at one end."""
    spoken = [event for event in events if _standing(event) > _Standing.CLOSING]
    for key in _OF_PIECES_OR_WHOLES:
        texts = [text for event in spoken if isinstance(text := value_at(event, key), str)]
        if len(texts) > 1 and any(text != text.strip(" ") for text in texts):
            return _joined(texts)
        if len(texts) > 2 and max(map(len, texts)) <= _SHORT_PIECE:
            return _joined(texts)
    answer = ""
    for event in events:
        is_named = first_at(event, "response", *PLAIN_NAMES, "result", "output") is not None
        if (standing := _standing(event)) > _Standing.CLOSING or is_named or (standing and not answer):
            answer = _whole_answer(event) or answer
    return answer


def _whole_answer(event: Any) -> str | None:
    updates = event.values() if isinstance(event, Mapping) else ()  # LangGraph's, under each node's name
    holder = next((update for update in updates if listed(value_at(update, "messages"))), event)
    last = value_at(holder, "messages.-1")
    return None if last is not None and role_of(last) in (*USER_ROLES, *TOOL_ROLES) else answer_in(holder)


def _joined(pieces: list[str]) -> str:
    """Some streams send the whole text so far each time, and some send it once more at the end."""
    said = list(filter(None, pieces))
    grows = len(set(said)) > 2 and all(later.startswith(earlier) for earlier, later in pairwise(said))
    repeats = len(said) > 2 and len(said[-1]) > _SHORT_PIECE and said[-1].strip() == "".join(said[:-1]).strip()
    return said[-1] if grows or repeats else "".join(said)
