"""Main's means and costs as curves. Their levels and steps are those of the analyzer's model of main."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from regate.analyzer.history.changes import LevelChange
from regate.analyzer.history.model import MainModel
from regate.analyzer.stats.intervals import Z
from regate.dashboard import lookups
from regate.dashboard.site import View, remembered
from regate.dashboard.ui import charts
from regate.dashboard.ui.charts import Curve


@remembered
def by_evaluator(view: View, last: int | None, tag: str | None) -> dict[str | None, Curve]:
    """The largest lasting drop first. None stands for all evaluators together."""
    main, rows = lookups.main(view), defaultdict(list)
    for row in view.history.trend(view.series, last, tag).to_pylist():
        rows[row["evaluator"]].append(row)
    names = sorted(rows, key=lambda name: (-_drop(main, name, tag), name or ""))
    return {name: _curve(main, name or "", rows[name], name, tag) for name in names}


@remembered
def by_tag(view: View, last: int | None, evaluator: str | None) -> dict[str | None, Curve]:
    main, rows = lookups.main(view), defaultdict(list)
    for row in view.history.tag_trend(view.series, last, evaluator).to_pylist():
        rows[row["tag"]].append(row)
    tags = sorted(rows.keys() & main.tags, key=lambda tag: (-_drop(main, evaluator, tag), tag))
    return {tag: _curve(main, tag, rows[tag], evaluator, tag) for tag in tags}


def together(changes: Iterable[LevelChange]) -> list[list[LevelChange]]:
    """Changes that may have come with one commit, in the order of the first of each."""
    groups: list[list[LevelChange]] = []
    for change in changes:
        same = next((g for g in groups if _may_share_commit(g[0], change)), None)
        if same is None:
            groups.append(same := [])
        same.append(change)
    return groups


def what(main: MainModel, change: LevelChange) -> str:
    """A lone evaluator's name would add nothing."""
    where = change.scenario_id or (change.tag and f"the tag {change.tag}")
    return change.what if len(main.evaluators) > 1 else where or "the suite"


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


def _may_share_commit(named: LevelChange, other: LevelChange) -> bool:
    """Only the first of a group has its commit named, so that must be possible for each of the rest."""
    alike = (named.fell, named.current) == (other.fell, other.current)
    return alike and other.earliest.started_at <= named.first_bad.started_at <= other.latest.started_at


def _changes(main: MainModel, evaluator: str | None, tag: str | None) -> list[LevelChange]:
    return [c for c in main.changes if c.scenario_id is None and c.tag == tag and evaluator in (None, c.evaluator)]


def _drop(main: MainModel, evaluator: str | None, tag: str | None) -> float:
    return sum(change.before - change.after for change in _changes(main, evaluator, tag) if change.current)


def _curve(main: MainModel, title: str, runs: list[dict[str, Any]], evaluator: str | None, tag: str | None) -> Curve:
    points, means = charts.points(runs), [run["mean"] for run in runs]
    places = {point.run_id: place for place, point in enumerate(points)}
    (levels, sd), outliers = main.level(evaluator, tag), set(main.outlier_runs)
    level = np.array([levels.get(point.run_id, np.nan) for point in points])
    if not len(known := np.flatnonzero(~np.isnan(level))):
        return Curve(title, points, means)
    level = np.interp(np.arange(len(level)), known, level[known], left=np.nan)
    # The plotted mean has every scenario, also those in quarantine, so the level and its band are moved to fit it.
    misses = np.array(means, float) - level
    if len(usual := misses[~np.isnan(misses) & [point.run_id not in outliers for point in points]]):
        level, sd = level + usual.mean(), max(sd, float(usual.std()))
    low, middle, high = (
        [None if np.isnan(value) else value for value in (level + shift).clip(0, 1).round(4).tolist()]
        for shift in (-Z * sd, 0, Z * sd)
    )
    steps = []
    for group in together(_changes(main, evaluator, tag)):
        if first := places.get(group[0].first_bad.run_id):
            share = sum(main.weight(c.evaluator, tag) * (c.after - c.before) for c in group)
            alone = evaluator or len(main.evaluators) == 1
            moved = round(group[0].after, 2) - round(group[0].before, 2) if alone else share
            steps += [(first, moved)] if round(moved, 2) else []
    return Curve(title, points, means, low=low, level=middle, high=high, steps=steps)
