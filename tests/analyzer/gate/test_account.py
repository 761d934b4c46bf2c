"""A stopped change's losses and gains, in full."""

from pathlib import Path

import numpy as np
import pytest

from regate.analyzer import Policy, compare
from regate.analyzer.rules.decide import outcome_under
from regate.analyzer.rules.evidence import weigh
from regate.analyzer.stats.intervals import rate_changes
from regate.analyzer.stats.moves import clear_moves
from regate.warehouse.records import RunInfo, Score, Trial
from regate.warehouse.runs.tables import trials_table
from regate.warehouse.store import Warehouse
from tests.analyzer.gate import shop
from tests.analyzer.gate.driving import analyzer, collector, commit, gate, import_main, import_run, steady
from tests.analyzer.rules.tables import day, main_rows, rows, table


def passing(count, out_of):
    return [1] * count + [0] * (out_of - count)


@pytest.mark.parametrize(("fixed", "outcome"), [(15, "review"), (11, "fail"), (7, "fail")])
def test_a_change_that_clearly_gained_as_much_as_it_lost_is_a_trade_off(fixed, outcome):
    history = table(main_rows(steady(12, trials=5) | {"s01": passing(2, 5)}, 12))
    candidate = table(rows(steady(12) | {"s00": passing(7, 16), "s01": passing(fixed, 16)}))
    verdict = compare(history, candidate)
    assert verdict.outcome == outcome == outcome_under(weigh(history, candidate, Policy()), Policy())
    assert [change.scenario_id for change in verdict.account.lost] == ["s00"]
    assert ("s01 gained about as much" in verdict.reasons[0]) == (outcome == "review")


def test_a_gain_on_another_evaluator_makes_up_for_nothing():
    history = table(main_rows(steady()), main_rows(steady() | {"s01": [0] * 3}, evaluator="tone"))
    verdict = compare(history, table(rows(steady(trials=6) | {"s00": [0] * 6}), rows(steady(trials=6), 99, "tone")))
    assert (verdict.outcome, [change.scenario_id for change in verdict.account.gained]) == ("fail", ["s01"])


@pytest.mark.parametrize(("scenarios", "trials"), [(10, 16), (100, 3), (100, 8)])
def test_unchanged_scenarios_are_seldom_listed(scenarios, trials):
    rng, listed = np.random.default_rng(1), np.zeros(2)
    for _ in range(300):
        rates, ones = rng.uniform(0.1, 1, (scenarios, 1)), np.ones((scenarios, 1))
        main, now = rng.binomial(30, rates) / 30, rng.binomial(trials, rates) / trials
        moves = clear_moves(rate_changes(main, now, 30 * ones, trials * ones))
        listed += moves.lost.any(), moves.gained.any()
    assert (listed / 300 < 0.08).all()


def test_collecting_finds_every_loss_and_gain_and_a_trade_off_covers_them():
    names = tuple("abcdefghij")
    shop.open_shop(runs=0, names=names)
    shop.behave(c="wrong")
    for number in range(3):
        collector("run", "--run-id", f"main{number}", "--trials", 6)
    shop.branch()
    shop.behave(a="wrong", b="wrong")
    report = gate("--collect")
    account = report["account"]
    assert report["outcome"] == "fail"
    assert [[c["scenario_id"] for c in account[side]] for side in ("lost", "gained")] == [["a", "b"], ["c"]]
    assert not account["unsettled"]
    assert "Clearly gained: c +100" in analyzer("gate").stdout

    commit("mend-b")
    shop.behave(a="wrong")
    assert gate("--collect")["outcome"] == "review"


def test_trials_for_the_account_do_not_lift_the_stop():
    import_main(steady(8), runs=10)
    scores = steady(8) | {"s00": [0, 0, 0] + [1] * 200}
    trials = [
        Trial(scenario_id=name, trial=number, scores=(Score(evaluator="score", score=score),))
        for name, each in scores.items()
        for number, score in enumerate(each)
    ]
    for run_id, stopped_after in (("plain", {}), ("stopped", dict.fromkeys(scores, 3))):
        info = RunInfo(run_id=run_id, role="candidate", started_at=day(999), stopped_after=stopped_after)
        Warehouse(".regate").store_run(info, trials_table(trials, info))
    assert [gate("--run", run_id)["outcome"] for run_id in ("plain", "stopped")] == ["pass", "fail"]


def test_new_scenarios_are_shown_with_their_scores():
    import_main(steady(6))
    import_run("more", steady(6) | {"easy": [1, 1, 1], "hard": [0, 0, 0]})
    assert analyzer("gate", "--run", "more", "--markdown", "report.md").exit_code == 0
    assert "hard (0% of 3 trials) and easy (100% of 3 trials)" in Path("report.md").read_text("utf-8")
