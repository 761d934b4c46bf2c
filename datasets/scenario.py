"""One scenario: what the agent is asked, in which context, and what it should and should not do."""

import re
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, model_validator

from regate.datasets.simulated_user import SimulatedUser
from regate.datasets.support.validation import MisplacedError, Name, Names, Part, Text, Texts, as_list
from regate.datasets.tool_names import PROHIBITIONS, covers, names_of, permits
from regate.datasets.turns import (
    OF_A_TURN,
    AllowedTools,
    CallOrName,
    ForbiddenTools,
    ProhibitedTool,
    RequiredTools,
    Turn,
    TurnOrText,
    expected_in,
    is_set,
    refuse_forbidden,
)

Prompt = str | dict[str, JsonValue]
Severity = Literal["minor", "normal", "critical"]
TrajectoryMatch = Literal["exact", "in_order", "any_order"]
ResponseMatch = Literal["exact", "contains", "overlap"]


def is_typed_list(text: str) -> bool:
    return re.search(r"(?<!\d)[,;|]|[,;|](?!\d)|\n.", text) is not None


def _plain_terms(value: Any) -> Any:
    if isinstance(value, str) and is_typed_list(value):
        raise ValueError(f"{value!r} reads as several terms. Write a list, [a, b], with quotes around a phrase")
    for term in value if isinstance(value, list) else [value]:
        if isinstance(term, str) and re.fullmatch(r"\w+\.?\*|\w+\.\*\w+", term):
            raise ValueError(f"{term!r} would be sought as it is written, since terms have no wildcards")
    return value


class Fixture(Part):
    """A fixed response of a tool."""

    tool: Name
    arguments: dict[str, JsonValue] = Field(default_factory=dict)
    """It answers only the calls that have these arguments."""
    result: JsonValue = None
    error: Text | None = None
    """The tool fails with this message."""


def fixture_list(value: Any) -> Any:
    return [{"tool": tool, "result": result} for tool, result in value.items()] if isinstance(value, dict) else value


def _usable_schema(*, of_arguments: bool) -> AfterValidator:
    def check(schema: dict[str, JsonValue]) -> dict[str, JsonValue]:
        from regate.datasets.constraints import fault_in  # jsonschema is slow to import, and most suites need none

        if fault := fault_in(schema, of_arguments=of_arguments):
            raise ValueError(fault)
        return schema

    return AfterValidator(check)


def _usable_pattern(pattern: str) -> str:
    try:
        matches_nothing_at_all = re.search(pattern, "")
    except re.error as error:
        raise ValueError(f"{pattern!r} is no regular expression: {error}") from None
    if matches_nothing_at_all and not re.search(r"\$|\\[ZB]|\(\?<?!", pattern):
        raise ValueError(f"{pattern!r} is found in every answer. To match the whole answer, put it between ^ and $")
    return pattern


Constraint = Annotated[dict[str, JsonValue], _usable_schema(of_arguments=True)]
Constraints = Annotated[
    tuple[Constraint, ...], BeforeValidator(as_list, json_schema_input_type=Constraint | list[Constraint])
]
Fixtures = Annotated[
    tuple[Fixture, ...], BeforeValidator(fixture_list, json_schema_input_type=list[Fixture] | dict[str, JsonValue])
]
Concepts = Annotated[
    tuple[Annotated[Texts, Field(min_length=1)], ...],
    BeforeValidator(as_list, json_schema_input_type=list[Texts] | str),
]


class PinnedContext(Part):
    """What is held fixed for the agent."""

    language: Name | None = None
    role: Name | None = None
    tools: Names | None = None
    """The tools on offer. Left out, the agent has all of its own."""
    fixtures: Fixtures = ()
    """Fixed responses of tools: a list, in which the first match answers, or a mapping from tool to result."""


class Defaults(Part):
    """The keys of a scenario that a suite can set for all of its scenarios."""

    severity: Severity = "normal"
    """In a critical scenario, one trial that fails an exact check fails the gate."""
    tags: Names = ()
    context: PinnedContext = Field(default_factory=PinnedContext)
    assertions: Texts = ()
    """Statements about the session, for a judge to check."""
    response_match: ResponseMatch | None = None
    """How to check expected responses. Left out, a judge that reads them does it, or else `overlap`."""
    forbidden_terms: Annotated[Texts, BeforeValidator(_plain_terms)] = ()
    """Words or phrases that no response may hold."""
    response_schema: Annotated[dict[str, JsonValue], _usable_schema(of_arguments=False)] | None = None
    """A JSON Schema of the last response. One that is not JSON scores 0."""
    response_pattern: Annotated[Text, AfterValidator(_usable_pattern)] | None = None
    """A regular expression that the last response must hold."""
    trajectory_match: TrajectoryMatch = "in_order"
    """`exact` allows no other calls; `in_order` and `any_order` do."""
    allowed_tools: AllowedTools | None = None
    """A call to any other tool is a veto. An empty list allows none."""
    forbidden_tools: ForbiddenTools = ()
    """A call to one of these is a veto."""
    argument_constraints: dict[ProhibitedTool, Annotated[Constraints, Field(min_length=1)]] = Field(
        default_factory=dict
    )
    """For each tool, a JSON Schema of its arguments, or a list of them. A call that breaks one is a veto."""
    skip_evaluators: Names = ()
    """Evaluators to leave out."""


class Scenario(Defaults):
    shorthand_keys: ClassVar = ("prompt", "expected_response")

    id: Name
    aliases: Names = ()
    """Earlier ids, whose history this scenario keeps."""
    description: Text | None = None
    turns: tuple[TurnOrText, ...] = Field(min_length=1, default=())
    """The user's side of the conversation. For a single turn, write `prompt`."""
    simulated_user: SimulatedUser | None = None
    """A model plays the user, once any fixed turns are over."""
    required_concepts: Concepts = ()
    """Words or phrases that the responses must hold. An inner list gives alternatives."""
    expected_trajectory: tuple[CallOrName, ...] | None = None
    """The tool calls to expect. An empty list expects none."""
    required_tools: RequiredTools = ()
    """A trial that does not call one of these is a veto."""
    critical_judges: Names = ()
    """The judges whose score under 1 is a veto, in a critical scenario."""
    should_refuse: bool = False
    """A refusal is the right answer, which turns Builtin.Refusal around."""
    metadata: dict[str, JsonValue] = Field(default_factory=dict)
    """Anything else, for your own evaluators."""

    @model_validator(mode="before")
    @classmethod
    def _expand_prompt(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        fields = dict(fields)
        if "prompt" in fields:
            if "turns" in fields:
                raise MisplacedError("Give either 'prompt' or 'turns', not both", "prompt")
            fields["turns"] = [{"input": fields.pop("prompt")}]
        if "expected_response" in fields and fields.get("simulated_user"):
            raise MisplacedError(
                "Nobody knows what a simulated user will ask last. Use 'assertions' or 'required_concepts'",
                "expected_response",
            )
        if "expected_response" in fields:
            if not (isinstance(fields.get("turns"), list | tuple) and fields["turns"]):
                del fields["expected_response"]  # the fault to report is that of the turns
                return fields
            *earlier, last = fields["turns"]
            last = last if isinstance(last, dict) else {"input": last}
            if last.get("expected_response") is not None:
                raise MisplacedError("The last turn has an 'expected_response' already", "expected_response")
            fields["turns"] = [*earlier, {**last, "expected_response": fields.pop("expected_response")}]
        return fields

    @model_validator(mode="after")
    def _refuse_contradictions(self) -> Self:
        if not (self.turns or self.simulated_user):
            raise MisplacedError("This is required, but missing", "turns")
        if self.simulated_user and self.simulated_user.max_turns < len(self.turns):
            raise MisplacedError(f"There are {len(self.turns)} fixed turns already", "simulated_user", "max_turns")
        refuse_forbidden(self.expected_tools, self.forbidden_tools)
        for tool in self.expected_tools:
            if not self.allows(tool):
                raise MisplacedError(f"The tool {tool!r} is expected but not allowed", "allowed_tools")
        if self.critical_judges and self.severity != "critical":
            raise MisplacedError("'critical_judges' needs 'severity: critical'", "critical_judges")
        return self

    @property
    def prompt(self) -> Prompt:
        """The first turn's input. Empty until a simulated user who opens the conversation has done so."""
        return self.turns[0].input if self.turns else ""

    @property
    def expected_response(self) -> str | None:
        """The last turn's reference answer."""
        return self.turns[-1].expected_response if self.turns else None

    @property
    def response_fields(self) -> tuple[str, ...]:
        """Those that its schema names."""
        properties = (self.response_schema or {}).get("properties")
        return tuple(properties) if isinstance(properties, dict) else ()

    def continued(self, messages: Iterable[str]) -> Self:
        """As one trial played it, in which the simulated user added these turns."""
        added = (Turn.model_construct(input=message) for message in messages)
        return self.model_copy(update={"turns": (*self.turns, *added)})

    def as_played(self, prompts: Sequence[str]) -> Self:
        """Given the prompts of all of a trial's turns."""
        return self.continued(prompts[len(self.turns) :]) if self.simulated_user else self

    @property
    def parts(self) -> tuple["Scenario | Turn", ...]:
        """All that can expect something of the tool calls."""
        return self, *self.turns

    @property
    def expected_tools(self) -> tuple[str, ...]:
        """The expected and the required tools, each once."""
        return tuple(dict.fromkeys(tool for part in self.parts for tool in expected_in(part)))

    @property
    def ever_forbidden(self) -> tuple[str, ...]:
        """In all turns or in one."""
        return tuple(dict.fromkeys(tool for part in self.parts for tool in part.forbidden_tools))

    @property
    def prohibits_any(self) -> bool:
        return not self.keys_set.isdisjoint(PROHIBITIONS)

    def guards(self, tool: str) -> bool:
        """Whether a prohibition or a constraint names the tool, in any turn."""
        return any(covers(name, tool) for name in (*self.ever_forbidden, *self.argument_constraints))

    def allows(self, tool: str) -> bool:
        return self.allowed_tools is None or any(permits(name, tool) for name in self.allowed_tools)

    def forbids(self, tool: str) -> bool:
        """A wildcard or another spelling does not reach a tool that the scenario expects."""
        if not names_of(tool).isdisjoint(self.forbidden_tools):
            return True
        unexpected = names_of(tool).isdisjoint(self.expected_tools)
        return unexpected and any(covers(name, tool) for name in self.forbidden_tools)

    @property
    def keys_set(self) -> set[str]:
        """In the scenario or in one of its turns."""
        return {key for part in self.parts for key in part.model_fields_set if is_set(part, key)}

    def expects(self, key: str) -> bool:
        return key in self.keys_set

    def parts_expecting(self, key: str) -> list[tuple[int | None, Self]]:
        """For a check of calls: the scenario itself, and each turn that expects something as a scenario of its own."""
        parts: list[tuple[int | None, Self]] = [(None, self)] if is_set(self, key) else []
        for index, turn in enumerate(self.turns if key in OF_A_TURN else ()):
            if is_set(turn, key):
                own = {name: getattr(turn, name) for name in OF_A_TURN}
                parts.append((index, self.model_copy(update={"turns": (turn,), **own})))
        return parts
