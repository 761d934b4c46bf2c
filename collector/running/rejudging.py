"""Judging stored trials again, several times or by a new judge, without running the agent."""

from collections.abc import Sequence
from datetime import UTC, datetime

from regate.collector.adapters.interface import LiveTrial
from regate.collector.config import Config
from regate.collector.failures import InfrastructureError
from regate.collector.money.spending import Spending
from regate.collector.redaction.redactor import REDACTED, Redactor
from regate.collector.running.console import prints_diverted, progress
from regate.collector.running.interrupts import InterruptibleLoop
from regate.collector.running.options import Options
from regate.collector.running.runner import trial_record
from regate.collector.running.stored_trials import ToScore, score_again, store_judging
from regate.collector.scoring.scorer import Scorer
from regate.collector.traces.sessions import read_session
from regate.datasets.suite import Scenario, Suite
from regate.datasets.support.commandline import notice
from regate.datasets.support.errors import RegateError
from regate.datasets.support.wording import counted
from regate.warehouse.records import RunInfo, RunRef, Trial
from regate.warehouse.store import Warehouse


def rejudge(
    warehouse: Warehouse, config: Config, run: RunRef, options: Options, judges: Sequence[str], times: int
) -> tuple[RunInfo, list[Trial]]:
    """Store a run with the role `judging`. A score is the median of its judgings, and `repeats` holds them all.

    `judges` are names in the suite, or evaluators to add to it; by default every judge of the suite.
    """
    config = options.over(config)
    suite = _with_only(options.load_suite(config), config, judges)
    if run.role == "production":
        raise RegateError(f"Run {run.run_id} holds production's scores, and no trial to judge.")
    if run.role == "judging":
        raise RegateError(f"The run {run.run_id} holds only judgings. Name the run that it was made from.")
    if run.series.suite != suite.name:
        raise RegateError(f"The run {run.run_id} is of the suite {run.series.suite!r}, not of {suite.name!r}.")
    work = _judgeable(warehouse.read_trials(run), options.filter(suite), suite)
    if not work:
        raise RegateError(f"The run {run.run_id} has no finished trial that these judges apply to.")
    redactor = Redactor(config.secret_variables(), [*config.sensitive_arguments, *suite.sensitive_arguments])
    judged_run = warehouse.read_runs([run], [])[0].info
    started, judged, loop = datetime.now(UTC), list[Trial](), InterruptibleLoop()
    spending = Spending(config)
    with loop.open(), prints_diverted(redactor):
        # The run's agent says which of the files that its judges use are not theirs.
        scorer = Scorer(
            suite,
            config.model_copy(update={"agent": judged_run.agent}),
            folders=[config.suite.parent] if config.suite else [],
            redactor=redactor,
        )
        redactor.read_environment()
        try:
            loop.run(_judge_all(scorer, spending, work, times, judged, quiet=options.quiet))
        except (RegateError, InfrastructureError) as error:
            raise RegateError(redactor.text(str(error))) from None
        finally:  # what was paid for is kept, also after an interrupt
            judged = list(map(redactor.trial, judged))
            fields = {"started_at": started, "complete": len(judged) == len(work), **spending.totals()}
            info = store_judging(warehouse, judged_run, judged, fields)
    return info, judged


def _with_only(suite: Suite, config: Config, judges: Sequence[str]) -> Suite:
    declared = {evaluator.name: evaluator for evaluator in suite.evaluators}
    added = config.model_copy(update={"evaluators": ()}).declared_evaluators([j for j in judges if j not in declared])
    chosen = [each for each in declared.values() if (each.name in judges if judges else each.judge)]
    if not (evaluators := suite.model_copy(update={"evaluators": chosen}).with_evaluators(added).evaluators):
        raise RegateError(f"The suite {suite.name!r} has no judge. Name one with --evaluator.")
    named = {each.name for each in evaluators}
    judging = suite.model_copy(update={"evaluators": evaluators}).with_judge(config.judge).evaluators
    return suite.model_copy(update={"evaluators": tuple(each for each in judging if each.name in named)})


def _judgeable(trials: list[Trial], scenarios: list[Scenario], suite: Suite) -> list[ToScore]:
    by_id = {name: scenario for scenario in scenarios for name in (scenario.id, *scenario.aliases)}
    work, edited = [], set()
    for trial in trials:
        if trial.error or trial.response is None or not (scenario := by_id.get(trial.scenario_id)):
            continue
        attempt = LiveTrial.of_stored(scenario, trial)
        if trial.prompt and REDACTED not in trial.prompt and trial.prompt != trial_record(attempt, ()).prompt:
            edited.add(scenario.id)
        elif names := {evaluator.name for evaluator in suite.evaluators_for(scenario)}:
            if not trial.responses:  # an older run kept the earlier turns only in its spans
                attempt.responses[:0] = [turn.response or "" for turn in read_session(attempt.spans or []).turns[:-1]]
            work.append(ToScore(trial, attempt, names))
    if edited:
        notice(f"Left out {counted(len(edited), 'scenario')} whose prompts have changed, such as {min(edited)}.")
    return work


async def _judge_all(
    scorer: Scorer, spending: Spending, work: list[ToScore], times: int, judged: list[Trial], *, quiet: bool
) -> None:
    def finished(trial: Trial) -> None:
        judged.append(trial)
        advance(trial)

    async with scorer:
        with progress(len(work), "Judging", quiet=quiet) as advance:
            await score_again(scorer, spending, work, finished, times)
    spending.refuse_unknown()
