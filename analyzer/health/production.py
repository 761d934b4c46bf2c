"""The trend of production's scores. Its sessions differ from day to day, so it is never set against main's runs."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date
from itertools import takewhile

import numpy as np

from regate.analyzer.stats.intervals import wilson
from regate.warehouse.records import Series
from regate.warehouse.store import Warehouse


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


def production_trend(warehouse: Warehouse, series: Series, since: date) -> dict[str, list[Day]]:
    """By evaluator, oldest day first. A session that was imported again counts once, as it was seen last."""
    refs = takewhile(lambda ref: ref.started_at.date() >= since, warehouse.runs(series, "production"))
    runs = warehouse.read_runs(refs, ["scenario_id", "evaluator", "score", "judge"])
    latest = {
        (row["evaluator"], row["scenario_id"]): (run.info.started_at.date(), row)
        for run in sorted(runs, key=lambda run: run.info.imported_at or run.info.started_at)
        for row in run.scores.to_pylist()
    }
    days = defaultdict(list)
    for (evaluator, _), (day, row) in latest.items():
        days[evaluator, day].append(row)
    trend: dict[str, list[Day]] = defaultdict(list)
    for (evaluator, day), rows in sorted(days.items()):
        scores = [row["score"] for row in rows if row["score"] is not None]
        mean = low = high = None
        if scores:
            mean = float(np.mean(scores))
            low, high = (float(end[0]) for end in wilson(np.array([mean]), np.array([float(len(scores))])))
        trend[evaluator].append(Day(day, len(scores), len(rows) - len(scores), mean, low, high, rows[-1]["judge"]))
    return dict(trend)
