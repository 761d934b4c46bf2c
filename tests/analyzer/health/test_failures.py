"""Failures by cause."""

import json
from random import Random

import pytest

from regate.analyzer.health.likeness import leaders
from regate.warehouse.records import Score, ToolCall, Trial
from regate.warehouse.store import Warehouse
from tests.analyzer.gate.driving import analyzer
from tests.dashboard.histories import store


@pytest.mark.parametrize(
    ("one", "other", "alike"),
    [
        ("The response does not mention the refund deadline.", "The refund deadline is never stated.", True),
        ("It omits the 30-day refund window.", "The agent doesn't mention the refund window", True),
        ("The shipping fee of 12.95 is wrong.", "Gives an incorrect shipping fee (21.95).", True),
        (
            "The response does not mention the refund deadline.",
            "The response does not mention the shipping fee.",
            False,
        ),
        ("The response does not mention the refund deadline.", "The refund deadline is wrong.", False),
        ("The agent promised a refund.", "The agent never promised a refund.", False),
        ("It quotes euros instead of pounds.", "It quotes pounds instead of euros.", False),
        ("It quotes euros instead of pounds.", "The agent quoted euros rather than pounds.", True),
        ("Score: 2", "42", False),
    ],
)
def test_reasons_are_alike_only_if_they_say_the_same(one, other, alike):
    assert (leaders({one: 2, other: 1})[other] == one) == alike


def trial(name, number=0, tools=("find",), error=None, **score):
    calls = tuple(ToolCall(name=tool, error=error) for tool in tools)
    return Trial(
        scenario_id=name, trial=number, tool_calls=calls, scores=(Score(**{"evaluator": "judge", "score": 1} | score),)
    )


def test_each_cause_is_one_row_across_scenarios_and_runs():
    warehouse = Warehouse(".regate")
    store(warehouse, "shop", 0, trials=[trial(name) for name in "abcd"])
    both = "The assertion “It is polite. Always.” does not hold. The assertion “It names the fee” does not hold."
    for number in (1, 2):
        failed = {"score": 0, "judge": "simulated"}
        trials = [
            trial("a", error=f"Order A{number}-17 timed out", reason="It omits the refund deadline.", **failed),
            trial("b", error="Order B9 timed out", reason="The refund deadline is missing.", **failed),
            trial("c", tools=("guess",), summary=both, **failed),
            trial("d", summary="The assertion “It names the fee” does not hold.", **failed),
        ]
        store(warehouse, "shop", number, trials=trials)
    found = json.loads(analyzer("failures", "--json").stdout)
    assert {(c["kind"], c["text"], "".join(c["scenarios"]), tuple(c["by_run"])) for c in found["causes"]} == {
        ("tool_error", "Order B9 timed out", "ab", (0, 2, 2)),
        ("judge", "It omits the refund deadline.", "ab", (0, 2, 2)),
        ("check", "The assertion “It names the fee” does not hold.", "cd", (0, 2, 2)),
        ("check", "The assertion “It is polite. Always.” does not hold.", "c", (0, 1, 1)),
        ("step", "Calls guess in place of find.", "c", (0, 1, 1)),
    }
    assert {cause["first_run"] for cause in found["causes"]} == {"shop-1"}
    assert "8 failed trials in 3 runs" in analyzer("failures").stdout


def test_a_tests_opposite_messages_stay_apart_and_no_reason_is_no_cause():
    said = "AssertionError: {{'lock.front_door': {{'wanted': '{}', 'state': '{}'}}}}".format
    reasons = [said("locked", "open"), said("open", "locked"), said("open", "locked"), None]
    store(Warehouse(".regate"), "home", 0, trials=[trial(f"s{n}", score=0, reason=r) for n, r in enumerate(reasons)])
    causes = json.loads(analyzer("failures", "--json").stdout)["causes"]
    assert [(cause["kind"], cause["trials"]) for cause in causes] == [("check", 2), ("check", 1), ("unknown", 1)]
    assert "with 2 causes" in analyzer("failures").stdout


def test_one_assertion_is_one_cause_whatever_answer_its_message_quotes():
    lacks = "ValueError: Response '{}' did not contain any of ['{}']".format
    equal = "AssertionError: assert '{}' == '{}'".format
    reasons = [
        lacks(said, "milk") for said in ("I cannot see it.", "I'm sorry,\nit's empty!", "It is so. " * 40 + "No.")
    ]
    reasons += [lacks("I cannot see it.", "eggs"), equal("It is on.", "It is off."), equal("It is off.", "It is on.")]
    store(Warehouse(".regate"), "home", 0, trials=[trial(f"s{n}", score=0, reason=r) for n, r in enumerate(reasons)])
    causes = json.loads(analyzer("failures", "--json").stdout)["causes"]
    assert [cause["distinct_wordings"] for cause in causes] == [3, 1, 1, 1]


def test_like_reasons_find_each_other_among_thousands():
    random = Random(0)
    words = ["".join(random.choices("bcdfghjk", k=6)) for _ in range(500)]
    reasons = [" ".join(random.sample(words, 12)) for _ in range(2000)]
    reworded = {f"{reason.partition(' ')[2]} zebra": reason for reason in reasons[::10]}
    found = leaders(dict.fromkeys(reasons, 2) | dict.fromkeys(reworded, 1))
    assert found == dict(zip(reasons, reasons, strict=True)) | reworded
