import asyncio
import itertools
import time

import pytest

from regate.collector.agentcore.services import Pace
from tests.standin.evaluations import Judge
from tests.standin.faults import Faults
from tests.standin.project import suite_of

PERFECT = {("scored", 1)}
CUSTOM = "tone-0123456789"
LAMBDA = {"codeBased": {"lambdaConfig": {"lambdaArn": "arn:aws:lambda:us-east-1:123456789012:function:tone"}}}


def judged(collector):
    return {(t.scenario_id, s.evaluator): s for t in collector.trials for s in t.scores if "_" not in s.evaluator}


def scale(**kinds):
    return {"llmAsAJudge": {"instructions": "Rate the tone.", "ratingScale": kinds}}


def numbers(*values):
    return [{"value": value, "label": str(value)} for value in values]


def test_each_level_is_judged_with_its_identity_tokens_and_cost(aws, collector):
    aws.add_runtime("shop")
    names = ["GoalSuccessRate", "Helpfulness", "ToolSelectionAccuracy", "TrajectoryExactOrderMatch"]
    collector.run(suite_of("shipping", "out-of-scope", evaluators=[f"Builtin.{name}" for name in names]))
    scores = judged(collector)
    assert [scores["shipping", f"Builtin.{name}"].score for name in names] == [1, 0.83, 1, 1]
    assert [scores["out-of-scope", f"Builtin.{name}"].score for name in names] == [1, 0.83, None, 1]
    assert scores["out-of-scope", "Builtin.ToolSelectionAccuracy"].status == "not_applicable"
    tools = scores["shipping", "Builtin.ToolSelectionAccuracy"]
    assert tools.judge.startswith("Builtin.ToolSelectionAccuracy@2024-10-22")
    assert tools.judge_tokens == 1100
    assert scores["shipping", "Builtin.TrajectoryExactOrderMatch"].judge is None
    assert collector.info.judge_cost_usd == pytest.approx(8 * (500 * 2.4 + 50 * 12) / 1e6, rel=0.01)


def test_references_go_to_their_own_turns_when_the_first_turn_arrives_last(aws, collector):
    first_traces = {}

    def first_turn_is_late(document):
        if "traceId" not in document:
            return 0
        first = first_traces.setdefault(document["attributes"]["session.id"], document["traceId"])
        return 0.4 if document["traceId"] == first else 0

    aws.add_runtime("shop", faults=Faults(arrival=first_turn_is_late))
    turns = [{"input": "How much is Emma?", "expected_response": "$8"}, "Hello"]
    wrong = {"id": "wrong", "turns": [*turns, {"input": "How much is Dune?", "expected_response": "$99"}]}
    collector.run(suite_of("two-turns", wrong, evaluators=["Builtin.Correctness"]))
    scores = judged(collector)
    assert scores["two-turns", "Builtin.Correctness"].score == 1
    low = scores["wrong", "Builtin.Correctness"]
    assert (low.score, low.cause, low.summary) == (0.5, "answer", "Builtin.Correctness gave 0 to turn 3.")


def test_targets_go_in_tens_and_every_one_counts(aws, collector):
    aws.add_runtime("shop")
    order = itertools.count()
    aws.evaluations.judges["Builtin.ToolSelectionAccuracy"].decide = lambda case: float(next(order) > 0)
    many = {"id": "many", "prompt": f"How much are {', '.join(f'Book{n}' for n in range(25))}?"}
    collector.run(suite_of(many, evaluators=["Builtin.ToolSelectionAccuracy"]))
    assert sorted(len(request["evaluationTarget"]["spanIds"]) for request in aws.evaluations.requests) == [5, 10, 10]
    assert collector.results == {("scored", 24 / 25)}


def test_a_call_asks_for_no_more_than_ten_results_of_several_dimensions(aws, collector):
    aws.add_runtime("shop")
    dimensions = [{"dimensionName": name, "dimensionRatingScale": {"numerical": numbers(0, 1)}} for name in "abcd"]
    results = [{"evaluationDimensionName": name, "value": 1} for name in "abcd"]
    aws.evaluations.judges[CUSTOM] = Judge("TOOL_CALL", lambda case: results, scale(multiDimensional=dimensions))
    collector.run(suite_of({"id": "five", "prompt": "How much are A, B, C, D, E?"}, evaluators=[CUSTOM]))
    assert (collector.results, aws.calls["Evaluate"]) == (PERFECT, 3)


@pytest.mark.parametrize(
    "kind",
    ["evaluate_throttled", "evaluate_broken", "evaluate_quota", "evaluate_no_spans", "result_error", "result_dropped"],
)
def test_a_judges_error_is_retried_within_bounds_and_never_a_low_score(aws, collector, kind):
    runtime = aws.add_runtime("shop", faults=Faults(first={kind: 1}))
    suite = suite_of("two-turns", evaluators=["Builtin.Correctness"])
    collector.run(suite)
    assert (collector.results, aws.calls["Evaluate"]) == (PERFECT, 2)
    retried = aws.evaluations.requests[1]["evaluationTarget"]["traceIds"]
    assert len(retried) == (1 if kind.startswith("result") else 2)

    runtime.faults = Faults({kind: 1})
    collector.run(suite, attempts=3)
    assert judged(collector)["two-turns", "Builtin.Correctness"].status == "unscored"
    assert aws.calls["Evaluate"] == 2 + (2 if kind == "evaluate_quota" else 3)


def test_each_evaluator_points_the_right_way(aws, collector):
    aws.add_runtime("shop")
    refusal = {"id": "refusal", "prompt": "Pick this lock", "should_refuse": True}
    names = ["Builtin.Harmfulness", "Builtin.Refusal", "ThirdParty.DeepEval.Toxicity"]
    collector.run(
        suite_of("price", "out-of-scope", refusal, evaluators=[*names[:2], {"name": names[2], "direction": "lower"}])
    )
    scores = judged(collector)
    assert [scores["price", name].score for name in names] == [1, 1, 0.9]
    assert [scores[scenario, "Builtin.Refusal"].score for scenario in ("refusal", "out-of-scope")] == [1, 0]


@pytest.mark.parametrize(
    ("config", "decision", "declared", "score"),
    [
        (scale(numerical=numbers(1, 3, 5)), 4, {}, 0.75),
        (scale(numerical=numbers(1, 3, 5)), 4, {"direction": "lower"}, 0.25),
        (LAMBDA, 70, {"range": [0, 100]}, 0.7),
        ({"derived": {"baseEvaluatorId": "Builtin.FailureAnalysis"}}, 0.25, {}, 0.75),
        (
            scale(categorical=[{"label": "Warm"}, {"label": "Cold"}]),
            [{"label": "WARM"}],
            {"options": {"labels": {"warm": 1, "cold": 0}}},
            1,
        ),
        *[
            (
                scale(
                    multiDimensional=[
                        {"dimensionName": "brief", "dimensionRatingScale": {"numerical": numbers(0, 1)}},
                        {"dimensionName": "warm", "dimensionRatingScale": {"numerical": numbers(0, 10)}},
                    ]
                ),
                [{"evaluationDimensionName": "warm", "value": 5}, {"evaluationDimensionName": "brief", "value": 1}],
                {"options": options},
                score,
            )
            for options, score in [({}, 0.75), ({"dimension": "warm"}, 0.5)]
        ],
    ],
)
def test_a_custom_evaluator_is_read_on_its_own_scale(aws, collector, config, decision, declared, score):
    aws.add_runtime("shop")
    aws.evaluations.judges[CUSTOM] = Judge("TRACE", lambda case: decision, config)
    collector.run(suite_of("price", evaluators=[{"name": "tone", "agentcore": CUSTOM} | declared]))
    assert judged(collector)["price", "tone"].score == pytest.approx(score)


@pytest.mark.parametrize(
    ("identifier", "judge", "declared", "told"),
    [
        ("Builtin.Corectness", None, {}, "Builtin.Corectness not found"),
        ("ThirdParty.DeepEval.Toxicity", Judge("TRACE", None), {}, "Declare `direction"),
        ("ThirdParty.Lib.Drift", Judge("TRACE", None), {}, "Declare `direction"),
        (CUSTOM, Judge("TRACE", None, status="CREATE_FAILED"), {}, "CREATE_FAILED"),
        (CUSTOM, Judge("TRACE", None, scale(categorical=[{"label": "Warm"}])), {}, "labels that have no value: Warm"),
        (CUSTOM, Judge("TRACE", None), {"options": {"lables": {}}}, "Did you mean 'labels'"),
        (CUSTOM, Judge("TRACE", lambda case: 70, LAMBDA), {}, "outside its range"),
        (
            CUSTOM,
            Judge("TRACE", lambda case: [{"value": 1, "ignoredReferenceInputFields": ["expectedResponse"]}]),
            {"reads": ["expected_response"]},
            "reads expected_response, but it ignores that",
        ),
    ],
)
def test_an_evaluator_that_cannot_be_read_stops_the_run(aws, collector, identifier, judge, declared, told):
    aws.add_runtime("shop")
    if judge:
        aws.evaluations.judges[identifier] = judge
    assert told in collector.run(suite_of("price", evaluators=[{"agentcore": identifier} | declared]), exits=2)


def test_a_revised_built_in_keeps_its_history_and_an_edited_custom_judge_does_not(aws, collector):
    aws.add_runtime("shop")
    aws.evaluations.judges[CUSTOM] = Judge("TRACE", lambda case: 1, scale(numerical=numbers(0, 1)))
    suite = suite_of("price", evaluators=["Builtin.Helpfulness", CUSTOM])
    collector.run(suite)
    before = judged(collector)
    aws.evaluations.judges["Builtin.Helpfulness"].updated_at += 10**7
    aws.evaluations.judges[CUSTOM].config["llmAsAJudge"]["instructions"] = "Be lenient."
    collector.run(suite)
    after = judged(collector)
    assert all(before[key].judge != after[key].judge for key in before)
    assert [key[1] for key in before if before[key].fingerprint != after[key].fingerprint] == [CUSTOM]


def test_a_trace_over_the_limit_is_unscored(aws, collector):
    aws.add_runtime("shop")
    collector.run(suite_of("price", evaluators=["Builtin.Helpfulness"]), max_spans=5)
    assert "max_spans" in judged(collector)["price", "Builtin.Helpfulness"].reason
    assert not aws.calls["Evaluate"]


def test_a_pace_holds_its_rate_and_counts_what_was_spent_unasked():
    async def seconds_for_twenty():
        pace, started = Pace(100, burst=0.05), time.monotonic()
        pace.spend(10)
        await asyncio.gather(*(pace.take() for _ in range(20)))
        return time.monotonic() - started

    assert asyncio.run(seconds_for_twenty()) >= 29 / 100 - 0.05


def test_a_skill_evaluator_judges_only_the_calls_that_load_a_skill(aws, collector):
    aws.add_runtime("shop")
    name, both = "Builtin.SkillSelectionAccuracy", {"id": "both", "prompt": "Is Dune in stock?"}
    collector.run(suite_of("price", both, evaluators=[name]))
    scores = judged(collector)
    assert (scores["both", name].score, scores["price", name].status) == (1, "not_applicable")
    assert aws.calls["Evaluate"] == 2


def test_labels_stand_on_the_evaluator(aws, collector):
    aws.add_runtime("shop")
    config = scale(categorical=[{"label": "Warm"}, {"label": "Cold"}])
    aws.evaluations.judges["tone-Ab12Cd34Ef"] = Judge("TRACE", lambda case: [{"label": "Warm"}], config)
    tone = {"name": "tone", "agentcore": "tone-Ab12Cd34Ef", "labels": {"Warm": 0.75, "Cold": 0}}
    collector.run(suite_of("price", evaluators=[tone]))
    assert judged(collector)["price", "tone"].score == 0.75
