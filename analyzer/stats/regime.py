"""Which of main's runs describe it as it is now: not an outlier run, and none from before the whole suite moved.

Outliers are found by a Hampel filter, and steps by binary segmentation.
"""

from statistics import median
from typing import NamedTuple

import numpy as np

from regate.analyzer.stats.scores import Tally, ratio, usual_lapse
from regate.analyzer.stats.tuning import FEW_MOVED, NEIGHBOURS, OUTLIER, OWN_GAP, OWN_STEP, STEP_DOWN, STEP_UP
from regate.warehouse.runs.columns import Bools, Floats

MAD_TO_SD = 1.4826


class Regime(NamedTuple):
    first_run: int
    outlier: Bools  # per run
    kept: Bools  # [run, scenario]: what main's present rates are taken from
    varying: Bools  # per run: what the run effect is taken from


class RunLevels(NamedTuple):
    """How far each run lies from its scenarios' means, and its variance: that of trial noise, or the runs' own."""

    level: Floats
    noise: Floats


def run_series(history: Tally, variance: Floats) -> RunLevels:
    """`variance` is that of one trial, per scenario."""
    level, noise = trial_series(history, variance)
    return RunLevels(level, np.maximum(noise, scatter(level) ** 2) + 1e-12)


def trial_series(history: Tally, variance: Floats) -> RunLevels:
    """With trial noise alone."""
    trials = history.trials.sum(axis=1)
    gaps = history.total - history.trials * history.scenario_means()
    level = ratio(gaps.sum(axis=1), trials)
    # Where lapses are rare a normal curve makes far too much of one, so each run is taken to vary by a lapse at least.
    lapse = min(usual_lapse(gaps**2), 1)
    noise = np.where(trials > 0, ratio(np.maximum(history.trials @ variance, lapse), trials**2), 1)
    return RunLevels(level, noise)


def find_regime(history: Tally, variance: Floats) -> Regime:
    ran = history.runs_with_trials()
    outlier = np.zeros_like(ran)
    outlier[ran] = find_outliers(*run_series(history.only(ran), variance))
    usual = ran & ~outlier
    first = int(np.flatnonzero(usual)[_last_suite_step(history.only(usual), variance)])
    ran[:first] = False
    current = ran & ~outlier
    # A scenario that has not run since the suite moved keeps its older runs.
    kept = current[:, None] | ~history.trials[current].any(axis=0)
    # One outlier run is an accident. More are part of how this suite's runs vary.
    return Regime(first, outlier, kept, ran if outlier.sum() > 1 else current)


def scatter(level: Floats) -> float:
    """The standard deviation of a run, from successive differences, which no step or outlier inflates."""
    if len(level) < 5:
        return 0.0
    return float(MAD_TO_SD * median(np.abs(np.diff(level)).tolist()) / np.sqrt(2))


def find_outliers(level: Floats, noise: Floats) -> Bools:
    """The newest run is never an outlier: nothing shows yet that main came back from it."""
    outlier = np.zeros(len(level), bool)
    bar, values = OUTLIER * np.sqrt(noise), level.tolist()
    for run in range(1, len(level) - 1):
        before = values[run] - median(values[max(0, run - NEIGHBOURS) : run])
        after = values[run] - median(values[run + 1 : run + 1 + NEIGHBOURS])
        outlier[run] = before * after > 0 and min(abs(before), abs(after)) > bar[run]
    return outlier


def _last_suite_step(history: Tally, variance: Floats) -> int:
    """A merge that broke or mended a few scenarios is no reason to forget what is known of the others."""
    while first := _last_step(*run_series(history, variance)):
        after = np.arange(len(history.trials)) >= first
        old, new = history.only(~after), history.only(after)
        mean, before, since = history.scenario_means(), old.trials.sum(axis=0), new.trials.sum(axis=0)
        gap = np.abs(new.scenario_means() - old.scenario_means())
        # No score from 0 to 1 varies more than a pass rate with the same mean.
        sure = gap**2 * ratio(before * since, before + since) > OWN_STEP**2 * mean * (1 - mean)
        moved = sure & (gap > OWN_GAP)
        left = history.within(~moved)
        if not moved.any() or left.trials.any(axis=0).sum() < (1 - FEW_MOVED) * len(moved):
            break
        history = left
    return first


def _last_step(level: Floats, noise: Floats) -> int:
    """The position of the first run after the newest step, or 0."""
    start = 0
    while len(level) - start > 1:
        weight = (1 / noise[start:]).cumsum()
        total = (level[start:] / noise[start:]).cumsum()
        later = weight[-1] - weight[:-1]
        rise = ((total[-1] - total[:-1]) / later - total[:-1] / weight[:-1]) / np.sqrt(1 / later + 1 / weight[:-1])
        rise[-1] = min(rise[-1], 0)  # one lucky run must not become the whole baseline
        sure = np.maximum(rise / STEP_UP, -rise / STEP_DOWN)
        split = int(sure.argmax())
        if sure[split] < 1:
            break
        start += split + 1
    return start
