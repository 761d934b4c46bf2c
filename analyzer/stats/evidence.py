"""The first step of a verdict: weigh a candidate against main's history, with no policy involved.

Evaluators' Bayes factors are averaged, which holds however they are correlated (Vovk and Wang 2021), and in which
one evaluator's gain cannot hide another's loss.
"""

from dataclasses import dataclass

import numpy as np

from regate.analyzer.stats.baseline import Baseline, fit_baseline
from regate.analyzer.stats.changes import Changes, Overall, mean_changes, overall_change, rate_changes
from regate.analyzer.stats.clumping import design_effect
from regate.analyzer.stats.kinds import (
    BY_CHURN,
    BY_MIN_DROP,
    GRADED,
    GRADED_WEIGHTS,
    KINDS,
    ONE,
    TOLERANCES,
    VISIBLE_DROP,
    WEIGHTS,
)
from regate.analyzer.stats.means import LOG_WEIGHTS, weigh_means
from regate.analyzer.stats.one_thread import one_thread
from regate.analyzer.stats.pass_fail import weigh_pass_fail
from regate.analyzer.stats.reading import NEVER, Reading, add_factors
from regate.analyzer.stats.scores import PASS, Bools, Floats, Scores
from regate.analyzer.stats.suite_prior import RATES

REPLAYS = 1000
FEWER_REPLAYS = 320  # for a suite with more than LARGE pairs of scenario and evaluator
LARGE = 2000


@dataclass(frozen=True)
class Evidence:
    """The arrays are those of `Reading`, with the evaluator as a first axis and its share of the prior applied."""

    factors: Floats
    replays: Floats  # over all evaluators, ascending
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


def weigh(history: Scores, candidate: Scores, scenarios: int, evaluators: int) -> Evidence:
    replays = REPLAYS if scenarios * evaluators <= LARGE else FEWER_REPLAYS
    return weigh_against(fit_baselines(history, scenarios, evaluators, replays), candidate, scenarios)


@one_thread()
def fit_baselines(history: Scores, scenarios: int, evaluators: int, replays: int = REPLAYS) -> list[Baseline | None]:
    """One per evaluator, and None for an evaluator that main has never run."""
    parts = history.by_evaluator(evaluators) if evaluators else []
    return [fit_baseline(rows, scenarios, replays) if len(rows.score) else None for rows in parts]


@one_thread()
def weigh_against(baselines: list[Baseline | None], candidate: Scores, scenarios: int) -> Evidence:
    evaluators = len(baselines)
    factors = np.full((evaluators, len(TOLERANCES), len(KINDS)), NEVER)
    information = np.zeros((evaluators, len(KINDS), scenarios), np.float32)
    suspects, if_broken = np.zeros((evaluators, ONE.stop, scenarios)), np.zeros((evaluators, scenarios))
    changes = _candidate_alone(candidate, scenarios, evaluators)
    passing = np.zeros((2, scenarios, evaluators))
    passing[1] = _candidate_alone(
        candidate._replace(score=1.0 * (candidate.score >= PASS)), *passing.shape[1:]
    ).candidate
    overall: list[Overall | None] = [None] * evaluators

    # Ordered by their data, so that names cannot change which random numbers an evaluator gets.
    fitted = [(e, baseline) for e, baseline in enumerate(baselines) if baseline]
    fitted.sort(key=lambda each: _signature(each[1], changes.candidate_trials[:, each[0]]))
    shares, parts, replays = prior_shares(baselines), candidate.by_evaluator(evaluators), []
    for stream, (e, baseline) in enumerate(fitted):
        known, share = baseline.known, shares[e]
        readings = _read(baseline, parts[e], stream)
        own = np.array([reading.factors for reading in readings])
        total = add_factors(own)
        factors[e] = total + np.log(share)
        replays += [reading.replays + np.log(share) for reading in readings]
        for reading, part in zip(readings, np.exp(own[:, 0] - total[0]), strict=True):
            information[e][:, known] += part[:, None] * reading.information
            suspects[e][:, known] += reading.suspects / len(baseline.rates)
            if_broken[e, known] += reading.if_broken * share
        overall[e] = summed = _fill_changes(baseline, Changes._make(column[:, e] for column in changes))
        if summed and summed.change > -VISIBLE_DROP:  # then a drop in the mean is no likelier than it was
            factors[e, :, GRADED] = np.minimum(factors[e, :, GRADED], np.log(share) + LOG_WEIGHTS)
        passing[0, known, e] = baseline.passing
    for levels in (BY_CHURN, BY_MIN_DROP):  # more tolerance is never more evidence
        factors[:, levels] = np.minimum.accumulate(factors[:, levels], axis=1)
    worst = np.nan_to_num(changes.main - changes.candidate).max(axis=0, initial=0)
    return Evidence(
        factors,
        _totals(replays),
        information,
        suspects,
        if_broken,
        changes,
        passing,
        tuple(overall),
        _followed_up(changes),
        worst,
    )


def prior_shares(baselines: list[Baseline | None]) -> Floats:
    """By the number of scenarios that each evaluator judges, so that a check on a few takes little from the others.

    A score between 0 and 1 counts twice, since it has more ways to get worse than a pass or a fail.
    """
    sizes = np.array([each.known.sum() * (1 + each.between) if each else 0.0 for each in baselines])
    return np.asarray(sizes / max(float(sizes.sum()), 1))


def _signature(baseline: Baseline, trials: Floats) -> list[float]:
    """Equal only for evaluators whose replays would be alike."""
    rates, trials = baseline.rates[0], trials[baseline.known]
    rate = rates.posterior @ RATES
    parts = baseline.current.total.sum(), rate @ rate, rate @ trials, rates.wobble.variance, rates.wobble.mean
    return [round(float(part), 8) for part in parts]


def _read(baseline: Baseline, candidate: Scores, stream: int) -> list[Reading]:
    candidate = candidate.take(baseline.known[candidate.scenario])
    scenario, score = (baseline.known.cumsum() - 1)[candidate.scenario], candidate.score

    def total(values: Floats | Bools | None) -> Floats:
        return np.bincount(scenario, values, minlength=len(baseline.spread.scenarios)).astype(float)

    trials, graded = total(None), baseline.graded
    weights = (GRADED_WEIGHTS if graded else WEIGHTS) / len(baseline.rates)
    readings = [
        weigh_pass_fail(rates, trials, total(score > rates.marks[scenario]), weights, 2 * stream + number)
        for number, rates in enumerate(baseline.rates)
    ]
    if graded:
        readings.append(weigh_means(graded, trials, total(np.maximum(score, graded.floors[scenario])), stream))
    return readings


def _totals(replays: list[Floats]) -> Floats:
    """Readings of the same trials may be independent or move as one. Each quantile is the higher of the two cases."""
    if not replays:
        return np.zeros(1)
    return np.maximum(np.sort(add_factors(np.array(replays))), add_factors(np.sort(replays)))


def _followed_up(changes: Changes) -> bool:
    trials = (changes.candidate_trials * (changes.main_trials > 0)).max(axis=1, initial=0)
    trials = np.sort(trials[trials > 0])
    return bool(len(trials) and trials[-1] > 1.2 * trials[len(trials) // 2] and np.count_nonzero(np.diff(trials)) > 1)


def _candidate_alone(candidate: Scores, scenarios: int, evaluators: int) -> Changes:
    shape = scenarios, evaluators
    cell = candidate.scenario.astype(np.intp) * evaluators + candidate.evaluator
    trials = np.bincount(cell, minlength=scenarios * evaluators).reshape(shape).astype(float)
    total = np.bincount(cell, candidate.score, minlength=scenarios * evaluators).reshape(shape)
    main, low, high = np.full((3, *shape), np.nan)
    return Changes(main, total / np.where(trials > 0, trials, np.nan), np.zeros(shape), trials, low, high)


def _fill_changes(baseline: Baseline, into: Changes) -> Overall | None:
    """Adds main's side and the intervals to one evaluator's changes, and sums them up."""
    main, main_trials = baseline.current.scenario_means(), baseline.current.trials.sum(axis=0)
    means, trials = into.candidate[baseline.known], into.candidate_trials[baseline.known]
    if baseline.graded:
        variance, wobble = baseline.spread.scenarios, baseline.graded.wobble.variance
        changes = mean_changes(main, means, main_trials, trials, baseline.spread)
    else:
        [rates] = baseline.rates
        variance = rates.posterior @ (RATES * (1 - RATES))
        wobble = rates.wobble.variance * float(variance.mean()) ** 2
        changes = rate_changes(main, means, main_trials, trials)
    variance = variance * design_effect(trials, baseline.rates[0].clumping)
    for column, values in zip(into, changes, strict=True):
        column[baseline.known] = values
    return overall_change(changes, variance, wobble, baseline)
