"""A stored verdict, reached again from the runs and the policy version that it records."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from regate.analyzer.gate.case import Case, columns_for
from regate.analyzer.gate.judging import release_findings
from regate.analyzer.gate.pool import pool_of
from regate.analyzer.gate.report import Report, report_of
from regate.analyzer.history.baseline import Baseline, MainRun, whole_runs
from regate.analyzer.history.trade_offs import Merged
from regate.analyzer.policy.versions import in_force, stored_policy
from regate.analyzer.rules.approvals import apply_approvals, standing
from regate.analyzer.rules.decide import decide
from regate.analyzer.rules.policy import Policy
from regate.analyzer.rules.verdict import Verdict
from regate.warehouse.decisions.records import VerdictRecord
from regate.warehouse.store import StoredRun, Warehouse


@dataclass(frozen=True)
class Reproduction:
    stored: Report
    again: Verdict

    @property
    def same(self) -> bool:
        """The same outcome, for the same findings."""
        then, now = ((v.outcome, v.regressed, [f.subjects for f in v.findings]) for v in (self.stored, self.again))
        return then == now


def reproduce(warehouse: Warehouse, record: VerdictRecord) -> Reproduction:
    """It needs no git, and whatever was stored after the verdict plays no part."""
    report = report_of(record)
    policy = in_force(stored_policy(warehouse, record.series.suite, record.policy_version)[0], record.created_at)
    columns = columns_for(policy)
    pool, baseline = (
        warehouse.read_runs(map(warehouse.find_run, run_ids), columns, dictionary=True)
        for run_ids in (record.candidate_runs, record.baseline_runs)
    )
    case = recorded_case(report, pool, in_order(baseline), policy, columns)
    history = case.history.with_stand_ins(warehouse, report.stand_ins)
    case = replace(case, history=history.with_rescored(warehouse, case.pool.outline))
    if report.baseline.chosen_by != "name":
        case = replace(case, release_findings=tuple(release_findings(warehouse, case)))
    verdict = decide(case.evidence(), policy)
    applied = {acceptance.review_id for acceptance in report.accepted}
    if verdict.findings and not applied:  # approvals of only some findings are not named in the report
        earlier = warehouse.reviews_of(record.series, record.code, record.run_id)
        applied = {r.review_id for r in standing(r for r in earlier if r.created_at <= record.created_at)}
    approvals = [r for r in warehouse.verdict_reviews(record.series) if r.review_id in applied] if applied else []
    return Reproduction(report, apply_approvals(verdict, approvals)[0])


def recorded_case(
    report: Report, pool: list[StoredRun], baseline: list[MainRun], policy: Policy, columns: Sequence[str]
) -> Case:
    """What only git or the warehouse of that day could tell is taken from the report."""
    problem = next((finding.message for finding in report.findings if finding.rule == "baseline"), None)
    gated = pool_of(pool, next((run for run in pool if run.info.run_id == report.run_id), pool[0]), columns)
    first = gated.info.role == "baseline" and not (baseline or problem)
    history = Baseline(baseline, columns, report.baseline.chosen_by, first_on_main=first, problem=problem)
    merged = Merged(dict(report.history_since))
    return Case(gated, history, policy, report.policy_version, merged=merged, earlier_stop=report.earlier_stop)


def in_order(runs: Iterable[StoredRun]) -> list[MainRun]:
    """With shards together, in the order given, which is that of their commits."""
    places = {run.ref.key: (place, run) for place, run in enumerate(runs)}
    return sorted(whole_runs(run for _, run in places.values()), key=lambda shards: places[shards[0].ref.key][0])
