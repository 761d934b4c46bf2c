import json
import sys
from pathlib import Path

import pytest

from tests.collector.importers.commands import gate, imported, refused, run, runs, states, values, write, write_suite

if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile

THROTTLED = "RateLimitError: too many requests"


def tools(trial):
    return None if trial.tool_calls is None else [call.name for call in trial.tool_calls]


def promptfoo_result(description, *parts, provider="p", variables=None, **fields):
    assertions = [{"type": "equals", "metric": "answer"}, {"type": "llm-rubric"}]
    results = [{"assertion": a, "pass": p["score"] == 1, **p} for a, p in zip(assertions, parts, strict=False)]
    output = {
        "content": "hi",
        "tool_calls": [{"type": "function", "function": {"name": "find", "arguments": '{"q":1}'}}],
    }
    answered = {"gradingResult": {"pass": False, "componentResults": results}, "response": {"output": output}}
    test = {"description": description, "vars": variables or {}, "assert": assertions}
    return {"promptIdx": 0, "provider": {"id": provider}, "testCase": test, **(answered if parts else {}), **fields}


@pytest.mark.parametrize("lines", [False, True])
def test_promptfoo(lines):
    results = [
        promptfoo_result("a", {"score": 0, "reason": "Not equal"}, {"score": 1}, error="Not equal", failureReason=1),
        promptfoo_result("a", {"score": 1}, {"score": 1}, repeatIndex=1),
        promptfoo_result("crash", error="Error: boom", failureReason=2, score=0),
        promptfoo_result("throttled", error=THROTTLED, failureReason=2, score=0),
        promptfoo_result("judge", {"score": 1}, {"score": 0, "reason": "API error: 500"}),
        promptfoo_result("lenient", {"score": 1}, {"score": 1, "pass": False}),
    ]
    trials = imported("\n".join(map(json.dumps, results)) if lines else {"results": {"results": results}})
    assert states(trials) == {
        "a": ["fail", "pass"],
        "crash": ["agent_failed"],
        "throttled": ["unscored"],
        "judge": ["unscored"],
        "lenient": ["fail"],
    }
    assert {tuple(score.evaluator for score in trial.scores) for trial in trials} == {("answer", "llm-rubric")}
    assert (trials[0].response, trials[0].scores[0].reason, trials[0].error) == ("hi", "Not equal", None)
    assert trials[0].tool_calls[0].arguments == {"q": 1}


def test_promptfoo_tests_that_differ_are_different_scenarios():
    tests = [("a", "p", {"n": 1}), ("a", "p", {"n": 2}), (None, "q", {"city": "Oslo"})]
    results = [promptfoo_result(name, {"score": 1}, provider=p, variables=v) for name, p, v in tests]
    results[0]["response"]["cached"] = True
    assert "promptfoo's cache" in run("import", write({"results": {"results": results}})).stderr
    assert list(states(imported(Path("results")))) == ["a [n=1] [p]", "a [n=2] [p]", "city=Oslo [q]"]


def test_promptfoo_sets_scripts_and_providers_that_fail():
    def part(kind, score, *inner, **fields):
        component = {"assertion": kind and {"type": kind}, "score": score, "pass": score > 0, **fields}
        return [component | {"componentResults": list(inner)}, *inner] if inner else [component]

    components = [
        *part(None, 0.5, *part("contains", 1), *part("is-json", 0)),
        *part("python", 0.25, *part("python", 1)),
        *part("not-javascript", 0.9, **{"pass": False}),
        *part("javascript", 0, reason="Custom function threw error: x is not defined"),
        *part(None, 0),
    ]
    results = [
        promptfoo_result("a", gradingResult={"pass": False, "componentResults": components}),
        promptfoo_result("down", error="API error: 500 Internal Server Error", failureReason=2),
        promptfoo_result("refused", error="API error: 400 Bad Request", failureReason=2),
    ]
    first, *others = imported({"results": {"results": results}})
    scores = {score.evaluator: score.score for score in first.scores}
    assert scores == {"contains": 1, "is-json": 0, "python": 0.25, "not-javascript": 0, "javascript": None, "custom": 0}
    assert states(others) == {"down": ["unscored"], "refused": ["agent_failed"]}


def inspect_log():
    def sample(name, epoch, **fields):
        return {"id": name, "epoch": epoch, "input": "Tea?", **fields}

    calls = [{"id": "1", "function": "find", "arguments": {"q": "attachment://k"}}, {"id": "2", "function": "pay"}]
    messages = [
        {"role": "assistant", "content": "", "tool_calls": calls},
        {"role": "tool", "tool_call_id": "2", "content": "", "error": {"message": "No card"}},
    ]
    scores = {"match": {"value": "C", "explanation": "Same"}, "rubric": {"value": {"tone": "P", "label": "formal"}}}
    samples = [
        sample(1, 1, scores=scores, messages=messages, attachments={"k": "tea"}, output={"completion": "Yes"}),
        sample("crash", 1, error={"message": "KeyError()"}, scores={"match": {"value": "C"}}),
        sample("crash", 2, error={"message": "ValueError()"}, events=[{"event": "span_begin", "type": "scorers"}]),
    ]
    header = {"task": "t", "config": {"epochs": 2}, "dataset": {"sample_ids": [1, "crash", "never"]}}
    return {"status": "cancelled", "eval": header}, samples


@pytest.mark.parametrize("compression", [None, zipfile.ZIP_DEFLATED, zipfile.ZIP_ZSTANDARD])
def test_inspect(compression):
    header, samples = inspect_log()
    write(header | {"samples": samples})
    if compression:
        with zipfile.ZipFile("results", "w", compression) as archive:
            archive.writestr("header.json", json.dumps(header))
            for sample in samples:
                archive.writestr(f"samples/{sample['id']}_epoch_{sample['epoch']}.json", json.dumps(sample))
    first, *others = imported(Path("results"))
    assert [(s.evaluator, s.score) for s in first.scores] == [
        ("match", 1),
        ("rubric/tone", 0.5),
        ("rubric/label", None),
    ]
    assert [(c.arguments, c.error, c.step) for c in first.tool_calls] == [({"q": "tea"}, None, 0), (None, "No card", 0)]
    assert states(others) == {"1": ["unscored"], "crash": ["agent_failed", "unscored"], "never": ["unscored"] * 2}
    assert not runs()[0].info.complete


def test_a_label_among_inspects_scores_is_missing_evidence():
    labels = ["CORRECT", "incorrect", "unsure"]
    samples = [{"id": "a", "epoch": n, "input": "", "scores": {"s": {"value": v}}} for n, v in enumerate(labels, 1)]
    trials = imported({"status": "success", "eval": {"task": "t"}, "samples": samples})
    assert states(trials) == {"a": ["pass", "fail", "unscored"]}


def test_inspects_scorer_of_several_values_and_a_crash_that_was_still_scored():
    events = [{"event": "error"}, {"event": "span_begin", "type": "scorers"}]
    samples = [
        {"id": "a", "input": "", "scores": {"s": {"value": {"x": 1, "y": 0}}}},
        {"id": "b", "input": "", "scores": {"s": {"value": float("nan")}}},
        {"id": "c", "input": "", "error": {"message": "KeyError()"}, "events": events},
    ]
    trials = imported({"status": "success", "eval": {"task": "t"}, "samples": samples})
    assert states(trials) == {"a": ["fail"], "b": ["unscored"], "c": ["agent_failed"]}
    assert {tuple(score.evaluator for score in trial.scores) for trial in trials} == {("s/x", "s/y")}


def test_an_archive_that_is_no_log_is_named():
    with zipfile.ZipFile("book", "w") as archive:
        archive.writestr("xl/workbook.xml", "")
    assert "is no workbook, or is damaged" in refused(Path("book"))
    assert "damaged or unfinished" in refused(Path("book").read_bytes()[:32])


def deepeval_case(name, score=1, **metric):
    measured = {"name": "Match", "score": score, "threshold": 0.5, "success": score > 0.5, **metric}
    return {"name": name, "input": "Tea?", "metricsData": [measured], "toolsCalled": [{"name": "find"}]}


def test_deepeval_remembers_the_repeats_that_it_left_out():
    names = ["test_shop[a-b-1-2]", "test_shop[a-b-2-2]", "test_shop[flaky-2-2]", "test_plain[1-2]"]
    cases = [*map(deepeval_case, names), deepeval_case("test_plain[2-2]", error="Judge timed out")]
    trials = imported({"testRunData": {"testCases": cases}})
    assert states(trials) == {
        "a-b": ["pass", "pass"],
        "flaky": ["pass", "unscored"],
        "test_plain": ["pass", "unscored"],
    }
    assert tools(trials[0]) == ["find"]


def test_deepeval_shows_the_direction_of_a_metric_by_its_threshold():
    cases = [deepeval_case("a", 0.25, success=True), deepeval_case("b", 1, success=False)]
    assert values(imported({"testCases": cases})) == [0.75, 0]


def test_deepevals_strict_mode_is_pass_or_fail_in_either_direction():
    assert values(imported({"testCases": [deepeval_case("a", 0, threshold=0, success=True, strictMode=True)]})) == [1]


def test_deepevals_cases_without_a_name_go_by_their_input():
    names = ["test_case_0", "test_shop[test_case1]", "test_all", "test_all", "named", "named"]
    cases = [deepeval_case(name) | {"input": f"q{number}"} for number, name in enumerate(names)]
    assert list(states(imported({"testCases": cases}))) == ["q0", "q1", "q2", "q3", "named"]


def test_deepevals_expectations_and_components_are_kept():
    span = {"name": "find", "input": {"q": 1}, "metricsData": deepeval_case("", 0.25)["metricsData"]}
    more = {"toolsCalled": None, "trace": {"toolSpans": [span]}, "expectationsData": {"success": False, "score": 0.5}}
    (trial,) = imported({"testCases": [deepeval_case("a") | more]})
    assert {s.evaluator: s.score for s in trial.scores} == {"Match": 1, "Expectations": 0.5, "find/Match": 0.25}
    assert trial.tool_calls[0].arguments == {"q": 1}


@pytest.mark.parametrize("known_from", ["main", "the suite"])
def test_a_scenario_that_deepeval_left_out_stops_a_pass(known_from):
    if known_from == "the suite":
        write_suite({"id": "a", "prompt": "p"}, {"id": "crash", "prompt": "p"})
    names = ["test_shop[a]", "test_shop[crash]"]
    imported({"testCases": [deepeval_case(name) for name in names[: 1 + (known_from == "main")]]}, "--branch", "main")
    imported({"testCases": [deepeval_case(names[0])]})
    verdict = gate()
    assert verdict["outcome"] in ("unscored", "review")
    assert "crash" in str(verdict["reasons"])


def test_pydantic_evals():
    def case(name, **fields):
        return {"name": name, "source_case_name": name[:-6], "inputs": {"q": 1}, **fields}

    checked = {"assertions": {"Equal": {"value": False}}, "scores": {"Tone": {"value": 0.5, "reason": "Curt"}}}
    broken = {"assertions": {"Equal": {"value": True}}, "evaluator_failures": [{"name": "Tone", "error_message": "x"}]}
    failures = [case("a [2/3]", error_message="KeyError: 'x'"), case("b [1/3]", error_message=THROTTLED)]
    trials = imported({"cases": [case("a [1/3]", **checked), case("a [3/3]", **broken)], "failures": failures})
    assert states(trials) == {"a": ["fail", "agent_failed", "unscored"], "b": ["unscored"]}
    assert (values(trials[:1]), trials[0].prompt, tools(trials[0])) == ([0.5, 0], '{"q": 1}', None)


def test_pydantic_evals_names_a_failed_evaluator_as_its_results_and_an_unnamed_case_by_its_input():
    source = {"name": "LLMJudge", "arguments": ["Polite"]}
    cases = [
        {"name": "Case 1", "inputs": "Tea?", "assertions": {"tone": {"value": True, "source": source}}},
        {"name": "b", "evaluator_failures": [{"name": "LLMJudge", "error_message": "x", "source": source}]},
    ]
    found = [
        (t.scenario_id, s.evaluator, s.score) for t in imported({"cases": cases, "failures": []}) for s in t.scores
    ]
    assert found == [("Tea?", "tone", 1), ("b", "tone", None)]


def test_strands_evals_reports_without_names_are_different_evaluators():
    report = {"cases": [{"name": "a"}], "scores": [1], "test_passes": [True]}
    lacking = {"scores": [0], "detailed_results": [[{"label": "not_applicable", "test_pass": False}]]}
    (trial,) = imported([report, report | lacking])
    assert [(score.evaluator, score.status) for score in trial.scores] == [("score", "scored"), ("score 2", "unscored")]


def test_strands_evals():
    session = {
        "traces": [{"spans": [{"tool_call": {"name": "find", "arguments": {}}, "tool_result": {"content": "x"}}]}]
    }
    skipped = [{"label": "not_applicable", "test_pass": True}]
    entries = [
        ("a#1", "Tea?", 1, "Right", [{}], session),
        ("a#2", "Tea?", 0, "An error occurred: boom", [], None),
        ("a#3", "Tea?", 0, "Evaluator error: boom", [], []),
        ("bug#1", "One", 0, "An error occurred: said the agent", [{}], ["find"]),
        ("bug#2", "Two", 0, "Nothing to judge", skipped, []),
    ]
    report = {
        "cases": [{"name": e[0], "input": e[1], "evaluator": "Equals", "actual_trajectory": e[5]} for e in entries],
        **{
            key: [entry[at] for entry in entries] for at, key in enumerate(["scores", "reasons", "detailed_results"], 2)
        },
        "test_passes": [],
    }
    trials = imported(report)
    assert states(trials) == {"a": ["pass", "agent_failed", "unscored"], "bug#1": ["fail"], "bug#2": ["not_applicable"]}
    assert list(map(tools, trials)) == [["find"], None, [], ["find"], []]


def test_a_file_from_the_agentcore_sdks_own_runner(monkeypatch):
    from bedrock_agentcore import evaluation

    from tests.collector.traces.recordings import strands_session
    from tests.standin.server import StandIn

    prompts = {"price": "How much is Dune?", "chat": "Hello", "crash": "boom", "late": "Hello, late"}
    spans = {}

    def invoke(turn):
        if turn.payload == "boom":
            raise KeyError("isbn")
        spans[turn.session_id] = [] if "late" in turn.payload else recorded[turn.payload]
        return evaluation.AgentInvokerOutput(agent_output="")

    class Collector(evaluation.AgentSpanCollector):
        def collect(self, session_id, start_time, end_time):
            return [
                each | {"attributes": each["attributes"] | {"session.id": session_id}} for each in spans[session_id]
            ]

    recorded = {prompt: strands_session(prompt) for prompt in prompts.values()}
    evaluators = evaluation.EvaluatorConfig(evaluator_ids=["Builtin.Helpfulness", "Builtin.ToolSelectionAccuracy"])
    scenarios = [evaluation.PredefinedScenario(scenario_id=name, turns=[{"input": p}]) for name, p in prompts.items()]
    with StandIn() as aws:
        for name, value in aws.environment.items():
            monkeypatch.setenv(name, value)
        result = evaluation.OnDemandEvaluationDatasetRunner(region="us-east-1").run(
            evaluation.EvaluationRunConfig(evaluator_config=evaluators, evaluation_delay_seconds=0),
            evaluation.Dataset(scenarios=scenarios),
            invoke,
            Collector(),
        )
    found = {
        trial.scenario_id: [score.status for score in trial.scores] for trial in imported(result.model_dump_json())
    }
    assert found == {
        "price": ["scored", "scored"],
        "chat": ["scored", "not_applicable"],
        "crash": ["agent_failed", "agent_failed"],
        "late": ["unscored", "unscored"],
    }


def test_the_agentcore_sdks_errors_and_directions():
    def scenario(name, *results, **fields):
        judged = [{"evaluator_id": "Builtin.Refusal", "results": results}] if results else []
        return {"scenario_id": name, "evaluator_results": judged, **fields}

    denied = "An error occurred (AccessDeniedException) when calling the InvokeAgentRuntime operation"
    scenarios = [
        scenario("turns", {"value": 1}, {"value": 0}, {"value": 0}, {"value": 0}),
        scenario("partly", {"value": 0}, {"errorCode": "SDKError", "errorMessage": "late"}),
        scenario("denied", status="FAILED", error=denied),
    ]
    assert values(imported({"scenario_results": scenarios})) == [0.75, None, None]


def test_a_result_file_with_a_part_missing_gets_a_sentence():
    assert "looks like results of deepeval, but cannot be read: it lacks the key 'name'" in refused({"testCases": [{}]})
    assert "no rows of results" in refused({"scenario_results": []})


@pytest.mark.parametrize("tool", ["promptfoo", "inspect-ai", "pydantic-evals", "strands-agents-evals", "deepeval"])
def test_each_tools_own_file_gives_the_true_results(shared_data, tool):
    trials = imported(next((shared_data / "peer-files-current").glob(f"{tool}-*.json")))
    true = {"refund": ["pass"] * 2, "lookup": ["pass"] * 2, "wrong_answer": ["fail"] * 2, "flaky": ["pass", "fail"]}
    assert states(trials) == true | ({} if tool == "deepeval" else {"crash": ["agent_failed"] * 2})
    flaky = sorted((trial for trial in trials if trial.scenario_id == "flaky"), key=lambda trial: trial.trial)
    assert [(trial.response, tools(trial)) for trial in flaky] == [("ok", ["search", "answer"]), ("bad", ["search"])]


def test_published_files_import(shared_data):
    folder = shared_data / "peer-files"
    found = {file.name: imported(file) for file in (*folder.glob("inspect-ai/*"), *folder.glob("deepeval/*"))}
    assert sorted(map(len, found.values())) == [1, 1, 1, 1, 3, 4, 10]
    assert len(next(trials for name, trials in found.items() if "browser" in name)[0].tool_calls) == 4
    report = folder / "strands-evals" / "custom_evaluator_report.json"
    assert "give it with --range" in refused(report)
    assert sorted(values(imported(report, "--range", "0:4"))) == [0.5, 1, 1]
