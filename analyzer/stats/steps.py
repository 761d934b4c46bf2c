"""Where a scenario, or a group of scenarios, stepped to a new level.

Each series is split where its binomial likelihood ratio is highest, and the parts are then searched in turn (binary
segmentation). The bar allows for every series and run having been tried (Bonferroni).
"""

from collections import defaultdict
from collections.abc import Collection

import numpy as np

from regate.analyzer.stats.scores import Tally, ratio
from regate.analyzer.stats.trend import ChangePoint
from regate.analyzer.stats.tuning import LEAST_DISPERSION, MOST_STEPS, PLAUSIBLE, RECOVERED
from regate.warehouse.runs.columns import Floats, Ints


def find_steps(
    scores: Tally, dispersion: Floats, false_alarms: float, least_runs: int = 1, suspects: Collection[int] = ()
) -> dict[int, list[ChangePoint]]:
    """By series, oldest first. `dispersion` is the variance of a series' trials over that of passes and fails.

    `suspects` are runs at which something larger is known to have changed. There the bar allows for those runs only.
    """
    sums = Tally._make(np.vstack([np.zeros(side.shape[1]), side.cumsum(axis=0)]) for side in scores)
    ran = scores.trials > 0
    runs_before = np.vstack([np.zeros(ran.shape[1], np.intp), ran.cumsum(axis=0)])
    bar = np.log(max(int(ran.sum()), 1) / false_alarms)
    head_start = np.isin(np.arange(len(ran)), list(suspects))[:, None] * np.log(len(ran) / max(len(suspects), 1))
    series = np.flatnonzero((scores.total > 0).any(axis=0) & (scores.total < scores.trials).any(axis=0))
    start, end = np.zeros_like(series), np.full_like(series, len(ran))
    splits: dict[int, list[int]] = defaultdict(list)
    for _ in range(MOST_STEPS):
        if not len(series):
            break
        gain = _gains(sums, runs_before, dispersion, series, start, end, least_runs)
        gain += head_start * (gain.max(axis=0) <= bar)
        found = gain.max(axis=0) > bar
        series, start, end, split = series[found], start[found], end[found], gain.argmax(axis=0)[found]
        for s, run in zip(series.tolist(), split.tolist(), strict=True):
            splits[s].append(run)
        series, start, end = np.tile(series, 2), np.append(start, split), np.append(split, end)

    steps = {}
    for s, runs in splits.items():
        own = Tally(sums.trials[:, s], sums.total[:, s])
        edges = [0, *sorted(runs), len(ran)]
        edges[-1:-1] = _recovery(own, edges, max(float(dispersion[s]), LEAST_DISPERSION[1]))
        start, end = np.array(edges[:-2]), np.array(edges[2:])
        gains = _gains(sums, runs_before, dispersion, np.full_like(start, s), start, end, 1)
        levels = ratio(np.diff(own.total[edges]), np.diff(own.trials[edges])).tolist()
        steps[s] = [
            _step(np.flatnonzero(ran[:, s]), first, gain, before, after)
            for first, gain, before, after in zip(edges[1:-1], gains.T, levels, levels[1:], strict=False)
        ]
    return steps


def _gains(
    sums: Tally, runs_before: Ints, dispersion: Floats, series: Ints, start: Ints, end: Ints, least_runs: int
) -> Floats:
    """The log likelihood ratio [run, stretch] for a new level from that run on, within each stretch of a series."""

    def sides(cumulative: Floats | Ints) -> tuple[Floats, Floats]:
        here = cumulative[:-1, series]
        return np.maximum(here - cumulative[start, series], 0), np.maximum(cumulative[end, series] - here, 0)

    (old_trials, new_trials), (old_total, new_total), runs = sides(sums.trials), sides(sums.total), sides(runs_before)
    whole = _fit(
        sums.trials[end, series] - sums.trials[start, series], sums.total[end, series] - sums.total[start, series]
    )
    gain = _fit(old_trials, old_total) + _fit(new_trials, new_total) - whole
    # A graded score counts for more than a pass or a fail, but in a few runs one lapse could then pass for a step.
    shorter = np.minimum(*runs)
    gain /= np.maximum(dispersion[series], np.clip(1 / np.maximum(shorter, 1), *LEAST_DISPERSION))
    return np.where((shorter >= least_runs) & (np.diff(runs_before[:, series], axis=0) > 0), gain, 0)


def _fit(trials: Floats, total: Floats, rate: Floats | float | None = None) -> Floats:
    """The log likelihood of a record, by default at the rate that fits it best."""
    rate = np.clip(ratio(total, trials) if rate is None else rate, 1e-12, 1 - 1e-12)
    return np.asarray(total * np.log(rate) + (trials - total) * np.log1p(-rate))


def is_back(scores: Tally, fell_at: int, dispersion: float) -> bool:
    """Whether one series, known to have changed at that run, fell there and has returned to its earlier level."""
    sums = Tally._make(np.append(0, side.cumsum()) for side in scores)
    if not 0 < sums.trials[fell_at] < sums.trials[-1]:
        return False
    return bool(_recovery(sums, [0, fell_at, len(scores.trials)], max(dispersion, LEAST_DISPERSION[1])))


def _recovery(sums: Tally, edges: list[int], dispersion: float) -> list[int]:
    """The run from which a series that fell is back. Only one level is in question, so less evidence will do."""
    trials, total = (np.diff(side[edges[-3:]]) for side in sums)
    later = np.arange(edges[-2] + 1, edges[-1])
    later = later[sums.trials[later + 1] > sums.trials[later]]
    if total[1] / trials[1] >= total[0] / trials[0] or not len(later):
        return []
    since = Tally(sums.trials[-1] - sums.trials[later], sums.total[-1] - sums.total[later])
    was, became = (total[0] + 0.5) / (trials[0] + 1), (total[1] - since.total + 0.5) / (trials[1] - since.trials + 1)
    gain = (_fit(*since, was) - _fit(*since, became)) / dispersion
    gain[since.total / since.trials < (2 * was + became) / 3] = 0
    return [int(later[gain.argmax()])] if gain.max() > np.log(RECOVERED) else []


def _step(ran: Ints, first: int, gain: Floats, before: float, after: float) -> ChangePoint:
    plausible = ran[(gain[ran] >= gain[first] - PLAUSIBLE) & (gain[ran] > 0)]
    earliest, latest = int(plausible.min(initial=first)), int(plausible.max(initial=first))
    return ChangePoint(int(ran[ran < first][-1]), first, first, earliest, latest, before, after)
