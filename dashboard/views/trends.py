"""Main's means and costs as curves, with the levels and steps that the analyzer finds in them."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

import numpy as np
import pyarrow as pa

from regate.analyzer.stats.trend import find_trend
from regate.dashboard.site import View, remembered
from regate.dashboard.ui import charts
from regate.dashboard.ui.charts import Curve, Point
from regate.warehouse.runs.baselines import LEAST_SCORED_SHARE


@dataclass(frozen=True)
class Step:
    previous: Point  # the last run at the old level
    first: Point
    before: float
    after: float
    is_slide: bool
    names: tuple[str, ...]  # what moved


@dataclass(frozen=True)
class Followed:
    curve: Curve
    steps: list[Step]

    @property
    def falls(self) -> list[Step]:
        """The steps down since it last rose."""
        return list(takewhile(lambda step: step.after < step.before, reversed(self.steps)))[::-1]

    @property
    def drop(self) -> float:
        return sum(step.before - step.after for step in self.falls)


@remembered
def by_evaluator(view: View, last: int | None, tag: str | None) -> dict[str | None, Followed]:
    return _followed(view.history.trend(view.series, last, tag), "evaluator")


@remembered
def by_tag(view: View, last: int | None, evaluator: str | None) -> dict[str | None, Followed]:
    return _followed(view.history.tag_trend(view.series, last, evaluator), "tag")


def worst_first(groups: Mapping[str | None, Followed]) -> list[Followed]:
    parts = (each for name, each in groups.items() if name is not None)
    return sorted(parts, key=lambda each: (-each.drop, each.curve.title))


def steps(groups: Mapping[str | None, Followed]) -> list[Step]:
    """Newest first. Steps at one run are one, with the figures of the whole suite if that moved too."""
    found: dict[tuple[str, bool], Step] = {}
    for each in (groups[None], *(worst_first(groups) if len(groups) > 2 else ())):
        for step in each.steps:
            key = step.first.run_id, step.after < step.before
            found[key] = replace(found[key], names=found[key].names + step.names) if key in found else step
    return sorted(found.values(), key=lambda step: step.first.started_at, reverse=True)


def costs(view: View, last: int | None) -> list[Curve]:
    runs = view.history.costs(view.series, last).to_pylist()
    tokens = [
        None if run["input_tokens"] is None else (run["input_tokens"] + (run["output_tokens"] or 0)) / run["trials"]
        for run in runs
    ]
    curves = [
        Curve("Estimated cost of a run", charts.points(runs), [run["cost_usd"] for run in runs], "$.2f"),
        Curve("Mean latency, ms", charts.points(runs), [run["latency_ms"] for run in runs], ",.3~r"),
        Curve("95th percentile latency, ms", charts.points(runs), [run["latency_p95_ms"] for run in runs], ",.3~r"),
        Curve("Tokens a trial", charts.points(runs), tokens, ",.0f"),
    ]
    return [curve for curve in curves if any(value is not None for value in curve.values)]


def _followed(table: pa.Table, by: str) -> dict[str | None, Followed]:
    groups = defaultdict(list)
    for row in table.to_pylist():
        groups[row[by]].append(row)
    return {name: _follow(name, own) for name, own in groups.items()}


def _follow(name: str | None, runs: list[dict[str, Any]]) -> Followed:
    points = charts.points(runs)
    # The mean of whatever survived an outage says nothing of the agent.
    means = [run["mean"] if run["scored"] >= LEAST_SCORED_SHARE * run["expected"] else None for run in runs]
    trend = find_trend(np.array(means, float), [run["noise"] for run in runs])
    low, level, high = (
        [None if math.isnan(value) else round(min(max(value, 0), 1), 4) for value in line.tolist()]
        for line in (trend.low, trend.level, trend.high)
    )
    # In whole points, so that a step's size is the difference of the two levels as they are shown.
    shifts = [(shift, round(shift.before, 2), round(shift.after, 2)) for shift in trend.shifts]
    marks = [(shift.first, after - before) for shift, before, after in shifts if after != before]
    steps = [
        Step(points[s.previous], points[s.first], before, after, s.is_slide, (name or "the whole suite",))
        for s, before, after in shifts
        if after != before
    ]
    return Followed(Curve(name or "", points, means, low=low, level=level, high=high, steps=marks), steps)
