"""The second step of a verdict: hold the evidence against a policy's thresholds.

The p-value is a Monte Carlo one: the share of simulated runs of unchanged code
whose total Bayes factor is at least the candidate's.
"""

from bisect import bisect_right
from dataclasses import dataclass
from math import exp, log
from typing import Literal, NamedTuple

import numpy as np

from regate.analyzer.stats.evidence import StatisticalEvidence
from regate.analyzer.stats.kinds import BY_MIN_DROP, CHURNS, KINDS, MIN_DROPS, NEVER, Reach
from regate.analyzer.stats.moves import clear_moves, gained_as_much
from regate.analyzer.stats.tuning import (
    BROAD_SHARE,
    FAIL_FACTOR,
    FAIL_SHARE,
    FEW_BROKEN,
    LIKELY,
    SECOND_LOOK,
    SUSPECT,
    VISIBLE_DROP,
)
from regate.warehouse.runs.columns import Bools, Floats

Outcome = Literal["pass", "review", "fail"]

TIE = 1e-3  # simulations are added up in single precision

_TOWARDS_A_FAIL = np.log([BROAD_SHARE if kind.reach == "all" else 1 for kind in KINDS])


@dataclass(frozen=True)
class Thresholds:
    false_stops: float = 0.05  # the share of harmless changes that may be stopped
    grey_zone: float = 0.8  # the share of those stops that is `review` rather than `fail`
    min_drop: tuple[float, ...] = ()  # per evaluator, the smallest drop that matters; empty means any
    churn: float = 0.0  # how far harmless changes move a scenario, as a standard deviation


@dataclass(frozen=True)
class Decision:
    outcome: Outcome
    p_value: float
    evaluators: tuple[int, ...] = ()  # those that got worse, the clearest first
    kind: Reach | None = None
    trade_off: bool = False  # it clearly gained as much as it lost, so the outcome is at worst `review`
    culprits: tuple[int, ...] = ()  # scenarios, the likeliest first
    likely: int = 0  # how many of the first culprits a re-run would probably name again
    clear: bool = False  # the evidence is past the grey zone


class Significance(NamedTuple):
    factors: Floats  # [evaluator, kind], against harmless changes as the policy describes them
    total: float
    p_value: float
    stops: bool
    clear: bool


def weigh_up(evidence: StatisticalEvidence, thresholds: Thresholds) -> Significance:
    factors = _tolerant_factors(evidence, thresholds)
    total = _total(factors)
    p_value = _p_value(evidence.simulations, total) if evidence.compared else 1.0
    stops = _stops(evidence, p_value, thresholds)
    clear = stops and _is_clear(evidence, factors, thresholds.false_stops * (1 - thresholds.grey_zone))
    return Significance(factors, total, p_value, stops, clear)


def judge(evidence: StatisticalEvidence, thresholds: Thresholds) -> Decision:
    factors, _, p_value, stops, clear = weigh_up(evidence, thresholds)
    if not stops:
        return Decision("pass", p_value)
    alone = np.logaddexp.reduce(factors, axis=1).tolist()
    order = sorted((e for e, overall in enumerate(evidence.overall) if overall), key=lambda e: -alone[e])
    worse = order[:1] + [e for e in order[1:] if _stops(evidence, _p_value(evidence.simulations, alone[e]), thresholds)]
    culprits, likely = _culprits(evidence, worse)
    kind = _reach(evidence, worse[0], KINDS[int(factors[worse[0]].argmax())].reach, culprits[:likely])
    culprits = culprits[:likely] if kind == "one" else culprits
    trade_off = _is_trade_off(evidence, worse, culprits[:likely], kind)
    outcome: Outcome = "fail" if clear and not trade_off else "review"
    return Decision(outcome, p_value, tuple(worse), kind, trade_off, culprits, likely, clear)


def judge_outcome(evidence: StatisticalEvidence, thresholds: Thresholds) -> Outcome:
    """The outcome of `judge`, sooner: the culprits matter only if this could be a trade-off."""
    standing = weigh_up(evidence, thresholds)
    if standing.clear and (
        any(overall and overall.low > 0 for overall in evidence.overall) or clear_moves(evidence.changes).gained.any()
    ):
        return judge(evidence, thresholds).outcome
    return "fail" if standing.clear else "review" if standing.stops else "pass"


def would_notice(evidence: StatisticalEvidence, thresholds: Thresholds) -> Bools:
    """Per scenario, whether failing all its trials would by itself have stopped this run, with no churn allowed for."""
    bar = evidence.simulations[-max(int(thresholds.false_stops * len(evidence.simulations)), 1)]
    return np.asarray(evidence.if_broken.sum(axis=0) > exp(min(bar, 700)))


def _tolerant_factors(evidence: StatisticalEvidence, thresholds: Thresholds) -> Floats:
    factors = evidence.factors[:, 0]
    if thresholds.churn:
        factors = _between(evidence.factors.swapaxes(0, 1), CHURNS, thresholds.churn)
    if any(thresholds.min_drop):
        factors = factors.copy()
        by_drop = evidence.factors[:, BY_MIN_DROP]
        for e, drop in enumerate(thresholds.min_drop):
            matters = evidence.worst_drops[e] >= drop
            factors[e] = np.minimum(factors[e], _between(by_drop[e], MIN_DROPS, drop)) if matters else NEVER
    return factors


def _total(factors: Floats) -> float:
    return float(np.logaddexp.reduce(factors.ravel(), initial=NEVER))


def _between(values: Floats, grid: tuple[float, ...], at: float) -> Floats:
    """Interpolate along the first axis."""
    upper = min(bisect_right(grid, at), len(grid) - 1)
    part = min((at - grid[upper - 1]) / (grid[upper] - grid[upper - 1]), 1)
    return np.asarray(values[upper - 1] * (1 - part) + values[upper] * part)


def _p_value(simulations: Floats, total: float) -> float:
    as_bad = len(simulations) - int(simulations.searchsorted(total - TIE))
    simulated = (as_bad + 1) / (len(simulations) + 1)
    # Past the worst simulation only the model speaks. Under it a Bayes factor has mean 1, so unchanged code reaches B
    # with a chance of at most 1 / B (Markov's inequality).
    return simulated if as_bad else min(simulated, exp(-max(total, 0)))


def _stops(evidence: StatisticalEvidence, p_value: float, thresholds: Thresholds) -> bool:
    return p_value <= thresholds.false_stops * (1 + SECOND_LOOK * _cleared(evidence, thresholds))


def _cleared(evidence: StatisticalEvidence, thresholds: Thresholds) -> float:
    """From 0 to 1: further trials clear a run of its own bad luck, but not of a bad day, a lucky history or churn."""
    if not evidence.followed_up or thresholds.churn:
        return 0.0
    return min((overall.trial_noise for overall in evidence.overall if overall), default=0.0) ** 2


def _is_clear(evidence: StatisticalEvidence, factors: Floats, budget: float) -> bool:
    """Few simulations lie so far out, so a Bayes factor that meets the budget by itself needs less from them."""
    if budget <= 0:
        return False
    total = _total(factors + _TOWARDS_A_FAIL)
    allowed = 2 * budget if total >= -log(budget) else FAIL_SHARE * budget
    return _p_value(evidence.simulations, total) <= allowed and total >= log(FAIL_FACTOR / budget)


def _culprits(evidence: StatisticalEvidence, worse: list[int]) -> tuple[tuple[int, ...], int]:
    """The scenarios that look worse, the likeliest first, and how many of them are likely to be so in a re-run too."""
    odds = evidence.suspects[worse].mean(axis=1).max(axis=0)
    changes = evidence.changes
    drop = np.fmax.reduce(changes.main[:, worse] - changes.candidate[:, worse], axis=1, initial=0)
    fell = np.flatnonzero(drop > 0)
    if not len(fell):
        return (), 0
    fell = fell[np.lexsort((-drop[fell], -np.log(odds[fell] + 1e-300).round(6)))]
    odds = odds[fell] * len(drop)  # now likelihood ratios, give or take how steady each scenario was
    suspects = odds >= min(odds[0] / 3, SUSPECT)
    likely = odds >= min(odds[0] / 3, len(drop) * LIKELY / suspects.sum())
    return tuple(fell[suspects].tolist()), int((likely & suspects).sum())


def _reach(evidence: StatisticalEvidence, evaluator: int, likeliest: Reach, culprits: tuple[int, ...]) -> Reach:
    """Whichever kind fits best, the culprits are blamed if the mean hardly moved, or if their collapse explains it."""
    main, candidate = evidence.changes.main[:, evaluator], evidence.changes.candidate[:, evaluator]
    theirs = sum(float(main[s] - candidate[s]) for s in culprits if candidate[s] <= main[s] / 2)
    broad = np.nanmean(main - candidate) >= VISIBLE_DROP and theirs < 0.7 * float(np.nansum(main - candidate))
    if not culprits or (likeliest == "all" and broad):
        return "all"
    return "one" if len(culprits) == 1 else "several"


def _is_trade_off(evidence: StatisticalEvidence, worse: list[int], blamed: tuple[int, ...], kind: Reach) -> bool:
    """Each evaluator that lost some scenarios must itself have gained: overall, or as much in other scenarios."""
    moves = clear_moves(evidence.changes)

    def is_made_up_for(e: int) -> bool:
        if not (overall := evidence.overall[e]):
            return False
        if overall.low > 0 and len(blamed) <= max(3, FEW_BROKEN * overall.scenarios):
            return True
        return kind != "all" and overall.high >= 0 and gained_as_much(moves, e, blamed)

    return all(map(is_made_up_for, worse))
