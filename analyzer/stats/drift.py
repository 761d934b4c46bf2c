"""Where main itself got worse: an evaluator's mean over the suite, or one scenario that the mean would hide.

A scenario's step is tested by its generalised likelihood ratio (Hinkley and Hinkley 1970), against a bar that allows
for every scenario and run having been tried (Bonferroni).
"""

from typing import NamedTuple

import numpy as np

from regate.analyzer.stats.correlation import fit_correlation, independent_trials
from regate.analyzer.stats.graded import fit_spread
from regate.analyzer.stats.scores import Cells, Scores, Tally, from_each_run_on, ratio
from regate.analyzer.stats.trend import Trend, find_trend
from regate.warehouse.runs.columns import Floats

SUITE_SHARE = 0.6  # of the false alarms goes to the means, and the rest to single scenarios
LEAST_DISPERSION = 0.25  # a graded trial counts for at most four that pass or fail
LATEST_RUNS = 3  # which show whether a scenario is still down


class ScenarioFall(NamedTuple):
    scenario: int
    previous: int  # the last run at the old level
    first: int
    before: float
    after: float
    current: bool  # it has not recovered


class Drift(NamedTuple):
    trend: Trend
    falls: list[ScenarioFall]  # the surest first


def find_drift(history: Scores, scenarios: int, false_alarms: float) -> Drift:
    """`history` holds one evaluator's rows, and at least one."""
    cells = Cells(history, scenarios)
    scores, squares = cells.tally(history.score), cells.total(history.score**2)
    variance = fit_spread(scores, squares).scenarios

    # Each scenario is held against its own mean, so that adding a hard one is not taken for a fall.
    ran, usual = scores.trials > 0, scores.scenario_means()
    count = np.where(ran.any(axis=1), ran.sum(axis=1), np.nan)
    level = ((ratio(scores.total, scores.trials) - usual) * ran).sum(axis=1) / count + usual[ran[-1]].mean()
    noise = np.sqrt(ratio(variance, scores.trials).sum(axis=1)) / count
    trend = find_trend(level, noise, false_alarms * SUITE_SHARE)

    scores = scores.within(~np.isin(np.arange(len(level)), trend.outliers)[:, None])
    graded = ((history.score > 0) & (history.score < 1)).any()
    dispersion = np.clip(ratio(variance, usual * (1 - usual)), LEAST_DISPERSION, 1) if graded else np.ones(scenarios)
    return Drift(trend, _scenario_falls(scores, squares, dispersion, false_alarms * (1 - SUITE_SHARE)))


def _scenario_falls(scores: Tally, squares: Floats, dispersion: Floats, false_alarms: float) -> list[ScenarioFall]:
    worth = independent_trials(scores, fit_correlation(scores, squares))
    trials, total = from_each_run_on(worth.trials), from_each_run_on(worth.total)
    before, after = ratio(total[0] - total, trials[0] - trials), ratio(total, trials)
    fit = trials * _log_likelihood(after) + (trials[0] - trials) * _log_likelihood(before)
    gain = (fit - fit[0]) / dispersion * ((after < before) & (scores.trials > 0))
    sureness = gain.max(axis=0)
    fallen = np.flatnonzero(sureness > np.log(np.count_nonzero(scores.trials) / false_alarms))

    falls = []
    for s in fallen[np.argsort(-sureness[fallen], kind="stable")].tolist():
        first, runs = int(gain[:, s].argmax()), np.flatnonzero(scores.trials[:, s])
        latest = runs[runs >= first][-LATEST_RUNS:]
        now = scores.total[latest, s].sum() / scores.trials[latest, s].sum()
        was, became = float(before[first, s]), float(after[first, s])
        current = bool(now < was - (was - became) / 3)
        falls.append(ScenarioFall(s, int(runs[runs < first][-1]), first, was, became, current))
    return falls


def _log_likelihood(rate: Floats) -> Floats:
    """Of one trial, at the rate that fits best."""
    rate = np.clip(rate, 1e-12, 1 - 1e-12)
    return np.asarray(rate * np.log(rate) + (1 - rate) * np.log(1 - rate))
