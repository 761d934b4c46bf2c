"""Scenarios that an earlier verdict on this change blamed. A lucky trial or two must not clear them."""

import numpy as np

from regate.analyzer.core.columns import Bools, Ints, named
from regate.analyzer.core.evidence import Evidence
from regate.analyzer.core.findings import Finding
from regate.analyzer.core.policy import Policy
from regate.datasets.wording import counted, listed


def suspected(evidence: Evidence) -> Bools:
    """Per scenario. Trials cannot clear one that the suite lacks, or that has nothing to be compared with."""
    context = evidence.context
    names = context.suspects | {context.aliases.get(name, name) for name in context.suspects}
    if not names:
        return np.zeros_like(evidence.in_suite)
    blamed = np.array([name in names for name in evidence.scenarios], bool)
    return np.asarray(blamed & evidence.in_suite & evidence.statistics.changes.main_trials.any(axis=1))


def trials_to_clear(evidence: Evidence, policy: Policy) -> Ints:
    """Per scenario, the trials that are still missing. A trial that lost a score has cleared nothing."""
    lost = (evidence.coverage.outages + evidence.coverage.errors).max(axis=1, initial=0).astype(np.intp)
    return np.maximum(policy.most_trials - (evidence.spent - lost), 0) * suspected(evidence)


def suspect_findings(evidence: Evidence, policy: Policy) -> list[Finding]:
    if not evidence.context.suspects or not (names := named(evidence.scenarios, trials_to_clear(evidence, policy) > 0)):
        return []
    message = f"An earlier verdict on this change blamed {listed(names)}. Clearing a scenario takes "
    message += f"{counted(policy.most_trials, 'trial')}: run those in `next_trials`, as `analyzer gate --collect` does."
    return [Finding("suspect", "unscored", message, tuple(f"suspect:{name}" for name in names), tuple(names))]
