"""The ways in which an agent gets worse, and the movement that a policy may tolerate."""

from functools import lru_cache
from math import comb
from typing import Literal, NamedTuple

import numpy as np

from regate.analyzer.stats.rates import RATES
from regate.analyzer.stats.tuning import GRADED_SHARE
from regate.warehouse.runs.columns import Floats

Reach = Literal["one", "several", "all"]
NEVER = -1e30  # the factor of a kind that does not apply


class Kind(NamedTuple):
    """A scenario that is hit keeps `kept` of its pass rate, or loses `slip` log-odds or `drop` of a graded score."""

    reach: Reach
    weight: float  # prior probability
    share: float = 1.0  # of the scenarios, when several are hit
    kept: float = 1.0
    slip: float = 0.0
    drop: float = 0.0


# Even steps of depth for a single scenario, and geometric steps for everything else.
PASS_FAIL_KINDS = (
    Kind("one", 0.5, kept=0.02),
    *(Kind("one", 0.09, kept=kept) for kept in (1 / 3, 2 / 3)),
    Kind("several", 0.035, share=1 / 16, kept=0.02),
    Kind("several", 0.035, share=1 / 4, kept=2 / 3),
    *(Kind("all", 0.03, kept=1 - lost) for lost in (1 / 32, 1 / 16, 1 / 8)),
    *(Kind("all", 0.16 / 3, slip=slip) for slip in (1 / 3, 1, 3)),
)
GRADED_KINDS = tuple(Kind("all", 1 / 4, drop=drop) for drop in (1 / 64, 1 / 32, 1 / 16, 1 / 8))
KINDS = PASS_FAIL_KINDS + GRADED_KINDS
ONE, SEVERAL, ALL = slice(0, 3), slice(3, 5), slice(5, None)
PASS_FAIL = slice(0, len(PASS_FAIL_KINDS))
GRADED = slice(len(PASS_FAIL_KINDS), None)

WEIGHTS = np.array([kind.weight for kind in PASS_FAIL_KINDS])
# For a graded evaluator, drops in its mean stand in for the broad pass/fail kinds.
_NARROW = np.where([kind.reach == "all" for kind in PASS_FAIL_KINDS], 0.1, 1) * WEIGHTS
GRADED_WEIGHTS = _NARROW / _NARROW.sum() * (1 - GRADED_SHARE)

# Evidence is kept at these tolerances, so that a policy can be applied without weighing again.
CHURNS = (0.0, 0.04, 0.08, 0.15, 0.25, 0.4)
MIN_DROPS = (0.0, 0.03, 0.08, 0.2, 0.5)
TOLERANCES = [(churn, 0.0) for churn in CHURNS] + [(0.0, drop) for drop in MIN_DROPS[1:]]
BY_CHURN = list(range(len(CHURNS)))
BY_MIN_DROP = [0, *range(len(CHURNS), len(TOLERANCES))]


def worsened(rates: Floats) -> Floats:
    """`rates` after each pass/fail kind, along a new first axis."""
    odds = rates / (1 - rates)
    return np.stack([kind.kept * odds / (odds + np.exp(kind.slip)) for kind in PASS_FAIL_KINDS])


WORSENED = worsened(RATES)


@lru_cache(maxsize=256)
def outcome_chances(trials: int, correlation: float) -> Floats:
    """The chance [fails, tolerance, unchanged and then each kind, rate] of that many fails in `trials`."""
    nodes = np.linspace(-3, 3, 9)
    weights = np.exp(-(nodes**2) / 2)
    churn, drop = np.array(TOLERANCES).T[..., None, None]
    rates = np.clip(RATES[:, None] * (1 - drop) + churn * nodes, RATES[0], RATES[-1])
    rates = np.concatenate([rates[None], worsened(rates)])
    # A beta-binomial, as a Polya urn: each pass or fail makes the next more likely. Uncorrelated, it is a binomial.
    added = correlation / (1 - correlation) * np.arange(trials).reshape(-1, 1, 1, 1, 1)
    passed, failed = (np.cumulative_prod(each + added, axis=0, include_initial=True) for each in (rates, 1 - rates))
    ways = np.array([comb(trials, fails) for fails in range(trials + 1)]) / np.prod(1 + added)
    chances = (failed * passed[::-1]) @ (weights / weights.sum())
    return np.ascontiguousarray(chances.swapaxes(1, 2) * ways[:, None, None, None])


class Reading(NamedTuple):
    """Factors are the logarithms of Bayes factors against unchanged code, each times its kind's prior weight."""

    factors: Floats  # [tolerance, kind]
    simulations: Floats  # per simulated run of unchanged code, the total of its factors
    information: Floats  # [kind, scenario]: how well one more trial would tell the kind from unchanged code
    suspects: Floats  # [kind that hits one, scenario]: the scenario's part of that kind's Bayes factor
    if_broken: Floats  # per scenario, the weighted Bayes factor that failing all its trials would have given


def add_factors(factors: Floats) -> Floats:
    """The logarithm of the sum of exponentials, over the first axis."""
    if len(factors) == 1:
        return np.asarray(factors[0])
    top = factors.max(axis=0)
    return np.asarray(top + np.log(np.exp(np.maximum(factors - top, -50)).sum(axis=0)))


def blank_reading(simulations: Floats, scenarios: int) -> Reading:
    return Reading(
        np.full((len(TOLERANCES), len(KINDS)), NEVER),
        simulations,
        np.zeros((len(KINDS), scenarios)),
        np.zeros((ONE.stop, scenarios)),
        np.zeros(scenarios),
    )
