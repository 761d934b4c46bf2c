"""When two requests to a model are the same. By this the worker finds a response, and the parent a difference."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from regate.collector.worker.taps.recognising import public_headers, public_url

SESSION = "<regate:session>"
_VOLATILE = "<regate:volatile>"
_CREDENTIAL = re.compile(
    r"(^key|(api|access|subscription|secret)[-_]?key|token|secret|authorization|auth|cookie|signature|sig|password)$"
)
_BOOKKEEPING = re.compile(
    r"(host|connection|accept-encoding|content-(length|type|encoding)|transfer-encoding|user-agent|date|baggage)$"
    r"|x-stainless-(?!read-timeout)|amz-sdk-|x-amz-(date|content-sha256|user-agent)|x-goog-api-client"
    r"|x-datadog-|x-b3-|b3$|newrelic|trace(parent|state)|sentry-trace|x-cloud-trace-context"
    r"|.*((request|trace|correlation|invocation)[-_]?id|idempotency-key)$"
)
_ROUTING = ("prompt_cache_key",)  # chooses a server, not an answer, and the OpenAI Agents SDK draws it at random
_CALL_IDS = frozenset({"call_id", "tool_call_id", "tool_use_id", "toolUseId"})
_CONVERSATION = ("messages", "contents", "input")
_PAYLOADS = frozenset({"input", "args", "arguments", "response", "json", "output"})  # of a tool's call or result


def settings_of(url: str, headers: Iterable[tuple[str, str]], session_id: str) -> dict[str, str]:
    """The headers and parameters that may change an answer. One that may be a secret is given as a digest."""
    headers = [(name.lower(), str(value)) for name, value in headers]
    harmless = {*public_headers(headers), *dict(parse_qsl(urlsplit(public_url(url)).query)), "timeout"}
    settings: dict[str, str] = {}
    for name, value in [*headers, *parse_qsl(urlsplit(url).query, keep_blank_values=True)]:
        if not (_CREDENTIAL.search(name.lower()) or _BOOKKEEPING.match(name.lower())):
            shown = value if name in harmless else f"#{_digest(without_session(value, session_id))[:8]}"
            settings[name] = f"{settings[name]}, {shown}" if name in settings else shown
    return settings


def without_session(text: str, session_id: str) -> str:
    """Each trial has a session id of its own, which regate drew at random."""
    return text.replace(session_id, SESSION) if session_id else text


def request_of(turn: int, url: str, settings: Mapping[str, str], body: bytes, session_id: str) -> dict[str, Any]:
    """As a recording keeps it. A body that is no JSON object becomes None, and equals nothing."""
    try:
        fields = json.loads(without_session(body.decode(), session_id))
    except (ValueError, RecursionError):
        fields = None
    body_fields = fields if isinstance(fields, dict) else None
    return {"turn": turn, "url": without_session(url, session_id), "settings": dict(settings), "body": body_fields}


class Matcher:
    """`volatile` are the suite's patterns for text that varies. `responses` is all that the model sent in the trial."""

    def __init__(self, volatile: Iterable[str], responses: bytes) -> None:
        self._volatile = [re.compile(pattern) for pattern in volatile]
        self._responses = responses

    def key(self, request: Mapping[str, Any]) -> str:
        return _digest(json.dumps(self.comparable(request)))

    def comparable(self, request: Mapping[str, Any]) -> dict[str, Any]:
        made_up: dict[str, str] = {}
        body = request["body"] and {
            name: self._structure(value, made_up if name in _CONVERSATION else None)
            for name, value in sorted(request["body"].items())
            if name not in _ROUTING
        }
        return {**request, "settings": dict(sorted(request["settings"].items())), "body": body}

    def steady(self, value: Any) -> Any:
        """A JSON value without its volatile text."""
        if isinstance(value, str):
            for pattern in self._volatile:
                value = pattern.sub(_VOLATILE, value)
        elif self._volatile and isinstance(value, dict):
            return {name: self.steady(item) for name, item in value.items()}
        elif self._volatile and isinstance(value, list):
            return [self.steady(item) for item in value]
        elif self._volatile and isinstance(value, (int, float)) and self.steady(str(value)) == _VOLATILE:
            return _VOLATILE
        return value

    def _structure(self, value: Any, made_up: dict[str, str] | None) -> Any:
        """Keys are sorted, but for those that the model reads in order: a schema's properties and a tool's values."""
        if isinstance(value, list):
            return [self._structure(item, made_up) for item in value]
        if not isinstance(value, dict):
            return self.steady(value)
        found: dict[str, Any] = {}
        for name, item in sorted(value.items()):
            if name == "properties" and isinstance(item, dict):
                found[name] = {key: self._structure(each, None) for key, each in item.items()}
            elif made_up is not None and name in _PAYLOADS:
                found[name] = self.steady(item)
            elif made_up is not None and self._is_made_up(name, item, value):
                found[name] = made_up.setdefault(item, f"<call {len(made_up)}, {len(item)} characters>")
            else:
                found[name] = self._structure(item, made_up)
        return found

    def _is_made_up(self, name: str, item: Any, holder: dict[str, Any]) -> bool:
        """A framework's id for a call to which the provider gave none. All that it says is which result is whose."""
        of_a_call = name in _CALL_IDS or (name == "id" and ("name" in holder or "function" in holder))
        return of_a_call and isinstance(item, str) and item.encode(errors="replace") not in self._responses


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
