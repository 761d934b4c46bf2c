"""Passes what a worker and its child processes print to standard error, redacted."""

import os
import sys
import threading
from contextlib import suppress
from typing import IO

from regate.collector.redaction.redactor import Redactor

_LONGEST_LINE = 1 << 20
_SECONDS_TO_DRAIN = 0.5  # a process that left the worker's group may hold the pipe open for good


class Output:
    """It is held back at first, until the secrets that an import puts into the environment are known."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._held: list[bytes] | None = []
        self._lock = threading.RLock()
        self._threads: list[threading.Thread] = []

    def relay(self, stream: IO[bytes] | None, *, is_shown: bool = True) -> None:
        read = self._read if is_shown else _discard
        self._threads.append(threading.Thread(target=read, args=(stream,), name="regate-output", daemon=True))
        self._threads[-1].start()

    def release(self) -> None:
        if self._held is not None:
            with self._lock:
                held, self._held = self._held, None
                self._show(b"".join(held))

    def finish(self) -> None:
        for thread in self._threads:
            thread.join(_SECONDS_TO_DRAIN)
        self.release()

    def _read(self, stream: IO[bytes]) -> None:
        """By whole lines, since a secret may be written in pieces."""
        waiting = b""
        with stream:
            while data := os.read(stream.fileno(), 1 << 16):
                waiting += data
                whole = waiting.rfind(b"\n") + 1 if len(waiting) < _LONGEST_LINE else len(waiting)
                if waiting.count(b"-----BEGIN ", 0, whole) > waiting.count(b"-----END ", 0, whole):  # half a key
                    whole = whole if len(waiting) >= _LONGEST_LINE else 0
                self._show(waiting[:whole])
                waiting = waiting[whole:]
        self._show(waiting and waiting + b"\n")

    def _show(self, data: bytes) -> None:
        with self._lock, suppress(OSError, ValueError):  # a closed log must not block the agent
            if self._held is not None:
                self._held.append(data)
            elif data:
                sys.stderr.write(self._redactor.text(data.decode(errors="replace")))
                sys.stderr.flush()


def _discard(stream: IO[bytes]) -> None:
    with stream:
        while os.read(stream.fileno(), 1 << 16):
            pass
