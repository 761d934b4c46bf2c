"""Calls a user's function, sync or async, so that a timeout ends the call whatever the function does.

Sync functions get a thread each. Async ones share one event loop, because they share clients that are bound to it,
but it is not the collector's: one that blocks cannot stop the clock or Ctrl-C.
"""

import asyncio
import contextvars
import inspect
import threading
import types
from collections.abc import Callable, Coroutine, Generator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from time import monotonic
from typing import Any

from regate.collector.adapters.threads import Mailbox, Outcome, start_in_thread
from regate.collector.failures import UnscoredError

_STUCK_SECONDS = 1.0  # how long a call that has timed out may go on blocking the shared loop
_RECHECK_SECONDS = 0.05
_MOST_THREADS = 4000


class OutOfTimeError(Exception):
    """Not TimeoutError, which the function itself may raise."""


@dataclass(slots=True)
class Clock:
    """The time that several calls have between them. Time lost while another call blocked the loop is not counted."""

    allowed: float
    spent: float = 0.0

    async def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """The function's result, with what it yields gathered in a `Yielded`."""
        if inspect.iscoroutinefunction(function):
            result = function(*args, **kwargs)
        else:
            result = await self._in_thread(lambda: _gathered(function(*args, **kwargs)))
        while inspect.isawaitable(result) or inspect.isasyncgen(result):
            result = await self._on_shared_loop(_awaited(result))
        return result

    async def _in_thread(self, function: Callable[[], Any]) -> Any:
        outcome, started = Outcome(), monotonic()
        timer = outcome.loop.call_later(self.allowed - self.spent, outcome.settle, None, OutOfTimeError())
        start_in_thread(function, outcome)
        try:
            return await outcome.wait()
        finally:
            timer.cancel()
            self.spent += monotonic() - started

    async def _on_shared_loop(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        call = _Call(coroutine, self.allowed - self.spent)
        try:
            return await call.outcome.wait()
        finally:
            self.spent += call.elapsed()
            call.end()


class Yielded(list[Any]):
    """The pieces of a streamed answer."""


def _gathered(result: Any) -> Any:
    return Yielded(result) if inspect.isgenerator(result) else result


async def _awaited(result: Any) -> Any:
    return Yielded([piece async for piece in result]) if inspect.isasyncgen(result) else await result


class _SharedLoop:
    current: "_SharedLoop | None" = None

    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self.loop.set_default_executor(ThreadPoolExecutor(_MOST_THREADS))  # the usual few would make trials queue
        self.mailbox = Mailbox(self.loop)
        self.holder: tuple[_Call, float] | None = None  # the call whose code is running, and since when
        self.held = 0.0  # by all calls together
        self.calls: set[_Call] = set()
        threading.Thread(target=self.loop.run_forever, name="regate-agent-loop", daemon=True).start()

    def give_up_if_held_by(self, call: "_Call") -> None:
        if not self.holder or self.holder[0] is not call or _SharedLoop.current is not self:
            return
        _SharedLoop.current = None
        for waiting in list(self.calls):
            waiting.move()


class _Call:
    """One coroutine on the shared loop. Only `_run` and `_steps` run on that loop's thread."""

    def __init__(self, coroutine: Coroutine[Any, Any, Any], seconds: float) -> None:
        self.outcome = Outcome()
        self._coroutine, self._seconds = coroutine, seconds
        self._context = contextvars.copy_context()
        self._unclaimed = threading.Lock()  # so that only one loop ever starts the coroutine
        self._task: asyncio.Task[Any] | None = None
        self._held = 0.0
        self._timer = self.outcome.loop.call_later(seconds, self._check)
        self._submit()

    def elapsed(self) -> float:
        holder, now = self._shared.holder, monotonic()
        blocked_now = now - max(holder[1], self._started) if holder and holder[0] is not self else 0
        return max(0, now - self._started - (self._shared.held - self._held_before - self._held) - blocked_now)

    def move(self) -> None:
        """Leave a loop that is stuck."""
        if self._unclaimed.locked():
            self.outcome.settle(None, UnscoredError("Another trial blocked the event loop and never let go."))
        else:
            self._submit()

    def end(self) -> None:
        self._timer.cancel()
        self._shared.calls.discard(self)
        if self.outcome.finished:
            return
        if self._unclaimed.acquire(blocking=False):
            self._coroutine.close()
        elif self._task:
            self._shared.loop.call_soon_threadsafe(self._task.cancel)
            self.outcome.loop.call_later(_STUCK_SECONDS, self._shared.give_up_if_held_by, self)

    def _submit(self) -> None:
        shared = self._shared = _SharedLoop.current = _SharedLoop.current or _SharedLoop()
        self._started, self._held_before = monotonic(), shared.held
        shared.calls.add(self)
        shared.mailbox.post(
            lambda: shared.loop.create_task(self._run(), context=self._context.copy()), self.outcome.loop
        )

    def _check(self) -> None:
        left = self._seconds - self.elapsed()
        if left <= 0:
            self.outcome.settle(None, OutOfTimeError())
            return
        holder = self._shared.holder
        if holder and holder[0] not in self._shared.calls and monotonic() - holder[1] > _STUCK_SECONDS:
            self._shared.give_up_if_held_by(holder[0])
        self._timer = self.outcome.loop.call_later(max(left, _RECHECK_SECONDS), self._check)

    async def _run(self) -> None:
        if not self._unclaimed.acquire(blocking=False):
            return
        self._task = asyncio.current_task()
        self._started, self._held_before = monotonic(), self._shared.held
        try:
            self.outcome.deliver(await self._steps(), None)
        except BaseException as error:
            self.outcome.deliver(None, error)

    @types.coroutine
    def _steps(self) -> Generator[Any, Any, Any]:
        """`await self._coroutine`, with the time between its suspensions measured."""
        resume: Callable[[Any], Any] = self._coroutine.send
        shared, value = self._shared, None
        while True:
            since = monotonic()
            shared.holder = (self, since)
            try:
                awaited = resume(value)
            except StopIteration as done:
                return done.value
            finally:
                held = monotonic() - since
                self._held += held
                shared.held += held
                shared.holder = None
            try:
                resume, value = self._coroutine.send, (yield awaited)
            except BaseException as error:
                resume, value = self._coroutine.throw, error
