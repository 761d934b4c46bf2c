"""Where main changed level, in terms of its runs and commits."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Literal

from regate.analyzer.rules.verdict import Interval
from regate.analyzer.stats.levels import has_lasted
from regate.analyzer.stats.trend import ChangePoint
from regate.warehouse.records import Record, RunInfo


class Revision(Record):
    """One of main's runs, and the commit that it tested."""

    run_id: str
    commit: str | None
    started_at: datetime

    def __str__(self) -> str:
        run = f"run {self.run_id}, {self.started_at:%Y-%m-%d}"
        return f"{self.commit[:7]} ({run})" if self.commit else run

    @classmethod
    def of(cls, run: RunInfo) -> "Revision":
        return cls(run_id=run.run_id, commit=run.code.commit, started_at=run.started_at)


class LevelChange(Record):
    """A rise or a fall. With neither a scenario nor a tag, it is in the mean of the whole suite."""

    evaluator: str
    scenario_id: str | None = None
    tag: str | None = None
    shape: Literal["step", "slide"]
    before: float
    after: float
    change: Interval | None = None
    last_good: Revision  # this and the next: the likeliest runs on either side, of a rise too
    first_bad: Revision
    earliest: Revision  # this and the next: the range in which the first run at the new level may lie
    latest: Revision
    runs: int = 1  # that it took
    current: bool  # it is a fall from which main has not recovered

    @property
    def what(self) -> str:
        where = self.scenario_id or (self.tag and f"the tag {self.tag}")
        return f"{where} on {self.evaluator}" if where else self.evaluator

    @property
    def fell(self) -> bool:
        return self.after < self.before

    @property
    def is_uncertain(self) -> bool:
        return self.earliest != self.latest

    def repeats(self, of_suite: "LevelChange") -> bool:
        """Whether it is a tag that only moved along with the whole suite."""
        alike = (self.evaluator, self.current) == (of_suite.evaluator, of_suite.current) and self.overlaps(of_suite)
        return bool(self.tag) and alike and abs(self.after - self.before) < 2 * abs(of_suite.after - of_suite.before)

    def overlaps(self, other: "LevelChange") -> bool:
        together = (
            self.earliest.started_at <= other.latest.started_at and other.earliest.started_at <= self.latest.started_at
        )
        return together and self.fell == other.fell


def dated(
    points: Sequence[ChangePoint],
    runs: Sequence[RunInfo],
    read: Sequence[int],
    evaluator: str,
    *,
    scenario_id: str | None = None,
    tag: str | None = None,
) -> Iterator[LevelChange]:
    """`points` are one series', and their positions are among the runs that were `read`."""
    for point in points:
        moved, error = point.after - point.before, point.error
        yield LevelChange(
            evaluator=evaluator,
            scenario_id=scenario_id,
            tag=tag,
            shape="slide" if point.is_slide else "step",
            before=min(max(point.before, 0), 1),
            after=min(max(point.after, 0), 1),
            change=None if error is None else Interval(estimate=moved, low=moved - error, high=moved + error),
            last_good=Revision.of(runs[read[point.previous]]),
            first_bad=Revision.of(runs[read[point.first]]),
            # A run in between that was not read, or did not score it, may be the first.
            earliest=Revision.of(runs[read[min(point.earliest - 1, point.previous)] + 1]),
            latest=Revision.of(runs[read[point.latest]]),
            runs=read[point.last] - read[point.previous] if point.is_slide else 1,
            current=has_lasted(point, points),
        )
