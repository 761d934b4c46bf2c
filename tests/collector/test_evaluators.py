"""A user's own evaluators and judges, through the command."""

import sys
from pathlib import Path

import pytest

from tests.collector.project import (
    GREETING,
    nothing_stored,
    numbered,
    run_source,
    scores,
    trials,
    write_module,
    write_suite,
)

ECHO = "def agent(prompt): return prompt"


def judged(source, *scenarios, exit_code=0, agent=ECHO, arguments=(), **declaration):
    write_suite(*scenarios, evaluators=[{"function": f"{write_module(source)}:judge", **declaration}])
    return run_source(agent, "--trials", 1, *arguments, exit_code=exit_code)


@pytest.mark.parametrize("kind", ["def", "async def"])
@pytest.mark.parametrize(
    ("returned", "expected"),
    [
        ("True", ("scored", 1, None)),
        ("numpy.float32(0.5)", ("scored", 0.5, None)),
        ("numpy.array(1) == 2", ("scored", 0, None)),
        ("0.25, attempt.response", ("scored", 0.25, "hi")),
        ("{'score': 0, 'reason': 'rude'}", ("scored", 0, "rude")),
        ("None", ("not_applicable", None, None)),
        ("float('nan')", ("unscored", None, "It returned NaN.")),
    ],
)
def test_what_an_evaluator_may_return(kind, returned, expected):
    judged(f"import numpy\n{kind} judge(attempt): return {returned}")
    assert [(score.status, score.score, score.reason) for score in scores("judge")] == [expected]


def test_a_judge_that_fails_is_missing_evidence_and_no_zero():
    source = """
        def judge(attempt):
            if attempt.response == "3":
                raise RuntimeError("rate limit")
            return [0.9, 0.6, 0][int(attempt.response)]
    """
    result = judged(source, *numbered(4))
    assert [score.score for score in scores("judge")] == [0.9, 0.6, 0, None]
    assert "0.50  (3 of 4 scored)" in result.stderr
    assert "Unscored in 1 trial: judge: RuntimeError: rate limit" in result.stderr


def test_a_stuck_judge_is_unscored():
    judged("import asyncio\nasync def judge(attempt): await asyncio.sleep(99)", arguments=["--timeout", 0.5])
    assert [score.status for score in scores()] == ["scored", "unscored"]


def test_the_declared_range_and_direction_make_the_score():
    judged("def judge(attempt, value): return value", range=[0, 10], direction="lower", options={"value": 6})
    assert [(score.score, score.raw_score) for score in scores("judge")] == [(pytest.approx(0.4), 6)]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def judge(attempt): return 70", "gave 70 in the scenario 'greet'"),
        ("def judge(attempt): return 'good'", "returned a str"),
        ("def judge(prompt, response): return 1", "cannot be called with an attempt"),
    ],
)
def test_an_evaluator_that_breaks_its_declaration_is_an_error(source, message):
    assert message in judged(source, exit_code=2).stderr
    assert nothing_stored()


def test_a_crashed_agent_is_not_judged():
    judged("def judge(attempt): return 1", agent="def agent(prompt): raise KeyError")
    assert [(score.status, score.score) for score in scores("judge")] == [("agent_failed", 0)]


@pytest.mark.parametrize(
    ("judgings", "score", "repeats"),
    [
        ([1], 1, ()),
        ([0, 1, 1], 1, (0, 1, 1)),
        ([0, 1, 0.5], 0.5, (0, 1, 0.5)),
        ([0, "down", 1, 1], 1, (0, 1, 1)),
        ([0, "down", "down", "down", "down"], 0, ()),
    ],
)
def test_a_vetoing_judge_is_asked_twice_more_and_the_median_counts(judgings, score, repeats):
    critical = {**GREETING, "severity": "critical", "critical_judges": ["judge"]}
    judged(f"left = {judgings}\ndef judge(attempt): return float(left.pop(0))", critical, judge=True)
    [found] = scores("judge")
    assert (found.score, found.repeats, found.veto) == (score, repeats, score < 1)
    assert found.judge.endswith(":judge")


@pytest.mark.parametrize(("is_judge", "veto"), [(True, False), (False, True)])
def test_in_a_critical_scenario_checks_veto_but_unnamed_judges_do_not(is_judge, veto):
    judged("def judge(attempt): return 0", {**GREETING, "severity": "critical"}, judge=is_judge)
    assert [(score.veto, score.repeats) for score in scores("judge")] == [(veto, ())]


def test_editing_an_evaluators_code_changes_its_fingerprint_and_nothing_else_does(monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    module = write_module("")
    write_suite(evaluators=[f"{module}:judge"])

    def fingerprint(source):
        Path(f"{module}.py").write_text(source)
        sys.modules.pop(module, None)
        run_source(ECHO, "--trials", 1)
        return scores("judge")[0].fingerprint

    source = (
        "LIMIT = 5\ndef short(text): return len(text) < LIMIT\ndef judge(attempt):\n  return short(attempt.response)"
    )
    original = fingerprint(source)
    assert fingerprint("# why\nOTHER = 1\n" + source.replace("):\n", "):\n  'Says why.'\n")) == original
    assert fingerprint(source.replace("5", "500")) != original


def test_a_judges_structured_output_gives_the_score_and_the_reason():
    module = write_module("import types\ndef judge(attempt): return types.SimpleNamespace(score=0.5, reasoning='curt')")
    write_suite(evaluators=[f"{module}:judge"])
    run_source("def agent(prompt): return 'hello'", "--trials", 1)
    assert [(score.score, score.reason) for score in scores("judge")] == [(0.5, "curt")]


@pytest.mark.parametrize(
    ("body", "outage"),
    [
        ("raise RuntimeError('429 Too Many Requests')", True),
        ("raise InfrastructureError('the judge is down')", True),
        ("raise ConnectionError('the database is down')", False),
        ("return float('rate limit exceeded')", False),
        ("return float('nan')", False),
    ],
)
def test_only_an_outside_service_makes_a_lost_score_an_outage(body, outage):
    judged(f"from regate.collector import InfrastructureError\ndef judge(attempt): {body}")
    assert {(score.status, score.outage) for score in scores("judge")} == {("unscored", outage)}


@pytest.mark.parametrize("end", ["sys.exit(0)", "os._exit(0)", "os.kill(os.getpid(), 9)", "time.sleep(99)"])
def test_an_evaluator_that_exits_crashes_or_hangs_loses_only_its_own_score(end):
    source = f"import os, sys, time\ndef judge(attempt): return {end} if attempt.response == '1' else 1"
    judged(source, *numbered(3), arguments=["--timeout", 1, "--concurrency", 1])
    assert [(score.status, score.outage) for score in scores("judge")] == [
        ("scored", False),
        ("unscored", False),
        ("scored", False),
    ]
    assert {score.status for score in scores("required_concepts")} == {"scored"}


def test_an_evaluator_that_exits_on_import_is_an_error():
    assert "judge" in judged("import os\nos._exit(0)", exit_code=2).stderr
    assert nothing_stored()


def test_a_judges_model_calls_are_its_own(model_server):
    source = """
        import os, httpx
        def judge(attempt):
            body = {"model": "gpt-4o", "messages": [{"role": "user", "content": attempt.response}]}
            return httpx.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body).is_success
    """
    judged(source, judge=True, arguments=["--timeout", 30])
    [score] = scores("judge")
    assert (score.score, score.judge_tokens) == (1, model_server.input_tokens + model_server.output_tokens)
    assert not trials()[0].usage
