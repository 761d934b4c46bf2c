"""The first step of a verdict: weigh a candidate's scores against main's, before any threshold is applied.

Evaluators' Bayes factors are averaged, which holds however they are correlated, and in which
one evaluator's gain cannot hide another's loss.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import ThreadpoolController

from regate.analyzer.stats.baseline import BaselineModel, fit_baseline
from regate.analyzer.stats.correlation import design_effect
from regate.analyzer.stats.intervals import Changes, Overall, mean_changes, overall_change, rate_changes
from regate.analyzer.stats.kinds import (
    BY_CHURN,
    BY_MIN_DROP,
    GRADED,
    GRADED_WEIGHTS,
    KINDS,
    NEVER,
    ONE,
    TOLERANCES,
    WEIGHTS,
    Reading,
    add_factors,
)
from regate.analyzer.stats.means import LOG_WEIGHTS, weigh_means
from regate.analyzer.stats.pass_fail import Expectation, expect, weigh_pass_fail
from regate.analyzer.stats.rates import RATES
from regate.analyzer.stats.scores import Scores
from regate.analyzer.stats.tuning import VISIBLE_DROP
from regate.warehouse.runs.columns import Bools, Floats
from regate.warehouse.runs.pass_marks import CHECKS_PASS_MARK

_controller = cache(ThreadpoolController)
SIMULATIONS = 1000
FEWER_SIMULATIONS = 320  # for a suite with more than LARGE pairs of scenario and evaluator
LARGE = 2000


@contextmanager
def one_thread() -> Iterator[None]:
    """The matrices are small, and on a busy machine BLAS threads spend most of their time waiting for each other."""
    with _controller().limit(limits=1, user_api="blas"):
        yield


@dataclass(frozen=True)
class StatisticalEvidence:
    """The arrays are those of `Reading`, with the evaluator as a first axis and its share of the prior applied."""

    factors: Floats
    simulations: Floats  # over all evaluators, ascending
    information: Floats
    suspects: Floats
    if_broken: Floats
    changes: Changes
    passing: Floats  # [main or candidate, scenario, evaluator]: the share of trials that passed
    overall: tuple[Overall | None, ...]
    followed_up: bool  # some scenarios have clearly more trials than most, as after a second look
    worst_drops: Floats  # per evaluator, the largest drop of any scenario

    @property
    def compared(self) -> bool:
        return any(self.overall)

    @property
    def graded(self) -> Bools:
        """Per evaluator, whether a drop in its mean was weighed."""
        return np.asarray(self.factors[:, 0, GRADED.start] > NEVER / 2)


@dataclass
class LastFit:
    """Rounds of one collection, and changes gated between two merges, have the same history. It is fitted once."""

    expected: dict[int, Expectation] = field(default_factory=dict)  # the last of each stream of random numbers
    _key: tuple[ArrayLike, ...] = ()
    _baselines: list[BaselineModel | None] = field(default_factory=list)

    def of(
        self, history: Scores, scenarios: int, evaluators: int, pass_marks: Floats | float
    ) -> list[BaselineModel | None]:
        key = scenarios, evaluators, pass_marks, *history
        if not self._key or not all(a is b or np.array_equal(a, b) for a, b in zip(key, self._key, strict=True)):
            self._key, self._baselines = key, _fitted(history, scenarios, evaluators, pass_marks)
        return self._baselines


def weigh(
    history: Scores,
    candidate: Scores,
    scenarios: int,
    evaluators: int,
    pass_marks: Floats | float = CHECKS_PASS_MARK,
    last_fit: LastFit | None = None,
    compared: Bools | None = None,
) -> StatisticalEvidence:
    """The `pass_marks`, one for each evaluator, only count passes for the report.

    Main is fitted on all its scenarios, also when only some are `compared`.
    """
    baselines = (last_fit.of if last_fit else _fitted)(history, scenarios, evaluators, pass_marks)
    if compared is not None:
        baselines = [each.only(compared) if each and (each.known & compared).any() else None for each in baselines]
    return weigh_against(baselines, candidate, scenarios, pass_marks, last_fit)


def _fitted(history: Scores, scenarios: int, evaluators: int, pass_marks: Floats | float) -> list[BaselineModel | None]:
    simulations = SIMULATIONS if scenarios * evaluators <= LARGE else FEWER_SIMULATIONS
    return fit_baselines(history, scenarios, evaluators, simulations, pass_marks)


@one_thread()
def fit_baselines(
    history: Scores,
    scenarios: int,
    evaluators: int,
    simulations: int = SIMULATIONS,
    pass_marks: Floats | float = CHECKS_PASS_MARK,
) -> list[BaselineModel | None]:
    """One per evaluator, and None for an evaluator that main has never run."""
    parts = history.by_evaluator(evaluators) if evaluators else []
    return [
        fit_baseline(rows, scenarios, simulations, mark) if len(rows.score) else None
        for rows, mark in zip(parts, np.broadcast_to(pass_marks, evaluators).tolist(), strict=True)
    ]


@one_thread()
def weigh_against(
    baselines: list[BaselineModel | None],
    candidate: Scores,
    scenarios: int,
    pass_marks: Floats | float = CHECKS_PASS_MARK,
    last_fit: LastFit | None = None,
) -> StatisticalEvidence:
    evaluators = len(baselines)
    factors = np.full((evaluators, len(TOLERANCES), len(KINDS)), NEVER)
    information = np.zeros((evaluators, len(KINDS), scenarios), np.float32)
    suspects, if_broken = np.zeros((evaluators, ONE.stop, scenarios)), np.zeros((evaluators, scenarios))
    passing = np.zeros((2, scenarios, evaluators))
    changes, passing[1] = _candidate_alone(candidate, scenarios, evaluators, pass_marks)
    overall: list[Overall | None] = [None] * evaluators

    # Ordered by their data, so that names cannot change which random numbers an evaluator gets.
    fitted = [(e, baseline) for e, baseline in enumerate(baselines) if baseline]
    fitted.sort(key=lambda each: _signature(each[1], changes.candidate_trials[:, each[0]]))
    shares, parts, simulations = prior_shares(baselines), candidate.by_evaluator(evaluators), []
    for stream, (e, baseline) in enumerate(fitted):
        known, share = slice(None) if baseline.known.all() else baseline.known, shares[e]
        readings = _read(baseline, parts[e], stream, last_fit.expected if last_fit else {})
        own = np.array([reading.factors for reading in readings])
        total = add_factors(own)
        factors[e] = total + np.log(share)
        simulations += [reading.simulations + np.log(share) for reading in readings]
        for reading, part in zip(readings, np.exp(own[:, 0] - total[0]), strict=True):
            information[e][:, known] += part[:, None] * reading.information
            suspects[e][:, known] += reading.suspects / len(baseline.rates)
            if_broken[e, known] += reading.if_broken * share
        overall[e] = summed = _fill_changes(baseline, Changes._make(column[:, e] for column in changes))
        if (
            baseline.graded and summed and summed.change > -VISIBLE_DROP
        ):  # a drop in the mean is no likelier than it was
            prior = np.log(share * baseline.gradedness) + LOG_WEIGHTS
            factors[e, :, GRADED] = np.minimum(factors[e, :, GRADED], prior)
        passing[0, known, e] = baseline.passing
    for levels in (BY_CHURN, BY_MIN_DROP):  # more tolerance is never more evidence
        factors[:, levels] = np.minimum.accumulate(factors[:, levels], axis=1)
    worst = np.fmax.reduce(changes.main - changes.candidate, initial=0)
    return StatisticalEvidence(
        factors,
        _totals(simulations),
        information,
        suspects,
        if_broken,
        changes,
        passing,
        tuple(overall),
        _followed_up(changes),
        worst,
    )


def prior_shares(baselines: list[BaselineModel | None]) -> Floats:
    """By the number of scenarios that each evaluator judges, so that a check on a few takes little from the others.

    A score between 0 and 1 counts twice, since it has more ways to get worse than a pass or a fail.
    """
    sizes = np.array([each.known.sum() * (1 + each.between) if each else 0.0 for each in baselines])
    return np.asarray(sizes / max(float(sizes.sum()), 1))


def _signature(baseline: BaselineModel, trials: Floats) -> list[float]:
    """Equal only for evaluators whose simulations would be alike."""
    rates, trials = baseline.rates[0], trials[baseline.known]
    rate = rates.posterior @ RATES
    parts = baseline.current.total.sum(), rate @ rate, rate @ trials, rates.run_effect.variance, rates.run_effect.mean
    return [round(float(part), 8) for part in parts]


def _read(baseline: BaselineModel, candidate: Scores, stream: int, expected: dict[int, Expectation]) -> list[Reading]:
    known = baseline.known[candidate.scenario]
    scenario, score = (baseline.known.cumsum() - 1)[candidate.scenario[known]], candidate.score[known]

    def total(values: Floats | Bools | None) -> Floats:
        return np.bincount(scenario, values, minlength=len(baseline.spread.scenarios)).astype(float)

    trials, graded = total(None), baseline.graded
    weights = (WEIGHTS + baseline.gradedness * (GRADED_WEIGHTS - WEIGHTS)) / len(baseline.rates)
    readings = []
    for number, rates in enumerate(baseline.rates, 2 * stream):
        last = expected.get(number)
        if not (last and last.main is rates and np.array_equal(last.trials, trials)):
            last = expected[number] = expect(rates, trials, weights, number)
        readings.append(weigh_pass_fail(last, total(score > rates.marks[scenario])))
    if graded:
        raised = total(np.maximum(score, graded.floors[scenario]))
        readings.append(weigh_means(graded, trials, raised, baseline.gradedness, stream))
    return readings


def _totals(simulations: list[Floats]) -> Floats:
    """Readings of the same trials may be independent or move as one. Each quantile is the higher of the two cases."""
    if not simulations:
        return np.zeros(1)
    return np.maximum(np.sort(add_factors(np.array(simulations))), add_factors(np.sort(simulations)))


def _followed_up(changes: Changes) -> bool:
    trials = (changes.candidate_trials * (changes.main_trials > 0)).max(axis=1, initial=0)
    trials = np.sort(trials[trials > 0])
    return bool(len(trials) and trials[-1] > 1.2 * trials[len(trials) // 2] and np.count_nonzero(np.diff(trials)) > 1)


def _candidate_alone(
    candidate: Scores, scenarios: int, evaluators: int, pass_marks: Floats | float
) -> tuple[Changes, Floats]:
    """With the share of its trials that passed."""
    shape = scenarios, evaluators
    cell = candidate.scenario.astype(np.intp) * evaluators + candidate.evaluator
    passed = candidate.score >= np.full(evaluators, pass_marks)[candidate.evaluator]
    trials, total, passes = (
        np.bincount(cell, values, scenarios * evaluators).reshape(shape).astype(float)
        for values in (None, candidate.score, passed)
    )
    (main, low, high), tried = np.full((3, *shape), np.nan), np.where(trials > 0, trials, np.nan)
    return Changes(main, total / tried, np.zeros(shape), trials, low, high), passes / tried


def _fill_changes(baseline: BaselineModel, into: Changes) -> Overall | None:
    """Adds main's side and the intervals to one evaluator's changes, and sums them up."""
    main, main_trials = baseline.current.scenario_means(), baseline.current.trials.sum(axis=0)
    means, trials = into.candidate[baseline.known], into.candidate_trials[baseline.known]
    if baseline.graded and baseline.has_own_marks:
        variance, run_effect = baseline.spread.scenarios, baseline.graded.run_effect.variance
        changes = mean_changes(main, means, main_trials, trials, baseline.spread)
    else:
        [rates] = baseline.rates
        variance = rates.posterior @ (RATES * (1 - RATES))
        run_effect = rates.run_effect.variance * float(variance.mean()) ** 2
        changes = rate_changes(main, means, main_trials, trials)
    variance = variance * design_effect(trials, baseline.rates[0].correlation)
    for column, values in zip(into, changes, strict=True):
        column[baseline.known] = values
    return overall_change(changes, variance, run_effect, baseline)
