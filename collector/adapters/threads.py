"""Blocking calls from async code, on threads that can be abandoned.

The standard executors join their threads at exit, so one stuck call would hang the process.
"""

import asyncio
import contextlib
import contextvars
import functools
import queue
import threading
from collections import deque
from collections.abc import Callable
from typing import Any, TypeVar

from regate.collector.failures import AgentFailedError, describe

T = TypeVar("T")

_IDLE_SECONDS = 30
_jobs: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
_idle: queue.SimpleQueue[None] = queue.SimpleQueue()  # an entry for each thread that waits for a job
abandoned = threading.Event()  # set once a call was left behind, which may still be running


class Mailbox:
    """`call_soon_threadsafe` that wakes the loop once for all that arrives meanwhile, which is much faster."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._waiting: deque[Callable[[], object]] = deque()
        self._woken = False

    def post(self, callback: Callable[[], object], sender: asyncio.AbstractEventLoop | None = None) -> None:
        """A `sender` that never blocks first finishes its round, so that the threads swap batches, not single calls."""
        self._waiting.append(callback)
        if not self._woken:
            self._woken = True
            if sender:
                sender.call_soon(self._wake)
            else:
                self._wake()

    def _wake(self) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._drain)

    def _drain(self) -> None:
        self._woken = False
        while self._waiting:
            self._waiting.popleft()()


_mailbox_of = functools.lru_cache(maxsize=1)(Mailbox)


class Outcome:
    """A result that another thread hands to the running event loop."""

    __slots__ = ("_future", "_mailbox", "finished", "loop")

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self._mailbox = _mailbox_of(self.loop)
        self.finished = False
        self._future: asyncio.Future[tuple[Any, BaseException | None]] = self.loop.create_future()

    def deliver(self, result: Any, error: BaseException | None) -> None:
        """From any thread."""
        self.finished = True
        self._mailbox.post(lambda: self.settle(result, error))

    def settle(self, result: Any, error: BaseException | None) -> None:
        """From the loop's own thread. The first to settle it counts."""
        if not self._future.done():
            self._future.set_result((result, error))

    async def wait(self) -> Any:
        try:
            result, error = await self._future
        finally:
            if not self.finished:
                abandoned.set()
        if error is None:
            return result
        if isinstance(error, Exception | KeyboardInterrupt):
            raise error
        raise AgentFailedError(describe(error))  # sys.exit() or a stray cancellation must end only that call


async def in_thread(function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    """Like `asyncio.to_thread`, but a call never waits for a free thread, and a cancelled one is left behind."""
    outcome = Outcome()
    start_in_thread(functools.partial(function, *args, **kwargs), outcome)
    result: T = await outcome.wait()
    return result


def start_in_thread(function: Callable[[], Any], outcome: Outcome) -> None:
    context = contextvars.copy_context()

    def job() -> None:
        result, error = None, None
        try:
            result = context.run(function)
        except BaseException as raised:
            error = raised
        _idle.put(None)
        outcome.deliver(result, error)

    if not _claim_idle_thread():
        threading.Thread(target=_work, name="regate-worker", daemon=True).start()
    _jobs.put(job)


def _claim_idle_thread() -> bool:
    try:
        _idle.get_nowait()
    except queue.Empty:
        return False
    return True


def _work() -> None:
    while True:
        try:
            _jobs.get(timeout=_IDLE_SECONDS)()
        except queue.Empty:
            if _claim_idle_thread():
                return
