"""Whether a scenario's trials within one run are more alike than its trials in different runs.

That is an intraclass correlation. A run's own noise is measured by the product of
its differences from all the runs before it and from all those after, to which one lasting change on main adds nothing.
"""

import numpy as np

from regate.analyzer.stats.scores import Tally, from_each_run_on, ratio, usual_lapse
from regate.analyzer.stats.tuning import CORRELATION_QUANTILE, CORRELATIONS
from regate.warehouse.runs.columns import Floats

LEVELS = np.array(list(CORRELATIONS))


def fit_correlation(scores: Tally, squares: Floats) -> float:
    """The correlation, as one of a few levels for which tables are kept. `squares` sums the squared scores."""
    trials, rate = scores.trials, ratio(scores.total, scores.trials)
    later_trials, later_total = map(from_each_run_on, scores)
    trials_before, total_before = later_trials[0] - later_trials, later_total[0] - later_total
    trials_after, total_after = later_trials - trials, later_total - scores.total
    usable = (trials_before > 0) & (trials > 1) & (trials_after > 0)
    within = usable * ratio(ratio(squares, trials) - rate**2, trials - 1)
    between = usable * (rate - ratio(total_before, trials_before)) * (rate - ratio(total_after, trials_after))
    excess = (between - within).sum(axis=0)
    # Its posterior, with the error taken over scenarios so that one scenario's bad run is not enough.
    spread = excess.sum() + (within * trials).sum()
    weights = np.array(list(CORRELATIONS.values()))
    if spread > 1e-9:
        lapse = usual_lapse(within * trials**2)  # 1 for a run in which one trial failed
        error = (excess @ excess + lapse**2) / spread**2 + (LEVELS / 5) ** 2 + 1e-12
        weights = weights * np.exp(-((excess.sum() / spread - LEVELS) ** 2) / (2 * error)) / np.sqrt(error) + 1e-300
    return float(LEVELS[weights.cumsum().searchsorted(CORRELATION_QUANTILE * weights.sum())])


def cautious(correlation: float) -> float:
    """The next level up."""
    return float(LEVELS[min(int(LEVELS.searchsorted(correlation)) + 1, len(LEVELS) - 1)])


def design_effect(trials: Floats, correlation: float) -> Floats:
    """How many of a run's trials are worth one independent trial."""
    return np.asarray(1 + np.maximum(trials - 1, 0) * correlation)


def independent_trials(passes: Tally, correlation: float) -> Tally:
    if not correlation:
        return passes
    effect = design_effect(passes.trials, correlation)
    return Tally(passes.trials / effect, passes.total / effect)
