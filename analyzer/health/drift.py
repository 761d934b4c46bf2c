"""Where main itself got worse, with the last good and the first bad commit."""

from datetime import datetime
from typing import Literal

import numpy as np

from regate.analyzer.health.power import MainRuns, read_main_runs
from regate.analyzer.rules.verdict import Interval
from regate.analyzer.stats.drift import Drift, find_drift
from regate.warehouse.records import Record, RunInfo, Series
from regate.warehouse.store import Warehouse

FALSE_ALARMS = 0.05  # the share of steady histories in which any decline is reported
LEAST_RUNS = 4


class Point(Record):
    run_id: str
    commit: str | None
    started_at: datetime

    def __str__(self) -> str:
        run = f"run {self.run_id}, {self.started_at:%Y-%m-%d}"
        return f"{self.commit[:7]} ({run})" if self.commit else run


class Decline(Record):
    evaluator: str
    scenario_id: str | None = None  # None: the mean of the whole suite
    shape: Literal["step", "slide"]
    before: float
    after: float
    change: Interval | None = None
    last_good: Point
    first_bad: Point
    runs: int = 1  # that it took
    current: bool  # main has not recovered from it


class DriftReport(Record):
    series: Series
    runs: int
    declines: list[Decline]  # current ones first, and then the suite before single scenarios
    outlier_runs: list[str]  # far from the runs on both sides, and left out

    @property
    def declined(self) -> bool:
        return any(decline.current for decline in self.declines)


def drift_report(warehouse: Warehouse, series: Series, last: int = 100) -> DriftReport:
    main = read_main_runs(warehouse, series, last)
    if main is None or len(main.runs) < LEAST_RUNS:
        return DriftReport(series=series, runs=len(main.runs) if main else 0, declines=[], outlier_runs=[])
    scenarios, evaluators = main.coded.shape
    declines, outliers = [], set[int]()
    for name, rows in zip(main.coded.evaluators, main.scores().by_evaluator(evaluators), strict=True):
        if len(rows.score):
            drift = find_drift(rows, scenarios, FALSE_ALARMS / evaluators)
            outliers.update(drift.trend.outliers)
            least = main.policy.min_drops.get(name, 0)
            declines += [found for found in _declines(main, name, drift) if found.before - found.after >= least]
    declines.sort(key=lambda decline: (not decline.current, decline.scenario_id is not None))
    outlier_runs = [main.runs[run].run_id for run in sorted(outliers)]
    return DriftReport(series=series, runs=len(main.runs), declines=declines, outlier_runs=outlier_runs)


def _declines(main: MainRuns, evaluator: str, drift: Drift) -> list[Decline]:
    now = drift.trend.level[-1]
    of_suite = [
        Decline(
            evaluator=evaluator,
            shape="slide" if shift.is_slide else "step",
            before=float(np.clip(shift.before, 0, 1)),
            after=float(np.clip(shift.after, 0, 1)),
            change=Interval(estimate=change, low=change - shift.error, high=change + shift.error),
            last_good=_point(main.runs[shift.previous]),
            first_bad=_point(main.runs[shift.first]),
            runs=shift.last - shift.previous if shift.is_slide else 1,
            current=bool(now < shift.before + change / 3),
        )
        for shift in drift.trend.shifts
        if (change := shift.after - shift.before) < 0
    ]
    of_scenarios = [
        Decline(
            evaluator=evaluator,
            scenario_id=main.coded.scenarios[fall.scenario],
            shape="step",
            before=fall.before,
            after=fall.after,
            last_good=_point(main.runs[fall.previous]),
            first_bad=_point(main.runs[fall.first]),
            current=fall.current,
        )
        for fall in drift.falls
    ]
    return of_suite + of_scenarios


def _point(run: RunInfo) -> Point:
    return Point(run_id=run.run_id, commit=run.code.commit, started_at=run.started_at)
