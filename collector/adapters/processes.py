"""One worker process as its parent sees it: requests, their time limits, its output and its end."""

import asyncio
import itertools
import re
import signal
import socket
import subprocess
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from types import CoroutineType
from typing import Any

from regate.collector.adapters.launching import launch
from regate.collector.adapters.output import Output
from regate.collector.ci.systems import log_hides_text
from regate.collector.redaction.redactor import Redactor
from regate.collector.worker.protocol import CALL_MARK, encoded, take_messages

OnEvent = Callable[[str, dict[str, Any]], Any]  # it returns the event's answer, a coroutine of that, or None

_SECONDS_TO_ANSWER = 3  # for a process to say how a request stands, before it is taken to be frozen
_SECONDS_TO_EXIT = 2
_LEAST_WAIT = 0.05


@dataclass(eq=False)
class Ending:
    """Why a process went before its time."""

    text: str
    culprit: object = None  # the owner of the request that did it, where that is known
    suspects: set[object] = field(default_factory=set)  # otherwise, the owners of those that were running


@dataclass(slots=True)
class _Request:
    owner: object
    outcome: asyncio.Future[tuple[str, Any]]
    on_event: OnEvent | None
    seconds: float | None
    timer: asyncio.TimerHandle | None = None
    answering: asyncio.Task[Any] | None = None


class Process(asyncio.Protocol):
    """Without an interpreter it is a thread of this process, which serves alike but cannot be killed."""

    def __init__(self, python: Path | None, redactor: Redactor, listeners: Mapping[str, Callable[..., None]]) -> None:
        self.ending: Ending | None = None
        self.holds_hooks = False  # so after a timeout it is killed only once its trials have been torn down
        self.is_tainted = False  # something may still be running in it, so it takes no new trial
        self._output, self._listeners = Output(redactor), listeners
        self._requests: dict[int, _Request] = {}
        self._numbers = itertools.count(1)
        self._received, self._unsent = bytearray(), bytearray()
        self._transport: asyncio.Transport | None = None
        self._gone = asyncio.Event()
        self._child = launch(python) if python else None
        if self._child:
            self._channel = self._child.channel
            # A CI job's log gets no standard output, where Strands prints every response.
            self._output.relay(self._child.process.stdout, is_shown=not log_hides_text())
            self._output.relay(self._child.process.stderr)
        else:
            from regate.collector.worker.host import Host

            self._channel, theirs = socket.socketpair()
            threading.Thread(target=Host(theirs).serve_in_parent, name="regate-worker", daemon=True).start()

    def show_output(self) -> None:
        self._output.release()

    async def connect(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._transport, _ = await self._loop.create_connection(lambda: self, sock=self._channel)

    async def ask(
        self, owner: object, operation: str, fields: dict[str, Any], seconds: float | None, on_event: OnEvent | None
    ) -> tuple[str, Any]:
        """`result` or `error` with what the worker sent, `timeout`, or `ended` with the `Ending`."""
        if self.ending:
            return "ended", self.ending
        number = next(self._numbers)
        self._send("ask", number, operation, fields)
        asked = self._requests[number] = _Request(owner, self._loop.create_future(), on_event, seconds)
        if seconds is not None:
            asked.timer = self._loop.call_later(seconds, self._check, number)
        try:
            return await asked.outcome
        except asyncio.CancelledError:
            self.is_tainted = True
            self._send("check", number, 0)
            raise
        finally:
            del self._requests[number]
            if asked.timer:
                asked.timer.cancel()
            if asked.answering:
                asked.answering.cancel()

    async def close(self) -> None:
        """Its exit handlers get a moment, unless something in it is stuck."""
        try:
            if self._transport and not self.ending and not self.is_tainted:
                self._send("exit", 0)
                if self._child:
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self._gone.wait(), _SECONDS_TO_EXIT)
        finally:
            self.end(Ending("The worker was closed"))

    def end(self, ending: Ending) -> None:
        """Kill it with all that it started."""
        if self.ending:
            return
        self.ending = ending
        if self._child:
            self._child.kill()
            self._output.finish()
        if self._transport:
            self._transport.abort()
        else:
            self._channel.close()
        for asked in self._requests.values():
            _settle(asked, "ended", ending)

    def data_received(self, data: bytes) -> None:
        self._received += data
        for kind, number, *rest in take_messages(self._received):
            asked = self._requests.get(number)
            if kind == "event" and not number and rest[0] in self._listeners:
                self._listeners[rest[0]](**rest[1])
            elif asked is None or asked.outcome.done():
                continue
            elif kind == "event":
                self._hear(number, asked, *rest)
            elif kind == "checked":
                self._checked(number, asked, *rest)
            else:
                _settle(asked, kind, *rest)

    def connection_lost(self, exc: Exception | None) -> None:
        self._gone.set()
        if self.ending:
            return
        text, culprit = "The worker stopped answering", None
        if self._child:
            with suppress(subprocess.TimeoutExpired):
                text = _how_it_ended(self._child.process.wait(_SECONDS_TO_EXIT))
            self._child.crash_log.seek(0)
            marked = re.search(rf" in {CALL_MARK}(\d+)", self._child.crash_log.read().decode(errors="replace"))
            culprit = self._requests.get(int(marked[1])) if marked else None
        self.end(Ending(text, culprit.owner) if culprit else self._unexplained(text))

    def _unexplained(self, text: str) -> Ending:
        owners = {asked.owner for asked in self._requests.values() if not asked.outcome.done()}
        return Ending(text, owners.pop()) if len(owners) == 1 else Ending(text, suspects=owners)

    def _send(self, *message: Any) -> None:
        """All that one round of the loop has to say goes in one write."""
        data = encoded(*message)
        if not self._unsent:
            self._loop.call_soon(self._flush)
        self._unsent += data

    def _flush(self) -> None:
        if self._transport and not self._transport.is_closing():
            self._transport.write(bytes(self._unsent))
        self._unsent.clear()

    def _hear(self, number: int, asked: _Request, kind: str, fields: dict[str, Any]) -> None:
        if on_event := asked.on_event:
            self._answer(number, asked, lambda: on_event(kind, fields))

    def _answer(self, number: int, asked: _Request, give: Callable[[], Any]) -> None:
        if asked.outcome.done():
            return
        try:
            if isinstance(answer := give(), CoroutineType):
                asked.answering = self._loop.create_task(answer)
                asked.answering.add_done_callback(lambda task: self._answer(number, asked, task.result))
            elif answer is not None:
                self._send("tell", number, answer)
        except Exception as error:
            self._send("check", number, 0)
            asked.outcome.set_exception(error)

    def _check(self, number: int) -> None:
        asked = self._requests[number]
        self._send("check", number, asked.seconds)
        asked.timer = self._loop.call_later(_SECONDS_TO_ANSWER, self._checked, number, asked, "blocked")

    def _checked(self, number: int, asked: _Request, finding: float | str) -> None:
        if asked.timer:
            asked.timer.cancel()
        text = f"Timed out after {asked.seconds:g} s"
        if not isinstance(finding, str):
            asked.timer = self._loop.call_later(max(finding, _LEAST_WAIT), self._check, number)
        elif finding == "blocked":
            self.end(self._unexplained(text))
        else:
            self.is_tainted = True
            _settle(asked, "timeout", text)
            if finding == "stopped" or (finding == "spread" and self.holds_hooks):
                return
            self.end(Ending(text, asked.owner))


def _settle(asked: _Request, kind: str, value: Any) -> None:
    if not asked.outcome.done():
        asked.outcome.set_result((kind, value))


def _how_it_ended(code: int) -> str:
    if code >= 0:
        return f"The process exited with code {code}"
    return f"The process was ended by a signal: {signal.strsignal(-code) or -code}"
