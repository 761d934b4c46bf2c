"""Blocking calls from async code, on threads that can be abandoned.

The standard executors join their threads at exit, so one stuck call would hang the process.
"""

import asyncio
import contextvars
import os
import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

T = TypeVar("T")
Job = Callable[[], None]

_IDLE_SECONDS = 30
_idle: list[queue.SimpleQueue[Job]] = []  # the inbox of each thread that waits for a job
os.register_at_fork(after_in_child=_idle.clear)


async def in_thread(function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    """Like `asyncio.to_thread`, but a call never waits for a free thread, and a cancelled one is left behind."""
    return await run_by(start, lambda: function(*args, **kwargs))


async def run_by(submit: Callable[[Job], object], function: Callable[[], T]) -> T:
    loop, context = asyncio.get_running_loop(), contextvars.copy_context()
    # An error comes as a value, since a future cannot carry StopIteration or a cancellation.
    outcome: asyncio.Future[tuple[Any, BaseException | None]] = loop.create_future()

    def settle(result: Any, error: BaseException | None) -> None:
        if not outcome.done():
            outcome.set_result((result, error))

    def job() -> None:
        result, error = None, None
        try:
            result = context.run(function)
        except BaseException as raised:
            error = raised
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(settle, result, error)

    contextvars.Context().run(submit, job)  # a thread that this starts is no trial's own
    result, error = await outcome
    if error is not None:
        raise error
    return cast(T, result)


def start(job: Job) -> None:
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = queue.SimpleQueue()
        threading.Thread(target=_work, args=(inbox,), name="regate-call", daemon=True).start()
    inbox.put(job)


def _work(inbox: queue.SimpleQueue[Job]) -> None:
    while True:
        try:
            inbox.get(timeout=_IDLE_SECONDS)()
        except queue.Empty:
            with suppress(ValueError):  # it has just been given a job
                _idle.remove(inbox)
                return
        else:
            _idle.append(inbox)
