"""The plan of further trials."""

from dataclasses import replace

import numpy as np
import pytest

from regate.analyzer import Policy, compare
from regate.analyzer.rules.decide import decide
from regate.analyzer.rules.evidence import Circumstances, weigh
from regate.analyzer.rules.policy import Quarantine
from regate.analyzer.stats.decision import Thresholds, weigh_up
from tests.analyzer.rules.tables import day, main_rows, rows, steady, table
from tests.benchmarks import simulation_teams as teams
from tests.benchmarks.simulation import adaptive_verdict

SUITE = steady(40) | {"hopeless": [0, 0, 0], "flaky": [1, 0, 1]}
MAIN = table(main_rows(SUITE, severity={"s00": "critical"}))
NOTHING = MAIN.slice(0, 0)


def plan(scores, rounds_done=0, policy=Policy(), **columns):  # noqa: B008
    candidate = table(rows(scores, severity={"s00": "critical"}, **columns))
    return decide(weigh(MAIN, candidate, policy, Circumstances(rounds_done=rounds_done)), policy).next_trials


def once(**others):
    return {name: trials[:1] for name, trials in SUITE.items()} | {"s00": [1, 1, 1]} | others


def test_the_opening_plan_tries_everything_and_a_critical_scenario_in_full():
    opening = compare(MAIN, NOTHING, Policy(full_trials=5)).next_trials
    assert opening.keys() == SUITE.keys()
    assert (opening["s00"], opening["hopeless"]) == (5, 1)
    assert opening["s01"] < 5


def test_further_trials_go_to_the_suspect():
    more = plan(once(s07=[0]), rounds_done=1)
    assert more["s07"] == max(more.values()) > more.get("s08", 0)
    assert "hopeless" not in more


def test_a_settled_verdict_asks_for_nothing():
    assert plan({name: trials * 3 for name, trials in SUITE.items()}) == {}
    assert plan(once(s07=[0, 0, 0, 0], s08=[None])) == {}
    assert plan(once(s07=[0]), rounds_done=6) == {}


def test_fewer_rounds_front_load_the_plan_within_the_limit_on_trials():
    totals = [sum(compare(MAIN, NOTHING, Policy(rounds=rounds)).next_trials.values()) for rounds in (6, 2, 1)]
    assert totals[0] < totals[1] < totals[2] <= 6 * len(SUITE)
    assert sum(compare(MAIN, NOTHING, Policy(rounds=1, mean_trials=2)).next_trials.values()) <= 2 * len(SUITE)


def test_a_lost_trial_is_tried_again_but_an_outage_is_not_fed():
    assert plan(once(s07=[None]), rounds_done=1)["s07"] >= 1
    assert plan(once(s07=[None] * 5)) == {}
    assert plan({name: [None] for name in SUITE}, rounds_done=1) == {}


def test_a_floor_in_doubt_gets_the_full_number_of_trials():
    more = plan(once(), rounds_done=1, policy=Policy(floors={"correct": 0.99}))
    assert more["hopeless"] == 2
    assert "hopeless" not in plan(once(), rounds_done=1, policy=Policy(floors={"correct": 0.5}))


@pytest.mark.parametrize("scoring", teams.SCORINGS)
def test_following_the_plan_finds_a_broken_scenario_within_the_limits(scoring):
    team = teams.new_team(np.random.default_rng(3), scoring=scoring, change=teams.one_broken)
    verdict, spent, rounds = adaptive_verdict(team, Policy(mean_trials=4, most_trials=8))
    assert (verdict.outcome, verdict.next_trials) == ("fail", {})
    assert verdict.regressed[0] == f"case-{min(team.culprits):05}"
    assert (spent.mean() <= 4, spent.min() >= 1, spent.max() <= 8, rounds <= 4) == (True,) * 4


def test_a_tight_limit_is_used_up_even_when_all_scenarios_look_alike():
    history, policy = table(main_rows(steady(8))), Policy(mean_trials=2)
    assert compare(history, table(rows(steady(8, trials=1))), policy).next_trials == dict.fromkeys(steady(8), 1)


def test_a_quarantined_scenario_gets_the_full_number_of_trials_and_no_more():
    policy = Policy(quarantines=(Quarantine(scenario_id="flaky", reason="flaky", author="ann", until=day(200).date()),))
    assert plan(once(), rounds_done=1, policy=policy)["flaky"] == 2
    assert "flaky" not in plan(once(flaky=[1, 0, 1]), rounds_done=1, policy=policy)


def test_only_a_second_look_counts_as_a_follow_up():
    def followed_up(scores, rounds_done=0):
        return weigh(MAIN, table(rows(scores)), Policy(), Circumstances(rounds_done=rounds_done)).statistics.followed_up

    chased = once(s07=[0, 1, 1, 1, 1])
    assert (followed_up(chased), followed_up(chased, 2), followed_up(chased, 1)) == (True, True, False)
    assert not followed_up(SUITE | {"s07": [1, None, None], "s08": [1, 1, None]})


def test_a_second_look_may_use_more_of_the_budget_unless_harmless_changes_churn():
    evidence = weigh(MAIN, table(rows(once(s07=[0, 1, 1, 1, 1]))), Policy()).statistics
    total = weigh_up(evidence, Thresholds()).total
    unusual = replace(evidence, factors=evidence.factors - total, simulations=np.repeat([-9.0, 9.0], [945, 55]))
    assert weigh_up(unusual, Thresholds()).stops
    assert not weigh_up(unusual, Thresholds(churn=1e-6)).stops
    assert not weigh_up(replace(unusual, followed_up=False), Thresholds()).stops
