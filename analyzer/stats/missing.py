"""Whether a candidate loses scores that main does not. An answer can be so wrong that its evaluator raises.

Two exact binomial tests: of each scenario against what main and the others lose, and of each evaluator's total.
"""

from typing import NamedTuple

import numpy as np

from regate.analyzer.stats.distributions import binomial_tail
from regate.analyzer.stats.scores import ratio
from regate.analyzer.stats.tuning import LOSS_ALARMS, LOSS_DOUBT, SCATTERED
from regate.warehouse.runs.columns import Bools, Floats


class Losses(NamedTuple):
    """Trials by [scenario, evaluator], without those that an outage took."""

    lost: Floats
    tried: Floats

    def rate(self) -> Floats:
        return ratio(self.lost, self.tried)

    def cautious_rate(self) -> Floats:
        """One standard error higher."""
        return ratio(self.lost + np.sqrt(self.lost), self.tried)

    def by_evaluator(self) -> "Losses":
        return Losses(self.lost.sum(axis=0), self.tried.sum(axis=0))


class Excess(NamedTuple):
    """By [scenario, evaluator]."""

    sure: Bools
    in_doubt: Bools


def find_excess(candidate: Losses, main: Losses, newest: Losses) -> Excess:
    """`newest` is main's last run: a change is not blamed for what main has just begun to lose."""
    on_main, now = main.by_evaluator(), candidate.by_evaluator()
    own = np.maximum(main.cautious_rate(), newest.rate() * (newest.lost > 1))
    elsewhere = ratio(now.lost - candidate.lost, now.tried - candidate.tried)
    usual = np.maximum(np.maximum(own, elsewhere), (on_main.lost + 0.5) / (on_main.tried + now.tried + 1))
    losing = (candidate.lost > 0) & (on_main.tried > 0)

    chance = np.ones(losing.shape)
    for s, e in np.argwhere(losing).tolist():
        chance[s, e] = binomial_tail(int(candidate.lost[s, e]), int(candidate.tried[s, e]), float(usual[s, e]))
    sure = (candidate.lost > 1) & (chance * np.count_nonzero(candidate.tried) <= LOSS_ALARMS)

    expected = ratio((np.maximum(main.rate(), own * (newest.lost > 1)) * candidate.tried).sum(axis=0), now.tried)
    allowed = np.max([expected, on_main.cautious_rate(), newest.by_evaluator().rate()], axis=0).clip(SCATTERED)
    for e in np.flatnonzero(losing.any(axis=0) & ~sure.any(axis=0)).tolist():
        if binomial_tail(int(now.lost[e]), int(now.tried[e]), float(allowed[e])) * len(allowed) <= LOSS_ALARMS:
            sure[:, e] = losing[:, e]
    return Excess(sure, (chance <= LOSS_DOUBT) & ~sure)
