import numpy as np
import pytest

from regate.analyzer.stats.trend import find_trend
from tests.benchmarks import simulation_teams as teams
from tests.benchmarks.simulation import drift_alarms, random_shape

RUNS = np.arange(100)
NOISE = np.full(100, 0.01)


def noisy(level, seed=0):
    return level + np.random.default_rng(seed).normal(0, 0.01, len(level))


def test_a_step_is_placed_across_a_gap():
    means = noisy(0.9 - 0.08 * (RUNS >= 60))
    means[58:60] = np.nan
    trend = find_trend(means, NOISE)
    [step] = trend.changes
    assert (step.previous, step.first, step.is_slide) == (57, 60, False)
    assert abs(step.after - step.before + 0.08) < step.error < 0.01
    assert np.mean(abs(means - trend.level) <= 2 * trend.sd) > 0.9


def test_a_slide_of_a_point_a_merge_is_told_from_a_step():
    [slide] = find_trend(noisy(0.9 - 0.01 * np.clip(RUNS - 49, 0, 15)), NOISE).changes
    assert slide.is_slide
    assert (slide.first, slide.last) == pytest.approx((50, 64), abs=1)


def test_a_fall_and_its_recovery_are_both_found_and_an_outlying_run_is_neither():
    means = noisy(0.9 - 0.1 * ((RUNS >= 30) & (RUNS < 45)))
    means[80] = 0.4
    trend = find_trend(means, NOISE)
    assert [(shift.first, shift.after > shift.before) for shift in trend.changes] == [(30, False), (45, True)]
    assert trend.outliers == (80,)


@pytest.mark.parametrize("means", [[], [np.nan], [0.8], [1, 0.2], [1.0] * 30, [None, 0.5, 0.5, 0.5, 0.5]])
def test_a_short_or_flat_series_has_no_shift(means):
    trend = find_trend(means, [None] * len(means))
    assert (trend.changes, len(trend.level)) == ((), len(means))


def test_steady_histories_of_100_runs_seldom_alarm():
    rng = np.random.default_rng(5)
    histories = [
        teams.steady,
        teams.gaps,
        teams.run_effect,
        teams.heavy_tailed_run_effect,
        teams.correlated_trials,
    ] * 30
    shapes = (random_shape(rng, [teams.unchanged]) | {"runs": 100, "scenarios": 20, "history": h} for h in histories)
    assert np.mean([drift_alarms(teams.new_team(rng, **shape).history) for shape in shapes]) <= 0.06
