"""A judge against others: the maintainers' reviews, and the exact checks."""

from dataclasses import dataclass

import numpy as np

from regate.analyzer.judges.doubt import doubts
from regate.analyzer.judges.judgings import NO_OPINION, PASSES, Judged
from regate.analyzer.stats.intervals import Rate, rate
from regate.warehouse.runs.columns import Bools, Floats

MOST_LEVELS = 7  # a finer scale is shown in quarters
DOUBTFUL_SHARE = 0.1  # of a judge's scores: those that the queue puts first
LEAST_ORDINARY = 10  # reviews of the other scores, before the figures can speak for all


@dataclass(frozen=True)
class Agreement:
    reviews: int
    representative: bool  # if so, `exact` and `kappa` are weighted to speak for all of the judge's scores
    exact: Rate  # marked as right
    kappa: float | None  # Cohen's, with quadratic weights; None when every score is the same
    levels: list[float]
    confusion: list[list[int]]  # reviews, by [the right score's level][the judge's level]


@dataclass(frozen=True)
class Disagreement:
    trials: int  # that an exact check scored too
    rate: Rate
    lenient: int  # the judge passed what a check failed
    strict: int  # the judge failed what every check passed


def measure_agreement(judged: Judged) -> Agreement | None:
    reviewed = ~np.isnan(judged.right_score) & judged.current
    if not reviewed.any():
        return None
    weights = _weights(judged, reviewed)
    right, given = judged.right_score[reviewed], judged.score[reviewed]
    exact = rate(right == given, weights)
    scores = np.stack([right, given]).round(2)
    scores = scores if len(np.unique(scores)) <= MOST_LEVELS else np.rint(scores * 4) / 4
    levels = np.unique(scores)
    confusion = np.zeros((len(levels), len(levels)), int)
    np.add.at(confusion, tuple(levels.searchsorted(scores)), 1)
    kappa = weighted_kappa(right, given, weights)
    assert exact
    return Agreement(len(right), weights is not None, exact, kappa, levels.tolist(), confusion.tolist())


def weighted_kappa(first: Floats, second: Floats, weights: Floats | None = None) -> float | None:
    def mean(values: Floats) -> float:
        return float(np.average(values, weights=weights))

    by_chance = mean(first**2) + mean(second**2) - 2 * mean(first) * mean(second)
    return 1 - mean((first - second) ** 2) / by_chance if by_chance > 1e-12 else None


def measure_disagreement(judged: Judged) -> Disagreement | None:
    both = judged.current & (judged.checks != NO_OPINION)
    by_judge, by_checks = judged.score[both] >= judged.pass_mark, judged.checks[both] == PASSES
    lenient, strict = int((by_judge & ~by_checks).sum()), int((~by_judge & by_checks).sum())
    found = rate(by_judge != by_checks)
    return Disagreement(len(by_judge), found, lenient, strict) if found else None


def _weights(judged: Judged, reviewed: Bools) -> Floats | None:
    """Doubtful scores get most of the reviews, so each review stands only for scores as doubtful as its own."""
    chance = doubts(judged, learn=False).chance
    doubtful = (chance > np.quantile(chance[judged.current], 1 - DOUBTFUL_SHARE)).astype(np.intp)
    scores, reviews = (np.bincount(doubtful[chosen], minlength=2) for chosen in (judged.current, reviewed))
    if reviews[0] < LEAST_ORDINARY:
        return None
    return np.asarray((scores / np.maximum(reviews, 1))[doubtful[reviewed]])
