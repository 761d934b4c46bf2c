"""Where a series of main's means stepped or slid to a new level.

The best of all steps and ramps is tested against simulated steady series, and the runs on either side of it are then
searched in turn (binary segmentation). Noise is measured from successive differences, which a step barely touches.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from regate.analyzer.stats.intervals import Z
from regate.analyzer.stats.regime import find_outliers, scatter
from regate.analyzer.stats.tuning import PLAUSIBLE, SLIDE_MARGIN, TAIL
from regate.warehouse.runs.columns import Floats, Ints

LENGTHS = (1, 3, 5, 8, 11, 15, 20, 28, 40, 60, 100, 200)  # in runs; a step has length 1
LEAST_SD = 0.002
SIMULATIONS = 2000


class ChangePoint(NamedTuple):
    """Positions are in the series as it was given. For a step, `first` and `last` are the same."""

    previous: int  # the last run at the old level
    first: int  # the first run that had left it
    last: int  # the run in which the new level was reached
    earliest: int  # this and the next: the range in which `first` may really lie
    latest: int
    before: float
    after: float
    error: float | None = None  # the 95% interval of after - before reaches this far either way

    @property
    def is_slide(self) -> bool:
        return self.last > self.first


class Trend(NamedTuple):
    level: Floats  # per run, main's level without its noise
    sd: float  # of a run about that level
    changes: tuple[ChangePoint, ...]  # oldest first, rises and falls
    outliers: tuple[int, ...]  # runs far from those on both sides, which were left out


def find_trend(means: ArrayLike, noise: ArrayLike, false_alarms: float = 0.04) -> Trend:
    """`means` is oldest first, with NaN for a gap. `noise` is each run's standard error from its trials, or NaN."""
    series = np.asarray(means, float)
    runs = np.flatnonzero(~np.isnan(series))
    if not len(runs):
        return Trend(series, 0.0, (), ())
    variance = np.nan_to_num(np.asarray(noise, float)[runs] ** 2)
    floor = max(float(variance.mean()), LEAST_SD**2)
    outlier = find_outliers(series[runs], np.maximum(variance, max(floor, scatter(series[runs]) ** 2)))
    outliers, runs, variance = tuple(runs[outlier].tolist()), runs[~outlier], variance[~outlier]
    values = series[runs]

    ramps = _segment(values, np.maximum(variance, floor), false_alarms)
    design = np.stack([np.ones(len(runs)), *(_ramp(len(runs), first, length) for first, length in ramps)], axis=1)
    inverse = np.linalg.pinv(design.T @ design)
    sizes = inverse @ design.T @ values
    fitted = design @ sizes
    sd = np.sqrt(max(float(((values - fitted) ** 2).sum()) / max(len(runs) - len(sizes), 1), floor))
    changes = []
    for i, (first, length) in enumerate(ramps, 1):
        last = min(first + length, len(runs)) - 1
        start, end = sum(ramps[i - 2]) - 1 if i > 1 else 0, ramps[i][0] if i < len(ramps) else len(runs)
        plausible = [first, *(start + _plausible_starts(values[start:end], length, sd))]
        places = runs[[first - 1, first, last, min(plausible), max(plausible)]].tolist()
        before, after, error = float(fitted[first - 1]), float(fitted[last]), float(Z * sd * np.sqrt(inverse[i, i]))
        changes.append(ChangePoint._make([*places, before, after, error]))
    return Trend(np.interp(np.arange(len(series)), runs, fitted), float(sd), tuple(changes), outliers)


def _plausible_starts(values: Floats, length: int, sd: float) -> Ints:
    """Where a step, or a slide of any length, would fit nearly as well as the best."""
    gain = (_strengths(values)[: None if length > 1 else 1] / sd) ** 2 / 2
    return np.flatnonzero(((gain >= gain.max() - PLAUSIBLE) & (gain > 0)).any(axis=0))


def _ramp(runs: int, first: int, length: int) -> Floats:
    return np.clip((np.arange(runs) - first + 1) / min(length, runs - first), 0, 1)


def _segment(values: Floats, variance: Floats, false_alarms: float) -> list[tuple[int, int]]:
    """The first position and the length of each ramp, in order."""
    if len(values) < 4 or np.ptp(values) < LEAST_SD:
        return []
    strength = _strengths(values)
    scale = _scale(values)
    steps_only = strength[0].max() ** 2 + SLIDE_MARGIN * max(scale**2, variance.mean()) >= strength.max() ** 2
    row, first = divmod(int((strength[:1] if steps_only else strength).argmax()), len(values))
    length = min(LENGTHS[row], len(values) - first)
    # The runs on the shorter side carry most of the error.
    shorter = variance[first:] if first > len(values) / 2 else variance[:first]
    sureness = strength.max() / max(scale, np.sqrt(shorter.mean()))
    if np.mean(_steady_sureness(_rounded(len(values))) >= sureness) > false_alarms:
        return []
    settled = first + length - 1
    later = _segment(values[settled:], variance[settled:], false_alarms / 2)
    earlier = _segment(values[:first], variance[:first], false_alarms / 2)
    return [*earlier, (first, length), *((settled + start, runs) for start, runs in later)]


def _strengths(values: Floats) -> Floats:
    """The size of each ramp [length, first position, ...] in the series along axis 0, in standard errors for sd 1."""
    runs = len(values)
    twice_summed = (values - values.mean(axis=0))[::-1].cumsum(axis=0).cumsum(axis=0)[::-1]
    twice_summed = np.concatenate([twice_summed, np.zeros_like(twice_summed[:1])])
    first = np.arange(runs)
    length = np.minimum(np.array([each for each in LENGTHS if each < runs])[:, None], runs - first)
    level_runs = runs - first - length
    total, squares = (length + 1) / 2 + level_runs, (length + 1) * (2 * length + 1) / (6 * length) + level_runs
    scale = np.where(first > 0, 1 / (length * np.sqrt(np.maximum(squares - total**2 / runs, 1e-9))), 0)
    return np.asarray((np.abs(twice_summed[first] - twice_summed[first + length]).T * scale.T).T)


def _scale(values: Floats) -> Floats:
    """The standard deviation of a run, leaving out the largest difference, which may be the step."""
    squares = np.diff(values, axis=0) ** 2
    return np.asarray(np.sqrt((squares.sum(axis=0) - squares.max(axis=0)) / (2 * (len(squares) - 1))))


def _rounded(runs: int) -> int:
    """The bar hardly moves with the length of a long series, so few lengths need simulating."""
    return max(size for size in (4, 5, 6, 8, 11, 16, 24, 40, 100) if size <= runs)


@lru_cache
def _steady_sureness(runs: int) -> Floats:
    series = np.random.default_rng(0).standard_t(TAIL, (runs, SIMULATIONS)).astype(np.float32)
    return np.asarray(_strengths(series).max(axis=(0, 1)) / _scale(series))
