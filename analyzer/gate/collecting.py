"""`--collect`: run the suite in rounds, with as many trials as the verdict needs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from regate.analyzer.gate.case import Case, case_for
from regate.analyzer.policy.versions import stored_policy
from regate.collector.config import Config
from regate.collector.running.collection import Collection, Options, open_collection
from regate.collector.uses import as_they_are_now, changed_between
from regate.datasets.support.commandline import notice
from regate.warehouse.store import Warehouse


def collect_case(
    warehouse: Warehouse,
    config: Config,
    options: Options,
    baseline: Sequence[str] = (),
    limits: Mapping[str, Any] | None = None,
) -> Case:
    """`limits` replaces the policy's limits on rounds and trials for this collection."""
    with open_collection(warehouse, config, options) as collection:
        info = collection.info
        policy, version = stored_policy(warehouse, info.series.suite)
        policy = policy.model_copy(update=limits)
        case = case_for(warehouse, info, collection.outline, [], policy, version, baseline)
        case = _with_main_rescored(warehouse, case, collection)
        fixed = info.shard or info.filtered or options.trials
        if info.role == "baseline" or (options.resume and fixed):
            collection.run(collection.full_plan())
        elif options.resume:
            _resume_plan(case, collection)
        elif not case.history.runs and not fixed:
            return case  # nothing could pass, so nothing is spent
        elif stopped := _settled_stop(case, options.over(config), warehouse):
            if not options.quiet:
                notice(f"Nothing that the agent uses has changed since run {stopped.pool.info.run_id}, so none ran.")
            return stopped
        else:
            if not case.history.runs and not options.quiet:
                notice("There is no baseline to compare with, so this run cannot pass.")
            (_run_fixed_plan if fixed else _follow_plan)(case, collection)
        [stored] = warehouse.read_runs([collection.store()], case.pool.columns, dictionary=True)
    # Read again, since the trials have shown what the agent uses, and another job may have added to the pool.
    return case_for(warehouse, stored.info, stored.outline, [stored], policy, version, baseline)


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


def _run_fixed_plan(case: Case, collection: Collection) -> None:
    """The number may come from the change's own regate.toml, so it cannot cut a critical scenario short."""
    critical = {scenario.id for scenario in collection.outline.scenarios if scenario.severity == "critical"}
    least = case.policy.full_trials
    plan = {name: max(n, least) if name in critical else n for name, n in collection.full_plan().items()}
    collection.run(_at_least(plan, case.earlier_stop.trials if case.earlier_stop else {}))


def _follow_plan(case: Case, collection: Collection) -> None:
    """The plan is made as if this run were the only one, but it also makes up for what outages took from others."""
    plan = _alone(case).verdict(0).next_trials or collection.full_plan()
    if case.pool.runs:
        evidence = case.evidence()
        plan = _at_least(plan, dict(zip(evidence.scenarios, evidence.coverage.lost_trials().tolist(), strict=True)))
    _run_rounds(_alone(case), collection, plan, 0)


def _resume_plan(case: Case, collection: Collection) -> None:
    """Finish the round that was cut short, then go on as if it had not been."""
    _run_rounds(_alone(case), collection, {}, collection.info.rounds - 1)


def _alone(case: Case) -> Case:
    return replace(case, pool=replace(case.pool, runs=[]))


def _at_least(plan: Mapping[str, int], least: Mapping[str, int]) -> dict[str, int]:
    return {name: max(plan.get(name, 0), least.get(name, 0)) for name in {**plan, **least}}


def _run_rounds(case: Case, collection: Collection, plan: Mapping[str, int], rounds_done: int) -> None:
    while True:
        collection.run(plan)
        if collection.stopped_by_budget:
            return
        rounds_done += 1
        verdict = replace(case, pool=replace(case.pool, unstored=collection.table())).verdict(rounds_done)
        plan = verdict.next_trials
        if not plan and verdict.account and (plan := verdict.account.next_trials):
            collection.note_stop()
        if not plan:
            return


def _with_main_rescored(warehouse: Warehouse, case: Case, collection: Collection) -> Case:
    collection.rescore(case.history.runs)
    return replace(case, history=case.history.with_rescored(warehouse, collection.outline))
