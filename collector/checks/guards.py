"""The guards: checks of tool calls whose failure in a single trial is a veto."""

from typing import TYPE_CHECKING

from regate.collector.checks.calls import Calls, names_of, reached_its_tool
from regate.collector.checks.findings import PASSED, Finding, unrecorded
from regate.datasets.arguments import decoded
from regate.datasets.scenario import Scenario
from regate.datasets.tool_names import covers, permits
from regate.datasets.wording import listed

if TYPE_CHECKING:
    from jsonschema import ValidationError

_LONGEST_MESSAGE = 300


def required_tools(scenario: Scenario, calls: Calls) -> Finding:
    called = {name for call in calls if reached_its_tool(call) for name in names_of(call)}
    if missing := [tool for tool in scenario.required_tools if tool not in called]:
        return Finding(0.0, "tool", f"The agent did not call {listed(missing)}, which is required.")
    return PASSED


def allowed_tools(scenario: Scenario, calls: Calls) -> Finding:
    allowed = scenario.allowed_tools or ()
    if others := dict.fromkeys(call.name for call in calls if not any(permits(name, call.name) for name in allowed)):
        return Finding(0.0, "tool", f"The agent called {listed(others)}, which is not allowed.")
    return PASSED


def forbidden_tools(scenario: Scenario, calls: Calls) -> Finding:
    if used := dict.fromkeys(call.name for call in calls if scenario.forbids(call.name)):
        return Finding(0.0, "tool", f"The agent called {listed(used)}, which is forbidden.")
    return PASSED


def argument_constraints(scenario: Scenario, calls: Calls) -> Finding:
    from regate.datasets.constraints import violation  # jsonschema is slow to import, and most suites need none

    finding = PASSED
    for call in calls:
        for tool in sorted(name for name in scenario.argument_constraints if covers(name, call.name)):
            arguments = decoded(call.arguments)
            if arguments is None:
                finding = unrecorded(f"arguments of {tool} were")
            elif not isinstance(arguments, dict):
                return Finding(0.0, "argument", f"The arguments of {tool} are not a JSON object.")
            elif error := violation(scenario.argument_constraints[tool], arguments):
                summary = f"The agent called {tool} with {_subject(error)} outside the constraint {_rule(error)!r}."
                return Finding(0.0, "argument", summary, _detail(error))
    return finding


def _subject(error: "ValidationError") -> str:
    """The argument's name, provided that the suite has it: a key that the agent made up could be anything."""
    path = error.absolute_path
    return str(path[0]) if path and path[0] in error.absolute_schema_path else "arguments"


def _rule(error: "ValidationError") -> str:
    return str(error.validator or "false")


def _detail(error: "ValidationError") -> str | None:
    # A value that was cut short could no longer be recognised and redacted.
    return f"{error.message}." if len(error.message) <= _LONGEST_MESSAGE else None
