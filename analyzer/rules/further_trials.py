"""Which trials are still worth running: those that the statistics ask for, that a rule needs, or that were lost."""

import numpy as np

from regate.analyzer.rules.evidence import Evidence
from regate.analyzer.rules.floors import near_a_floor
from regate.analyzer.rules.policy import Policy
from regate.analyzer.rules.verdict import Finding
from regate.analyzer.stats.decision import Decision, Thresholds
from regate.analyzer.stats.plan import RETRIES, Limits, plan
from regate.datasets.support.wording import counted, listed
from regate.warehouse.decisions.subjects import Subject
from regate.warehouse.runs.baselines import LEAST_SCORED_SHARE
from regate.warehouse.runs.columns import Ints, named

OUTAGE = 0.5  # the share of scored trials under which another round is not even tried
CLOSER_LOOK = 8  # trials of a scenario that lost a score, to tell an accident from a habit


def next_trials(evidence: Evidence, policy: Policy, thresholds: Thresholds, decision: Decision) -> dict[str, int]:
    failed = decision.outcome == "fail" or any(finding.rule == "veto" for finding in evidence.findings)
    if failed or not evidence.coverage.mendable or _feeds_an_outage(evidence, policy):
        return {}
    # No limit on rounds holds these back, since no verdict but a fail is possible without them.
    more = np.minimum(trials_to_clear(evidence), 2 * policy.most_trials + RETRIES - evidence.spent)
    if (rounds_left := policy.rounds - evidence.context.rounds_done) > 0 and not decision.clear:
        more = np.maximum(more, _within_limits(evidence, policy, thresholds, rounds_left))
    return {evidence.scenarios[s]: int(more[s]) for s in np.flatnonzero(more * evidence.in_suite > 0)}


def _within_limits(evidence: Evidence, policy: Policy, thresholds: Thresholds, rounds_left: int) -> Ints:
    spent, coverage = evidence.spent, evidence.coverage
    mean_trials = policy.mean_trials + np.minimum(spent, suspected(evidence)).sum() / max(len(spent), 1)
    most = policy.most_trials_of(int((~evidence.untouched).sum()), len(spent))
    limits = Limits(mean_trials, most, policy.full_trials, rounds_left)
    # With one round left there is no later chance to top up for a floor.
    floored = near_a_floor(evidence.means, policy) or (rounds_left == 1 and bool(policy.floors or policy.tag_floors))
    wanted = plan(evidence.statistics, thresholds, limits, spent, evidence.critical | floored, evidence.untouched)
    wanted = np.maximum(wanted, np.minimum(coverage.lost_trials(), policy.most_trials - spent))
    look = np.maximum(min(CLOSER_LOOK, policy.most_trials) - spent - wanted, 0) * coverage.excess.in_doubt.any(axis=1)
    room = max(int(mean_trials * len(spent)) - int(spent.sum() + wanted.sum()), 0)
    return np.asarray(wanted + np.minimum(look, room // max(int(np.count_nonzero(look)), 1)))


def _feeds_an_outage(evidence: Evidence, policy: Policy) -> bool:
    """Whether what was lost has been tried again already, or is too much for a second try to make good."""
    if evidence.covered or not evidence.spent.any():
        return False
    coverage, rounds, ran = evidence.coverage, evidence.context.rounds_done, evidence.spent > 0
    planned, scored = coverage.planned[ran], coverage.scored[ran]
    if ((scored == 0) & (planned >= policy.full_trials + RETRIES)).any():
        return True
    share = float(np.min((scored.sum(axis=0) + 1e-9) / (planned.sum(axis=0) + 1e-9)))
    return (rounds >= 1 and share < OUTAGE) or (rounds >= 2 and share < LEAST_SCORED_SHARE)


def suspected(evidence: Evidence) -> Ints:
    """Per scenario, the trials that clear it. None can clear one that has nothing to be compared with."""
    context = evidence.context
    if not context.suspects:
        return np.zeros_like(evidence.spent)
    needed = {context.aliases.get(name, name): trials for name, trials in context.suspects.items()}
    compared = evidence.in_suite & ~evidence.quarantined & evidence.statistics.changes.main_trials.any(axis=1)
    return np.array([needed.get(name, 0) for name in evidence.scenarios], np.intp) * compared


def trials_to_clear(evidence: Evidence) -> Ints:
    """Per scenario, the trials that are still missing. A trial that lost a score has cleared nothing."""
    lost = (evidence.coverage.outages + evidence.coverage.errors).max(axis=1, initial=0).astype(np.intp)
    return np.asarray(np.maximum(suspected(evidence) - (evidence.spent - lost), 0))


def suspect_findings(evidence: Evidence) -> list[Finding]:
    if not evidence.context.suspects or not (
        names := named(evidence.scenarios, (more := trials_to_clear(evidence)) > 0)
    ):
        return []
    message = f"An earlier verdict on this change blamed {listed(names)}. Clearing that takes "
    message += (
        f"{counted(int(more.sum()), 'more trial')}: run those in `next_trials`, as `analyzer gate --collect` does."
    )
    return [Finding("suspect", "unscored", message, tuple(Subject("suspect", name) for name in names), tuple(names))]
