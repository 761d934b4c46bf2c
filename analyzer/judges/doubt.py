"""The chance that a judge's score is wrong, from all else that is known of the trial.

A trial truly passes or fails, and the judge errs at some rate. What usually happens in the same
scenario, when the exact checks and the other judges say the same, is the prior; repeated judgings are more votes.
"""

from typing import NamedTuple

import numpy as np

from regate.analyzer.judges.judgings import Judged
from regate.warehouse.runs.columns import Bools, Floats, Ints

USUAL_ERROR = 0.06
SHRINKAGE = 4  # trials' worth of weight that the wider group has in a scenario's usual result
BLIND_SPOTS = 0.02  # the share of scenarios in which a judge is wrong every time, however often it is asked
SPLIT_VOTE = 0.3  # the least chance when its own judgings fall on both sides of the pass mark
REVIEWS_OF_PRIOR = 5


class Doubts(NamedTuple):
    """By item."""

    chance: Floats
    others: Ints  # the scenario's other trials
    unlike: Ints  # those of them on the other side of the pass mark
    judgings: Ints
    dissents: Ints  # judgings on the other side of it


def doubts(judged: Judged, *, learn: bool = True) -> Doubts:
    """With `learn`, reviews move the rate of error of the judge and of each scenario."""
    passes, size = judged.score >= judged.pass_mark, len(judged.score)
    scenario = np.unique(judged.scenario * (len(judged.identities) + 1) + judged.identity, return_inverse=True)[1]
    context = judged.checks * 3 + judged.peers
    overall = _others(np.zeros(size, np.intp), passes, 0.5, 1)
    in_context, in_scenario = _others(context, passes, overall, SHRINKAGE), _others(scenario, passes, overall, 1)
    both = _odds(in_context) * _odds(in_scenario) / _odds(overall)
    expected = _others(scenario * 9 + context, passes, both / (1 + both), SHRINKAGE)
    alike = np.where(passes, expected, 1 - expected)
    truly = ((alike - USUAL_ERROR / 2) / (1 - USUAL_ERROR)).clip(0.01, 0.99)

    judgings = np.bincount(judged.item, minlength=size)
    dissents = np.bincount(judged.item, (judged.value >= judged.pass_mark) != passes[judged.item], size).astype(np.intp)
    votes = np.sqrt(np.maximum(judgings - 2 * dissents, 0))  # a judge repeats its mistakes, so votes count for less
    error = _error_rates(judged, scenario) if learn else USUAL_ERROR
    odds = _odds(np.asarray(error)) ** votes / _odds(truly)
    wrong_side = np.maximum(odds / (1 + odds), SPLIT_VOTE * (dissents > 0))
    usual_score = _others(scenario * 2 + passes, judged.score, judged.score, 1)
    wavers = np.bincount(judged.item, abs(judged.value - judged.score[judged.item]), size) / judgings
    wrong_grade = error * (0.1 + 4 * (abs(judged.score - usual_score) + wavers)).clip(max=1)
    usual = np.where(passes, in_scenario, 1 - in_scenario)
    blind = BLIND_SPOTS * usual * _odds(np.where(passes, 1 - in_context, in_context))
    trials, side = np.bincount(scenario)[scenario], scenario * 2 + passes
    chance = 1 - (1 - wrong_side) * (1 - wrong_grade) / (1 + blind)
    return Doubts(chance, trials - 1, trials - np.bincount(side)[side], judgings, dissents)


def _others(group: Ints, values: Floats | Bools, prior: Floats | float, weight: float) -> Floats:
    """For each item, the mean of the others in its group, drawn towards the prior."""
    sums, counts = np.bincount(group, values)[group] - values, np.bincount(group)[group] - 1
    return np.asarray((sums + weight * prior) / (counts + weight))


def _odds(chance: Floats) -> Floats:
    return chance / (1 - chance)


def _error_rates(judged: Judged, scenario: Ints) -> Floats:
    """Reviewed scores were mostly picked for looking wrong, so they count for only a part of a judge's rate."""
    reviewed = ~np.isnan(judged.right_score)
    wrong = reviewed & (judged.right_score != judged.score)
    found = (wrong.sum() + 4 * REVIEWS_OF_PRIOR * USUAL_ERROR) / (reviewed.sum() + 4 * REVIEWS_OF_PRIOR)
    local = (np.bincount(scenario, wrong) + REVIEWS_OF_PRIOR * found) / (
        np.bincount(scenario, reviewed) + REVIEWS_OF_PRIOR
    )
    return np.asarray(np.minimum(np.sqrt(USUAL_ERROR * found) * local / found, 0.45)[scenario])
