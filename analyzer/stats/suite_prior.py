"""How pass rates are spread over a suite: the prior that each scenario's own record then updates.

Many shapes of suite are weighed against the records (Hoeting and others 1999, model averaging), and their average is
refined by EM (Laird 1978). What the records leave open about the shape is a doubt that all scenarios share.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from regate.analyzer.stats.distributions import beta_cdf
from regate.analyzer.stats.scores import Floats

_RARE = np.array([0.0003, 0.0015, 0.004, 0.009, 0.018, 0.032, 0.055, 0.085, 0.125, 0.175, 0.23, 0.29, 0.36, 0.43])
RATES = np.concatenate([_RARE, [0.5], 1 - _RARE[::-1]])

# A shape is a beta distribution, plus a share of scenarios that always pass, all scaled down by errors that can hit
# any trial (a judge's slip, a timeout). Each value is listed with its prior probability.
LOW_SHAPES = {0.1: 0.25, 0.3: 0.25, 1.0: 0.2, 3.0: 0.2, 10.0: 0.1}
HIGH_SHAPES = {0.04: 0.2, 0.12: 0.25, 0.35: 0.25, 1.0: 0.2, 3.0: 0.1}
STEADY_SHARES = {0.0: 0.5, 0.6: 0.5}
CEILINGS = {1.0: 0.8, 0.98: 0.1, 0.94: 0.06, 0.86: 0.04}
MOST_SCENARIOS = 100  # no shape is exactly right, so a larger suite is not allowed to be surer of one
SHAPE_WEIGHT = 8.0  # in scenarios, against the suite's own records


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
