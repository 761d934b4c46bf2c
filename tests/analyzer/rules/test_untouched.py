"""Scenarios that playback found untouched, in the pure core."""

import numpy as np
import pytest

from regate.analyzer import Policy
from regate.analyzer.rules.decide import decide
from regate.analyzer.rules.evidence import Circumstances, weigh
from tests.analyzer.rules.tables import main_rows, planned, rows, steady, table
from tests.benchmarks.playback import simulated_change

SUITE = steady(20)
MAIN = main_rows(SUITE, runs=4)


def verdict(live, untouched, main=MAIN, policy=Policy(), rounds_done=1, suspects=None, suite=SUITE, **columns):  # noqa: B008
    context = Circumstances(untouched=frozenset(untouched), rounds_done=rounds_done, suspects=suspects or {})
    return decide(weigh(table(main), planned(live, suite, **columns), policy, context), policy)


def but(*names):
    return SUITE.keys() - set(names)


def test_they_are_no_gap_need_no_trial_and_cannot_be_blamed():
    found = verdict({"s03": [0, 0]}, SUITE, severity={"s00": "critical"})
    assert (found.outcome, found.next_trials, found.regressed) == ("pass", {}, [])
    assert verdict({"s03": [1]}, but("s04")).outcome == "unscored"


def test_a_touched_scenario_is_compared_and_gets_more_trials():
    everything, few = (verdict({}, untouched, rounds_done=0).next_trials for untouched in ((), but("s01", "s02")))
    assert few.keys() == {"s01", "s02"}
    assert few["s01"] > everything["s01"]
    found = verdict({"s01": [0] * 5, "s02": [1] * 5}, but("s01", "s02"))
    assert (found.outcome, found.regressed) == ("fail", ["s01"])


def test_mains_newest_scores_count_towards_a_floor():
    main = [*MAIN, *rows(SUITE | {f"s1{n}": [0, 0, 0] for n in range(4)}, run=5)]
    assert verdict({"s01": [1] * 3}, but("s01"), main, Policy(floors={"correct": 0.8})).outcome == "pass"
    found = verdict({"s01": [1] * 3}, but("s01"), main, Policy(floors={"correct": 0.9}))
    assert [(each.rule, each.scenarios) for each in found.findings] == [("floor", ())]


@pytest.mark.parametrize(
    "on_main", [{"veto": {"s05": True}}, {"status": {"s05": "unscored"}}, {"fingerprint": {"s05": "older"}}]
)
def test_main_cannot_stand_in_with_a_veto_a_lost_score_or_another_measure(on_main):
    main = [*MAIN, *rows(SUITE, run=5, **on_main)]
    found = verdict({"s00": [1]}, SUITE, main, rounds_done=0, fingerprint="now")
    assert found.outcome != "pass"
    assert "s05" in found.next_trials


@pytest.mark.parametrize("how", [{"veto": True}, {"status": "agent_failed"}, {"status": "unscored"}])
def test_a_live_trial_that_goes_wrong_makes_its_scenario_count(how):
    assert verdict({"s00": [0, 0, 0]}, SUITE, **{name: {"s00": value} for name, value in how.items()}).outcome != "pass"


def test_a_blamed_scenario_needs_live_trials_to_be_cleared():
    found = verdict({"s00": [1]}, SUITE, suspects={"s05": 6})
    assert (found.outcome, list(found.next_trials)) == ("unscored", ["s05"])
    assert found.next_trials["s05"] >= 6


def test_a_weakened_suite_is_still_seen():
    main = main_rows(SUITE, severity={"s07": "critical"})
    found = verdict({"s00": [1]}, SUITE, main, suite=but("s19"))
    assert {(each.outcome, each.scenarios) for each in found.findings} == {("review", ("s19",)), ("review", ("s07",))}


def test_touching_only_what_fails_on_main_too_is_no_crash():
    main = main_rows(SUITE | {"s05": [0, 0, 0]})
    assert verdict({"s05": [0] * 6}, but("s05"), main).outcome == "pass"


def test_error_rates_where_a_tenth_is_touched():
    harmless, harmful = (np.array([simulated_change(seed, 10, harm) for seed in range(12)]) for harm in (False, True))
    assert harmless[:, 0].sum() <= 2
    assert harmless[:, 1].mean() < 85
    assert harmful[:, 0].sum() >= 9
