import json

import pytest

from regate.collector.traces.completeness import Certainty, certainty
from regate.collector.traces.otlp import otlp_documents
from regate.collector.traces.sessions import read_session
from tests.collector.traces.recordings import genai_turn, span, strands_session

CHAT = {"gen_ai.operation.name": "chat"}
CONVENTIONS = {
    "OTel GenAI": lambda name, id_: {
        "gen_ai.output.messages": json.dumps([{"parts": [{"type": "tool_call", "id": id_, "name": name}]}])
    },
    "OpenInference": lambda name, id_: {
        "llm.output_messages.0.message.tool_calls.0.tool_call.function.name": name,
        "llm.output_messages.0.message.tool_calls.0.tool_call.id": id_,
    },
    "Traceloop": lambda name, id_: {
        "gen_ai.completion.0.tool_calls.0.name": name,
        "gen_ai.completion.0.tool_calls.0.id": id_,
    },
    "ADK": lambda name, id_: {
        "gcp.vertex.agent.llm_response": json.dumps(
            {"content": {"parts": [{"function_call": {"id": id_, "name": name}}]}}
        )
    },
    "OpenAI Agents": lambda name, id_: {
        "gen_ai.output.messages": json.dumps(
            [{"parts": [{"content": f"ResponseFunctionToolCall(arguments='{{}}', call_id='{id_}', name='{name}')"}]}]
        )
    },
}


def turn(asked, ran, convention="OTel GenAI", last=None):
    """A model call for each tool that is asked for, recorded twice, then the one that answers."""
    asking = [
        span(f"{recorder}{n}", 10 * n - 4, 10 * n, "a0", attributes=CHAT | CONVENTIONS[convention](name, f"call{n}"))
        for n, name in enumerate(asked, 1)
        for recorder in ("framework", "client")
    ]
    answering = span("answer", 90, 99, "a0", attributes=CHAT | (last or {}))
    return [*genai_turn("Refund both", "Done.", [(name, {}, "ok") for name in ran]), *asking, answering]


def judged(documents):
    session = read_session(documents)
    return None if session.missing(split=False) else certainty(session.traces)


@pytest.mark.parametrize("convention", CONVENTIONS)
def test_a_call_that_the_model_asked_for_must_have_its_span(convention):
    asked = ["lookup", "refund", "refund"]
    assert judged(turn(asked, asked, convention)) is Certainty.LIKELY
    assert judged(turn(asked, ["lookup", "refund"], convention)) is None
    assert judged(turn(asked, ["refund", "refund"], convention)) is None


def test_a_hand_off_and_a_tool_that_the_agent_lacks_are_not_waited_for():
    assert judged(turn(["transfer_to_billing"], [])) is Certainty.LIKELY
    told = {"gen_ai.prompt.2.content": "Error: refund is not a valid tool, try one of [lookup]."}
    assert judged(turn(["refund"], [], last=told)) is Certainty.LIKELY


def test_hints_of_a_missing_span_raise_doubt():
    assert judged(turn([], [], last=CONVENTIONS["OTel GenAI"]("final_result", "1"))) is Certainty.DOUBTFUL
    assert judged(genai_turn("Hello", "Hi")) is Certainty.DOUBTFUL
    agent, answer = turn([], [])
    assert judged([agent, answer]) is Certainty.LIKELY
    assert judged([agent | {"endTimeUnixNano": 3 * 10**9}, answer]) is Certainty.DOUBTFUL


def test_a_strands_trace_proves_itself_unless_another_agent_could_hide_in_it():
    def served(*, request_ms=9, tool_ms=1):
        documents = strands_session("How much is Dune?")
        for order, each in enumerate(documents):
            lasts = tool_ms if each["name"].startswith("execute_tool") else 9
            each |= {"startTimeUnixNano": order, "endTimeUnixNano": lasts * 10**6}
            each["parentSpanId"] = each.get("parentSpanId") or "request"
        return [*documents, span("request", 0, request_ms, "outside", trace=documents[0]["traceId"], kind="SERVER")]

    assert judged(served()) is Certainty.PROVEN
    assert judged(served()[:-1]) is Certainty.LIKELY
    assert judged(served(request_ms=3000)) is Certainty.LIKELY
    assert judged(served(tool_ms=3000)) is Certainty.LIKELY


@pytest.mark.parametrize(
    ("name", "found"),
    [
        ("strands_add_numbers.adot", Certainty.PROVEN),
        ("langgraph_two_turns.adot", Certainty.LIKELY),
        ("langchain_openinference.otlp", Certainty.LIKELY),
        ("adk_helm_tempo.otlp", Certainty.LIKELY),
    ],
)
def test_a_recording_is_whole_and_lacks_any_tool_span_that_is_taken_out(shared_data, name, found):
    documents = json.loads((shared_data / "traces" / f"{name}.json").read_bytes())
    if name.endswith("otlp"):
        exports = documents if isinstance(documents, list) else [documents]
        documents = [document for export in exports for document in otlp_documents(export)]
    assert judged(documents) is found
    for span_id in read_session(documents).tool_span_ids:
        assert judged([each for each in documents if each.get("spanId") != span_id]) is None
