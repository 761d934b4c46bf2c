"""A judge against itself: how often it changes its mind, and how much of a scenario's noise is its own.

The split is a one-way analysis of variance with random effects.
"""

from dataclasses import dataclass

import numpy as np

from regate.analyzer.judges.judgings import Judged
from regate.analyzer.stats.intervals import Rate, rate
from regate.warehouse.runs.columns import Floats, Ints


@dataclass(frozen=True)
class Repeats:
    trials: int  # that were judged more than once
    judgings: float  # of each, on average; more judgings show more flips
    differing: Rate  # got more than one score
    flips: Rate  # both passed and failed
    flips_in_three: float  # the share that would flip in three judgings, however many there were
    spread: float  # the standard deviation of the judgings of one trial


@dataclass(frozen=True)
class Noise:
    """One scenario, of which some trial was judged more than once. `agent` and `judge` are variances of a score."""

    scenario_id: str
    mean: float
    trials: int  # that were judged more than once
    flips: int  # of those
    agent: float | None  # None with a single trial
    judge: float

    @property
    def judge_share(self) -> float | None:
        return self.judge / (self.agent + self.judge) if self.agent is not None and self.agent + self.judge else None


def measure_noise(judged: Judged) -> tuple[Repeats | None, list[Noise]]:
    """The scenarios come with the judge's noisiest first."""
    counted = judged.current[judged.item] & ~judged.prompted
    items, item = np.unique(judged.item[counted], return_inverse=True)
    value = judged.value[counted]
    judgings, mean, squares = _moments(item, value)
    repeated = judgings > 1
    passed = np.bincount(item, value >= judged.pass_mark)
    flipped = (passed > 0) & (passed < judgings)
    differing, flips = rate(squares[repeated] > 0), rate(flipped[repeated])
    if differing is None or flips is None:
        return None, []
    spread = float(np.sqrt(squares.sum() / (judgings - 1).sum()))
    split_pairs = (2 * passed * (judgings - passed))[repeated] / (judgings * (judgings - 1))[repeated]
    in_three = min(1.5 * float(split_pairs.mean()), 1)  # a flip among three judgings splits two of their three pairs
    repeats = Repeats(int(repeated.sum()), float(judgings[repeated].mean()), differing, flips, in_three, spread)

    scenario, size = judged.scenario[items], len(judged.scenarios)
    trials, twice, flips_in, total, within, freedom, shares = (
        np.bincount(scenario, values, size)
        for values in (None, repeated, flipped, mean, squares, judgings - 1, 1 / judgings)
    )
    by_judge = within / np.maximum(freedom, 1)
    between = _between_trials(
        np.where(judged.on_main[items], -1, judged.run[items]), judged.run[items], scenario, mean, size
    )
    by_agent = np.maximum(between - by_judge * shares / np.maximum(trials, 1), 0)
    return repeats, [
        Noise(
            scenario_id=judged.scenarios[s],
            mean=float(total[s] / trials[s]),
            trials=int(twice[s]),
            flips=int(flips_in[s]),
            agent=None if np.isnan(by_agent[s]) else float(by_agent[s]),
            judge=float(by_judge[s]),
        )
        for s in sorted(np.flatnonzero(twice), key=lambda s: (-by_judge[s], judged.scenarios[s]))
    ]


def _moments(group: Ints, values: Floats) -> tuple[Ints, Floats, Floats]:
    """By group, from 0 with no gaps: the count, the mean and the sum of squared deviations."""
    counts = np.bincount(group)
    means = np.bincount(group, values) / counts
    return counts, means, np.bincount(group, (values - means[group]) ** 2).round(12).astype(float)


def _between_trials(code: Ints, run: Ints, scenario: Ints, means: Floats, size: int) -> Floats:
    """By scenario, the variance of its trials within a run; where runs have one trial, across main's runs."""
    variance = np.full(size, np.nan)
    for together in (code, run):
        cells, group = np.unique((together + 1) * size + scenario, return_inverse=True)
        counts, _, squares = _moments(group, means)
        freedom = np.bincount(cells % size, counts - 1, size)
        np.divide(np.bincount(cells % size, squares, size), freedom, out=variance, where=freedom > 0)
    return variance
