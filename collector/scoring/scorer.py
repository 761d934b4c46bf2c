"""Gives a trial its scores: the exact checks, then the suite's own evaluators and judges."""

import asyncio
import os
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Self

from regate.collector.adapters.interface import Agent, EvaluatorAdapter, LiveTrial
from regate.collector.adapters.workers import DisplacedError, Worker
from regate.collector.config import Config
from regate.collector.failures import AgentFailedError, Failure, UnscoredError, describe, is_outage
from regate.collector.messages.record import Completeness
from regate.collector.redaction.redactor import Redactor
from regate.collector.scoring.exact import crash_score, run_checks
from regate.collector.scoring.functions import FunctionEvaluator, as_seen_by_checks
from regate.collector.scoring.hooks import Hooks
from regate.collector.uses import with_hooks
from regate.collector.uses.measure import Measure, Setting
from regate.collector.uses.project import Project
from regate.collector.worker.loading import where_raised
from regate.datasets.evaluators import OF_CALLS, Evaluator
from regate.datasets.suite import Scenario, Suite
from regate.datasets.support.commandline import notice
from regate.datasets.support.errors import RegateError
from regate.datasets.tool_names import PROHIBITIONS
from regate.warehouse.records import Score
from regate.warehouse.storage import keys

JUDGINGS_OF_A_VETO = 3
_SPARE_JUDGINGS = 2  # in place of those that fail
UNREPORTED_CALLS = (
    "The tool calls were not recorded. Make them with `context.call_tool` and return `answer, []`, "
    "or return them as `tool_calls` beside `response`, with [] for none."
)


class Scorer:
    """An async context manager, entered before any trial. Evaluators' modules are also sought in `folders`."""

    def __init__(
        self,
        suite: Suite,
        config: Config,
        agent: Agent | None = None,
        folders: Sequence[Path] = (),
        project: Project | None = None,
        redactor: Redactor | None = None,
    ) -> None:
        """`redactor` is for what users' code prints. It also learns of the secrets that this code loads."""
        self._suite, self._config, self._agent = suite, config, agent
        self._folders = [str(folder) for folder in (Path.cwd(), config.folder, *folders)]
        self.project = project or Project(config)
        self.worker = (agent and agent.worker) or Worker(config, redactor or Redactor(config.secret_variables()))
        self.hooks = Hooks(self.worker, config, {})
        self.hooks_digest: str | None = None
        self.has_functions = any(declared.function for declared in suite.evaluators)
        self._declared = {declared.name: declared for declared in suite.evaluators}
        self._evaluators: dict[str, EvaluatorAdapter] = {}
        self._measures: dict[str, Measure] = {}
        self._fingerprints: dict[str, dict[str, str]] = {}
        self._simulated = {scenario.id: scenario for scenario in suite.scenarios if scenario.simulated_user}
        self._is_loaded = False
        if remote := [declared for declared in suite.evaluators if declared.agentcore]:
            from regate.collector.agentcore.judges import agentcore_judges

            self._evaluators = {judge.name: judge for judge in agentcore_judges(remote, config, agent)}
        if asking := [declared for declared in suite.evaluators if declared.asks_a_model]:
            from regate.collector.judging.judge import model_judges

            judges = model_judges(asking, config, redactor or self.worker.redactor)
            self._evaluators |= {judge.name: judge for judge in judges}

    async def load(self) -> None:
        """Import users' evaluators and hooks in the worker, and work out what each of them uses."""
        config, worker = self._config, self.worker
        if self._is_loaded or not (self.has_functions or config.hooks.by_scope):
            return
        self._is_loaded = True
        await worker.watch(self.project.watch)
        load = partial(worker.prepare, folders=self._folders)
        functions = [
            (each, await load("load_evaluator", reference=each.function, options=list(each.options)))
            for each in self._suite.evaluators
            if each.function
        ]
        hooks = [
            (scope, reference, await load("load_hook", reference=reference, scope=scope))
            for scope, reference in config.hooks.by_scope.items()
        ]
        redactor = Redactor(config.secret_variables())
        for name, value in self.project.watch.interpreter.environment.items() - os.environ.items():
            redactor.add_variable(name, value)
        agent = self._agent.name if self._agent else config.agent
        setting = Setting(self.project, agent, [scenario.id for scenario in self._suite.scenarios], redactor)
        parts = []
        for scope, reference, definition in hooks:
            declared = Evaluator(name=scope, function=reference, files=config.hooks.files)
            measure = self.hooks.measures[scope] = Measure(setting, declared, definition, "hook")
            setting.written |= measure.written
            parts += [scope, reference.rpartition(":")[2], definition["source"], measure.of_all()]
        self.hooks_digest = digest(*parts) if parts else None
        for declared, definition in functions:
            measure = self._measures[declared.name] = Measure(setting, declared, definition)
            self._evaluators[declared.name] = FunctionEvaluator(declared, definition["source"], measure, worker, config)

    async def __aenter__(self) -> Self:
        try:
            await self.load()
            await asyncio.gather(*(evaluator.prepare() for evaluator in self._evaluators.values()))
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        try:
            await self.hooks.finish()
        except RegateError as error:  # the run is ending for another reason, which this must not hide
            notice(self.worker.redactor.text(str(error)))
        finally:
            await self.worker.close()
            for evaluator in self._evaluators.values():
                await evaluator.close()

    @property
    def shared_files(self) -> set[str]:
        """The agent's files that an evaluator uses too, which its fingerprint leaves out."""
        return {
            file for measure in (*self._measures.values(), *self.hooks.measures.values()) for file in measure.shared
        }

    def is_function(self, name: str) -> bool:
        return name in self._measures

    def reads_state(self, name: str) -> bool:
        """Whether the evaluator's source names what the hooks set up."""
        source = self._evaluators[name].configuration if self.is_function(name) else ""
        return "trial_state" in source or "run_state" in source

    def fingerprints(self, scenario: Scenario) -> dict[str, str]:
        """What scores the scenario. A fingerprint also covers a judge's definition, and what a function uses."""
        if scenario.id not in self._fingerprints:
            scenario = self._simulated.get(scenario.id, scenario)  # without the turns that one trial added
            found = self._fingerprints[scenario.id] = with_hooks(self._suite.fingerprints(scenario), self.hooks_digest)
            for name in found.keys() & self._evaluators:
                if configuration := self._evaluators[name].configuration:
                    found[name] = digest(found[name], configuration)
                if name in self._measures and (used := self._measures[name].of(scenario.id)):
                    found[name] = digest(found[name], used)
        return self._fingerprints[scenario.id]

    async def score(
        self,
        attempt: LiveTrial,
        failure: Failure | None = None,
        only: Collection[str] | None = None,
    ) -> tuple[Score, ...]:
        """A score from everything that applies to the scenario, or from those of them that `only` names."""
        fingerprints = self.fingerprints(attempt.scenario)
        names = [name for name in fingerprints if only is None or name in only]
        checks = [name for name in names if name not in self._declared]
        declared = [name for name in names if name in self._declared]
        crash = str(failure) if isinstance(failure, AgentFailedError) else None
        partial = attempt.coverage is Completeness.PARTIAL
        scores = run_checks(as_seen_by_checks(attempt), checks, crash=crash, partial=partial, fingerprints=fingerprints)
        if isinstance(failure, UnscoredError):
            # What the agent did wrong before the trial was cut short is still evidence.
            tripped = {score.evaluator: score for score in scores if score.veto and score.evaluator in PROHIBITIONS}
            summary = "A service was unavailable." if is_outage(failure) else "The trial left nothing to score."
            return tuple(
                tripped.get(name) or unscored(name, str(failure), summary, fingerprints[name], failure)
                for name in names
            )
        if crash is not None:
            vetoes = {name: self._declared[name].vetoes(attempt.scenario) for name in declared}
            return (*scores, *(crash_score(name, crash, fingerprints[name], veto=vetoes[name]) for name in declared))
        judged = await self._judge_all(declared, attempt) if declared else []
        return (
            *[_with_trace_problem(score, attempt) for score in scores],
            *[score.model_copy(update={"fingerprint": fingerprints[score.evaluator]}) for score in judged],
        )

    async def _judge_all(self, names: list[str], attempt: LiveTrial) -> list[Score]:
        displaced: list[DisplacedError] = []

        async def judge(name: str) -> Score:
            try:
                return await self._judge(name, attempt)
            except DisplacedError as error:
                displaced.append(error)
                return unscored(name, "Its process was ended while it ran.", "The evaluator failed.")

        judged = await asyncio.gather(*map(judge, names))
        if displaced and not any(score.veto for score in judged):  # which running the trial again could wash away
            raise displaced[0]
        return judged

    async def _judge(self, name: str, attempt: LiveTrial) -> Score:
        declared, evaluator = self._declared[name], self._evaluators[name]
        score = await _score_once(evaluator, attempt)
        if score.score is None or score.score >= 1 or not declared.vetoes(attempt.scenario):
            return score
        if declared.judge:
            score = await _median(evaluator, attempt, score)
        return score.model_copy(update={"veto": score.score != 1})


def unscored(
    evaluator: str, reason: str, summary: str, fingerprint: str | None = None, error: Exception | None = None
) -> Score:
    """A lost score. It is an outage only if the `error` behind it is a recognised one."""
    outage = error is not None and is_outage(error)
    return Score(
        evaluator=evaluator, status="unscored", reason=reason, summary=summary, fingerprint=fingerprint, outage=outage
    )


def after_failed_teardown(scores: tuple[Score, ...], failure: Exception) -> tuple[Score, ...]:
    """What speaks against the agent stands. The rest is lost, and as no outage, or a low score could be run again."""
    return tuple(
        score
        if score.veto or score.score == 0
        else unscored(score.evaluator, str(failure), "A hook failed.", score.fingerprint)
        for score in scores
    )


def digest(*parts: str) -> str:
    return keys.digest(*parts)[:16]


async def _score_once(evaluator: EvaluatorAdapter, attempt: LiveTrial) -> Score:
    if evaluator.needs_spans and not attempt.spans:
        score = unscored(
            evaluator.name, attempt.trace_problem or "The agent left no trace to judge", "There was no trace to judge."
        )
    else:
        try:
            score = await evaluator.score(attempt)
        except RegateError:
            raise
        except Exception as error:
            score = unscored(
                evaluator.name, describe(error) + where_raised(error), "The evaluator failed.", error=error
            )
    return score.model_copy(update={"judge": evaluator.judge}) if evaluator.judge and not score.judge else score


async def _median(evaluator: EvaluatorAdapter, attempt: LiveTrial, first: Score) -> Score:
    """One judging is too noisy to stop a merge. Where no more can be had, the veto stands."""
    judgings = [first]
    for _ in range(JUDGINGS_OF_A_VETO - 1 + _SPARE_JUDGINGS):
        if sum(judging.score is not None for judging in judgings) < JUDGINGS_OF_A_VETO:
            judgings.append(await _score_once(evaluator, attempt))
    values = [judging.score for judging in judgings if judging.score is not None]
    middle = sorted(values)[(len(values) - 1) // 2]
    tokens = sum(judging.judge_tokens or 0 for judging in judgings) or None
    chosen = next(judging for judging in judgings if judging.score == middle)
    return chosen.model_copy(update={"repeats": tuple(values) if len(values) > 1 else (), "judge_tokens": tokens})


def _with_trace_problem(score: Score, attempt: LiveTrial) -> Score:
    if score.status == "unscored" and attempt.trace_problem:
        return unscored(
            score.evaluator, attempt.trace_problem, "The trace was missing or incomplete.", score.fingerprint
        )
    if score.status == "unscored" and attempt.tool_calls is None and score.evaluator in OF_CALLS:
        return score.model_copy(update={"reason": UNREPORTED_CALLS})
    return score
