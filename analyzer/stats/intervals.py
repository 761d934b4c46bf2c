"""How much each scenario and each evaluator changed, with 95% intervals.

A pass rate's interval is Newcombe's, built from two Wilson intervals. A graded score's is Student's.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from regate.analyzer.stats.baseline import BaselineModel
from regate.analyzer.stats.distributions import student_975
from regate.analyzer.stats.graded import Spread
from regate.warehouse.runs.columns import Bools, Floats

Z = 1.96
Z_POWER = 0.84  # four runs in five


class Changes(NamedTuple):
    """Per scenario, or [scenario, evaluator] in `Evidence`. Means and bounds are NaN where a side has no trial."""

    main: Floats
    candidate: Floats
    main_trials: Floats
    candidate_trials: Floats
    low: Floats
    high: Floats


class Overall(NamedTuple):
    """One evaluator's mean over the scenarios that both sides have."""

    main: float
    candidate: float
    change: float
    low: float
    high: float
    detectable: float  # the drop in this mean that four runs in five of this size would have caught
    allowed: float  # how far below its mean main is taken to be, because of its newest runs or its bad days
    trial_noise: float  # the share of the change's variance that more trials of the candidate would reduce
    scenarios: int
    first_run: int  # earlier runs are forgotten, because main has changed since
    outlier_runs: tuple[int, ...]


def wilson(rate: Floats, trials: Floats) -> tuple[Floats, Floats]:
    pull = Z**2 / np.maximum(trials, 1e-9)
    half = np.sqrt(pull * np.maximum(rate * (1 - rate), 0) + pull**2 / 4)
    return (rate + pull / 2 - half) / (1 + pull), (rate + pull / 2 + half) / (1 + pull)


def rate_changes(main: Floats, candidate: Floats, main_trials: Floats, trials: Floats) -> Changes:
    (main_low, main_high), (low, high) = wilson(main, main_trials), wilson(candidate, trials)
    down, up = np.hypot(candidate - low, main_high - main), np.hypot(high - candidate, main - main_low)
    return _bounded(main, candidate, main_trials, trials, down, up)


def mean_changes(main: Floats, candidate: Floats, main_trials: Floats, trials: Floats, spread: Spread) -> Changes:
    error = student_975(spread.freedom) * np.sqrt(spread.scenarios)
    down, up = _reach(main, candidate, error / np.sqrt(main_trials), error / np.sqrt(np.maximum(trials, 1)))
    # A scenario that moved may be noisier than main's ever was: like a pass rate, it may still often score as before.
    back = (candidate - main) * Z**2 / (trials + Z**2)
    return _bounded(main, candidate, main_trials, trials, np.maximum(down, back), np.maximum(up, -back))


def _bounded(main: Floats, candidate: Floats, main_trials: Floats, trials: Floats, down: Floats, up: Floats) -> Changes:
    """Main's mean plus either end of the interval is a possible score."""
    low, high = np.maximum(candidate - down, 0) - main, np.minimum(candidate + up, 1) - main
    return Changes(main, candidate, main_trials, trials, low, high)


def _reach(
    main: Floats | float, candidate: Floats | float, main_error: Floats | float, error: Floats | float
) -> tuple[Floats, Floats]:
    """How far a difference may lie below and above its estimate, when neither side can leave 0 to 1."""
    down = np.hypot(np.minimum(error, candidate), np.minimum(main_error, 1 - main))
    return down, np.hypot(np.minimum(error, 1 - candidate), np.minimum(main_error, main))


def overall_change(changes: Changes, variance: Floats, run_effect: float, baseline: BaselineModel) -> Overall | None:
    """`variance` is that of one trial, per scenario, and `run_effects` that of a whole run's mean."""
    both = changes.candidate_trials > 0
    count = int(both.sum())
    if not count:
        return None
    main, candidate = float(changes.main[both].mean()), float(changes.candidate[both].mean())
    thin, main_thin = 1 / changes.candidate_trials[both], 1 / changes.main_trials[both]
    noise, main_noise = (
        float(variance[both] @ thin) / count**2 + run_effect,
        float(variance[both] @ main_thin) / count**2,
    )
    # A pass rate that has moved away from 0 or 1 is noisier than it was: each lost trial adds variance.
    per_drop, main_per_drop = (
        0.0 if baseline.has_own_marks else float(each.sum()) / count**2 for each in (thin, main_thin)
    )
    detectable = 0.0
    for _ in range(5):
        bar = max(Z * (noise + main_noise) ** 0.5, 1.6 * per_drop)  # one lost trial is seldom enough
        detectable = bar + Z_POWER * (noise + main_noise + detectable * per_drop) ** 0.5
    change = candidate - main
    error = Z * (noise + per_drop * (abs(change) + 2 * per_drop)) ** 0.5
    down, up = _reach(main, candidate, Z * (main_noise + 2 * main_per_drop**2) ** 0.5, error)
    low, high = max(change - float(down), -main), min(change + float(up), 1 - main)
    if count == 1:  # a normal curve is too rough for so few trials
        low, high = changes.low[both].item(), changes.high[both].item()
    return Overall(
        main,
        candidate,
        change,
        low,
        high,
        detectable=min(detectable + baseline.allowed, 1),
        allowed=baseline.allowed,
        trial_noise=(noise - run_effect) / (noise + main_noise),
        scenarios=count,
        first_run=baseline.regime.first_run,
        outlier_runs=tuple(np.flatnonzero(baseline.regime.outlier).tolist()),
    )


@dataclass(frozen=True)
class Rate:
    """The interval is a 95% one. The counts are unweighted, so their ratio need not be the estimate."""

    estimate: float
    low: float
    high: float
    count: int
    out_of: int

    def __str__(self) -> str:
        return f"{self.estimate:.1%} ({self.low:.1%} to {self.high:.1%})"


def rate(happened: Bools, weights: Floats | None = None) -> Rate | None:
    """Wilson's interval. With weights, the sample counts for as much as the weight of its events allows."""
    weights = np.ones(len(happened)) if weights is None else weights
    total, events = float(weights.sum()), weights[happened & (weights > 0)]
    if not total:
        return None
    share = float(events.sum()) / total
    size = total / float((events @ events + weights.max() ** 2) / (events.sum() + weights.max()))
    low, high = (float(end) for end in wilson(np.array(share), np.array(size)))
    return Rate(share, max(low, 0), min(high, 1), len(events), int(np.count_nonzero(weights)))
