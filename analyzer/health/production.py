"""The trend of production's scores. Its sessions differ from day to day, so it is never set against main's runs.

Where it changed level is found as for the mean of main's suite, with a day in the place of a run.
"""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from regate.analyzer.history.changes import LevelChange, dated
from regate.analyzer.history.model import FALSE_ALARMS, LEAST_CHANGE
from regate.analyzer.stats.intervals import wilson
from regate.analyzer.stats.regime import trial_series
from regate.analyzer.stats.scores import Tally
from regate.analyzer.stats.trend import find_trend
from regate.warehouse.records import RunInfo, Series
from regate.warehouse.runs.columns import Floats, Ints
from regate.warehouse.store import Warehouse

SEARCHED = timedelta(90)  # at least, so that a short window and a long one show the same drops
LEAST_SESSIONS = 10  # in one point of the series


@dataclass(frozen=True)
class Day:
    day: date
    sessions: int  # that have a score
    unscored: int
    mean: float | None
    # Wilson's 95% interval, which is on the wide side for scores between 0 and 1.
    low: float | None
    high: float | None
    judge: str | None
    level: float | None  # the mean without its noise; None before the judge was last edited


@dataclass(frozen=True)
class ProductionTrend:
    days: list[Day]  # oldest first
    declines: list[LevelChange]  # oldest first: those among these days, and earlier ones that have lasted


class _Judged(NamedTuple):
    """One evaluator's sessions of one day."""

    run: RunInfo
    scores: list[float]
    unscored: int
    judge: str | None


def production_trend(warehouse: Warehouse, series: Series, since: date) -> dict[str, ProductionTrend]:
    """By evaluator, of those that judged a session on that day or later. A decline's runs stand for their days."""
    judged, trends = _read(warehouse, series, since), {}
    for evaluator, days in judged.items():
        levels, changes = _levels(evaluator, days, FALSE_ALARMS / len(judged))
        if shown := [_day(day, levels.get(_date(day.run))) for day in days if _date(day.run) >= since]:
            falls = [each for each in changes if each.before - each.after >= LEAST_CHANGE]
            trends[evaluator] = ProductionTrend(
                shown, [each for each in falls if each.current or each.latest.started_at.date() >= since]
            )
    return trends


def _read(warehouse: Warehouse, series: Series, since: date) -> dict[str, list[_Judged]]:
    """A session that was imported again counts once, as it was seen last."""
    if newest := next(warehouse.runs(series, "production"), None):
        since = min(since, newest.started_at.date() - SEARCHED)
    refs = takewhile(lambda ref: ref.started_at.date() >= since, warehouse.runs(series, "production"))
    runs = warehouse.read_runs(refs, ["scenario_id", "evaluator", "score", "judge"])
    runs.sort(key=lambda run: run.info.imported_at or run.info.started_at)
    latest = {(row["evaluator"], row["scenario_id"]): (run.info, row) for run in runs for row in run.scores.to_pylist()}
    sessions, last_import = defaultdict(list), {_date(run.info): run.info for run in runs}
    for (evaluator, _), (info, row) in latest.items():
        sessions[evaluator, _date(info)].append(row)
    judged = defaultdict(list)
    for (evaluator, day), rows in sorted(sessions.items()):
        scores = [row["score"] for row in rows if row["score"] is not None]
        judged[evaluator].append(_Judged(last_import[day], scores, len(rows) - len(scores), rows[-1]["judge"]))
    return judged


def _levels(evaluator: str, days: list[_Judged], false_alarms: float) -> tuple[dict[date, float], list[LevelChange]]:
    """As on main, history starts anew where the judge was edited."""
    scored = [day for day in days if day.scores]
    days = list(takewhile(lambda day: day.judge == scored[-1].judge, reversed(scored)))[::-1]
    if not days:
        return {}, []
    sessions = np.array([len(day.scores) for day in days], float)
    starts = _periods(sessions)
    periods = np.split(np.arange(len(days)), starts[1:])
    scores = [np.concatenate([days[place].scores for place in period]) for period in periods]
    tally = Tally(np.array([[len(each)] for each in scores], float), np.array([[each.sum()] for each in scores]))
    variance = sum(each.var() * len(each) for each in scores) / max(sessions.sum() - len(periods), 1)
    noise = np.sqrt(trial_series(tally, np.array([variance])).noise)
    trend = find_trend([each.mean() for each in scores], noise, false_alarms)
    levels = {
        _date(days[place].run): level
        for period, level in zip(periods, trend.level.clip(0, 1).tolist(), strict=True)
        for place in period
    }
    busiest = [int(period[sessions[period].argmax()]) for period in periods]
    return levels, list(dated(trend.changes, [day.run for day in days], busiest, evaluator))


def _periods(sessions: Floats) -> Ints:
    """Each one's first day. The search weighs its points alike, so a thin day, as today is at first, joins others."""
    enough, starts = max(LEAST_SESSIONS, float(np.median(sessions)) / 2), [0]
    for day in range(1, len(sessions)):
        if min(sessions[starts[-1] : day].sum(), sessions[day:].sum()) >= enough:
            starts.append(day)
    return np.array(starts)


def _day(judged: _Judged, level: float | None) -> Day:
    mean = low = high = None
    if judged.scores:
        mean = float(np.mean(judged.scores))
        low, high = (float(end[0]) for end in wilson(np.array([mean]), np.array([float(len(judged.scores))])))
    return Day(_date(judged.run), len(judged.scores), judged.unscored, mean, low, high, judged.judge, level)


def _date(run: RunInfo) -> date:
    return run.started_at.date()
