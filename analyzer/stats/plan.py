"""The third step of a verdict: which further trials are worth running.

A trial is run if it is expected to settle enough of the remaining doubt. The chance that a
regression stays hidden falls exponentially with the Bhattacharyya distance that the trials add up.
"""

from dataclasses import dataclass

import numpy as np

from regate.analyzer.stats.decision import Thresholds, weigh_up
from regate.analyzer.stats.evidence import StatisticalEvidence
from regate.analyzer.stats.kinds import ONE
from regate.analyzer.stats.scores import ratio
from regate.analyzer.stats.tuning import (
    EVEN_ODDS,
    LAST_ROUNDS,
    OPENING,
    ROUND_PRICE,
    SCALE,
    STEADY_SCORE,
    TOUCHED_TRIALS,
    TRIAL_PRICE,
)
from regate.warehouse.runs.columns import Bools, Floats, Ints

RETRIES = 2  # of a trial that is needed and gave no score
SLICES = 4  # trials are handed out to this part of the suite at a time, as each makes the next worth less


@dataclass(frozen=True)
class Limits:
    mean_trials: float = 6  # per scenario, averaged over the suite
    most_trials: int = 16  # of any one scenario
    full_trials: int = 3  # what a critical scenario always gets, and one that has no history
    rounds_left: int = 6


def plan(
    evidence: StatisticalEvidence,
    thresholds: Thresholds,
    limits: Limits,
    spent: Ints,
    in_full: Bools,
    idle: Bools | None = None,
) -> Ints:
    """Further trials per scenario, after the `spent` ones. Scenarios `in_full` get at least the full number.

    The `idle` get none, which leaves more for each steady one of the rest.
    """
    standing = weigh_up(evidence, thresholds)
    if limits.rounds_left <= 0 or standing.clear:
        return np.zeros_like(spent)
    changes = evidence.changes
    scored = changes.candidate_trials.max(axis=1, initial=0).astype(int)
    known = changes.main_trials.any(axis=1)
    needed = np.where(in_full | ~known, limits.full_trials, 1)
    active = len(spent) if idle is None else max(int((~idle).sum()), 1)
    spared = min(TOUCHED_TRIALS * len(spent) // (10 * active), TOUCHED_TRIALS, limits.most_trials)
    needed = np.maximum(needed, spared * (changes.main >= STEADY_SCORE).any(axis=1))
    room = np.maximum(max(limits.most_trials, limits.full_trials) - spent, 0)
    room = room if idle is None else room * ~idle
    owed: Ints = np.clip(needed - np.maximum(scored, spent - RETRIES * known), 0, room)
    if not changes.main_trials.any():
        return owed

    doubt = np.exp(standing.factors - np.logaddexp(0, standing.total - np.log(EVEN_ODDS)))
    # The active share all the doubt. This keeps each at the price that it would have in the whole suite.
    price = TRIAL_PRICE / len(spent) ** SCALE * len(spent) / active
    price *= LAST_ROUNDS.get(limits.rounds_left, 1 if scored.any() else OPENING)
    budget = int(limits.mean_trials * len(spent)) - int(spent.sum())
    share = 2 / 3 if limits.rounds_left > 1 else 1  # some are kept for the suspects that this round turns up
    trials, settled = _allocate(evidence, doubt, owed, room, int(budget * share), price)
    if not trials.any() and budget < 2 * len(spent):
        trials, settled = _allocate(evidence, doubt, owed, room, budget, price)
    worthwhile = owed.any() or settled - price * trials.sum() > ROUND_PRICE
    return trials if worthwhile else owed


def _allocate(
    evidence: StatisticalEvidence, doubt: Floats, trials: Ints, room: Ints, budget: int, price: float
) -> tuple[Ints, float]:
    """Add trials where they settle most, while that is worth their price. Also returns the doubt that they settle."""
    scenarios = len(trials)
    shares = ratio(evidence.suspects, evidence.suspects.sum(axis=2, keepdims=True))
    lone = (doubt[:, ONE, None] * shares).reshape(-1, scenarios)
    lone_rate = 2 * evidence.information[:, ONE].reshape(-1, scenarios)
    broad = doubt[:, ONE.stop :].ravel()
    broad_rate = 2 * evidence.information[:, ONE.stop :].reshape(-1, scenarios)[broad > 1e-6]
    broad = broad[broad > 1e-6]
    lone_gain = lone * -np.expm1(-lone_rate)
    trials = trials.copy()
    while (left := budget - int(trials.sum())) > 0:
        gain = (lone_gain * np.exp(-lone_rate * trials)).sum(axis=0) + broad * np.exp(-broad_rate @ trials) @ broad_rate
        gain = np.where(trials < room, gain / price, 0).round(4)
        ranked = np.sort(gain)[::-1]
        chosen = (gain >= ranked[scenarios // SLICES]) & (gain > 1)
        if chosen.sum() > left:  # scenarios with the same record are treated alike, whatever their names
            chosen &= gain > ranked[left]
        if not chosen.any():
            break
        trials += chosen
    return trials, float((lone * -np.expm1(-lone_rate * trials)).sum() + broad @ -np.expm1(-broad_rate @ trials))
