"""Choosing thresholds, floors and the grey zone from some of the past runs.

Stops are what gets reviewed, so a review is missing at random given the strength of the evidence. A
logistic curve in that strength, fitted to labels that err at a known rate, fills in the rest.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import floor

import numpy as np

from regate.analyzer.calibration.backtest import REAL, STOPS, is_change, is_repeat
from regate.analyzer.calibration.replay import PastRun, Replay
from regate.analyzer.calibration.tolerances import CHURNS, MIN_DROPS, try_tolerances
from regate.analyzer.rules.decide import outcome_under, regresses
from regate.analyzer.rules.evidence import Evidence
from regate.analyzer.rules.policy import Policy
from regate.warehouse.runs.columns import Bools, Floats, named

SURE_OVER = 0.975  # that a policy is well over the budget, before it is changed
WELL_OVER = 1.5  # budgets; a tolerance that removes less than that costs more catches than it is worth
SURE_WITHIN = 0.85  # that its replacement is within it; being surer is worth nothing
LEAST_FALSE_STOPS = 3
LEAST_REVIEWS = 15
PLANTED_RUNS, PLANTED_TIMES = 10, 3  # harmless runs in which a scenario is broken on purpose, and how often in each
RECENT_MAIN = 5  # runs, which a floor must let pass whatever their reviews
# Against 1 for catching every real regression, and 1 for every planted one.
# A tolerance also hides kinds of regression that the history happens to lack.
EXCESS_COST, CHURN_COST, DROP_COST = 2.0, 1.0, 0.15
# Steady scenarios have no room to rise, so churn lowers the suite's mean by about this share of itself. The gate allows
# for that in a pass rate, but a graded score needs a smallest drop for it. That costs nothing more, and going without
# it costs as much as any other drop, since a few dozen reviews may happen not to show the need.
DROP_WITH_CHURN = 0.25
GREY_ZONES = (0.5, 0.8, 0.95)
WRONG_FAIL_COST = 4  # against 1 for a real regression that is left to a review
CLEAR_SAVING = 4
FLOOR_MARGIN, FLOOR_SCENARIOS, FLOOR_STEP, LOWEST_FLOOR = 0.1, 3, 0.05, 0.25
WRONG_REVIEWS = 0.1
# Every curve from these log-odds of a real regression at the weakest stop to these at the strongest is equally likely.
_WEAKEST, _STRONGEST = (each.ravel() for each in np.meshgrid(np.linspace(-6, 2, 17), np.linspace(-2, 20, 34)))
_RATES = np.linspace(0, 1, 401)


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
        share, size = self.share(stopped).clip(0, 1)[..., None], self.size * self.known
        edges = np.concatenate([budget * _RATES[:-1:4], budget + (1 - budget) * _RATES**2])
        rates = (edges[1:] + edges[:-1]) / 2  # integrated here, since importing scipy for it takes far longer
        fit = size * (share * np.log(rates) + (1 - share) * np.log1p(-rates))
        mass = np.exp(fit - fit.max(axis=-1, keepdims=True)) * np.diff(edges)
        return np.asarray(mass @ (rates < budget) / mass.sum(axis=-1))

    def is_over(self, stopped: Bools, budget: float) -> bool:
        doubt = self.within(stopped, WELL_OVER * budget)
        return bool(stopped @ self.weights >= LEAST_FALSE_STOPS and doubt < 1 - SURE_OVER)


class Sample:
    """The past runs that thresholds decided: not those with a veto, missing evidence or an edited suite."""

    def __init__(self, replay: Replay, base: Policy) -> None:
        past = [(run, weighed.evidence) for run, weighed in replay.runs(base)]
        kept = [(run, seen) for run, seen in past if (is_change(run) or is_repeat(run)) and not seen.findings]
        self.runs, self.evidence = [run for run, _ in kept], [seen for _, seen in kept]
        self.base, self._replay = base, replay
        self.main = [seen for run, seen in past if run.role == "baseline" and seen.covered][:RECENT_MAIN]
        self.variants = sum(series.suite == replay.series.suite for series in replay.warehouse.series())
        bare = _statistics_alone(base)
        self.tolerances = try_tolerances(bare, self.evidence)
        self.stopped = np.array([regresses(seen, bare) for seen in self.evidence], bool)
        self._outcomes: dict[str, list[str]] = {}
        self.is_change = np.array([is_change(run) for run in self.runs], bool)
        self.was_stop = self.is_change & np.array([run.outcome in STOPS for run in self.runs], bool)
        self.reviewed = self.is_change & np.array([run.label is not None for run in self.runs], bool)

    @cached_property
    def planted(self) -> list[Evidence]:
        harmless = [
            run.run_id
            for run, seen in zip(self.runs, self.evidence, strict=True)
            if (run.label == "false_alarm" or (run.outcome, run.label) == ("pass", None)) and seen.coverage.scored.any()
        ]
        return self._replay.planted(harmless[:PLANTED_RUNS], PLANTED_TIMES)

    @cached_property
    def worth(self) -> Floats:
        """By tolerance, what no review changes: the share of planted regressions that it catches, less its cost."""
        tried, churns = self.tolerances, np.array(CHURNS)
        graded = {name for seen in self.evidence for name in named(seen.evaluators, seen.statistics.graded)}
        free = DROP_WITH_CHURN * churns + 1e-9
        needed = np.array([max((drop for drop in MIN_DROPS if drop <= most), default=0) for most in free])
        costs = []
        for choice in tried.choices:
            added = max((drop - self.base.min_drops.get(name, 0) for name, drop in choice.min_drops.items()), default=0)
            short = max((choice.min_drops.get(name, 0) for name in graded), default=1) < needed
            costs.append(CHURN_COST * churns + (DROP_COST + added) * (added > free) + DROP_COST * short)
        caught = tried.stopped_of(self.planted).sum(axis=1) / (PLANTED_RUNS * PLANTED_TIMES)
        return np.asarray(caught - np.concatenate(costs))

    def outcomes(self, policy: Policy) -> list[str]:
        """By the statistics alone. The folds ask about the same few policies."""
        bare = _statistics_alone(policy)
        if (key := bare.model_dump_json()) not in self._outcomes:
            levels = self.tolerances.levels[0]
            self._outcomes[key] = [
                outcome_under(seen, bare) if level and CHURNS[min(level, len(CHURNS) - 1)] >= bare.churn else "pass"
                for seen, level in zip(self.evidence, levels.tolist(), strict=True)
            ]
        return self._outcomes[key]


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
        tried = self._sample.tolerances
        worth = self._sample.worth + tried.stopped @ self.real / (self.real.sum() + 2)
        for group in (self.changes, self.repeats):
            if group.size and group.known:
                sure = np.minimum(group.within(tried.stopped, budget), SURE_WITHIN)
                worth += sure - EXCESS_COST * np.maximum(group.share(tried.stopped) - budget, 0)
        return int(worth.argmax())

    def grey_zone(self, policy: Policy) -> float:
        """Wider if clear failures were false alarms, and narrower if the grey zone held only real regressions."""
        harmless = self.changes.weights + self.repeats.weights

        def cost(zone: float) -> float:
            outcomes = np.array(self._sample.outcomes(policy.model_copy(update={"grey_zone": zone})))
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
    real = 1 / (1 + np.exp(-_WEAKEST[rising, None] - np.outer((_STRONGEST - _WEAKEST)[rising], strength[doubtful])))
    likelihood = real * if_real + (1 - real) * if_harmless
    fit = np.log(likelihood).sum(axis=1)
    chances[doubtful] = np.average((1 - real) * if_harmless / likelihood, axis=0, weights=np.exp(fit - fit.max()))
    return chances
