"""A graded score as pass or fail: a trial fails if it scores far below its scenario's usual score.

Scenario variances are moderated towards the suite's.
"""

from typing import NamedTuple

import numpy as np

from regate.analyzer.stats.scores import Tally, from_each_run_on, ratio
from regate.analyzer.stats.tuning import FAR, LEAST_FAR, LEAST_SD, SUITE_WEIGHT, UNKNOWN_SD
from regate.warehouse.runs.columns import Floats


class Spread(NamedTuple):
    """The variance of one trial."""

    scenarios: Floats
    suite: float
    freedom: float


class Marks(NamedTuple):
    """Per scenario: a trial passes if it scores above the mark.

    A low trial of main's has itself pulled the usual score down and the variance up. Its mark is the one that the other
    trials would have set, or else a short history would look steadier than the next run can be.
    """

    new: Floats
    own: Floats


def fit_spread(history: Tally, squares: Floats) -> Spread:
    """From differences within runs and between neighbouring runs, which a change on main barely touches."""
    means = ratio(history.total, history.trials)
    pairs = ratio(history.trials[1:] * history.trials[:-1], history.trials[1:] + history.trials[:-1])
    scatter = (squares - history.total * means).sum(axis=0) + (pairs * np.diff(means, axis=0) ** 2).sum(axis=0)
    freedom = np.maximum(history.trials - 1, 0).sum(axis=0) + (pairs > 0).sum(axis=0)
    if freedom.any():
        suite = max(float(scatter.sum() / freedom.sum()), LEAST_SD**2)
    else:  # all the scatter between scenarios may be noise
        suite = max(float(means[history.trials > 0].var()), UNKNOWN_SD**2)
    return Spread((scatter + SUITE_WEIGHT * suite) / (freedom + SUITE_WEIGHT), suite, max(float(freedom.sum()), 2))


def usual_scores(history: Tally, spread: Spread) -> Floats:
    """Each scenario's mean, moved as far as its latest runs demand."""
    trials = from_each_run_on(history.trials)
    means = ratio(from_each_run_on(history.total), trials)
    margin = np.where(trials > 0, 3 * np.sqrt(ratio(spread.scenarios, trials)), np.inf)
    return np.asarray(np.clip(means[0], (means - margin).max(axis=0), (means + margin).min(axis=0)))


def lapse_marks(history: Tally, usual: Floats, spread: Spread) -> list[Marks]:
    """Two sets: one just outside the scenario's usual range, and one at half its usual score.

    The first sees a modest drop in a precise score. The second sees a collapse where small slips are common.
    """
    trials = history.trials.sum(axis=0)
    far = FAR * np.sqrt(spread.scenarios * (1 + 1 / trials))
    own_far = FAR * np.sqrt(spread.scenarios / (1 + FAR**2 / (trials - 1 + SUITE_WEIGHT)) * (1 - 1 / trials))
    half = Marks(usual / 2, usual * trials / (2 * trials - 1))
    near = Marks(
        np.maximum(usual - np.maximum(far, LEAST_FAR), half.new),
        np.maximum(usual - np.maximum(own_far, LEAST_FAR * (1 - 1 / trials)), half.own),
    )
    # A single trial says nothing of what is usual, so its marks are fixed.
    return [
        Marks._make(np.where(trials > 1, each, fixed).round(9) for each in marks)
        for marks, fixed in ((near, 0.5), (half, 0.25))
    ]
