"""Each part of the model recovers what was put into simulated scores."""

import numpy as np
import pytest
from scipy import special, stats

from regate.analyzer.stats.correlation import fit_correlation
from regate.analyzer.stats.distributions import beta_cdf, normal_quantile, student_975
from regate.analyzer.stats.intervals import rate_changes
from regate.analyzer.stats.kinds import outcome_chances
from regate.analyzer.stats.losses import after_loss, fit_loss
from regate.analyzer.stats.rates import RATES, fit_rates
from regate.analyzer.stats.regime import find_regime
from regate.analyzer.stats.run_effects import forecast
from regate.analyzer.stats.scores import Tally


def drawn(rates, trials=3, seed=0):
    """From pass rates [run, scenario]."""
    return Tally(np.full(rates.shape, float(trials)), np.random.default_rng(seed).binomial(trials, rates).astype(float))


def test_the_special_functions_agree_with_scipy():
    chances = np.concatenate([np.logspace(-12, -1, 30), np.linspace(0.1, 0.999, 30)])
    assert normal_quantile(chances) == pytest.approx(special.ndtri(chances), abs=1e-3)
    for freedom in (2, 3, 10, 500):
        assert student_975(freedom) == pytest.approx(special.stdtrit(freedom, 0.975), rel=0.01)
    x = np.linspace(0, 1, 41)
    for a, b in ((0.1, 0.04), (10, 0.12), (0.3, 3), (10, 3)):
        assert beta_cdf(a, b, x) == pytest.approx(special.betainc(a, b, x), abs=1e-9)


def test_the_chances_of_failing_are_binomial_or_beta_binomial():
    fails, rate = np.arange(6), RATES[20]
    assert outcome_chances(5, 0.0)[:, 0, 0, 20] == pytest.approx(stats.binom.pmf(fails, 5, 1 - rate))
    assert outcome_chances(5, 0.2)[:, 0, 0, 20] == pytest.approx(stats.betabinom.pmf(fails, 5, 4 - 4 * rate, 4 * rate))


def test_the_interval_of_a_difference_is_newcombes():
    change = rate_changes(*np.array([[48 / 80], [56 / 70], [80], [70]]))  # the first example of his paper
    assert (change.low[0], change.high[0]) == pytest.approx((0.0524, 0.3339), abs=1e-4)


def test_the_same_record_means_more_in_a_steady_suite_than_in_a_flaky_one():
    def after_three_passes(rates):
        history = drawn(np.tile(rates, (1, 100)))
        return (fit_rates(history).posterior @ RATES)[history.total[0] == 3].mean()

    assert after_three_passes([1.0, 0.0]) > 0.98
    assert after_three_passes([0.7, 0.7]) == pytest.approx(0.72, abs=0.06)


def test_a_scenario_is_forgotten_from_before_it_changed():
    rates = np.full((20, 30), 0.999)
    rates[15:, 4] = 0
    fitted = fit_rates(drawn(rates))
    assert (fitted.since[4], np.count_nonzero(fitted.since)) == (15, 1)
    assert (fitted.posterior @ RATES)[4] < 0.05


def test_a_step_of_the_whole_suite_starts_a_new_regime_and_a_freak_run_does_not():
    rates = np.full((20, 60), 0.9)
    rates[12:], rates[16] = 0.75, 0.2
    regime = find_regime(drawn(rates), np.full(60, 0.15))
    assert (regime.first_run, np.flatnonzero(regime.outlier).tolist()) == (12, [16])
    assert np.flatnonzero(regime.kept[:, 0]).tolist() == [12, 13, 14, 15, 17, 18, 19]


@pytest.mark.parametrize(("broken", "first_run"), [(10, 0), (30, 12)])
def test_only_a_merge_that_broke_much_of_the_suite_makes_the_rest_forget(broken, first_run):
    rates = np.full((20, 60), 0.95)
    rates[12:, :broken] = 0
    assert find_regime(drawn(rates), np.full(60, 0.05)).first_run == first_run


@pytest.mark.parametrize("size", [0, 0.35, 0.9])
def test_the_wobble_of_whole_runs_is_learnt(size):
    levels = np.random.default_rng(0).normal(0, np.hypot(size, 0.1), 50)
    run_effect = forecast(levels, np.full(50, 0.01), 0, 1000)
    assert run_effect.variance**0.5 == pytest.approx(size, abs=0.12)
    assert run_effect.draws.std() == pytest.approx(run_effect.variance**0.5, rel=0.25)


def test_a_drifting_level_is_followed():
    assert forecast(np.linspace(1, -1, 40), np.full(40, 0.01), 0, 100).mean < -0.8


def test_clumping_is_learnt_and_a_lasting_change_is_not_taken_for_it():
    clumped = drawn(np.random.default_rng(1).beta(3, 1, (30, 80)))
    changed = drawn(np.repeat([[0.9] * 80, [0.2] * 80], 15, axis=0))
    assert fit_correlation(clumped, clumped.total) == pytest.approx(0.2, abs=0.08)
    assert fit_correlation(changed, changed.total) < 0.02


@pytest.mark.parametrize("correlation", [0, 0.3])
@pytest.mark.parametrize("size", [0.01, 0.1])
def test_the_clumping_of_a_graded_score_is_learnt_however_precise_it_is(correlation, size):
    rng = np.random.default_rng(2)
    shared, own = rng.normal(size=(30, 80, 1)), rng.normal(size=(30, 80, 3))
    scores = 0.6 + size * (correlation**0.5 * shared + (1 - correlation) ** 0.5 * own)
    learnt = fit_correlation(Tally(np.full((30, 80), 3.0), scores.sum(axis=2)), (scores**2).sum(axis=2))
    assert learnt == pytest.approx(correlation, abs=0.02)


def loss_in(rates):
    history = drawn(rates)
    return fit_loss(history, history.scenario_means(), 0)


def test_a_recent_loss_is_what_the_means_do_not_yet_hold():
    rates = np.tile([0.999] * 150 + [0.7] * 50, (20, 1))
    early = np.arange(20)[:, None] < 15
    assert loss_in(rates) < 0.01
    assert loss_in(rates * np.where(early, 1, 0.92)) == pytest.approx(0.06, abs=0.02)
    assert loss_in(rates * np.where(early, 0.92, 1)) == 0


def test_bad_days_are_allowed_for():
    losses = np.random.default_rng(3).exponential(0.04, (30, 1))
    assert loss_in(np.full((30, 100), 0.999) * (1 - losses)) == pytest.approx(0.08, abs=0.04)


@pytest.mark.parametrize("loss", [0.001, 0.05, 0.3])
def test_a_loss_takes_its_share_of_each_rate(loss):
    posterior = np.random.default_rng(4).dirichlet(np.ones(len(RATES)), 5)
    after = after_loss(posterior, loss)
    assert after.sum(axis=1) == pytest.approx(1)
    assert after @ RATES == pytest.approx((1 - loss) * posterior @ RATES, abs=1e-4)
