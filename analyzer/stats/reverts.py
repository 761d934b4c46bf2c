"""Dips that main came back from, as when a bad merge was reverted. They say nothing of main as it is now.

A scenario is steady, or has a lasting step, or has a dip: an epidemic change (Levin and Kline 1985). One merge often
moves many scenarios, so each explanation is as much likelier as other scenarios share it.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from regate.analyzer.stats.clumping import fit_clumping, independent_trials
from regate.analyzer.stats.rates import USUAL_HAZARD, USUAL_HAZARD_WEIGHT
from regate.analyzer.stats.regime import FEW, STEP_DOWN, STEP_UP, run_series
from regate.analyzer.stats.scores import Bools, Floats, Ints, Tally, ratio

RECENT_RUNS = 40  # an older dip has little weight in what main is now
REVERTED = 0.5  # the odds that a drop ends after one run, against its lasting; they fall as it goes on
STEADY, BROKEN = 0.995, 0.01  # the pass rates of a scenario that works, and of one that does not
WORTH_A_LOOK = 3.3  # the log likelihood ratio, for a quarter of the usual odds in some stretch of runs
MOST_DIPS = 3  # of one scenario, or of the suite
MOST_ACCIDENTS = 2  # runs in which scenarios dip for that run alone; more are how this suite's trials clump
MOST_PRECISION = 25  # the passes or fails that one graded score may be worth
LEAST_DIP = 0.1  # in a scenario's score


class Reverted(NamedTuple):
    runs: Bools  # in which the whole suite dipped
    cells: Bools  # [run, scenario], those runs included


def find_reverted(history: Tally, squares: Floats, variance: Floats, graded: bool) -> Reverted:
    """`squares` sums the squared scores as `history` sums the scores, and `variance` is one trial's, per scenario."""
    cells = np.zeros(history.trials.shape, bool)
    if len(cells) < 3:
        return Reverted(cells.any(axis=1), cells)
    mean = history.scenario_means()
    worth = np.clip(mean * (1 - mean) / variance, 1, MOST_PRECISION) if graded else 1.0
    passes = Tally(history.trials * worth, history.total * worth)
    cells = _scenario_dips(passes)
    if cells.any() and (clumping := fit_clumping(history.within(~cells), squares * ~cells)):
        independent = independent_trials(history, clumping)
        cells = _scenario_dips(Tally(independent.trials * worth, independent.total * worth))

    runs = cells.sum(axis=1) > np.maximum(FEW * np.count_nonzero(history.trials, axis=1), 2)
    padded = np.pad(cells, ((1, 1), (0, 0)))
    brief = cells & ~padded[:-2] & ~padded[2:] & ~runs[:, None]
    if brief.any(axis=1).sum() > MOST_ACCIDENTS:
        cells &= ~brief
    for _ in range(MOST_DIPS):
        left = history.within(~cells & ~runs[:, None])
        ran = np.flatnonzero(left.runs_with_trials())
        if not len(dip := ran[_suite_dip(*run_series(left.only(left.runs_with_trials()), variance))]):
            break
        runs[dip] = True
    # A scenario that ran in no other run keeps these.
    whole = runs[:, None] & (history.trials * (~cells & ~runs[:, None])).any(axis=0)
    return Reverted(runs, cells | whole)


def _scenario_dips(history: Tally) -> Bools:
    dips = np.zeros(history.trials.shape, bool)
    for _ in range(MOST_DIPS):
        left = history.within(~dips)
        which = np.flatnonzero(_worth_a_look(left))
        if not len(which):
            break
        steady = float(np.clip(np.mean(left.scenario_means() >= 0.97), 0.05, 0.9))
        found = _likeliest_dips(Tally(left.trials[:, which], left.total[:, which]), steady, dips.shape[1])
        if not (found := found & ~dips[:, which]).any():
            break
        dips[:, which] |= found
    return dips


def _worth_a_look(history: Tally) -> Bools:
    """By Page's cumulative sum, which spares most scenarios the search over all stretches."""
    mean = history.scenario_means()
    sums = (-np.log(4) * history.total - history.trials * np.log1p(-0.75 * mean)).cumsum(axis=0)
    bar = min(WORTH_A_LOOK, len(sums) / 4)  # in a short history the dip pulls the mean down, and the search is cheap
    return np.asarray((sums - np.minimum.accumulate(np.minimum(sums, 0))).max(axis=0) > bar)


def _likeliest_dips(history: Tally, steady: float, scenarios: int) -> Bools:
    """`steady` is the share of the suite's `scenarios` that hardly ever fail. Arrays are [stretch, scenario]."""
    runs = len(history.trials)
    start, end = _stretches(runs)
    trials, total = (np.vstack([np.zeros(side.shape[1]), side.cumsum(axis=0)]) for side in history)
    inside = Tally(trials[end] - trials[start], total[end] - total[start])
    outside = Tally(trials[-1] - inside.trials, total[-1] - inside.total)
    gain = _log_chance(inside, BROKEN, 0.5) + _log_chance(outside, STEADY, steady)
    gain -= _log_chance(Tally(trials[-1], total[-1]), STEADY, steady)
    lower = ratio(inside.total, inside.trials) < ratio(outside.total, outside.trials) - LEAST_DIP
    gain = np.where(lower & (inside.trials > 0), gain, -np.inf)
    top = np.maximum(gain.max(axis=0), 0)
    factor, unchanged = np.exp(gain - top), np.exp(-top)

    between = (trials[start] > 0) & (trials[end] < trials[-1])
    usual = USUAL_HAZARD * np.where(between, REVERTED / (end - start)[:, None], 1)
    chance = np.zeros_like(factor)
    for _ in range(3):
        shared = (chance.sum(axis=1, keepdims=True) - chance) / (scenarios + USUAL_HAZARD_WEIGHT)
        chance = (usual + shared) * factor
        chance /= chance.sum(axis=0) + unchanged
    chance *= between
    best, run = chance.argmax(axis=0), np.arange(runs)[:, None]
    return np.asarray((chance.sum(axis=0) > 0.5) & (start[best] <= run) & (run < end[best]))


def _log_chance(record: Tally, rate: float, share: float) -> Floats:
    """Of a record, if `share` of the scenarios have that `rate` and the others any (by Laplace's approximation)."""
    passes, fails = record.total, record.trials - record.total
    own = (passes + 0.5) / (record.trials + 1)
    free = (passes + 0.5) * np.log(own) + (fails + 0.5) * np.log1p(-own) - np.log((record.trials + 1.5) / 6.28) / 2
    return np.logaddexp(np.log(share) + passes * np.log(rate) + fails * np.log1p(-rate), np.log1p(-share) + free)


def _suite_dip(level: Floats, noise: Floats) -> slice:
    """Two runs or more that lie clearly under both sides, with main back near its level. One such run is a freak."""
    start, end = _stretches(len(level))
    between = (start > 0) & (end < len(level)) & (end - start > 1)
    if not between.any():
        return slice(0)
    weight, total = (np.append(0, values.cumsum()) for values in (1 / noise, level / noise))
    edges = np.stack([0 * start, start, end, 0 * end + len(level)])[:, between]
    weights = np.diff(weight[edges], axis=0)
    before, inside, after = means = np.diff(total[edges], axis=0) / weights
    fell, rose = (means[::2] - inside) / np.sqrt(1 / weights[::2] + 1 / weights[1])
    fit = (weights * means**2).sum(axis=0)
    fit[(fell < STEP_UP) | (rose < STEP_DOWN - 1) | (after - inside < 0.7 * (before - inside))] = -np.inf
    # Its first and last run must be low themselves, or one freak would take its neighbours with it.
    fit[np.maximum(level[edges[1]], level[edges[2] - 1]) > (before + inside) / 2] = -np.inf
    best = int(fit.argmax())
    return slice(*edges[1:3, best]) if np.isfinite(fit[best]) else slice(0)


@lru_cache(maxsize=64)
def _stretches(runs: int) -> tuple[Ints, Ints]:
    """The first run of each stretch, and the run after its last."""
    edges = np.append(0, np.arange(max(runs - RECENT_RUNS, 1), runs + 1))
    start, end = np.triu_indices(len(edges), 1)
    return edges[start], edges[end]
