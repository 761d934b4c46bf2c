"""A new or edited measure scores main's stored trials, so that the change is still compared."""

import json

import pytest

from regate.warehouse import Series, Warehouse
from tests.analyzer.gate.driving import analyzer, collector, commit, gate
from tests.analyzer.gate.shop import NAMES, behave, branch, open_shop, write_suite

PARROT = {"required_concepts": ["right", "polly"]}


def judgings():
    return list(Warehouse(".regate").runs(Series(suite="shop"), "judging"))


def test_a_new_evaluator_stops_what_it_finds_worse_than_main():
    open_shop(3)
    branch()
    write_suite(evaluators=["manners"])
    behave(c="right, but rude")
    report = gate("--collect")
    assert (report["outcome"], report["regressed"], len(judgings())) == ("fail", ["c"], 3)
    assert "Now:    fail" in analyzer("reproduce", report["verdict_id"]).output


def test_an_evaluator_that_ends_its_process_on_one_of_mains_trials_still_scores_the_others():
    open_shop(0)
    behave(a="right, judge exits")
    collector("run")
    branch()
    write_suite(evaluators=["manners"])
    behave()
    gate("--collect")
    [judging] = judgings()
    scores = [(trial.scenario_id, trial.scores[0].score) for trial in Warehouse(".regate").read_trials(judging)]
    assert scores == [(name, None if name == "a" else 1) for name in NAMES for _ in range(3)]


@pytest.mark.parametrize(
    ("edit", "told"), [(PARROT, "100% as it was, and 50% as it is now"), ({"prompt": "a again"}, "without history")]
)
def test_an_edit_goes_to_review_with_what_it_does_to_main(edit, told):
    open_shop(3)
    branch()
    write_suite(a=edit)
    report = gate("--collect")
    assert (report["outcome"], report["regressed"]) == ("review", [])
    assert told in report["reasons"][0]


def test_main_is_scored_again_once_and_keeps_its_history_after_the_merge():
    open_shop(3)
    write_suite(a=PARROT)
    commit("stricter")
    collector("run")
    for name in ("one", "two"):
        branch(name)
        report = json.loads(analyzer("gate", "--collect", "--json").stdout)
        assert (report["outcome"], len(judgings())) == ("pass", 3)
    behave(a="wrong")
    [change] = gate("--collect")["scenarios"]
    assert (change["scenario_id"], change["main_trials"]) == ("a", 12)
