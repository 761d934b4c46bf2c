"""Runs trials, many at once, and hands each over as soon as it is scored and redacted."""

import asyncio
import json
import os
import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field

from regate.collector.adapters.interface import Agent, LiveTrial
from regate.collector.adapters.payloads import prompt_text
from regate.collector.adapters.processes import Ending
from regate.collector.adapters.workers import DisplacedError, Worker
from regate.collector.config import Config
from regate.collector.failures import (
    AgentFailedError,
    Failure,
    InfrastructureError,
    UnscoredError,
    describe,
    failure_of,
    lacks_credentials,
)
from regate.collector.messages.record import Completeness
from regate.collector.money.spending import Spending
from regate.collector.redaction.redactor import Redactor
from regate.collector.scoring.reported_tools import ReportedTools
from regate.collector.scoring.scorer import Scorer, after_failed_teardown
from regate.collector.uses.agent import AgentUses
from regate.collector.worker.loading import where_raised
from regate.datasets.suite import Scenario
from regate.datasets.support.errors import RegateError
from regate.warehouse.records import Score, ToolCall, Trial

_ROUNDS_TO_START = 3  # of the event loop, from a slot coming free until the next trial has been sent
Scored = tuple[LiveTrial, Failure | None, tuple[Score, ...]]


@dataclass
class Runner:
    agent: Agent
    scorer: Scorer
    redactor: Redactor
    concurrency: int
    timeout: float
    uses: AgentUses | None = None  # None where the agent runs elsewhere
    spending: Spending = field(default_factory=lambda: Spending(Config()))
    reported: ReportedTools = field(default_factory=ReportedTools)
    outage: InfrastructureError | None = None  # met in getting ready; every trial is then unscored with it
    is_live: bool = True  # False for recorded sessions, round which no hook runs
    on_scored: Callable[[LiveTrial, tuple[Score, ...]], None] | None = None  # sees each trial before it is redacted
    speak: Callable[[LiveTrial], Awaitable[str | None]] | None = None  # for the simulated users
    # For each process whose end has no known culprit: whether each of its trials ended another, when run again.
    _suspects: dict[Ending, list[asyncio.Future[bool]]] = field(default_factory=dict)

    async def run(self, wanted: Iterable[tuple[Scenario, int]], finished: Callable[[Trial], None]) -> None:
        """Run each (scenario, trial number). The first error that is no trial's own cancels the rest and is raised.

        `finished` gets a trial a second time if a later one shows that the agent reports the tools that it guards.
        """
        slots = asyncio.Semaphore(self.concurrency)
        sessions = os.urandom(16).hex()
        unpaid: set[asyncio.Task[None]] = set()
        try:
            async with asyncio.TaskGroup() as trials:
                for index, (scenario, number) in enumerate(wanted):
                    await slots.acquire()
                    # A trial gives up its slot before its trace and its judges have shown what it cost.
                    if self.spending.config.budget and len(unpaid) >= self.concurrency:
                        _, unpaid = await asyncio.wait(unpaid, return_when=asyncio.FIRST_COMPLETED)
                    if not self.spending.allows_another():
                        break
                    attempt = LiveTrial(scenario, number, f"{sessions}-{index}", self.timeout)
                    attempt.speak = self.speak if scenario.simulated_user else None
                    unpaid.add(trials.create_task(self._trial(attempt, slots, finished)))
        except BaseExceptionGroup as errors:
            raise errors.exceptions[0] from None
        self.spending.refuse_unknown()

    async def play_back(self, attempt: LiveTrial) -> Scored:
        """With its hooks and free evaluators. It is no trial: nothing is charged or handed over."""
        scored = await self._in_worker(self.scorer.worker, attempt, lambda: None)
        self.scorer.project.refuse_edits()
        # The few live trials that follow may call no tool, and so could not show how the agent reports them.
        played = scored[0]
        self.reported.learn(played.tool_calls or (), played.coverage, played.only_asked)
        return scored

    async def start_afresh(self) -> None:
        """Later trials get new processes, in which the agent is loaded and the run is set up again."""
        await self.scorer.hooks.finish()
        await self.scorer.worker.close()

    async def _trial(self, attempt: LiveTrial, slots: asyncio.Semaphore, finished: Callable[[Trial], None]) -> None:
        slot = [slots.release]

        def release() -> None:  # not after a fatal error, so that no further trial starts
            if slot:
                slot.pop()()

        # What evaluators and hooks look at, the next trial may change. Several remote trials at once overlap anyway.
        is_checked = self.scorer.has_functions and (self.agent.worker or self.concurrency == 1)
        once_answered = (lambda: None) if is_checked or self._has_hooks else release
        if self.agent.worker or self._has_hooks:
            attempt, failure, scores = await self._in_worker(self.scorer.worker, attempt, once_answered)
        else:
            attempt, failure, scores = await self._attempt(attempt, once_answered)
        self.scorer.project.refuse_edits()
        release()
        record = trial_record(attempt, scores, describe(failure) if failure else None)
        record = self.redactor.trial(self.spending.charge(record, attempt), calls_in(attempt.scenario))
        if self.on_scored:
            self.on_scored(attempt, scores)
        for trial in self.reported.settle(record, attempt.scenario, attempt.coverage, attempt.only_asked):
            finished(trial)

    @property
    def _has_hooks(self) -> bool:
        return self.is_live and not self.outage and bool(self.scorer.hooks.measures)

    async def _attempt(self, attempt: LiveTrial, release: Callable[[], None]) -> Scored:
        if not self._has_hooks:
            return await self._play_and_score(attempt, release, self.outage)
        failure, scores = None, tuple[Score, ...]()
        try:
            async with self.scorer.hooks.around(attempt) as failed:
                _, failure, scores = await self._play_and_score(attempt, release, failed.set_up)
        except DisplacedError:
            if not any(score.veto for score in scores):  # which running it again could wash away
                raise
        if failed.teardown:
            return attempt, failure or failed.teardown, after_failed_teardown(scores, failed.teardown)
        return attempt, failure, scores

    async def _play_and_score(
        self, attempt: LiveTrial, release: Callable[[], None], obstacle: Failure | None
    ) -> Scored:
        if attempt.speak and not obstacle and not await attempt.goes_on():
            obstacle = attempt.user_failure
        failure = obstacle or await self._invoke(attempt)
        release()
        for _ in range(_ROUNDS_TO_START if self.agent.worker else 0):  # so that the worker is busy while this is scored
            await asyncio.sleep(0)
        if not isinstance(failure, UnscoredError):
            try:
                await self.agent.observe(attempt, failure)
            except (AgentFailedError, UnscoredError) as error:
                failure = error
        failure = failure or attempt.user_failure
        if attempt.could_show_calls and attempt.tool_calls is None and not attempt.trace_problem:
            attempt.tool_calls, attempt.coverage = [], min(attempt.coverage, Completeness.TEXT_ONLY)
        only = attempt.playback.evaluators if attempt.playback else None
        return attempt, failure, await self.scorer.score(attempt, failure, only)

    async def _in_worker(self, worker: Worker, attempt: LiveTrial, release: Callable[[], None]) -> Scored:
        try:
            async with worker.lease():
                return await self._attempt(attempt, release)
        except DisplacedError as displaced:
            return await self._again(worker, attempt, displaced)

    async def _again(self, worker: Worker, first: LiveTrial, displaced: DisplacedError) -> Scored:
        """A second go, apart. It must wash away neither a veto, nor a crash whose culprit is unknown."""
        cut_short = await self._lost(first, "Its process was ended while it ran.")
        if displaced.is_evidence and any(score.veto for score in cut_short[2]):
            return cut_short
        if not first.playback:
            self.spending.charge(trial_record(first, ()), first)
        attempt = LiveTrial(first.opening, first.trial, f"{first.session_id}r", first.timeout, playback=first.playback)
        attempt.speak = first.speak
        is_culprit = asyncio.get_running_loop().create_future()
        suspects = self._suspects.setdefault(displaced.ending, []) if displaced.ending else []
        suspects.append(is_culprit)
        try:
            async with worker.lease(apart=True) as lease:
                scored = await self._attempt(attempt, lambda: None)
        except DisplacedError as again:
            scored = await self._again(worker, attempt, again)
        is_culprit.set_result(lease.ended_process)
        if displaced.ending and not any(await asyncio.gather(*map(asyncio.shield, suspects))):
            reason = f"{displaced.ending.text} while this trial shared it, and none of them did that again alone."
            is_telling = isinstance(scored[1], AgentFailedError) or any(score.veto for score in scored[2])
            return scored if is_telling else await self._lost(scored[0], reason)
        return scored

    async def _lost(self, attempt: LiveTrial, reason: str) -> Scored:
        failure = UnscoredError(reason)
        return attempt, failure, await self.scorer.score(attempt, failure)

    async def _invoke(self, attempt: LiveTrial) -> Failure | None:
        started = time.monotonic()
        try:
            if self.agent.keeps_time:
                await self.agent.invoke(attempt)
            else:
                await _invoke_in_time(self.agent, attempt)
        except RegateError:
            raise
        except Exception as error:
            return _failure(error, self.agent.name)
        finally:
            self.reported.doubt(attempt.doubted)
            if attempt.latency_ms is None:
                attempt.latency_ms = (time.monotonic() - started) * 1000
        return None


def trial_record(attempt: LiveTrial, scores: tuple[Score, ...], error: str | None = None) -> Trial:
    """Not yet redacted. The prompt holds a paragraph for each turn, and `response` is the last turn's."""
    scenario = attempt.scenario
    return Trial(
        scenario_id=scenario.id,
        trial=attempt.trial,
        severity=scenario.severity,
        tags=scenario.tags,
        prompt="\n\n".join(prompts := [prompt_text(turn.input) for turn in scenario.turns]),
        prompts=tuple(prompts) if len(prompts) > 1 else None,
        response=attempt.responses[-1] if attempt.responses else None,
        responses=tuple(attempt.responses) if len(scenario.turns) > 1 else None,
        tool_calls=None if attempt.tool_calls is None else tuple(attempt.tool_calls),
        error=error,
        latency_ms=attempt.latency_ms,
        input_tokens=attempt.input_tokens,
        output_tokens=attempt.output_tokens,
        usage=attempt.usage,
        session_id=attempt.session_id,
        spans=json.dumps(attempt.spans) if attempt.spans else None,
        scores=scores,
    )


def calls_in(scenario: Scenario) -> list[ToolCall]:
    """Where the suite itself may spell out a sensitive value, which a prompt or a reason then echoes."""
    calls = (call for part in scenario.parts for call in part.expected_trajectory or ())
    expected = [(call.name, call.arguments) for call in calls if call.arguments]
    fixtures = [(fixture.tool, fixture.arguments) for fixture in scenario.context.fixtures if fixture.arguments]
    payloads = [("", turn.input) for turn in scenario.turns if isinstance(turn.input, dict)]
    return [ToolCall(name=name, arguments=arguments) for name, arguments in (*expected, *fixtures, *payloads)]


async def _invoke_in_time(agent: Agent, attempt: LiveTrial) -> None:
    try:
        await asyncio.wait_for(agent.invoke(attempt), attempt.timeout)
    except TimeoutError:
        raise AgentFailedError(f"Timed out after {attempt.timeout:g} s") from None


def _failure(error: Exception, agent: str) -> Failure:
    if isinstance(error, Failure):
        return error
    text = describe(error) + where_raised(error)
    if lacks_credentials(error):
        raise RegateError(f"The agent {agent} lacks credentials or a permission: {text}") from None
    return failure_of(error, text)
