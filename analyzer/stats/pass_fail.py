"""Weigh a candidate's passes and fails against main's pass rates.

Each kind of regression gets a Bayes factor from the scenarios' posterior predictive
distributions. The same sums are taken over simulated runs of unchanged code, which tells how unusual they are.
"""

from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from regate.analyzer.stats.baseline import RateBaseline
from regate.analyzer.stats.correlation import cautious
from regate.analyzer.stats.distributions import normal_quantile
from regate.analyzer.stats.kinds import (
    ALL,
    ONE,
    PASS_FAIL,
    PASS_FAIL_KINDS,
    SEVERAL,
    WORSENED,
    Reading,
    add_factors,
    blank_reading,
    outcome_chances,
)
from regate.analyzer.stats.rates import RATES
from regate.analyzer.stats.tuning import MANY_TRIALS, STEADINESS, USUAL_DROP
from regate.warehouse.runs.columns import Floats, Ints

MOST_TRIALS = 40  # of one scenario; a candidate with more is scaled down to this

_SHARES = np.array([kind.share for kind in PASS_FAIL_KINDS])
_SLIPS = np.array([kind.slip > 0 for kind in PASS_FAIL_KINDS])


class _Sums(NamedTuple):
    """Each kind's terms, added up over scenarios."""

    simulated: Floats  # [kind, simulation]
    variance: Floats  # per kind, from trial noise
    slope: Floats  # [kind, shared shift]


class _Group(NamedTuple):
    """Scenarios with equally many trials."""

    scenarios: Ints
    table: Floats  # see `outcome_chances`
    ratios: Floats  # of likelihoods, [fails, kind, scenario]


class Expectation(NamedTuple):
    """All that follows from main and from the candidate's numbers of trials, however they went."""

    main: RateBaseline
    trials: Floats
    counts: Ints  # the trials that count
    groups: list[_Group]
    hit: Floats
    trust: Floats  # this and the next: per kind
    base: Floats
    simulations: Floats
    information: Floats
    if_broken: Floats


def weigh_pass_fail(expected: Expectation, passes: Floats) -> Reading:
    trials, hit, posterior = expected.trials, expected.hit[: ALL.start], expected.main.posterior
    fails = np.rint((trials - passes) * expected.counts / np.maximum(trials, 1)).astype(np.intp)
    odds, parts = np.empty(hit.shape), []
    for which, table, ratios in expected.groups:
        worst_first = which[np.argsort(-fails[which], kind="stable")]
        parts.append(
            _seen(table, posterior.take(worst_first, axis=0), fails[worst_first], hit.take(worst_first, axis=1))
        )
        odds[:, which] = ratios[fails[which], : ALL.start, np.arange(len(which))].T
    odds *= hit
    seen = sum(parts[1:], parts[0])
    seen[:, ONE] = np.log(seen[:, ONE])
    reading = blank_reading(expected.simulations, len(trials))
    reading.factors[:, PASS_FAIL] = expected.trust * seen + expected.base
    reading.information[PASS_FAIL] = expected.information
    reading.information[SEVERAL] *= odds[SEVERAL] / (1 - hit[SEVERAL] + odds[SEVERAL])
    return reading._replace(suspects=odds[ONE], if_broken=expected.if_broken)


def expect(main: RateBaseline, trials: Floats, weights: Floats, stream: int) -> Expectation:
    """`weights` are the kinds' prior probabilities, and `stream` picks the random numbers of the simulations."""
    posterior, run_effect, scenarios = main.posterior, main.run_effect, len(trials)
    most = np.minimum(main.most_trials, MOST_TRIALS)
    counts = np.minimum(trials, most).astype(np.intp)
    rate, worse, hit = posterior @ RATES, WORSENED @ posterior.T, _chances_of_a_hit(posterior)

    # Ordered by their data, so that names and row order cannot change which random numbers a scenario gets.
    order = np.lexsort((rate.round(12), counts))
    # Each history starts at a row of its own, so that the luck of one fixed draw is not shared by all suites.
    noise = _normals(max(1 << scenarios.bit_length(), 256), len(run_effect.draws))
    noise = noise.take(np.arange(scenarios + 1) + round(float(rate.sum()) * 1e5) % len(noise), axis=0, mode="wrap")
    shared = np.stack([np.roll(run_effect.draws, 37 * stream), noise[-1]], dtype=np.float32)
    broken, groups, parts = np.empty(hit.shape), [], []
    for start, end in pairwise([0, *(np.flatnonzero(np.diff(counts[order])) + 1), scenarios]):
        which, count = order[start:end], int(counts[order[start]])
        table = outcome_chances(count, main.correlation if count <= MANY_TRIALS else cautious(main.correlation))
        group = main._replace(posterior=posterior[which], shared_doubt=main.shared_doubt[which])
        sums, ratios = _simulate_group(group, table, hit[:, which], noise[start:end], shared)
        broken[:, which] = ratios[-1]
        groups.append(_Group(which, table, ratios))
        parts.append(sums)
    simulated, variance, slope = (sum(rest, first) for first, *rest in zip(*parts, strict=True))
    simulated[ONE] = np.log(simulated[ONE])

    # Part of a sum's variance comes from shifts that all scenarios share, and only the rest is evidence.
    slope[ONE] = 0
    trust = (variance + 1e-12) / (variance + 1e-12 + slope**2 @ [run_effect.variance, 1])
    base = np.log(_by_cost(weights, (rate - worse).mean(axis=1))) - trust * slope[:, 0] * run_effect.mean

    information = -np.log(np.sqrt(rate * worse) + np.sqrt((1 - rate) * (1 - worse)))
    information[ALL] /= 1 + counts * _doubt(posterior, rate)
    information *= (trust[:, None] / (1 + counts * main.correlation)) ** 2 * (trials < most)
    simulations = np.roll(add_factors(trust[:, None] * simulated + base[:, None]), -37 * stream)
    if_broken = weights[ONE] @ (hit * broken)[ONE]
    return Expectation(main, trials, counts, groups, hit, trust, base, simulations, information, if_broken)


def _chances_of_a_hit(posterior: Floats) -> Floats:
    """The prior chance [kind, scenario] that a regression of that kind hits that scenario."""
    victim = posterior @ (RATES**STEADINESS + 0.1 * RATES**2)
    victim /= victim.sum()
    hit = np.ones((len(_SHARES), len(victim)))
    hit[ONE] = victim
    hit[SEVERAL] = np.minimum(np.outer(np.maximum(_SHARES[SEVERAL] * len(victim), 2), victim), 0.9)
    return hit


def _simulate_group(
    main: RateBaseline, table: Floats, hit: Floats, noise: Floats, shared: Floats
) -> tuple[_Sums, Floats]:
    """The sums of a `_Group`, and its ratios."""
    kinds, trials = len(hit), len(table) - 1
    chance, ratios = _likelihood_ratios(table[:, 0], main.posterior)
    for count in range(trials):  # one more fail is never less evidence
        np.maximum(ratios[count], ratios[count + 1], out=ratios[count + 1])
    terms = _weigh_by_hit(ratios.copy(), hit)
    np.log(terms[:, ONE.stop :], out=terms[:, ONE.stop :])
    variance = np.einsum("fs,fks->k", chance, (terms - np.einsum("fs,fks->ks", chance, terms)) ** 2)
    steps = np.diff(terms, axis=0)

    # A simulation draws a normal number per scenario, and has one fail for each bar that the number is under.
    bars = normal_quantile(chance[:0:-1].cumsum(axis=0)[::-1])
    density = np.exp(-(bars**2) / 2) / np.sqrt(2 * np.pi)
    # Two shifts move all those numbers at once: the run's effect, and the doubt about the suite's shape.
    moved = np.stack([main.posterior @ (RATES * (1 - RATES)), main.shared_doubt], axis=1)
    pull = trials * moved / (density.sum(axis=0)[:, None] + 1e-12)
    pull[:, 1] = pull[:, 1].clip(-0.8, 0.8)
    drawn = pull.astype(np.float32) @ shared
    drawn += np.sqrt(1 - pull[:, 1:] ** 2, dtype=np.float32) * noise
    simulated = terms[0].sum(axis=1)[:, None] + np.zeros((kinds, noise.shape[1]))
    under = np.empty_like(drawn)
    for step, bar in zip(steps.astype(np.float32), bars.astype(np.float32), strict=True):
        simulated += step @ np.less(drawn, bar[:, None], out=under, casting="unsafe")
    slope = -np.einsum("fs,fks->ks", density, steps) @ pull
    return _Sums(simulated, variance, slope), ratios


def _seen(table: Floats, posterior: Floats, fails: Ints, hit: Floats) -> Floats:
    """The candidate's own sums [tolerance, kind]. Scenarios come by `fails`, so only the first need higher counts."""
    ratios = _likelihood_ratios(table[0], posterior)[1]
    for count in range(1, fails[0] + 1):
        some = ratios[..., : np.count_nonzero(fails >= count)]
        np.maximum(some, _likelihood_ratios(table[count], posterior[: some.shape[-1]])[1], out=some)
    terms = _weigh_by_hit(ratios, hit)
    return np.hstack([terms[:, ONE].sum(axis=2), _log_of_product(terms[:, ONE.stop :])])


def _log_of_product(terms: Floats) -> Floats:
    """Over the last axis. Logarithms are slow, so they are taken of blocks' products, if those fit in a float."""
    with suppress(FloatingPointError), np.errstate(over="raise", under="raise"):
        terms = np.multiply.reduceat(terms, np.arange(0, terms.shape[-1], 32), axis=-1)
    return np.asarray(np.log(terms).sum(axis=-1))


def _likelihood_ratios(table: Floats, posterior: Floats) -> tuple[Floats, Floats]:
    """Per row of `table`: its chance [scenario] under unchanged code, and each kind's over that [kind, scenario]."""
    chances = (table.reshape(-1, len(RATES)) @ posterior.T).reshape(*table.shape[:-1], len(posterior))
    return chances[:, 0], chances[:, 1:] / chances[:, :1]


def _weigh_by_hit(ratios: Floats, hit: Floats) -> Floats:
    """In place. Over the scenarios, the results add up for a kind that hits just one, and otherwise multiply."""
    ratios[:, : ALL.start] *= hit[: ALL.start]
    ratios[:, SEVERAL] += 1 - hit[SEVERAL]
    return ratios


def _by_cost(weights: Floats, drops: Floats) -> Floats:
    """A slip in log-odds costs a flaky suite much and a steady one little, so slips are weighted by what they cost."""
    nearness = np.exp(-(np.log(drops[_SLIPS] / USUAL_DROP) ** 2) / (2 * 0.7**2)) + 1e-3
    spread = weights.copy()
    spread[_SLIPS] = weights[_SLIPS].sum() * nearness / nearness.sum()
    return spread


def _doubt(posterior: Floats, rate: Floats) -> Floats:
    """The variance of main's rate over that of one trial. More trials of the candidate cannot reduce it."""
    return np.asarray((posterior @ RATES**2 - rate**2) / (posterior @ (RATES * (1 - RATES))))


@lru_cache(maxsize=16)
def _normals(rows: int, simulations: int) -> Floats:
    return np.random.default_rng(1).standard_normal((rows, simulations), dtype=np.float32)
