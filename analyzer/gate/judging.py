"""From a case to its report, and from a report to the warehouse."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from itertools import islice

import numpy as np

from regate.analyzer.gate.case import Case
from regate.analyzer.gate.explanation import explain, shortened
from regate.analyzer.gate.report import Acceptance, Explanation, PlaybackSummary, Report
from regate.analyzer.history.baseline import named_history
from regate.analyzer.rules.changes import change_on, scenario_changes
from regate.analyzer.rules.decide import decide
from regate.analyzer.rules.evidence import Evidence
from regate.analyzer.rules.verdict import Finding, Verdict
from regate.collector.uses import changed_between
from regate.datasets.support.wording import counted, listed
from regate.warehouse.decisions.records import VerdictRecord
from regate.warehouse.records import Trial
from regate.warehouse.runs.columns import MISSING, labels, named, numbers
from regate.warehouse.runs.tables import new_id
from regate.warehouse.store import StoredRun, Warehouse

MOST_EXPLAINED = 20
MOST_ERRORS = 3
MOST_QUARANTINED = 5
USUAL_TRIALS = 15  # of main's, from which a scenario's usual tools are taken


def judge_case(warehouse: Warehouse, case: Case) -> Report:
    """Reads the warehouse and writes nothing."""
    earlier, case = case.earlier_stop, case.undiluted()
    if case.history.chosen_by != "name":
        case = replace(case, release_findings=tuple(release_findings(warehouse, case)))
    case.history.refuse_other_scales(case.pool.runs)
    info = case.pool.info
    evidence = case.evidence()
    verdict, approvals = case.approved(decide(evidence, case.policy))
    if not case.pool.runs:  # no trial was run, for want of a baseline
        findings = [finding for finding in verdict.findings if finding.rule == "baseline"]
        verdict = Verdict(
            outcome="unscored", reasons=[f.message for f in findings], regressed=[], next_trials={}, findings=findings
        )
    stopped = case.line if verdict.findings else None
    explanations = _explanations(warehouse, case, verdict)
    reasons = verdict.reasons
    notes = [*verdict.notes, *_not_compared(evidence), *case.merged.notes, *case.history.notes]
    if earlier:
        notes.insert(0, f"An earlier verdict on this change, {earlier.verdict_id}, stopped it: {earlier.headline}")
    if carried := [
        run.info.run_id for run in case.pool.runs if run.info.checkout != info.checkout and run.info.checkout
    ]:
        notes.append(f"Nothing that the agent uses has changed since run {listed(carried)}, whose trials still count.")
    notes += [*_measure_changed(case), *_perhaps_renamed(warehouse, case)]
    if crashes := _crashes(case, evidence):
        deciding = explanations and explanations[0].cause == "crash" and not approvals
        reasons, notes = ([crashes, *reasons], notes) if deciding else (reasons, [crashes, *notes])
    return Report(
        **dict(verdict) | {"reasons": reasons, "notes": notes},
        verdict_id=new_id(),
        series=info.series,
        run_id=info.run_id,
        candidate_runs=[run.info.run_id for run in case.pool.runs],
        code=stopped.reviewed_code if stopped else info.code,
        trials=int(evidence.spent.sum()),
        scenario_ids=named(evidence.scenarios, evidence.in_suite),
        baseline=case.history.summary(),
        policy_version=case.policy_version,
        accepted=[Acceptance(review_id=r.review_id, author=r.author, reason=r.reason) for r in approvals],
        history_since=case.merged.history_since,
        stand_ins=case.history.stood_in(),
        patches=stopped.patches() if stopped else (),
        agent_patch=stopped.agent_patch(case.pool.outline) if stopped else None,
        earlier_stop=case.earlier_stop,
        untouched=_untouched(case, verdict),
        playback=_playback(case),
        explanations=explanations,
        errors=_commonest_errors(warehouse, case) if any(f.rule == "coverage" for f in verdict.findings) else {},
    )


def store_report(warehouse: Warehouse, report: Report, created_at: datetime | None = None) -> None:
    warehouse.store_verdict(
        VerdictRecord(
            verdict_id=report.verdict_id,
            series=report.series,
            created_at=created_at or datetime.now(UTC),
            run_id=report.run_id,
            candidate_runs=tuple(report.candidate_runs),
            baseline_runs=tuple(report.baseline.runs),
            policy_version=report.policy_version,
            code=report.code,
            outcome=report.outcome,
            headline=report.headline,
            report=report.model_dump(mode="json"),
        )
    )


def _untouched(case: Case, verdict: Verdict) -> list[str]:
    """Where the pool holds earlier live trials of a scenario, those count, and it is listed unless they blame it."""
    if not case.played_through:
        return []
    evidence = case.evidence()
    gated = [run.outline.playback for run in case.pool.runs if run.outline and run.info.run_id == case.pool.info.run_id]
    spared = {name for playback in gated if playback for name in playback.untouched} & case.played_through
    spared -= {name for finding in verdict.findings for name in finding.scenarios}
    return [
        name
        for name, untouched in zip(evidence.scenarios, evidence.untouched, strict=True)
        if untouched or name in spared
    ]


def _playback(case: Case) -> PlaybackSummary | None:
    """Each scenario's difference comes from the gated run, or else from another shard of it."""
    runs = sorted(case.pool.runs, key=lambda run: run.info.run_id != case.pool.info.run_id)
    parts = [run for run in runs if run is runs[0] or (run.info.shard and run.info.shard != runs[0].info.shard)]
    playbacks = [run.outline.playback for run in parts if run.outline and run.outline.playback]
    if not playbacks:
        return None
    touched, seen = [], set[str]()
    for each in (each for playback in playbacks for each in playback.touched):
        if names := tuple(name for name in each.scenarios if name not in seen):
            touched.append(each.model_copy(update={"scenarios": names}))
            seen.update(names)
    return PlaybackSummary(against=playbacks[0].against, touched=touched, baseline_kept=playbacks[0].baseline_kept)


def _trials_by_scenario(
    warehouse: Warehouse,
    runs: Iterable[StoredRun],
    wanted: set[str],
    aliases: Mapping[str, str],
    enough: int | None = None,
) -> dict[str, list[Trial]]:
    """With `enough`, further runs are read only until some scenario has that many trials."""
    names = wanted | {old for old, new in aliases.items() if new in wanted}
    found: dict[str, list[Trial]] = defaultdict(list)
    for run in runs:
        for trial in warehouse.read_trials(run.ref, names, spans=False):
            found[aliases.get(trial.scenario_id, trial.scenario_id)].append(trial)
        if enough and max(map(len, found.values()), default=0) >= enough:
            break
    return found


def _explanations(warehouse: Warehouse, case: Case, verdict: Verdict) -> list[Explanation]:
    names = [change.scenario_id for change in verdict.scenarios[:MOST_EXPLAINED]] if verdict.findings else []
    if not names:
        return []
    aliases = case.aliases
    candidate = _trials_by_scenario(warehouse, case.pool.runs, set(names), aliases)
    main = _trials_by_scenario(warehouse, case.history.stored, set(names), aliases, enough=USUAL_TRIALS)
    return [explain(name, main[name], candidate[name]) for name in names]


def _not_compared(evidence: Evidence) -> Iterator[str]:
    """Scenarios that ran but that no table of the report speaks for."""
    judged = evidence.coverage.scored.any(axis=1)
    for change in scenario_changes(
        evidence, named(evidence.scenarios, evidence.quarantined & judged)[:MOST_QUARANTINED]
    ):
        trials = counted(change.candidate_trials, "trial")
        yield f"{change.scenario_id} scored {change.candidate:.0%} over {trials}, which its quarantine excuses."
    yield from _edited_scores(evidence)
    if any(finding.rule == "coverage" for finding in evidence.findings):
        return
    if idle := named(evidence.scenarios, evidence.in_suite & ~judged & ~evidence.untouched):
        yield f"No evaluator had anything to judge in {listed(idle)}."
    explained = {name for finding in evidence.findings for name in finding.scenarios} | {
        *evidence.context.history_since
    }
    alone = judged & ~evidence.new & ~evidence.quarantined & ~evidence.statistics.changes.main_trials.any(axis=1)
    if names := [name for name in named(evidence.scenarios, alone) if name not in explained]:
        yield f"Without a score on main, so facing vetoes and floors only: {listed(names)}."


def _edited_scores(evidence: Evidence) -> Iterator[str]:
    """Whoever is asked to accept an edit must see how the agent does on it."""
    edited = {name for f in evidence.findings if f.subjects and f.subjects[0].kind == "edited" for name in f.scenarios}
    alone = (evidence.coverage.scored > 0) & (evidence.statistics.changes.main_trials == 0)
    scores = [
        change_on(evidence, s, int(np.where(alone[s], evidence.cell_means[s], np.inf).argmin()))
        for s, name in enumerate(evidence.scenarios)
        if name in edited and alone[s].any()
    ]
    if worst_first := sorted(scores, key=lambda change: change.candidate):
        shown = (f"{c.scenario_id} ({c.candidate:.0%} on {c.evaluator})" for c in worst_first)
        yield f"Edited, so with nothing on main to compare with: {listed(shown)}."


def _measure_changed(case: Case) -> Iterator[str]:
    outline, main = case.pool.outline, case.history.stored[0].outline if case.history.stored else None
    if outline and main:
        if outline.hooks != main.hooks:
            yield "The hooks differ from main's, and every score depends on them."
        changed = changed_between(outline.agent_uses, main.agent_uses)
        if files := sorted(file for file in {*outline.shared_files, *main.shared_files} if f"file:{file}" in changed):
            yield (
                f"Changed since main, and used by both the agent and an evaluator: {listed(files)}. "
                "That is judged as a change to the agent. List a file that decides scores in the evaluator's `files`."
            )


def _perhaps_renamed(warehouse: Warehouse, case: Case) -> Iterator[str]:
    """A suite is named after its file, so renaming that leaves its history and its policy behind."""
    if case.history.runs or case.history.problem or case.pool.outline is None:
        return
    own, ids = case.pool.info.series, {scenario.id for scenario in case.pool.outline.scenarios}
    for series in warehouse.series():
        if series.suite != own.suite and series.variant == own.variant:
            for run in warehouse.read_runs(islice(warehouse.runs(series, "baseline"), 1), ["scenario_id"]):
                if 2 * len(ids.intersection(labels(run.scores, "scenario_id").names)) > len(ids):
                    yield (
                        f"If this suite was renamed, give it `name: {series.suite}`, or give its file that name, "
                        "to keep its history and policy."
                    )


def _crashes(case: Case, evidence: Evidence) -> str | None:
    table = case.pool.table
    if not (failed := labels(table, "status").among("agent_failed")).any():
        return None
    trials = np.stack([labels(table, "run_id").codes, labels(table, "scenario_id").codes, numbers(table, "trial")])
    crashed = np.unique(trials[:, failed], axis=1).shape[1]
    return f"The agent crashed or timed out in {crashed:,} of {counted(int(evidence.spent.sum()), 'trial')}."


def _commonest_errors(warehouse: Warehouse, case: Case) -> dict[str, int]:
    errors: Counter[str | None] = Counter()
    for run in warehouse.read_runs([run.ref for run in case.pool.runs], ["status", "reason", "error"], dictionary=True):
        lost = labels(run.scores, "status").among("unscored")
        reason, error = labels(run.scores, "reason"), labels(run.scores, "error")
        for column, rows in ((error, lost), (reason, lost & (error.codes == MISSING))):
            for code, count in Counter(column.codes[rows & (column.codes != MISSING)].tolist()).items():
                errors[shortened(column.names[code])] += count
    return {error: count for error, count in errors.most_common(MOST_ERRORS) if error}


def release_findings(warehouse: Warehouse, case: Case) -> list[Finding]:
    """Only a clear regression counts, and it asks for a review: the change at hand may not be to blame."""
    findings = []
    for run_id in case.policy.pinned_runs:
        if warehouse.find_run(run_id).series != case.pool.info.series or run_id == case.pool.info.run_id:
            continue
        against_release = replace(case, history=named_history(warehouse, [run_id], case.pool.columns)).verdict()
        findings += [
            replace(
                found,
                outcome="review",
                message=f"Against the pinned release {run_id}: {found.message}",
                subjects=tuple(subject.against_release() for subject in found.subjects),
            )
            for found in against_release.findings
            if found.rule == "regression" and found.outcome == "fail"
        ]
    return findings
