"""What a model's response holds, streamed or not, whole or cut short."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import urlsplit

from regate.collector.failures import ProviderError
from regate.collector.messages.bodies import completions
from regate.collector.messages.framing import aws_events, json_lines, server_events
from regate.collector.messages.model_calls import ModelCall
from regate.collector.messages.parts import Call, listed, parts_of
from regate.collector.messages.record import paired
from regate.collector.messages.requests import ModelRequest, read_request
from regate.collector.messages.streams import joined_fragments
from regate.collector.messages.usage import Tokens, tokens_of
from regate.collector.messages.values import first_at, parsed, value_at

# A body or an event with none of these is in a format that may hold calls unseen.
_OF_A_MESSAGE = (
    *("choices", "candidates", "promptFeedback", "output.message", "message.role", "messageStart", "response.output"),
    *("generation", "completion", "outputText", "results.0.outputText", "outputs.0.text"),  # text alone, on Bedrock
)
_OF_VECTORS = ("embedding", "embeddings", "data.0.embedding", "predictions.0.embeddings", "results.0.relevance_score")
_ENDINGS = (
    *("choices.0.finish_reason", "candidates.0.finishReason", "promptFeedback.blockReason", "delta.stop_reason"),
    *("messageStop", "amazon-bedrock-invocationMetrics", "done"),
)
_LAST_EVENTS = ("response.completed", "response.incomplete", "message_stop")
_ERROR_CODES = ("details.0.reason", "code", "type", "status", "__type")
_LONGEST_MESSAGE = 500  # a longer one is left out: cut short, a secret in it would not be recognised


@dataclass(frozen=True, slots=True)
class ModelExchange:
    """A model call, read."""

    call: ModelCall
    request: ModelRequest
    model: str | None
    calls: list[Call] = field(default_factory=list)
    tokens: Tokens = field(default_factory=Tokens)
    error: ProviderError | None = None
    readable: bool = True
    finished: bool = False  # the model said all that it had to say
    embeds: bool = False  # it asked for vectors or ranks, not for a message

    @property
    def host(self) -> str | None:
        return urlsplit(self.call.url).hostname

    @property
    def accepted(self) -> bool:
        return self.call.status is not None and 200 <= self.call.status < 300

    def follows(self, other: "ModelExchange") -> bool:
        ended = other.call.ended
        return (
            self is not other and self.call.turn == other.call.turn and ended is not None and self.call.started >= ended
        )

    def asks_the_same(self, other: "ModelExchange") -> bool:
        """Whether one is a retry of the other, or falls back from it to another model."""
        mine, theirs = self.request, other.request
        if self.call.body == other.call.body:
            return True
        if self.embeds != other.embeds or not mine.messages or mine.tools.keys() != theirs.tools.keys():
            return False
        return mine.prompt == theirs.prompt or (mine.model, mine.messages[:1]) == (theirs.model, theirs.messages[:1])


def read_exchanges(calls: Iterable[ModelCall]) -> list[ModelExchange]:
    """In the order in which they began."""
    return [_exchange(call) for call in sorted(calls, key=lambda call: call.started)]


def _exchange(call: ModelCall) -> ModelExchange:
    request = read_request(call)
    headers = {name.lower(): value for name, value in call.response_headers.items()}
    events, streamed = events_of(call.response_body, headers.get("content-type", ""))
    exchange = ModelExchange(call, request, request.model)
    if not exchange.accepted:
        return replace(exchange, error=_refusal(call, events, headers))
    if not call.complete and events and isinstance(events[-1], str):  # cut within an event, which nobody could read
        events.pop()
    finished = _is_finished(events, streamed, call)
    error = next(filter(None, map(_reported_error, events)), None)
    if error is None and not finished:
        ended_early = streamed and call.complete and any(map(_is_known, events))
        error = ProviderError(None, (), call.error or "the stream ended early") if call.error or ended_early else None
    embeds = not streamed and any(first_at(event, *_OF_VECTORS) is not None for event in events)
    messages = joined_fragments(events) if streamed else [each for event in events for each in _messages(event)]
    found, whole = paired(map(parts_of, messages))
    known = embeds or any(map(_is_known, events)) or not finished
    tokens = tokens_of(events, headers)
    named = next(
        filter(None, (first_at(e, "model", "modelVersion", "message.model", "response.model") for e in events)), None
    )
    on_bedrock = "/model/" in call.url  # whose own id says which price applies
    return ModelExchange(
        call,
        request,
        named if isinstance(named, str) and not on_bedrock else request.model,
        [*_searches(events), *(_with_arguments(each, finished) for each, _ in found if each.name)],
        tokens._replace(output=0) if embeds else tokens if finished else tokens._replace(output=None),
        error,
        readable=(known or error is not None) and whole and all(isinstance(event, dict) for event in events),
        finished=finished and error is None,
        embeds=embeds,
    )


def events_of(body: bytes, content_type: str) -> tuple[list[Any], bool]:
    """And whether it is a stream. Compatible servers often give the wrong content type."""
    if "amazon.eventstream" in content_type:
        return list(aws_events(body)), True
    text = body.decode(errors="replace").removeprefix("\ufeff").lstrip()
    if text.startswith(("data:", "event:", "id:", "retry:", ":")):
        return [event for event in server_events(text) if event != ""], True
    whole = parsed(text)
    if isinstance(whole, list):  # Gemini without `alt=sse`
        return whole, True
    if isinstance(whole, str) and ("ndjson" in content_type or "}\n{" in text):
        return list(json_lines(text)), True
    return [whole], False


def _is_finished(events: Sequence[Any], streamed: bool, call: ModelCall) -> bool:
    if not streamed:
        return (call.complete or bool(events)) and value_at(events, "0.status") not in ("queued", "in_progress")
    return call.response_body.rstrip().endswith(b"[DONE]") or any(
        first_at(event, *_ENDINGS) or value_at(event, "type") in _LAST_EVENTS for event in reversed(events)
    )


def _is_known(event: Any) -> bool:
    lists = (value_at(event, "output"), value_at(event, "content"))
    return first_at(event, *_OF_A_MESSAGE) is not None or any(isinstance(each, list) for each in lists)


def _messages(body: Any) -> list[Any]:
    held = first_at(body, "output.message", "output", "message")
    return completions(body) or listed(held) or [held or body]


def _searches(events: Sequence[Any]) -> list[Call]:
    """Gemini's own search shows only as the grounds of an answer."""
    found = (value_at(event, "candidates.0.groundingMetadata.webSearchQueries") for event in reversed(events))
    queries = next(filter(None, found), None)
    return [Call("google_search", {"queries": queries}, hosted=True)] if queries else []


def _with_arguments(call: Call, finished: bool) -> Call:
    """A call without arguments streams none. Those that were cut short are unknown, not malformed."""
    if not finished and isinstance(call.arguments, str) and not isinstance(parsed(call.arguments), dict):
        return replace(call, arguments=None)
    return replace(call, arguments={}) if finished and not call.hosted and call.arguments in (None, "") else call


def _refusal(call: ModelCall, events: Sequence[Any], headers: Mapping[str, str]) -> ProviderError | None:
    if call.status is None:
        return ProviderError(None, (), call.error) if call.error else None
    if call.status < 400:  # the client follows a redirect with another request
        return None
    body = events[0] if events else None
    fields = value_at(body, "error") or body
    codes = (*filter(None, [headers.get("x-amzn-errortype", "").partition(":")[0]]), *_codes(fields))
    return ProviderError(call.status, codes, _message(fields))


def _reported_error(event: Any) -> ProviderError | None:
    """One that came under the status 200."""
    error = first_at(event, "error", "response.error", "choices.0.error")
    if not error:
        return None
    if isinstance(error, str):  # a whole event of the type `error`
        error = parsed(error)
        error = value_at(error, "error") or error
    status = str(first_at(error, "code", "status_code"))
    return ProviderError(int(status) if re.fullmatch(r"[45]\d\d", status) else 200, _codes(error), _message(error))


def _codes(error: Any) -> tuple[str, ...]:
    codes = (value_at(error, path) for path in _ERROR_CODES)
    return tuple(code.rpartition("#")[2] for code in codes if isinstance(code, str) and code != "error")


def _message(error: Any) -> str:
    message = error if isinstance(error, str) else first_at(error, "message", "Message", "detail")
    return message if isinstance(message, str) and len(message) <= _LONGEST_MESSAGE else ""
