"""Runs in which the agent hardly worked at all. Such a run is no baseline, and never passes."""

import numpy as np

from regate.analyzer.rules.rows import Coded, Rows
from regate.analyzer.rules.verdict import Finding
from regate.analyzer.stats.scores import ratio, sums_by_run
from regate.warehouse.decisions.subjects import Subject
from regate.warehouse.runs.columns import Bools

NEXT_TO_NOTHING = 0.1  # of what main's working runs score on the same scenarios
LEAST_EXPECTED = 5  # full scores; with fewer, a run of zeros may be bad luck


def crashed_runs(coded: Coded, comparable: Rows) -> Bools:
    """Per run of the history. A harness may record a crash as a plain 0, so a run of almost only zeros counts too."""
    history, runs = coded.history, len(coded.history_runs)
    crashed = np.zeros(runs, bool)
    # A trial that crashed has at least one row, so most runs need no closer look.
    evaluators = max(len(coded.evaluators), 1)
    crashes = np.bincount(history.run[history.crashed], minlength=runs)
    if crashes.any():
        ran = np.bincount(history.run[history.trial >= 0], minlength=runs)
        for place in np.flatnonzero(2 * crashes * evaluators > ran):
            crashed[place] = history.where(history.run == place).mostly_crashed()

    scored = ~np.isnan(comparable.score)
    rows = slice(None) if scored.all() else scored
    trials, total = sums_by_run(comparable.run[rows], comparable.score[rows], runs)
    mean = total / np.maximum(trials, 1)
    low = (trials > 0) & (mean < mean[~crashed].max(initial=0) / 2)
    if not low.any():
        return crashed
    working = comparable.where(scored & ~(low | crashed)[comparable.run])
    counts = coded.per_cell(working).ravel()
    usual = ratio(coded.per_cell(working, working.score).ravel(), counts)
    shared = comparable.where(scored & (counts > 0)[comparable.cell])
    got, expected = (np.bincount(shared.run, each, minlength=runs) for each in (shared.score, usual[shared.cell]))
    return np.asarray(crashed | (low & (expected >= LEAST_EXPECTED) & (got <= NEXT_TO_NOTHING * expected)))


def crash_findings(candidate: Rows) -> list[Finding]:
    """These hold whatever main does: an agent that does nothing is no worse than a main that does nothing."""
    scores = candidate.score[~np.isnan(candidate.score)]
    if candidate.mostly_crashed():
        message = "The agent crashed or timed out in over half of its trials, so this run cannot pass."
    elif len(scores) >= LEAST_EXPECTED and not scores.any():
        message = "Every score is 0, so nothing shows that the agent ran, and this run cannot pass."
    else:
        return []
    return [Finding("crash", "unscored", message, (Subject("crash"),))]
