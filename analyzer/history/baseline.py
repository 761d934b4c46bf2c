"""The baseline: main's finished, unfiltered runs that were not outages, and that the tested code contains."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from itertools import islice, product, takewhile

import numpy as np
import pyarrow as pa

from regate.analyzer.history.accepted_levels import LONGEST_WAIT
from regate.analyzer.history.merges import MainLine
from regate.analyzer.history.reverted import reverted_runs
from regate.analyzer.history.set_aside import set_aside
from regate.analyzer.history.tables import as_run, flags, joined
from regate.analyzer.rules.verdict import Finding
from regate.collector.ci import git
from regate.datasets.support.errors import RegateError
from regate.warehouse.decisions.records import VerdictReview
from regate.warehouse.decisions.subjects import Subject
from regate.warehouse.records import Outline, Record, RunInfo, RunRef
from regate.warehouse.runs.baselines import why_left_out, why_no_baseline, with_shards_joined, without_unconfirmed_cut
from regate.warehouse.runs.columns import labels
from regate.warehouse.scales import rescaled
from regate.warehouse.store import StoredRun, Warehouse

MainRun = list[StoredRun]  # one run, or all the shards of one
NAME_A_BASELINE = "or name a baseline with --baseline RUN"
INSTANT = timedelta(milliseconds=1)


class BaselineSummary(Record):
    runs: list[str]  # newest first
    commit: str | None = None  # of the newest
    chosen_by: str  # "git ancestry", "time" or "name"

    def __str__(self) -> str:
        if not self.runs:
            return "none"
        at = f" at commit {self.commit[:7]}" if self.commit else ""
        if self.chosen_by == "name":
            return f"{', '.join(self.runs)}{at}, as named"
        runs = f"{len(self.runs):,} runs on main up to" if len(self.runs) > 1 else "main's run"
        return f"{runs} {self.runs[0]}{at}, by {self.chosen_by}"


@dataclass(frozen=True)
class Baseline:
    runs: list[MainRun]  # newest first
    columns: Sequence[str]
    chosen_by: str
    first_on_main: bool = False
    problem: str | None = None
    notes: tuple[str, ...] = ()
    reverts: frozenset[str] = frozenset()  # ids of the runs just after some that were left out as reverted
    lacks_newest: bool = False  # main's newest run is left out
    reviews: Sequence[VerdictReview] | None = None  # the outages and trade-offs that bear on it, if they were read
    rescored: Sequence[StoredRun] = ()  # some of those runs' trials, as the candidate's evaluators score them
    stand_ins: Sequence[StoredRun] = ()  # merged trade-offs' scores, which main has no run of yet

    @cached_property
    def table(self) -> pa.Table:
        """The core orders runs by time, so they take their times in the order of their commits."""
        times = sorted((shards[0].info.started_at for shards in self.runs), reverse=True)
        tables = [
            run.scores
            if run is shards[0] and run.info.started_at == time
            else as_run(run.scores, shards[0].info.run_id, time)
            for shards, time in zip(self.runs, times, strict=True)
            for run in shards
        ]
        origins = {
            run.info.run_id: (shards[0].info.run_id, time)
            for shards, time in zip(self.runs, times, strict=True)
            for run in shards
        }
        tables += [
            as_run(run.scores, *origin) for run in self.rescored if (origin := origins.get(run.info.derived_from or ""))
        ]
        # As a late part of the newest run, so that a scenario's history can start with them.
        tables += [as_run(run.scores, self.runs[0][0].info.run_id, times[0] + INSTANT) for run in self.stand_ins]
        return joined(tables, self.columns)

    def with_rescored(self, warehouse: Warehouse, outline: Outline | None) -> "Baseline":
        refs = list(filter(None, map(warehouse.stored_run, outline.rescored if outline else ())))
        return replace(self, rescored=warehouse.read_runs(refs, self.columns, dictionary=True)) if refs else self

    def with_stand_ins(self, warehouse: Warehouse, scenarios: Mapping[str, Sequence[str]]) -> "Baseline":
        """`scenarios` are by run id. Only what main's newest run measures alike is taken, lest it look edited."""
        if not (refs := list(filter(None, map(warehouse.stored_run, scenarios)))):
            return self
        measured, stand_ins = {cell for run in self.runs[0] for cell in _cells(run)}, []
        for run in warehouse.read_runs(refs, self.columns, dictionary=True):
            names = set(scenarios[run.info.run_id])
            taken = np.array([cell in measured and cell[0] in names for cell in _cells(run)], bool)
            stand_ins.append(replace(run, scores=run.scores.filter(flags(taken))))
        return replace(self, stand_ins=stand_ins)

    @property
    def stored(self) -> list[StoredRun]:
        return [run for shards in self.runs for run in shards]

    def findings(self) -> list[Finding]:
        return [Finding("baseline", "unscored", self.problem, (Subject("baseline"),))] if self.problem else []

    def refuse_other_scales(self, judged: Sequence[StoredRun]) -> None:
        for run, main in product(judged, self.stored):
            for difference in rescaled(run.info, main.info).values():
                raise RegateError(
                    f"In run {run.info.run_id}, {difference} Score the change with main's range and direction, "
                    "or record main with the new ones."
                )

    def summary(self) -> BaselineSummary:
        commit = self.runs[0][0].info.code.commit if self.runs else None
        return BaselineSummary(runs=[run.info.run_id for run in self.stored], commit=commit, chosen_by=self.chosen_by)

    def stood_in(self) -> dict[str, list[str]]:
        return {run.info.run_id: sorted({name for name, *_ in _cells(run)}) for run in self.stand_ins}


def _cells(run: StoredRun) -> Iterator[tuple[str, ...]]:
    return zip(*(run.scores[name].to_pylist() for name in ("scenario_id", "evaluator", "fingerprint")), strict=True)


def named_history(warehouse: Warehouse, run_ids: Sequence[str], columns: Sequence[str]) -> Baseline:
    runs = warehouse.read_runs(map(warehouse.find_run, dict.fromkeys(run_ids)), columns, dictionary=True)
    usable = list(whole_runs(runs))
    used = {run.info.run_id for shards in usable for run in shards}
    problem = next((_unfit(run) for run in runs if run.info.run_id not in used), None)
    return Baseline(usable, columns, "name", problem=problem)


def main_history(warehouse: Warehouse, tested: RunInfo, own: set[str], size: int, columns: Sequence[str]) -> Baseline:
    """`own` holds the ids of the runs being judged, which are never their own baseline."""
    lineage = Lineage(tested)
    others = (ref for ref in warehouse.runs(tested.series, "baseline") if ref.run_id not in own)
    runs, read = _newest_usable(warehouse, _before(warehouse, tested, lineage.contained(others)), size, columns)
    if not (read or lineage.passed_over):
        return Baseline([], columns, "time", first_on_main=tested.role == "baseline")

    refs = [shards[0].ref for shards in runs]
    if all(map(lineage.knows, refs)):
        runs.sort(key=lambda shards: lineage.age(shards[0].ref))
    if runs:  # main's history starts anew where it changes a range or a direction
        newest = tested if tested.role == "baseline" else runs[0][0].info
        if not (runs := list(takewhile(lambda shards: not rescaled(newest, shards[0].info), runs))):
            return Baseline([], columns, "time", first_on_main=True)
    enough = len(runs) >= size
    since = min((shards[0].info.started_at for shards in runs), default=tested.started_at) - LONGEST_WAIT
    reviews = warehouse.reviews_since(tested.series, since, "infrastructure", "trade_off")
    aside = set_aside(warehouse, tested, runs, reviews)
    runs = [shards for shards in runs if shards[0].info.run_id not in aside]
    reverted, reverts = _reverted(tested, runs)
    aside |= dict.fromkeys(reverted, "main has taken its change back")
    runs = [shards for shards in runs if shards[0].info.run_id not in aside]
    left_out = aside.get(read[0].info.run_id) if read else None
    problem = None
    if not enough and lineage.is_cut_short(refs):
        problem = (
            "This clone is shallow, so it cannot show which of main's runs the tested code contains. Fetch the whole "
            f"history (`fetch-depth: 0` for actions/checkout, or `git fetch --unshallow`), {NAME_A_BASELINE}."
        )
    elif read and not runs and tested.role == "baseline":
        return Baseline([], columns, "time", first_on_main=True)
    elif read and not runs:
        problem = f"{_unfit(read[0], left_out)} Record a full run on main, {NAME_A_BASELINE}."
    elif not runs and lineage.knows(lineage.passed_over[0]):
        problem = f"The tested code contains none of main's runs. Merge main into it and run again, {NAME_A_BASELINE}."
    elif not runs:
        problem = f"Every run on main started after run {tested.run_id}. Run the change again, {NAME_A_BASELINE}."
    chosen_by = "git ancestry" if any(map(lineage.knows, refs)) else "time"
    lacking = _newest_left_out(read, runs, left_out)
    notes = tuple(filter(None, [lineage.fallback(refs), lacking]))
    return Baseline(
        runs,
        columns,
        chosen_by,
        problem=problem,
        notes=notes,
        reverts=reverts,
        lacks_newest=bool(lacking),
        reviews=reviews,
    )


def whole_runs(runs: Iterable[StoredRun]) -> Iterator[MainRun]:
    """Those fit to be a baseline, newest first, with the shards of one commit together."""
    fit = (run for run in runs if not why_no_baseline(run.info, run.scores))
    return with_shards_joined(sorted(fit, key=lambda run: run.info.started_at, reverse=True))


def _reverted(tested: RunInfo, runs: list[MainRun]) -> tuple[list[str], frozenset[str]]:
    """The ids of the runs whose change was taken back, and of those that took it back."""
    if len(runs) < 2:
        return [], frozenset()
    oldest_first = [shards[0] for shards in reversed(runs)]
    places = reverted_runs(oldest_first, *MainLine(tested, [shards[0].info for shards in runs]).tested_change())
    ids = [run.info.run_id for run in oldest_first]
    after = (run_id for place, run_id in enumerate(ids) if place - 1 in places and place not in places)
    return [ids[place] for place in places], frozenset(after)


def _before(warehouse: Warehouse, tested: RunInfo, refs: Iterator[RunRef]) -> Iterator[RunRef]:
    """A commit is not its own baseline. Only where main has run no other do its earlier runs serve, unless stopped."""
    commit = tested.code.commit if tested.role == "baseline" else None
    own, others = [], False
    for ref in refs:
        if commit and ref.commit and commit.startswith(ref.commit):
            own.append(ref)
        else:
            others = True
            yield ref
    if own and not others:
        stopped = {ref.run_id for ref in warehouse.verdicts(tested.series) if ref.outcome in ("fail", "review")}
        yield from (ref for ref in own if ref.run_id not in stopped)


def _newest_usable(
    warehouse: Warehouse, refs: Iterator[RunRef], size: int, columns: Sequence[str]
) -> tuple[list[MainRun], list[StoredRun]]:
    """The usable runs, and all that were read to find them."""
    read: list[StoredRun] = []
    usable: list[MainRun] = []
    while len(usable) < size and (batch := list(islice(refs, size - len(usable)))):
        read += warehouse.read_runs(batch, columns, dictionary=True)
        usable = without_unconfirmed_cut(list(whole_runs(read)), lambda run: labels(run.scores, "scenario_id").names)
    return usable[:size], read


def _unfit(run: StoredRun, why: str | None = None) -> str:
    why = why or why_left_out(run.info, why_no_baseline(run.info, run.scores))
    return f"Run {run.info.run_id} cannot be a baseline: {why}."


def _newest_left_out(read: list[StoredRun], runs: list[MainRun], why: str | None) -> str | None:
    """The suite and the level that a change is held to may then be older than its author expects."""
    if not runs or any(run is read[0] for shards in runs for run in shards):
        return None
    return f"Main's newest run is left out. {_unfit(read[0], why)}"


class Lineage:
    def __init__(self, tested: RunInfo) -> None:
        self._tested = tested
        self._commits = git.ancestors(tested.code.commit) if tested.code.commit else None
        self._ages: dict[int, dict[str, int]] = {}  # by the length that a run's commit is abbreviated to
        self.passed_over: list[RunRef] = []

    def contained(self, refs: Iterable[RunRef]) -> Iterator[RunRef]:
        for ref in refs:
            earlier = ref.started_at <= self._tested.started_at
            if self._tested.role == "baseline" and not earlier:
                continue
            if self.age(ref) >= 0 if self.knows(ref) else earlier:
                yield ref
            else:
                self.passed_over.append(ref)

    def knows(self, ref: RunRef) -> bool:
        return self._commits is not None and ref.commit is not None

    def age(self, ref: RunRef) -> int:
        """0 for the tested commit, more for its ancestors, and -1 for any other."""
        commit = ref.commit or ""
        if len(commit) not in self._ages:
            self._ages[len(commit)] = {full[: len(commit)]: age for age, full in enumerate(self._commits or ())}
        return self._ages[len(commit)].get(commit, -1)

    def is_cut_short(self, chosen: Sequence[RunRef]) -> bool:
        """Whether a shallow clone may hide runs that are older than those found."""
        hidden = (ref for ref in self.passed_over if not chosen or ref.started_at < chosen[-1].started_at)
        return any(map(self.knows, hidden)) and git.is_shallow()

    def fallback(self, chosen: Sequence[RunRef]) -> str | None:
        commit = self._tested.code.commit
        if commit is None or self._commits is not None or not any(ref.commit for ref in chosen):
            return None
        return f"No git repository here has commit {commit[:7]}, so the baseline was chosen by time, not by ancestry."
