"""A user's evaluator: a plain function of the attempt."""

import asyncio
import inspect
import math
import numbers
from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any

from regate.collector.adapters.interface import EvaluatorAdapter, LiveTrial
from regate.collector.adapters.user_code import Clock, OutOfTimeError
from regate.collector.failures import UnscoredError
from regate.collector.messages.values import first_at, value_at
from regate.collector.uses.measure import Measure
from regate.collector.uses.syntax import source_of
from regate.datasets import agents, suite
from regate.datasets.support.errors import RegateError
from regate.warehouse.records import Score


class FunctionEvaluator(EvaluatorAdapter):
    def __init__(
        self,
        declared: suite.Evaluator,
        function: Callable[..., Any],
        measure: Measure,
        timeout: float,
        concurrency: int,
    ) -> None:
        self.name = declared.name
        self.judge = declared.function if declared.judge else None
        self.configuration = source_of(function)
        self.measure = measure
        self._declared, self._function, self._timeout = declared, function, timeout
        self._slots = asyncio.Semaphore(concurrency)
        try:
            inspect.signature(function).bind(None, **declared.options)
        except TypeError as error:
            raise RegateError(
                f"The evaluator {declared.function} cannot be called with an attempt and its `options`: {error}."
            ) from None

    async def score(self, attempt: LiveTrial) -> Score:
        seen = as_seen_by_checks(attempt)
        try:
            async with self._slots:
                with self.measure.watched():
                    result = await Clock(self._timeout).call(self._function, seen, **deepcopy(self._declared.options))
        except OutOfTimeError:
            raise UnscoredError(f"Timed out after {self._timeout:g} s") from None
        value, reason = _value_and_reason(result)
        if value is None:
            return Score(evaluator=self.name, status="not_applicable", reason=reason)
        if not isinstance(value, numbers.Number) and type(value).__name__ != "bool":  # NumPy's is no Number
            raise RegateError(
                f"The evaluator {self.name!r} returned a {type(value).__name__} for {attempt.scenario.id!r}. "
                "It must return a number, a bool, (score, reason), or None where it does not apply."
            )
        raw = float(value)
        if math.isnan(raw):
            raise UnscoredError(f"It returned NaN. {reason or ''}".strip())
        if type(value).__name__ == "bool":
            raw = self._declared.range[int(raw)]
        score = self._declared.normalise(raw, attempt.scenario)
        return Score(
            evaluator=self.name, score=score, raw_score=raw, reason=reason, cause="answer" if score < 1 else None
        )


def as_seen_by_checks(attempt: LiveTrial) -> agents.Attempt:
    return agents.Attempt(
        attempt.scenario, attempt.responses[:], attempt.tool_calls and attempt.tool_calls[:], attempt.trial
    )


def _value_and_reason(result: Any) -> tuple[Any, str | None]:
    if hasattr(result, "score") or (isinstance(result, Mapping) and "score" in result):
        result = value_at(result, "score"), first_at(result, "reason", "reasoning", "explanation", "comment")
    if isinstance(result, tuple | list) and len(result) == 2:
        return result[0], None if result[1] is None else str(result[1])
    return result, None
