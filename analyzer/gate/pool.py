"""The candidate: a run, and every other run of the same agent, so that a re-run cannot wash a failure out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regate.analyzer.gate.stops import Stops, same_agent
from regate.analyzer.history.tables import as_run, flags, joined
from regate.analyzer.rules.verdict import Finding
from regate.datasets.support.arrays import to_numpy
from regate.datasets.support.wording import listed
from regate.warehouse.decisions.subjects import Subject
from regate.warehouse.records import Outline, Playback, RunInfo, RunRef, Score, Trial, renames
from regate.warehouse.runs.baselines import budget_stop, mostly_crashed
from regate.warehouse.runs.columns import labels, numbers
from regate.warehouse.runs.tables import trials_table
from regate.warehouse.store import StoredRun, Warehouse

NOT_RUN = -1  # the trial number of a row that stands for a planned scenario without any trial


@dataclass(frozen=True)
class Pool:
    info: RunInfo  # of the run that is gated
    runs: list[StoredRun]
    outline: Outline | None
    columns: Sequence[str]
    unstored: pa.Table | None = None  # the trials of a collection that is still going
    void: frozenset[str] = frozenset()  # ids of the change's earlier runs that say nothing of it

    @cached_property
    def table(self) -> pa.Table:
        tables = [] if self.unstored is None else [self.unstored]
        tables += [_still_measured(run, self.outline) for run in self.runs]
        arrived = joined(tables, self.columns)
        if len(tables) > 1 and any(run.info.source != "collector" for run in self.runs):
            arrived = with_shared_labels(arrived)
        missing = _not_run(self.outline, arrived) if self.outline else []
        if not missing:
            return arrived
        return joined([arrived, as_run(trials_table(missing), self.info.run_id, self.info.started_at)], self.columns)

    @property
    def aliases(self) -> dict[str, str]:
        return renames(self.outline.scenarios if self.outline else ())

    @property
    def rounds(self) -> int:
        return sum(run.info.rounds for run in self.runs if run.info.shard is None or run.info.shard.index == 1)

    def playbacks(self) -> list[tuple[Playback, Outline]]:
        """The gated run's comes first. A collection under way plans as if its live check will work."""
        runs = sorted(self.runs, key=lambda run: run.info.run_id != self.info.run_id)
        found = [(run.outline.playback, run.outline) for run in runs if run.outline and run.outline.playback]
        if self.outline and self.outline.playback and all(run.info.run_id != self.info.run_id for run in runs):
            found.insert(0, (self.outline.playback.model_copy(update={"confirmed": True}), self.outline))
        return found

    def played_through(self, against: Callable[[tuple[str, ...]], bool]) -> set[str]:
        """The scenarios that a playback `against` the right runs found untouched, as the suite has them now."""
        now = {s.id: (s.severity, s.evaluators) for s in (self.outline.scenarios if self.outline else ())}
        names: set[str] = set()
        for playback, outline in self.playbacks():
            if playback.confirmed and against(playback.against):
                same = {s.id for s in outline.scenarios if now.get(s.id) == (s.severity, s.evaluators)}
                names |= same.intersection(playback.untouched)
        return names

    def run_live(self) -> set[str]:
        """The scenarios in which some run was to be compared with main. No playback takes those trials back."""
        names = {name for playback, _ in self.playbacks() for each in playback.touched for name in each.scenarios}
        for run in self.runs:
            untouched = run.outline.playback.untouched if run.outline and run.outline.playback else ()
            names |= set(labels(run.scores, "scenario_id").names).difference(untouched)
        return names

    def findings(self) -> list[Finding]:
        infos = [run.info for run in self.runs] + ([self.info] if self.unstored else [])
        finished = {info.shard for info in infos if info.complete and not info.filtered}
        messages = [_unfinished(info) for info in infos if not info.complete and not finished & {None, info.shard}]
        if (stop := budget_stop(self.info)) and stop not in messages and self.unstored is None:
            messages.append(stop)  # however whole another run of this code is
        if (shard := self.info.shard) and None not in finished:
            arrived = {info.shard.index for info in infos if info.shard and info.shard.count == shard.count}
            if missing := [f"{i}/{shard.count}" for i in range(1, shard.count + 1) if i not in arrived]:
                apart = self.info.role == "candidate" and (self.info.code.dirty or not self.info.code.commit)
                why = " Shards come together only on a commit with no uncommitted changes." if apart else ""
                messages.append(f"No run has arrived for shard {listed(missing)}.{why}")
        return [Finding("coverage", "unscored", message, (Subject("coverage"),)) for message in messages]


def load_pool(
    warehouse: Warehouse,
    info: RunInfo,
    outline: Outline | None,
    gated: Sequence[StoredRun],
    stops: Stops,
    columns: Sequence[str],
    apart: Sequence[str] = (),
) -> Pool:
    """`gated` holds the run itself, once it is stored. The runs named `apart` stay out."""

    def read(refs: Sequence[RunRef], *taken: str) -> list[StoredRun]:
        left_out = {info.run_id, *apart, *stops.excused, *taken}
        wanted = dict.fromkeys(ref for ref in refs if ref.run_id not in left_out)
        return warehouse.read_runs(wanted, columns, dictionary=True)

    if info.role == "candidate":
        shards, others = [], read([*warehouse.runs_of_code(info.series, info.code), *stops.runs])
    else:
        shards = _other_shards(info, read(_runs_of_commit(warehouse, info))) if info.shard else []
        stopped = [ref for ref in stops.runs if ref.started_at < info.started_at]
        others = read(stopped, *(run.info.run_id for run in shards))
    line = {info.run_id}  # and the runs that finish it, which hold its trials
    for run in sorted(others, key=lambda run: run.info.started_at):
        line |= {run.info.run_id} if run.info.derived_from in line else set()
    alike = [run for run in others if (run.info.run_id in line or same_agent(run, info, outline)) and not is_void(run)]
    runs = _without_resumed([*gated, *shards, *alike])
    outline = outline or next((run.outline for run in runs if run.outline), None)
    void = {run.info.run_id for run in others if is_void(run)}
    return Pool(info, runs, outline, columns, void=frozenset(void))


def pool_of(runs: list[StoredRun], gated: StoredRun, columns: Sequence[str]) -> Pool:
    outline = next((run.outline for run in [gated, *runs] if run.outline), None)
    return Pool(gated.info, runs, outline, columns)


def is_void(run: StoredRun) -> bool:
    """A run that mostly crashed, as one without the model's key does, says nothing of the next. Its vetoes would."""
    crashed = labels(run.scores, "status").among("agent_failed")
    if run.outline and run.outline.playback and run.outline.playback.confirmed:
        return False  # it ran only the touched scenarios, and the agent was seen to work
    if run.info.filtered or not crashed.any() or (numbers(run.scores, "veto")[~crashed] == 1).any():
        return False
    return mostly_crashed(run.scores)


def _still_measured(run: StoredRun, outline: Outline | None) -> pa.Table:
    """The run's scores, but for those of scenarios and evaluators that have been edited or removed since."""
    if outline is None or run.outline is None or run.outline is outline:
        return run.scores
    then, now = _definitions(run.outline), _definitions(outline)
    outdated = {cell for cell, definition in then.items() if now.get(cell) != definition}
    if not outdated:
        return run.scores
    cells = zip(run.scores["scenario_id"].to_pylist(), run.scores["evaluator"].to_pylist(), strict=True)
    return run.scores.filter(flags(np.array([cell not in outdated for cell in cells])))


def _other_shards(info: RunInfo, runs: list[StoredRun]) -> list[StoredRun]:
    """Main may run one commit night after night. One run is a shard of each number, and the rest is its history."""
    again = [
        run.info.started_at for run in runs if run.info.shard == info.shard and run.info.started_at > info.started_at
    ]
    newest: dict[int, StoredRun] = {}
    for run in runs:
        shard, in_time = run.info.shard, all(run.info.started_at < time for time in again)
        fits = shard and info.shard and shard.count == info.shard.count and shard != info.shard
        if shard and fits and in_time and run.info.configuration == info.configuration:
            newest.setdefault(shard.index, run)
    return list(newest.values())


def _unfinished(info: RunInfo) -> str:
    if info.source == "collector":
        interrupted = f"Run {info.run_id} was interrupted; finish it with `collector run --resume {info.run_id}`."
        return budget_stop(info) or interrupted
    return f"Run {info.run_id} did not finish; run {info.source} again and import the new file."


def _runs_of_commit(warehouse: Warehouse, info: RunInfo) -> list[RunRef]:
    commit = info.code.commit or ""
    refs = warehouse.runs(info.series, info.role)
    return [ref for ref in refs if (commit.startswith(ref.commit) if ref.commit else not commit)]


def _without_resumed(runs: list[StoredRun]) -> list[StoredRun]:
    """A resumed run holds the trials of the one it resumes, which must not count twice."""
    resumed = {run.info.derived_from for run in runs}
    return [run for run in runs if run.info.run_id not in resumed]


def _definitions(outline: Outline) -> dict[tuple[str, str], tuple[str, str]]:
    return {(s.id, name): (s.severity, mark) for s in outline.scenarios for name, mark in s.evaluators.items() if mark}


def _not_run(outline: Outline, arrived: pa.Table) -> list[Trial]:
    scenario, evaluator = labels(arrived, "scenario_id"), labels(arrived, "evaluator")
    seen = np.zeros((len(scenario.names) + 1, len(evaluator.names) + 1), bool)  # the last of each: never seen
    seen[scenario.codes, evaluator.codes] = True
    rows, columns = ({name: i for i, name in enumerate(side.names)} for side in (scenario, evaluator))
    cells, missing = seen.tolist(), []
    for planned in outline.scenarios:
        has = cells[rows.get(planned.id, -1)]
        scores = tuple(
            Score(evaluator=name, status="unscored", fingerprint=mark or None)
            for name, mark in planned.evaluators.items()
            if not has[columns.get(name, -1)]
        )
        if not scores and not any(has):
            scores = tuple(Score(evaluator=name, status="unscored") for name in evaluator.names)
        if scores:
            missing.append(
                Trial(
                    scenario_id=planned.id, trial=NOT_RUN, severity=planned.severity, tags=planned.tags, scores=scores
                )
            )
    return missing


def with_shared_labels(pool: pa.Table) -> pa.Table:
    """A scenario that is critical in one of the pool's runs vetoes in all, and a tagged one keeps its tags."""
    scenario, marked = labels(pool, "scenario_id").codes, labels(pool, "severity").among("critical")
    overlooked = np.isin(scenario, scenario[marked]) & ~marked & (numbers(pool, "score") < 1)
    if overlooked.any():
        vetoes = flags(overlooked | (numbers(pool, "veto") == 1))
        pool = pool.set_column(pool.column_names.index("veto"), "veto", vetoes)
    if "tags" not in pool.column_names:
        return pool
    # The core reads a scenario's tags from its first row.
    tagged = to_numpy(pc.list_value_length(pool["tags"]), 0) > 0
    return pa.concat_tables([pool.filter(flags(tagged)), pool.filter(flags(~tagged))])
