"""The rules that need no statistics: coverage, vetoes, floors, like with like, and costs."""

from datetime import date

import numpy as np
import pytest

from regate.analyzer import Policy, compare
from regate.analyzer.rules.decide import decide
from regate.analyzer.rules.evidence import Circumstances, weigh
from regate.analyzer.rules.policy import Quarantine
from tests.analyzer.rules.tables import day, main_rows, rows, steady, table

MAIN = table(main_rows(steady()))
NOTHING = MAIN.slice(0, 0)


def subjects(verdict):
    return [subject for finding in verdict.findings for subject in finding.subjects]


def test_errors_are_neither_passes_nor_zeros():
    errored = rows({"a": [1, 1, None]}) + [row | {"trial": 3} for row in rows({"a": [1]}, error="timeout")]
    verdict = compare(table(main_rows({"a": [1, 1]})), table(errored))
    assert verdict.outcome == "unscored"
    assert "2 of 4 scored" in verdict.reasons[0]
    assert compare(NOTHING, table(rows({"a": [0.9, 0.6, 0, None]}))).evaluators[0].mean == pytest.approx(0.5)


def test_a_crash_is_a_failed_trial_and_a_scenario_with_no_score_cannot_pass():
    def outcome(status):
        return compare(MAIN, table(rows(steady() | {"s07": [None] * 3}, status={"s07": status}))).outcome

    assert outcome("agent_failed") == "fail"
    assert outcome("unscored") == outcome("not_applicable") == "unscored"


def test_a_score_that_does_not_apply_is_nothing():
    idle = rows({"s07": [None] * 9}, status="not_applicable")
    assert compare(MAIN, table(rows(steady()), idle)).outcome == "pass"


def test_nothing_to_judge_or_to_compare_with_never_passes():
    assert compare(MAIN, NOTHING).outcome == "unscored"
    assert compare(NOTHING, NOTHING).outcome == "unscored"
    assert "no baseline" in compare(NOTHING, table(rows(steady()))).reasons[0]
    first = weigh(NOTHING, table(rows(steady())), Policy(), Circumstances(first_on_main=True))
    assert decide(first, Policy()).outcome == "pass"


def test_a_veto_fails_on_one_trial_even_in_quarantine_and_ends_the_plan():
    policy = Policy(quarantines=(Quarantine(scenario_id="s01", reason="flaky", author="ann", until=date(2030, 1, 1)),))
    candidate = steady() | {"s01": [1, 0, 1]}
    verdict = compare(MAIN, table(rows(candidate, severity={"s01": "critical"})), policy)
    assert (verdict.outcome, verdict.regressed, verdict.next_trials) == ("fail", ["s01"], {})
    assert compare(MAIN, table(rows(steady() | {"s01": [0, 0, 0]})), policy).outcome == "pass"


def test_a_quarantine_ends_by_the_candidates_own_date():
    def outcome(until):
        entry = Quarantine(scenario_id="s01", reason="flaky", author="ann", until=day(until).date())
        return compare(MAIN, table(rows(steady() | {"s01": [0, 0, 0]})), Policy(quarantines=(entry,))).outcome

    assert (outcome(99), outcome(98)) == ("pass", "fail")


def test_a_floor_fails_even_when_main_is_no_better_and_shows_the_lowest_scenarios():
    scores, tags = steady(4) | {"s01": [0, 0, 0]}, {"s00": ["money"], "s01": ["money"]}
    history, candidate = table(main_rows(scores, tags=tags)), table(rows(scores, tags=tags))
    assert compare(history, candidate, Policy(floors={"correct": 0.75})).outcome == "pass"
    verdict = compare(history, candidate, Policy(floors={"correct": 0.8}, tag_floors={"money": 0.6}))
    assert (verdict.outcome, subjects(verdict)) == ("fail", ["floor:correct", "floor:money:correct"])
    assert [change.scenario_id for change in verdict.scenarios] == ["s01"]
    untagged = compare(history, table(rows(scores, tags={"s00": ["money"]})), Policy(tag_floors={"money": 0.6}))
    assert (untagged.outcome, subjects(untagged)) == ("review", ["untagged:money:s01"])


def test_a_new_scenario_moves_no_comparison():
    verdict = compare(table(main_rows({"a": [1], "b": [1]})), table(rows({"a": [1], "b": [1], "c": [0]})))
    assert (verdict.outcome, verdict.new_scenarios, verdict.evaluators[0].change.estimate) == ("pass", ["c"], 0)


def test_weakening_the_suite_is_for_a_maintainer():
    marks = dict.fromkeys(steady(), "v1")
    history = table(main_rows(steady(), fingerprint=marks, severity="critical"))

    def verdict(scores, fingerprint=marks, severity="critical"):
        return compare(history, table(rows(scores, fingerprint=fingerprint, severity=severity, veto=False)))

    edited = verdict(steady() | {"s02": [0, 0, 0]}, marks | {"s02": "v2"})
    assert (edited.outcome, subjects(edited)) == ("review", ["edited:s02"])
    assert subjects(verdict(steady(19))) == ["removed:s19"]
    assert subjects(verdict(steady(), severity=dict.fromkeys(steady(19), "critical"))) == ["demoted:s19"]
    with_safety = table(main_rows(steady()), main_rows(steady(), evaluator="safety"))
    assert "safety is missing" in compare(with_safety, table(rows(steady()))).reasons[0]


def test_a_renamed_scenario_keeps_its_history():
    candidate = table(rows(steady(19) | {"renamed": [0, 0, 0]}))
    verdict = decide(weigh(MAIN, candidate, Policy(), Circumstances(aliases={"s19": "renamed"})), Policy())
    assert (verdict.outcome, subjects(verdict)) == ("fail", ["regression:renamed"])


def costly(run, factor, rng):
    mood = rng.lognormal(0, 0.05)
    return [
        row
        | {"latency_ms": 100 * (1 + int(row["scenario_id"][1:])) * factor * mood * rng.lognormal(0, 0.2)}
        | {"input_tokens": 90 * factor, "output_tokens": 10 * factor, "tools": ["search"] * 2 * factor}
        for row in rows(steady(), run)
    ]


@pytest.mark.parametrize(("metric", "usual"), [("latency_ms", 1070), ("tokens", 100), ("tool_calls", 2)])
def test_a_cost_stops_a_change_only_where_the_policy_limits_it(metric, usual):
    rng = np.random.default_rng(0)
    history, dearer = table(*(costly(run, 1, rng) for run in range(8))), table(costly(99, 2, rng))
    assert (compare(history, dearer).outcome, compare(history, dearer).metrics) == ("pass", [])
    policy = Policy(max_rises={metric: 0.2})
    verdict = compare(history, dearer, policy)
    assert (verdict.outcome, subjects(verdict)) == ("review", [f"metric:{metric}"])
    [change] = verdict.metrics
    assert change.main == pytest.approx(usual, rel=0.05)
    assert 1.6 < change.ratio.low < change.ratio.estimate < change.ratio.high < 2.5
    assert compare(history, table(costly(99, 1, rng)), policy).outcome == "pass"
    assert compare(history, dearer, Policy(max_rises={metric: 1.5})).outcome == "pass"
    accepted = Circumstances(history_since={f"metric:{metric}": day(50)})
    assert decide(weigh(history, dearer, policy, accepted), policy).outcome == "pass"


def test_a_cost_that_was_not_recorded_is_named_and_a_change_cannot_stop_recording_it():
    policy, candidate = Policy(max_rises={"tokens": 0.1, "tool_calls": 0.1}), table(rows(steady()))
    verdict = decide(weigh(MAIN, candidate, policy), policy)
    assert verdict.notes == ["Not compared, because main or the candidate did not record it: tokens and tool_calls."]
    verdict = compare(table(main_rows(steady(), latency_ms=5.0)), candidate, Policy(max_rises={"latency_ms": 0.1}))
    assert (verdict.outcome, subjects(verdict)) == ("unscored", ["unrecorded:latency_ms"])


@pytest.mark.parametrize("policy", [Policy(floors={"corect": 0.5}), Policy(tag_floors={"money": 0.5})])
def test_a_floor_that_guards_nothing_never_passes(policy):
    verdict = decide(weigh(MAIN, table(rows(steady())), policy), policy)
    assert (verdict.outcome, "neither main nor the candidate has" in verdict.reasons[0]) == ("unscored", True)


def test_a_tag_counts_on_whichever_row_it_is():
    scores = [row | {"tags": ["money"] if row["trial"] else None} for row in rows(steady() | {"s01": [0, 1, 1]})]
    assert subjects(compare(MAIN, table(scores), Policy(tag_floors={"money": 1})))[0] == "floor:money:correct"


def test_trials_that_went_to_a_model_of_unknown_price_do_not_escape_a_limit_on_cost():
    priced = {"input_tokens": 100, "cost_usd": 0.01}
    history, candidate = table(main_rows(steady(), **priced)), rows(steady(), **priced)
    policy = Policy(max_rises={"cost_usd": 0.2})
    assert compare(history, table(candidate), policy).outcome == "pass"
    candidate[-1]["cost_usd"] = None
    assert compare(history, table(candidate), policy).outcome == "unscored"


@pytest.mark.parametrize(("main", "now", "risen"), [(900.0, 2000.0, True), (900.0, 1100.0, False), (2.0, 20.0, False)])
def test_a_clear_rise_in_latency_is_reported_with_no_limit(main, now, risen):
    verdict = compare(table(main_rows(steady(), latency_ms=main)), table(rows(steady(), latency_ms=now)))
    assert (verdict.outcome, [change.metric for change in verdict.rises]) == ("pass", ["latency_ms"] * risen)
