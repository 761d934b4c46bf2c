"""The tolerances that calibration chooses among, and which past runs each would stop."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from regate.analyzer.calibration.backtest import STOPS
from regate.analyzer.rules.decide import outcome_under
from regate.analyzer.rules.evidence import Evidence
from regate.analyzer.rules.policy import Policy
from regate.warehouse.runs.columns import Bools, Floats

CHURNS = (0, 0.01, 0.02, 0.03, 0.04, 0.05, 0.06, 0.07, 0.08, 0.09, 0.1, 0.12, 0.14, 0.16, 0.18, 0.21, 0.25, 0.3, 0.4)
MIN_DROPS = (0.02, 0.03, 0.05, 0.08, 0.12)
MOST_SUSPECTS = 2  # evaluators that are tried with a smallest drop of their own


@dataclass(frozen=True)
class Tolerances:
    """Rows run through `CHURNS` for each choice of `min_drops`. The first row is the strictest."""

    policies: list[Policy]
    stopped: Bools  # [policy, run]
    caught: Bools  # [policy, planted regression]

    @property
    def strength(self) -> Floats:
        """By run, how much churn it takes to explain it: 0 for none, and 1 when no churn does."""
        needed = np.array([*CHURNS, CHURNS[-1]])[self.stopped[: len(CHURNS)].sum(axis=0)]
        return np.asarray(needed / CHURNS[-1])


def try_tolerances(base: Policy, runs: Sequence[Evidence], planted: Sequence[Evidence]) -> Tolerances:
    """The smallest drops that `base` has are a maintainer's word on what matters, so none is lowered."""
    strictest = base.model_copy(update={"churn": 0.0})
    everything = [*runs, *planted]
    found = _stopped(strictest, everything, np.ones(len(everything), bool))
    stops = found[: len(runs)]
    evaluators = sorted({name for run in runs for name in run.evaluators})
    left = {name: _stopped(_with_drop(strictest, [name], MIN_DROPS[-1]), runs, stops).sum() for name in evaluators}
    suspects = sorted((name for name in evaluators if left[name] < stops.sum()), key=left.__getitem__)
    groups = [[name] for name in suspects[:MOST_SUSPECTS]] + [evaluators] * (len(evaluators) > 1)
    policies, rows = [], []
    for policy in [strictest, *(_with_drop(strictest, group, drop) for drop in MIN_DROPS for group in groups)]:
        stopped = found
        for churn in CHURNS:
            policies.append(policy.model_copy(update={"churn": float(churn)}))
            rows.append(stopped := _stopped(policies[-1], everything, stopped))
    return Tolerances(policies, *np.hsplit(np.array(rows), [len(runs)]))


def _stopped(policy: Policy, runs: Sequence[Evidence], among: Bools) -> Bools:
    """What a stricter policy passed is not tried again."""
    stopped = np.zeros(len(runs), bool)
    stopped[among] = [outcome_under(runs[i], policy) in STOPS for i in np.flatnonzero(among).tolist()]
    return stopped


def _with_drop(policy: Policy, evaluators: Sequence[str], drop: float) -> Policy:
    drops = {name: max(drop, policy.min_drops.get(name, 0)) for name in evaluators}
    return policy.model_copy(update={"min_drops": policy.min_drops | drops})
