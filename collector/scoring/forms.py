"""Checks of the form of the last response, which a program may have to read as it stands."""

import re

from pydantic_core import from_json

from regate.collector.scoring.answers import Responses
from regate.collector.scoring.results import PASSED, CheckResult, broken_rule, unrecorded
from regate.datasets.scenario import Scenario


def response_schema(scenario: Scenario, responses: Responses) -> CheckResult:
    from regate.datasets.constraints import violation  # jsonschema is slow to import, and most suites need none

    if not responses or (response := responses[-1]) is None:
        return unrecorded("response was")
    try:
        value = from_json(response.encode(errors="replace"), allow_inf_nan=False)
    except ValueError as fault:
        fenced = ", but has a code fence" if "```" in response else ""
        return CheckResult(0.0, "answer", f"The response is not JSON{fenced}.", f"The parser says: {fault}.")
    schema = scenario.response_schema or {}
    if schema.keys() & {"properties", "required"}:  # which by themselves would let "Sorry" and null pass
        schema = {"type": "object", **schema}
    if error := violation([schema], value):
        where, detail = broken_rule(error, "a value")
        return CheckResult(0.0, "answer", f"The response has {where}.", detail)
    return PASSED


def response_pattern(scenario: Scenario, responses: Responses) -> CheckResult:
    if not responses or (response := responses[-1]) is None:
        return unrecorded("response was")
    if re.search(pattern := scenario.response_pattern or "", response.strip()):
        return PASSED
    return CheckResult(0.0, "answer", "The response does not match its pattern.", f"Expected {pattern!r}.")
