"""The trials in flight in this process, and which of them the calling code belongs to."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from regate.collector.worker.taps.answering import Player
    from regate.datasets.agents import Context


@dataclass(eq=False)
class RunningTrial:
    session_id: str
    context: Context
    send: Callable[[str, dict[str, Any]], None]
    turn: int = 0
    """The turn being answered, counted from 0."""
    player: Player | None = None
    """What answers its model calls, if it plays a recording back."""

    def report(self, kind: str, /, **fields: Any) -> None:
        """Tell the parent at once, so that it survives a crash. Any thread may; fields are JSON values or bytes."""
        self.send(kind, fields)


@dataclass(eq=False)
class RunningEvaluator:
    """An evaluator or a hook at work. Once it has ended, a thread that it left behind cannot hide the agent's calls."""

    report: Callable[..., None]
    ended: bool = True
    session_id: str = ""  # of the trial that it scores
    player: Player | None = None

    @contextmanager
    def running(self) -> Iterator[None]:
        self.ended = False
        token = evaluating.set(self)
        try:
            yield
        finally:
            evaluating.reset(token)
            self.ended = True


current: ContextVar[RunningTrial | None] = ContextVar("regate_trial", default=None)
evaluating: ContextVar[RunningEvaluator | None] = ContextVar("regate_evaluating", default=None)
"""Set while an evaluator or a hook runs, whose model calls are not the agent's."""

on_start: list[Callable[[RunningTrial], None]] = []
on_end: list[Callable[[RunningTrial], None]] = []
_in_flight: dict[RunningTrial, None] = {}


def running() -> list[RunningTrial]:
    return list(_in_flight)


@contextmanager
def in_flight(trial: RunningTrial) -> Iterator[None]:
    _in_flight[trial] = None
    token = current.set(trial)
    try:
        for tell in on_start:
            tell(trial)
        yield
    finally:
        for tell in on_end:
            tell(trial)
        current.reset(token)
        del _in_flight[trial]
