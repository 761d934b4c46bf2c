"""The tolerances that calibration chooses among, and which past runs each would stop."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from regate.analyzer.rules.decide import thresholds_for
from regate.analyzer.rules.evidence import Evidence
from regate.analyzer.rules.policy import Policy
from regate.analyzer.stats.decision import weigh_up
from regate.warehouse.runs.columns import Bools, Floats, Ints

CHURNS = (*(points / 100 for points in range(21)), 0.22, 0.25, 0.3, 0.4)
MIN_DROPS = (0.02, 0.03, 0.05, 0.08, 0.12)
MOST_SUSPECTS = 2  # evaluators that are tried with a smallest drop of their own


@dataclass(frozen=True)
class Tolerances:
    """Choices of `min_drops`, the strictest first. A run's level under one counts the `CHURNS` that stop it."""

    choices: list[Policy]
    levels: Ints  # [choice, run]

    def policy(self, place: int) -> Policy:
        """`place` is a row of `stopped`."""
        choice, churn = divmod(place, len(CHURNS))
        return self.choices[choice].model_copy(update={"churn": CHURNS[churn]})

    @cached_property
    def stopped(self) -> Bools:
        """By [tolerance, run]. Rows run through `CHURNS` for each choice."""
        return _stopped(self.levels)

    def stopped_of(self, others: Sequence[Evidence]) -> Bools:
        return _stopped(_all_levels(self.choices, others, _levels(self.choices[0], others)))

    @cached_property
    def strength(self) -> Floats:
        """By run, how much churn it takes to explain it: 0 for none, and 1 when no churn does."""
        return np.asarray(np.array([*CHURNS, CHURNS[-1]])[self.levels[0]] / CHURNS[-1])


def try_tolerances(base: Policy, runs: Sequence[Evidence]) -> Tolerances:
    """The smallest drops that `base` has are a maintainer's word on what matters, so none is lowered."""
    strictest = base.model_copy(update={"churn": 0.0})
    levels = _levels(strictest, runs)
    evaluators, stops = sorted({name for run in runs for name in run.evaluators}), np.minimum(levels, 1)
    left = {name: _levels(_with_drop(strictest, [name], MIN_DROPS[-1]), runs, stops).sum() for name in evaluators}
    suspects = sorted((name for name in evaluators if left[name] < stops.sum()), key=left.__getitem__)
    groups = [[name] for name in suspects[:MOST_SUSPECTS]] + [evaluators] * (len(evaluators) > 1)
    choices = [strictest, *(_with_drop(strictest, group, drop) for group in groups for drop in MIN_DROPS)]
    return Tolerances(choices, _all_levels(choices, runs, levels))


def _stopped(levels: Ints) -> Bools:
    return np.vstack([row > np.arange(len(CHURNS))[:, None] for row in levels])


def _all_levels(choices: list[Policy], runs: Sequence[Evidence], strictest: Ints) -> Ints:
    """After the strictest, the choices run through `MIN_DROPS` for each group of evaluators."""
    rows = [strictest]
    for place, policy in enumerate(choices[1:]):
        rows.append(_levels(policy, runs, rows[-1] if place % len(MIN_DROPS) else strictest))
    return np.array(rows)


def _levels(policy: Policy, runs: Sequence[Evidence], stricter: Ints | None = None) -> Ints:
    """More tolerance never stops more. So a level is at most that under a `stricter` policy, and usually the same."""

    def level(run: Evidence, most: int) -> int:
        thresholds = thresholds_for(run.evaluators, policy)

        def passes(churn: float) -> bool:
            return not weigh_up(run.statistics, replace(thresholds, churn=churn)).stops

        if stricter is not None and not passes(CHURNS[most - 1]):
            return most
        return 0 if passes(0) else bisect_left(CHURNS, True, 1, most, key=passes)

    bounds = [len(CHURNS)] * len(runs) if stricter is None else stricter.tolist()
    return np.array([most and level(run, most) for run, most in zip(runs, bounds, strict=True)], np.intp)


def _with_drop(policy: Policy, evaluators: Sequence[str], drop: float) -> Policy:
    drops = {name: max(drop, policy.min_drops.get(name, 0)) for name in evaluators}
    return policy.model_copy(update={"min_drops": policy.min_drops | drops})
