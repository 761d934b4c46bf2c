"""Weigh a drop in a graded evaluator's mean, too small in any one trial to count as a fail.

Scenarios are weighted by their precision, and scores are winsorised from below, so that
one crashed trial cannot pass for a drop in every scenario.
"""

from typing import NamedTuple

import numpy as np

from regate.analyzer.stats.correlation import design_effect
from regate.analyzer.stats.graded import Spread
from regate.analyzer.stats.kinds import GRADED, GRADED_KINDS, TOLERANCES, Reading, add_factors, blank_reading
from regate.analyzer.stats.regime import Regime
from regate.analyzer.stats.run_effects import RunEffect, forecast
from regate.analyzer.stats.scores import Cells, Scores, ratio
from regate.analyzer.stats.tuning import (
    FULL_MARKS,
    GRADED_SHARE,
    LEAST_SD,
    MOST_WEIGHT,
    SD_PER_LOG_ODDS,
    SUITE_WEIGHT,
    WINSOR,
)
from regate.warehouse.runs.columns import Bools, Floats

_DROPS = np.array([kind.drop for kind in GRADED_KINDS])
LOG_WEIGHTS = np.log([GRADED_SHARE * kind.weight for kind in GRADED_KINDS])


class MeanBaseline(NamedTuple):
    floors: Floats  # per scenario: a lower score is raised to this
    means: Floats
    trials: Floats  # as independent ones
    weights: Floats
    variance: float  # of a trial of weight 1
    skew: float  # of its shortfall
    freedom: float
    correlation: float
    run_effect: RunEffect  # in score


def fit_means(
    rows: Scores,
    cells: Cells,
    usual: Floats,
    spread: Spread,
    regime: Regime,
    unchanged: Bools,
    correlation: float,
    simulations: int,
) -> MeanBaseline:
    """`unchanged` says which [run, scenario] come after the scenario's last change."""
    floors = usual - WINSOR * np.sqrt(spread.suite)
    raised = np.maximum(rows.score, floors[rows.scenario])
    history, kept = cells.tally(raised).within(unchanged), regime.kept & unchanged
    trials, total, squares = (values * kept for values in (*history, cells.total(raised**2)))
    # A lucky streak near the ceiling looks both high and precise. Weighting each run by the variance of the other
    # runs keeps that luck out of the baseline (a jackknife).
    others = trials.sum(axis=0) - trials
    their_mean = ratio(total.sum(axis=0) - total, others)
    their_scatter = squares.sum(axis=0) - squares - others * their_mean**2
    weights = (np.maximum(others - 1, 0) + SUITE_WEIGHT) / (their_scatter / spread.suite + SUITE_WEIGHT)
    weights = np.minimum(weights, MOST_WEIGHT)
    weight, known = (weights * trials).sum(axis=0), trials.sum(axis=0)
    means = (weights * total).sum(axis=0) / weight

    variance = spread.suite
    if (others * trials).any():
        misses = (squares - 2 * total * their_mean + trials * their_mean**2) * others / (others + 1)
        variance = max(float((weights**2 * misses).sum() / (weights * trials * (others > 0)).sum()), LEAST_SD**2)

    shortfall = means[rows.scenario] - raised
    skew = float((shortfall * shortfall) @ shortfall / len(raised) / spread.suite**1.5)

    unit = SD_PER_LOG_ODDS * np.sqrt(spread.suite)
    runs = regime.varying & history.runs_with_trials()
    size = (weights * history.trials)[runs].sum(axis=1)
    effect = design_effect(history.trials, correlation)
    noise = variance * (weights * history.trials * effect)[runs].sum(axis=1) / size**2
    level = (weights * (history.total - history.trials * means))[runs].sum(axis=1) / size
    shift = forecast(level / unit, noise / unit**2, 1 / float((1 / noise).sum()) / unit**2, simulations)
    run_effect = shift._replace(mean=shift.mean * unit, variance=shift.variance * unit**2, draws=shift.draws * unit)
    worth, freedom = (trials / effect).sum(axis=0), max(spread.freedom, 3)
    return MeanBaseline(floors, means, worth, weight / known, variance, skew, freedom, correlation, run_effect)


def weigh_means(main: MeanBaseline, trials: Floats, total: Floats, gradedness: float, stream: int) -> Reading:
    """`total` sums the candidate's scores after raising them to the floors."""
    effect = design_effect(trials, main.correlation)
    worth = trials / effect
    weight = main.weights * worth * main.trials / (worth + main.trials)
    size, run_effect = max(float(weight.sum()), 1e-12), main.run_effect
    fall = float(weight @ (main.means - ratio(total, trials))) / size + run_effect.mean
    noise = main.variance / size
    variance = noise + run_effect.variance

    # Where main's scores are nearly all 0 or 1, a drop that would still earn full marks is as good as none.
    prior, excused = LOG_WEIGHTS + np.log(gradedness), (1 - gradedness) * (1 - FULL_MARKS)
    churn, min_drop = np.array(TOLERANCES).T[..., None]
    churned = variance + churn**2 * float(weight @ weight) / size**2
    factors = _DROPS * (fall - excused - min_drop - _DROPS / 2) / churned + prior
    rng = np.random.default_rng([2, stream])
    shape = 4 * max(size, 1) / np.clip(main.skew, 0.01, WINSOR) ** 2  # of a gamma distribution with the mean's skew
    chance = (rng.gamma(shape, size=len(run_effect.draws)) - shape) / np.sqrt(shape)
    chance /= np.sqrt(rng.chisquare(main.freedom, len(chance)) / main.freedom)
    falls = np.sqrt(noise) * chance - (run_effect.draws - run_effect.mean)
    simulations = _DROPS * (falls[:, None] - excused - _DROPS / 2) / variance + prior
    information = np.outer(_DROPS**2 / (8 * main.variance), main.weights * main.trials / (main.trials + worth))
    reading = blank_reading(add_factors(simulations.T), len(trials))
    reading.factors[:, GRADED], reading.information[GRADED] = factors, information * (noise / variance / effect) ** 2
    return reading
