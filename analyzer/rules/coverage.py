"""Whether enough of what was planned came back to judge the candidate at all."""

from dataclasses import dataclass

import numpy as np

from regate.analyzer.rules.rows import SEVERITY_RANKS, Coded, Rows
from regate.analyzer.rules.verdict import Finding
from regate.analyzer.stats.missing import Excess, Losses, find_excess
from regate.datasets.support.wording import counted, listed
from regate.datasets.tool_names import GUARDS
from regate.warehouse.decisions.subjects import Subject
from regate.warehouse.runs.baselines import LEAST_SCORED_SHARE
from regate.warehouse.runs.columns import Bools, Floats, Ints, named


@dataclass(frozen=True)
class Coverage:
    """Trials by [scenario, evaluator]."""

    planned: Floats
    scored: Floats
    outages: Floats  # lost to an outside service, which another trial makes good
    errors: Floats  # lost to anything else, which nothing makes good
    owed: Floats  # what outages took from a critical scenario, and is not made good yet
    unguarded: Bools  # has errors where a single trial could have been a veto
    excess: Excess  # has errors that main does not have

    @property
    def mendable(self) -> bool:
        """Whether more trials could still lead to a pass."""
        return not (self.unguarded.any() or self.excess.sure.any())

    def shares(self) -> Floats:
        """Per evaluator, the share of its planned trials that are evidence."""
        arrived, planned = np.minimum(self.scored, self.planned).sum(axis=0), self.planned.sum(axis=0)
        return np.where(planned > 0, arrived / np.maximum(planned, 1), 1)

    def lost_trials(self) -> Ints:
        """Per scenario, the trials to run again before a verdict is possible."""
        short = (self.scored == 0) | (self.shares() < LEAST_SCORED_SHARE)
        again = np.where(short, self.planned - self.scored, self.owed) * self.mendable
        lost: Ints = again.max(axis=1, initial=0).astype(np.intp)
        return lost


def measure_coverage(coded: Coded, main: Rows, quarantined: Bools, full_trials: int) -> Coverage:
    """A pool plans what its largest run does, so a re-run makes up for an outage. Every other loss stays counted."""
    candidate = coded.candidate
    scored, outages, errors = (
        coded.per_cell(candidate, rows) for rows in (~np.isnan(candidate.score), candidate.outage, candidate.errors())
    )
    largest = np.zeros(coded.shape)
    for run in range(candidate.run.max(initial=-1) + 1):
        largest = np.maximum(largest, coded.per_cell(candidate, candidate.applies & (candidate.run == run)))
    planned = np.maximum(largest, scored + errors)
    unguarded, owed = np.zeros(coded.shape, bool), np.zeros(coded.shape)
    excess = Excess(unguarded, unguarded)
    if not (outages.any() or errors.any()):
        return Coverage(planned, scored, outages, errors, owed, unguarded, excess)

    severity = coded.value_per_cell(candidate, candidate.severity).max(axis=1, keepdims=True)
    critical = severity == SEVERITY_RANKS["critical"]
    # A run's rows include its retries, so its size is read from the scenario that has fewest.
    sizes = largest.max(axis=1)
    due = np.minimum(largest, max(full_trials, sizes[sizes > 0].min()))
    owed = np.clip(due - scored, 0, outages) * critical
    if errors.any():
        unguarded = (errors > 0) & (critical | _guards(coded))
        counts = ~quarantined[:, None] & ~unguarded
        newest = main.where(main.run == main.run.max(initial=0))
        now = Losses(errors * counts, (errors + scored) * counts)
        excess = find_excess(now, _losses(coded, main), _losses(coded, newest))
    return Coverage(planned, scored, outages, errors, owed, unguarded, excess)


def _losses(coded: Coded, rows: Rows) -> Losses:
    errors = rows.errors()
    return Losses(coded.per_cell(rows, errors), coded.per_cell(rows, errors | ~np.isnan(rows.score)))


def _guards(coded: Coded) -> Bools:
    """Per evaluator: the built-in guards, and any other that has vetoed a scenario which is not critical."""
    guards = np.array([name in GUARDS for name in coded.evaluators])
    for rows in (coded.history, coded.candidate):
        guards[rows.evaluator[rows.veto & (rows.severity < SEVERITY_RANKS["critical"])]] = True
    return guards


def coverage_findings(coded: Coded, coverage: Coverage) -> list[Finding]:
    if not coverage.planned.any():
        return [_unscored("The candidate has no score to judge.")]
    findings = []
    short = np.flatnonzero(coverage.shares() < LEAST_SCORED_SHARE)
    if len(short):
        worst = short[coverage.shares()[short].argmin()]
        arrived = np.minimum(coverage.scored, coverage.planned)[:, worst].sum()
        message = f"{f'Only {arrived:,.0f}' if arrived else 'None'} of {coverage.planned[:, worst].sum():,.0f} scored"
        if len(coded.evaluators) > 1 and coverage.scored.any():  # if all have none, no one evaluator is to blame
            message += f" by {coded.evaluators[worst]}"
        message += f"; a verdict needs {LEAST_SCORED_SHARE:.0%} of the planned trials."
        if coverage.outages[:, worst].any() and not coverage.errors[:, worst].any():
            message += " An outside service was down, so run it again."
        findings.append(_unscored(message))

    empty = (coverage.planned > 0) & (coverage.scored == 0)
    blank = empty.any(axis=1) & ~coverage.scored.any(axis=1)
    if blank.any():
        names = named(coded.scenarios, blank)
        findings.append(_unscored(f"No scored trial for {counted(len(names), 'scenario')}: {listed(names)}.", names))
    for e in np.flatnonzero(empty[~blank].any(axis=0)):
        names = named(coded.scenarios, empty[:, e] & ~blank)
        findings.append(_unscored(f"{coded.evaluators[e]} gave no score for {listed(names)}.", names))
    return findings + _loss_findings(coded, coverage)


def _loss_findings(coded: Coded, coverage: Coverage) -> list[Finding]:
    findings = []
    for cells, why in (
        (coverage.unguarded, "One such trial could have been a veto"),
        (coverage.excess.sure, "Main does not lose so many, and a wrong answer can be the cause"),
    ):
        for e in np.flatnonzero(cells.any(axis=0)):
            names, lost = named(coded.scenarios, cells[:, e]), int(coverage.errors[cells[:, e], e].sum())
            message = f"{coded.evaluators[e]} lost {counted(lost, 'score')} in {listed(names)}, not to an outage. "
            findings.append(_unscored(f"{message}{why}, so running again does not make up for it.", names))
    if names := named(coded.scenarios, coverage.owed.any(axis=1) & coverage.scored.any(axis=1)):
        message = f"A critical scenario needs all its trials, and an outage took some from {listed(names)}."
        findings.append(_unscored(message, names))
    return findings


def _unscored(message: str, scenarios: list[str] | None = None) -> Finding:
    return Finding("coverage", "unscored", message, (Subject("coverage"),), tuple(scenarios or ()))


def blind_spots(coded: Coded, main: Rows, coverage: Coverage, in_suite: Bools, compared: Floats) -> list[Finding]:
    """`main` holds the history's comparable rows, and `compared` its trials that count by [scenario, evaluator]."""
    planned = coverage.planned
    idle_scenarios, idle_evaluators = in_suite & ~planned.any(axis=1), ~planned.any(axis=0)
    if not planned.any() or not (idle_scenarios.any() or idle_evaluators.any() or not compared.any(axis=0).all()):
        return []
    rows, scored = coded.per_cell(main), coded.per_cell(main, ~np.isnan(main.score))
    findings = []

    if names := named(coded.scenarios, idle_scenarios & scored.any(axis=1)):
        message = f"No evaluator had anything to judge in {listed(names)}, unlike on main. "
        message += "If that is meant, add an expectation that applies."
        findings.append(Finding("coverage", "unscored", message, (Subject("coverage"),), tuple(names)))
    # An evaluator that seldom applies on main may find nothing to judge by chance.
    if names := named(coded.evaluators, idle_evaluators & (2 * scored > rows).any(axis=0)):
        message = f"{listed(names)} had nothing to judge in any trial, unlike on main."
        findings.append(Finding("coverage", "unscored", message, (Subject("coverage"),)))

    lost_on_main = coded.per_cell(main, main.applies).any(axis=0) & ~scored.any(axis=0)
    imperfect = coded.per_cell(coded.candidate, coded.candidate.score < 1).any(axis=0)
    if scored.any() and (names := named(coded.evaluators, lost_on_main & imperfect)):
        message = f"Main's runs have no score from {listed(names)} to compare with. Record a full run on main."
        findings.append(Finding("baseline", "unscored", message, (Subject("baseline"),)))
    return findings
