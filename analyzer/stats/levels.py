"""Where one evaluator's scores on main changed level: over the whole suite, in each tag and in each scenario."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from regate.analyzer.stats.correlation import fit_correlation, independent_trials
from regate.analyzer.stats.graded import fit_spread
from regate.analyzer.stats.scores import Tally, ratio
from regate.analyzer.stats.steps import find_steps
from regate.analyzer.stats.trend import ChangePoint, find_trend
from regate.analyzer.stats.tuning import ALARM_SHARES, LEAST_TAG_RUNS, TAG_CAUTION
from regate.warehouse.runs.columns import Bools, Floats

FITTING_ROUNDS = 30


class MeanLevel(NamedTuple):
    """The mean of some scenarios, per run. NaN where none of them was scored."""

    mean: Floats
    level: Floats  # what main's level gives for the scenarios that the run had
    sd: float  # of a run about that level
    scenarios: Floats
    changes: list[ChangePoint]  # oldest first, in terms of today's scenarios


class Levels(NamedTuple):
    suite: MeanLevel
    tags: list[MeanLevel]
    scenarios: dict[int, list[ChangePoint]]
    outliers: tuple[int, ...]  # runs far from those on both sides, which were left out


class _Means(NamedTuple):
    """By [run, group of scenarios]."""

    plain: Floats
    adjusted: Floats  # with each scenario held against its own mean, so that adding a hard one is no fall
    noise: Floats  # the variance from trials
    scenarios: Floats


def find_levels(scores: Tally, squares: Floats, counted: Bools, tags: Bools, false_alarms: float) -> Levels:
    """`counted` says which scenarios enter the means, and `tags` is by [scenario, tag]. There is at least one trial."""
    variance = fit_spread(scores, squares).scenarios
    means = _group_means(scores, variance, np.column_stack([counted, tags & counted[:, None]]))
    of_suite, of_tags, of_scenarios = (false_alarms * share for share in ALARM_SHARES)
    trend = find_trend(means.adjusted[:, 0], np.sqrt(means.noise[:, 0]), of_suite)
    offset = means.plain[:, 0] - means.adjusted[:, 0]
    suite = MeanLevel(means.plain[:, 0], trend.level + offset, trend.sd, means.scenarios[:, 0], list(trend.changes))

    usual = ~np.isin(np.arange(len(squares)), trend.outliers)[:, None]
    scores, squares = scores.within(usual), squares * usual
    by_tag = _tag_curves(_Means._make(each[:, 1:] for each in means), usual, of_tags)
    stepped = {change.first for curve in (suite, *by_tag) for change in curve.changes if not change.is_slide}
    independent = independent_trials(scores, fit_correlation(scores, squares))
    steps = find_steps(independent, dispersion_of(scores, squares), of_scenarios, suspects=stepped)
    return Levels(suite, by_tag, steps, trend.outliers)


def _group_means(scores: Tally, variance: Floats, groups: Bools) -> _Means:
    ran, usual, members = scores.trials > 0, _difficulties(scores), groups.astype(float)
    count = ran @ members
    size = np.where(count > 0, count, np.nan)
    plain = ratio(scores.total, scores.trials) @ members / size
    today = ratio((usual * ran.any(axis=0)) @ members, ran.any(axis=0) @ members)
    adjusted = plain - (ran * usual) @ members / size + today
    return _Means(plain, adjusted, ratio(variance, scores.trials) @ members / size**2, count)


def _difficulties(scores: Tally) -> Floats:
    """Each scenario's mean, less the effects of the runs that it was in, so that a later one cannot hide a fall."""
    ran, means = 1.0 * (scores.trials > 0), ratio(scores.total, scores.trials)
    (of_scenario, runs), (of_run, scenarios) = ((means.sum(axis=axis), ran.sum(axis=axis)) for axis in (0, 1))
    usual = ratio(of_scenario, runs)
    for _ in range(FITTING_ROUNDS):
        usual = ratio(of_scenario - ratio(of_run - ran @ usual, scenarios) @ ran, runs)
    return usual


def dispersion_of(scores: Tally, squares: Floats) -> Floats:
    """Per scenario, the variance of its trials over that of passes and fails with the same mean."""
    mean = scores.scenario_means()
    if np.allclose(squares, scores.total):
        return np.ones(len(mean))
    return np.minimum(ratio(fit_spread(scores, squares).scenarios, mean * (1 - mean)), 1)


def _tag_curves(means: _Means, usual: Bools, false_alarms: float) -> list[MeanLevel]:
    """A tag is tested as one scenario with a trial a run, whose dispersion is what successive runs show."""
    ran = (means.scenarios > 0) & usual
    values = np.where(ran, means.adjusted, 0).clip(0, 1)
    pairs = ran[1:] & ran[:-1]
    jumps = np.diff(values, axis=0) ** 2 * pairs
    scatter = ratio(jumps.sum(axis=0) - jumps.max(axis=0, initial=0), 2.0 * (pairs.sum(axis=0) - 1))
    variance = np.maximum(scatter, ratio(np.where(ran, means.noise, 0).sum(axis=0), 1.0 * ran.sum(axis=0)))
    mean = ratio(values.sum(axis=0), 1.0 * ran.sum(axis=0))
    worth = ran * ratio(mean * (1 - mean), TAG_CAUTION * variance)
    steps = find_steps(Tally(worth, worth * values), np.ones(len(mean)), false_alarms, LEAST_TAG_RUNS)
    curves = []
    for tag, (plain, adjusted, _, scenarios) in enumerate(zip(*(each.T for each in means), strict=True)):
        changes = steps.get(tag, [])
        level = np.full(len(plain), changes[0].before if changes else mean[tag])
        for change in changes:
            level[change.first :] = change.after
        curves.append(MeanLevel(plain, level + plain - adjusted, float(np.sqrt(variance[tag])), scenarios, changes))
    return curves


def has_lasted(change: ChangePoint, series: Sequence[ChangePoint]) -> bool:
    """Whether it is a fall of which a third or more is left."""
    return change.after < change.before and series[-1].after < change.before - (change.before - change.after) / 3
