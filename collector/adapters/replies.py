"""What an agent answered, out of a function's return value or an HTTP body, plain or streamed."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from regate.collector.adapters.interface import LiveTrial
from regate.collector.failures import AgentFailedError, UnscoredError, reported_failure
from regate.collector.messages.bodies import calls_of, messages_of_turn
from regate.collector.messages.framing import json_lines, typed_server_events
from regate.collector.messages.parts import MODEL_ROLES, TOOL_ROLES, USER_ROLES, listed, role_of
from regate.collector.messages.pieces import streamed_answer
from regate.collector.messages.record import Completeness
from regate.collector.messages.spoken import (
    answer_in,
    has_named_answer,
    is_private,
    refuse_two_answers,
    text_in,
    without_reasoning,
)
from regate.collector.messages.streams import is_adk_event, streamed_calls
from regate.collector.messages.values import as_text, first_at, jsonable, parsed, value_at
from regate.datasets.support.errors import RegateError
from regate.warehouse.records import ToolCall

_TOKEN_NAMES = (
    ("input_tokens", "inputTokens", "prompt_tokens"),
    ("output_tokens", "outputTokens", "completion_tokens"),
)
_EVENTS_START = re.compile(r'\s*(?:event: ?\S+\r?\n)?data: ?[{["]')
_FAILURES = re.compile(r"(?:(?:run|response|stream|workflow)[._-]?)?(?:error|failed)", re.IGNORECASE)
_REASONS = ("errorText", "response.error", "message", "content", "data", "detail", "text")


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
    body: bytes,
    content_type: str,
    path: str | None = None,
    charset: str | None = None,
    prompts: Sequence[Any] = (),
    fields: Collection[str] = (),
) -> Reply:
    """Decode a successful HTTP reply."""
    kind = content_type.lower()
    text = body.decode(charset or "utf-8", errors="replace").removeprefix("\ufeff")
    # Many a small server does not say what it sends.
    if "event-stream" in kind or _EVENTS_START.match(text):
        return join_stream(typed_server_events(text), path, prompts)
    value = parsed(text) if "json" in kind or path or text.startswith("{") else text
    is_lines = (
        "json" in kind
        and value is text
        and text[:1] == "{"
        and all(isinstance(line, dict) for line in json_lines(text))
    )
    if "ndjson" in kind or "jsonl" in kind or is_lines:
        return join_stream(json_lines(text), path, prompts)
    return reply_of(value, path, prompts, fields)


def reply_of(value: Any, path: str | None = None, prompts: Sequence[Any] = (), fields: Collection[str] = ()) -> Reply:
    """A whole answer. Without a `path` the text is sought under the usual keys, and failing that is the JSON itself.

    An object with any of the `fields` that a schema asks of the answer is kept whole.
    """
    if isinstance(value, str) and not path:
        return Reply(value)
    if isinstance(value, tuple) and len(value) == 2 and isinstance(value[1], list) and not hasattr(value, "_fields"):
        value = {"response": value[0], "tool_calls": value[1]}
    if not path:
        if any(map(is_adk_event, listed(value))):  # as its server's /run gives them
            return join_stream(value, path, prompts)
        value = _opened(value)
    structured = _with_fields(value, path, fields)
    if not (path or structured):
        refuse_two_answers(value)
    error = _error_in(value) or _failure_of_reply(value)
    text = structured or (text_in(value_at(value, path)) if path else _answer_of(value, failed=bool(error)))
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
        if error := _error_in(event) or _failure_of_event(event):
            return Reply("", calls, error=error, coverage=coverage)
        tokens = [old if new is None else new for old, new in zip(tokens, _tokens(event), strict=True)]
    text = streamed_answer(events, path)
    return Reply(text, calls, tokens[0], tokens[1], coverage is Completeness.TEXT_ONLY, coverage=coverage)


def _opened(value: Any) -> Any:
    """Without the wrapping of a Lambda function, or the list of one in which n8n and Hugging Face answer."""
    if isinstance(status := value_at(value, "statusCode"), int) and (body := value_at(value, "body")) is not None:
        if status >= 400:
            return {"error": f"Status {status}: {as_text(body)}"}
        return inner if isinstance(body, str) and isinstance(inner := parsed(body), dict) else {"response": body}
    lone = value[0] if isinstance(value, list) and len(value) == 1 else None
    return lone if isinstance(lone, dict) and len(lone) == 1 and answer_in(lone) else value


def _answer_of(value: Any, *, failed: bool) -> str | None:
    if failed and (_is_marked_failed(value) or not has_named_answer(value)):
        return None
    is_conversation = any(role_of(message) in MODEL_ROLES for message in listed(value))
    return answer_in({"messages": value} if is_conversation else value)


def _is_marked_failed(value: Any) -> bool:
    """As the Claude Agent SDK, MCP and A2A mark a result."""
    return first_at(value, "is_error", "isError", "result.isError") is True or (
        value_at(value, "result.status.state") == "failed"
    )


def _failure_of_reply(value: Any) -> str | None:
    if _is_marked_failed(value):
        return answer_in(value) or "The agent's reply is marked as failed."
    said = first_at(value, "message", "detail") if value_at(value, "status") == "error" else None
    return as_text(said) if said else None


def _failure_of_event(event: Any) -> str | None:
    """An event that ends its stream in failure. A tool's failure does not."""
    kind = first_at(event, "type", "event")
    if isinstance(kind, str) and _FAILURES.fullmatch(kind):
        return as_text(first_at(event, *_REASONS) or event)
    if value_at(event, "force_stop") is True:  # Strands
        return as_text(value_at(event, "force_stop_reason"))
    code = first_at(event, "errorCode", "error_code")  # ADK's, which is STOP where a model had nothing to add
    if code not in (None, "STOP") and value_at(event, "author") and not is_adk_event(event):
        return f"{as_text(code)}: {first_at(event, 'errorMessage', 'error_message')}"
    is_last = value_at(event, "result") and not is_private(event)
    return _failure_of_reply(event) if is_last and _is_marked_failed(event) else None


def _with_fields(value: Any, path: str | None, fields: Collection[str]) -> str | None:
    holders = [value_at(value, path)] if path else [value_at(value, "response"), value]
    objects = (each for each in map(jsonable, holders if fields else ()) if isinstance(each, dict))
    return next((as_text(each) for each in objects if not each.keys().isdisjoint(fields)), None)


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
