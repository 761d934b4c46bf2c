"""Gets everything ready for a collection, refusing what is wrong before any trial is paid for."""

import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

import click

from regate.collector.adapters.interface import Agent
from regate.collector.agents.function import FunctionAgent
from regate.collector.agents.opening import AgentGiven, open_agent
from regate.collector.ci.git import changed_files, checkout_digest, describe_code, is_main, role_of
from regate.collector.ci.systems import in_ci
from regate.collector.config import Config, load_config
from regate.collector.failures import InfrastructureError
from regate.collector.money.spending import Spending
from regate.collector.redaction.redactor import Redactor
from regate.collector.running.console import missing_baseline, prints_diverted
from regate.collector.running.interrupts import InterruptibleLoop
from regate.collector.running.journal import Journal, Saved, find_unfinished, refuse_changes
from regate.collector.running.options import Options
from regate.collector.running.rounds import Collection, store_saved
from regate.collector.running.runner import Runner
from regate.collector.scoring.scorer import Scorer, digest
from regate.collector.uses.agent import AgentUses, as_they_are_now
from regate.collector.uses.neighbours import folder_in_repository, refuse_a_neighbours
from regate.collector.uses.project import Project
from regate.datasets.evaluators import EXACT_CHECKS
from regate.datasets.suite import Scenario, Suite
from regate.datasets.support.commandline import notice
from regate.datasets.support.errors import RegateError
from regate.datasets.support.wording import listed
from regate.warehouse.records import DEFAULT_VARIANT, Code, Outline, PlannedScenario, RunInfo, Scale, Series
from regate.warehouse.runs.tables import new_id
from regate.warehouse.storage.keys import check_names, checked
from regate.warehouse.store import Warehouse, named_warehouse

__all__ = ["Collection", "Options", "open_collection", "run_suite", "store_kept"]


@contextmanager
def open_collection(warehouse: Warehouse, config: Config, options: Options | None = None) -> Iterator[Collection]:
    """If the block is left by an error or a signal, the finished trials are stored as an incomplete run.

    A signal then raises click's `Exit` with 130 or 143.
    """
    options = options or Options()
    config = options.over(config)
    loop = InterruptibleLoop()
    redactor = Redactor(config.secret_variables(), config.sensitive_arguments)
    try:
        with loop.open(), ExitStack() as stack:
            collection = _open(warehouse, config, options, loop, redactor, stack)
            try:
                yield collection
            except (click.exceptions.Exit, SystemExit):
                raise
            except BaseException as error:
                kept = collection.keep(interrupted=isinstance(error, KeyboardInterrupt))
                if kept and isinstance(error, RegateError):
                    raise RegateError(f"{error}\n{kept}") from None
                if kept:
                    notice(redactor.text(kept))
                raise
    except KeyboardInterrupt:
        notice("Interrupted.")
        raise click.exceptions.Exit(128 + (loop.signal or signal.SIGINT)) from None
    except RegateError as error:
        raise RegateError(redactor.text(str(error))) from None


def run_suite(
    suite: str | Path | Suite | None = None,
    agent: AgentGiven | None = None,
    *,
    warehouse: str | Path | Warehouse | None = None,
    branch: str | None = None,
    variant: str | None = None,
    trials: int | None = None,
) -> str:
    """What `collector run` does. Gives the id of the stored run, and raises if a run of main is no baseline."""
    options = Options(suite=suite, agent=agent, branch=branch, variant=variant, trials=trials, quiet=True)
    with open_collection(named_warehouse(warehouse), load_config(), options) as collection:
        collection.record()
    if collection.info.role == "baseline" and (problem := missing_baseline(collection.info, collection.table())):
        raise RegateError(problem)
    return collection.info.run_id


def store_kept(warehouse: Warehouse, run_id: str) -> Saved | None:
    """Store a finished run that the warehouse refused before. None when trials are still to run."""
    saved, stored = find_unfinished(warehouse, run_id)
    if stored or not (saved.info.finished_at and saved.info.complete):
        return None
    store_saved(warehouse, saved, Journal(warehouse.location, saved.info.run_id))
    return saved


def _open(
    warehouse: Warehouse,
    config: Config,
    options: Options,
    loop: InterruptibleLoop,
    redactor: Redactor,
    stack: ExitStack,
) -> Collection:
    suite = options.load_suite(config)
    filtered = options.filter(suite)
    chosen = [scenario.id for scenario in options.share(filtered)]
    earlier, earlier_is_stored = find_unfinished(warehouse, options.resume) if options.resume else (None, False)
    if earlier and not earlier_is_stored:
        run_id = earlier.info.run_id
    else:  # a repeated command still names the id of the run that it resumes
        run_id = _unused_id(warehouse, None if earlier and earlier.info.run_id == options.run_id else options.run_id)
    # Before the agent is imported, since it may write files.
    code = options.code or _checked_out(warehouse, config, options.branch)
    info = RunInfo(
        run_id=run_id,
        series=Series(suite=suite.name, variant=config.variant or DEFAULT_VARIANT),
        role=role_of(code, config.main_branch, branch_given=options.branch is not None),
        started_at=options.started_at or datetime.now(UTC),
        code=code,
        checkout=None if options.code else checkout_digest([warehouse.location]),
        filtered=len(filtered) < len(suite.scenarios),
        shard=options.shard,
        scales=_scales(suite),
    )
    check_names(info)
    for newest in warehouse.read_runs(islice(warehouse.runs(info.series, "baseline"), 1), []):
        refuse_a_neighbours(newest, config)
    redactor.add_sensitive(suite.sensitive_arguments)
    runner = _ready_runner(suite, config, options, Project(config, warehouse.location), loop, redactor, stack)
    saved = Saved(_with_agent(info, runner.agent, config), _outline(suite, runner.scorer, config))
    saved.info = redactor.run(saved.info, saved.outline)
    check_names(saved.info)
    if earlier:
        used_now = as_they_are_now(earlier.outline.agent_uses or {}, config, warehouse.location)
        refuse_changes(earlier, saved.info, saved.outline, used_now)
        fresh = {"run_id": run_id, "started_at": info.started_at, "derived_from": earlier.info.run_id}
        changes = {"finished_at": None, "complete": True} | (fresh if earlier_is_stored else {})
        uses = earlier.outline.agent_uses and earlier.outline.agent_uses | used_now
        outline = earlier.outline.model_copy(update={"agent_uses": uses})
        saved = Saved(earlier.info.model_copy(update=changes), outline, earlier.trials)
        untouched = set(outline.playback.untouched if outline.playback else ())
        chosen = [scenario.id for scenario in outline.scenarios if scenario.trials or scenario.id in untouched]
    collection = Collection(
        warehouse,
        suite,
        saved,
        runner,
        loop,
        scenario_ids=chosen,
        trials=config.trials,
        quiet=options.quiet,
        vouched=bool(options.branch),
        stateless=options.stateless,
    )
    stack.callback(collection.close)
    return collection


def _checked_out(warehouse: Warehouse, config: Config, branch: str | None) -> Code:
    code = describe_code(branch, ignore=[warehouse.location])
    if code.dirty and branch is None:
        changed = listed(changed_files([warehouse.location]), 3)
        if in_ci() and is_main(code.branch, config.main_branch) and code.pull_request is None:
            raise RegateError(
                f"This job is on {code.branch}, but could store no baseline: an earlier step changed {changed}. "
                f"Undo that, or give --branch {code.branch} if the agent is still that of {code.branch}."
            )
        notice(f"Uncommitted changes ({changed}): this run is no baseline.")
    return code


def _ready_runner(
    suite: Suite,
    config: Config,
    options: Options,
    project: Project,
    loop: InterruptibleLoop,
    redactor: Redactor,
    stack: ExitStack,
) -> Runner:
    folders = [config.suite.parent] if config.suite else []
    with prints_diverted(redactor):
        try:
            agent = open_agent(options.agent or config.agent, config, redactor, [Path.cwd(), config.folder, *folders])
            stack.callback(lambda: loop.run(agent.close()))
            if isinstance(agent, FunctionAgent):
                loop.run(agent.worker.watch(project.watch))
                loop.run(agent.prepare())
            scorer = Scorer(suite, config, agent, folders, project, redactor)
            stack.callback(lambda: loop.run(scorer.close()))
            loop.run(scorer.load())
        finally:
            redactor.read_environment()
        uses = None
        if isinstance(agent, FunctionAgent):
            uses = AgentUses(project, agent.name, agent.file, redactor, options.agent)
        runner = Runner(agent, scorer, redactor, agent.concurrency, config.timeout, uses)
        if any(scenario.simulated_user for scenario in suite.scenarios):
            from regate.collector.judging.simulator import Simulator

            simulator = Simulator(suite.scenarios, config, redactor)
            stack.callback(lambda: loop.run(simulator.close()))
            loop.run(simulator.prepare())
            runner.speak = simulator.speak
        try:
            loop.run(agent.prepare())
            loop.run(scorer.__aenter__())
        except InfrastructureError as outage:
            if options.resume:  # the remaining trials would be lost for good
                raise RegateError(f"Cannot resume yet: {outage}") from None
            runner.outage = outage
    runner.spending = Spending(config, agent, watched=runner.uses is not None)
    runner.concurrency = config.concurrency or agent.concurrency
    return runner


def _scales(suite: Suite) -> dict[str, Scale]:
    return dict.fromkeys(EXACT_CHECKS, Scale()) | {
        each.name: Scale(low=each.range[0], high=each.range[1], lower_is_better=each.direction == "lower")
        for each in suite.evaluators
    }


def _unused_id(warehouse: Warehouse, given: str | None) -> str:
    run_id = new_id() if given is None else given
    checked(run_id, "run id")
    # Also for a new id: a warehouse that cannot be reached is better found now.
    if warehouse.has_run(run_id):
        raise RegateError(f"The run id {run_id} is already used in {warehouse.location}. Give another --run-id.")
    if (unstored := Journal(warehouse.location, run_id).read()) and unstored.trials:
        raise RegateError(f"A run {run_id} was started here but never stored. Finish it with --resume {run_id}")
    return run_id


def _with_agent(info: RunInfo, agent: Agent, config: Config) -> RunInfo:
    return info.model_copy(
        update={
            "series": Series(suite=info.series.suite, variant=config.variant or agent.variant or DEFAULT_VARIANT),
            "configuration": digest(agent.configuration or agent.name, f"{config.timeout:g}"),
            "agent": agent.name,
            "agent_version": agent.version,
            "image": agent.image,
        }
    )


def _outline(suite: Suite, scorer: Scorer, config: Config) -> Outline:
    return Outline(
        scenarios=tuple(
            PlannedScenario(
                id=scenario.id,
                trials=0,
                aliases=scenario.aliases,
                severity=scenario.severity,
                tags=scenario.tags,
                evaluators=scorer.fingerprints(scenario),
                given=_given(scenario),
                expected_tools=scenario.expected_tools,
            )
            for scenario in suite.scenarios
        ),
        hooks=scorer.hooks_digest,
        judge=config.judge,
        folder=folder_in_repository(config),
    )


def _given(scenario: Scenario) -> str:
    user = [repr(scenario.simulated_user.identity)] if scenario.simulated_user else []
    return digest(repr([turn.input for turn in scenario.turns]), scenario.context.model_dump_json(), *user)
