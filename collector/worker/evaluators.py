"""Users' evaluators, called in the process that ran the trial."""

from __future__ import annotations

import inspect
import numbers
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from regate.collector.failures import UnscoredError
from regate.collector.worker import calls, hooks, watching
from regate.collector.worker.definitions import definition_of
from regate.collector.worker.loading import load_object
from regate.collector.worker.scenarios import Fields, scenario_from
from regate.collector.worker.taps.answering import Player
from regate.collector.worker.trials import RunningEvaluator
from regate.datasets.agents import Attempt
from regate.datasets.support.errors import RegateError

_functions: dict[str, Callable[..., Any]] = {}  # by reference


class _WithoutState(Attempt):
    """A stored or traced trial of a suite with hooks. Given None, a check that nothing was changed would pass."""

    def __getattribute__(self, name: str) -> Any:
        if name in ("run_state", "trial_state"):
            raise UnscoredError(f"It needs `{name}`, which exists only while the trial runs.")
        return super().__getattribute__(name)


def load(reference: str, folders: list[str], options: list[str]) -> dict[str, Any]:
    function = _functions[reference] = load_object(reference, "evaluator", list(map(Path, folders)))
    watching.describe_interpreter()
    try:
        inspect.signature(function).bind(None, **dict.fromkeys(options))
    except TypeError as error:
        raise RegateError(
            f"The evaluator {reference} cannot be called with an attempt and its `options`: {error}."
        ) from None
    return definition_of(function)


async def evaluate(
    reference: str,
    owner: str,
    options: dict[str, Any],
    attempt: dict[str, Any],
    state_key: str | None,
    has_hooks: bool,
    playback: dict[str, Any] | None = None,
) -> dict[str, Any]:
    tool_calls = attempt["tool_calls"] and [Fields(**call) for call in attempt["tool_calls"]]
    fields: dict[str, Any] = attempt | {"scenario": scenario_from(attempt["scenario"]), "tool_calls": tool_calls}
    if state_key is None:
        seen = (_WithoutState if has_hooks else Attempt)(**fields)
    else:
        seen = Attempt(**fields, **hooks.states_of(state_key))
    player = None if playback is None else Player(**playback, on_end=calls.request.get().cancel_soon)
    evaluation = RunningEvaluator(calls.request.get().report, session_id=attempt["session_id"], player=player)
    with evaluation.running(), watching.running(owner):
        value, reason = _value_and_reason(await calls.call(_functions[reference], seen, **options))
    kind = "bool" if type(value).__name__ in ("bool", "bool_") else type(value).__name__  # NumPy's is no Number
    number = float(value) if kind == "bool" or isinstance(value, numbers.Number) else None
    return {"kind": None if value is None else kind, "number": number, "reason": reason}


def _value_and_reason(result: Any) -> tuple[Any, str | None]:
    if hasattr(result, "score") or (isinstance(result, Mapping) and "score" in result):
        reasons = (_field(result, name) for name in ("reason", "reasoning", "explanation", "comment"))
        result = _field(result, "score"), next((reason for reason in reasons if reason is not None), None)
    if isinstance(result, tuple | list) and len(result) == 2:
        return result[0], None if result[1] is None else "".join(str(result[1]))  # of no subclass
    return result, None


def _field(result: Any, name: str) -> Any:
    value = result.get(name) if isinstance(result, Mapping) else getattr(result, name, None)
    return None if callable(value) else value
