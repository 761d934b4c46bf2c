"""Serves the parent's requests. A thread reads them, so that it can answer for a loop that users' code has blocked."""

from __future__ import annotations

import asyncio
import contextvars
import errno
import faulthandler
import gc
import importlib
import inspect
import os
import signal
import socket
import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import closing, suppress
from functools import cache, partial
from time import monotonic
from typing import Any

from regate.collector.failures import Failure, causes, describe, raised
from regate.collector.worker import calls, taps
from regate.collector.worker.calls import Errand, Loop
from regate.collector.worker.loading import where_raised
from regate.collector.worker.protocol import Message, encoded, take_messages
from regate.datasets.support.errors import RegateError

# An `async def` runs on the loop. A `def` runs on the main thread while no loop does, as an import expects.
OPERATIONS = {
    "watch": "watching:start",
    "load_evaluator": "evaluators:load",
    "evaluate": "evaluators:evaluate",
    "load_hook": "hooks:load",
    "set_up": "hooks:set_up",
    "tear_down": "hooks:tear_down",
    "start": "host:start",
    "load_agent": "agent:load",
    "play": "agent:play",
}
given: dict[str, Any] = {}  # objects that the parent hands over when it is this very process

_SECONDS_TO_CANCEL = 2
_SPREADING = frozenset(
    {"subprocess.Popen", "os.system", "os.posix_spawn", "os.fork"}
    | {"_thread.start_new_thread", "_thread.start_joinable_thread"}
)


class Host:
    def __init__(self, channel: socket.socket, orphaned: Callable[[], None] = lambda: None) -> None:
        self._channel, self._orphaned = channel, orphaned
        self._loop = Loop()
        self._requests: dict[int, Errand] = {}
        self._off_loop: deque[Callable[[], None]] = deque()
        self._sending = threading.RLock()
        self._serving = True

    def serve(self) -> None:
        calls.parents.append(self.send)
        threading.Thread(target=self._read, name="regate-requests", daemon=True).start()
        while self._serving:
            with suppress(SystemExit, KeyboardInterrupt):  # of one task, and whoever awaits it gets it too
                self._loop.run_forever()
            while self._off_loop:
                self._off_loop.popleft()()
        calls.parents.remove(self.send)

    def serve_in_parent(self) -> None:
        """Here no exit follows, to clear up after it."""
        with self._channel, closing(self._loop):
            self.serve()
            if left := asyncio.all_tasks(self._loop):
                for task in left:
                    task.cancel()
                self._loop.run_until_complete(asyncio.wait(left, timeout=_SECONDS_TO_CANCEL))

    def send(self, *message: Any) -> None:
        """At once, from any thread."""
        data = encoded(*message)
        with self._sending, suppress(OSError):  # the parent has gone
            self._channel.sendall(data)

    def _read(self) -> None:
        received = bytearray()
        with suppress(OSError, RuntimeError):  # either end has closed
            while data := self._channel.recv(1 << 16):
                received += data
                batch = [step for message in take_messages(received) if (step := self._step_for(message))]
                self._loop.call_soon_threadsafe(self._take, batch)
        if self._serving:
            self._orphaned()
            with suppress(RuntimeError):
                self._loop.call_soon_threadsafe(self._finish)

    def _take(self, batch: list[Callable[[], None]]) -> None:
        for step in batch:
            step()

    def _step_for(self, message: Message) -> Callable[[], None] | None:
        """What the loop has to do about a message."""
        kind, number, *rest = message
        if kind == "ask":
            asked = self._requests[number] = Errand(number, self._loop, self.send)
            return partial(contextvars.Context().run, self._begin, asked, *rest)
        if kind == "tell":
            return partial(self._tell, number, *rest)
        if kind == "check":
            self.send("checked", number, self._check(number, *rest))
            return None
        return self._finish

    def _finish(self) -> None:
        self._serving = False
        self._loop.stop()

    def _tell(self, number: int, value: Any) -> None:
        if (asked := self._requests.get(number)) and asked.answer and not asked.answer.done():
            asked.answer.set_result(value)

    def _check(self, number: int, seconds: float) -> float | str:
        """The seconds that the request has left, or how it stands now that it has none."""
        asked = self._requests.get(number)
        if asked is None:
            return seconds  # its result is on the way
        owner, since = self._loop.holder or (asked, monotonic())
        if (owner is None or owner.ended) and monotonic() - since > seconds / 2:
            return "blocked"
        if (left := seconds - asked.elapsed()) > 0:
            return left
        if asked.last_words:
            with suppress(Exception):
                asked.last_words()
        return asked.stop()

    def _begin(self, asked: Errand, name: str, fields: dict[str, Any]) -> None:
        calls.request.set(asked)
        try:
            operation, is_async = _operation(name)
        except Exception as error:
            self._end(asked, "error", _error_data(error))
            return
        if is_async:
            asked.task = self._loop.create_task(self._run(asked, operation, fields))
        else:
            self._off_loop.append(partial(contextvars.copy_context().run, self._run_plain, asked, operation, fields))
            self._loop.stop()

    async def _run(self, asked: Errand, operation: Callable[..., Any], fields: dict[str, Any]) -> None:
        try:
            self._end(asked, "result", await operation(**fields))
        except GeneratorExit:
            raise
        except BaseException as error:
            self._end(asked, "error", _error_data(error))

    def _run_plain(self, asked: Errand, operation: Callable[..., Any], fields: dict[str, Any]) -> None:
        try:
            self._end(asked, "result", asked.marked(partial(operation, **fields)))
        except BaseException as error:
            self._end(asked, "error", _error_data(error))

    def _end(self, asked: Errand, kind: str, value: Any) -> None:
        if not asked.ended:
            self.send(kind, asked.number, value)
        self._requests.pop(asked.number, None)
        self._loop.call_soon(setattr, asked, "ended", True)  # once this last step has been timed


@cache
def _operation(name: str) -> tuple[Callable[..., Any], bool]:
    module, _, function = OPERATIONS[name].partition(":")
    found = getattr(importlib.import_module(f"{__package__}.{module}"), function)
    return found, inspect.iscoroutinefunction(found)


def _error_data(error: BaseException) -> dict[str, Any]:
    if isinstance(error, RegateError):
        return {"refusal": str(error)}
    exhausted = any(
        isinstance(cause, MemoryError)
        or (isinstance(cause, OSError) and cause.errno in (errno.EMFILE, errno.ENOMEM, errno.EAGAIN))
        or (isinstance(cause, RuntimeError) and "can't start new thread" in str(cause))
        for cause in causes(error)
    )
    data = raised(error, describe(error) + ("" if isinstance(error, Failure) else where_raised(error)))
    return {**data, "type": type(error).__name__, "exhausted": exhausted}


def start(path: list[str]) -> None:
    """Before any of users' code. `path` is where the parent finds modules, if this is its interpreter."""
    sys.path[:] = dict.fromkeys([*path, *sys.path])
    taps.install()


def main(channel: int, lifeline: int, crash_log: int) -> None:
    """Each is a file descriptor. The parent holds the other end of `lifeline`, and never writes to it."""
    del sys.argv[1:]
    for descriptor in (channel, lifeline, crash_log):
        os.set_inheritable(descriptor, False)
    connection = socket.socket(fileno=channel)
    os.register_at_fork(after_in_child=connection.close)  # or the parent would not see this process end
    _die_with_parent(lifeline)
    _log_crashes(crash_log)
    sys.addaudithook(_audit)
    _operation("play")  # imported while the parent is still busy with its own start
    Host(connection, orphaned=lambda: os.killpg(0, signal.SIGKILL)).serve()
    gc.freeze()  # spares a last search for cycles


def _die_with_parent(lifeline: int) -> None:
    """Linux kills the whole group when the pipe closes, even while native code keeps Python from running."""
    import fcntl

    if hasattr(fcntl, "F_SETSIG"):
        with suppress(OSError):
            fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
            fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def _log_crashes(crash_log: int) -> None:
    """The stack of the thread that ends the process tells the parent whose doing it was."""
    faulthandler.enable(crash_log, all_threads=False)
    leave, worker = os._exit, os.getpid()
    os.register_at_fork(after_in_child=faulthandler.disable)

    def logged_exit(status: int) -> None:
        if os.getpid() == worker:
            faulthandler.dump_traceback(crash_log, all_threads=False)
        leave(status)

    os._exit = logged_exit  # type: ignore[assignment]


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _SPREADING and (asked := calls.request.get(None)):
        asked.has_spread = True
    elif event == "os.putenv":  # as from a .env file, whose secrets the parent has to hide
        calls.announce("variable", name=os.fsdecode(arguments[0]), value=os.fsdecode(arguments[1]))
