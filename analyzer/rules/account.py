"""All that a stopped change clearly lost and gained, and the trials that it takes to know."""

import numpy as np

from regate.analyzer.rules.changes import change_on
from regate.analyzer.rules.evidence import Evidence
from regate.analyzer.rules.policy import Policy
from regate.analyzer.rules.verdict import LossesAndGains, ScenarioChange
from regate.analyzer.stats.decision import Decision
from regate.analyzer.stats.moves import Moves, clear_moves
from regate.analyzer.stats.tuning import DOUBTFUL_MOVE, LEAST_MOVE_TRIALS
from regate.warehouse.runs.columns import Bools, Floats, Ints, named


def account_of(evidence: Evidence, policy: Policy, decision: Decision) -> LossesAndGains | None:
    """None without a regression, and when the whole suite fell: accepting that covers every scenario."""
    if decision.outcome == "pass" or decision.kind == "all":
        return None
    moves = clear_moves(evidence.statistics.changes)
    blamed = np.isin(np.arange(len(evidence.scenarios)), decision.culprits[: decision.likely])
    lost = moves.lost.any(axis=1) | blamed
    gained = moves.gained.any(axis=1) & ~lost
    unsettled = ((np.abs(moves.change) >= DOUBTFUL_MOVE) & ~moves.lost & ~moves.gained).any(axis=1) & ~lost & ~gained
    # A scenario is blamed on its worst stretch of luck, so beside a gain the size of its loss needs a fair look too.
    weighed = (lost | gained) & bool(gained.any() and decision.outcome == "fail")
    thorough = decision.outcome == "review" or bool(gained.any())
    more = _trials(evidence, policy, np.abs(moves.change).max(axis=1), unsettled | weighed, thorough=thorough)
    return LossesAndGains(
        lost=_largest(evidence, moves, lost, moves.lost | blamed[:, None], -1),
        gained=_largest(evidence, moves, gained, moves.gained, 1),
        unsettled=named(evidence.scenarios, unsettled),
        next_trials={evidence.scenarios[s]: int(more[s]) for s in np.flatnonzero(more)},
    )


def _largest(evidence: Evidence, moves: Moves, chosen: Bools, cells: Bools, sign: int) -> list[ScenarioChange]:
    """The largest move first, each on the evaluator where it moved most."""
    size = np.where(cells, sign * moves.change, 0)
    rows = sorted(np.flatnonzero(chosen).tolist(), key=lambda s: -size[s].max())
    return [change_on(evidence, s, int(size[s].argmax())) for s in rows]


def _trials(evidence: Evidence, policy: Policy, moved: Floats, unsettled: Bools, *, thorough: bool) -> Ints:
    """A plain failure pays only for a look at what seems to have moved, and at what main often fails."""
    spent, main = evidence.spent, evidence.statistics.changes.main
    vetoed = any(finding.rule == "veto" for finding in evidence.findings)
    if vetoed or not evidence.covered or evidence.context.rounds_done >= policy.rounds:
        return np.zeros_like(spent)
    tried = (spent > 0) & ~evidence.untouched & ~np.isnan(main).all(axis=1)
    looked_at = tried & (thorough | (main <= 1 - 2 * DOUBTFUL_MOVE).any(axis=1))
    wanted = np.maximum(unsettled * (2 * spent + 2), looked_at * max(policy.full_trials, LEAST_MOVE_TRIALS))
    more = np.maximum(np.minimum(wanted, policy.most_trials) - spent, 0)
    # The largest moves come first, should the budget not reach to everything.
    room = max(int(policy.mean_trials * len(spent)) - int(spent.sum()), 0)
    order = np.argsort(-moved * unsettled, kind="stable")
    more[order] = np.diff(np.minimum(more[order].cumsum(), room), prepend=0)
    return np.asarray(more)
