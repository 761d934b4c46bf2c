"""Vetoes: a single trial that breaks a guard stops the change, whatever the statistics say."""

import numpy as np

from regate.analyzer.rules.rows import SEVERITY_RANKS, Coded, Rows
from regate.analyzer.rules.verdict import Finding
from regate.datasets.support.wording import counted, listed
from regate.warehouse.decisions.subjects import Subject
from regate.warehouse.runs.columns import named


def veto_findings(coded: Coded, history: Rows) -> list[Finding]:
    candidate = coded.candidate
    if not candidate.veto.any():
        return []
    tripped, trials = coded.per_cell(candidate, candidate.veto), coded.per_cell(candidate, ~np.isnan(candidate.score))
    on_main, main_trials = coded.per_cell(history, history.veto), coded.per_cell(history, ~np.isnan(history.score))
    critical = coded.value_per_cell(candidate, candidate.severity).max(axis=1) == SEVERITY_RANKS["critical"]
    findings = []
    for s in sorted(np.flatnonzero(tripped.any(axis=1)), key=lambda s: -tripped[s].max()):
        name, worst = coded.scenarios[s], int(tripped[s].argmax())
        evaluators = listed(named(coded.evaluators, tripped[s]))
        out_of = counted(int(max(trials[s, worst], tripped[s, worst])), "trial")
        message = f"Veto: {'critical scenario ' if critical[s] else ''}{name} failed {evaluators}"
        message += f" in {tripped[s, worst]:.0f} of {out_of}."
        if on_main[s, worst]:
            message += f" Main trips this veto too, in {on_main[s, worst]:.0f} of {main_trials[s, worst]:.0f}."
        findings.append(Finding("veto", "fail", message, (Subject("veto", name),), (name,)))
    return findings
