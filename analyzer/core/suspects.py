"""Scenarios that an earlier verdict on this change blamed. A lucky trial or two must not clear them."""

import numpy as np

from regate.analyzer.core.columns import Ints, named
from regate.analyzer.core.evidence import Evidence
from regate.analyzer.core.findings import Finding
from regate.datasets.wording import counted, listed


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
    return [Finding("suspect", "unscored", message, tuple(f"suspect:{name}" for name in names), tuple(names))]
