"""One turn of a scenario, and the tool calls that a turn or a whole scenario may expect."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, FiniteFloat, JsonValue, model_validator

from regate.datasets.arguments import differing_arguments
from regate.datasets.support.validation import MisplacedError, Name, Names, Part, Text, did_you_mean
from regate.datasets.tool_names import one_tool, prohibited_tool, tool_pattern

if TYPE_CHECKING:
    from regate.datasets.scenario import Scenario

OF_A_TURN = ("expected_trajectory", "required_tools", "forbidden_tools")  # what one turn may expect of its calls


def _names(check: Any) -> Any:
    return AfterValidator(lambda names: tuple(map(check, names)))


ToolName = Annotated[Name, AfterValidator(one_tool)]
ProhibitedTool = Annotated[Name, AfterValidator(prohibited_tool)]
RequiredTools = Annotated[Names, _names(one_tool)]
ForbiddenTools = Annotated[Names, _names(prohibited_tool)]
AllowedTools = Annotated[Names, _names(tool_pattern)]


class ExpectedCall(Part):
    name: ToolName
    arguments: dict[str, JsonValue] | None = None
    """Arguments that the call must have, with these values. It may have others too."""
    tolerance: dict[str, Annotated[FiniteFloat, Field(ge=0)]] = Field(default_factory=dict)
    """For an argument, how far each number in it may be off."""
    ignore_case: Names = ()
    """Arguments whose text may differ in letter case."""

    @model_validator(mode="before")
    @classmethod
    def _spread_over_arguments(cls, fields: Any) -> Any:
        """A plain number, or true, is meant for every argument."""
        if not (isinstance(fields, dict) and isinstance(arguments := fields.get("arguments"), dict)):
            return fields
        fields = dict(fields)
        if isinstance(tolerance := fields.get("tolerance"), int | float) and not isinstance(tolerance, bool):
            fields["tolerance"] = dict.fromkeys(arguments, tolerance)
        if isinstance(fields.get("ignore_case"), bool):
            fields["ignore_case"] = list(arguments) if fields["ignore_case"] else []
        return fields

    @model_validator(mode="after")
    def _refuse_unexpected_arguments(self) -> Self:
        expected = self.arguments or {}
        for key in ("tolerance", "ignore_case"):
            if unknown := [name for name in getattr(self, key) if name not in expected]:
                hint = did_you_mean(unknown[0], expected)
                raise MisplacedError(f"{unknown[0]!r} is not among this call's 'arguments'.{hint}", key)
        return self

    def differing(self, actual: Any) -> list[str]:
        """The expected arguments that a call's `actual` ones lack, or have with another value."""
        return differing_arguments(self.arguments or {}, actual, self.tolerance, self.ignore_case)


def _shorthand_for(key: str, record: type[Part]) -> BeforeValidator:
    def expand(value: Any) -> Any:
        return value if isinstance(value, dict | record) else {key: value}

    return BeforeValidator(expand, json_schema_input_type=record | str)


CallOrName = Annotated[ExpectedCall, _shorthand_for("name", ExpectedCall)]


class Turn(Part):
    input: Text | dict[str, JsonValue]
    """What the user says, or a whole payload."""
    expected_response: Text | None = None
    """A reference answer to this turn."""
    expected_trajectory: tuple[CallOrName, ...] | None = None
    """The tool calls to expect in this turn. An empty list expects none."""
    required_tools: RequiredTools = ()
    """A trial that does not call one of these in this turn is a veto."""
    forbidden_tools: ForbiddenTools = ()
    """A call to one of these in this turn is a veto."""

    @model_validator(mode="after")
    def _refuse_contradictions(self) -> Self:
        refuse_forbidden(expected_in(self), self.forbidden_tools)
        return self

    @property
    def expects_of_calls(self) -> bool:
        return any(is_set(self, key) for key in OF_A_TURN)


def expected_in(part: "Turn | Scenario") -> list[str]:
    return [*(call.name for call in part.expected_trajectory or ()), *part.required_tools]


def refuse_forbidden(expected: Iterable[str], forbidden: tuple[str, ...]) -> None:
    if both := [tool for tool in expected if tool in forbidden]:
        raise MisplacedError(f"The tool {both[0]!r} is both expected and forbidden", "forbidden_tools")


def is_set(part: "Turn | Scenario", key: str) -> bool:
    """An empty trajectory, list of allowed tools or schema is an expectation too."""
    value = getattr(part, key, None)
    return value is not None if key in ("expected_trajectory", "allowed_tools", "response_schema") else bool(value)


TurnOrText = Annotated[Turn, _shorthand_for("input", Turn)]
