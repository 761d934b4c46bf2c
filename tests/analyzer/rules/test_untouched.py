"""Scenarios that playback found untouched, in the pure core."""

import numpy as np
import pytest

from regate.analyzer import Policy
from regate.analyzer.rules.decide import decide
from regate.analyzer.rules.evidence import Circumstances, weigh
from tests.analyzer.rules.tables import main_rows, rows, steady, table

SUITE = steady(20)
MAIN = main_rows(SUITE, runs=4)


def verdict(live, untouched, main=MAIN, policy=Policy(), rounds_done=1, suspects=None, suite=SUITE, **columns):  # noqa: B008
    """As in a pool, a scenario without trials has one row that says it was planned."""
    idle = rows({name: [None] for name in suite if name not in live}, **columns | {"status": "unscored"})
    candidate = table(rows(live, **columns), [row | {"trial": -1} for row in idle])
    context = Circumstances(untouched=frozenset(untouched), rounds_done=rounds_done, suspects=suspects or {})
    return decide(weigh(table(main), candidate, policy, context), policy)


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


def simulated_change(seed, harm, size=100, touched=10):
    """Whether a change to a tenth of a suite is stopped, and its trials. `harm` is taken off one scenario's rate."""
    random = np.random.default_rng(seed)
    rates = dict(
        zip(steady(size), np.where(random.random(size) < 0.7, 0.99, random.uniform(0.6, 0.95, size)), strict=True)
    )
    rates["s00"] = 0.99
    main = [row for run in range(8) for row in rows({n: random.random(3) < p for n, p in rates.items()}, run)]
    rates["s00"] -= harm
    live, untouched = {}, list(rates)[touched:]
    for rounds_done in range(Policy().rounds + 1):
        found = verdict(live, untouched, main, rounds_done=rounds_done, suite=rates)
        if not found.next_trials:
            break
        for name, trials in found.next_trials.items():
            live[name] = [*live.get(name, []), *(random.random(trials) < rates[name])]
    return found.outcome != "pass", sum(map(len, live.values()))


def test_error_rates_where_a_tenth_is_touched():
    harmless, harmful = (np.array([simulated_change(seed, harm) for seed in range(12)]) for harm in (0, 0.49))
    assert harmless[:, 0].sum() <= 2
    assert harmless[:, 1].mean() < 100
    assert harmful[:, 0].sum() >= 10
