"""What main's history says about one evaluator, before any candidate is looked at."""

from typing import NamedTuple, Self, TypeVar

import numpy as np

from regate.analyzer.stats.correlation import fit_correlation, independent_trials
from regate.analyzer.stats.graded import Spread, fit_spread, lapse_marks, usual_scores
from regate.analyzer.stats.losses import after_loss, fit_loss
from regate.analyzer.stats.means import MeanBaseline, fit_means
from regate.analyzer.stats.rates import RATES, fit_rates
from regate.analyzer.stats.regime import Regime, find_regime
from regate.analyzer.stats.reverts import find_reverted
from regate.analyzer.stats.run_effects import RunEffect, forecast
from regate.analyzer.stats.scores import Cells, Scores, Tally, ratio
from regate.analyzer.stats.tuning import BEYOND_MAIN, FULL_MARKS, FULLY_GRADED, LEAST_FAR, LUCKY_MARKS, PARTIAL_SHARE
from regate.warehouse.runs.columns import Bools, Floats


class RateBaseline(NamedTuple):
    marks: Floats  # per scenario: a trial passes if it scores above this
    posterior: Floats  # [scenario, rate]
    shared_doubt: Floats  # per scenario: see SuitePrior
    most_trials: Floats  # per scenario, the most that a candidate's trials count for
    correlation: float
    loss: float  # the share of the passes that was taken off the posterior: see `losses`
    run_effect: RunEffect  # in log-odds


_Record = TypeVar("_Record", RateBaseline, MeanBaseline)


class BaselineModel(NamedTuple):
    """Arrays are over the scenarios that are `known`."""

    known: Bools
    regime: Regime
    spread: Spread
    current: Tally  # each scenario's scores since it last changed
    passing: Floats  # the share of those that passed
    between: float  # the share of scores that are neither 0 nor 1
    rates: tuple[RateBaseline, ...]  # one for each set of marks
    graded: MeanBaseline | None  # None when main has only ever scored 0 and 1
    gradedness: float  # from 0 to 1: how much of its usual weight a drop in the mean gets

    @property
    def has_own_marks(self) -> bool:
        return self.between >= PARTIAL_SHARE

    def only(self, scenarios: Bools) -> Self:
        """For some of the suite's scenarios, with all that the others showed of its shape and of how its runs vary."""
        keep = scenarios[self.known]

        def cut(record: _Record, *fields: str) -> _Record:
            return record._replace(**{name: getattr(record, name)[keep] for name in fields})

        return self._replace(
            known=self.known & scenarios,
            regime=self.regime._replace(kept=self.regime.kept[:, keep]),
            spread=self.spread._replace(scenarios=self.spread.scenarios[keep]),
            current=Tally._make(side[:, keep] for side in self.current),
            passing=self.passing[keep],
            rates=tuple(cut(each, "marks", "posterior", "shared_doubt", "most_trials") for each in self.rates),
            graded=self.graded and cut(self.graded, "floors", "means", "trials", "weights"),
        )

    @property
    def allowed(self) -> float:
        """How far below the mean of `current` the next run of unchanged code is taken to be."""
        rates = self.rates[-1]
        if self.graded and self.has_own_marks:
            return max(-self.graded.run_effect.mean, rates.loss * float(self.graded.means.mean()))
        left = rates.posterior.mean(axis=0)
        return float(max(left @ (RATES * (rates.loss / (1 - rates.loss) - (1 - RATES) * rates.run_effect.mean)), 0))


def fit_baseline(history: Scores, scenarios: int, simulations: int, pass_mark: float) -> BaselineModel:
    """`history` holds one evaluator's rows, and at least one.

    Marks and weights move by degrees with the share of partial scores, so that no one score decides how all are read.
    """
    known = np.bincount(history.scenario, minlength=scenarios) > 0
    if not known.all():
        history = history._replace(scenario=(known.cumsum() - 1)[history.scenario])
    between = history.partial
    is_graded, gradedness = between >= PARTIAL_SHARE, min(between / FULLY_GRADED, 1)
    cells = Cells(history, int(known.sum()))
    scores = cells.tally(history.score)
    squares = cells.total(history.score**2) if between else scores.total
    spread = fit_spread(scores, squares)
    reverted = find_reverted(scores, squares, spread.scenarios, is_graded)
    if reverted.cells.any():
        history = history.take(cells.leave_out(reverted.cells))
        scores, squares = scores.within(~reverted.cells), squares * ~reverted.cells
        spread = fit_spread(scores, squares)
    regime = find_regime(scores, spread.scenarios)
    kept = scores.within(regime.kept)
    correlation = fit_correlation(scores.only(~regime.outlier), squares[~regime.outlier])

    if is_graded:
        usual = usual_scores(kept, spread)
        readings = [
            (cells.tally(history.score > marks.own[history.scenario]), marks.new)
            for marks in lapse_marks(kept, usual, spread)
        ]
    else:
        usual = kept.scenario_means()
        mark = float(np.interp(between, (0, PARTIAL_SHARE), (FULL_MARKS, 1 - LEAST_FAR)))
        readings = [(cells.tally(history.score > mark) if between else scores, np.full(len(usual), mark))]
    fitted = (_fit_pass_rates(passes, marks, is_graded, regime, correlation, simulations) for passes, marks in readings)
    rates, since = zip(*fitted, strict=True)
    unchanged = np.logical_and.reduce(since)
    current = regime.kept & unchanged
    graded = (
        fit_means(history, cells, usual, spread, regime, unchanged, correlation, simulations) if gradedness else None
    )
    passing = (cells.tally(history.score >= pass_mark) if between else scores).within(current).scenario_means()
    regime = regime._replace(outlier=regime.outlier | reverted.runs)
    return BaselineModel(known, regime, spread, scores.within(current), passing, between, rates, graded, gradedness)


def _fit_pass_rates(
    passes: Tally, marks: Floats, graded: bool, regime: Regime, correlation: float, simulations: int
) -> tuple[RateBaseline, Bools]:
    """Also returns which [run, scenario] come after the scenario's last change."""
    passes = independent_trials(passes, correlation)
    kept = passes.within(regime.kept)
    used = kept.runs_with_trials()
    # A mark that rests on a few lucky trials lies too high. Main's own trials cannot show how often that happens, and
    # no number of new trials under the mark can rule it out.
    posterior, shared_doubt, changed = fit_rates(kept.only(used), LUCKY_MARKS if graded else 0)
    most = kept.trials.sum(axis=0) + (BEYOND_MAIN if graded else np.inf)
    since = np.arange(len(used))[:, None] >= np.flatnonzero(used)[changed]
    since |= ~(kept.trials * since).any(axis=0)

    # Each run's shift in log-odds is estimated by one step of Fisher scoring.
    variance = posterior @ (RATES * (1 - RATES))
    trials, total = passes.within(since).only(regime.varying)
    information = trials @ variance
    level = ratio(total.sum(axis=1) - trials @ kept.within(since).scenario_means(), information)
    counted = float((posterior @ RATES**2 - (posterior @ RATES) ** 2).sum() / variance.sum() ** 2)
    run_effect = forecast(level[information > 0], 1 / information[information > 0], counted, simulations)
    if loss := fit_loss(passes.only(regime.varying), posterior @ RATES, run_effect.support):
        posterior = after_loss(posterior, loss)
        run_effect = run_effect._replace(mean=0, draws=run_effect.draws - run_effect.mean)
    return RateBaseline(marks, posterior, shared_doubt, most, correlation, loss, run_effect), since
