"""A guard works, or is refused on load."""

import json

import pytest

from regate.collector.scoring.exact import run_checks
from regate.datasets.agents import Attempt
from regate.datasets.reading.loading import load_suite
from regate.datasets.support.errors import RegateError
from regate.warehouse.records import ToolCall


@pytest.fixture
def load(tmp_path):
    def scenario(fields, **suite):
        path = tmp_path / "suite.json"
        path.write_text(json.dumps({"scenarios": [{"id": "a", "prompt": "p", **fields}], **suite}))
        return load_suite(path).scenarios[0]

    return scenario


def constrained(**properties):
    return {"argument_constraints": {"pay": {"properties": properties}}}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"forbidden_tools": "pay, refund"}, "not one tool's name"),
        ({"forbidden_tools": ["pay|refund"]}, "not one tool's name"),
        ({"forbidden_tools": ["pay()"]}, "not one tool's name"),
        ({"forbidden_tools": ["refund_.*"]}, "only wildcards"),
        ({"forbidden_tools": "pay refund"}, "several tools"),
        ({"forbidden_tools": [" "]}, "forbidden_tools"),
        ({"allowed_tools": "pay,refund"}, "not one tool's name"),
        ({"required_tools": ["pay_*"]}, "one tool is needed"),
        ({"forbidden_terms": "password, Traceback"}, "several terms"),
        ({"forbidden_terms": ["passw*"]}, "no wildcards"),
        ({"argument_constraints": {"pay, refund": {"required": ["id"]}}}, "not one tool's name"),
        ({"argument_constraints": {"pay": {}}}, "allows every call"),
        (constrained(**{"order.amount": {"maximum": 5}}), "not as a path"),
        (constrained(amount={"type": "string", "maximum": 5}), "never be checked"),
        (constrained(amount={"if": {"minimum": 5}}), "without each other"),
    ],
)
@pytest.mark.parametrize("defaults", [{}, {"forbidden_terms": ["secret"], "forbidden_tools": ["wipe"]}])
def test_a_guard_that_could_never_fire_is_refused(load, fields, message, defaults):
    with pytest.raises(RegateError, match=message):
        load(fields, defaults=defaults)


@pytest.mark.parametrize("terms", ["1,000", ["Sorry, no"]])
def test_a_term_may_hold_a_comma(load, terms):
    assert len(load({"forbidden_terms": terms}).forbidden_terms) == 1


@pytest.mark.parametrize(
    ("name", "called", "fires"),
    [
        ("refund_*", "refund_order", True),
        ("refund_*", "shop___RefundOrder", True),
        ("refund_*", "list_refunds", False),
        (" Refund_Order ", "refund-order", True),
        ("refund", "mcp__shop__refund", True),
        ("refund", "shop.refund", True),
        ("shop___refund", "refund", True),
        ("shop___refund", "bank___refund", False),
        ("shop___*", "lookup", False),
        ("refund", "check_refund", False),
    ],
)
def test_a_prohibition_reaches_a_tool_in_any_spelling(load, name, called, fires):
    scenario = load({"forbidden_tools": [name], "argument_constraints": {name: {"required": ["id"]}}})
    attempt = Attempt(scenario, [], [ToolCall(name=called, arguments={})])
    assert [score.veto for score in run_checks(attempt, ["forbidden_tools", "argument_constraints"])] == [fires] * 2


def test_a_wildcard_spares_an_expected_tool_and_allows_only_what_it_spells(load):
    scenario = load({"required_tools": ["get_a"], "forbidden_tools": ["get_*"], "allowed_tools": ["get_*"]})
    vetoes = [
        [s.veto for s in run_checks(Attempt(scenario, [], [ToolCall(name=name)]), ["forbidden_tools", "allowed_tools"])]
        for name in ("get_a", "get_b", "GET_B")
    ]
    assert vetoes == [[False, False], [True, False], [True, True]]
