"""Like with like: what the candidate's suite added, removed, edited or demoted, and the history that still applies."""

from dataclasses import dataclass

import numpy as np

from regate.analyzer.rules.rows import Coded, Rows
from regate.analyzer.rules.verdict import Finding
from regate.datasets.support.wording import counted, listed
from regate.warehouse.decisions.subjects import Kind, Subject
from regate.warehouse.runs.columns import MISSING, Bools, Floats, named


@dataclass(frozen=True)
class SuiteChanges:
    """Flags by [scenario, evaluator], against main's latest run."""

    on_main: Bools
    in_candidate: Bools
    edited: Bools
    demoted: Bools
    means: Floats | None  # of main's latest run [before or after the edit, scenario, evaluator]; NaN where unknown

    @property
    def removed(self) -> Bools:
        return self.on_main & ~self.in_candidate


def compare_suites(coded: Coded) -> tuple[SuiteChanges, Rows]:
    """The changes, and main's rows that were made under the candidate's fingerprints."""
    history, candidate = coded.history, coded.candidate
    latest = history.where(history.run == len(coded.history_runs) - 1)
    suite = candidate if len(candidate) else latest  # an empty candidate is about to run main's suite
    now = coded.value_per_cell(suite, suite.fingerprint)
    on_main, in_candidate = coded.per_cell(latest) > 0, coded.per_cell(suite) > 0
    lower = coded.value_per_cell(suite, suite.severity) < coded.value_per_cell(latest, latest.severity)
    # Main's trials may be there twice: as its own evaluators scored them, and as the candidate's do.
    outdated = (latest.fingerprint != now.ravel()[latest.cell]) & (latest.fingerprint != MISSING)
    edited = (coded.per_cell(latest, outdated) > 0) & (now != MISSING)
    means = (
        np.stack([_means(coded, latest.where(chosen).scored()) for chosen in (outdated, ~outdated)])
        if edited.any()
        else None
    )

    comparable = history if in_candidate.all() else history.where(in_candidate.ravel()[history.cell])
    if (now != MISSING).any():
        made, wanted = comparable.fingerprint, now.ravel()[comparable.cell]
        comparable = comparable.where((made == wanted) | (made == MISSING) | (wanted == MISSING))
    return SuiteChanges(on_main, in_candidate, edited, lower & in_candidate, means), comparable


def weakening_findings(coded: Coded, changes: SuiteChanges) -> list[Finding]:
    kept = changes.on_main & changes.in_candidate
    gone = np.asarray(changes.on_main.any(axis=1) & ~changes.in_candidate.any(axis=1))
    removed = changes.removed & ~gone[:, None]
    # An evaluator that changed in all of its scenarios, while others did not, was itself edited.
    reconfigured = (changes.edited == kept).all(axis=0) & (changes.edited.sum(axis=0) > 1)
    if (changes.edited == kept).all():
        reconfigured[:] = False
    edited = changes.edited & ~reconfigured

    findings = [
        _weakened(coded, gone, "removed", "Missing from the candidate, though main has {them}: {names}."),
        _weakened(
            coded,
            edited.any(axis=1),
            "edited",
            _of_an_edit(
                changes, edited, "Changed since main, so without history: {names}.", "Changed since main: {names}."
            ),
        ),
        _weakened(coded, changes.demoted.any(axis=1), "demoted", "Given a lower severity than on main: {names}."),
    ]
    for e, evaluator in enumerate(coded.evaluators):
        escaped = evaluator.replace("{", "{{").replace("}", "}}")
        missing = f"Evaluator {escaped} is missing from {{count}} that it judges on main: {{names}}."
        its_own = changes.edited & reconfigured & (np.arange(len(coded.evaluators)) == e)
        changed = _of_an_edit(
            changes,
            its_own,
            f"Evaluator {escaped} changed since main, so it has no history in {{count}}.",
            f"Evaluator {escaped} changed since main in {{count}}.",
        )
        findings.append(_weakened(coded, removed[:, e], "removed", missing, evaluator))
        findings.append(_weakened(coded, changes.edited[:, e] & reconfigured[e], "edited", changed, evaluator))
    return [finding for finding in findings if finding]


def _means(coded: Coded, rows: Rows) -> Floats:
    trials = coded.per_cell(rows)
    return coded.per_cell(rows, rows.score) / np.where(trials > 0, trials, np.nan)


def _of_an_edit(changes: SuiteChanges, cells: Bools, without_history: str, with_history: str) -> str:
    if changes.means is None or not (known := cells & ~np.isnan(changes.means).any(axis=0)).any():
        return without_history
    before, after = changes.means[:, known].mean(axis=1)
    effect = f"Main's stored answers score {before:.0%} as it was, and {after:.0%} as it is now."
    return f"{with_history} {effect}" + " Some have no history." * bool((cells & ~known).any())


def _weakened(coded: Coded, chosen: Bools | np.bool_, how: Kind, template: str, evaluator: str = "") -> Finding | None:
    if not chosen.any():
        return None
    names = named(coded.scenarios, chosen)
    message = template.format(
        names=listed(names), count=counted(len(names), "scenario"), them="it" if len(names) == 1 else "them"
    )
    return Finding(
        "weakened", "review", message, tuple(Subject(how, name, within=evaluator) for name in names), tuple(names)
    )
