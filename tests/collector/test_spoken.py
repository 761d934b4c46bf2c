import json

import pytest

from regate.collector.adapters.replies import join_stream, read_reply, reply_of
from regate.collector.messages.spoken import without_reasoning
from regate.datasets import RegateError


@pytest.mark.parametrize(
    ("text", "seen"),
    [
        ("<think>Oslo?</think>\nBergen.", "Bergen."),
        ("Oslo?</think>Bergen.", "Bergen."),
        ("<thinking>Oslo, or", ""),
        ("1 < 2", "1 < 2"),
        ("[THINK]Oslo?[/THINK]Bergen.", "Bergen."),
        ("<|channel|>analysis<|message|>Oslo?<|end|><|start|>assistant<|channel|>final<|message|>Bergen.", "Bergen."),
        ("Use the <think> tag.", "Use the <think> tag."),
    ],
)
def test_reasoning_in_tags_is_no_part_of_the_answer(text, seen):
    assert without_reasoning(text) == seen


def said(text, role="assistant"):
    return {"role": role, "content": [{"text": text}]}


@pytest.mark.parametrize(
    "reply",
    [
        {"content": {"role": "model", "parts": [{"text": "Oslo?", "thought": True}, {"text": "Bergen."}]}},
        {"candidates": [{"content": {"parts": [{"text": "Bergen."}]}}]},
        {"content": [{"type": "reasoning", "text": "Oslo?"}, {"type": "text", "text": "Bergen."}]},
        {"output": [{"type": "reasoning", "content": [{"text": "Oslo?"}]}, said("Looking"), said("Bergen.")]},
        {"result": "success", "answer": "Bergen."},
        {"message": "success", "data": {"answer": "Bergen.", "sources": ["Oslo"]}},
        {"statusCode": 200, "body": '{"response": "Bergen."}'},
        [{"output": "Bergen."}],
        [said("Where?", "user"), said("Bergen.")],
        {"choices": [{"message": {"role": "assistant", "content": None, "refusal": "Bergen."}}]},
        {"content": [{"text": "Ber"}, {"citationsContent": {"content": [{"text": "gen."}]}}]},
        {"role": "assistant", "blocks": [{"block_type": "thinking", "text": "Oslo?"}, {"text": "Bergen."}]},
        {"raw": "Bergen.", "tasks_output": [{"raw": "Oslo?"}]},
        {"result": {"kind": "task", "artifacts": [{"parts": [{"kind": "text", "text": "Bergen."}]}]}},
        {
            "results": {
                "writer": {"result": {"message": said("Bergen.")}},
                "critic": {"result": {"message": said("No")}},
            },
            "node_history": [{"node_id": name} for name in ("writer", "critic", "writer")],
        },
    ],
)
def test_the_answer_is_what_the_user_would_see(reply):
    assert reply_of(reply).response == "Bergen."


def test_the_users_own_words_are_no_answer():
    assert reply_of({"messages": [said("Oslo."), said("Bergen?", "user")]}).response == ""


def test_text_on_either_side_of_a_call_stays_apart():
    blocks = [{"text": "Order 4"}, {"type": "server_tool_use", "id": "1", "name": "search"}, {"text": "7 left"}]
    assert reply_of({"role": "assistant", "content": blocks}).response == "Order 4\n\n7 left"


def test_a_list_of_adks_events_gives_its_answer_and_its_calls():
    parts = [
        ("model", {"functionCall": {"id": "1", "name": "stock", "args": {}}}),
        ("user", {"functionResponse": {"id": "1", "name": "stock", "response": {"in": "Oslo"}}}),
        ("model", {"text": "Bergen."}),
    ]
    reply = reply_of([{"author": "shop", "content": {"role": role, "parts": [part]}} for role, part in parts])
    assert (reply.response, [call.name for call in reply.tool_calls]) == ("Bergen.", ["stock"])


@pytest.mark.parametrize(
    "reply",
    [
        {"status": "error", "message": "It broke"},
        {"statusCode": 500, "body": "It broke"},
        {"type": "result", "is_error": True, "result": "It broke"},
        {"result": {"isError": True, "content": [{"type": "text", "text": "It broke"}]}},
        {"result": {"kind": "task", "status": {"state": "failed", "message": {"parts": [{"text": "It broke"}]}}}},
    ],
)
def test_a_reply_that_says_it_failed_is_no_answer(reply):
    assert "It broke" in reply_of(reply).error


@pytest.mark.parametrize(
    "event",
    [
        {"type": "error", "content": "It broke"},
        {"type": "error", "errorText": "It broke"},
        {"type": "RUN_ERROR", "message": "It broke"},
        {"type": "response.failed", "response": {"error": {"message": "It broke"}}},
        {"force_stop": True, "force_stop_reason": "It broke"},
        {"author": "shop", "errorCode": "MALFORMED_FUNCTION_CALL", "errorMessage": "It broke"},
    ],
)
def test_nor_is_a_stream_that_ends_in_failure(event):
    assert "It broke" in join_stream([{"text": "It is"}, event]).error


def test_a_tools_failure_in_a_stream_is_not_the_agents():
    events = [
        {"type": "tool-output-error", "errorText": "Locked"},
        {"type": "tool_end", "is_error": True, "result": "?"},
    ]
    assert join_stream([*events, "Bergen."]).response == "Bergen."


def test_two_fields_that_could_be_the_answer_are_refused():
    with pytest.raises(RegateError, match=r'`result` and `message`.*response = "message"'):
        reply_of({"result": "success", "message": "Bergen."})


@pytest.mark.parametrize(
    "events",
    [
        ["It", "It is", "It is Bergen."],
        [{"type": "reasoning-delta", "delta": "Oslo?"}, {"type": "text-delta", "delta": "It is Bergen."}],
        [{"candidates": [{"content": {"parts": [{"text": text}]}}]} for text in ("It is ", "Bergen.")],
        [{"message": {"content": text}, "done": False} for text in ("It is ", "Bergen.")],
        [
            {"partial": True, "content": {"parts": [{"text": "It"}]}},
            {"content": {"parts": [{"text": "It is Bergen."}]}},
        ],
        [{"draft": {"messages": [said("Oslo?")]}}, ("updates", {"final": {"messages": [said("It is Bergen.")]}})],
        [({"type": "ai", "id": n, "content": text}, {}) for n, text in [(1, "Oslo?"), (2, "It is "), (2, "Bergen.")]],
        *(
            [{"type": "token", "content": "It is "}, {"type": "token", "content": "Bergen."}, last]
            for last in (
                {"type": "final", "content": "It is Bergen."},
                {"type": "done", "content": "ok"},
                {"type": "sources", "content": "A long page about Oslo"},
                {"type": "run", "data": "3f2a9c1e-0000-4000-8000"},
            )
        ),
        [{"content": "It is "}, {"content": "Bergen."}, {"content": "It is Bergen.", "done": True}],
        [
            {"type": "draft", "content": "It is Oslo."},
            {"type": "progress", "text": "Wait"},
            {"answer": "It is Bergen."},
        ],
        [{"answer": "It is Bergen."}, {"type": "done", "message": "Stream complete"}],
        [{"answer": "It is Oslo."}, {"answer": "It is Bergen."}],
        [{"event": "message", "answer": text} for text in ("It is", " Bergen.")],
        [{"choices": [{"text": text}]} for text in ("It is ", "Bergen.")],
        [{"choices": [{"index": n, "delta": {"content": text}}]} for n, text in enumerate(["It is Bergen.", "Oslo"])],
    ],
)
def test_so_it_is_of_a_stream(events):
    assert join_stream(events).response == "It is Bergen."


@pytest.mark.parametrize("content_type", ["text/event-stream", "text/plain"])
@pytest.mark.parametrize(
    "events",
    [
        [("thinking", {"text": "Oslo?"}), ("tool_result", {"text": "Oslo"}), ("token", {"text": "It is Bergen."})],
        [("status", "Searching"), ("token", "It is "), ("token", "Bergen."), ("done", "ok")],
        [("messages", [{"type": "ai", "id": "1", "content": text}, {}]) for text in ("It is ", "Bergen.")],
    ],
)
def test_the_name_of_a_servers_event_tells_what_it_holds(events, content_type):
    body = "".join(f"event: {name}\ndata: {json.dumps(data)}\n\n" for name, data in events)
    assert read_reply(body.encode(), content_type).response == "It is Bergen."


def test_messages_of_a_stream_stay_apart_and_its_calls_are_recorded():
    reply = join_stream(
        [
            {"type": "TEXT_MESSAGE_CONTENT", "delta": "Order 4"},
            {"type": "TOOL_CALL_START", "toolCallId": "1", "toolCallName": "stock"},
            *({"type": "TOOL_CALL_ARGS", "toolCallId": "1", "delta": piece} for piece in ('{"id":', "99}")),
            {"type": "TEXT_MESSAGE_CONTENT", "delta": "7 left"},
        ]
    )
    assert reply.response == "Order 4\n\n7 left"
    assert [(call.name, call.arguments) for call in reply.tool_calls] == [("stock", {"id": 99})]
