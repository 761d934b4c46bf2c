"""Whether enough of what was planned came back to judge the candidate at all."""

from dataclasses import dataclass

import numpy as np

from regate.analyzer.core.columns import Floats, Ints, named
from regate.analyzer.core.findings import Finding
from regate.analyzer.core.rows import Coded
from regate.datasets.wording import counted, listed

LEAST_SCORED_SHARE = 0.8


@dataclass(frozen=True)
class Coverage:
    """Trials by [scenario, evaluator]."""

    planned: Floats
    scored: Floats

    def shares(self) -> Floats:
        """Per evaluator, the share of its planned trials that are evidence."""
        arrived, planned = np.minimum(self.scored, self.planned).sum(axis=0), self.planned.sum(axis=0)
        return np.where(planned > 0, arrived / np.maximum(planned, 1), 1)

    def lost_trials(self) -> Ints:
        """Per scenario, the trials to run again before a verdict is possible."""
        short = (self.scored == 0) | (self.shares() < LEAST_SCORED_SHARE)
        lost: Ints = np.where(short, self.planned - self.scored, 0).max(axis=1, initial=0).astype(np.intp)
        return lost


def measure_coverage(coded: Coded) -> Coverage:
    """A pool plans what its largest run does, so a re-run after an outage makes up for the trials that were lost."""
    candidate = coded.candidate
    planned = np.zeros(coded.shape)
    for run in range(candidate.run.max(initial=-1) + 1):
        planned = np.maximum(planned, coded.per_cell(candidate, candidate.applies & (candidate.run == run)))
    return Coverage(planned, coded.per_cell(candidate, ~np.isnan(candidate.score)))


def coverage_findings(coded: Coded, coverage: Coverage) -> list[Finding]:
    if not coverage.planned.any():
        return [_unscored("The candidate has no score to judge.")]
    findings = []
    short = np.flatnonzero(coverage.shares() < LEAST_SCORED_SHARE)
    if len(short):
        worst = short[coverage.shares()[short].argmin()]
        arrived = np.minimum(coverage.scored, coverage.planned)[:, worst].sum()
        message = f"{f'Only {arrived:,.0f}' if arrived else 'None'} of {coverage.planned[:, worst].sum():,.0f} scored"
        if len(coded.evaluators) > 1:
            message += f" by {coded.evaluators[worst]}"
        findings.append(_unscored(f"{message}; a verdict needs {LEAST_SCORED_SHARE:.0%} of the planned trials."))

    empty = (coverage.planned > 0) & (coverage.scored == 0)
    blank = empty.any(axis=1) & ~coverage.scored.any(axis=1)
    if blank.any():
        names = named(coded.scenarios, blank)
        findings.append(_unscored(f"No scored trial for {counted(len(names), 'scenario')}: {listed(names)}.", names))
    for e in np.flatnonzero(empty[~blank].any(axis=0)):
        names = named(coded.scenarios, empty[:, e] & ~blank)
        findings.append(_unscored(f"{coded.evaluators[e]} gave no score for {listed(names)}.", names))
    return findings


def _unscored(message: str, scenarios: list[str] | None = None) -> Finding:
    return Finding("coverage", "unscored", message, ("coverage",), tuple(scenarios or ()))
