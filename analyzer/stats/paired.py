"""Means over one fixed suite, and differences between them, with the noise of trials as the only doubt."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from regate.analyzer.stats.distributions import normal_quantile, student_975
from regate.analyzer.stats.intervals import Z
from regate.warehouse.runs.columns import Bools, Floats, Ints


class ByScenario(NamedTuple):
    """One side's values, by scenario."""

    trials: Floats
    mean: Floats  # NaN without a trial
    variance: Floats  # of one trial; 0 with fewer than two

    @classmethod
    def of(cls, scenario: Ints, values: Floats, scenarios: int) -> "ByScenario":
        known = ~np.isnan(values)
        scenario, values = scenario[known], values[known]
        trials = np.bincount(scenario, minlength=scenarios).astype(float)
        mean = np.bincount(scenario, values, scenarios) / np.where(trials > 0, trials, np.nan)
        scatter = np.bincount(scenario, (values - mean[scenario]) ** 2, scenarios)
        return cls(trials, mean, scatter / np.maximum(trials - 1, 1))

    def where(self, chosen: Bools) -> "ByScenario":
        return ByScenario._make(column[chosen] for column in self)


@dataclass(frozen=True)
class Estimate:
    value: float
    variance: float
    unseen: float  # the variance of failures too rare to have shown in so few trials, as in Wilson's interval
    freedom: float

    def reach(self, comparisons: int = 1, growth: float = 1) -> float:
        """Half of a 95% interval that holds for so many comparisons together, with `growth` times the trials."""
        z = float(normal_quantile(np.array(1 - 0.025 / comparisons)))
        student = student_975(max(self.freedom * growth, 2)) / Z
        return float(z * np.hypot(student**2 * self.variance / growth, self.unseen / growth**2) ** 0.5)


def mean_of(sample: ByScenario, *, bounded: bool = True) -> Estimate:
    return _estimate(sample.mean, [sample], bounded)


def difference(first: ByScenario, second: ByScenario, *, bounded: bool = True) -> Estimate:
    """The second less the first. Both hold the same scenarios. `bounded` values run from 0 to 1."""
    return _estimate(second.mean - first.mean, [first, second], bounded)


def _estimate(values: Floats, samples: list[ByScenario], bounded: bool) -> Estimate:
    """A scenario with a single trial shows no noise of its own, so its distance from the mean counts as noise."""
    count, value = len(values), float(values.mean())
    fewest = np.min([sample.trials for sample in samples], axis=0)
    within = np.sum([sample.variance / sample.trials for sample in samples], axis=0)
    parts = np.where(fewest > 1, within, (values - value) ** 2 * count / max(count - 1, 1))
    unseen = np.mean([(Z / (count**2 / float((1 / sample.trials).sum()) + Z**2)) ** 2 for sample in samples]) * bounded
    return Estimate(value, float(parts.sum()) / count**2, float(unseen), float(np.maximum(fewest - 1, 1).sum()) - 1)
