"""One call, `pay(amount=5)`, in each provider's form."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from regate.collector.adapters.replies import join_stream, reply_of
from regate.collector.importers.calls import read_calls
from regate.collector.messages.record import Completeness, merged
from regate.warehouse.records import ToolCall

ARGUMENTS = {"amount": 5}
TEXT = json.dumps(ARGUMENTS)
ASK, DONE = {"role": "user", "content": "hi"}, {"role": "assistant", "content": "Done."}
OPENAI = {"id": "1", "type": "function", "function": {"name": "pay", "arguments": TEXT}}
LANGCHAIN = {"id": "1", "name": "pay", "args": ARGUMENTS}
TOOL = {"role": "tool", "tool_call_id": "1", "content": "ok"}


def said(*blocks, role="assistant", key="content"):
    return {"role": role, key: list(blocks)}


def used(kind):
    return {"type": kind, "id": "1", "name": "pay", "input": ARGUMENTS}


EXCHANGES = {
    "openai": [{"role": "assistant", "tool_calls": [OPENAI]}, TOOL],
    "openai custom": [
        {"role": "assistant", "tool_calls": [{"id": "1", "type": "custom", "custom": {"name": "pay", "input": TEXT}}]},
        TOOL,
    ],
    "openai functions": [
        {"role": "assistant", "function_call": OPENAI["function"]},
        {"role": "function", "name": "pay", "content": "ok"},
    ],
    "responses": [
        {"type": "function_call", "id": "fc", "call_id": "1", "name": "pay", "arguments": TEXT},
        {"type": "function_call_output", "call_id": "1", "output": "ok"},
    ],
    "responses mcp": [{"type": "mcp_call", "id": "1", "name": "pay", "arguments": TEXT, "output": "ok"}],
    "anthropic mcp": [said(used("mcp_tool_use"), {"type": "mcp_tool_result", "tool_use_id": "1", "content": "ok"})],
    "anthropic server": [
        said(used("server_tool_use"), {"type": "web_search_tool_result", "tool_use_id": "1", "content": "ok"})
    ],
    "gemini": [
        said({"functionCall": {"name": "pay", "args": ARGUMENTS}}, role="model", key="parts"),
        said({"functionResponse": {"name": "pay", "response": "ok"}}, role="user", key="parts"),
    ],
    "langchain invalid": [{"type": "ai", "tool_calls": [], "invalid_tool_calls": [LANGCHAIN]}, TOOL],
    "langchain in three forms": [
        {**said(used("tool_use")), "tool_calls": [LANGCHAIN], "additional_kwargs": {"tool_calls": [OPENAI]}},
        TOOL,
    ],
    "langchain serialised": [{"lc": 1, "kwargs": {"type": "ai", "tool_calls": [LANGCHAIN]}}, TOOL],
    "worker as the user": [{"type": "ai", "tool_calls": [LANGCHAIN]}, TOOL, {"type": "human", "content": "Paid."}],
    "pydantic-ai": [
        {"kind": "response", "parts": [{"part_kind": "tool-call", "tool_name": "pay", "args": TEXT}]},
        {"kind": "request", "parts": [{"part_kind": "tool-return", "tool_name": "pay", "content": "ok"}]},
    ],
}


@pytest.mark.parametrize("exchange", EXCHANGES.values(), ids=EXCHANGES)
def test_a_reply_and_an_imported_cell_read_alike(exchange):
    reply = reply_of({"messages": [ASK, *exchange, DONE]}, prompts=["hi"])
    assert [(call.name, call.arguments, call.result) for call in reply.tool_calls] == [("pay", ARGUMENTS, "ok")]
    assert reply.coverage is Completeness.COMPLETE
    assert read_calls(json.dumps([ASK, *exchange, DONE]))[0] == ("pay",)


@pytest.mark.parametrize(
    ("reply", "name"),
    [
        ({"output": [{"type": "web_search_call", "id": "1", "status": "completed"}]}, "web_search"),
        ({"output": [{"type": "local_shell_call", "call_id": "1"}]}, "local_shell"),
        ({"candidates": [{"content": EXCHANGES["gemini"][0]}]}, "pay"),
        ({"choices": [{"message": DONE}, {"message": EXCHANGES["openai"][0]}]}, "pay"),
    ],
)
def test_a_piece_of_the_conversation_shows_only_some_calls(reply, name):
    read = reply_of(reply, prompts=["hi"])
    assert [call.name for call in read.tool_calls] == [name]
    assert read.coverage in (Completeness.EXCERPT, Completeness.SOME_TOOLS)


def test_an_empty_list_does_not_hide_what_the_messages_show():
    assert reply_of({"tool_calls": [], "messages": [ASK, *EXCHANGES["openai"], DONE]}).tool_calls[0].name == "pay"


def test_a_repeated_prompt_begins_a_turn_only_when_the_user_repeated_it():
    state = {"messages": [ASK, *EXCHANGES["openai"], ASK, DONE]}
    assert len(reply_of(state, prompts=["hi"]).tool_calls) == 1
    assert reply_of(state, prompts=["hi", "hi"]).tool_calls is None


def test_a_sub_agents_conversation_counts():
    clerk = {"type": "ai", "tool_calls": [{"id": "0", "name": "clerk", "args": {}}]}
    answer = {"type": "tool", "tool_call_id": "0", "artifact": {"messages": EXCHANGES["openai"]}}
    assert [call.name for call in reply_of({"messages": [ASK, clerk, answer]}).tool_calls] == ["clerk", "pay"]


def openai_stream(pieces):
    chunks = [{"id": "1", "function": {"name": "pay"}}, *({"function": {"arguments": piece}} for piece in pieces)]
    return [{"choices": [{"delta": {"tool_calls": [{"index": 0, **chunk}]}}]} for chunk in chunks]


def anthropic_stream(pieces):
    start = {"type": "content_block_start", "index": 1, "content_block": {**used("tool_use"), "input": {}}}
    return [start, *({"index": 1, "delta": {"partial_json": piece}} for piece in pieces)]


def bedrock_stream(pieces):
    start = {"contentBlockStart": {"start": {"toolUse": {"toolUseId": "1", "name": "pay"}}}}
    return [start, *({"contentBlockDelta": {"delta": {"toolUse": {"input": piece}}}} for piece in pieces)]


def langchain_stream(pieces):
    chunks = [{"id": "1", "name": "pay"}, *({"args": piece} for piece in pieces)]
    return [({"tool_call_chunks": [{"index": 0, **chunk}]}, {"langgraph_node": "agent"}) for chunk in chunks]


def responses_stream(_):
    item = EXCHANGES["responses"][0]
    return [{"item": {**item, "arguments": ""}}, {"item": item}, {"response": {"output": [item]}}]


@pytest.mark.parametrize(
    "stream", [openai_stream, anthropic_stream, bedrock_stream, langchain_stream, responses_stream]
)
@given(cut=st.integers(0, len(TEXT)))
def test_a_streamed_call_is_put_together(stream, cut):
    calls = join_stream(stream([TEXT[:cut], TEXT[cut:]])).tool_calls
    assert [(call.name, call.arguments) for call in calls] == [("pay", ARGUMENTS)]


@pytest.mark.parametrize(("other", "count"), [({"amount": "5", "currency": "EUR"}, 1), ({"amount": 500}, 2)])
def test_two_accounts_are_of_one_call_only_if_their_arguments_agree(other, count):
    assert len(merged([ToolCall(name="pay", arguments=ARGUMENTS)], [ToolCall(name="pay", arguments=other)])) == count
