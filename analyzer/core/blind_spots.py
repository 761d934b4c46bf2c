"""What main and the candidate both run, but only one of them has any score for. It cannot be compared."""

import numpy as np

from regate.analyzer.core.columns import Bools, named
from regate.analyzer.core.coverage import Coverage
from regate.analyzer.core.findings import Finding
from regate.analyzer.core.rows import Coded, Rows
from regate.analyzer.stats.scores import Floats
from regate.datasets.wording import listed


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
        findings.append(Finding("coverage", "unscored", message, ("coverage",), tuple(names)))
    # An evaluator that seldom applies on main may find nothing to judge by chance.
    if names := named(coded.evaluators, idle_evaluators & (2 * scored > rows).any(axis=0)):
        message = f"{listed(names)} had nothing to judge in any trial, unlike on main."
        findings.append(Finding("coverage", "unscored", message, ("coverage",)))

    lost_on_main = coded.per_cell(main, main.applies).any(axis=0) & ~scored.any(axis=0)
    imperfect = coded.per_cell(coded.candidate, coded.candidate.score < 1).any(axis=0)
    if scored.any() and (names := named(coded.evaluators, lost_on_main & imperfect)):
        message = f"Main's runs have no score from {listed(names)} to compare with. Record a full run on main."
        findings.append(Finding("baseline", "unscored", message, ("baseline",)))
    return findings
