"""Choosing thresholds, floors and the grey zone from some of the past runs.

Stops are what gets reviewed, so a review is missing at random given the strength of the evidence. A
logistic curve in that strength, fitted to labels that err at a known rate, fills in the rest.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from math import floor

import numpy as np
from scipy.special import betainc, expit

from regate.analyzer.calibration.backtest import REAL, STOPS, is_change, is_repeat
from regate.analyzer.calibration.replay import PastRun, Replay
from regate.analyzer.calibration.tolerances import try_tolerances
from regate.analyzer.rules.decide import outcome_under
from regate.analyzer.rules.policy import Policy
from regate.warehouse.runs.columns import Bools, Floats

SURE_OVER = 0.975  # that a policy is well over the budget, before it is changed
WELL_OVER = 1.5  # budgets; a tolerance that removes less than that costs more catches than it is worth
SURE_WITHIN = 0.95  # that its replacement is within it; being surer is worth nothing
SURE_WITHIN_ADAPTIVE = 0.6  # a collection in rounds ends when it looks worst, so its replay overstates false stops
LEAST_FALSE_STOPS = 3
LEAST_REVIEWS = 15
PLANTED = 30
RECENT_MAIN = 5  # runs, which a floor must let pass whatever their reviews
# Against 1 for catching every real regression, and 1 for every planted one.
# A tolerance also hides kinds of regression that the history happens to lack.
EXCESS_COST, CHURN_COST, DROP_COST = 2.0, 1.0, 0.15
GREY_ZONES = (0.5, 0.8, 0.95)
WRONG_FAIL_COST = 4  # against 1 for a real regression that is left to a review
CLEAR_SAVING = 4
FLOOR_MARGIN, FLOOR_SCENARIOS, FLOOR_STEP, LOWEST_FLOOR = 0.1, 3, 0.05, 0.25
WRONG_REVIEWS = 0.1
# Every curve from these log-odds of a real regression at the weakest stop to these at the strongest is equally likely.
_WEAKEST, _STRONGEST = (each.ravel() for each in np.meshgrid(np.linspace(-6, 2, 17), np.linspace(-2, 20, 34)))


@dataclass(frozen=True)
class Harmless:
    """Runs that should pass."""

    weights: Floats  # by run, the chance that it is one of them
    known: float = 1.0  # how much of a sample they make, where that chance is partly a guess

    @property
    def size(self) -> float:
        return float(self.weights.sum())

    def share(self, stopped: Bools) -> Floats:
        return np.asarray(stopped @ self.weights / max(self.size, 1e-9))

    def within(self, stopped: Bools, budget: float) -> Floats:
        """The chance that the true rate is within the budget, from a flat prior."""
        share, size = self.share(stopped).clip(0, 1), self.size * self.known
        return np.asarray(betainc(share * size + 1, (1 - share) * size + 1, budget))

    def is_over(self, stopped: Bools, budget: float) -> bool:
        doubt = self.within(stopped, WELL_OVER * budget)
        return bool(stopped @ self.weights >= LEAST_FALSE_STOPS and doubt < 1 - SURE_OVER)


class Sample:
    """The past runs that thresholds decided: not those with a veto, missing evidence or an edited suite."""

    def __init__(self, replay: Replay, base: Policy) -> None:
        past = [(run, weighed.evidence) for run, weighed in replay.runs(base)]
        kept = [(run, seen) for run, seen in past if (is_change(run) or is_repeat(run)) and not seen.findings]
        self.runs, self.evidence = [run for run, _ in kept], [seen for _, seen in kept]
        self.base = base
        self.main = [seen for run, seen in past if run.role == "baseline" and seen.covered][:RECENT_MAIN]
        self.variants = sum(series.suite == replay.series.suite for series in replay.warehouse.series())
        bare = _statistics_alone(base)
        harmless = [
            run for run in self.runs if run.label == "false_alarm" or (run.outcome, run.label) == ("pass", None)
        ]
        self.planted = replay.planted({run.run_id for run in harmless[:PLANTED]})
        self.tolerances = try_tolerances(bare, self.evidence, self.planted)
        self.stopped = np.array([outcome_under(seen, bare) in STOPS for seen in self.evidence], bool)
        self.is_change = np.array([is_change(run) for run in self.runs], bool)
        self.was_stop = self.is_change & np.array([run.outcome in STOPS for run in self.runs], bool)
        uneven = [np.ptp(seen.spent[seen.in_suite]) > 1 for seen in compress(self.evidence, self.was_stop)]
        self.adaptive = sum(uneven) > len(uneven) / 2
        self.reviewed = self.is_change & np.array([run.label is not None for run in self.runs], bool)


class Fit:
    def __init__(self, sample: Sample, used: Bools) -> None:
        self._sample = sample
        changes = sample.is_change & used
        chances = np.zeros(len(used))
        runs = [sample.runs[i] for i in np.flatnonzero(changes)]
        chances[changes] = harmless_chances(runs, sample.tolerances.strength[changes])
        stops = sample.was_stop & used
        known = float(np.sqrt(sample.reviewed[stops].mean())) if stops.any() else 1.0
        whole = len(used) / max(used.sum(), 1)  # a fold is to aim as the whole does
        self.changes = Harmless(chances, known * whole * (sample.reviewed.sum() >= LEAST_REVIEWS))
        self.repeats = Harmless((used & ~sample.is_change).astype(float), whole)
        self.real = (1 - chances) * changes

    def tolerance(self, budget: float) -> int:
        """The best balance of meeting the budget and catching regressions.

        A hard limit on false stops would give up every catch to pass one real regression that was reviewed wrongly.
        """
        tried, base = self._sample.tolerances, self._sample.base
        worth = tried.stopped @ self.real / (self.real.sum() + 2) + tried.caught.sum(axis=1) / PLANTED
        enough = SURE_WITHIN_ADAPTIVE if self._sample.adaptive else SURE_WITHIN
        for group in (self.changes, self.repeats):
            if group.size and group.known:
                sure = np.minimum(group.within(tried.stopped, budget), enough)
                worth += sure - EXCESS_COST * np.maximum(group.share(tried.stopped) - budget, 0)
        for place, policy in enumerate(tried.policies):
            added = max((drop - base.min_drops.get(name, 0) for name, drop in policy.min_drops.items()), default=0)
            worth[place] -= CHURN_COST * policy.churn + (DROP_COST + added) * (added > 0)
        return int(worth.argmax())

    def grey_zone(self, policy: Policy) -> float:
        """Wider if clear failures were false alarms, and narrower if the grey zone held only real regressions."""
        bare = _statistics_alone(policy)
        harmless = self.changes.weights + self.repeats.weights

        def cost(zone: float) -> float:
            tried = bare.model_copy(update={"grey_zone": zone})
            outcomes = np.array([outcome_under(seen, tried) for seen in self._sample.evidence])
            return float(WRONG_FAIL_COST * harmless @ (outcomes == "fail") + self.real @ (outcomes == "review"))

        lowest, best = min((cost(zone), zone) for zone in GREY_ZONES)
        return best if lowest <= cost(policy.grey_zone) - CLEAR_SAVING else policy.grey_zone

    def floors(self, policy: Policy) -> dict[str, float]:
        """A new floor is a backstop for a slow slide, well under all harmless runs. One that they break is lowered.

        A suite's variants share its policy but not its level, so with several there is no new floor.
        """
        harmless = np.flatnonzero(self.changes.weights + self.repeats.weights > 0.5)
        runs, floors = [*self._sample.main, *(self._sample.evidence[i] for i in harmless)], dict(policy.floors)
        for name in runs[0].means.by_evaluator if runs else ():
            means = np.array([run.means.by_evaluator[name].value for run in runs if name in run.means.by_evaluator])
            scenarios = runs[0].means.by_evaluator[name].scenarios
            if name not in floors and len(means) > len(runs) / 2 and self._sample.variants == 1:
                level = _rounded_down(means.min() - max(FLOOR_MARGIN, FLOOR_SCENARIOS / scenarios), FLOOR_STEP)
                floors |= {name: level} if level >= LOWEST_FLOOR and means.min() < 1 else {}
            elif name in floors and np.count_nonzero(means < floors[name]) > max(2, policy.false_stops * len(means)):
                floors[name] = max(_rounded_down(means.min() - means.std(), 0.01), 0)
        return floors


def _statistics_alone(policy: Policy) -> Policy:
    return policy.model_copy(update={"floors": {}, "tag_floors": {}, "max_rises": {}})


def _rounded_down(value: float, step: float) -> float:
    return round(floor(value / step + 1e-9) * step, 2)


def harmless_chances(runs: Sequence[PastRun], strength: Floats) -> Floats:
    """`strength` runs from 0, for a run that the strictest thresholds pass, to 1, for one that all of them stop."""
    said_real = np.array([run.label in REAL for run in runs], bool)
    unknown = np.array([run.label is None and run.outcome in STOPS for run in runs], bool)
    chances = np.where(said_real, 0.0, 1.0)
    doubtful = strength > 0
    if_real = np.where(unknown, 1, np.where(said_real, 1 - WRONG_REVIEWS, WRONG_REVIEWS))[doubtful]
    if_harmless = np.where(unknown, 1, np.where(said_real, WRONG_REVIEWS, 1 - WRONG_REVIEWS))[doubtful]
    rising = _STRONGEST >= _WEAKEST
    real = expit(_WEAKEST[rising, None] + np.outer((_STRONGEST - _WEAKEST)[rising], strength[doubtful]))
    likelihood = real * if_real + (1 - real) * if_harmless
    fit = np.log(likelihood).sum(axis=1)
    chances[doubtful] = np.average((1 - real) * if_harmless / likelihood, axis=0, weights=np.exp(fit - fit.max()))
    return chances
