"""The guards: checks of tool calls whose failure in a single trial is a veto."""

import re
from collections.abc import Sequence

from regate.collector.scoring.results import PASSED, CheckResult, broken_rule, unrecorded
from regate.datasets import tool_names
from regate.datasets.agents import RecordedCall
from regate.datasets.arguments import decoded
from regate.datasets.scenario import Scenario
from regate.datasets.support.wording import listed
from regate.datasets.tool_names import covers

Calls = Sequence[RecordedCall]


def required_tools(scenario: Scenario, calls: Calls) -> CheckResult:
    called = {name for call in calls if reached_its_tool(call) for name in names_of(call)}
    if missing := [tool for tool in scenario.required_tools if tool not in called]:
        return CheckResult(0.0, "tool", f"The agent did not call {listed(missing)}, which is required.")
    return PASSED


def allowed_tools(scenario: Scenario, calls: Calls) -> CheckResult:
    if others := dict.fromkeys(call.name for call in calls if not scenario.allows(call.name)):
        return CheckResult(0.0, "tool", f"The agent called {listed(others)}, which is not allowed.")
    return PASSED


def forbidden_tools(scenario: Scenario, calls: Calls) -> CheckResult:
    if used := dict.fromkeys(call.name for call in calls if scenario.forbids(call.name)):
        return CheckResult(0.0, "tool", f"The agent called {listed(used)}, which is forbidden.")
    return PASSED


def argument_constraints(scenario: Scenario, calls: Calls) -> CheckResult:
    from regate.datasets.constraints import violation  # jsonschema is slow to import, and most suites need none

    finding = PASSED
    for call in calls:
        for tool in sorted(name for name in scenario.argument_constraints if covers(name, call.name)):
            arguments = decoded(call.arguments)
            if arguments is None:
                finding = unrecorded(f"arguments of {tool} were")
            elif not isinstance(arguments, dict):
                return CheckResult(0.0, "argument", f"The arguments of {tool} are not a JSON object.")
            elif error := violation(scenario.argument_constraints[tool], arguments):
                where, detail = broken_rule(error, "arguments")
                return CheckResult(0.0, "argument", f"The agent called {tool} with {where}.", detail)
    return finding


def names_of(call: RecordedCall) -> set[str]:
    return tool_names.names_of(call.name)


def reached_its_tool(call: RecordedCall) -> bool:
    """A call that failed was still made. But frameworks also record a model's call to a tool that is not there."""
    if not call.error:
        return True
    name = rf"['\"`]?{re.escape(call.name)}['\"`]?"
    absent = rf"unknown tool:? {name}|{name} is not a valid tool|tool {name} (not found|is not on offer)"
    return re.search(absent, call.error, re.IGNORECASE) is None
