import pytest

from regate.collector.adapters.replies import join_stream, reply_of
from regate.collector.messages.spoken import without_reasoning
from regate.datasets import RegateError


@pytest.mark.parametrize(
    ("text", "seen"),
    [
        ("<think>Oslo?</think>\nBergen.", "Bergen."),
        ("Oslo?</think>Bergen.", "Bergen."),
        ("<thinking>Oslo, or", ""),
        ("1 < 2", "1 < 2"),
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
    ],
)
def test_so_it_is_of_a_stream(events):
    assert join_stream(events).response == "It is Bergen."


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
