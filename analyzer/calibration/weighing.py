"""Weighing past runs again, each against only what came before it."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from regate.analyzer.gate.case import Case, columns_for
from regate.analyzer.gate.pool import pool_of
from regate.analyzer.gate.report import Report
from regate.analyzer.history.baseline import Baseline, MainRun, whole_runs
from regate.analyzer.history.tables import flags
from regate.analyzer.reviews.reproduction import recorded_case
from regate.analyzer.rules.decide import outcome_under
from regate.analyzer.rules.evidence import Evidence
from regate.analyzer.rules.policy import Policy
from regate.analyzer.rules.rows import OPTIONAL_COLUMNS, REQUIRED_COLUMNS, LastCoding
from regate.analyzer.stats.evidence import LastFit
from regate.datasets.support.arrays import column
from regate.warehouse.decisions.records import Outcome
from regate.warehouse.records import RunInfo, RunRef
from regate.warehouse.runs.columns import labels, numbers
from regate.warehouse.store import StoredRun, Warehouse

BATCH_BYTES = 16 * 2**20  # of the files of the runs that are weighed together
BATCH_RUNS = 250


@dataclass(frozen=True)
class PastCandidate:
    """A run to weigh, with the verdict that it was last given."""

    ref: RunRef
    report: Report | None

    @property
    def key(self) -> tuple[str, str | None]:
        return self.ref.run_id, self.report.verdict_id if self.report else None


@dataclass(frozen=True)
class Weighed:
    info: RunInfo
    evidence: Evidence
    unchanged: bool  # it tested the very code that main's run before it did
    releases: tuple[Evidence, ...]  # against each pinned release, with the statistics alone

    def outcome(self, policy: Policy) -> Outcome:
        outcome = outcome_under(self.evidence, policy)
        if outcome == "pass" and any(outcome_under(release, policy) == "fail" for release in self.releases):
            return "review"
        return outcome


def past_cases(
    warehouse: Warehouse, candidates: Sequence[PastCandidate], refs: Mapping[str, RunRef], policy: Policy
) -> Iterator[tuple[PastCandidate, Case, list[MainRun]]]:
    """`candidates` and `refs`, the series' runs by id, are newest first. Each case comes with the pinned releases.

    A part of a run that was never gated is left out.
    """
    main = [ref for ref in refs.values() if ref.role == "baseline"]
    pinned = [refs[run_id] for run_id in policy.pinned_runs if run_id in refs]
    columns = _columns(policy)
    last_fit, last_coding, previous = LastFit(), LastCoding(), None
    for batch in _batches(candidates):
        reader = _Reader(warehouse, refs, columns)
        releases = list(whole_runs(reader.read(pinned)))
        recorded = [run_id for s in batch if s.report for run_id in (*s.report.candidate_runs, *s.report.baseline.runs)]
        reader.read([*(s.ref for s in batch), *reader.refs_of(recorded)])
        oldest = min(
            [*(run.ref.started_at for run in reader.runs.values() if run.ref not in pinned), batch[-1].ref.started_at]
        )
        before = [ref for ref in main if ref.started_at < batch[0].ref.started_at]
        usable = reader.usable(before, sum(ref.started_at >= oldest for ref in before), policy.baseline_runs)
        by_id = {run.info.run_id: shards for shards in whole_runs(reader.runs.values()) for run in shards}
        for candidate in batch:
            if case := _case(candidate, reader, usable, by_id, policy):
                history = case.history.with_rescored(warehouse, case.pool.outline)
                if _is_same(history, previous):  # whose table is joined already
                    history = previous or history
                previous = history
                yield candidate, replace(case, history=history, last_fit=last_fit, last_coding=last_coding), releases


def _columns(policy: Policy) -> list[str]:
    """A metric without a limit decides nothing. Tags are always read, so that a tag's floor can be tried at once."""
    metrics = columns_for(policy) if policy.max_rises else []
    return list(dict.fromkeys([*REQUIRED_COLUMNS, *OPTIONAL_COLUMNS, *metrics]))


def _is_same(history: Baseline, other: Baseline | None) -> bool:
    def described(each: Baseline) -> object:
        return [run.ref for run in (*each.stored, *each.rescored)], each.chosen_by, each.first_on_main, each.problem

    return other is not None and described(history) == described(other)


class _Reader:
    def __init__(self, warehouse: Warehouse, refs: Mapping[str, RunRef], columns: Sequence[str]) -> None:
        self._warehouse, self._refs, self.columns = warehouse, refs, columns
        self.runs: dict[str, StoredRun] = {}

    def refs_of(self, run_ids: Sequence[str]) -> list[RunRef]:
        """Runs that were deleted since are left out."""
        return [self._refs[run_id] for run_id in dict.fromkeys(run_ids) if run_id in self._refs]

    def read(self, refs: Sequence[RunRef]) -> list[StoredRun]:
        new = {ref.run_id: ref for ref in refs if ref.run_id not in self.runs}
        self.runs |= zip(new, self._warehouse.read_runs(new.values(), self.columns, dictionary=True), strict=True)
        return [self.runs[ref.run_id] for ref in refs]

    def usable(self, main: Sequence[RunRef], within: int, beyond: int) -> list[MainRun]:
        """Of the first `within` runs those fit to be a baseline, and `beyond` older ones that are."""
        end, found = within, 0
        while found < beyond and end < len(main):
            end += beyond - found
            found = sum(1 for _ in whole_runs(self.read(main[within:end])))
        return list(whole_runs(self.read(main[:end])))


def _batches(candidates: Sequence[PastCandidate]) -> Iterator[list[PastCandidate]]:
    batch: list[PastCandidate] = []
    size = 0
    for candidate in candidates:
        batch.append(candidate)
        size += candidate.ref.size
        if len(batch) == BATCH_RUNS or size > BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _case(
    candidate: PastCandidate, reader: _Reader, main: list[MainRun], by_id: Mapping[str, MainRun], policy: Policy
) -> Case | None:
    run, report, size = reader.runs[candidate.ref.run_id], candidate.report, policy.baseline_runs
    if report is None:
        if run.info.shard or run.info.filtered or not run.info.complete:
            return None
        earlier = _before(main, run)[:size]
        history = Baseline(earlier, reader.columns, "time", first_on_main=run.info.role == "baseline" and not earlier)
        return Case(pool_of([run], run, reader.columns), history, policy, 0)
    seen = list({id(by_id[name]): by_id[name] for name in report.baseline.runs if name in by_id}.values())
    if seen and report.baseline.chosen_by != "name":
        oldest = min((shards[0] for shards in seen), key=lambda stored: stored.ref.started_at)
        seen = [*seen, *_before(main, oldest)][:size]
    pool = reader.read(reader.refs_of(report.candidate_runs)) or [run]
    return recorded_case(report, pool, seen, policy, reader.columns)


def _before(main: list[MainRun], run: StoredRun) -> list[MainRun]:
    time, resumed = run.ref.started_at, run.info.derived_from
    return [shards for shards in main if shards[0].ref.started_at < time and shards[0].ref.run_id != resumed]


def weigh_case(case: Case, releases: list[MainRun]) -> Weighed:
    info, alone = case.pool.info, replace(case, last_fit=None, last_coding=None)
    against = [
        replace(alone, history=Baseline([release], case.pool.columns, "name")).evidence()
        for release in releases
        if release[0].info.started_at < info.started_at and case.history.chosen_by != "name"
    ]
    unchanged = bool(case.history.runs) and _same_code(info, case.history.runs[0][0].info)
    unchanged &= not case.evidence().untouched.any()  # what did not run again shows nothing of the noise
    return Weighed(info, case.evidence(), unchanged, tuple(replace(e, findings=[], covered=False) for e in against))


def _same_code(run: RunInfo, main: RunInfo) -> bool:
    ours, theirs = run.code, main.code
    if ours.dirty or theirs.dirty or (run.configuration, run.image) != (main.configuration, main.image):
        return False
    return ours.tree == theirs.tree if ours.tree and theirs.tree else bool(ours.commit and ours.commit == theirs.commit)


def with_broken_scenarios(case: Case, evidence: Evidence, count: int) -> Iterator[Case]:
    """In each case one scenario that mostly works on main fails one evaluator, in as many trials as the run gave any.

    It scores as the run's other failures do: a judge seldom gives 0, which would be far easier to catch.
    """
    table, main = case.pool.table, np.nan_to_num(evidence.statistics.changes.main)
    works = np.argwhere(~np.isnan(evidence.cell_means) & (main > main.max(axis=0, initial=0) / 2))
    if not len(works):
        return
    scenario, evaluator = (
        labels(table, name).recoded({each: place for place, each in enumerate(names)})
        for name, names in (("scenario_id", evidence.scenarios), ("evaluator", evidence.evaluators))
    )
    scores, rng = numbers(table, "score"), np.random.default_rng(zlib.crc32(case.pool.info.run_id.encode()))
    failed = scores <= main[scenario, evaluator] / 2
    for s, e in rng.choice(works, count):
        chosen, failures = (scenario == s) & (evaluator == e), scores[failed & (evaluator == e)]
        rows = np.resize(np.flatnonzero(chosen), evidence.spent.max())
        low = rng.choice(failures, len(rows)) if len(failures) else np.zeros(len(rows))
        broken = table.take(column(rows.tolist(), pa.int64()))
        broken = broken.set_column(table.column_names.index("score"), "score", column(low.tolist(), pa.float64()))
        planted = pa.concat_tables([table.filter(flags(~chosen)), broken])
        yield replace(case, pool=replace(case.pool, runs=[], unstored=planted))
