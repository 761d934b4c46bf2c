"""Everything that one verdict rests on, read from the warehouse."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cache, cached_property

import numpy as np
import pyarrow as pa

from regate.analyzer.gate.pool import Pool, load_pool
from regate.analyzer.gate.report import EarlierStop
from regate.analyzer.gate.stops import read_stops, same_agent
from regate.analyzer.history.baseline import Baseline, main_history, named_history
from regate.analyzer.history.merges import MainLine
from regate.analyzer.history.trade_offs import Merged, merged_trade_offs
from regate.analyzer.policy.versions import in_force, stored_policy
from regate.analyzer.rules.approvals import acceptable, apply_approvals, standing
from regate.analyzer.rules.decide import decide, outcome_under, regresses
from regate.analyzer.rules.evidence import Circumstances, Evidence, weigh
from regate.analyzer.rules.metrics import metric_columns
from regate.analyzer.rules.policy import Policy
from regate.analyzer.rules.rows import OPTIONAL_COLUMNS, REQUIRED_COLUMNS, LastCoding
from regate.analyzer.rules.verdict import Finding, Verdict
from regate.analyzer.stats.evidence import LastFit
from regate.datasets.support.arrays import column
from regate.datasets.support.errors import RegateError
from regate.datasets.support.wording import listed
from regate.warehouse.decisions.records import VerdictReview
from regate.warehouse.decisions.subjects import Subject
from regate.warehouse.records import Outline, RunInfo, RunRef
from regate.warehouse.runs.columns import labels, numbers
from regate.warehouse.store import StoredRun, Warehouse


@dataclass(frozen=True)
class Case:
    pool: Pool
    history: Baseline
    policy: Policy
    policy_version: int
    release_findings: tuple[Finding, ...] = ()
    merged: Merged = field(default_factory=Merged)
    line: MainLine | None = None
    approvals: Callable[[], list[VerdictReview]] = list  # of this code; a pass never asks for them
    earlier_stop: EarlierStop | None = None
    last_fit: LastFit | None = field(default=None, repr=False, compare=False)  # shared by cases with one history
    last_coding: LastCoding | None = field(default=None, repr=False, compare=False)  # likewise
    _weighed: dict[int, Evidence] = field(default_factory=dict, init=False, repr=False, compare=False)

    @cached_property
    def aliases(self) -> dict[str, str]:
        """Only a rename counts. Taking on the id of a second scenario that main has would hide its removal."""
        aliases = self.pool.aliases
        newest = self.history.runs[0] if aliases and self.history.runs else []
        on_main = {name for run in newest for name in labels(run.scores, "scenario_id").names}
        heirs = {new: old for old, new in aliases.items() if old in on_main and new not in on_main}
        return {old: new for old, new in aliases.items() if old not in on_main or heirs.get(new) == old}

    @cached_property
    def played_through(self) -> frozenset[str]:
        return frozenset(self.pool.played_through(self._is_main_now) if self.pool.playbacks() else ())

    def _is_main_now(self, run_ids: tuple[str, ...]) -> bool:
        """Against any older agent, a return to what main has since mended would look untouched."""
        played = [run for run in self.history.stored if run.info.run_id in run_ids]
        return bool(played) and len(played) >= len(run_ids) and self._ran_todays_main(played[0])

    def _ran_todays_main(self, run: StoredRun) -> bool:
        newest = self.history.runs[0]
        return any(shard is run for shard in newest) or same_agent(run, newest[0].info, newest[0].outline)

    def _unplayed(self) -> Iterator[Finding]:
        """Why scenarios that a stored run found untouched are without evidence after all."""
        playbacks = [playback for playback, _ in self.pool.playbacks()]
        covered = self.played_through | self.pool.run_live() if playbacks else set()
        own = self.pool.outline and self.pool.outline.playback
        for playback in playbacks:
            # An earlier run cannot show that the agent works now.
            if not set(playback.untouched) - (set() if playback is own and not playback.confirmed else covered):
                continue
            if not playback.confirmed:
                why = "no live trial showed that the agent still reaches its model"
            elif not self._is_main_now(playback.against):
                why = f"it played run {listed(playback.against)}, which is not the newest of this baseline"
            else:
                continue
            message = f"What playback found untouched does not count, since {why}. Run `analyzer gate --collect` again."
            yield Finding("coverage", "unscored", message, (Subject("coverage"),))
            return

    def context(self, rounds_done: int | None = None) -> Circumstances:
        return Circumstances(
            aliases=self.aliases,
            history_since=self.merged.history_since,
            first_on_main=self.history.first_on_main,
            rounds_done=self.pool.rounds if rounds_done is None else rounds_done,
            untouched=self.played_through and self.played_through - self.pool.run_live(),
            findings=(
                *self.pool.findings(),
                *self._unplayed(),
                *self.history.findings(),
                *self._repriced(),
                *self._without_the_model(),
                *self.release_findings,
            ),
            suspects=self.earlier_stop.trials if self.earlier_stop else {},
            last_fit=self.last_fit,
            last_coding=self.last_coding,
        )

    def _repriced(self) -> Iterator[Finding]:
        """Prices are in the change's own regate.toml, where lowering one would get round a limit on cost."""
        if "cost_usd" in self.policy.max_rises and self.history.stored:
            main = self.history.stored[0].info
            if main.agent_cost_usd is not None and any(run.info.prices != main.prices for run in self.pool.runs):
                message = "The policy limits cost_usd, and the prices in regate.toml are not those of main's last run."
                yield Finding("metric", "review", message, (Subject("metric", "cost_usd"),))

    def _without_the_model(self) -> Iterator[Finding]:
        """Answers from the agent's own cache say nothing of what the change does to the model's."""
        uncalled = _scenarios(self.pool.outline, calling_a_model=False)
        main = next((run for run in self.history.stored if run.outline and run.outline.calls_model), None)
        if not (uncalled and main and self._ran_todays_main(main)):  # main itself may have given up its model
            return
        usual = _scenarios(main.outline, calling_a_model=True)
        if 2 * len(names := sorted(usual & uncalled)) > len(usual):
            message = (
                f"No trial of {listed(names)} called a model, unlike on main. If the agent caches its responses, "
                "turn that off while it is tested."
            )
            yield Finding("metric", "review", message, (Subject("unrecorded", "model_calls"),))

    def evidence(self, rounds_done: int | None = None) -> Evidence:
        context = self.context(rounds_done)
        if context.rounds_done not in self._weighed:
            self._weighed[context.rounds_done] = self._weigh(context)
        return self._weighed[context.rounds_done]

    def _weigh(self, context: Circumstances) -> Evidence:
        """Trials that were run to list a stopped change's losses and gains do not lift the stop."""
        whole = weigh(self.history.table, self.pool.table, self.policy, context)
        if not any(run.info.stopped_after for run in self.pool.runs) or regresses(whole, self.policy):
            return whole
        pool = replace(self.pool, runs=[_when_stopped(run) for run in self.pool.runs])
        then = weigh(self.history.table, pool.table, self.policy, context)
        return then if regresses(then, self.policy) and outcome_under(whole, self.policy) != "fail" else whole

    def verdict(self, rounds_done: int | None = None) -> Verdict:
        """A collection under way follows its plan to the end, so that an approval cannot hide a further finding."""
        verdict = decide(self.evidence(rounds_done), self.policy)
        return self.approved(verdict)[0] if self.pool.unstored is None else verdict

    def undiluted(self) -> "Case":
        """Earlier trials can stop a change, but not save it: its agent may have changed where nobody could see."""
        pool, info = self.pool, self.pool.info
        newest = max(pool.runs, key=lambda run: run.info.imported_at or run.info.started_at, default=None)
        if (
            len(pool.runs) < 2
            or newest is None
            or newest.info.run_id != info.run_id
            or self.verdict().outcome != "pass"
        ):
            return self
        alone = replace(self, pool=replace(pool, runs=[newest]), earlier_stop=None)
        whole = {*labels(newest.scores, "scenario_id").names, *alone.played_through} >= set(self.evidence().scenarios)
        is_blank = newest.scores["score"].null_count == newest.scores.num_rows
        stops = ("fail", "review", "unscored") if is_blank else ("fail", "review")
        return alone if whole and alone.verdict().outcome in stops else self

    def approved(self, verdict: Verdict) -> tuple[Verdict, list[VerdictReview]]:
        if not any(map(acceptable, verdict.findings)):
            return verdict, []
        return apply_approvals(verdict, self.approvals(), self.merged.inherited)


def _scenarios(outline: Outline | None, *, calling_a_model: bool) -> set[str]:
    return {name for name, calls in outline.calls_model.items() if calls == calling_a_model} if outline else set()


def _when_stopped(run: StoredRun) -> StoredRun:
    if not run.info.stopped_after:
        return run
    scenario = labels(run.scores, "scenario_id")
    trials = np.array([run.info.stopped_after.get(name, 0) for name in scenario.names])
    early = numbers(run.scores, "trial") < trials[scenario.codes]
    return replace(run, scores=run.scores.filter(column(early.tolist(), pa.bool_())))


def columns_for(policy: Policy) -> list[str]:
    """Tags are slow to read, and only a floor needs them."""
    names = (*REQUIRED_COLUMNS, *OPTIONAL_COLUMNS, *metric_columns(policy))
    return [name for name in names if name != "tags" or policy.tag_floors]


def load_case(warehouse: Warehouse, run: RunRef, baseline: Sequence[str] = ()) -> Case:
    """The run and its pool, against the named runs or else main's history."""
    if run.role == "production":
        raise RegateError(f"Run {run.run_id} holds production's scores, which `analyzer production` shows.")
    if run.role == "judging":
        raise RegateError(f"Run {run.run_id} holds stored trials that were judged again; gate the run they came from.")
    policy, version = stored_policy(warehouse, run.series.suite)
    columns = columns_for(policy)
    [gated] = warehouse.read_runs([run], columns, dictionary=True)
    return case_for(warehouse, gated.info, gated.outline, [gated], policy, version, baseline)


def case_for(
    warehouse: Warehouse,
    info: RunInfo,
    outline: Outline | None,
    gated: Sequence[StoredRun],
    policy: Policy,
    version: int,
    baseline: Sequence[str] = (),
) -> Case:
    """`gated` holds the run itself, once it is stored."""
    if info.run_id in baseline:
        raise RegateError(f"Run {info.run_id} cannot be its own baseline. Name the candidate with --run.")
    columns = columns_for(policy)

    def history_without(own: Iterable[RunInfo]) -> Baseline:
        if baseline:
            return named_history(warehouse, baseline, columns)
        run_ids = {run_id for each in own for run_id in _with_resumed(warehouse, each)}
        return main_history(warehouse, info, run_ids, policy.baseline_runs, columns)

    if info.role == "baseline":
        pool = load_pool(
            warehouse, info, outline, gated, stops := read_stops(warehouse, info, tuple), columns, baseline
        )
        history = history_without([info, *(run.info for run in pool.runs)])
    else:
        history = history_without([])
    releases = [] if baseline else [warehouse.find_run(run_id) for run_id in policy.pinned_runs]
    releases, merged = [ref for ref in releases if ref.series == info.series], Merged()
    line = MainLine(info, [shards[0].info for shards in history.runs], releases)
    if info.role != "baseline":
        stops = read_stops(warehouse, info, cache(lambda: (*line.patches(), line.agent_patch(outline))))
        pool = load_pool(warehouse, info, outline, gated, stops, columns, baseline)
    if not baseline:
        history, merged = merged_trade_offs(warehouse, info, history, line, pinned=bool(releases), outline=pool.outline)

    history = history.with_rescored(warehouse, pool.outline)

    @cache
    def approvals() -> list[VerdictReview]:
        return standing(warehouse.reviews_of(pool.info.series, line.reviewed_code, pool.info.run_id))

    policy = in_force(policy, datetime.now(UTC))
    earlier = stops.earlier(info, pool.void, policy)
    return Case(pool, history, policy, version, merged=merged, line=line, approvals=approvals, earlier_stop=earlier)


def _with_resumed(warehouse: Warehouse, info: RunInfo) -> Iterator[str]:
    """The run's id, and those of the interrupted runs that it goes back to."""
    yield info.run_id
    if info.derived_from and warehouse.has_run(info.derived_from):
        [earlier] = warehouse.read_runs([warehouse.find_run(info.derived_from)], [])
        yield from _with_resumed(warehouse, earlier.info)
