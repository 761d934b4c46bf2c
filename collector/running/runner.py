"""Runs trials, many at once, and hands each over as soon as it is scored and redacted."""

import asyncio
import json
import os
import re
import time
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import dataclass, field

from regate.collector.adapters.interface import Agent, LiveTrial
from regate.collector.adapters.payloads import prompt_text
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
from regate.collector.scoring.scorer import Scorer
from regate.collector.uses.agent import AgentUses
from regate.collector.worker.loading import where_raised
from regate.datasets.suite import Scenario
from regate.datasets.support.errors import RegateError
from regate.warehouse.records import Score, ToolCall, Trial

_WRONG_THREAD = re.compile("only be used in that same thread|only works in main thread|no current event loop in thread")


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
                    unpaid.add(trials.create_task(self._trial(attempt, slots, finished)))
        except BaseExceptionGroup as errors:
            raise errors.exceptions[0] from None
        self.spending.refuse_unknown()

    async def _trial(self, attempt: LiveTrial, slots: asyncio.Semaphore, finished: Callable[[Trial], None]) -> None:
        with self.uses.running() if self.uses else nullcontext():
            failure = self.outage or await self._invoke(attempt)
        slots.release()  # not after a fatal error, so that no further trial starts
        if not isinstance(failure, UnscoredError):
            try:
                await self.agent.observe(attempt, failure)
            except (AgentFailedError, UnscoredError) as error:
                failure = error
        if attempt.could_show_calls and attempt.tool_calls is None and not attempt.trace_problem:
            attempt.tool_calls, attempt.coverage = [], min(attempt.coverage, Completeness.TEXT_ONLY)
        scores = await self.scorer.score(attempt, failure)
        record = trial_record(attempt, scores, describe(failure) if failure else None)
        record = self.redactor.trial(self.spending.charge(record, attempt), _calls_in(attempt.scenario))
        for trial in self.reported.settle(record, attempt.scenario, attempt.coverage):
            finished(trial)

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
        prompt="\n\n".join([prompt_text(turn.input) for turn in scenario.turns]),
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


def _calls_in(scenario: Scenario) -> list[ToolCall]:
    """Where the suite itself may spell out a sensitive value, which a prompt or a reason then echoes."""
    expected = [(call.name, call.arguments) for call in scenario.expected_trajectory or () if call.arguments]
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
    if isinstance(error, ModuleNotFoundError):
        raise RegateError(f"The agent {agent} needs a module that is not installed: {text}") from None
    if lacks_credentials(error):
        raise RegateError(f"The agent {agent} lacks credentials or a permission: {text}") from None
    if type(error).__name__ == "ConcurrencyException":  # Strands
        raise RegateError(
            f"{agent} uses one Strands agent for all trials, which would share a conversation. "
            "Build the agent inside the function, or name the agent itself with --agent."
        ) from None
    if _WRONG_THREAD.search(text):
        raise RegateError(
            f"The agent {agent} cannot run on a worker thread: {text}. Make what belongs to a thread, "
            "such as a database connection or an event loop, inside the function."
        ) from None
    return failure_of(error, text)
