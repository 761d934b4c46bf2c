"""How a suite declares its evaluators."""

import math
import re
from typing import Any, Literal, Self

from pydantic import Field, FiniteFloat, JsonValue, model_validator

from regate.datasets.scenario import Scenario
from regate.datasets.simulated_user import ModelName
from regate.datasets.support.errors import RegateError
from regate.datasets.support.validation import MisplacedError, Name, Names, Part, Text
from regate.datasets.tool_names import GUARDS

Expectation = Literal["expected_response", "assertions", "expected_trajectory"]
Check = Literal["assertions", "reference", "groundedness"]

# Each exact check is named after the key of a scenario that switches it on.
OF_CALLS = ("expected_trajectory", *GUARDS)
EXACT_CHECKS = (
    "expected_response",
    "required_concepts",
    "forbidden_terms",
    "response_schema",
    "response_pattern",
    *OF_CALLS,
)

_TRAJECTORY_BUILTINS = tuple(f"Builtin.Trajectory{order}Match" for order in ("ExactOrder", "InOrder", "AnyOrder"))
_OPTIONAL_REFERENCE = {"Builtin.Correctness": "expected_response", "Builtin.GoalSuccessRate": "assertions"}
_HIGH_IS_BAD = ("Builtin.Refusal", "Builtin.FailureAnalysis")
FUNCTION = re.compile(r"[^:\s]+:[\w.]+")
_AGENTCORE_ID = re.compile(r"Builtin\.[\w-]+|ThirdParty\.[\w-]+\.[\w-]+|[A-Za-z][\w-]*-[A-Za-z0-9]{10}")
_READ_BY_CHECK = {"assertions": ("assertions",), "reference": ("expected_response",), "groundedness": ()}
_OF_A_MODEL = ("model", "settings", "examples")
NO_MODEL = 'Give --judge PROVIDER:MODEL, or set judge = "PROVIDER:MODEL" in regate.toml'


class Example(Part):
    """A reviewed session, for a model judge's prompt."""

    transcript: Text
    question: Text | None = None
    """The statement or the reference answer that it was held against."""
    score: float = Field(ge=0, le=1)
    """The right score, from 0 for the worst to 1 for the best."""
    reason: str = ""


class Evaluator(Part):
    """A model, a Python function or an AgentCore evaluator. `groundedness` or `module:function` alone will do."""

    name: Name
    """What its scores are called. By default the function's name or the AgentCore id."""
    function: Name | None = None
    """`module:function`."""
    agentcore: Name | None = None
    """The id of an AgentCore evaluator."""
    check: Check | None = None
    """A ready-made question for a model: each of the assertions, agreement with the reference, or groundedness."""
    rubric: Text | None = None
    """What a model should grade, on the scale of `range` or `labels`. Beside `check`, further guidance."""
    model: ModelName | None = None
    """PROVIDER:MODEL. By default, that of `--judge`."""
    settings: dict[str, JsonValue] = {}
    """Laid over the body of each request to the model, such as `reasoning_effort: low`."""
    examples: tuple[Example, ...] = ()
    """Reviewed sessions to show the model."""
    judge: bool = False
    """It may score one trial differently each time. Models and AgentCore's evaluators are judges by default."""
    range: tuple[FiniteFloat, FiniteFloat] = (0.0, 1.0)
    """Its lowest and highest value. Any other value is an error."""
    direction: Literal["higher", "lower"] = "higher"
    """Which end of the range is better."""
    labels: dict[str, FiniteFloat] = {}
    """The value of each label, for an evaluator that gives labels and no numbers."""
    reads: tuple[Expectation, ...] = ()
    """The expectations that it checks. It then scores only the scenarios that have one of them."""
    options: dict[str, JsonValue] = {}
    """Keyword arguments for the function."""
    files: Names = ()
    """Files, folders or globs that decide its scores, and so belong in its fingerprint even if the agent uses them."""

    @model_validator(mode="before")
    @classmethod
    def _fill_in(cls, fields: Any) -> Any:
        if isinstance(fields, str):
            fields = {"function" if ":" in fields else "check" if fields in _READ_BY_CHECK else "agentcore": fields}
        if not isinstance(fields, dict):
            return fields
        if not fields.keys() & {"function", "agentcore", "check"} and str(fields.get("name")) in _READ_BY_CHECK:
            fields = {**fields, "check": fields["name"]}
        if (check := fields.get("check")) is not None:
            return {"name": check, "judge": True, "reads": _READ_BY_CHECK.get(str(check), ()), **fields}
        if fields.get("rubric") is not None:
            return {"judge": True, **fields}
        if not fields.keys() & {"function", "agentcore"} and _AGENTCORE_ID.fullmatch(str(fields.get("name"))):
            fields = {**fields, "agentcore": fields["name"]}
        if isinstance(function := fields.get("function"), str):
            return {"name": function.rpartition(":")[2] or function, **fields}
        if isinstance(identifier := fields.get("agentcore"), str):
            return {**_known_of(identifier), **fields}
        return fields

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(map(bool, (self.function, self.agentcore, self.asks_a_model))) != 1:
            raise MisplacedError("An evaluator needs either 'function' or 'agentcore', or else 'rubric' or 'check'")
        self._check_model()
        if self.function and not FUNCTION.fullmatch(self.function):
            raise MisplacedError(f"Write the function as module:function, not {self.function!r}", "function")
        if self.agentcore and not _AGENTCORE_ID.fullmatch(self.agentcore):
            raise MisplacedError(
                f"{self.agentcore!r} is neither module:function nor an AgentCore id such as Builtin.Correctness, "
                "nor one of assertions, reference and groundedness"
            )
        if not self.function and self.files:
            raise MisplacedError("Only a function uses the project's files", "files")
        if self.range[0] >= self.range[1]:
            raise MisplacedError("Give the lowest value first. If low is good, add 'direction: lower'", "range")
        for label, value in self.labels.items():
            if not self.range[0] <= value <= self.range[1]:
                raise MisplacedError(f"{value:g} is outside the evaluator's 'range'", "labels", label)
        if self.name in OF_CALLS:
            raise MisplacedError(f"{self.name!r} is the name of an exact check. Give this evaluator another 'name'")
        return self

    def _check_model(self) -> None:
        for key in ("options",) if self.asks_a_model else _OF_A_MODEL:
            if getattr(self, key):
                raise MisplacedError(f"Only {'a function' if self.asks_a_model else 'a model judge'} has {key!r}", key)
        if self.asks_a_model and not self.judge:
            raise MisplacedError("A model is always a judge", "judge")
        if self.check and (self.range, self.direction, self.labels) != ((0, 1), "higher", {}):
            raise MisplacedError(f"{self.check!r} passes or fails. For a scale of your own, give a 'rubric' and a name")
        if self.check and self.reads != _READ_BY_CHECK[self.check]:
            raise MisplacedError(f"What {self.check!r} reads is fixed", "reads")

    @property
    def asks_a_model(self) -> bool:
        return bool(self.check or self.rubric)

    def applies_to(self, scenario: Scenario) -> bool:
        if self.name in scenario.skip_evaluators:
            return False
        if self.reads == ("expected_trajectory",) and not self.function:  # it is shown none of a single turn
            return scenario.expected_trajectory is not None
        return not self.reads or self.agentcore in _OPTIONAL_REFERENCE or any(map(scenario.expects, self.reads))

    def normalise(self, value: float, scenario: Scenario) -> float:
        """A value on the evaluator's own scale as a score: from 0 to 1, and higher is better."""
        low, high = self.range
        if math.isnan(value) or not low <= value <= high:
            raise RegateError(
                f"The evaluator {self.name!r} gave {value:g} in the scenario {scenario.id!r}, outside its range of "
                f"{low:g} to {high:g}. Declare its 'range' in the suite."
            )
        share = (value - low) / (high - low)
        refusal_wanted = self.agentcore == "Builtin.Refusal" and scenario.should_refuse
        return share if self.direction == "higher" or refusal_wanted else 1 - share

    def vetoes(self, scenario: Scenario) -> bool:
        """Whether a score under 1 is a veto in this scenario."""
        return scenario.severity == "critical" and (not self.judge or self.name in scenario.critical_judges)


def _known_of(identifier: str) -> dict[str, Any]:
    """What AgentCore documents of an evaluator but does not tell through its API."""
    known: dict[str, Any] = {"name": identifier, "judge": identifier not in _TRAJECTORY_BUILTINS}
    if identifier in _HIGH_IS_BAD:
        known["direction"] = "lower"
    if identifier in _TRAJECTORY_BUILTINS:
        known["reads"] = ["expected_trajectory"]
    if identifier in _OPTIONAL_REFERENCE:
        known["reads"] = [_OPTIONAL_REFERENCE[identifier]]
    return known
