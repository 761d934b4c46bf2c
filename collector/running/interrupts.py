"""Turns Ctrl-C and SIGTERM into an orderly stop."""

import asyncio
import signal
import threading
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")

_CLEAN_UP_SECONDS = 2


class InterruptibleLoop:
    """One event loop for all rounds. A signal cancels what runs on it and raises KeyboardInterrupt."""

    def __init__(self) -> None:
        self.signal: int | None = None
        self._loop = asyncio.new_event_loop()
        self._task: asyncio.Task[Any] | None = None

    def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        earlier = self.signal
        task = self._task = self._loop.create_task(coroutine)
        try:
            result: T = self._loop.run_until_complete(task)
        except asyncio.CancelledError:
            raise KeyboardInterrupt from None
        finally:
            self._task = None
        if self.signal != earlier:
            raise KeyboardInterrupt
        return result

    def interrupt(self, number: int, _frame: object = None) -> None:
        repeated, self.signal = self.signal is not None, number
        if repeated or self._task is None:
            raise KeyboardInterrupt
        self._loop.call_soon_threadsafe(self._task.cancel)

    @contextmanager
    def open(self) -> Iterator[None]:
        handled = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
        previous = {number: signal.signal(number, self.interrupt) for number in handled}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)
            if left := asyncio.all_tasks(self._loop):
                for task in left:
                    task.cancel()
                self._loop.run_until_complete(asyncio.wait(left, timeout=_CLEAN_UP_SECONDS))
            self._loop.close()
