"""The comparison with main's history, through the library call."""

import numpy as np
import pytest

from regate.analyzer import Policy, compare
from regate.analyzer.rules.decide import outcome_under
from regate.analyzer.rules.evidence import Circumstances, weigh
from regate.datasets.support.errors import RegateError
from tests.analyzer.rules.tables import day, main_rows, rows, steady, table

MAIN = table(main_rows(steady()))
BROKEN = steady() | {"s07": [0, 0, 0]}


def test_a_clean_break_fails_and_says_what_fell():
    verdict = compare(table(main_rows(steady(), runs=3)), table(rows(BROKEN)))
    assert (verdict.outcome, verdict.regressed, verdict.next_trials) == ("fail", ["s07"], {})
    assert "s07 got worse on correct: from 100% over 9 trials on main to 0% over 3." in verdict.reasons[0]
    assert verdict.findings[0].subjects == ("regression:s07",)
    assert verdict.p_value < 0.01


def test_a_pass_says_what_it_could_have_missed():
    verdict = compare(MAIN, table(rows(steady())))
    assert verdict.outcome == "pass"
    assert "points in the suite's mean could have been missed" in verdict.reasons[1]
    assert "caught in any of the 20 scenarios" in verdict.reasons[1]
    [change] = verdict.evaluators
    assert change.change.low < 0 == change.change.high  # nothing is better than 100%
    fewer = compare(MAIN, table(rows(steady(trials=1)))).evaluators[0]
    assert fewer.detectable > 2 * change.detectable


def test_noise_in_one_scenario_is_no_regression_but_twenty_breaks_are():
    assert compare(table(rows({"a": [1, 0, 1]}, 0)), table(rows({"a": [0, 1, 0]}))).outcome == "pass"
    verdict = compare(table(rows(steady(), 0)), table(rows(steady(score=0))))
    assert (verdict.outcome, len(verdict.regressed)) == ("fail", 20)


@pytest.mark.parametrize(("before", "after"), [(0.9, 0.4), (1, 0.75), (0.62, 0.55)])
@pytest.mark.parametrize(("runs", "trials"), [(1, 3), (8, 1), (8, 3)])
def test_a_graded_score_that_falls_everywhere_fails(before, after, runs, trials):
    history = table(main_rows(steady(score=before, trials=trials), runs))
    assert compare(history, table(rows(steady(score=after, trials=trials)))).outcome == "fail"


def test_a_collapse_is_seen_in_a_scenario_whose_judge_often_slips():
    rng = np.random.default_rng(0)

    def judged():
        return {name: rng.choice([1, 0.75], 3, p=[0.85, 0.15]) for name in steady()}

    history = table(*(rows(judged(), run) for run in range(10)))
    verdict = compare(history, table(rows(judged() | {"s03": [0.25, 0, 0.25]})))
    assert (verdict.outcome, verdict.regressed) == ("fail", ["s03"])
    assert verdict.scenarios[0].change.high > -0.6  # three trials cannot pin the drop down


def test_one_evaluators_gain_never_hides_anothers_loss():
    history = table(main_rows(steady()), main_rows(steady(score=0), evaluator="tone"))
    assert compare(history, table(rows(BROKEN), rows(steady(), evaluator="tone"))).outcome == "fail"


def test_five_checks_failing_on_one_trial_count_once():
    flaky = steady(8) | {"s00": [1, 1, 0]}
    checks = [f"check{number}" for number in range(5)]
    candidate = steady(8) | {"s00": [0, 1, 0]}
    alone = compare(table(main_rows(flaky)), table(rows(candidate)))
    together = compare(
        table(*(main_rows(flaky, evaluator=name) for name in checks)),
        table(*(rows(candidate, evaluator=name) for name in checks)),
    )
    assert together.outcome == "pass"
    assert together.p_value >= alone.p_value * 0.8


def test_a_few_breaks_in_a_clearly_better_suite_are_for_a_maintainer():
    history = table(main_rows(steady() | steady(6, score=0)))
    verdict = compare(history, table(rows(BROKEN)))
    assert (verdict.outcome, verdict.regressed, verdict.next_trials) == ("review", ["s07"], {})
    assert "improved overall" in verdict.reasons[0]
    assert outcome_under(weigh(history, table(rows(BROKEN)), Policy()), Policy()) == "review"


def test_a_change_is_not_blamed_for_what_main_broke_but_is_for_undoing_a_fix():
    assert compare(table(main_rows(steady(), 18), main_rows(BROKEN, 2, 18)), table(rows(BROKEN))).outcome == "pass"
    verdict = compare(table(main_rows(BROKEN, 16), main_rows(steady(), 4, 16)), table(rows(BROKEN)))
    assert (verdict.outcome, verdict.regressed) == ("fail", ["s07"])
    assert (verdict.scenarios[0].main, verdict.scenarios[0].main_trials) == (1, 12)


@pytest.mark.parametrize(("lower", "outcome"), [(16, "review"), (20, "fail")])
def test_a_drop_in_the_whole_suite_takes_more_to_fail_since_it_may_be_a_bad_day(lower, outcome):
    flaky = {name: [1, 0, 1] for name in steady()}
    verdict = compare(table(main_rows(flaky, 20)), table(rows(flaky | {name: [0, 0, 1] for name in steady(lower)})))
    assert (verdict.outcome, verdict.p_value < 0.001) == (outcome, True)


def slipping(*numbers):
    return steady() | {f"s{number:02}": [1, 0, 1] for number in numbers}


@pytest.mark.parametrize("run", [10, 19])
def test_one_failed_trial_in_a_perfect_history_is_neither_a_freak_nor_a_step(run):
    history = table(main_rows(steady(), run), rows(slipping(1), run), main_rows(steady(), 19 - run, run + 1))
    verdict = compare(history, table(rows(BROKEN)))
    assert (verdict.outcome, verdict.scenarios[0].main_trials) == ("fail", 60)


def test_a_change_is_not_blamed_for_a_loss_that_main_has_lately_begun_to_show():
    history = table(main_rows(steady(), 18), rows(slipping(1), 18), rows(slipping(2), 19))
    assert compare(table(main_rows(steady(), 20)), table(rows(slipping(3, 4)))).outcome != "pass"
    verdict = compare(history, table(rows(slipping(3, 4))))
    assert verdict.outcome == "pass"
    assert any("newest or worst runs score below its mean" in note for note in verdict.notes)
    assert compare(history, table(rows(BROKEN))).outcome == "fail"


@pytest.mark.parametrize("works", [1, 0.9])
def test_a_merge_that_mends_a_few_scenarios_leaves_the_others_their_history(works):
    mended = steady(score=works)
    history = table(main_rows(mended | steady(3, score=0), 18), main_rows(mended, 2, 18))
    verdict = compare(history, table(rows(mended | {"s07": [0, 0, works]})))
    assert (verdict.regressed, verdict.scenarios[0].main_trials, verdict.notes) == (["s07"], 60, [])


def test_a_freak_run_is_left_out_and_named():
    history = table(main_rows(steady(), 6), rows(steady() | steady(12, score=0), 6), main_rows(steady(), 1, 7))
    verdict = compare(history, table(rows(BROKEN)))
    assert (verdict.outcome, verdict.scenarios[0].main_trials) == ("fail", 21)
    assert any("run6" in note for note in verdict.notes)


def test_a_merged_trade_off_starts_the_scenarios_history_again():
    context = Circumstances(history_since={"s07": day(50)})
    assert outcome_under(weigh(MAIN, table(rows(BROKEN)), Policy(), context), Policy()) == "pass"


def test_the_smallest_drop_that_matters_lets_smaller_ones_pass():
    rng = np.random.default_rng(1)

    def scored(mean):
        return {name: rng.normal(mean, 0.03, 3) for name in steady(40)}

    history, candidate = table(*(rows(scored(0.8), run) for run in range(10))), table(rows(scored(0.76)))
    outcomes = [compare(history, candidate, Policy(min_drops={"correct": drop})).outcome for drop in (0, 0.01, 0.05)]
    assert outcomes == ["fail", "fail", "pass"]


def test_the_grey_zone_moves_stops_between_review_and_fail():
    slipped = table(rows(steady() | {"s07": [1, 0, 0]}))
    assert [compare(MAIN, slipped, Policy(grey_zone=width)).outcome for width in (0, 1)] == ["fail", "review"]
    assert compare(MAIN, slipped, Policy(false_stops=0.0005)).outcome == "pass"


def test_churn_forgives_many_small_moves_and_still_stops_a_break():
    history = table(main_rows(steady(100), runs=20))
    moved = steady(100) | {f"s{number:02}": [1, 1, 0] for number in range(20, 30)}
    tolerant = Policy(churn=0.1)
    assert compare(history, table(rows(moved))).outcome == "fail"
    assert compare(history, table(rows(moved)), tolerant).outcome == "pass"
    verdict = compare(history, table(rows(moved | {"s07": [0, 0, 0]})), Policy(churn=0.06))
    assert (verdict.outcome != "pass", verdict.regressed[0]) == (True, "s07")


def test_reliability_is_the_chance_of_passing_every_trial():
    history = table(main_rows({"a": [1, 1, 1], "b": [1, 1, 0]}, runs=2))
    verdict = compare(history, table(rows({"a": [1, 1, 1, 0], "b": [1]})))
    [change] = verdict.evaluators
    # b: 4 of 6 on main gives C(4,3)/C(6,3) = 0.2. Its one pass now leaves two trials at main's 3/5 * 2/4.
    assert (verdict.reliability_k, change.main_reliability) == (3, pytest.approx((1 + 0.2) / 2))
    assert change.candidate_reliability == pytest.approx((0.25 + 0.3) / 2)


def test_many_trials_of_one_scenario_are_handled():
    history = table(main_rows({"a": [1] * 900 + [0] * 100}, runs=3))
    assert compare(history, table(rows({"a": [1] * 890 + [0] * 110}))).outcome == "pass"
    assert compare(history, table(rows({"a": [1] * 400 + [0] * 600}))).outcome == "fail"


@pytest.mark.parametrize(
    ("candidate", "cause"),
    [
        (table(rows({"a": [70]})), "Row 1 of the candidate table has the score 70"),
        (table(rows({"a": [1]})).drop_columns("evaluator"), "The candidate table has no column evaluator"),
        (table(rows({"a": [1], None: [1]})), "Row 2 of the candidate table has no scenario_id"),
        (table([row | {"score": "good"} for row in rows({"a": [1]})]), "column score"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(candidate, cause):
    with pytest.raises(RegateError, match=cause):
        compare(MAIN, candidate)


def test_a_pass_names_a_check_that_main_always_fails():
    scores = {f"s{number}": [1] * 3 for number in range(6)} | {"outdated": [0] * 3}
    verdict = compare(table(main_rows(scores, 4)), table(rows(scores)))
    assert verdict.outcome == "pass"
    assert verdict.notes == ["Failing on correct here as on main, so no change can make it worse: outdated."]
