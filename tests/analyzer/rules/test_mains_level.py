"""Main's bar falls only when main's agent got worse."""

import numpy as np
import pytest

from regate.analyzer import Policy, compare
from regate.analyzer.rules.decide import decide
from regate.analyzer.rules.evidence import Circumstances, weigh
from regate.analyzer.rules.rows import code_tables
from tests.analyzer.rules.tables import main_rows, rows, steady, table

GOOD, BROKEN = steady(), steady() | {"s07": [0, 0, 0]}


def history(*runs):
    return table(*(rows(scores, run) for run, scores in enumerate(runs)))


def crashed(count, run=99, evaluator="correct"):
    return rows(GOOD, run, evaluator, status=dict.fromkeys(steady(count), "agent_failed"))


def test_a_run_mostly_crashed_from_over_half_of_its_trials():
    def mostly_crashed(run):
        return code_tables(run, run, {}).candidate.mostly_crashed()

    assert [mostly_crashed(table(crashed(count))) for count in (0, 10, 11)] == [False, False, True]
    many_checks = [row for name in "abc" for row in rows(steady(5), evaluator=name, status="agent_failed")]
    assert not mostly_crashed(table(crashed(5), many_checks))


@pytest.mark.parametrize("nights", [1, 2, 12])
@pytest.mark.parametrize("night", [lambda run: crashed(12, run), lambda run: rows(steady(score=0) | steady(1), run)])
def test_crashed_runs_of_main_are_left_out_and_named(nights, night):
    main = table(main_rows(GOOD), *(night(8 + run) for run in range(nights)))
    verdict = compare(main, table(rows(BROKEN)))
    assert (verdict.outcome, verdict.regressed, verdict.scenarios[0].main_trials) == ("fail", ["s07"], 24)
    assert "run8" in verdict.notes[0] or nights > 5
    assert "against 8 runs" in compare(main, table(rows(GOOD))).reasons[0]


def test_crashed_runs_alone_are_no_baseline():
    verdict = compare(table(crashed(20, 0)), table(rows(GOOD)))
    assert (verdict.outcome, "crashed in every run of main" in verdict.reasons[0]) == ("unscored", True)


@pytest.mark.parametrize("scores", [crashed(11), rows(steady(score=0))])
def test_an_agent_that_does_nothing_never_passes(scores):
    first = weigh(table(scores).slice(0, 0), table(scores), Policy(), Circumstances(first_on_main=True))
    assert decide(first, Policy()).outcome == "unscored"
    assert compare(table(main_rows(steady(score=0))), table(scores)).outcome == "unscored"


@pytest.mark.parametrize("before", [1, 3, 20])
@pytest.mark.parametrize("dip", [1, 2, 4, 9])
@pytest.mark.parametrize("since", [1, 2])
def test_after_a_revert_the_earlier_level_counts_again(before, dip, since):
    main = history(*[GOOD] * before, *[BROKEN] * dip, *[GOOD] * since)
    verdict = compare(main, table(rows(BROKEN)))
    assert (verdict.outcome, verdict.scenarios[0].main_trials) == ("fail", 3 * (before + since))
    assert compare(main, table(rows(GOOD))).outcome == "pass"


def test_so_it_does_after_a_second_revert_but_not_while_main_is_broken_again():
    runs = [*[GOOD] * 10, BROKEN, BROKEN, GOOD, GOOD, BROKEN, BROKEN]
    assert compare(history(*runs), table(rows(BROKEN))).outcome == "pass"
    assert compare(history(*runs, GOOD), table(rows(BROKEN))).outcome == "fail"


@pytest.mark.parametrize("dip", [1, 2, 4])
@pytest.mark.parametrize("since", [1, 2])
@pytest.mark.parametrize("graded", [False, True])
def test_a_dip_of_the_whole_suite_does_not_lower_the_bar(dip, since, graded):
    rng = np.random.default_rng([dip, since])

    def run(level):
        draw = (lambda: rng.normal(level, 0.03, 3).clip(0, 1)) if graded else (lambda: rng.random(3) < level)
        return {name: draw() for name in steady(40)}

    main = history(*map(run, [0.92] * 12 + [0.65] * dip + [0.92] * since))
    assert compare(main, table(rows(run(0.65)))).outcome == "fail"
    assert compare(main, table(rows(run(0.92)))).evaluators[0].main == pytest.approx(0.92, abs=0.02)


def test_a_graded_scenario_gets_its_level_back():
    rng = np.random.default_rng(0)

    def run(level):
        return {name: rng.normal(level if name == "s07" else 0.85, 0.03, 3) for name in GOOD}

    verdict = compare(history(*map(run, [0.85] * 10 + [0.5] * 3 + [0.85])), table(rows(run(0.5))))
    assert (verdict.outcome, verdict.regressed, verdict.scenarios[0].main_trials) == ("fail", ["s07"], 33)


def test_one_lucky_run_of_a_scenario_that_turned_flaky_is_no_revert():
    flaky = [GOOD | {"s07": trials} for trials in ([1, 0, 0], [0, 1, 1], [0, 1, 0], [1, 0, 1], [1, 1, 1])]
    assert compare(history(*[GOOD] * 15, *flaky), table(rows(flaky[0]))).outcome == "pass"
