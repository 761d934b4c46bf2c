"""Which trial, evaluator or hook a model call belongs to.

Tasks inherit the trial from their creator. Here threads and executors are made to as well. What is inherited stops
counting when that trial has ended, or when the thread or task takes work from a queue that another trial feeds.
"""

from __future__ import annotations

import asyncio
import queue
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any

from regate.collector.worker import trials
from regate.collector.worker.taps.patching import around

_SEVERAL = object()


class _Feed:
    """Who has put work in one queue: nobody, one owner, or several."""

    sender: object = None


_feeds: ContextVar[tuple[_Feed, ...]] = ContextVar("regate_feeds", default=())
CARRIED: list[ContextVar[Any]] = [trials.current, trials.evaluating, _feeds]
"""Only regate's own variables cross into a thread: the agent's behave as they do in production."""


def owner() -> Any:
    """The running trial, evaluator or hook that the calling code works for. None if that cannot be told."""
    claimed = _inherited()
    if claimed is None or _serves_others(claimed):
        return None
    if isinstance(claimed, trials.RunningTrial):
        return claimed if claimed in trials.running() else None
    return None if getattr(claimed, "ended", False) else claimed


def _inherited() -> Any:
    evaluation = trials.evaluating.get()
    return trials.current.get() if evaluation is None else evaluation


def _serves_others(claimed: object) -> bool:
    return any(feed.sender is not None and feed.sender is not claimed for feed in _feeds.get())


def install() -> None:
    @around(threading.Thread, "start")
    def start(original: Any, thread: Any) -> Any:
        thread.run = carried(thread.run)
        return original(thread)

    @around(ThreadPoolExecutor, "submit")
    def submit(original: Any, pool: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        # The pool's threads, which start in here, belong to nobody. Each piece of work belongs to who submits it.
        nobody = [(trials.current, None), (trials.evaluating, None), (_feeds, ())]
        return _carrying(original, nobody)(pool, carried(function), *args, **kwargs)

    class SimpleQueue(queue.SimpleQueue):  # type: ignore[type-arg]
        """The original is written in C, and cannot be changed."""

    queue.SimpleQueue = SimpleQueue  # type: ignore[misc,assignment]
    for kind in (queue.Queue, SimpleQueue, asyncio.Queue):
        for name in ("put", "put_nowait"):
            around(kind, name)(_put)
        for name in ("get", "get_nowait"):
            around(kind, name)(_get)


def carried(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function, working for the caller's trial in whichever thread runs it."""
    return _carrying(function, [(variable, variable.get()) for variable in CARRIED])


def _carrying(function: Callable[..., Any], values: list[tuple[ContextVar[Any], Any]]) -> Callable[..., Any]:
    def run(*args: Any, **kwargs: Any) -> Any:
        tokens = [(variable, variable.set(value)) for variable, value in values]
        try:
            return function(*args, **kwargs)
        finally:
            for variable, token in reversed(tokens):
                variable.reset(token)

    return run


def _feed_of(work: Any) -> _Feed | None:
    if isinstance(work, (queue.LifoQueue, asyncio.LifoQueue)):  # pools of connections, not of work
        return None
    feed: _Feed = work.__dict__.get("_regate_feed") or work.__dict__.setdefault("_regate_feed", _Feed())
    return feed


def _put(original: Any, work: Any, /, *args: Any, **kwargs: Any) -> Any:
    sender = _inherited()
    # Who puts into a queue that it takes from is giving back what it borrowed.
    if sender is not None and (feed := _feed_of(work)) and feed not in _feeds.get():
        alone = (feed.sender is None or feed.sender is sender) and not _serves_others(sender)
        feed.sender = sender if alone else _SEVERAL
    return original(work, *args, **kwargs)


def _get(original: Any, work: Any, /, *args: Any, **kwargs: Any) -> Any:
    # Noted on the call, not on the await: `asyncio.wait_for` may await in a task of its own.
    if _inherited() is not None and (feed := _feed_of(work)) and feed not in _feeds.get():
        _feeds.set((*_feeds.get(), feed))
    return original(work, *args, **kwargs)
