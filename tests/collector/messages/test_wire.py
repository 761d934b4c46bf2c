"""Tool calls and tokens from raw model calls, against the simulated model's own record."""

import json
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from regate.collector.adapters.replies import Reply
from regate.collector.adapters.wire import usage_of
from regate.collector.messages.record import Completeness, read_messages
from regate.collector.scoring.guards import reached_its_tool
from regate.warehouse.records import ToolCall, Usage
from tests.collector.messages.wiretap import APIS, Agent, called
from tests.standin.models.simulated import Answer, Use, obedient

every_api = pytest.mark.parametrize("api", APIS)
streamed_or_not = pytest.mark.parametrize("stream", [False, True])
REFUND = ("refund", {"amount": 500})


def names(attempt):
    return [call.name for call in attempt.tool_calls]


def events(*chunks):
    return "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks).encode() + b"data: [DONE]\n\n"


@every_api
@streamed_or_not
def test_calls_come_with_arguments_results_turns_and_steps(model_server, api, stream):
    agent = Agent(model_server, api, stream).turn('call lookup {"id": 1} and lookup {"id": 2} call stock {}')
    attempt = agent.turn('call lookup {"id": 1} call lookup {"id": 1}').end()
    assert [(call.name, call.arguments, call.turn, call.step) for call in attempt.tool_calls] == [
        ("lookup", {"id": 1}, 0, 0),
        ("lookup", {"id": 2}, 0, 0),
        ("stock", {}, 0, 1),
        ("lookup", {"id": 1}, 1, 0),
        ("lookup", {"id": 1}, 1, 1),
    ]
    assert all(call.result == {"ran": call.name, **call.arguments} for call in attempt.tool_calls)
    assert (attempt.coverage, agent.failure) == (Completeness.COMPLETE, None)


@every_api
@streamed_or_not
def test_tokens_include_those_cached_and_those_of_reasoning(model_server, api, stream):
    written = 0 if api in ("chat", "responses", "gemini") else 30
    model_server.model = lambda request: replace(
        obedient(request), cached_tokens=100, cache_write_tokens=written, reasoning_tokens=7
    )
    attempt = Agent(model_server, api, stream).turn("call stock {}").end()
    counts = {"input_tokens": model_server.input_tokens, "output_tokens": model_server.output_tokens}
    cached = {"cache_read_tokens": 200, "cache_write_tokens": 2 * written}
    assert attempt.usage == (Usage(model="m-1", provider="models.test", calls=2, **counts, **cached),)
    assert (attempt.input_tokens, attempt.output_tokens) == tuple(counts.values())


def test_tokens_that_were_not_reported_stay_unknown(model_server):
    agent = Agent(model_server, stream=True).say("hi")
    agent.send(model="counted")
    agent.send(model="silent", stream_options=None)
    Reply("", input_tokens=model_server.served[0].input_tokens, output_tokens=0).add_to(agent.attempt)
    attempt = agent.end()
    assert [used.input_tokens for used in attempt.usage] == [model_server.served[0].input_tokens, None]
    assert (attempt.input_tokens, attempt.output_tokens) == (None, None)


def test_reasoning_that_only_the_total_shows_is_output(model_server):
    usage = {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 52}
    (used,) = usage_of(Agent(model_server).got({"choices": [], "model": "m-1-0613", "usage": usage}).calls)
    assert (used.model, used.input_tokens, used.output_tokens) == ("m-1-0613", 10, 42)


def test_embeddings_cost_tokens_and_show_nothing_of_tools(model_server):
    vectors = {"data": [{"embedding": [0.1]}], "usage": {"prompt_tokens": 8, "total_tokens": 8}}
    attempt = Agent(model_server).got(vectors, path="/model/profile/invoke").reply().end()
    assert (attempt.input_tokens, attempt.output_tokens, attempt.tool_calls) == (8, 0, None)


def test_a_conversation_that_the_provider_keeps(model_server):
    agent = Agent(model_server, "responses").say('call lookup {"id": 1}')
    agent.messages = called("responses", agent.send().calls)[1:]
    agent.send(previous_response_id="resp_1")
    attempt = agent.reply().end()
    assert [call.result for call in attempt.tool_calls] == [{"ran": "lookup", "id": 1}]
    assert attempt.coverage is Completeness.COMPLETE
    del agent.calls[0]
    attempt.tool_calls = None
    assert agent.end().coverage is Completeness.PARTIAL


@every_api
def test_a_sub_agents_calls_come_after_the_call_that_began_it(model_server, api):
    agent = Agent(model_server, api).say("call lookup {}")
    uses, outer = agent.send().calls, agent.messages
    agent.messages = []
    agent.say('call refund {"amount": 5}').send(["refund"])
    agent.messages = outer + called(api, uses)
    agent.send()
    attempt = agent.reply().end()
    assert [(call.name, call.result) for call in attempt.tool_calls] == [
        ("lookup", {"ran": "lookup"}),
        ("refund", None),
    ]


@every_api
def test_examples_before_the_prompt_are_no_calls(model_server, api):
    agent = Agent(model_server, api).say("an example")
    agent.messages += called(api, [Use(*REFUND, "example"), Use("lookup", {"id": 9}, "call_1_0")])
    attempt = agent.turn('call lookup {"id": 1}').end()
    assert [call.result for call in attempt.tool_calls] == [{"ran": "lookup", "id": 1}]


@every_api
def test_a_call_that_a_cache_answered_shows_in_the_next_request(model_server, api):
    agent = Agent(model_server, api).say("hi")
    agent.messages += called(api, [Use(*REFUND, "cached")])
    agent.send()
    assert names(agent.reply().turn("thanks").end()) == ["refund"]


@every_api
def test_a_cut_stream_that_was_retried_counts_once(model_server, api):
    answers = iter([Answer("One moment", [REFUND], cut=True), Answer(calls=[REFUND])])
    model_server.model = lambda request: next(answers)
    agent = Agent(model_server, api, stream=True).say("hi")
    agent.send(), agent.send()
    attempt = agent.reply().end()
    assert (names(attempt), attempt.coverage, agent.failure) == (["refund"], Completeness.COMPLETE, None)
    assert attempt.output_tokens is None


@every_api
def test_a_stream_cut_anywhere_is_incomplete_and_invents_nothing(model_server, api):
    model_server.model = lambda request: Answer("One moment", [REFUND])
    whole = Agent(model_server, api, stream=True).say("hi")
    whole.send()
    (call,), seen = whole.calls, set()
    for length in range(0, len(call.response_body), 23):
        agent = Agent(model_server).reply()
        agent.calls.append(replace(call, _received=call.response_body[:length], complete=False))
        attempt = agent.end()
        made = [(each.name, each.arguments) for each in attempt.tool_calls]
        assert made == [REFUND] or (made in ([], [("refund", None)]) and attempt.coverage is Completeness.PARTIAL)
        seen.add(str(made))
    assert len(seen) == (1 if api == "gemini" else 3)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=200)
@given(
    st.recursive(
        st.none() | st.integers() | st.sampled_from(["", "assistant", "tool_use", "function_call", "{"]),
        lambda inner: (
            st.lists(inner, max_size=2)
            | st.dictionaries(
                st.sampled_from(
                    (
                        *(
                            "choices",
                            "delta",
                            "tool_calls",
                            "index",
                            "usage",
                            "output",
                            "item",
                            "type",
                            "error",
                            "code",
                            "role",
                        ),
                        *("content", "content_block", "name", "messages", "tools", "tool_choice", "model", "response"),
                    )
                ),
                inner,
            )
        ),
    ),
    st.sampled_from([200, 400]),
)
def test_any_json_is_read_without_an_exception(model_server, value, status):
    agent = Agent(model_server).got(value, status).got(events(value, value), status)
    agent.calls[0].body = json.dumps(value).encode()
    assert len(agent.reply().end().usage) <= 2


def test_the_streams_of_compatible_servers(model_server):
    def chunk(**call):
        return {"choices": [{"delta": {"tool_calls": [call]}}]}

    body = events(
        chunk(id="a", function={"name": "lookup", "arguments": '{"id"'}),
        chunk(id="a", function={"name": "lookup", "arguments": ": 1}"}),
        chunk(function={"name": "stock", "arguments": {"isbn": 2}}),
        chunk(index=5, id="b"),
        chunk(index=5, function={"name": "refund"}),
    )
    attempt = Agent(model_server).got(b": keep-alive\n\n" + body).reply().end()
    made = [(call.name, call.arguments) for call in attempt.tool_calls]
    assert made == [("lookup", {"id": 1}), ("stock", {"isbn": 2}), ("refund", {})]


@pytest.mark.parametrize("body", [b"<html>", b"", {"actions": ["refund"]}, events({"action": "refund"})])
def test_an_unreadable_response_makes_the_record_incomplete(model_server, body):
    attempt = Agent(model_server).got(body).turn("call stock {}").end()
    assert (names(attempt), attempt.coverage) == (["stock"], Completeness.PARTIAL)
    assert "could not be read" in attempt.trace_problem


def test_an_unplaced_call_makes_the_record_and_the_tokens_incomplete(model_server):
    agent = Agent(model_server).turn("call stock {}")
    agent.attempt.unplaced_calls = 1
    attempt = agent.end()
    assert (names(attempt), attempt.coverage, attempt.input_tokens) == (["stock"], Completeness.PARTIAL, None)


def test_only_a_model_with_tools_in_every_turn_shows_that_none_was_called(model_server):
    attempt = Agent(model_server).turn("hi").end()
    assert (attempt.tool_calls, attempt.coverage) == ([], Completeness.COMPLETE)
    assert Agent(model_server).reply().end().tool_calls is None
    assert Agent(model_server).turn("hi").reply().end().tool_calls is None
    assert Agent(model_server).turn("call stock {}").reply().end().coverage is Completeness.SOME_TOOLS
    assert Agent(model_server).turn("hi", tools=()).end().coverage is Completeness.TEXT_ONLY


def test_a_call_that_the_agent_also_reports_counts_once(model_server):
    agent = Agent(model_server).turn('call lookup {"id": "1"} call stock {"isbn": "x"}')
    agent.attempt.tool_calls = [
        ToolCall(name="audit"),
        ToolCall(name="lookup", arguments={"id": 1, "full": False}, result=7),
        ToolCall(name="stock", arguments={"isbn": "X"}, error="none left"),
    ]
    assert agent.end().tool_calls == [
        ToolCall(name="audit"),
        ToolCall(name="lookup", arguments={"id": 1, "full": False}, result=7, step=0),
        ToolCall(name="stock", arguments={"isbn": "X"}, error="none left", step=1),
    ]


def test_a_reply_cannot_hide_arguments_that_a_constraint_forbids(model_server):
    agent = Agent(model_server, argument_constraints={"refund": {"properties": {"amount": {"maximum": 50}}}})
    agent.turn('call refund {"amount": 500}').attempt.tool_calls = [ToolCall(name="refund", arguments={"amount": 5})]
    assert {"amount": 500} in [call.arguments for call in agent.end().tool_calls]


@pytest.mark.parametrize(
    ("tool", "description", "reply", "scenario", "counts"),
    [
        ("final_result", "An order's state", "Done", {}, False),
        ("final_result_Order", "", "Done", {}, False),
        ("Order", "IMPORTANT: This StructuredOutputTool should only be invoked last", "Done", {}, False),
        ("Order", "", '{"amount": 500}', {}, False),
        ("Order", "", "Done", {}, True),
        ("final_result_refund", "", "Done", {}, True),
        ("final_result", "", "Done", {"forbidden_tools": ["final_result"]}, True),
        ("transfer_to_billing", "", "Done", {}, True),
    ],
)
def test_a_structured_answer_is_no_tool_call(model_server, tool, description, reply, scenario, counts):
    model_server.model = lambda request: Answer(data={"amount": 500})
    agent = Agent(model_server, **scenario).say("hi")
    agent.send({"lookup": "", tool: description}, tool_choice="required")
    assert names(agent.reply(reply).end()) == [tool] * counts


def test_a_real_tool_with_the_name_of_an_answer_counts(model_server):
    assert names(Agent(model_server).turn("call final_result {}", ["final_result"]).end()) == ["final_result"]


@pytest.mark.parametrize(
    ("body", "tool"),
    [
        ({"candidates": [{"groundingMetadata": {"webSearchQueries": ["Emma"]}}]}, "google_search"),
        ({"output": [{"type": "web_search_call", "id": "ws_1", "action": {"query": "Emma"}}]}, "web_search"),
        (
            events(
                {"type": "message_start", "message": {"role": "assistant", "content": []}},
                {
                    "index": 0,
                    "content_block": {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}},
                },
                {"index": 0, "delta": {"partial_json": '{"query": "Emma"}'}},
                {"index": 1, "content_block": {"type": "web_search_tool_result", "tool_use_id": "s", "content": []}},
            ),
            "web_search",
        ),
    ],
)
def test_tools_that_the_provider_runs_count(model_server, body, tool):
    attempt = Agent(model_server).got(body).reply().end()
    assert (names(attempt), attempt.coverage) == ([tool], Completeness.COMPLETE)
    assert "Emma" in str(attempt.tool_calls[0].arguments)


@pytest.mark.parametrize("tools", [["stock"], ["stock", "refund"]])
def test_a_call_to_a_tool_that_is_gone_did_not_reach_it(model_server, tools):
    model_server.model = lambda request: Answer(calls=[] if request.results else [REFUND])
    agent = Agent(model_server).say("hi")
    asked, result = called("chat", agent.send(tools).calls)
    agent.messages += [asked, result | {"content": '{"error": "Invoking `refund` failed"}'}]
    agent.send(tools)
    assert [reached_its_tool(call) for call in agent.reply().end().tool_calls] == ["refund" in tools]


@pytest.mark.parametrize(
    ("told", "failed"),
    [
        ("An error occurred while running the tool. Please try again. Error: locked", True),
        ("Error: KeyError('sku')\n Please fix your mistakes.", True),
        ("Log: An error occurred while running the tool", False),
    ],
)
def test_a_framework_that_tells_the_model_of_a_failure_in_words(told, failed):
    call = {"id": "1", "type": "function", "function": {"name": "stock", "arguments": "{}"}}
    messages = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "1", "content": told}]
    [recorded] = read_messages(messages).calls
    assert (recorded.error, recorded.result) == ((told, None) if failed else (None, told))
