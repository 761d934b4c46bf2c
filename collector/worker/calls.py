"""Calls users' functions on behalf of the parent's requests, and keeps each request's time.

Sync functions get a thread each. Async ones share one event loop, because they share clients that are bound to it.
"""

from __future__ import annotations

import asyncio
import contextvars
import inspect
import threading
import types
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from time import monotonic
from typing import Any

from regate.collector.worker import threads
from regate.collector.worker.protocol import CALL_MARK

_MOST_THREADS = 4000  # the usual few would make trials queue
_SECONDS_TO_UNWIND = 2

request: contextvars.ContextVar[Errand] = contextvars.ContextVar("regate_request")
parents: list[Callable[..., None]] = []  # how to send to each; several only where the parent is this process


class Yielded(list[Any]):
    """The pieces of a streamed answer."""


class StoppedError(BaseException):
    """Raised in the thread of a call that has timed out."""


class Loop(asyncio.SelectorEventLoop):
    """Knows for how long each request's code has kept the others waiting."""

    def __init__(self) -> None:
        super().__init__()
        self.set_default_executor(ThreadPoolExecutor(_MOST_THREADS))
        self.holder: tuple[Errand | None, float] | None = None  # whose code is running, and since when
        self.held = 0.0  # by all requests together

    def call_soon(self, callback: Any, *args: Any, context: Any = None) -> asyncio.Handle:  # type: ignore[override]
        return super().call_soon(self._timed, callback, args, context=context)

    def _timed(self, callback: Any, args: tuple[Any, ...]) -> None:
        owner, since = request.get(None), monotonic()
        self.holder = owner, since
        try:
            (owner.marked if owner else _run)(callback, *args)
        finally:
            if owner and not owner.ended:
                held = monotonic() - since
                owner.held += held
                self.held += held
            self.holder = None


def _run(function: Callable[..., Any], *args: Any) -> Any:
    return function(*args)


class Errand:
    """One request of the parent's, while it is being served."""

    def __init__(self, number: int, loop: Loop, send: Callable[..., None]) -> None:
        self.number, self.loop, self._send = number, loop, send
        self.marked = types.FunctionType(_run.__code__.replace(co_name=f"{CALL_MARK}{number}"), globals())
        self.task: asyncio.Task[None] | None = None
        self.answer: asyncio.Future[Any] | None = None
        self.ended = False
        self.held = 0.0  # seconds for which its own code held the loop
        self.in_calls = 0.0  # seconds in users' functions
        self.threads: set[int] = set()
        self.has_spread = False  # it started a process or a thread, which only the end of this process stops
        self.last_words: Callable[[], None] | None = None  # reports what it has, from another thread, at a timeout
        self._began = monotonic() - self._lost()
        self._paused_at: float | None = None

    def report(self, kind: str, /, **fields: Any) -> None:
        self._send("event", self.number, kind, fields)

    async def consult(self, kind: str, /, **fields: Any) -> Any:
        """Report, and wait for what the parent answers."""
        self.answer = self.loop.create_future()
        self.report(kind, **fields)
        return await self.answer

    def elapsed(self) -> float:
        """Without the time for which it waited for other requests."""
        return monotonic() - self._began - self._lost() if self._paused_at is None else self._paused_at

    @contextmanager
    def paused(self) -> Iterator[None]:
        before = self._paused_at = self.elapsed()
        try:
            yield
        finally:
            self._began, self._paused_at = monotonic() - self._lost() - before, None

    def stop(self) -> str:
        """From another thread. `stopped`; or it may still be `running` on the loop, or have `spread` beyond it."""
        import ctypes

        holder = self.loop.holder
        self.ended = True
        for thread in self.threads.copy():  # it is raised as soon as the thread runs Python again
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(StoppedError))
        if self.task:
            self.loop.call_soon_threadsafe(self.task.cancel)
        if holder and holder[0] is self:
            return "running"
        return "spread" if self.has_spread else "stopped"

    def cancel_soon(self) -> None:
        """From any thread. An error that should end it may be swallowed, or die in a thread for which it then waits."""
        if task := self.task:
            self.loop.call_soon_threadsafe(lambda: self.loop.call_later(_SECONDS_TO_UNWIND, task.cancel))

    def _lost(self) -> float:
        owner, since = self.loop.holder or (None, 0.0)
        now = monotonic() - since if owner and owner is not self and not owner.ended else 0.0
        return self.loop.held - self.held + now


def announce(kind: str, /, **fields: Any) -> None:
    """An event that belongs to no request, for the parent's `Worker.listeners`."""
    for send in parents:
        send("event", 0, kind, fields)


async def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """The function's result, with what it yields gathered in a `Yielded`."""
    if inspect.iscoroutinefunction(function):
        result = function(*args, **kwargs)
    else:
        result = await in_thread(lambda: _gathered(function(*args, **kwargs)))
    return await awaited(result)


async def awaited(result: Any) -> Any:
    """The time that it takes counts as that of users' code."""
    while inspect.isawaitable(result) or inspect.isasyncgen(result):
        asked = request.get(None)
        before, counted = (asked.elapsed(), asked.in_calls) if asked else (0.0, 0.0)
        try:
            result = Yielded([piece async for piece in result]) if inspect.isasyncgen(result) else await result
        finally:
            if asked:
                asked.in_calls = max(asked.in_calls, counted + asked.elapsed() - before)  # a call in it counts once
    return result


def _gathered(result: Any) -> Any:
    return Yielded(result) if inspect.isgenerator(result) else result


async def in_thread(function: Callable[[], Any], executor: ThreadPoolExecutor | None = None) -> Any:
    asked = request.get(None)

    def timed() -> Any:
        if asked is None:
            return function()
        began = monotonic()
        asked.threads.add(threading.get_ident())
        try:
            return None if asked.ended else asked.marked(function)
        finally:
            asked.threads.discard(threading.get_ident())
            asked.in_calls += monotonic() - began

    return await threads.run_by(executor.submit if executor else threads.start, timed)
