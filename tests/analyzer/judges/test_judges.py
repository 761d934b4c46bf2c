"""A judge's reliability, and the queue of scores to review."""

import json
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from regate.analyzer.judges.agreement import weighted_kappa
from regate.analyzer.judges.queue import review_queue
from regate.analyzer.judges.reliability import assess_judges
from regate.analyzer.reviews.recording import review_score
from regate.warehouse.decisions.records import ScoreReview
from regate.warehouse.records import RunInfo, Score, Series, Trial
from regate.warehouse.runs.tables import trials_table
from regate.warehouse.store import Warehouse
from tests.analyzer.gate.driving import collector, import_rows
from tests.analyzer.reviews.test_approvals import done, refused
from tests.benchmarks.calibration_judges import JUDGE, SimulatedJudge, lift, store_judged
from tests.benchmarks.calibration_teams import SERIES, START, usual_agent


@pytest.fixture
def warehouse():
    return Warehouse(".regate")


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def only_judge(warehouse, series=SERIES):
    [judge] = assess_judges(warehouse, series).judges
    return judge


def store_scores(warehouse, run_id, day, scores, role="baseline", derived_from=None, **fields):
    """One scenario for each score. A tuple holds several judgings."""
    trials = [
        Trial(
            scenario_id=f"s{number}",
            trial=0,
            severity=fields.get("severity", "normal"),
            scores=(
                Score(
                    evaluator="tone",
                    score=np.median(score),
                    repeats=score if isinstance(score, tuple) else (),
                    judge=fields.get("judge", "model-a"),
                ),
            ),
        )
        for number, score in enumerate(scores)
    ]
    started = START + timedelta(days=day)
    info = RunInfo(run_id=run_id, series=SERIES, role=role, started_at=started, derived_from=derived_from)
    return warehouse.store_run(info, trials_table(trials, info))


def review_truthfully(warehouse, doubt, wrong):
    right = 1 - doubt.score if wrong[doubt.run_id, doubt.scenario_id, doubt.trial] else None
    run = warehouse.find_run(doubt.run_id)
    review_score(warehouse, run, doubt.scenario_id, doubt.trial, doubt.evaluator, "simulated", right_score=right)


def test_noise_is_split_between_the_agent_and_the_judge(warehouse, rng):
    store_judged(rng, warehouse, SimulatedJudge(0.1), np.array([1.0] * 10 + [0.5] * 10), 30, times=3)
    judge = only_judge(warehouse)
    noise = sorted(judge.scenarios, key=lambda each: each.scenario_id)
    assert np.mean([each.judge for each in noise]) == pytest.approx(0.1 * 0.9, abs=0.01)
    assert np.mean([each.agent for each in noise[:10]]) == pytest.approx(0, abs=0.01)
    assert np.mean([each.agent for each in noise[10:]]) == pytest.approx(0.25 * 0.8**2, abs=0.015)
    assert judge.repeats.flips.low < 1 - 0.9**3 - 0.1**3 < judge.repeats.flips.high


@pytest.mark.parametrize("times", [3, 9])
def test_judging_more_often_does_not_make_a_judge_look_weaker(warehouse, rng, times):
    store_judged(rng, warehouse, SimulatedJudge(0.06), np.ones(50), 6, times=times)
    judge = only_judge(warehouse)
    assert judge.repeats.flips_in_three == pytest.approx(1 - 0.94**3 - 0.06**3, abs=0.03)
    assert judge.standing == "doubtful"


def test_judging_again_adds_to_the_first_judging_of_the_same_identity(warehouse):
    store_scores(warehouse, "first", 0, [1, 1, 1, 0])
    store_scores(warehouse, "again", 1, [1, 0.75, 0, 0], "judging", "first")
    store_scores(warehouse, "other", 2, [0, 0, 0, 1], "judging", "first", judge="model-b")
    judge = only_judge(warehouse)
    assert (judge.identity, judge.scores, judge.repeats.judgings) == ("model-a", 4, 2)
    assert (judge.repeats.differing.count, judge.repeats.flips.count) == (2, 1)


def test_the_judging_that_prompted_a_vetos_repeats_is_no_flip(warehouse):
    store_scores(warehouse, "run", 0, [(0, 1, 1), (0, 1, 1), (0, 0, 1)], severity="critical")
    assert only_judge(warehouse).repeats.flips.count == 1


def test_a_new_identity_is_noticed_and_starts_the_figures_again(warehouse):
    store_scores(warehouse, "old", 0, [(0, 1, 1)] * 3)
    store_scores(warehouse, "new", 1, [(1, 1, 1)] * 3, judge="model-b")
    judge = only_judge(warehouse)
    assert [(notice.run_id, "from model-a to model-b" in notice.message) for notice in judge.notices] == [("new", True)]
    assert (judge.identity, judge.repeats.flips.count) == ("model-b", 0)


def test_new_behaviour_on_the_same_trials_is_noticed(warehouse):
    store_scores(warehouse, "first", 0, [1] * 20)
    store_scores(warehouse, "again", 30, [0.75, 1, 0.75, 0.5] * 5, "judging", "first")
    assert "the same 20 trials 25 points lower" in only_judge(warehouse).notices[0].message


def test_new_behaviour_on_main_is_noticed_and_steady_behaviour_is_not(warehouse, rng):
    rates = usual_agent(rng, 60).rates
    store_judged(rng, warehouse, SimulatedJudge(0.03), rates, 15, checked=True)
    assert only_judge(warehouse).notices == []
    store_judged(rng, warehouse, SimulatedJudge(0.2), rates, 4, checked=True, first=15)
    assert [notice.run_id for notice in only_judge(warehouse).notices] == ["run-15"]


def test_kappa_is_cohens_on_two_levels():
    first, second = np.repeat([[1, 1], [1, 0], [0, 1], [0, 0]], [20, 5, 10, 15], axis=0).T
    assert weighted_kappa(first, second) == pytest.approx((0.7 - 0.5) / (1 - 0.5))
    assert weighted_kappa(np.ones(5), np.ones(5)) is None


@pytest.mark.parametrize(("slips", "standings"), [(0.04, {"good"}), (0.4, {"weak"})])
def test_working_through_the_queue_tells_a_good_judge_from_a_weak_one(warehouse, rng, slips, standings):
    wrong = store_judged(rng, warehouse, SimulatedJudge(slips), usual_agent(rng, 40).rates, 10, checked=True)
    assert only_judge(warehouse).standing == "unknown"
    queue = review_queue(warehouse, SERIES, limit=100)
    for doubt in queue:
        review_truthfully(warehouse, doubt, wrong)
    judge = only_judge(warehouse)
    assert judge.standing in standings
    assert judge.agreement.exact.low < 1 - slips < judge.agreement.exact.high
    assert np.sum(judge.agreement.confusion) == 100
    assert not {repr(d)[:70] for d in queue} & {repr(d)[:70] for d in review_queue(warehouse, SERIES)}


def test_whoever_always_takes_the_first_score_meets_spot_checks(warehouse, rng):
    wrong, spot_checks = store_judged(rng, warehouse, SimulatedJudge(0.05), usual_agent(rng, 20).rates, 5), 0
    for _ in range(10):
        [doubt] = review_queue(warehouse, SERIES, limit=1)
        spot_checks += "spot check" in doubt.why[0]
        review_truthfully(warehouse, doubt, wrong)
    assert spot_checks == 2


@pytest.mark.parametrize("checked", [False, True])
def test_the_first_tenth_of_the_queue_is_rich_in_wrong_scores(rng, checked):
    assert lift(rng, SimulatedJudge(0.05), checked, times=1) >= 3


def test_scores_are_read_and_reviewed_from_the_command_line():
    rows = [
        {"scenario_id": "refund", "trial": trial, "evaluator": name, "score": score, "judge": judge, "reason": "Curt"}
        for trial, tone in enumerate([1, 1, 1, 0.25])
        for name, score, judge in (("tone", tone, "model-a"), ("exact", 1, ""))
    ]
    import_rows("run", rows, branch="main")
    first = json.loads(done("review", "queue", "--json"))[0]
    assert (first["trial"], first["why"][0]) == (3, "Every exact check passed it.")
    assert first["why"][1] == "The judge passed 3 of this scenario's 3 other trials."
    assert "Curt" in done("review", "score", "run", "refund", 3, "tone")
    done("review", "score", "run", "refund", 3, "tone", "--right")
    assert "wrong (should be 1)" in done("review", "score", "run", "refund", 3, "tone", "--should-be", 1)
    [judge] = json.loads(done("judges", "--json"))["judges"]
    assert (judge["agreement"]["levels"], judge["agreement"]["confusion"]) == ([0.25, 1], [[0, 0], [1, 0]])
    assert (judge["exact_checks"]["strict"], judge["standing"]) == (1, "unknown")
    assert "should be 1" in done("judges")
    assert "Did you mean 'refund'" in refused("review", "score", "run", "refnud", 3, "tone", "--right")
    assert "no trial 9" in refused("review", "score", "run", "refund", 9, "tone", "--right")
    assert "0 (worst) to 1" in refused("review", "score", "run", "refund", 3, "tone", "--should-be", 4)


def test_exact_checks_alone_are_no_judges(warehouse, rng):
    store_judged(rng, warehouse, SimulatedJudge(0), np.ones(3), 1, identity=None)
    assert "No judge" in done("judges")
    assert JUDGE not in done("review", "queue")


def test_gpt4s_recorded_repeats_give_the_published_figures(warehouse, shared_data):
    rows = pq.read_table(shared_data / "judges" / "prometheus_gpt4_repeats.parquet").to_pandas()
    rows["scenario_id"] = rows["item_id"] + "/" + rows["system"]
    pq.write_table(pa.Table.from_pandas(rows[["scenario_id", "repeat", "score", "judge"]]), "repeats.parquet")
    collector("import", "repeats.parquet", "--branch", "main")
    repeats = only_judge(warehouse, Series()).repeats
    assert (repeats.trials, f"{repeats.differing.estimate:.1%}", f"{repeats.flips.estimate:.1%}") == (
        640,
        "46.9%",
        "10.9%",
    )
    assert repeats.spread * 4 == pytest.approx(0.44, abs=0.005)


@pytest.mark.parametrize("split", ["real", "synth"])
def test_the_weak_judge_of_llm_rubric_is_shown_as_weak(warehouse, shared_data, split):
    """The reviews are the ratings of LLM-Rubric's human annotators."""
    rows = pq.read_table(shared_data / "judges" / "llm_rubric_human_vs_judge.parquet").to_pandas()
    rows = rows[(rows["criterion"] == "Q0") & rows["split"].str.startswith(split)].dropna(subset=["human_raw"])
    run = store_scores(warehouse, "rubric", 0, ((rows["judge_raw"] - 1) / 3).tolist())
    for number, (judged, right) in enumerate(((rows[["judge_raw", "human_raw"]] - 1) / 3).to_numpy().tolist()):
        place = {"run_id": run.run_id, "scenario_id": f"s{number}", "trial": 0, "evaluator": "tone"}
        said = {"label": "right" if judged == right else "wrong", "judged": judged, "right_score": right}
        warehouse.store_review(
            ScoreReview(
                review_id=str(number), series=SERIES, created_at=START, author="rater", reason="", **place, **said
            )
        )
    judge = only_judge(warehouse)
    assert judge.standing == "weak"
    assert 0.315 <= judge.agreement.exact.estimate <= 0.355
    assert abs(judge.agreement.kappa) < 0.15
