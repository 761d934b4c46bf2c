"""The shapes and wordings are those that promptfoo 0.121 and Inspect 0.3 wrote against a simulated provider."""

import pytest

from tests.collector.importers.commands import imported, run, runs, states, write, write_suite


def part(score, kind="contains", **assertion):
    return {"pass": bool(score), "score": score, "assertion": {"type": kind, **assertion}}


def a_set(score, *inner, **fields):
    return [
        {
            "pass": True,
            "score": score,
            "componentResults": inner,
            "metadata": {"assertionSet": {"type": "assert-set", **fields}},
        },
        *inner,
    ]


def result(parts, named=None, description="t", **variables):
    test = {"description": description, "vars": variables}
    return {"promptIdx": 0, "testCase": test, "namedScores": named, "gradingResult": {"componentResults": parts}}


@pytest.mark.parametrize(
    ("parts", "named", "others"),
    [
        ([part(0, metric="m", weight=9), part(1, metric="m")], {"m": 0.1}, {}),
        ([part(0, metric="m", weight=0), part(1, metric="m")], {"m": 1}, {}),
        ([part(1, "javascript")], {"accuracy": 0.2}, {"javascript": 1}),
        (a_set(0.5, part(1), part(0, metric="inner"), metric="m", threshold=0.5), {"m": 0.5, "inner": 0}, {}),
        (a_set(0.5, part(1), part(0, "regex"), threshold=0.5), {}, {"assert-set": 0.5}),
        (a_set(0.5, part(1), part(0) | {"reason": "API error: 500"}, threshold=0.5), {}, {"assert-set": None}),
        ([part(1, metric="{{topic}}")], {"billing": 1}, {}),
        ([part(1, metric="{{topic | upper}}")], {"BILLING": 1}, {}),
    ],
)
def test_promptfoos_named_scores(parts, named, others):
    (trial,) = imported({"version": 3, "stats": {}, "results": [result(parts, named, topic="billing")]})
    assert {score.evaluator: score.score for score in trial.scores} == named | others


def test_a_scripts_count_needs_a_range():
    file = write(result([part(1, "javascript")], {"words": 40}))
    assert "'words' is not from 0 to 1, so it was left out" in run("import", file).stderr
    assert "2 evaluators" in run("import", file, "--range", "words=0:100").stdout


@pytest.mark.parametrize(
    ("provider", "error", "status", "outage"),
    [
        ("anthropic:messages:m", "API call error: Internal server error, status 500, type api_error", "unscored", True),
        ("anthropic:messages:m", "API call error: No, status 400, type invalid_request_error", "agent_failed", False),
        ("anthropic:messages:m", "API call error: No, status 401, type authentication_error", "unscored", False),
        ("google:m", 'Error: No candidates returned.\n\nGot response: {"error":{"code":503}}', "unscored", True),
        (
            "openai:chat:m",
            "API call error: Error: Request failed after 4 retries: TypeError: fetch failed",
            "unscored",
            True,
        ),
        ("mistral:m", "RateLimitExhaustedError: Rate limit exceeded for mistral:m after 4 attempts", "unscored", True),
        ("file://agent.py", 'Got response: {"error":{"code":500}}', "agent_failed", False),
    ],
)
def test_promptfoos_words_for_a_providers_error(provider, error, status, outage):
    (trial,) = imported({"promptIdx": 0, "provider": {"id": provider}, "failureReason": 2, "error": error})
    assert (trial.scores[0].status, trial.scores[0].outage) == (status, outage)


def test_promptfoos_old_prompts_are_not_trials_and_missing_results_show():
    old = [{"prompt": {"display": name}, "vars": {"q": 1}, "gradingResult": part(1)} for name in "ab"]
    trials = imported({"results": {"version": 2, "results": old, "stats": {"successes": 3}}})
    assert (list(states(trials)), runs()[0].info.complete) == (["q=1 [prompt 1]", "q=1 [prompt 2]"], False)


def inspect_log(*samples, **fields):
    numbered = [{"id": number, **sample} for number, sample in enumerate(samples, 1)]
    return {
        "status": "success",
        "eval": {"task": "t", "dataset": {"samples": len(samples)}},
        "samples": numbered,
        **fields,
    }


def test_an_id_that_is_a_position_follows_the_question():
    questions = [("Tea?", "yes", "C"), ("Which?", "a", "I"), ("Which?", "b", "C")]
    samples = [{"input": q, "target": target, "scores": {"s": {"value": value}}} for q, target, value in questions]
    assert states(imported(inspect_log(*samples))) == states(imported(inspect_log(*samples[::-1])))
    rows = [result([part(1)], description=f"Row #{n}", q=q) for n, q in enumerate("ba", 1)]
    assert list(states(imported(rows))) == ["q=b", "q=a"]
    write_suite({"id": "1", "prompt": "Tea?"})
    assert list(states(imported(inspect_log(*samples)))) == ["1", "2", "3"]


def test_inspects_words_for_a_providers_error():
    retried = {"message": "RetryError(<Future at 0x7f state=finished raised InternalServerError>)"}
    rejected = {"message": r"ModelGenerateError('\nRequest:\n{\n  rate_limit_error\n}\n\nBadRequestError(400)')"}
    events = [{"event": "model", "error": "500"}]
    samples = [
        {"input": "a", "error": retried, "events": events},
        {"input": "b", "error": retried},
        {"input": "c", "error": rejected},
    ]
    found = [
        (t.scores[0].status, t.scores[0].outage) for t in imported(inspect_log(*samples, results={"total_samples": 4}))
    ]
    assert found == [("unscored", True), ("unscored", False), ("agent_failed", False)]
    assert not runs()[0].info.complete


def test_full_marks_do_not_pass_a_case_that_the_harness_failed():
    def measured(name, success):
        metric = {"name": "Facts", "threshold": 0.5, "score": 1, "success": success}
        return {"name": name, "input": name, "metricsData": [metric]}

    failed, _ = by_promptfoo = [result([part(1)], description=name) for name in "ab"]
    failed["success"] = False
    for document in (
        by_promptfoo,
        {"testCases": [measured("a", False), measured("b", True)]},
        {"cases": [{"name": "a"}, {"name": "b"}], "scores": [1, 1], "test_passes": [False, True]},
    ):
        assert states(imported(document)) == {"a": ["fail"], "b": ["pass"]}
