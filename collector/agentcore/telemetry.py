"""What has arrived of one session, and when to poll or stop waiting, learnt from this run's delays."""

import time
from dataclasses import dataclass, field
from statistics import fmean, median
from typing import Any

from regate.collector.config import AgentCoreSettings
from regate.collector.traces.completeness import Certainty
from regate.collector.traces.sessions import Session, read_session

# A pause is a share of the time waited so far: this much, and more while sessions are open or have no row at all.
LEAST_PAUSE, WHILE_OPEN, WHILE_EMPTY = 0.15, 0.4, 0.4
PATIENCE = {Certainty.LIKELY: 1, Certainty.DOUBTFUL: 2}  # in slowest delays
MOST_PATIENCE = 0.75  # of the deadline


@dataclass(eq=False)
class Telemetry:
    session_id: str
    began: float = field(default_factory=time.time)
    ended: float = 0  # by the monotonic clock; an age counts from then
    seconds: float = 0  # how long the session took
    failed: bool = False
    rows: dict[str, dict[str, Any]] = field(default_factory=dict)
    polled_at: float = 0  # its age at the last query that worked
    grew_at: float = 0  # and at the last that found something new
    trouble: str | None = None  # why the last query failed
    _session: Session | None = None

    def end(self, *, failed: bool) -> None:
        self.ended, self.seconds, self.failed = time.monotonic(), time.time() - self.began, failed

    def add(self, rows: dict[str, dict[str, Any]], asked: float) -> None:
        self.polled_at, self.trouble = asked - self.ended, None
        if not rows.keys() <= self.rows.keys():
            self.rows |= rows
            self.grew_at, self._session = self.polled_at, None

    @property
    def session(self) -> Session:
        self._session = self._session or read_session(self.rows.values())
        return self._session

    @property
    def logged_errors(self) -> list[dict[str, Any]]:
        return [row for row in self.rows.values() if "errorType" in row and "traceId" not in row]


class Delays:
    def __init__(self, settings: AgentCoreSettings) -> None:
        self._deadline = settings.trace_timeout
        self.longest_pause = settings.trace_timeout / 10
        self.interval = min(settings.poll_interval, self.longest_pause)
        self._slowest = 0.0  # the greatest age at which a session has grown
        self._whole_after: list[float] = []  # of each whole trace, the last age at which it was not

    def note_rows(self, telemetry: Telemetry) -> None:
        self._slowest = max(self._slowest, telemetry.grew_at)

    def note_whole(self, after: float) -> None:
        self._whole_after.append(after)

    def pause(self, unfinished: list[Telemetry], sessions: int, now: float) -> float:
        """Long while most of so many sessions are still to come, and short for the last few."""
        age = median(now - each.ended for each in unfinished)
        empty = fmean(not each.rows for each in unfinished)
        share = LEAST_PAUSE + (WHILE_OPEN + WHILE_EMPTY * empty) * len(unfinished) / sessions
        too_young = max(self.interval, median(self._whole_after or [0])) - age
        return max(age * share, too_young)

    def settled_at(self, telemetry: Telemetry, certainty: Certainty) -> float | None:
        """The age at which a poll that finds nothing new ends the wait. None until any row has come."""
        if certainty is Certainty.PROVEN:
            return 0
        if not self._slowest:
            return None
        # Until a whole trace shows better, the rows that came may have been on their way since their session began.
        slowest = self._slowest + (0 if self._whole_after else telemetry.seconds)
        patience = min(PATIENCE[certainty] * slowest, MOST_PATIENCE * self._deadline)
        return max(patience, telemetry.grew_at) + self.interval
