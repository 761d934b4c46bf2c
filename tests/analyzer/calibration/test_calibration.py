"""The backtest and calibration, on simulated teams."""

import json
import shutil
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import betainc

from regate.analyzer import Policy
from regate.analyzer.calibration.backtest import backtest, errors_of
from regate.analyzer.calibration.calibrate import calibrate
from regate.analyzer.calibration.fitting import Harmless, Sample
from regate.analyzer.calibration.replay import PastRun, Replay
from regate.analyzer.calibration.tolerances import CHURNS, try_tolerances
from regate.analyzer.policy.versions import save_policy
from regate.analyzer.rules.decide import decide, regresses
from regate.analyzer.rules.evidence import Circumstances, weigh
from regate.analyzer.rules.rows import LastCoding
from regate.analyzer.stats.evidence import LastFit
from regate.analyzer.stats.intervals import rate
from regate.warehouse.records import Code, RunInfo, Series
from regate.warehouse.store import Warehouse
from tests.analyzer.gate.driving import commit, gate, import_main, import_run, steady
from tests.analyzer.reviews.test_approvals import BROKEN, done
from tests.benchmarks.calibration_teams import SERIES, START, Team, usual_agent
from tests.benchmarks.simulation_teams import five_point_judge, panel, pass_fail


def new_team(warehouse, churn, seed=3, trials=8, **traits):
    rng = np.random.default_rng(seed)
    team = Team(rng, usual_agent(rng, 50), churn, trials=trials, main_runs=12, **traits)
    team.store_main(warehouse)
    return team


@pytest.fixture(scope="module")
def churning(tmp_path_factory):
    warehouse = Warehouse(tmp_path_factory.mktemp("churning"))
    team = new_team(warehouse, 0.07)
    assert team.work(warehouse, 40) == 40
    return team, warehouse


@pytest.fixture
def own_copy(churning):
    shutil.copytree(churning[1].location, ".regate")
    return Warehouse(".regate")


def past(outcome, label=None, unchanged=False):
    return PastRun("run", "verdict", START, "candidate", None, outcome, label, unchanged)


def test_the_policy_that_gave_the_verdicts_flips_none_and_a_tolerant_one_only_frees(churning):
    replay = Replay(churning[1], SERIES)
    assert backtest(replay, Policy()).flips == []
    assert {run.outcome for run, _ in replay.runs(Policy())} == {"pass", "review", "fail"}
    tolerant = backtest(replay, Policy(churn=0.1))
    assert {(each.run.outcome, each.outcome) for each in tolerant.flips} <= {
        ("fail", "review"),
        ("fail", "pass"),
        ("review", "pass"),
    }
    assert tolerant.false_stops.high < backtest(replay, Policy()).false_stops.low


def test_a_run_sees_only_what_came_before_it():
    import_main(steady())
    import_run("early", BROKEN)
    import_main(BROKEN, runs=12, prefix="broken")
    import_run("late", BROKEN)
    for policy in (Policy(), Policy(baseline_runs=3)):
        outcomes = {
            each.run.run_id: each.outcome for each in backtest(Replay(Warehouse(".regate"), Series()), policy).runs
        }
        assert [outcomes[name] for name in ("main0", "early", "broken0", "late")] == ["pass", "fail", "fail", "pass"]


def test_pooled_runs_count_once_and_a_refresh_takes_in_their_review():
    import_main(steady(), "--commit", commit("first"))
    change = commit("work")
    for name in ("one", "two"):
        import_run(name, BROKEN, "--commit", change)
        gate()
    replay = Replay(Warehouse(".regate"), Series())
    before = backtest(replay, Policy())
    assert (before.false_stops, before.unreviewed_stops, before.unchanged_stops.out_of) == (None, 1, 4)
    done("approve", "one", "-m", "Fine")
    gate()
    replay.refresh()
    [changed] = [each.run for each in backtest(replay, Policy()).runs if each.run.role == "candidate"]
    assert (changed.run_id, changed.outcome, changed.label) == ("two", "fail", "false_alarm")


def test_a_reviewed_stop_stands_for_those_that_nobody_reviewed():
    runs = [past("review", "false_alarm")] * 3 + [past("review", "regression")] + [past("review")] * 12
    runs += [past("pass")] * 88 + [past("pass", "missed"), past("fail", "infrastructure"), past("unscored")]
    errors = errors_of(runs, np.array([run.outcome in ("review", "fail") for run in runs]))
    assert (errors.false_stops.estimate, errors.misses.estimate) == pytest.approx((12 / 100, 1 / 5))
    assert errors.false_stops.high > rate(np.arange(100) < 12).high


def test_an_unweighted_interval_is_wilsons():
    found = rate(np.arange(100) < 12)
    assert (found.low, found.high) == pytest.approx((0.0700, 0.1981), abs=1e-4)


@given(st.lists(st.tuples(st.booleans(), st.floats(0.1, 20)), min_size=1))
def test_an_interval_holds_its_estimate(sample):
    found = rate(*map(np.array, zip(*sample, strict=True)))
    assert 0 <= found.low <= found.estimate + 1e-9 <= found.high + 2e-9 <= 1 + 2e-9


def test_forty_reviews_tame_a_churning_team_and_keep_its_catches(churning):
    team, warehouse = churning
    found = calibrate(Replay(warehouse, SERIES))
    assert found.before.false_stops.low > 0.2 > found.after.false_stops.high
    assert team.stop_rate(team.harmless, found.policy, 100) <= 0.05
    assert team.stop_rate(team.broken, found.policy, 30) >= 0.9
    assert warehouse.policies(SERIES.suite) == []


def test_a_judge_with_churn_gets_the_smallest_drop_that_churn_causes_rather_than_more_churn():
    warehouse = Warehouse(".regate")
    team = new_team(warehouse, 0.12, trials=16, scoring=five_point_judge)
    team.work(warehouse, 30)
    policy = calibrate(Replay(warehouse, SERIES)).policy
    assert 0 < policy.min_drops["check-00000"] <= policy.churn / 4
    assert team.stop_rate(team.harmless, policy, 100) <= 0.07
    assert team.stop_rate(team.broken, policy, 40) >= 0.85


@pytest.mark.parametrize(("scoring", "drop"), [(five_point_judge, 0.03), (pass_fail, 0)])
def test_churn_brings_a_smallest_drop_for_a_graded_score_alone(scoring, drop):
    warehouse = Warehouse(".regate")
    team = new_team(warehouse, 0.12, scoring=scoring)
    for _ in range(4):
        team.open_pull_request(warehouse, team.agent.scaled(slice(None), 0.85))
    sample = Sample(Replay(warehouse, SERIES), Policy())
    sample.planted = []
    at_that_churn = range(CHURNS.index(0.12), len(sample.worth), len(CHURNS))
    best = sample.tolerances.policy(max(at_that_churn, key=sample.worth.__getitem__))
    assert best.min_drops.get("check-00000", 0) == drop


def test_a_planted_break_scores_as_the_judges_own_failures_do():
    warehouse = Warehouse(".regate")
    team = new_team(warehouse, 0, scoring=lambda rng, ok, polish: np.where(ok, 1, 0.25)[:, None])
    team.open_pull_request(warehouse, team.agent)
    replay = Replay(warehouse, SERIES)
    run, weighed = replay.runs(Policy())[0]
    planted = [seen.cell_means for seen in replay.planted([run.run_id], 3)]
    assert [means[means != weighed.evidence.cell_means].tolist() for means in planted] == [[0.25]] * 3


def test_the_tolerances_stop_just_what_their_policies_do(churning):
    runs = [weighed.evidence for _, weighed in Replay(churning[1], SERIES, 25).runs(Policy())]
    tried = try_tolerances(Policy(), runs)
    assert len(set(tried.levels.ravel())) > 5
    for place, stopped in enumerate(tried.stopped):
        assert stopped.tolist() == [regresses(run, tried.policy(place)) for run in runs]


@pytest.mark.parametrize(
    ("runs", "stops", "budget"), [(0, 0, 0.05), (10, 0, 0.05), (500, 24, 0.05), (500, 0, 0.002), (500, 370, 0.75)]
)
def test_the_chance_of_being_within_the_budget_is_a_beta_distributions(runs, stops, budget):
    found = Harmless(np.ones(runs)).within(np.arange(runs) < stops, budget)
    assert found == pytest.approx(betainc(stops + 1, runs - stops + 1, budget), abs=1e-3)


def test_nothing_changes_until_it_is_applied(own_copy):
    assert "churn: 0.0 ->" in done("calibrate", "--output", "proposal.yaml")
    assert "would flip" in done("backtest", "proposal.yaml")
    assert own_copy.policies(SERIES.suite) == []
    assert json.loads(done("calibrate", "--apply", "--json"))["saved_version"] == 1
    assert "No change is proposed" in done("calibrate", "--apply")


def test_a_policy_that_hides_too_much_is_tightened_and_a_floor_that_stops_harmless_changes_lowered(own_copy):
    save_policy(own_copy, SERIES.suite, Policy(churn=0.4, floors={"check-00000": 0.95}), "ada", "Too much")
    proposal = calibrate(Replay(own_copy, SERIES)).policy
    assert 0 < proposal.churn < 0.25
    assert 0.6 < proposal.floors["check-00000"] < 0.9


def test_thin_evidence_keeps_the_defaults_and_says_how_many_reviews_would_help():
    warehouse = Warehouse(".regate")
    new_team(warehouse, 0.07).work(warehouse, 6)
    found = calibrate(Replay(warehouse, SERIES))
    assert (found.policy, found.changes, found.more_reviews) == (Policy(), [], 9)
    assert "9 more reviews" in found.reasons[-1]


def test_a_team_that_the_defaults_suit_keeps_its_thresholds():
    warehouse = Warehouse(".regate")
    new_team(warehouse, 0).work(warehouse, 20)
    found = calibrate(Replay(warehouse, SERIES))
    assert (found.policy.churn, found.policy.min_drops, found.policy.false_stops) == (0, {}, 0.05)


def test_harmless_drops_of_the_whole_suite_get_a_smallest_drop():
    warehouse = Warehouse(".regate")
    team = new_team(
        warehouse, 0, scoring=lambda rng, ok, polish: (polish - 0.02 * rng.random(len(ok))).clip(0, 1)[:, None]
    )
    team.harmless = lambda: replace(team.agent, polish=team.agent.polish + team.rng.normal(0, 0.02))
    team.regressed = lambda: replace(team.agent, polish=team.agent.polish - 0.2)
    team.work(warehouse, 40)
    policy = calibrate(Replay(warehouse, SERIES)).policy
    assert team.stop_rate(team.harmless, Policy(), 50) > 0.2
    assert team.stop_rate(team.harmless, policy, 100) <= 0.05
    assert team.stop_rate(team.regressed, policy, 10) == 1


def test_repeated_runs_of_unchanged_code_need_no_review():
    warehouse = Warehouse(".regate")
    team = new_team(warehouse, 0.12)
    for number in range(20, 80):
        table = team.collect(team.harmless(), Policy())[0].drop_columns(["run_id", "started_at"])
        role, started = "candidate" if number > 20 else "baseline", START + timedelta(days=number)
        info = RunInfo(run_id=f"r{number}", series=SERIES, role=role, started_at=started, code=Code(commit="a" * 40))
        warehouse.store_run(info, table)
    found = calibrate(Replay(warehouse, SERIES))
    assert found.reviews == 0
    assert found.after.unchanged_stops.high < found.before.unchanged_stops.low


def test_a_warehouse_with_one_run_has_nothing_to_calibrate():
    import_main(steady(), runs=1)
    assert "15 more reviews" in done("calibrate")
    assert "false_stops: 0.05 -> 0.02" in done("calibrate", "--budget", 0.02)


@pytest.mark.parametrize("scoring", [pass_fail, panel])
def test_what_is_kept_of_one_history_changes_no_verdict(scoring):
    rng = np.random.default_rng(0)
    team = Team(rng, usual_agent(rng, 20), 0.1, main_runs=6, scoring=scoring)
    kept = Circumstances(last_fit=LastFit(), last_coding=LastCoding())
    shorter, renamed = team.history.slice(team.main[0].num_rows), {"case-00003": "case-00004"}
    for history, trials, aliases in [
        (team.history, team.evenly(3), {}),
        (team.history, team.evenly(3), {}),
        (team.history, rng.integers(1, 6, 20), {}),
        (team.history, team.evenly(3), renamed),
        (team.history, team.evenly(3)[:15], {}),
        (shorter, team.evenly(3)[:15], {}),
    ]:
        candidate = team.table(team.main_runs, team.broken(), trials)
        with_kept, afresh = (
            decide(weigh(history, candidate, Policy(), replace(context, aliases=aliases)), Policy())
            for context in (kept, Circumstances())
        )
        assert with_kept == afresh
