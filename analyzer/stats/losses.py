"""Whether main has begun to lose trials that it used to pass, or loses more on some days than on others.

Such a loss can hit any trial, as a provider's errors do, so it shows in the steady scenarios, where a shift in log-odds
does not. Their fails are pooled into one Poisson count a run, and the explanations are averaged as in `run_effects`.
"""

from typing import NamedTuple

import numpy as np

from regate.analyzer.stats.rates import RATES
from regate.analyzer.stats.run_effects import level_paths
from regate.analyzer.stats.scores import Tally, ratio
from regate.analyzer.stats.tuning import BAD_DAYS, HALF_WEIGHT_RATE, LOSS_QUANTILE
from regate.warehouse.runs.columns import Floats

LOSSES = np.array([0.01, 0.02, 0.04, 0.08, 0.16, 0.32])[:, None]  # shares of the passes, all as likely

_DAYS = -np.log((np.arange(8) + 0.5) / 8)  # equally likely values of an exponential distribution


class _Pool(NamedTuple):
    """Per run, weighted towards the steady scenarios."""

    fails: Floats
    trials: Floats
    expected: Floats  # the fails, if all runs were alike

    def fit(self, loss: Floats, average: Floats) -> tuple[Floats, Floats]:
        """Each run's log likelihood ratio for its `loss`, and how much of their `average` the history's fails hold."""
        usual = self.expected.sum() / self.trials.sum()
        held = np.minimum(average, 0.95 * usual)
        with_loss = self.expected * (1 - held / usual) + self.trials * loss
        return self.fails * np.log(with_loss / self.expected) - with_loss + self.expected, held[..., 0]


class _Explanations(NamedTuple):
    log_odds: Floats  # against the runs being all alike
    ahead: Floats  # the next run's loss, beyond the history's


def fit_loss(runs: Tally, rates: Floats, rivals: float) -> float:
    """The share of their passes that scenarios may well lose in a run of unchanged code, beyond what they did so far.

    `rates` are the pass rates now. `rivals` is the log odds of all other explanations, against the runs being alike.
    """
    failed = runs.trials - runs.total
    fails, trials = failed.sum(axis=0), runs.trials.sum(axis=0)
    if len(failed) < 2 or not fails.any():
        return 0.0
    weights = rates**2 / (HALF_WEIGHT_RATE + (fails + 0.5) / (trials + 1))
    weights *= fails @ weights / (fails @ weights**2)  # so that the weighted fails vary as a count does
    pool = _Pool(failed @ weights, runs.trials @ weights, runs.trials @ (weights * ratio(fails, trials)) + 1e-9)

    others = _Explanations(np.array([rivals]), np.zeros(1))
    log_odds, ahead = map(np.concatenate, zip(others, _lasting(pool), _daily(pool), strict=True))
    order = ahead.argsort()
    chances = np.exp(log_odds[order] - log_odds.max()).cumsum()
    return max(float(ahead[order[chances.searchsorted(LOSS_QUANTILE * chances[-1])]]), 0)


def _lasting(pool: _Pool) -> _Explanations:
    """A loss that began, or one that ended: else the runs before a fix would pass for bad days."""
    moves = level_paths(len(pool.trials))
    loss = LOSSES[..., None] * np.vstack([moves.shapes, 1 - moves.shapes])
    by_run, held = pool.fit(loss, loss @ pool.trials[:, None] / pool.trials.sum())
    log_odds = by_run.sum(axis=2) + np.tile(moves.log_odds, 2) - np.log(len(LOSSES))
    return _Explanations(log_odds.ravel(), (LOSSES * np.append(moves.ahead, 1 - moves.ahead) - held).ravel())


def _daily(pool: _Pool) -> _Explanations:
    usual = LOSSES / 2
    by_run, held = pool.fit((usual * _DAYS)[..., None], usual[..., None])
    log_odds = (np.logaddexp.reduce(by_run, axis=1) - np.log(len(_DAYS))).sum(axis=1)
    log_odds += np.log(BAD_DAYS / len(LOSSES) / len(_DAYS))
    return _Explanations(log_odds.repeat(len(_DAYS)), (usual * _DAYS - held).ravel())


def after_loss(posterior: Floats, loss: float) -> Floats:
    """Each rate's mass moves to the two rates around what is left of it."""
    place = np.interp(RATES * (1 - loss), RATES, np.arange(len(RATES)))
    return np.asarray(posterior @ np.maximum(1 - np.abs(place[:, None] - np.arange(len(RATES))), 0))
