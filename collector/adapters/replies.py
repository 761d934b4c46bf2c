"""What an agent answered, out of a function's return value or an HTTP body, plain or streamed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from regate.collector.adapters.interface import LiveTrial
from regate.collector.failures import AgentFailedError, UnscoredError, reported_failure
from regate.collector.messages.bodies import calls_of, messages_of_turn
from regate.collector.messages.framing import json_lines, server_events
from regate.collector.messages.parts import TOOL_ROLES, USER_ROLES, role_of
from regate.collector.messages.record import Completeness
from regate.collector.messages.spoken import answer_in, refuse_two_answers, streamed_answer, text_in, without_reasoning
from regate.collector.messages.streams import streamed_calls
from regate.collector.messages.values import as_text, first_at, parsed, value_at
from regate.datasets.support.errors import RegateError
from regate.warehouse.records import ToolCall

_TOKEN_NAMES = (
    ("input_tokens", "inputTokens", "prompt_tokens"),
    ("output_tokens", "outputTokens", "completion_tokens"),
)


@dataclass(frozen=True, slots=True)
class Reply:
    """One turn's answer."""

    response: str
    tool_calls: list[ToolCall] | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    could_show_calls: bool = False
    error: str | None = None  # the failure that it reports
    coverage: Completeness = Completeness.SOME_TOOLS

    def add_to(self, attempt: LiveTrial) -> None:
        """Record the turn. A reported failure is raised, once the calls made before it are recorded."""
        turn = {"turn": len(attempt.responses)}
        attempt.could_show_calls |= self.could_show_calls
        attempt.coverage = min(attempt.coverage, self.coverage)
        if self.tool_calls is not None:
            attempt.tool_calls = [*(attempt.tool_calls or ()), *(c.model_copy(update=turn) for c in self.tool_calls)]
        if self.input_tokens is not None:
            attempt.input_tokens = (attempt.input_tokens or 0) + self.input_tokens
        if self.output_tokens is not None:
            attempt.output_tokens = (attempt.output_tokens or 0) + self.output_tokens
        if self.error:
            raise reported_failure(self.error)
        attempt.responses.append(without_reasoning(self.response))


def read_reply(
    body: bytes, content_type: str, path: str | None = None, charset: str | None = None, prompts: Sequence[Any] = ()
) -> Reply:
    """Decode a successful HTTP reply."""
    kind = content_type.lower()
    text = body.decode(charset or "utf-8", errors="replace").removeprefix("\ufeff")
    if "event-stream" in kind:
        return join_stream(server_events(text), path, prompts)
    if "ndjson" in kind or "jsonl" in kind:
        return join_stream(json_lines(text), path, prompts)
    is_json = "json" in kind or path or text.startswith("{")  # many a small server does not say so
    return reply_of(parsed(text) if is_json else text, path, prompts)


def reply_of(value: Any, path: str | None = None, prompts: Sequence[Any] = ()) -> Reply:
    """A whole answer. Without a `path` the text is sought under the usual keys, and failing that is the JSON itself."""
    if isinstance(value, str) and not path:
        return Reply(value)
    if isinstance(value, tuple) and len(value) == 2 and isinstance(value[1], list) and not hasattr(value, "_fields"):
        value = {"response": value[0], "tool_calls": value[1]}
    if not path:
        refuse_two_answers(value)
    text = text_in(value_at(value, path)) if path else answer_in(value)
    error = _error_in(value)
    # Beside an answer it may be a field of the agent's own.
    if error and text and isinstance(reported_failure(error), AgentFailedError):
        error = None
    if text is None and path and not error:
        raise UnscoredError(f"The reply has nothing at `{path}`, which regate.toml gives as `response`.")
    turn = messages_of_turn(value, prompts)
    messages, (calls, coverage) = turn.messages, calls_of(value, turn)
    if text is None:
        text = "" if value is None or calls is not None else _whole(value)
    input_tokens, output_tokens = _tokens(value, messages)
    return Reply(text, calls, input_tokens, output_tokens, bool(messages), error, coverage)


def join_stream(events: Iterable[Any], path: str | None = None, prompts: Sequence[Any] = ()) -> Reply:
    events = list(events)
    structured = [event for event in events if not isinstance(event, str)]
    calls, coverage = streamed_calls(structured, prompts)
    tokens: list[int | None] = [None, None]
    for event in structured:
        if role_of(event) in (*USER_ROLES, *TOOL_ROLES):
            continue
        if error := _error_in(event):
            return Reply("", calls, error=error, coverage=coverage)
        tokens = [old if new is None else new for old, new in zip(tokens, _tokens(event), strict=True)]
    text = streamed_answer(events, path)
    return Reply(text, calls, tokens[0], tokens[1], coverage is Completeness.TEXT_ONLY, coverage=coverage)


def _whole(value: Any) -> str:
    """A structured answer as JSON, or an object as it prints itself."""
    text = as_text(value)
    if text == object.__repr__(value):
        raise RegateError(
            f"The agent returned a {type(value).__name__}, in which regate finds no answer. "
            "Return the text, or a dictionary with `response`."
        )
    return text


def _error_in(value: Any) -> str | None:
    if not (error := value_at(value, "error")):
        return None
    return ": ".join(as_text(part) for part in (value_at(value, "error_type"), error) if part)


def _tokens(value: Any, messages: Sequence[Any] = ()) -> list[int | None]:
    """In and out: the reply's own counts, or the sums of its messages'."""
    own = [_total([value], names) for names in _TOKEN_NAMES]
    return [_total(messages, names) for names in _TOKEN_NAMES] if own == [None, None] else own


def _total(holders: Sequence[Any], names: Sequence[str]) -> int | None:
    found = [first_at(first_at(holder, "usage", "usage_metadata") or holder, *names) for holder in holders]
    counts = [count for count in found if isinstance(count, int) and 0 <= count < 2**48]
    return sum(counts) if counts else None
