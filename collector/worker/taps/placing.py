"""Which trial, evaluator or hook a model call belongs to.

Tasks inherit the trial from their creator. Here threads and executors are made to as well. What is inherited stops
counting when that trial has ended, or when the thread or task takes work from a queue that another trial feeds.
Work can be handed over in other ways too, so a thread or task that outlives its trial puts in doubt every trial that
ran during its calls, whether or not that has ended since.
"""

from __future__ import annotations

import asyncio
import queue
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any
from weakref import WeakKeyDictionary

from regate.collector.worker import trials
from regate.collector.worker.taps.patching import around

SHARED = "a thread or task that several trials may share called a model"
_Values = list[tuple[ContextVar[Any], Any]]
_SEVERAL = object()
_LAST_STEPS_SECONDS = 0.2


class _Feed:
    """Who has put work in one queue: nobody, one owner, or several."""

    sender: object = None


_feeds: ContextVar[tuple[_Feed, ...]] = ContextVar("regate_feeds", default=())
_thread: ContextVar[threading.Thread | None] = ContextVar("regate_thread", default=None)
"""The thread, if the code runs on what that inherited when it was started."""
_callers: WeakKeyDictionary[trials.RunningTrial, dict[Any, list[tuple[str, list[str]]]]] = WeakKeyDictionary()
"""The threads and tasks that called a model for a trial while others ran: each call's address, and their sessions."""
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


def players() -> list[Any]:
    """Those of each playback that the calling code may work for, though it has ended."""
    suspects = [claimed] if (claimed := owner()) else [_inherited(), *trials.running()]
    return [trial.player for trial in suspects if getattr(trial, "player", None)]


def _inherited() -> Any:
    evaluation = trials.evaluating.get()
    return trials.current.get() if evaluation is None else evaluation


def _serves_others(claimed: object) -> bool:
    return any(feed.sender is not None and feed.sender is not claimed for feed in _feeds.get())


def note_call(claimed: object, url: str) -> None:
    if isinstance(claimed, trials.RunningTrial) and len(running := trials.running()) > 1:
        call = url, [trial.session_id for trial in running]
        for caller in filter(None, (_thread.get(), _task())):
            _callers.setdefault(claimed, {}).setdefault(caller, []).append(call)


def _task() -> asyncio.Task[Any] | None:
    try:
        return asyncio.current_task()
    except RuntimeError:  # no loop runs here
        return None


def _check_callers(ending: trials.RunningTrial) -> None:
    callers = _callers.pop(ending, {}).copy()
    if calls := [call for caller, made in callers.items() if _lives_on(caller) for call in made]:
        running = trials.running()
        for trial in running:
            trial.report("unplaced_call", url=calls[0][0], reason=SHARED)
        ended = {session for _, sessions in calls for session in sessions} - {trial.session_id for trial in running}
        if ended:
            ending.report("doubted", sessions=sorted(ended))


def _lives_on(caller: Any) -> bool:
    if caller in (_task(), threading.current_thread()):
        return False
    if isinstance(caller, threading.Thread):
        caller.join(_LAST_STEPS_SECONDS)
        return caller.is_alive()
    awaited = getattr(caller, "_fut_waiter", None)
    return not caller.done() and not getattr(caller, "_must_cancel", False) and not (awaited and awaited.cancelled())


def install() -> None:
    trials.on_end.append(_check_callers)

    @around(threading.Thread, "start")
    def start(original: Any, thread: Any) -> Any:
        thread.run = carried(_carrying(thread.run, [(_thread, thread)]))
        return original(thread)

    @around(ThreadPoolExecutor, "submit")
    def submit(original: Any, pool: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        # The pool's threads, which start in here, belong to nobody. Each piece of work belongs to who submits it.
        nobody: _Values = [(trials.current, None), (trials.evaluating, None), (_feeds, ())]
        return _carrying(original, nobody)(pool, carried(function), *args, **kwargs)

    class SimpleQueue(queue.SimpleQueue):  # type: ignore[type-arg]
        """The original is written in C, and cannot be changed."""

    queue.SimpleQueue = SimpleQueue  # type: ignore[misc]
    for kind in (queue.Queue, SimpleQueue, asyncio.Queue):
        for name in ("put", "put_nowait"):
            around(kind, name)(_put)
        for name in ("get", "get_nowait"):
            around(kind, name)(_get)


def carried(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function, working for the caller's trial in whichever thread runs it."""
    return _carrying(function, [(_thread, None), *((variable, variable.get()) for variable in CARRIED)])


def _carrying(function: Callable[..., Any], values: _Values) -> Callable[..., Any]:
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
