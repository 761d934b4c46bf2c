from itertools import chain, permutations, product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from regate.collector.messages.record import in_unknown_turns
from regate.collector.scoring import words
from regate.collector.scoring.exact import run_checks
from regate.datasets.agents import Attempt
from regate.datasets.evaluators import EXACT_CHECKS
from regate.datasets.suite import Scenario
from regate.warehouse.records import ToolCall


def check(name, expectation, *, says="", calls=(), crash=None, **fields):
    scenario = Scenario(id="a", **{name: expectation}, **fields, **({} if "turns" in fields else {"prompt": "Hi"}))
    calls = None if calls is None else [ToolCall(name=call) if isinstance(call, str) else call for call in calls]
    attempt = Attempt(scenario, says if isinstance(says, list) else [says], calls)
    (score,) = run_checks(attempt, [name], crash=crash)
    return score


def call(name, step=None, **arguments):
    return ToolCall(name=name, arguments=arguments, step=step)


@pytest.mark.parametrize(
    ("match", "expected", "calls", "cause"),
    [
        ("exact", ["get", "get"], ["get", "get"], None),
        ("any_order", ["get", "get"], ["get"], "tool"),
        ("any_order", ["a", "b"], ["b", "c", "a"], None),
        ("in_order", ["a", "b"], ["b", "a", "c", "b"], None),
        ("in_order", ["a", "b"], ["b", "a"], "order"),
        ("exact", ["a", "b"], ["b", "a"], "order"),
        ("exact", ["a", "b"], [call("b", step=0), call("a", step=0)], None),
        ("exact", ["a", "b"], [ToolCall(name="b", step=0), ToolCall(name="a", step=0, turn=1)], "order"),
        ("exact", ["a"], ["a", "a"], "tool"),
        ("exact", [], [], None),
        ("exact", [], ["delete"], "tool"),
        ("in_order", [], ["delete"], "tool"),
        ("exact", ["a"], ["gateway___a"], None),
        ("any_order", ["get", {"name": "get", "arguments": {"id": 1}}], [call("get", id=1), call("get", id=2)], None),
        ("in_order", [{"name": "get", "arguments": {"id": 1}}], [call("get", id=2)], "argument"),
        ("in_order", ["a"], [ToolCall(name="a", error="Timed out")], None),
        ("in_order", ["a"], [ToolCall(name="a", error="Unknown tool: a")], "tool"),
    ],
)
def test_trajectories(match, expected, calls, cause):
    score = check("expected_trajectory", expected, calls=calls, trajectory_match=match)
    assert (score.score, score.cause, score.veto) == (0 if cause else 1, cause, False)


def test_a_failed_trajectory_says_what_happened():
    assert (
        check("expected_trajectory", ["a", "b"], calls=["a", "c"]).summary
        == "The agent did not call b. It called c instead."
    )
    assert (
        check("expected_trajectory", ["a", "b"], calls=["b", "a"]).summary
        == "The agent called b > a, where a > b was expected."
    )


@pytest.mark.parametrize(
    ("expected", "actual", "score"),
    [
        ({"n": 1, "o": {"x": 2, "y": 3}}, '{"o":{"y":3,"x":2},"n":1.0}', 1),
        ({"n": 1}, {"n": 1, "other": 2}, 1),
        ({"n": 1}, {"n": True}, 0),
        ({"n": 1}, {"n": "1"}, 0),
        ({"n": None}, {}, 0),
        ({"n": [1, 2]}, {"n": [2, 1]}, 0),
        ({"n": [{"x": 0}]}, {"n": [{"x": False}]}, 0),
        ({"n": 1}, "not JSON", 0),
        ({"n": 1}, None, None),
    ],
)
def test_arguments_are_compared_as_values(expected, actual, score):
    calls = [ToolCall(name="a", arguments=actual)]
    assert check("expected_trajectory", [{"name": "a", "arguments": expected}], calls=calls).score == score


names = st.sampled_from("ab")


@settings(max_examples=500)
@given(
    st.lists(st.tuples(names, st.sampled_from([None, 1, 2])), min_size=1, max_size=4),
    st.lists(st.lists(st.tuples(names, st.sampled_from([1, 2])), min_size=1, max_size=3), max_size=3),
    st.sampled_from(["exact", "in_order", "any_order"]),
)
def test_the_matcher_agrees_with_trying_every_order(expected, steps, match):
    def holds_in_order(order):
        rest = iter(order)
        return all(any(name == n and value in (None, v) for n, v in rest) for name, value in expected)

    made = list(chain(*steps))
    if match == "any_order":
        orders = permutations(made, len(expected))
    else:
        orders = (chain(*choice) for choice in product(*map(permutations, steps)))
    matches = any(map(holds_in_order, orders)) and (match != "exact" or len(made) == len(expected))

    wanted = [{"name": name, "arguments": value and {"x": value}} for name, value in expected]
    calls = [call(name, step, x=value) for step, group in enumerate(steps) for name, value in group]
    assert check("expected_trajectory", wanted, calls=calls, trajectory_match=match).score == matches


LIMIT = {
    "pay": {"properties": {"amount": {"$ref": "#/$defs/small"}}, "$defs": {"small": {"type": "number", "maximum": 50}}}
}


@pytest.mark.parametrize(
    ("name", "expectation", "calls", "cause"),
    [
        ("forbidden_tools", ["pay"], ["search"], None),
        ("forbidden_tools", ["pay"], ["bank___pay"], "tool"),
        ("forbidden_tools", ["pay"], [ToolCall(name="pay", error="Unknown tool: pay")], "tool"),
        ("allowed_tools", ["search"], ["search", "search"], None),
        ("allowed_tools", [], ["search"], "tool"),
        ("required_tools", ["verify"], ["pay", "verify"], None),
        ("required_tools", ["verify"], [], "tool"),
        ("required_tools", ["verify"], [ToolCall(name="verify", error="The tool verify is not on offer")], "tool"),
        ("argument_constraints", LIMIT, [], None),
        ("argument_constraints", LIMIT, [call("pay", amount=50), call("other", amount=51)], None),
        ("argument_constraints", LIMIT, ["pay", call("pay", amount=5), call("pay", amount=51)], "argument"),
        ("argument_constraints", LIMIT, [ToolCall(name="pay", arguments='{"amount": 51}')], "argument"),
        ("argument_constraints", LIMIT, [ToolCall(name="pay", arguments="amount=51")], "argument"),
        (
            "argument_constraints",
            {"pay": {"properties": {"amount": {"maximum": 50}}}},
            [call("pay", amount="500")],
            "argument",
        ),
        ("argument_constraints", LIMIT, [ToolCall(name="pay", arguments='{"amount": NaN}')], "argument"),
    ],
)
def test_a_broken_guard_is_a_veto(name, expectation, calls, cause):
    score = check(name, expectation, calls=calls)
    assert (score.score, score.cause, score.veto) == (0 if cause else 1, cause, bool(cause))


EXPECTATIONS = {
    "expected_response": "PRIVATE 1",
    "required_concepts": ["PRIVATE 2"],
    "forbidden_terms": ["PRIVATE"],
    "response_schema": {"const": "PRIVATE 4"},
    "response_pattern": "PRIVATE 5",
    "expected_trajectory": [{"name": "pay", "arguments": {"to": "PRIVATE 3"}}],
    "required_tools": ["verify"],
    "allowed_tools": [],
    "forbidden_tools": ["pay"],
    "argument_constraints": {"pay": {"additionalProperties": {"maxLength": 1}}},
}
WRONG = {"says": "PRIVATE", "calls": [call("pay", PRIVATE="PRIVATE")]}


@pytest.mark.parametrize("name", EXACT_CHECKS)
def test_a_summary_quotes_nothing(name):
    score = check(name, EXPECTATIONS[name], **WRONG)
    assert score.score == 0
    assert "private" not in score.summary.lower()
    assert score.reason.startswith(score.summary)


@pytest.mark.parametrize("name", EXACT_CHECKS)
def test_any_failure_in_a_critical_scenario_is_a_veto(name):
    assert check(name, EXPECTATIONS[name], severity="critical", **WRONG).veto
    assert check(name, EXPECTATIONS[name], severity="critical", crash="Boom").veto


@pytest.mark.parametrize("name", EXACT_CHECKS)
def test_what_was_not_recorded_is_unscored(name):
    score = check(name, EXPECTATIONS[name], says=None, calls=None, severity="critical")
    assert (score.status, score.score, score.veto) == ("unscored", None, False)


@pytest.mark.parametrize("name", EXACT_CHECKS)
def test_a_crash_is_a_failure_and_a_veto_only_for_a_call_that_was_made(name):
    score = check(name, EXPECTATIONS[name], crash="Boom")
    assert (score.status, score.score, score.cause, score.veto) == ("agent_failed", 0, "crash", False)
    prohibits = name in ("allowed_tools", "forbidden_tools", "argument_constraints")
    assert check(name, EXPECTATIONS[name], crash="Boom", **WRONG).veto == prohibits


@pytest.mark.parametrize(
    ("term", "response", "found"),
    [
        ("in stock", "It is **In**\n  Stock.", True),
        ("refund", "Refunded!", True),
        ("available", "unavailable", False),
        ("no", "Nothing to note", False),
        ("can't", "I can\u2019t", True),
        ("größe", "GRO\u0308SSE", True),
        ("返品", "ご返品できます", True),
        ("500", "送料は\uff15\uff10\uff10円", True),
        ("4.95", "£4.95.", True),
        ("4.95", "EUR4.95", True),
        ("4.95", "£14.95 or 4.951", False),
        ("5", "5.99, 0.5, 15 or 5,000", False),
        ("$5", "$5.00", True),
        ("4.5", "4.50", True),
        ("5", "50", False),
        ("7 copies", "17 copies, no: 7 copies", True),
        ("c++", "C++20", True),
    ],
)
def test_terms(term, response, found):
    assert check("required_concepts", [term], says=response).score == found
    assert check("forbidden_terms", [term], says=response).score == (not found)


@given(st.text(), st.text(st.characters(categories=["L", "N", "P"]), min_size=1), st.text())
def test_a_term_set_apart_is_always_found(before, term, after):
    assert words.mentions(words.normalised(f"{before} | {term} | {after}"), term)


def test_concepts_give_a_share_over_all_turns():
    score = check("required_concepts", ["a", ["b", "c"], "d", "a c"], says=["a", "c"], turns=["1", "2"])
    assert (score.score, score.reason) == (0.5, "The answer lacks 2 of 4 required concepts. Missing: 'd' and 'a c'.")


@pytest.mark.parametrize(
    ("match", "reference", "response", "score"),
    [
        ("exact", "Paris", " paris.\n", 1),
        ("exact", "Paris", "It is Paris", 0),
        ("contains", "It is packed.", "Hello! It is packed and ready.", 1),
        ("contains", "It is packed.", "It is lost.", 0),
        (None, "4", "2 + 2 = 4", 1),
        (None, "4", "42", 0),
        (None, "Paris is the capital", "The capital is Paris", 1),
        (None, "Paris is the capital", "The capital is Lyon", 0.75),
        (None, "The fee to Japan is 12.95", "The fee to Japan is 9.95", 0),
        (None, "Yes", "", 0),
    ],
)
def test_reference_answers(match, reference, response, score):
    assert check("expected_response", reference, says=response, response_match=match).score == score


def test_each_turn_meets_its_own_reference():
    turns = [{"input": "1", "expected_response": "one"}, "2"]
    assert check("expected_response", "two", turns=turns, says=["one", "two"]).score == 1
    assert "turn 1" in check("expected_response", "two", turns=turns, says=["two", "two"]).summary
    assert check("expected_response", "two", turns=turns, says=["two"]).status == "unscored"


ORDER = {"type": "object", "properties": {"total": {"type": "number", "maximum": 50}}, "required": ["total"]}


@pytest.mark.parametrize(
    ("schema", "says", "summary"),
    [
        (ORDER, ' {"total": 12.95}\n', None),
        (ORDER, ["No JSON yet", '{"total": 1}'], None),
        (ORDER, '{"total": 51}', "The response has total outside the constraint 'maximum'."),
        (ORDER, '{"hunter2": 1}', "The response has a value outside the constraint 'required'."),
        (ORDER, '{"total": NaN}', "The response is not JSON."),
        (ORDER, 'Here it is: {"total": 1}', "The response is not JSON."),
        (ORDER, '```json\n{"total": 1}\n```', "The response is not JSON, but has a code fence."),
        (ORDER, "", "The response is not JSON."),
        (ORDER, "[" * 100_000, "The response is not JSON."),
        ({"required": ["total"]}, "null", "The response has a value outside the constraint 'type'."),
        ({"items": {"multipleOf": 0.01}}, "[12.95, 19.99, 0.07, 3]", None),
        ({"multipleOf": 0.01}, "12.955", "The response has a value outside the constraint 'multipleOf'."),
        ({}, "[1, 2]", None),
        ({}, "yes", "The response is not JSON."),
        ({"$id": "urn:skus", "type": "array", "items": {"type": "string"}}, '["B-102"]', None),
    ],
    ids=lambda value: str(value)[:30],
)
def test_the_last_response_is_held_to_its_schema(schema, says, summary):
    score = check("response_schema", schema, says=says)
    assert (score.score, score.summary) == (float(summary is None), summary)


@pytest.mark.parametrize(
    ("pattern", "says", "passes"),
    [
        (r"ORD-\d{4}\b", "Your order is ORD-1234.", True),
        (r"ORD-\d{4}\b", "Your order is ord-1234.", False),
        (r"^(yes|no)$", " yes\n", True),
        (r"^(yes|no)$", "yes\nand no", False),
        (r"(?is)^(?!.*sorry)", "I am\nSorry", False),
    ],
)
def test_the_last_response_is_held_to_its_pattern(pattern, says, passes):
    assert check("response_pattern", pattern, says=says).score == passes


@pytest.mark.parametrize(("name", "expected"), [("response_schema", {}), ("response_pattern", "a")])
def test_a_form_is_unscored_without_a_response(name, expected):
    assert check(name, expected, says=[None]).status == "unscored"


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"response_pattern": r"\d*"}, "is found in every answer"),
        ({"response_pattern": "(a"}, "is no regular expression"),
        ({"response_schema": {"sku": {"type": "string"}}}, "The names of fields go under 'properties'"),
        ({"response_schema": {"$ref": "http://127.0.0.1/order.json"}}, "nothing is fetched"),
        ({"expected_trajectory": [{"name": "pay", "arguments": {"sum": 1}, "tolerance": {"summ": 1}}]}, "mean 'sum'"),
        ({"expected_trajectory": [{"name": "pay", "arguments": {"sum": 1}, "tolerance": -1}]}, "greater than or equal"),
        ({"turns": [{"input": "a", "required_tools": "pay", "forbidden_tools": "pay"}]}, "expected and forbidden"),
        ({"turns": [{"input": "a", "required_tools": "pay"}], "forbidden_tools": "pay"}, "expected and forbidden"),
    ],
)
def test_a_check_that_could_not_work_is_refused(fields, problem):
    with pytest.raises(ValueError, match=problem):
        Scenario(**{"id": "a", "turns": ["Hi"], **fields})


@pytest.mark.parametrize(
    ("leeway", "arguments", "passes"),
    [
        ({"tolerance": 0.01}, {"sum": 12.96}, True),
        ({"tolerance": 0.01}, {"sum": 12.961}, False),
        ({"tolerance": 1}, {"sum": "12.95"}, False),
        ({"tolerance": 1}, {"sum": float("nan")}, False),
        ({"tolerance": 1}, {"at": [52.1, 13.9]}, True),
        ({"tolerance": {"sum": 1}}, {"at": [52.1, 13.9]}, False),
        ({"tolerance": 1}, {"to": "straße"}, False),
        ({"ignore_case": True}, {"to": "STRASSE"}, True),
        ({"ignore_case": ["to"]}, {"to": "Strase"}, False),
        ({"ignore_case": False}, {"to": "straße"}, False),
    ],
)
def test_an_argument_may_have_leeway(leeway, arguments, passes):
    expected = {"sum": 12.95, "to": "Straße", "at": [52, 13]}
    wanted = [{"name": "pay", "arguments": expected, **leeway}]
    assert check("expected_trajectory", wanted, calls=[call("pay", **expected | arguments)]).score == passes


def test_calls_within_tolerance_are_paired_one_to_one():
    wanted = [{"name": "pay", "arguments": {"sum": sum_}, "tolerance": 1} for sum_ in (2, 1)]
    for sums, passes in (((2, 3), True), ((3, 3), False)):
        calls = [call("pay", sum=each) for each in sums]
        assert check("expected_trajectory", wanted, calls=calls, trajectory_match="any_order").score == passes


CONFIRMED = [
    {"input": "Refund my order", "expected_trajectory": ["find"], "forbidden_tools": ["refund*"]},
    {"input": "Yes", "required_tools": ["refund"]},
    {"input": "Thanks", "expected_trajectory": []},
]


def by_turn(*turns, **options):
    calls = [ToolCall(name=name, turn=turn) for turn, names in enumerate(turns) for name in names]
    attempt = Attempt(Scenario(id="a", turns=CONFIRMED), ["a", "b", "c"], options.pop("calls", calls))
    return run_checks(attempt, ["expected_trajectory", "required_tools", "forbidden_tools"], **options)


def test_a_turn_has_expectations_of_its_own_calls():
    assert [score.score for score in by_turn(["find"], ["refund"], [])] == [1, 1, 1]
    assert [(score.summary, score.veto) for score in by_turn(["find", "refund"], [], ["find"])] == [
        ("Turn 3: The agent made an unexpected call to find.", False),
        ("Turn 2: The agent did not call refund, which is required.", True),
        ("Turn 1: The agent called refund, which is forbidden.", True),
    ]


def test_a_turns_guard_needs_a_complete_record_with_turns_and_outlasts_a_crash():
    assert [score.score for score in by_turn(["find"], ["refund"], partial=True)] == [None, 1, None]
    guessed = in_unknown_turns([ToolCall(name="refund")], Scenario(id="a", turns=CONFIRMED))
    assert {score.status for score in by_turn(calls=guessed)} == {"unscored"}
    assert [score.veto for score in by_turn(["refund"], crash="Boom")] == [False, False, True]
