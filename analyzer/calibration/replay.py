"""A series' recent runs, weighed once and kept, so that any thresholds can be tried on them in an instant."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from threading import RLock

from regate.analyzer.calibration.weighing import PastCandidate, Weighed, past_cases, weigh_case, with_broken_scenarios
from regate.analyzer.gate.report import Report, report_of
from regate.analyzer.policy.versions import stored_policy
from regate.analyzer.rules.evidence import Evidence
from regate.analyzer.rules.policy import Policy
from regate.analyzer.rules.verdict import outcome_of
from regate.warehouse.decisions.records import Outcome, VerdictLabel, VerdictRef, VerdictReview
from regate.warehouse.records import Role, RunRef, Series
from regate.warehouse.store import Warehouse

USUAL_RUNS = 500
KEPT_WEIGHINGS = 3


@dataclass(frozen=True)
class PastRun:
    run_id: str
    verdict_id: str | None  # None when it was never gated
    started_at: datetime
    role: Role
    branch: str | None
    outcome: Outcome  # as given then, before any approval; without a verdict, under the policy in force
    label: VerdictLabel | None  # of the newest review
    unchanged: bool  # it tested the very code that main's run before it did


class Replay:
    """Threads may share one. A run and those pooled with it count once, with the last verdict that they were given."""

    def __init__(self, warehouse: Warehouse, series: Series, last: int = USUAL_RUNS) -> None:
        self.warehouse, self.series, self._last = warehouse, series, last
        self._lock = RLock()
        self._reports: dict[str, Report] = {}
        self._weighed: dict[object, dict[object, Weighed | None]] = {}
        self.refresh()

    def refresh(self) -> None:
        """Take in new runs, verdicts, reviews and policies. Only what is new will be weighed."""
        with self._lock:
            self.policy, self.version = stored_policy(self.warehouse, self.series.suite)
            refs = [*self.warehouse.runs(self.series, "candidate"), *self.warehouse.runs(self.series, "baseline")]
            self._refs = {ref.run_id: ref for ref in sorted(refs, key=lambda ref: ref.started_at, reverse=True)}
            self._candidates = self._candidates_of(list(self._refs.values())[: self._last])
            self._reviews = {r.run_id: r for r in reversed(self.warehouse.verdict_reviews(self.series))}
            self._views: dict[object, list[tuple[PastRun, Weighed]]] = {}

    def runs(self, policy: Policy) -> list[tuple[PastRun, Weighed]]:
        """Newest first. Another `baseline_runs`, or other quarantines, pins or limited metrics, mean weighing again."""
        with self._lock:
            if (key := _weighing(policy)) not in self._views:
                in_force, weighed = self._weigh(self.policy), self._weigh(policy)
                self._views[key] = [
                    (self._past(candidate, then), now)
                    for candidate in self._candidates
                    if (then := in_force[candidate.key]) and (now := weighed[candidate.key])
                ]
            return self._views[key]

    def planted(self, run_ids: Collection[str], times: int) -> list[Evidence]:
        """Those runs, each so many times with one scenario broken on purpose."""
        with self._lock:
            seen = {run.run_id: weighed.evidence for run, weighed in self.runs(self.policy) if run.run_id in run_ids}
            candidates = [candidate for candidate in self._candidates if candidate.ref.run_id in seen]
        return [
            broken.evidence()
            for candidate, case, _ in past_cases(self.warehouse, candidates, self._refs, self.policy)
            for broken in with_broken_scenarios(case, seen[candidate.ref.run_id], times)
        ]

    def _weigh(self, policy: Policy) -> dict[object, Weighed | None]:
        known = self._weighed.pop(_weighing(policy), {})
        weighed: dict[object, Weighed | None] = {s.key: known[s.key] for s in self._candidates if s.key in known}
        new = [candidate for candidate in self._candidates if candidate.key not in weighed]
        weighed |= dict.fromkeys(candidate.key for candidate in new)
        for candidate, case, releases in past_cases(self.warehouse, new, self._refs, policy):
            weighed[candidate.key] = weigh_case(case, releases)
        self._weighed[_weighing(policy)] = weighed
        for key in list(self._weighed)[:-KEPT_WEIGHINGS]:
            del self._weighed[key]
            self._views.pop(key, None)
        return weighed

    def _candidates_of(self, recent: list[RunRef]) -> list[PastCandidate]:
        wanted = {ref.run_id for ref in recent}
        last: dict[str, VerdictRef] = {}
        for verdict in self.warehouse.verdicts(self.series):
            if verdict.run_id in wanted:
                last.setdefault(verdict.run_id, verdict)
        new = [verdict for verdict in last.values() if verdict.verdict_id not in self._reports]
        reports = self._reports | {r.verdict_id: report_of(r) for r in self.warehouse.read_verdicts(new)}
        self._reports = {verdict.verdict_id: reports[verdict.verdict_id] for verdict in last.values()}
        gated, pooled = {}, set[str]()
        for report in self._reports.values():
            if report.run_id not in pooled:
                gated[report.run_id] = report
                pooled.update(report.candidate_runs)
        return [
            PastCandidate(ref, gated.get(ref.run_id))
            for ref in recent
            if ref.run_id in gated or ref.run_id not in pooled
        ]

    def _past(self, candidate: PastCandidate, weighed: Weighed) -> PastRun:
        report, info = candidate.report, weighed.info
        pool = [info.run_id, *(report.candidate_runs if report else ())]
        reviews: list[VerdictReview] = [self._reviews[run_id] for run_id in pool if run_id in self._reviews]
        return PastRun(
            run_id=info.run_id,
            verdict_id=report.verdict_id if report else None,
            started_at=info.started_at,
            role=info.role,
            branch=info.code.branch,
            outcome=outcome_of(report.findings) if report else weighed.outcome(self.policy),
            label=max(reviews, key=lambda review: review.created_at).label if reviews else None,
            unchanged=weighed.unchanged,
        )


def _weighing(policy: Policy) -> object:
    quarantines = frozenset((entry.scenario_id, entry.until) for entry in policy.quarantines)
    return policy.baseline_runs, quarantines, policy.pinned_runs, frozenset(policy.max_rises)
