"""Dips that main came back from, as when a bad merge was reverted. They say nothing of main as it is now.

A scenario is steady, or has a lasting step, or has a dip: an epidemic change. One merge often
moves many scenarios, so each explanation is as much likelier as other scenarios share it.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from regate.analyzer.stats.correlation import fit_correlation, independent_trials
from regate.analyzer.stats.regime import scatter, trial_series
from regate.analyzer.stats.scores import Tally, ratio
from regate.analyzer.stats.tuning import (
    CAME_BACK,
    DIP_RUNS,
    FEW_MOVED,
    LEAST_DIP,
    MOST_ACCIDENTS,
    MOST_DIPS,
    MOST_PRECISION,
    REVERTED,
    STEP_UP,
    USUAL_HAZARD,
    USUAL_HAZARD_WEIGHT,
    WORTH_A_LOOK,
    WORTH_A_SEARCH,
)
from regate.warehouse.runs.columns import Bools, Floats, Ints

STEADY, BROKEN = 0.995, 0.01  # the pass rates of a scenario that works, and of one that does not


class Reverted(NamedTuple):
    runs: Bools  # in which the whole suite dipped
    cells: Bools  # [run, scenario], those runs included


def find_reverted(history: Tally, squares: Floats, variance: Floats, graded: bool) -> Reverted:
    """`squares` sums the squared scores as `history` sums the scores, and `variance` is one trial's, per scenario."""
    cells = np.zeros(history.trials.shape, bool)
    if len(cells) < 3:
        return Reverted(np.zeros(len(cells), bool), cells)
    mean = history.scenario_means()
    worth = np.clip(mean * (1 - mean) / variance, 1, MOST_PRECISION) if graded else 1.0
    cells = _scenario_dips(Tally(history.trials * worth, history.total * worth) if graded else history)
    if cells.any() and (correlation := fit_correlation(history.within(~cells), squares * ~cells)):
        independent = independent_trials(history, correlation)
        cells = _scenario_dips(Tally(independent.trials * worth, independent.total * worth))

    runs, crowded = np.zeros((2, len(cells)), bool)
    if cells.any():
        crowded = cells.sum(axis=1) > np.maximum(FEW_MOVED * np.count_nonzero(history.trials, axis=1), 2)
        padded = np.pad(cells, ((1, 1), (0, 0)))
        cells &= ~crowded[:, None]  # so that the suite's dip shows in full
        brief = cells & ~padded[:-2] & ~padded[2:]
        if brief.any(axis=1).sum() > MOST_ACCIDENTS:
            cells &= ~brief
    for _ in range(MOST_DIPS):
        left = history.within(~cells & ~runs[:, None]) if cells.any() or runs.any() else history
        ran = left.runs_with_trials()
        if not len(dip := np.flatnonzero(ran)[_suite_dip(*trial_series(left.only(ran), variance))]):
            break
        runs[dip] = True
    runs |= crowded
    if runs.any():  # a scenario that ran in no other run keeps these
        cells |= runs[:, None] & (history.trials * (~cells & ~runs[:, None])).any(axis=0)
    return Reverted(runs, cells)


def _scenario_dips(history: Tally) -> Bools:
    dips = np.zeros(history.trials.shape, bool)
    steady = float(np.clip(np.mean(history.scenario_means() >= 0.97), 0.05, 0.9))
    which = np.flatnonzero((history.total < history.trials).any(axis=0))
    for _ in range(MOST_DIPS):
        left = Tally(history.trials[:, which], history.total[:, which]).within(~dips[:, which])
        so_far = Tally._make(np.vstack([np.zeros(len(which)), side.cumsum(axis=0)]) for side in left)
        gain = _gain_of_worst_stretch(so_far, steady)
        if gain.max(initial=0) < WORTH_A_SEARCH:
            break
        which, so_far = which[gain > WORTH_A_LOOK], Tally._make(side[:, gain > WORTH_A_LOOK] for side in so_far)
        found = _likeliest_dips(so_far, steady, history.trials.shape[1])
        if not found.any():
            break
        dips[:, which] |= found
        which = which[found.any(axis=0)]
    return dips


def _gain_of_worst_stretch(so_far: Tally, steady: float) -> Floats:
    """Page's cumulative sum for a quarter of the usual odds finds it, which spares most scenarios the full search."""
    trials, total = so_far
    sums = -np.log(4) * total - trials * np.log1p(-0.75 * ratio(total[-1], trials[-1]))
    lowest, scenario = np.minimum.accumulate(sums), np.arange(sums.shape[1])
    end = (sums - lowest).argmax(axis=0)
    start = (sums == lowest[end, scenario]).argmax(axis=0)
    inside = Tally._make(side[end, scenario] - side[start, scenario] for side in so_far)
    return _gain(inside, so_far, scenario, steady)


def _gain(inside: Tally, so_far: Tally, scenario: Ints, steady: float) -> Floats:
    """The log Bayes factor for a stretch that is lower than the other runs. `steady` scenarios hardly ever fail."""
    whole = Tally(so_far.trials[-1], so_far.total[-1])
    outside = Tally(whole.trials[scenario] - inside.trials, whole.total[scenario] - inside.total)
    lower = ratio(inside.total, inside.trials) < ratio(outside.total, outside.trials) - LEAST_DIP
    lower &= inside.trials > 0
    gain = np.full(len(lower), -np.inf)
    gain[lower] = _log_chance(inside.only(lower), BROKEN, 0.5) + _log_chance(outside.only(lower), STEADY, steady)
    return np.asarray(gain - _log_chance(whole, STEADY, steady)[scenario])


def _likeliest_dips(so_far: Tally, steady: float, scenarios: int) -> Bools:
    """Row r of `so_far` sums the runs before run r, for some of the `scenarios`. Arrays are [stretch, scenario]."""
    trials, runs = so_far.trials, len(so_far.trials) - 1
    start, end = _stretches(runs)
    # Only a stretch that is low as a whole, and in its first run, can be a step or a dip.
    short = so_far.total - trials * ratio(so_far.total[-1], trials[-1])
    stretch, scenario = np.nonzero((short[end] < short[start]) & (short[start + 1] < short[start]))
    inside = Tally._make(side[end[stretch], scenario] - side[start[stretch], scenario] for side in so_far)
    gain, top = _gain(inside, so_far, scenario, steady), np.zeros(trials.shape[1])
    np.maximum.at(top, scenario, gain)
    factor, unchanged = np.zeros((len(start), len(top))), np.exp(-top)
    factor[stretch, scenario] = np.exp(gain - top[scenario])

    between = (trials[start] > 0) & (trials[end] < trials[-1])
    usual = USUAL_HAZARD * np.where(between, REVERTED / (end - start)[:, None], 1)
    lasting = (trials[start] > 0) & ~between
    chance = usual * factor
    alone = chance.sum(axis=0) + unchanged
    chance /= alone
    for _ in range(2):
        shared = (chance.sum(axis=1, keepdims=True) - chance) / (scenarios + USUAL_HAZARD_WEIGHT)
        # A revert brings back all that its merge broke, so others that fell then and stayed down speak against one.
        fell = np.zeros_like(trials)
        fell[start[end == runs] + 1] = (chance * lasting)[end == runs]
        others = (fell.sum(axis=1, keepdims=True) - fell).cumsum(axis=0)
        stayed = (others[end] - others[np.maximum(start - 1, 0)]) * between
        chance = (usual + shared) * factor / (1 + stayed) ** 2
        chance /= chance.sum(axis=0) + unchanged
    dip = (chance * between).sum(axis=0)
    best, run = (chance * between).argmax(axis=0), np.arange(runs)[:, None]
    likely = dip > np.maximum(0.5, CAME_BACK * (chance * lasting).sum(axis=0))
    breaks, support = _repeated_breaks(so_far, steady)
    repeated = support > top + np.log(CAME_BACK * alone)
    return np.where(repeated, breaks, likely & (start[best] <= run) & (run < end[best]))


def _repeated_breaks(so_far: Tally, steady: float) -> tuple[Bools, Floats]:
    """If each run either works or is broken: the broken runs between working ones, and the log odds of that."""
    trials, passes = (np.diff(side, axis=0) for side in so_far)
    broken, working = (passes * np.log(rate) + (trials - passes) * np.log1p(-rate) for rate in (BROKEN, STEADY))
    off, on = broken > working, working > broken
    breaks = (off[1:] & ~off[:-1]).sum(axis=0) + off[0]
    support = np.maximum(broken, working).sum(axis=0) + breaks * np.log(USUAL_HAZARD * REVERTED) + np.log(steady)
    support -= _log_chance(Tally(so_far.trials[-1], so_far.total[-1]), STEADY, steady)
    between = np.logical_or.accumulate(on) & np.logical_or.accumulate(on[::-1])[::-1]
    return off & between, np.where(breaks > 1, support, -np.inf)


def _log_chance(record: Tally, rate: float, share: float) -> Floats:
    """Of a record, if `share` of the scenarios have that `rate` and the others any (by Laplace's approximation)."""
    passes, fails = record.total, record.trials - record.total
    own = (passes + 0.5) / (record.trials + 1)
    free = (passes + 0.5) * np.log(own) + (fails + 0.5) * np.log1p(-own) - np.log((record.trials + 1.5) / 6.28) / 2
    fixed = passes * np.log(rate) + fails * np.log1p(-rate)
    return np.asarray(np.logaddexp(np.log(share) + fixed, np.log1p(-share) + free))


def _suite_dip(level: Floats, noise: Floats) -> slice:
    """Two runs or more that lie clearly under those before, after which main came back. One such run is an outlier."""
    noise = noise + 1e-12
    # No stretch can lie further from the runs before it than all the runs lie from their mean.
    if ((level - level.mean()) ** 2 / noise).sum() < STEP_UP**2:
        return slice(0)
    start, end = _stretches(len(level))
    between = (start > 0) & (end < len(level)) & (end - start > 1)
    if not between.any():
        return slice(0)
    weight, total = (np.append(0, values.cumsum()) for values in (1 / noise, level / noise))
    edges = np.stack([0 * start, start, end, 0 * end + len(level)])[:, between]
    weights = np.diff(weight[edges], axis=0)
    before, inside, after = means = np.diff(total[edges], axis=0) / weights
    fit = (weights * means**2).sum(axis=0)
    # A dip inflates the runs' scatter, and an outlier what the dip leaves unexplained, so the smaller counts.
    unexplained = ((level**2 / noise).sum() - fit) / max(len(level) - 4, 1)
    weights = weights / np.minimum(unexplained, scatter(level) ** 2 / noise.mean()).clip(1)
    fell = (before - inside) / np.sqrt(1 / weights[0] + 1 / weights[1])
    # The log odds that the later runs are at the earlier level, rather than at the dip's.
    back = np.maximum(after - inside, 0) ** 2 / (1 / weights[2] + 1 / weights[1]) / 2
    back -= np.maximum(before - after, 0) ** 2 / (1 / weights[2] + 1 / weights[0]) / 2
    back += np.log(REVERTED / (edges[2] - edges[1]))
    fit[(fell < STEP_UP) | (back < np.log(CAME_BACK))] = -np.inf
    # Its first and last run must be low themselves, or one outlier would take its neighbours with it.
    fit[np.maximum(level[edges[1]], level[edges[2] - 1]) > (before + inside) / 2] = -np.inf
    best = int(fit.argmax())
    return slice(*edges[1:3, best]) if np.isfinite(fit[best]) else slice(0)


@lru_cache(maxsize=64)
def _stretches(runs: int) -> tuple[Ints, Ints]:
    """The first run of each stretch, and the run after its last."""
    edges = np.append(0, np.arange(max(runs - DIP_RUNS, 1), runs + 1))
    start, end = np.triu_indices(len(edges), 1)
    return edges[start], edges[end]
