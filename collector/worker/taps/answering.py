"""Answers a trial's requests from a recording, in place of the provider."""

from __future__ import annotations

import re
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from regate.collector.worker.taps.matching import Matcher


class PlaybackEnded(BaseException):
    """No `Exception`, so that neither the client nor the agent retries the call, or falls back on something else."""


class RecordedResponse(NamedTuple):
    status: int
    headers: dict[str, str]
    body: bytes

    def pieces(self) -> list[bytes]:
        """A stream of text comes event by event."""
        return [piece for piece in re.split(rb"(?<=\n\n)|(?<=\r\n\r\n)", self.body) if piece]

    def on_the_wire(self) -> bytes:
        headers = {**self.headers, "transfer-encoding": "chunked", "connection": "close"}
        head = f"HTTP/1.1 {self.status} Recorded\r\n" + "".join(f"{n}: {v}\r\n" for n, v in headers.items())
        chunks = (b"%x\r\n%b\r\n" % (len(piece), piece) for piece in [*self.pieces(), b""])
        return head.encode("latin-1", "replace") + b"\r\n" + b"".join(chunks)


class Player:
    """Each response is given once. Equal requests get theirs in the recorded order, and the others in any."""

    def __init__(self, responses: Sequence[Any], volatile: Sequence[str], on_end: Callable[[], None]) -> None:
        """`responses` holds the key of each request, and the status, headers and body of its response."""
        self._left: dict[str, deque[RecordedResponse]] = defaultdict(deque)
        for key, *response in responses:
            self._left[key].append(RecordedResponse(*response))
        self._matcher = Matcher(volatile, b"".join(response[-1] for response in responses))
        self._on_end, self._ended = on_end, False
        self._lock = threading.Lock()

    def response_to(self, request: Mapping[str, Any]) -> RecordedResponse | None:
        key = self._matcher.key(request)
        with self._lock:
            return self._left[key].popleft() if self._left[key] and not self._ended else None

    def end(self) -> PlaybackEnded:
        if not self._ended:
            self._ended = True
            self._on_end()
        return PlaybackEnded("The request differs from the recording, which ends this playback.")
