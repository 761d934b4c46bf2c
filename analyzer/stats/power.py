"""What a suite can detect: regressions are planted in trials drawn again from main's history, and put to the gate.

It is a bootstrap. A regression is planted in one evaluator at a time, which is the hardest case.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from regate.analyzer.stats.baseline import BaselineModel
from regate.analyzer.stats.decision import Thresholds, weigh_up, would_notice
from regate.analyzer.stats.evidence import LastFit, StatisticalEvidence, fit_baselines, prior_shares, weigh_against
from regate.analyzer.stats.intervals import wilson
from regate.analyzer.stats.scores import Scores
from regate.warehouse.runs.columns import Bools, Floats

FEW_SIMULATIONS = 20  # each attempt is held against the full simulations of one unchanged run instead
STEADY = 0.9  # the mean from which a scenario is one that a regression is planted in
BROAD_DROP = 0.05
MOST_ERROR = 0.1  # of a share, 19 times in 20


class Power(NamedTuple):
    """Shares of the planted regressions that were stopped."""

    trials: int
    one_broken: float
    one_halved: float
    all_five_points: float
    detectable: tuple[float | None, ...]  # per evaluator, the drop in its mean that four runs in five would catch
    unguarded: Bools  # per scenario: it works on main, yet failing all its trials would not stop a change


class _Stock:
    """One evaluator's trials since each scenario last changed, from which runs of unchanged code are drawn."""

    def __init__(self, rows: Scores, baseline: BaselineModel) -> None:
        place = baseline.known.cumsum() - 1
        rows = rows.take(baseline.current.trials[rows.run, place[rows.scenario]] > 0)
        self._scores = rows.score[np.lexsort((rows.score, rows.scenario))]
        self._counts = np.bincount(place[rows.scenario])
        self.scenarios = np.flatnonzero(baseline.known)
        self.means = baseline.current.scenario_means()

    def draw(self, rng: np.random.Generator, trials: int) -> Floats:
        """Scores [scenario, trial]."""
        picks = rng.integers(self._counts[:, None], size=(len(self._counts), trials))
        return np.asarray(self._scores[(self._counts.cumsum() - self._counts)[:, None] + picks])

    def rows(self, scores: Floats, evaluator: int) -> Scores:
        scenario = self.scenarios.repeat(scores.shape[1])
        return Scores(np.zeros_like(scenario), scenario, np.full_like(scenario, evaluator), scores.ravel())


def estimate_power(
    history: Scores, shape: tuple[int, int], thresholds: Thresholds, trial_counts: list[int], attempts: int
) -> list[Power]:
    """`shape` is the numbers of scenarios and evaluators. `history` has at least one row."""
    scenarios, evaluators = shape
    baselines, quick = fit_baselines(history, *shape), fit_baselines(history, *shape, FEW_SIMULATIONS)
    parts = history.by_evaluator(evaluators)
    stocks = {e: _Stock(parts[e], baseline) for e, baseline in enumerate(baselines) if baseline}
    shares, last_fits = prior_shares(baselines), {e: LastFit() for e in stocks}
    rng = np.random.default_rng(0)

    def stopped(unchanged: StatisticalEvidence, trials: int, lost: float, everywhere: bool) -> bool:
        e = _pick(rng, shares)
        stock, scores = stocks[e], stocks[e].draw(rng, trials)
        if everywhere:
            scores *= rng.random(scores.shape) >= lost / max(float(stock.means.mean()), lost)
        else:
            scores[_pick(rng, stock.means >= min(STEADY, stock.means.max()))] *= rng.random(trials) >= lost
        alone = weigh_against([quick[e]], stock.rows(scores, 0), scenarios, last_fit=last_fits[e])
        among_all = replace(alone, factors=alone.factors + np.log(shares[e]), simulations=unchanged.simulations)
        return weigh_up(among_all, replace(thresholds, min_drop=thresholds.min_drop[e : e + 1])).stops

    powers = []
    for trials in trial_counts:
        drawn = [stock.rows(stock.draw(rng, trials), e) for e, stock in stocks.items()]
        unchanged = weigh_against(baselines, Scores._make(map(np.concatenate, zip(*drawn, strict=True))), scenarios)
        broken, halved, broad = (
            _share(partial(stopped, unchanged, trials, lost, everywhere), attempts)
            for lost, everywhere in ((1, False), (0.5, False), (BROAD_DROP, True))
        )
        detectable = tuple(overall.detectable if overall else None for overall in unchanged.overall)
        unguarded = (unchanged.changes.main >= 0.5).any(axis=1) & ~would_notice(unchanged, thresholds)
        powers.append(Power(trials, broken, halved, broad, detectable, unguarded))
    return powers


def _share(happens: Callable[[], bool], most: int) -> float:
    """A share near 0 or 1 is known well after few attempts."""
    count = 0
    for attempts in range(1, most + 1):
        count += happens()
        low, high = wilson(np.array(count / attempts), np.array(float(attempts)))
        if max(high - count / attempts, count / attempts - low) <= MOST_ERROR:
            break
    return count / attempts


def _pick(rng: np.random.Generator, weights: Floats | Bools) -> int:
    return int(rng.choice(len(weights), p=weights / weights.sum()))
