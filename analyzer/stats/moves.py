"""Which scenarios clearly fell and which clearly rose, and whether the gains make up for the losses."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from regate.analyzer.stats.distributions import normal_quantile
from regate.analyzer.stats.intervals import Changes, Z, rate_changes
from regate.analyzer.stats.tuning import AS_MUCH, FALSE_MOVES, LEAST_MOVE, LEAST_MOVE_TRIALS
from regate.warehouse.runs.columns import Bools, Floats


class Moves(NamedTuple):
    """By [scenario, evaluator]."""

    change: Floats  # 0 where a side has no trial
    lost: Bools
    gained: Bools


def clear_moves(changes: Changes) -> Moves:
    """Each interval is widened for the number of scenarios that had room to move that way (Bonferroni).

    It is at least as wide as a pass rate's, since a graded judge's rare slips make its own interval too narrow.
    """
    as_rates = rate_changes(*changes[:4])
    low, high = np.minimum(changes.low, as_rates.low), np.maximum(changes.high, as_rates.high)
    change = np.nan_to_num(changes.candidate - changes.main)
    tried = changes.candidate_trials >= LEAST_MOVE_TRIALS

    def is_clear(size: Floats, error: Floats, room: Floats) -> Bools:
        tests = max(int((room >= 2 * LEAST_MOVE).any(axis=1).sum()), 1)
        widening = max(float(normal_quantile(np.array(1 - FALSE_MOVES / tests))) / Z, 1)
        return np.asarray(tried & (size >= LEAST_MOVE) & (size > widening * error))

    lost = is_clear(-change, high - change, changes.main)
    return Moves(change, lost, is_clear(change, change - low, 1 - changes.main))


def gained_as_much(moves: Moves, evaluator: int, blamed: Sequence[int]) -> bool:
    """The blamed scenarios count as losses, however few their trials."""
    change, lost = moves.change[:, evaluator], moves.lost[:, evaluator].copy()
    lost[list(blamed)] = True
    gain = float(change[moves.gained[:, evaluator]].sum())
    return gain > 0 and gain >= AS_MUCH * float(np.maximum(-change[lost], 0).sum()) - 1e-9
