import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from regate.collector.adapters.interface import LiveTrial
from regate.collector.adapters.replies import read_reply
from regate.collector.failures import AgentFailedError, InfrastructureError
from regate.datasets.suite import Scenario


def streamed(*events, newline="\n"):
    body = "".join(f": ping{newline}data: {json.dumps(event, ensure_ascii=False)}{newline * 2}" for event in events)
    return read_reply(body.encode(), "text/event-stream; charset=utf-8")


def plain(value):
    return read_reply(json.dumps(value).encode(), "application/json")


@pytest.mark.parametrize(
    "value",
    [
        "42",
        42,
        {"response": "42", "error": None},
        {"result": {"role": "assistant", "content": [{"text": "4"}, {"toolUse": {}}, {"text": "2"}]}},
        {"output": {"message": {"content": [{"text": "42"}]}}},
        {"choices": [{"message": {"content": "42"}}]},
        {"messages": [{"content": "?"}, {"content": "42"}]},
    ],
)
def test_the_answer_is_found(value):
    assert plain(value).response == "42"


def test_a_structured_answer_stays_json():
    assert plain({"fee": 4.5, "to": "Köln"}).response == '{"fee": 4.5, "to": "Köln"}'


def test_calls_and_tokens_are_read():
    call = {"id": "1", "function": {"name": "stock", "arguments": '{"isbn": 7}'}}
    reply = plain({"choices": [{"message": {"content": None, "tool_calls": [call]}}], "usage": {"prompt_tokens": 3}})
    assert [(each.name, each.arguments) for each in reply.tool_calls] == [("stock", {"isbn": 7})]
    assert (reply.input_tokens, reply.output_tokens) == (3, None)


@given(st.lists(st.text(), max_size=5), st.sampled_from(["\n", "\r\n"]))
def test_streamed_pieces_are_joined_as_they_are(pieces, newline):
    assert streamed(*pieces, newline=newline).response == "".join(pieces)


def test_a_strands_stream_counts_each_piece_once():
    events = [
        event
        for piece in ("4", "2")
        for event in (
            {"event": {"contentBlockDelta": {"delta": {"text": piece}}}},
            f"{{'data': '{piece}', 'agent': ...}}",
        )
    ]
    assert streamed({"init_event_loop": True}, *events, {"message": {"content": [{"text": "42"}]}}).response == "42"


def test_unquoted_pieces_and_json_lines():
    assert read_reply(b"data: 1.10\n\ndata:  euros\n\ndata: [DONE]\n\n", "text/event-stream").response == "1.10 euros"
    assert read_reply(b'{"delta": "4"}\n{"delta": "2"}\n', "application/x-ndjson").response == "42"


@pytest.mark.parametrize(
    ("kind", "raised"), [("KeyError", AgentFailedError), ("ModelThrottledException", InfrastructureError)]
)
def test_an_error_is_never_taken_for_an_answer(kind, raised):
    error = {"error": "it broke", "error_type": kind, "message": "An error occurred during streaming"}
    calls = {"tool_calls": ["refund"]}
    for reply in (streamed("The fee is", calls, error), plain(error | calls)):
        attempt = LiveTrial(Scenario(id="a", prompt="?"), 0, "session")
        with pytest.raises(raised, match="it broke"):
            reply.add_to(attempt)
        assert (attempt.responses, [call.name for call in attempt.tool_calls]) == ([], ["refund"])


def test_an_apology_for_an_outage_is_no_answer():
    assert plain({"response": "Sorry.", "error": "ThrottlingException"}).error == "ThrottlingException"
    assert plain({"response": "We lack that book.", "error": "not_found"}).error is None


def test_json_is_read_whatever_the_server_calls_it():
    assert read_reply('{"answer": "Köln"}'.encode("latin-1"), "text/html", charset="iso-8859-1").response == "Köln"


@pytest.mark.parametrize(
    ("use", "outcome"),
    [
        (
            {"type": "ai", "tool_calls": [{"id": "1", "name": "stock", "args": {"isbn": 7}}]},
            {"type": "tool", "tool_call_id": "1", "content": "2 left"},
        ),
        (
            {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "stock", "input": {"isbn": 7}}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "2 left"}]},
        ),
        (
            {"role": "assistant", "content": [{"toolUse": {"toolUseId": "1", "name": "stock", "input": {"isbn": 7}}}]},
            {"role": "user", "content": [{"toolResult": {"toolUseId": "1", "content": "2 left"}}]},
        ),
    ],
)
def test_the_calls_of_this_turn_are_read_from_a_conversation(use, outcome):
    turn = [{"role": "user", "content": "?"}, use, outcome, {"role": "assistant", "content": "42"}]
    reply = plain({"messages": turn * 2})
    assert reply.response == "42"
    assert [(call.name, call.arguments, call.result) for call in reply.tool_calls] == [("stock", {"isbn": 7}, "2 left")]


def test_the_steps_of_a_langchain_executor_are_its_calls():
    [call] = plain(
        {"output": "42", "intermediate_steps": [[{"tool": "stock", "tool_input": {"isbn": 7}}, 2]]}
    ).tool_calls
    assert (call.name, call.arguments, call.result) == ("stock", {"isbn": 7}, 2)


def test_tokens_are_summed_over_the_messages_of_a_turn():
    said = {"type": "ai", "content": "42", "usage_metadata": {"input_tokens": 3, "output_tokens": 0}}
    reply = plain({"messages": [said, {"type": "human"}, said, said]})
    assert (reply.input_tokens, reply.output_tokens) == (6, 0)


def test_a_tools_words_in_a_stream_are_not_the_agents():
    assert streamed({"type": "tool", "content": "paid"}, {"content": "42"}).response == "42"


@pytest.mark.parametrize("answer", [{"type": "phone_call", "id": 7}, {"type": "tool", "name": "hammer"}])
def test_a_structured_answer_is_not_taken_for_a_call(answer):
    assert (json.loads(plain(answer).response), plain(answer).tool_calls) == (answer, None)
