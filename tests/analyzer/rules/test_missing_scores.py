"""What is missing is not assumed to be fine."""

from math import comb

import numpy as np
import pytest

from regate.analyzer import Policy, compare
from regate.analyzer.rules.decide import decide
from regate.analyzer.rules.evidence import Circumstances, weigh
from regate.analyzer.stats.distributions import binomial_tail
from tests.analyzer.rules.tables import main_rows, rows, steady, table

MAIN = table(main_rows(steady()))
ONE_LOST = steady() | {"s07": [1, None, 1]}


@pytest.mark.parametrize(("count", "trials", "rate"), [(1, 3, 0.01), (3, 3, 0.2), (12, 75, 0.02), (40, 90, 0.4)])
def test_the_binomial_tail(count, trials, rate):
    exact = sum(comb(trials, k) * rate**k * (1 - rate) ** (trials - k) for k in range(count, trials + 1))
    assert binomial_tail(count, trials, rate) == pytest.approx(exact)


@pytest.mark.parametrize(("outage", "outcome"), [(True, "pass"), (False, "unscored"), (None, "unscored")])
def test_a_second_run_makes_up_for_an_outage_and_for_nothing_else(outage, outcome):
    first = rows(steady() | steady(8, score=None), 98, outage=outage)
    verdict = compare(MAIN, table(first, rows(steady())))
    assert (verdict.outcome, bool(verdict.next_trials and not outage)) == (outcome, False)
    [change] = verdict.evaluators
    assert (change.scored, change.planned, change.lost, change.outages) == (96, 120, 24, 24 * bool(outage))


def test_a_scenario_that_loses_what_main_does_not_is_unscored():
    losing = steady() | {"s07": [None, 1, None]}
    verdict = compare(MAIN, table(rows(losing)))
    assert (verdict.outcome, verdict.findings[0].scenarios, verdict.next_trials) == ("unscored", ("s07",), {})
    assert compare(table(main_rows(losing)), table(rows(losing))).outcome == "pass"
    assert compare(table(main_rows(steady()), rows(losing, 8)), table(rows(losing))).outcome == "pass"
    assert compare(table(main_rows(losing, outage=True)), table(rows(losing))).outcome == "unscored"


def test_one_lost_score_gets_a_closer_look_and_stops_nothing():
    verdict = compare(MAIN, table(rows(ONE_LOST)))
    assert (verdict.outcome, verdict.next_trials["s07"]) == ("pass", 5)
    assert "s07" not in compare(MAIN, table(rows(ONE_LOST | {"s07": [None] + [1] * 7}))).next_trials


def test_losses_all_over_the_suite_add_up():
    def outcome(count):
        return compare(MAIN, table(rows(steady() | {name: [1, 1, None] for name in steady(count)}))).outcome

    assert (outcome(2), outcome(8)) == ("pass", "unscored")


@pytest.mark.parametrize("rate", [0.01, 0.08])
def test_losses_at_mains_own_rate_seldom_stop_a_change(rate):
    rng = np.random.default_rng(0)

    def run(number):
        return rows({name: np.where(rng.random(4) < rate, None, 1) for name in steady(30)}, number)

    main = table(*map(run, range(10)))
    assert sum(compare(main, table(run(99))).outcome != "pass" for _ in range(60)) <= 2


def test_a_critical_scenario_needs_all_its_trials():
    def verdict(*parts):
        marked = [row | {"severity": "critical" if row["scenario_id"] == "s07" else None} for p in parts for row in p]
        return compare(MAIN, table(marked))

    waiting = verdict(rows(ONE_LOST, outage=True))
    assert (waiting.outcome, waiting.next_trials["s07"]) == ("unscored", 1)
    assert verdict(rows(ONE_LOST, outage=True), rows({"s07": [1]}, 100)).outcome == "pass"
    assert verdict(rows(ONE_LOST | {"s07": [1, None, 1, 1]}, outage=True)).outcome == "pass"
    assert verdict(rows(steady(trials=10) | {"s07": [None] + [1] * 9}, outage=True)).outcome == "unscored"
    lost = verdict(rows(ONE_LOST), rows(steady(), 100))
    assert (lost.outcome, lost.next_trials) == ("unscored", {})


@pytest.mark.parametrize(("outage", "outcome"), [(True, "pass"), (False, "unscored")])
@pytest.mark.parametrize("guard", ["forbidden_tools", "own_guard"])
def test_a_guard_passes_only_on_a_complete_record_whatever_main_loses(guard, outage, outcome):
    vetoed = rows({"s00": [0]}, 0, guard, veto=True) if guard == "own_guard" else []
    main = table(vetoed, main_rows(ONE_LOST, first=1, evaluator=guard))
    assert compare(main, table(rows(ONE_LOST, evaluator=guard, outage=outage))).outcome == outcome


def test_a_scenario_that_never_ran_is_owed_and_not_lost():
    placeholder = [row | {"trial": -1} for row in rows({"s19": [None]}, severity="critical")]
    verdict = compare(MAIN, table(rows(steady(19)), placeholder))
    assert (verdict.outcome, verdict.next_trials["s19"] >= 3, verdict.evaluators[0].lost) == ("unscored", True, 0)


def test_what_only_one_side_has_a_score_for_is_not_left_out():
    both = table(main_rows(steady()), main_rows(steady(), evaluator="tone"))
    idle = table(rows(steady()), rows(steady(), evaluator="tone", status="not_applicable"))
    assert compare(both, idle).outcome == "unscored"
    lost_on_main = table(main_rows(steady()), main_rows(steady(score=None), evaluator="tone"))
    assert compare(lost_on_main, table(rows(steady()), rows(steady(score=0), evaluator="tone"))).outcome == "unscored"


def test_a_suspect_passes_only_after_enough_trials_whatever_the_limits():
    policy = Policy(mean_trials=1, most_trials=10)

    def verdict(scores, **columns):
        context = Circumstances(suspects=dict.fromkeys(("s07", "new", "gone"), 10), rounds_done=policy.rounds)
        return decide(weigh(MAIN, table(rows(steady() | {"new": [1]} | scores, **columns)), policy, context), policy)

    waiting = verdict({})
    assert (waiting.outcome, waiting.next_trials) == ("unscored", {"s07": 7})
    assert "earlier verdict on this change blamed s07." in waiting.reasons[0]
    assert verdict({"s07": [1] * 9 + [None]}, outage=True).next_trials == {"s07": 1}
    assert verdict({"s07": [1] * 10}).outcome == "pass"
    broken = verdict({"s07": [0] * 3})
    assert (broken.outcome, len(broken.findings), broken.next_trials) == ("fail", 1, {})
