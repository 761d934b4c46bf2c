"""Reporting one model call as it happens, whichever client makes it."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable
from contextvars import ContextVar
from itertools import count
from typing import Any

from regate.collector.worker import calls, trials
from regate.collector.worker.taps import placing
from regate.collector.worker.taps.answering import PlaybackEnded, RecordedResponse
from regate.collector.worker.taps.decoding import decompressor
from regate.collector.worker.taps.matching import request_of, settings_of
from regate.collector.worker.taps.recognising import RequestKind, kind_of, public_headers, public_url

Headers = Iterable[tuple[str, str]]

_WORKER = os.getpid()
_ids = count()
_enclosing: ContextVar[Fallback | None] = ContextVar("regate_enclosing", default=None)


class TappedCall:
    def __init__(self, owner: Any, method: str, url: str, headers: Headers, body: bytes, started: float | None) -> None:
        """`started` is given for a request that has been sent already, which no recording can answer any more."""
        self.ended = False
        self.recorded: RecordedResponse | None = None  # what the tap must answer with, without sending anything
        self._owner, self._id = owner, f"{_WORKER}-{next(_ids)}"
        self._status: int | None = None
        self._headers: dict[str, str] = {}
        self._head: dict[str, Any] = {}  # the status and headers, until a first piece has taken them along
        self._pieces: list[bytes] = []
        self._left: int | None = None
        self._decompress = decompressor("")
        request = {"method": method.upper(), "url": public_url(url), "headers": public_headers(headers), "body": body}
        turn, session_id = getattr(owner, "turn", 0), getattr(owner, "session_id", "")
        settings = None if started else settings_of(url, headers, session_id)
        began = started or time.time()
        owner.report("model_request", id=self._id, turn=turn, started=began, settings=settings, **request)
        if player := getattr(owner, "player", None):
            if settings is not None:
                self.recorded = player.response_to(request_of(turn, public_url(url), settings, body, session_id))
            if self.recorded is None:
                raise player.end()

    def respond(self, status: int, headers: Headers, *, decoded: bool = False) -> None:
        """`decoded`: the client decompresses the body before `receive` gets it."""
        named = {name.lower(): value for name, value in headers}
        self._status, self._headers = int(status), public_headers(named.items())
        self._head = {"status": self._status, "headers": self._headers}
        if not decoded:
            self._decompress = decompressor(named.get("content-encoding", ""))
            if named.get("content-length", "").isdecimal() and "transfer-encoding" not in named:
                self._left = int(named["content-length"])
                self.receive(b"")

    def receive(self, data: bytes) -> None:
        """Call before the agent gets the data: it may act on it and crash."""
        if self.ended:
            return
        try:
            piece = self._decompress(data)
        except Exception:  # the client meets the same bytes, and tells the agent in its own way
            self.end(complete=False)
            return
        self._pieces.append(piece)
        if self._left is not None:
            self._left -= len(data)
        if self._left is not None and self._left <= 0:
            self.end(complete=True)
        elif piece:
            self._owner.report("model_data", id=self._id, body=piece, **self._head)
            self._head = {}

    def exhausted(self) -> None:
        if self._left:
            self.end(complete=False, error="the connection closed before the response ended")
        self.end(complete=True)

    def fail(self, error: BaseException) -> None:
        """Only the error's type is kept: its text may quote the URL or a header, with the key."""
        self.end(complete=False, error=type(error).__name__ if isinstance(error, Exception) else None)

    def end(self, *, complete: bool, error: str | None = None) -> None:
        if self.ended:
            return
        self.ended = True
        response = {"status": self._status, "headers": self._headers, "body": b"".join(self._pieces)}
        self._owner.report("model_response", id=self._id, complete=complete, ended=time.time(), error=error, **response)


def begin(method: str, url: str, headers: Headers, body: bytes, started: float | None = None) -> TappedCall | None:
    """Report a request if it goes to a model, and return what takes its response.

    In a playback it raises `PlaybackEnded`, unless the call has a `recorded` response.
    """
    if os.getpid() != _WORKER:  # a forked child has no line to the parent; the fork itself was reported
        return None
    headers = list(headers)
    body = _decompressed(headers, body)
    kind = kind_of(method, url, body)
    if kind is RequestKind.OTHER:
        return None
    _announce_keys(headers)
    if enclosing := _enclosing.get():
        enclosing.seen_below()
    if kind is RequestKind.UNREADABLE:
        unseen(public_url(url), "regate cannot read this model API")
    elif (owner := placing.owner()) is None:
        unseen(public_url(url), placing.SHARED)
    else:
        placing.note_call(owner, public_url(url))
        return TappedCall(owner, method, url, headers, body, started)
    if endings := [player.end() for player in placing.players()]:
        raise endings[0]
    return None


def _announce_keys(headers: Headers) -> None:
    """The parent must hide a key that came from a vault or from the code, too."""
    for name, value in headers:
        if name.lower().endswith("api-key") or str(value).startswith("Bearer "):
            calls.announce("key", key=str(value).removeprefix("Bearer "))


def _decompressed(headers: Headers, body: bytes) -> bytes:
    encoding = next((value for name, value in headers if name.lower() == "content-encoding"), "")
    try:
        return decompressor(encoding)(body)
    except Exception:
        return body


def unseen(url: str, reason: str) -> None:
    """Make incomplete the record of each trial that this may belong to."""
    if os.getpid() != _WORKER:
        return
    owner = placing.owner()
    if owner is None or isinstance(owner, trials.RunningTrial):
        for trial in [owner] if owner else trials.running():
            trial.report("unplaced_call", url=url, reason=reason)


class Fallback:
    """Reports a request, late, if no tap nearer the wire saw it.

    Clients are layered, and the lowest tap is the true one: it sees each retry. But nothing reaches it when the
    connection fails, or when a transport of the agent's own answers.
    """

    def __init__(self, method: str, url: str, headers: Headers, body: bytes) -> None:
        self._request = (method, url, headers, body, time.time())
        self._seen = False

    def __enter__(self) -> Fallback:
        self._outer = _enclosing.get()
        self._token = _enclosing.set(self)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        _enclosing.reset(self._token)
        if error is not None and not isinstance(error, PlaybackEnded) and (call := self.begin()):
            call.fail(error)

    def seen_below(self) -> None:
        self._seen = True
        if self._outer:
            self._outer.seen_below()

    def begin(self) -> TappedCall | None:
        return None if self._seen else begin(*self._request)


def as_bytes(body: object) -> bytes:
    """A body that is in memory. A file or an iterator is left for the client to read."""
    if isinstance(body, str):
        return body.encode(errors="replace")
    return bytes(body) if isinstance(body, (bytes, bytearray, memoryview)) else b""
