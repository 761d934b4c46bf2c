"""A user's evaluator: a plain function of the attempt, which the worker calls."""

import asyncio
import math
from collections.abc import Mapping
from functools import partial
from typing import Any

from regate.collector.adapters.interface import Agent, EvaluatorAdapter, LiveTrial
from regate.collector.adapters.workers import Worker
from regate.collector.config import Config
from regate.collector.failures import AgentFailedError, UnscoredError
from regate.collector.messages.model_calls import take_event
from regate.collector.uses.measure import Measure
from regate.datasets import agents, suite
from regate.datasets.support.errors import RegateError
from regate.warehouse.records import Score


class FunctionEvaluator(EvaluatorAdapter):
    def __init__(
        self, declared: suite.Evaluator, source: str, measure: Measure, worker: Worker, config: Config
    ) -> None:
        self.name = declared.name
        self.judge = declared.function if declared.judge else None
        self.configuration = source
        self.measure = measure
        self._declared, self._worker, self._timeout = declared, worker, config.timeout
        self._has_hooks = bool(config.hooks.by_scope)
        self._slots = asyncio.Semaphore(config.concurrency or Agent.concurrency)

    async def score(self, attempt: LiveTrial) -> Score:
        async with self._slots:
            returned = await self._call(attempt)
        self.measure.refuse_the_unforeseen()
        kind, raw, reason = returned["kind"], returned["number"], returned["reason"]
        if kind is None:
            return Score(evaluator=self.name, status="not_applicable", reason=reason)
        if raw is None:
            raise RegateError(
                f"The evaluator {self.name!r} returned a {kind} for {attempt.scenario.id!r}. "
                "It must return a number, a bool, (score, reason), or None where it does not apply."
            )
        if math.isnan(raw):
            raise UnscoredError(f"It returned NaN. {reason or ''}".strip())
        if kind == "bool":
            raw = self._declared.range[int(raw)]
        score = self._declared.normalise(raw, attempt.scenario)
        return Score(
            evaluator=self.name, score=score, raw_score=raw, reason=reason, cause="answer" if score < 1 else None
        )

    async def _call(self, attempt: LiveTrial) -> Any:
        if self._worker.has_lost_process():  # in a fresh one, a check that nothing was changed would pass
            raise UnscoredError("The process that held the trial's state has ended.")
        fields = {
            "scenario": attempt.scenario.model_dump(),
            "responses": attempt.responses,
            "tool_calls": None if attempt.tool_calls is None else [call.model_dump() for call in attempt.tool_calls],
            "trial": attempt.trial,
            "session_id": attempt.session_id,
        }
        try:
            return await self._worker.ask(
                "evaluate",
                seconds=self._timeout,
                on_event=partial(self._hear, attempt),
                reference=self._declared.function,
                owner=self.measure.owner,
                options=self._declared.options,
                attempt=fields,
                state_key=attempt.state_key,
                has_hooks=self._has_hooks,
                playback=attempt.playback and attempt.playback.for_worker(attempt.session_id, self.name),
            )
        except AgentFailedError as error:  # the worker's word for any crash, which here is not the agent's
            raise UnscoredError(str(error)) from None

    def _hear(self, attempt: LiveTrial, kind: str, fields: Mapping[str, Any]) -> None:
        if kind.startswith("model_"):
            take_event(attempt.judge_calls.setdefault(self.name, []), kind, fields)


def as_seen_by_checks(attempt: LiveTrial) -> agents.Attempt:
    return agents.Attempt(
        attempt.scenario, attempt.responses[:], attempt.tool_calls and attempt.tool_calls[:], attempt.trial
    )
