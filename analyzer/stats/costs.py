"""Whether a cost such as latency rose, as the ratio of the candidate's total to main's over the same scenarios.

The interval is a prediction interval for one more run of main, on the logarithm of that ratio.
"""

from typing import NamedTuple

import numpy as np

from regate.analyzer.stats.distributions import student_975
from regate.analyzer.stats.regime import find_regime
from regate.analyzer.stats.scores import Cells, Scores, ratio
from regate.analyzer.stats.tuning import COST_RUN_EFFECT, COST_RUN_EFFECT_WEIGHT


class CostChange(NamedTuple):
    main: float  # of one trial, averaged over the scenarios
    candidate: float
    low: float  # of candidate / main
    high: float


def compare_costs(history: Scores, candidate: Scores, scenarios: int) -> CostChange | None:
    """The rows hold a cost in place of a score, one per trial. None when there is nothing to compare."""
    if not (len(history.score) and len(candidate.score)):
        return None
    cells = Cells(history, scenarios)
    main = cells.tally(history.score)
    trials = main.trials.sum(axis=0)
    scatter = cells.total(history.score**2).sum(axis=0) - trials * main.scenario_means() ** 2
    variance = np.maximum(ratio(scatter, trials - 1), 0)
    main = main.within(find_regime(main, variance).kept)

    new_trials = np.bincount(candidate.scenario, minlength=scenarios).astype(float)
    both = (new_trials > 0) & (trials > 0)
    means = main.scenario_means() * both
    before = float(means.sum())
    if before <= 0:
        return None
    after = float(ratio(np.bincount(candidate.scenario, candidate.score, scenarios).astype(float), new_trials) @ both)

    expected = main.trials @ means
    runs = np.log(np.maximum(main.total[expected > 0] @ both / expected[expected > 0], 1e-3))
    freedom = len(runs) - 1 + COST_RUN_EFFECT_WEIGHT
    between = (((runs - runs.mean()) ** 2).sum() + COST_RUN_EFFECT_WEIGHT * COST_RUN_EFFECT**2) / freedom
    within = (ratio(variance, new_trials) + ratio(variance, main.trials.sum(axis=0))) @ both / before**2
    reach = float(np.exp(student_975(freedom) * np.sqrt(max(between * (1 + 1 / len(runs)), within))))
    return CostChange(before / both.sum(), after / both.sum(), after / before / reach, after / before * reach)
