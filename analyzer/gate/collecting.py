"""`--collect`: run the suite in rounds, with as many trials as the verdict needs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from regate.analyzer.gate.case import Case, case_for
from regate.analyzer.gate.live_check import check_live
from regate.analyzer.gate.merging import as_a_change, keeps_baseline
from regate.analyzer.gate.playback import LATENCY, play_back, why_not_played
from regate.analyzer.gate.preview import Preview, preview_of
from regate.analyzer.policy.versions import stored_policy
from regate.analyzer.stats.evidence import LastFit
from regate.collector.config import Config
from regate.collector.running.collection import Collection, Options, open_collection
from regate.collector.uses import as_they_are_now, changed_between
from regate.datasets.support.commandline import notice
from regate.datasets.support.wording import counted
from regate.warehouse.store import Warehouse


def collect_case(
    warehouse: Warehouse,
    config: Config,
    options: Options,
    baseline: Sequence[str] = (),
    limits: Mapping[str, Any] | None = None,
    *,
    live: bool = False,
) -> Case:
    """`limits` replaces the policy's limits on rounds and trials for this collection. `live` turns playback off."""
    with open_collection(warehouse, config, options) as collection:
        info, case = collection.info, _case_before(warehouse, collection, baseline, limits)
        case = _with_main_rescored(warehouse, case, collection)
        policy, version, settings = case.policy, case.policy_version, options.over(config)
        fixed = bool(info.shard or info.filtered or options.trials)
        why = why_not_played(case, collection)
        plays = not (live or options.resume or why)
        if why == LATENCY and not (live or options.quiet or info.role == "baseline"):
            notice(f"No playback, since {why}.")
        if info.role == "baseline":
            plan = collection.full_plan()
            if not (plays and not (fixed or baseline) and keeps_baseline(warehouse, case, collection, settings)):
                collection.run(plan)
        elif options.resume:
            _run_rounds(warehouse, case, collection, {}, info.rounds - 1, fixed=fixed)
        elif not case.history.runs and not fixed:
            return case  # nothing could pass, so nothing is spent
        elif stopped := _settled_stop(case, settings, warehouse):
            if not options.quiet:
                notice(_none_ran(warehouse, stopped))
            return stopped
        else:
            if not case.history.runs and not options.quiet:
                notice("There is no baseline to compare with, so this run cannot pass.")
            case = _played_back(case, collection) if plays else case
            if (playback := collection.outline.playback) and not options.quiet:
                touched = sum(len(each.scenarios) for each in playback.touched)
                notice(f"Played back main's recordings: the change touches {counted(touched, 'scenario')}.")
            _run_rounds(warehouse, case, collection, _first_round(case, collection, fixed=fixed), 0, fixed=fixed)
        [stored] = warehouse.read_runs([collection.store()], case.pool.columns, dictionary=True)
    # Read again, since the trials have shown what the agent uses, and another job may have added to the pool.
    return case_for(warehouse, stored.info, stored.outline, [stored], policy, version, baseline)


def preview(
    warehouse: Warehouse,
    config: Config,
    options: Options,
    baseline: Sequence[str] = (),
    limits: Mapping[str, Any] | None = None,
) -> Preview:
    """What `collect_case` would run. It calls no model and stores nothing."""
    with open_collection(warehouse, config, options) as collection:
        info, case = collection.info, _case_before(warehouse, collection, baseline, limits)
        settings, on_main = options.over(config), info.role == "baseline"
        fixed = bool(info.shard or info.filtered or options.trials)
        why = why_not_played(case, collection)
        if on_main and not why:
            as_change = None if fixed or baseline else as_a_change(warehouse, case, collection, settings)
            case, why = as_change or case, None if as_change else "this run of main is live whatever it touches"
        case = case if why else _played_back(case, collection)
        playback = collection.outline.playback
        in_full = on_main and (playback is None or bool(playback.touched))
        first = collection.full_plan() if in_full else _first_round(case, collection, fixed=fixed)
        most = dict[str, float](first) if in_full or fixed else _most_trials(case, collection, first)
        if playback and not first:  # the live check
            first, most = {playback.untouched[0]: 1}, {playback.untouched[0]: 1}
    main = [run.info.run_id for shards in case.history.runs[:1] for run in shards]
    why = None if playback else why or "main's newest run has no recordings"
    return preview_of(warehouse, info.series, main, playback, why, (first, most))


def _case_before(
    warehouse: Warehouse, collection: Collection, baseline: Sequence[str], limits: Mapping[str, Any] | None
) -> Case:
    policy, version = stored_policy(warehouse, collection.info.series.suite)
    policy = policy.model_copy(update=limits)
    return case_for(warehouse, collection.info, collection.outline, [], policy, version, baseline)


def _played_back(case: Case, collection: Collection) -> Case:
    collection.note(playback=play_back(case, collection))
    return replace(case, pool=replace(case.pool, outline=collection.outline))


def _settled_stop(case: Case, config: Config, warehouse: Warehouse) -> Case | None:
    """A stop on this very checkout that no further trial would lift. A stored pass never spares a trial."""
    info = case.pool.info
    own = [run.info for run in case.pool.runs if info.checkout and run.info.checkout == info.checkout]
    used = [run.outline.agent_uses or {} for run in case.pool.runs if run.outline]
    if not own or any(changed_between(then, as_they_are_now(then, config, warehouse.location)) for then in used):
        return None
    verdict = case.verdict()
    if verdict.outcome != "fail" or verdict.next_trials:
        return None
    return replace(case, pool=replace(case.pool, info=own[0].model_copy(update={"code": info.code})))


def _none_ran(warehouse: Warehouse, stopped: Case) -> str:
    info = stopped.pool.info
    verdict_id = next((ref.verdict_id for ref in warehouse.verdicts(info.series) if ref.run_id == info.run_id), "ID")
    return (
        f"Nothing that the agent uses has changed since run {info.run_id}, so none ran. If the fault was elsewhere, "
        f"as in a tool's backend, set its trials aside: "
        f"analyzer review verdict {verdict_id} --as infrastructure -m REASON"
    )


def _first_round(case: Case, collection: Collection, *, fixed: bool) -> dict[str, int]:
    if fixed:
        plan = _fixed_plan(case, collection, collection.scenario_ids)
        plan = _at_least(plan, case.earlier_stop.trials if case.earlier_stop else {})
    else:
        # The plan is made as if this run were the only one, but it also makes up for what outages took from others.
        plan = _alone(case).verdict(0).next_trials or collection.full_plan()
        if case.pool.runs:
            evidence = case.evidence()
            plan = _at_least(plan, dict(zip(evidence.scenarios, evidence.coverage.lost_trials().tolist(), strict=True)))
    playback = collection.outline.playback
    wanted = set(collection.scenario_ids).difference(playback.untouched if playback else ())
    return {name: trials for name, trials in plan.items() if trials and name in wanted}


def _fixed_plan(case: Case, collection: Collection, names: Sequence[str]) -> dict[str, int]:
    """The number may come from the change's own regate.toml, so it cannot cut a critical scenario short."""
    critical = {scenario.id for scenario in collection.outline.scenarios if scenario.severity == "critical"}
    return {name: max(collection.trials, case.policy.full_trials if name in critical else 0) for name in names}


def _most_trials(case: Case, collection: Collection, first: Mapping[str, int]) -> dict[str, float]:
    scenarios = len(collection.scenario_ids)
    share = case.policy.mean_trials * scenarios / max(len(first), 1)
    most = min(case.policy.most_trials_of(len(first), scenarios), share)
    return {name: max(trials, most) for name, trials in first.items()}


def _alone(case: Case) -> Case:
    return replace(case, pool=replace(case.pool, runs=[]))


def _at_least(plan: Mapping[str, int], least: Mapping[str, int]) -> dict[str, int]:
    return {name: max(plan.get(name, 0), least.get(name, 0)) for name in {**plan, **least}}


def _run_rounds(
    warehouse: Warehouse, case: Case, collection: Collection, plan: Mapping[str, int], rounds_done: int, *, fixed: bool
) -> None:
    """A resumed run starts with an empty `plan`, which finishes the round that was cut short."""
    collection.run(plan)
    if distrusted := check_live(warehouse, collection):
        collection.run(_fixed_plan(case, collection, distrusted))
    while not (fixed or collection.stopped_by_budget):
        rounds_done += 1
        pool = replace(case.pool, runs=[], outline=collection.outline, unstored=collection.table())
        verdict = replace(case, pool=pool).verdict(rounds_done)
        plan = verdict.next_trials
        if not plan and verdict.account and (plan := verdict.account.next_trials):
            collection.note_stop()
        if not plan:
            return
        collection.run(plan)


def _with_main_rescored(warehouse: Warehouse, case: Case, collection: Collection) -> Case:
    collection.rescore(case.history.runs)
    return replace(case, history=case.history.with_rescored(warehouse, collection.outline), last_fit=LastFit())
