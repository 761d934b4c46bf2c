"""Each scenario's pass rate on main today, as a posterior over a grid of rates.

A scenario may have changed once in the history, as in a product partition model, and then
only its later runs count. How many scenarios changed at each run is learnt by EM, because one merge often moves many.

Many shapes of suite are weighed against the records, and their average is
refined by EM. What the records leave open about the shape is a doubt that all scenarios share.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from regate.analyzer.stats.distributions import beta_cdf
from regate.analyzer.stats.scores import Tally, from_each_run_on
from regate.analyzer.stats.tuning import (
    CEILINGS,
    HIGH_SHAPES,
    LOW_SHAPES,
    MOST_SCENARIOS,
    SHAPE_WEIGHT,
    STEADY_SHARES,
    THIN_RECORDS,
    USUAL_HAZARD,
    USUAL_HAZARD_WEIGHT,
)
from regate.warehouse.runs.columns import Floats, Ints

UNLIKELY = 0.005  # a change less probable than this is left out of the posterior
MOST_TRIALS = 600  # of one scenario: more would underflow, and the grid could not use them

_RARE = np.array([0.0003, 0.0015, 0.004, 0.009, 0.018, 0.032, 0.055, 0.085, 0.125, 0.175, 0.23, 0.29, 0.36, 0.43])
RATES = np.concatenate([_RARE, [0.5], 1 - _RARE[::-1]])
_FLAT = np.gradient(RATES) / np.gradient(RATES).sum()


class Rates(NamedTuple):
    posterior: Floats  # [scenario, rate]
    shared_doubt: Floats  # per scenario: see SuitePrior
    since: Ints  # per scenario, the run from which it has been as it is now


def fit_rates(history: Tally, anything: float = 0.0) -> Rates:
    """Every scenario has a trial, and totals count passes. `anything` is the share of the prior that is kept flat."""
    trials, total = from_each_run_on(history.trials), from_each_run_on(history.total)
    scale = np.minimum(1, MOST_TRIALS / trials[0])
    passes, fails = np.rint(total * scale).astype(np.intp), np.rint((trials - total) * scale).astype(np.intp)
    if_passed = RATES ** np.arange(passes.max() + 1)[:, None]
    if_failed = (1 - RATES) ** np.arange(fails.max() + 1)[:, None]

    _, first, record, counts = np.unique_all(passes[0] * (MOST_TRIALS + 1) + fails[0])
    prior, shared_doubt = fit_suite_prior(
        if_passed[passes[0, first]] * if_failed[fails[0, first]], counts.astype(float)
    )
    anything += THIN_RECORDS * (1 - anything) / max(float(np.median(trials[0])), 1) ** 3
    prior = (1 - anything) * prior + anything * _FLAT
    chance = (if_passed * prior) @ if_failed.T  # of a record, by its numbers of passes and fails
    place = passes * chance.shape[1] + fails
    after = chance.take(place)
    start = _starts(chance.take(place[0] - place) * after / after[0])

    least = min(UNLIKELY, 0.5 / len(start))
    scenario, run = np.nonzero(least < start.T)
    parts = if_passed.take(passes[run, scenario], axis=0) * if_failed.take(fails[run, scenario], axis=0)
    parts *= (start[run, scenario] / after[run, scenario])[:, None]
    posterior = np.add.reduceat(parts, np.flatnonzero(np.diff(scenario, prepend=-1))) * prior
    start[0] = np.where(start[0] < 0.5, 0, 1)
    return Rates(posterior / posterior.sum(axis=1, keepdims=True), shared_doubt[record], start.argmax(axis=0))


def _starts(factor: Floats) -> Floats:
    """The chance [run, scenario] that the present rate began at that run, from the Bayes factors for a change there."""
    runs, scenarios = factor.shape
    usual = np.full(runs, min(USUAL_HAZARD, 0.2 / runs))
    usual[0] = 1 - usual[1:].sum()
    hazard = usual
    for _ in range(5):
        changed = hazard * (factor @ (1 / (hazard @ factor)))
        hazard = (changed + USUAL_HAZARD_WEIGHT * usual) / (scenarios + USUAL_HAZARD_WEIGHT)
    return np.asarray(hazard[:, None] * factor / (hazard @ factor))


def _shapes() -> tuple[Floats, Floats]:
    edges = np.minimum(np.concatenate([[0], (RATES[1:] + RATES[:-1]) / 2, [1]]) / np.array(list(CEILINGS))[:, None], 1)
    betas = [beta_cdf(low, high, edges) for low, high in product(LOW_SHAPES, HIGH_SHAPES)]
    masses = np.diff(
        np.vstack([(1 - steady) * beta + steady * (edges == 1) for beta in betas for steady in STEADY_SHARES])
    )
    weights = np.prod(
        list(product(*(each.values() for each in (LOW_SHAPES, HIGH_SHAPES, STEADY_SHARES, CEILINGS)))), axis=1
    )
    return 0.99 * masses + 0.01 / len(RATES), np.log(weights)


_SHAPES, _LOG_WEIGHTS = _shapes()


class SuitePrior(NamedTuple):
    masses: Floats  # per rate
    shared_doubt: Floats  # per record: how far its pass rate moves with one standard deviation of the shape


def fit_suite_prior(likelihood: Floats, counts: Floats) -> SuitePrior:
    """`likelihood` is [distinct record, rate], and `counts` says how many scenarios have each record."""
    scenarios = float(counts.sum())
    chance = likelihood @ _SHAPES.T
    log_weights = _LOG_WEIGHTS + min(1, MOST_SCENARIOS / scenarios) * counts @ np.log(chance)
    weights = np.exp(log_weights - log_weights.max())
    weights /= weights.sum()
    masses = average = weights @ _SHAPES
    for _ in range(6):
        masses = (masses * (counts / (likelihood @ masses) @ likelihood) + SHAPE_WEIGHT * average) / (
            scenarios + SHAPE_WEIGHT
        )

    fail_rates = (likelihood * (1 - RATES)) @ _SHAPES.T / chance
    expected = fail_rates @ weights
    flakiness = (counts / expected) @ fail_rates
    flakiness -= flakiness @ weights
    doubt = fail_rates @ (weights * flakiness) / np.sqrt(weights @ flakiness**2 + 1e-12)
    return SuitePrior(masses, -doubt)
