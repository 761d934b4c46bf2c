"""The words that a user would see, in a reply or a stream: no reasoning, arguments or drafts."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

from regate.collector.messages.parts import MODEL_ROLES, TOOL_ROLES, USER_ROLES, listed, role_of
from regate.collector.messages.values import as_text, first_at, value_at
from regate.datasets.support.errors import RegateError

_PLAIN_NAMES = ("answer", "final_answer", "reply", "final_output")
_VAGUE_NAMES = ("result", "output", "text", "content", "message", "completion", "output_text")
_ANSWER_PATHS = ("response", *_PLAIN_NAMES, *_VAGUE_NAMES, "choices.0.message", "candidates.0.content", "parts")
# The providers' own forms first, then the habits of frameworks and hand-written servers.
_PROVIDERS_PIECES = ("event.contentBlockDelta.delta.text", "contentBlockDelta.delta.text", "choices.0.delta.content")
_PIECE_PATHS = (*_PROVIDERS_PIECES, "delta.text", "delta", "textDelta", "data", "chunk", "token", "text", "content")
_NOT_FOR_THE_USER = re.compile(r"reason|think|thought|arg(?:ument)?s|tool|function|code_interp|audio\.|status", re.I)
_NEW_MESSAGE = re.compile(r"message_start|text-start|output_item\.added|on_chat_model_start|tool.call", re.I)
_TAG = "think|thinking|thought|reasoning"
_REASONING = re.compile(rf"<({_TAG})>.*?(?:</\1>|\Z)\s*", re.DOTALL | re.IGNORECASE)
_ENDS_REASONING = re.compile(r"\A.*?</think>\s*", re.DOTALL)  # the prompt's template opened it


def without_reasoning(text: str) -> str:
    return _ENDS_REASONING.sub("", _REASONING.sub("", text)) if "<" in text else text


def refuse_two_answers(value: Any) -> None:
    if value_at(value, "response") is not None or value_at(value, "error"):
        return
    for names in (_PLAIN_NAMES, _VAGUE_NAMES):
        texts = {text.strip(): name for name in names if isinstance(text := value_at(value, name), str) and text}
        if len(texts) > 1:
            first, second = list(texts.values())[:2]
            raise RegateError(
                f"The agent's reply has both `{first}` and `{second}`, and either could be its answer. "
                "From a function, return it as `response`. "
                f'For a server, write response = "{second}" or "{first}" in its table of regate.toml.'
            )
        if texts:
            return


def answer_in(value: Any) -> str | None:
    if value_at(value, "error") and first_at(value, "response", *_PLAIN_NAMES, *_VAGUE_NAMES[:4]) is None:
        return None  # its `message` is the error's
    if isinstance(results := value_at(value, "results"), Mapping):  # of the agents of a Strands swarm or graph
        last = first_at(value, "node_history.-1.node_id", "execution_order.-1.node_id")
        if isinstance(last, str) and last in results:
            return text_in(results[last])
    return text_in(first_at(value, *_ANSWER_PATHS, "messages.-1"))


def text_in(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, list):
        if said := [message for message in value if role_of(message) in MODEL_ROLES]:
            return answer_in(said[-1]) or ""
        blocks = [(block, _block_text(block)) for block in value]
        if any(text is not None or _is_private(block) for block, text in blocks):
            return "".join(text for block, text in blocks if text and not _is_private(block))
    inner = answer_in(value)
    return as_text(value) if inner is None else inner


def _block_text(block: Any) -> str | None:
    text = value_at(block, "content" if value_at(block, "part_kind") == "text" else "text")
    return text if isinstance(text, str) else None


def _kind(item: Any) -> str:
    kinds = (value_at(item, path) for path in ("type", "part_kind", "event", "delta.part_delta_kind", "part.part_kind"))
    return " ".join(kind for kind in kinds if isinstance(kind, str))


def _is_private(item: Any) -> bool:
    marked = value_at(item, "thought") is True or first_at(item, "reasoningContent", "toolUse", "function_call")
    return bool(marked or _NOT_FOR_THE_USER.search(_kind(item)))


def streamed_answer(events: Sequence[Any], path: str | None = None) -> str:
    """Pieces of text are joined, with a blank line between messages. With none, the last whole answer counts."""
    pieces: dict[str, list[list[str]]] = {}
    whole, of_graph = "", ""
    for event in map(_unwrapped, events):
        if not isinstance(event, str) and _begins_a_message(event):
            for messages in pieces.values():
                messages.append([])
        if isinstance(event, tuple) and len(event) == 2:  # LangGraph's (chunk, metadata): its last message counts
            event = event[0]
            if role_of(event) in MODEL_ROLES and (text := text_in(value_at(event, "content"))):
                of_graph = f"message {value_at(event, 'id')}"
                pieces.setdefault(of_graph, [[]])[-1].append(text)
        elif role_of(event) in (*USER_ROLES, *TOOL_ROLES) or (not path and _is_private(event)):
            continue
        elif found := next(_pieces(event, path), None):
            pieces.setdefault(found[0], [[]])[-1].append(found[1])
        elif not value_at(event, "partial"):  # ADK sends the whole after its parts
            whole = _whole_answer(event) or whole
    texts = {place: "\n\n".join(filter(None, map(_joined, messages))) for place, messages in pieces.items()}
    # Strands sends each piece in two forms, so only one kind of piece is joined.
    chosen = next((texts[place] for place in (path, of_graph or None, *_PROVIDERS_PIECES) if place in texts), None)
    return chosen or max(texts.values(), key=len, default="") or whole


def _unwrapped(event: Any) -> Any:
    while isinstance(event, tuple) and len(event) > 1 and isinstance(event[0], str | tuple):  # a mode or a subgraph
        event = event[1] if len(event) == 2 else event[1:]
    return value_at(event, "data") if value_at(event, "type") == "raw_response_event" else event


def _begins_a_message(event: Any) -> bool:
    starts = first_at(event, "event.messageStart", "messageStart", "choices.0.delta.tool_calls.0")
    return starts is not None or bool(_NEW_MESSAGE.search(_kind(event)))


def _pieces(event: Any, path: str | None) -> Iterator[tuple[str, str]]:
    if isinstance(event, str):
        yield "", event
        return
    for place in (path,) if path else _PIECE_PATHS:
        if isinstance(piece := value_at(event, place), str):
            yield place, piece
    if path:
        return
    places = [
        "candidates.0.content.parts",
        "data.chunk.content",
        "delta.content_delta",
    ]  # Gemini, LangChain, pydantic-ai
    places += ["part.content"] * (value_at(event, "event_kind") == "part_start")
    places += ["message.content", "response"] * (value_at(event, "done") is not None)  # Ollama
    if (held := first_at(event, *places)) is not None:
        yield "nested", text_in(held) or ""


def _whole_answer(event: Any) -> str | None:
    updates = event.values() if isinstance(event, Mapping) else ()  # LangGraph's, under each node's name
    holder = next((update for update in updates if listed(value_at(update, "messages"))), event)
    last = value_at(holder, "messages.-1")
    return None if last is not None and role_of(last) in (*USER_ROLES, *TOOL_ROLES) else answer_in(holder)


def _joined(pieces: list[str]) -> str:
    """Some streams send the whole text so far each time."""
    grows = all(later.startswith(earlier) for earlier, later in pairwise(pieces))
    return pieces[-1] if len(set(pieces) - {""}) > 2 and grows else "".join(pieces)
