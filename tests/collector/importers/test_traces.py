import json

import pytest
import yaml

from tests.collector.importers.commands import gate, imported, refused, run, states, write, write_suite
from tests.collector.project import write_module
from tests.collector.traces.recordings import as_otlp, genai_turn, strands_session

STOCK = {"id": "stock", "prompt": "Any tea?", "required_concepts": ["no"], "expected_trajectory": ["stock"]}
TURN = genai_turn("any  TEA?", "No.", [("stock", {"item": "tea"}, 0)])
FORMS = {
    "documents": TURN,
    "lines": "\n".join(map(json.dumps, TURN)),
    "Evaluate's input": {"sessionSpans": TURN},
    "a query's results": {"results": [[{"field": "@message", "value": json.dumps(each)}] for each in TURN]},
    "two log groups": "".join(json.dumps({"events": [{"message": json.dumps(each)}]}, indent=1) for each in TURN),
    "OTLP": as_otlp(TURN),
}


@pytest.mark.parametrize("content", FORMS.values(), ids=FORMS)
def test_a_trace_is_scored_against_the_scenario_with_its_prompt(content):
    write_suite(STOCK)
    (trial,) = imported(content)
    assert {score.evaluator: score.score for score in trial.scores} == {
        "required_concepts": 1,
        "expected_trajectory": 1,
    }
    assert (trial.tool_calls[0].arguments, trial.latency_ms, len(json.loads(trial.spans))) == ({"item": "tea"}, 100, 2)


def test_a_crash_that_the_agents_server_answers_with_500_is_no_outage():
    write_suite(STOCK)
    (agent,) = genai_turn("Any tea?", None, status={"code": "ERROR", "message": "KeyError"})
    agent["attributes"]["http.status_code"] = 500
    assert states(imported([agent])) == {"stock": ["agent_failed"]}


def test_sessions_are_trials_and_only_the_agents_faults_count():
    def failing(trace, message):
        return genai_turn("Any tea?", None, trace=trace, start=int(trace), status={"code": "ERROR", "message": message})

    write_suite(
        STOCK, {"id": "two", "turns": ["One", "Two"], "forbidden_tools": ["delete"], "required_concepts": ["x"]}
    )
    documents = [
        *TURN,
        *genai_turn("Any tea?", "Yes.", trace="01", start=1),
        *failing("02", "KeyError"),
        *failing("03", "ThrottlingException"),
        *genai_turn("One", "x", [("delete", {}, 1)], trace="04"),
        *genai_turn("Unrelated", "x", trace="05"),
    ]
    assert "Left out 1 session" in run("import", write(documents)).stderr
    trials = imported(documents)
    assert states(trials) == {"stock": ["pass", "fail", "agent_failed", "unscored"], "two": ["unscored"]}
    assert [score.evaluator for score in trials[-1].scores if score.veto] == ["forbidden_tools"]


def test_a_trace_without_text_is_no_wrong_answer():
    write_suite(STOCK)
    assert states(imported(as_otlp(genai_turn("Any tea?", None)))) == {"stock": ["unscored"]}


def test_the_suites_own_evaluators_score_traces_and_a_gap_is_unscored():
    judge = write_module("def brief(attempt):\n    return len(attempt.response) < 5")
    write_suite(STOCK, {"id": "other", "prompt": "Hi"}, evaluators=[f"{judge}:brief"])
    assert imported(TURN, "--branch", "main")[0].scores[-1].evaluator == "brief"
    assert gate()["outcome"] == "unscored"


def test_traces_say_what_they_need():
    assert "1 turn, tools: stock" in refused(TURN)
    write_suite(STOCK | {"prompt": "Other"})
    assert "Name the scenario with --scenario" in refused(TURN)
    assert "Did you mean 'stock'?" in refused(TURN, "--scenario", "stok")
    assert states(imported(TURN, "--scenario", "stock")) == {"stock": ["pass"]}
    write_suite(STOCK, STOCK | {"id": "twin"})
    assert "fits the scenarios 'stock' and 'twin'" in refused(TURN)
    named = [TURN[0] | {"attributes": TURN[0]["attributes"] | {"scenario_id": "twin"}}, TURN[1]]
    assert list(states(imported(named))) == ["twin"]
    assert "cannot be read" in refused([TURN[0] | {"startTimeUnixNano": "soon"}])


def test_a_recorded_session_becomes_a_scenario_that_it_passes():
    write(strands_session("How much are Dune, Emma?", "Is Dune in stock?"), "trace")
    write(run("scenario", "trace").stdout, "recorded.yaml")
    (scenario,) = yaml.safe_load(run("scenario", "trace").stdout)["scenarios"]
    assert scenario["turns"] == ["How much are Dune, Emma?", "Is Dune in stock?"]
    assert scenario["context"]["fixtures"] == [
        {"tool": "search_books", "arguments": {"title": "Dune"}, "result": "Dune costs $12."},
        {"tool": "search_books", "arguments": {"title": "Emma"}, "result": "Emma costs $8."},
        {"tool": "check_stock", "result": "4 copies are in stock."},
    ]
    assert "1 score (1 scored)" in run("import", "trace", "--suite", "recorded.yaml").stdout


def test_a_scenario_holds_no_secret_and_its_stand_ins_agree(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "fake-key-123")
    private = ["Ann@shop.test", "hunter22", "4111 1111 1111 1111", "+44 20 7946 0958", "210987654321", "fake-key-123"]
    call = ("login", {"password": "hunter22"}, {"mail": "ann@shop.test", "host": "10.1.2.3", "card": 4111111111111111})
    printed = run(
        "scenario", write(genai_turn(" and ".join([*private, "order 1234 of 2026-03-14"]), "Done", [call]))
    ).stdout
    assert not [text for text in (*private, "10.1.2.3", "4111", "ann") if text in printed.replace("scenarios", "")]
    (scenario,) = yaml.safe_load(printed)["scenarios"]
    assert scenario["prompt"].startswith(scenario["context"]["fixtures"][0]["result"]["mail"])
    assert scenario["prompt"].endswith("order 1234 of 2026-03-14")


def test_a_scenario_needs_one_whole_session():
    write([*TURN, *genai_turn("Hi", "Ho", trace="01", session="second")], "trace")
    assert "holds 2 sessions" in run("scenario", "trace", exits=2).stderr
    assert "id: greet" in run("scenario", "trace", "--session", "sec", "--id", "greet").stdout
    assert "is incomplete" in run("scenario", write(TURN[1:]), exits=2).stderr


CALLED = "llm.output_messages.0.message.tool_calls.0.tool_call.function.name"


@pytest.mark.parametrize(
    ("attributes", "score"),
    [
        ({CALLED: "refund"}, 0),
        ({CALLED: "lookup"}, 1),
        ({"output.value": '{"content": [{"type": "mcp_tool_use", "id": "1", "name": "refund", "input": {}}]}'}, 0),
        ({"output.value": '{"candidates": [{"content": {"parts": [{"functionCall": {"name": "refund"}}]}}]}'}, 0),
        ({"llm.finish_reason": "tool_calls"}, None),
        ({}, None),
    ],
)
def test_a_call_may_show_only_in_the_models_span(attributes, score):
    write_suite({"id": "s", "prompt": "p", "forbidden_tools": ["refund"]})
    root = {"traceId": "ab", "spanId": "1", "name": "main", "startTimeUnixNano": 1, "endTimeUnixNano": 9}
    model = root | {"spanId": "2", "parentSpanId": "1", "attributes": {"openinference.span.kind": "LLM", **attributes}}
    root["attributes"] = {"input.value": "p", "output.value": "Done."}
    (trial,) = imported([root, model], "--scenario", "s")
    assert (trial.scores[0].score, trial.scores[0].outage) == (score, False)


def test_recorded_traces_are_scored(shared_data):
    write_suite({"id": "s", "prompt": "p", "expected_trajectory": []})
    found = {}
    for file in (*shared_data.glob("traces/*.adot.json"), *shared_data.glob("traces/*.otlp.json")):
        (trial,) = imported(file, "--scenario", "s")
        whole = trial.scores[0].status == "scored"
        found[file.name.partition(".")[0]] = [call.name for call in trial.tool_calls] if whole else None
    assert found == {
        "strands_add_numbers": ["add_numbers"],
        "strands_mcp1_split": ["check_stock"],
        "strands_mcp2_split": ["check_stock"],
        "strands_three_turns_partial": None,
        "langgraph_two_turns": [],
        "langgraph_events_only": None,
        "langchain_openinference": ["tavily_search", "tavily_extract"],
        "adk_helm_tempo": ["helm_list_releases"],
    }
