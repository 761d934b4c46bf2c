import asyncio
import base64
import itertools
import json
import random

import pytest

from regate.collector.traces.otlp import otlp_documents
from regate.collector.traces.sessions import read_session, read_sessions
from tests.collector.traces.recordings import as_otlp, genai_turn, record, span, strands_session

PROMPTS = ("How much are Dune, Emma?", "Ship Emma to Norway")


def calls(session):
    return [(call.name, call.arguments, call.result) for call in session.tool_calls]


@pytest.fixture(params=["unified", "split", "latest conventions", "otlp"])
def strands(request, monkeypatch):
    from bedrock_agentcore.evaluation.span_to_adot_serializer import convert_strands_to_adot
    from strands.telemetry.tracer import get_tracer

    from regate.collector.worker import spans as in_process

    in_process.install()
    monkeypatch.setattr(get_tracer(), "use_latest_genai_conventions", request.param == "latest conventions")
    if request.param == "split":
        monkeypatch.setattr(in_process.Capture, "documents", lambda captured: convert_strands_to_adot(captured.started))
    documents = strands_session(*PROMPTS)
    if request.param == "otlp":
        return otlp_documents(as_otlp(documents, lambda text: base64.b64encode(bytes.fromhex(text)).decode()))
    return documents


def test_a_real_strands_agent_is_read_in_any_order(strands):
    session = read_session(random.Random(1).sample(strands * 2, len(strands) * 2))
    assert session.missing(2) is None
    assert session.missing(3) == "the agent's span arrived for 2 of 3 turns"
    assert tuple(turn.prompt for turn in session.turns) == PROMPTS
    assert session.response.strip() == "Emma costs $8. Shipping to Norway is $6."
    assert calls(session) == [
        ("search_books", {"title": "Dune"}, "Dune costs $12."),
        ("search_books", {"title": "Emma"}, "Emma costs $8."),
        ("search_books", {"title": "Emma"}, "Emma costs $8."),
        ("shipping_fee", {"country": "Norway"}, "Shipping to Norway is $6."),
    ]
    assert [(call.turn, call.step) for call in session.tool_calls] == [(0, 0), (0, 0), (1, 0), (1, 1)]
    assert (session.input_tokens, session.output_tokens) == (500, 100)
    assert len(set(session.tool_span_ids)) == 4
    assert len(session.documents) == len(strands)


def test_part_of_a_trace_is_never_taken_for_another_whole(strands):
    whole, chance = read_session(strands), random.Random(2)
    cycles = [each["spanId"] for each in strands if each.get("name") == "execute_event_loop_cycle"]
    parts = [[each for each in strands if chance.random() > lost] for lost in (0.03, 0.1, 0.3) for _ in range(100)]
    for cycle in cycles:
        gone = {cycle} | {each["spanId"] for each in strands if each.get("parentSpanId") == cycle}
        parts.append([each for each in strands if each["spanId"] not in gone])
    sessions = [read_session(part) for part in parts]
    assert sum(session.missing(2) is not None for session in sessions) > 150
    for session in sessions:
        if session.missing(2) is None:
            assert (session.tool_calls, session.response) == (whole.tool_calls, whole.response)


@pytest.mark.parametrize("unified", [False, True])
def test_no_choice_of_whole_spans_hides_a_call_in_what_a_runtime_sends(unified):
    """Each span comes with its record, or neither does. A late batch can hold a whole cycle with its tool."""
    from tests.standin import container
    from tests.standin.shop import Shop

    documents = []
    turn = container.Turn("session", Shop(), Shop().agent(), unified, documents.extend)
    asyncio.run(container.serve(turn, b'{"prompt": "Refund order 7"}'))
    ids = [each["spanId"] for each in documents if "name" in each]
    parts = (set(itertools.compress(ids, kept)) for kept in itertools.product([0, 1], repeat=len(ids)))
    sessions = (read_session(each for each in documents if each["spanId"] in part) for part in parts)
    whole = {tuple(call.name for call in each.tool_calls) for each in sessions if each.missing(1) is None}
    assert whole == {("lookup", "refund")}


def test_a_cycle_of_an_earlier_session_is_not_waited_for():
    """Strands names it where one `invocation_state` serves every request."""
    documents = strands_session("How much is Dune?")
    first = next(each for each in documents if each["name"] == "execute_event_loop_cycle")
    first["attributes"]["event_loop.parent_cycle_id"] = "elsewhere"
    assert read_session(documents).missing(1) is None


def test_a_crash_keeps_its_calls_and_names_its_cause():
    session = read_session(strands_session("Ship Emma to Norway", crashes_on="Norway"))
    assert session.missing(1) is None
    assert [call.name for call in session.tool_calls] == ["search_books", "shipping_fee"]
    assert (session.failure.kind, session.failure.type, session.response) == ("model", "KeyError", None)


def test_errors_are_seen_before_the_agent_span_arrives():
    attributes = {"gen_ai.operation.name": "chat", "http.response.status_code": 429}
    session = read_session([span("chat", 0, 1, "late", attributes=attributes, status={"code": "ERROR"})])
    assert [(error.kind, error.http_status) for error in session.errors] == [("model", 429)]
    assert session.missing(1) == "no agent span arrived"


def langgraph():
    def message(kind, content, **fields):
        return {"lc": 1, "type": "constructor", "id": [], "kwargs": {"type": kind, "content": content, **fields}}

    tool = {"traceloop.span.kind": "tool", "traceloop.entity.name": "stock"}
    return [
        span("graph", 0, 50, "unexported", attributes={"traceloop.span.kind": "workflow"}),
        span("tool", 10, 20, "graph", attributes=tool),
        record(
            "graph",
            {"inputs": {"messages": [["user", "Any tea?"]]}},
            {"outputs": {"messages": [message("human", "Any tea?"), message("ai", [{"type": "text", "text": "No."}])]}},
        ),
        record(
            "tool",
            {"input_str": "{'item': 'tea'}", "inputs": {"item": "tea"}},
            {"output": message("tool", "none", tool_call_id="1"), "kwargs": {}},
        ),
    ]


def openinference():
    def kind(name, **attributes):
        return {"openinference.span.kind": name, **{key.replace("_", "."): v for key, v in attributes.items()}}

    tool = kind("TOOL", tool_name="stock", input_value="{'item': 'tea'}", output_value="none")
    return [
        span("agent", 0, 50, attributes=kind("AGENT", input_value="Any tea?", output_value='{"output": "No."}')),
        span("handoff", 5, 6, "agent", attributes=kind("TOOL", input_value="a", output_value="b")),
        span("tool", 10, 20, "agent", attributes=tool),
    ]


def adk():
    def model(text):
        request = {"contents": [{"role": "user", "parts": [{"text": "Any tea?"}]}]}
        response = {"content": {"role": "model", "parts": [{"text": "Hm.", "thought": True}, {"text": text}]}}
        return {
            "gcp.vertex.agent.llm_request": json.dumps(request),
            "gcp.vertex.agent.llm_response": json.dumps(response),
        }

    tool = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "stock",
        "gcp.vertex.agent.tool_call_args": '{"item": "tea"}',
        "gcp.vertex.agent.tool_response": '{"content": [{"type": "text", "text": "none"}], "isError": false}',
    }
    return [
        span("agent", 0, 50, attributes={"gen_ai.operation.name": "invoke_agent"}),
        span("first", 1, 21, "agent", attributes=model("Looking.")),
        span("tool", 10, 20, "first", attributes=tool),
        span("merged", 20, 21, "first", attributes=tool | {"gen_ai.tool.name": "(merged tools)"}),
        span("second", 30, 40, "agent", attributes=model("No.")),
    ]


@pytest.mark.parametrize("convention", [langgraph, openinference, adk])
def test_each_convention_gives_the_same_turn(convention):
    session = read_session(convention())
    assert (session.missing(1), session.prompt, session.response, session.latency_ms) == (None, "Any tea?", "No.", 50)
    assert calls(session) == [("stock", {"item": "tea"}, "none")]


@pytest.mark.parametrize(
    ("kept", "why"),
    [
        ([], "no span arrived"),
        ([2, 3], "only event records arrived"),
        ([1, 3], "no agent span arrived"),
        ([0, 1, 2], "without their event records"),
        ([0, 1, 3], "without their event records"),
        ([0, 2, 3], "without their spans"),
    ],
)
def test_a_split_trace_says_what_it_lacks(kept, why):
    assert why in read_session([langgraph()[index] for index in kept]).missing(1)


def test_only_overlapping_siblings_share_a_step():
    documents = genai_turn("hi", "ho", [(name, {}, 1) for name in "abc"])
    documents[1]["endTimeUnixNano"] = documents[2]["startTimeUnixNano"] + 1
    assert [call.step for call in read_session(documents).tool_calls] == [0, 0, 1]


def test_a_failed_tool_has_an_error_and_no_result():
    documents = genai_turn("hi", "ho", [("a", {}, [{"text": "Out of paper"}])])
    documents[1]["attributes"]["gen_ai.tool.status"] = "error"
    (call,) = read_session(documents).tool_calls
    assert (call.error, call.result) == ("Out of paper", None)


def test_an_answer_in_json_stays_as_it_was():
    answer = '{"message": "hello", "output": 3}'
    assert read_session(genai_turn("hi", answer)).response == answer


def test_a_model_call_recorded_twice_counts_once():
    usage = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 7, "gen_ai.usage.output_tokens": 2}
    models = [
        ("outer", 1, 9, "a0", "x"),
        ("inner", 2, 8, "outer", "y"),
        ("beside", 3, 7, "a0", "z"),
        ("next", 11, 12, "a0", "x"),
    ]
    session = read_session(genai_turn("hi", "ho") + [span(*m[:4], attributes=usage, scope=m[4]) for m in models])
    assert (session.input_tokens, session.output_tokens) == (14, 4)


def test_sessions_are_told_apart_and_log_lines_passed_over():
    documents = [
        *genai_turn("second", "b", trace="02", start=200, session="one"),
        *genai_turn("alone", "c", trace="03", start=100),
        *genai_turn("first", "a", trace="04", session="one"),
        {"body": "started"},
        {"traceId": "04", "spanId": "a0", "body": "a log line"},
    ]
    assert [[turn.prompt for turn in s.turns] for s in read_sessions(documents)] == [["first", "second"], ["alone"]]


def test_spans_that_are_their_own_ancestors_do_not_hang():
    documents = genai_turn("hi", "ho", [("a", {}, 1)])
    documents[0]["parentSpanId"] = "b1"
    assert len(read_session(documents).turns) == 1


@pytest.mark.parametrize(
    ("name", "turns", "tools", "whole"),
    [
        ("strands_add_numbers.adot", 1, [("add_numbers", {"a": 2, "b": 2})], True),
        ("strands_three_turns_partial.adot", 3, [], False),
        ("langgraph_two_turns.adot", 2, [], True),
        ("langgraph_events_only.adot", 0, [], False),
        ("adk_helm_tempo.otlp", 1, [("helm_list_releases", {})], True),
        ("langchain_openinference.otlp", 1, [("tavily_search", None), ("tavily_extract", None)], True),
    ],
)
def test_recorded_traces(shared_data, name, turns, tools, whole):
    content = json.loads((shared_data / "traces" / f"{name}.json").read_bytes())
    if name.endswith("otlp"):
        content = [d for export in ([content] if "batches" in content else content) for d in otlp_documents(export)]
    (session,) = read_sessions(content)
    assert (len(session.turns), session.missing(turns or 1) is None) == (turns, whole)
    assert [call.name for call in session.tool_calls] == [name for name, _ in tools]
    for call, (_, arguments) in zip(session.tool_calls, tools, strict=True):
        assert isinstance(call.arguments, dict)
        assert arguments in (None, call.arguments)


@pytest.mark.parametrize(
    ("printed", "result", "error"),
    [
        ("content='{\\n \"fee\": 4.95}' name='fee' id='lc_1' tool_call_id='c1'", {"fee": 4.95}, None),
        ("content=[{'type': 'text', 'text': 'free'}] name='fee' tool_call_id='c1' artifact={'a': 1}", "free", None),
        ("content=\"It's down\" name='fee' tool_call_id='c1' status='error'", None, "It's down"),
        ("content=none", "content=none", None),
    ],
)
def test_a_printed_tool_message_is_unwrapped(printed, result, error):
    documents = genai_turn("Fee?", "Here", [("fee", {}, None)])
    documents[1]["attributes"]["gen_ai.tool.call.result"] = printed
    (call,) = read_session(documents).tool_calls
    assert (call.result, call.error) == (result, error)
