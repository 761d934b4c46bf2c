"""AgentCore Evaluations as the collector's evaluators."""

import asyncio
import json
import re
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from regate.collector.adapters.interface import Agent, EvaluatorAdapter, LiveTrial
from regate.collector.agentcore.agent import AgentCoreAgent, read_trace_again
from regate.collector.agentcore.catalog import Definition
from regate.collector.agentcore.outputs import region_of
from regate.collector.agentcore.services import DATA, MOST_CONNECTIONS, Pace, QuotaError, RefusedError, Services, tries
from regate.collector.agentcore.targets import (
    RESULTS_A_CALL,
    TARGET_KEYS,
    Target,
    for_evaluate,
    reference_inputs,
    results_for,
    targets_of,
)
from regate.collector.config import Config, Price
from regate.collector.failures import InfrastructureError, UnscoredError, is_outage_text
from regate.collector.money.prices import Prices
from regate.collector.traces.sessions import Session, read_session
from regate.datasets import suite
from regate.datasets.support.errors import RegateError
from regate.warehouse.records import Cause, Score, Usage

EVALUATIONS_A_MINUTE = 1200
SMALLER_QUOTAS = {"ap-south-1": 200, "ap-southeast-1": 200}
BURST_SECONDS = 10
QUOTA_PAUSE = 30  # in first pauses
TRACE_INCOMPLETE = re.compile(r"no span documents|no spans to evaluate|LogEventMissing", re.IGNORECASE)
TOO_LARGE = re.compile(r"too (?:large|long|many)|exceeds?\b.{0,40}(?:size|token|limit)", re.IGNORECASE)
REFERENCE_FIELDS = {
    "expectedResponse": "expected_response",
    "assertions": "assertions",
    "expectedTrajectory": "expected_trajectory",
}


def agentcore_judges(declared: list[suite.Evaluator], config: Config, agent: Agent | None) -> list[EvaluatorAdapter]:
    runtime = agent if isinstance(agent, AgentCoreAgent) else None
    settings = config.agentcore.overridden(config.agent)
    services = runtime.services if runtime else Services(settings, region_of(settings.runtime or "", settings))
    evaluations = Evaluations(services, runtime)
    return [AgentCoreJudge(each, evaluations) for each in declared]


class Evaluations:
    """The Evaluate API within its quotas, which all of a run's judges share."""

    def __init__(self, services: Services, agent: AgentCoreAgent | None) -> None:
        self.services, self.settings, self.agent = services, services.settings, agent
        quota = self.settings.evaluations_per_minute or SMALLER_QUOTAS.get(services.region, EVALUATIONS_A_MINUTE)
        self._evaluations = Pace(quota / 60, BURST_SECONDS)
        self._tokens = Pace(self.settings.judge_tokens_per_minute / 60, BURST_SECONDS)
        self._connections = asyncio.Semaphore(MOST_CONNECTIONS)
        self._last: tuple[object, Session, list[dict[str, Any]]] | None = None

    def trace_of(self, attempt: LiveTrial) -> tuple[Session, list[dict[str, Any]]]:
        """The session and the documents to send. Made once, since a trial's judges start one after the other."""
        if self._last is None or self._last[0] is not attempt.spans:
            session = read_session(attempt.spans or [])
            echoes = {span.id for trace in session.traces for span in trace.spans if span.is_echo and span.mcp_tool}
            spans = for_evaluate([each for each in attempt.spans or [] if each.get("spanId") not in echoes], session.id)
            if len(spans) > self.settings.max_spans or len(json.dumps(spans)) > self.settings.max_megabytes * 1e6:
                raise UnscoredError("The trace is more than Evaluate takes (`max_spans`, `max_megabytes`).")
            self._last = attempt.spans, session, spans
        return self._last[1:]

    async def evaluate(self, count: int, **request: Any) -> list[dict[str, Any]]:
        async with self._connections:
            await self._tokens.take(0)
            await self._evaluations.take(count)
            reply = await self.services.call_once(
                DATA, "Evaluate", f"the evaluator {request['evaluatorId']}", **request
            )
        results: list[dict[str, Any]] = reply["evaluationResults"]
        self._tokens.spend(_tokens(results, "inputTokens"))
        return results


@dataclass
class _Judging:
    """One evaluator's work on one trial."""

    attempt: LiveTrial
    documents: list[dict[str, Any]]
    references: list[dict[str, Any]]
    values: dict[Target, list[tuple[float, float]]] = field(default_factory=dict)
    explanations: dict[Target, str] = field(default_factory=dict)
    tokens: int = 0


class AgentCoreJudge(EvaluatorAdapter):
    needs_spans = True

    def __init__(self, declared: suite.Evaluator, evaluations: Evaluations) -> None:
        self.name, self._declared, self._evaluations = declared.name, declared, evaluations
        self._settings = evaluations.settings

    async def prepare(self) -> None:
        self.definition = await Definition.fetch(self._evaluations.services, self._declared)
        self.judge = self.definition.identity if self._declared.judge else None
        self.configuration = self.definition.configuration

    async def score(self, attempt: LiveTrial) -> Score:
        session, documents = self._evaluations.trace_of(attempt)
        targets = targets_of(self.definition.level, session, attempt.scenario, self._declared)
        if not targets:
            return Score(evaluator=self.name, status="not_applicable", summary="No tool ran.", judge=self.judge)
        judging = _Judging(attempt, documents, reference_inputs(session, attempt.scenario, self._declared))
        size = max(1, RESULTS_A_CALL // self.definition.dimensions)
        batches = (self._judge(judging, targets[start : start + size]) for start in range(0, len(targets), size))
        outcomes = await asyncio.gather(*batches, return_exceptions=True)
        if errors := [outcome for outcome in outcomes if outcome]:
            raise max(errors, key=lambda error: isinstance(error, RegateError))
        if not (judged := [target for target in targets if judging.values[target]]):
            return Score(evaluator=self.name, status="not_applicable", summary="No skill was loaded.", judge=self.judge)
        return self._summed_up(judging, judged)

    async def _judge(self, judging: _Judging, targets: list[Target]) -> None:
        """Ask until every target has its result. A mean of some of them would be a different score."""
        over_quota = False
        async for _ in tries(self._settings):
            outage = False
            try:
                trouble = await self._ask(judging, [target for target in targets if target not in judging.values])
            except QuotaError:
                if over_quota:
                    raise
                over_quota, outage, trouble = True, True, "a quota is used up"
                await asyncio.sleep(QUOTA_PAUSE * self._settings.retry_delay)
            except InfrastructureError as error:
                outage, trouble = True, str(error)
            except RefusedError as error:
                if error.code == "ValidationException" and TOO_LARGE.search(str(error)):
                    raise UnscoredError(str(error)) from None
                if not TRACE_INCOMPLETE.search(trouble := str(error)):
                    raise
            if trouble is None:
                return
            if (agent := self._evaluations.agent) and agent.watcher and TRACE_INCOMPLETE.search(trouble):
                await read_trace_again(agent.watcher, judging.attempt)
                _, judging.documents = self._evaluations.trace_of(judging.attempt)
        outage = outage or is_outage_text(trouble or "") or bool(TRACE_INCOMPLETE.search(trouble or ""))
        raise (InfrastructureError if outage else UnscoredError)(
            f"The judge gave no score in {self._settings.attempts} attempts: {trouble}"
        )

    async def _ask(self, judging: _Judging, targets: list[Target]) -> str | None:
        """Record the results that came, and tell what went wrong with the others."""
        level = self.definition.level
        request: dict[str, Any] = {"evaluationInput": {"sessionSpans": judging.documents}}
        if level in TARGET_KEYS:
            request["evaluationTarget"] = {f"{TARGET_KEYS[level]}s": [target.id for target in targets]}
        if judging.references:
            request["evaluationReferenceInputs"] = judging.references
        results = await self._evaluations.evaluate(len(targets), evaluatorId=self._declared.agentcore, **request)
        judging.tokens += _tokens(results, "inputTokens") + _tokens(results, "outputTokens")
        fees = judging.attempt.judge_fees
        fees[self.name] = fees.get(self.name, 0) + self._cost(results)
        self._refuse_ignored_references(results)
        for target in targets:
            own = results_for(target, level, results)
            if values := self.definition.read(own, judging.attempt.scenario):
                judging.values[target] = values
                judging.explanations[target] = " ".join(filter(None, (each.get("explanation") for each in own)))
            elif self.definition.judges_skills and not own and not any(map(_is_unplaced_error, results)):
                judging.values[target] = []
        if all(target in judging.values for target in targets):
            return None
        errors = (f"{each['errorCode']}: {each.get('errorMessage', '')}" for each in results if each.get("errorCode"))
        return next(errors, "a result was missing")

    def _refuse_ignored_references(self, results: list[dict[str, Any]]) -> None:
        ignored = {
            REFERENCE_FIELDS.get(name) for each in results for name in each.get("ignoredReferenceInputFields", ())
        }
        if self.definition.is_custom and (unread := [name for name in self._declared.reads if name in ignored]):
            raise RegateError(
                f"The suite says that the evaluator {self.name!r} reads {unread[0]}, but it ignores that."
            )

    def _cost(self, results: list[dict[str, Any]]) -> float:
        prices = self._settings
        if self.definition.is_custom:
            return len(results) * prices.custom_evaluation_price
        usage = Usage(input_tokens=_tokens(results, "inputTokens"), output_tokens=_tokens(results, "outputTokens"))
        return Prices({"*": Price(input=prices.judge_input_price, output=prices.judge_output_price)}).of([usage]) or 0

    def _summed_up(self, judging: _Judging, targets: list[Target]) -> Score:
        scores = {target: fmean(score for _, score in judging.values[target]) for target in targets}
        worst, score = min(targets, key=scores.__getitem__), fmean(scores.values())
        explanation = judging.explanations[worst]
        return Score(
            evaluator=self.name,
            score=score,
            raw_score=fmean(raw for values in judging.values.values() for raw, _ in values),
            reason=(f"On {worst.label}: {explanation}" if len(targets) > 1 and explanation else explanation) or None,
            summary=None if score == 1 else f"{self.name} gave {scores[worst]:.2g} to {worst.label}.",
            cause=None if score == 1 else self._cause(),
            judge=self.judge,
            judge_tokens=judging.tokens or None,
        )

    def _cause(self) -> Cause:
        if self._declared.agentcore == "Builtin.ToolParameterAccuracy":
            return "argument"
        about_tools = self.definition.level == "TOOL_CALL" or self._declared.reads == ("expected_trajectory",)
        return "tool" if about_tools else "answer"


def _is_unplaced_error(result: dict[str, Any]) -> bool:
    return bool(result.get("errorCode")) and not result.get("context", {}).get("spanContext", {}).get("spanId")


def _tokens(results: list[dict[str, Any]], kind: str) -> int:
    return sum(each.get("tokenUsage", {}).get(kind, 0) for each in results)
