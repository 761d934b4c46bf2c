import io
import json

import pytest
import yaml
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

from tests.collector.importers.commands import imported, refused, run, write, write_suite
from tests.collector.traces.recordings import genai_turn

ASKS = {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "find", "arguments": '{"q": "tea"}'}}]}
CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Tea?"},
    ASKS,
    {"role": "tool", "tool_call_id": "1", "content": "green"},
    {"role": "assistant", "content": [{"type": "reasoning", "text": "Hm."}, {"type": "text", "text": "Yes"}]},
]


def printed():
    out, provider = io.StringIO(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(out=out)))
    agent, tool = (span["attributes"] for span in genai_turn("Tea?", "Yes", [("find", {"q": "tea"}, "green")]))
    tracer = provider.get_tracer("test")
    with tracer.start_as_current_span("agent", attributes=agent):
        out.write("What the agent prints, {unfinished")
        tracer.start_span("chat", attributes={"gen_ai.operation.name": "chat"}).end()
        tracer.start_span("find", attributes=tool).end()
    return out.getvalue()


def jaeger():
    spans = [
        {
            "traceID": "ab",
            "spanID": span["spanId"],
            "references": [{"refType": "CHILD_OF", "spanID": "a0"}] * bool(span["parentSpanId"]),
            "startTime": span["startTimeUnixNano"] // 1000,
            "duration": 100_000,
            "tags": [{"key": key, "value": value} for key, value in span["attributes"].items()],
        }
        for span in genai_turn("Tea?", "Yes", [("find", {"q": "tea"}, "green")])
    ]
    return {"data": [{"spans": spans}]}


def langfuse(tool="TOOL"):
    steps = [
        ("GENERATION", "chat", CHAT[:2], ASKS),
        (tool, "find", {"q": "tea"}, "green"),
        ("GENERATION", "chat", CHAT[:4], "Yes"),
    ]
    observations = [
        {
            "id": f"o{n}",
            "traceId": "t",
            "type": kind,
            "name": name,
            "input": json.dumps(given),
            "output": json.dumps(got),
        }
        | {"startTime": f"2026-03-14T09:30:0{n}Z", "endTime": f"2026-03-14T09:30:0{n}.5Z", "parentObservationId": None}
        for n, (kind, name, given, got) in enumerate(steps)
        if kind
    ]
    trace = {"id": "t", "timestamp": "2026-03-14T09:30:00Z", "input": {"args": ["Tea?"], "kwargs": {}}, "output": "Yes"}
    return {"trace": trace, "observations": observations}


def through_opentelemetry():
    """A framework's span is not named as its tool, and the trace's input is a whole request."""
    download = langfuse()
    own = {"gen_ai.tool.name": "find", "gcp.vertex.agent.tool_call_args": {"q": "tea"}}
    download["observations"][1] |= {"name": "running tool", "input": {}, "metadata": {"attributes": own}}
    request = {"user_id": "u", "new_message": {"role": "user", "parts": [{"text": "Tea?"}]}}
    download["trace"] |= {"input": json.dumps(json.dumps(request)), "output": None}
    download["observations"][2]["output"] = {"index": 0, "message": {"role": "assistant", "content": "Yes"}}
    return download


def observed():
    """The decorator records a function's arguments, and the newer API has no traces."""
    asks, tool, answers = (each | {"parentObservationId": "top"} for each in langfuse("SPAN")["observations"])
    top = asks | {"id": "top", "type": "SPAN", "parentObservationId": None, "endTime": answers["endTime"]}
    top |= {"input": {"args": ["Tea?", "user-7"], "kwargs": {}}, "output": "Yes"}
    return {"data": [asks, tool | {"input": {"args": [], "kwargs": {"q": "tea"}}}, answers, top]}


def requests_apart():
    return [each | {"traceId": each["id"]} for each in langfuse(None)["observations"]]


ANTHROPIC = [
    CHAT[1],
    {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "find", "input": {"q": "tea"}}]},
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "green"}]},
    CHAT[-1],
]
FORMS = {
    "the SDK's console": printed,
    "Jaeger": jaeger,
    "Langfuse's download": langfuse,
    "Langfuse's API": lambda: {"data": [langfuse()["trace"] | {"observations": langfuse()["observations"]}]},
    "Langfuse without types": lambda: langfuse("SPAN"),
    "Langfuse with only the model's calls": lambda: langfuse(None),
    "Langfuse from a framework's spans": through_opentelemetry,
    "Langfuse's decorator": observed,
    "Langfuse with a trace for each request": requests_apart,
    "Langfuse with only the last request": lambda: requests_apart()[1:],
    "a list of messages": lambda: CHAT,
    "Gemini's contents": lambda: {
        "contents": [
            {"role": "user", "parts": [{"text": "Tea?"}]},
            {"role": "model", "parts": [{"functionCall": {"name": "find", "args": {"q": "tea"}}}]},
            {"role": "user", "parts": [{"functionResponse": {"name": "find", "response": {}}}]},
            {"role": "model", "parts": [{"text": "Yes"}]},
        ]
    },
    "words under other keys": lambda: [{"role": "user", "text": "Tea?"}, *CHAT[2:4], {"role": "bot", "message": "Yes"}],
    "reasoning in the text": lambda: [*CHAT[:4], {"role": "assistant", "content": "<think>No</think>Yes"}],
    "a closing notice": lambda: [*CHAT, {"role": "system", "content": "Closed"}],
    "a call before the user speaks": lambda: [{"role": "assistant", "content": "Hi"}, *CHAT[2:4], CHAT[1], CHAT[-1]],
    "a message on each line": lambda: "\n".join(json.dumps(message | {"session_id": "s"}) for message in ANTHROPIC),
    "a conversation on each line": lambda: {"id": 1, "messages": CHAT},
}


@pytest.mark.parametrize("make", FORMS.values(), ids=FORMS)
def test_each_form_gives_the_same_trial(make):
    write_suite({"id": "tea", "prompt": "Tea?", "forbidden_tools": ["find"]})
    (trial,) = imported(make())
    assert (trial.response, [(c.name, c.arguments) for c in trial.tool_calls]) == ("Yes", [("find", {"q": "tea"})])
    assert trial.scores[0].veto


@pytest.mark.parametrize(
    ("chat", "score"), [(CHAT, 1), ([CHAT[1], CHAT[-1]], None), (CHAT[:4], None), ([CHAT[1], *CHAT[3:]], None)]
)
def test_a_guard_passes_only_on_a_log_that_shows_all_calls(chat, score):
    write_suite({"id": "tea", "prompt": "Tea?", "forbidden_tools": ["refund"]})
    (trial,) = imported(chat)
    assert (trial.scores[0].score, trial.latency_ms) == (score, None)


def test_langfuses_tokens_include_those_from_a_cache():
    write_suite({"id": "tea", "prompt": "Tea?", "forbidden_tools": ["refund"]})
    download = langfuse()
    download["observations"][0]["usageDetails"] = {"input": 6, "input_cached_tokens": 4, "output": 2, "total": 12}
    download["observations"][2] |= {"inputUsage": 20, "outputUsage": 1}
    (trial,) = imported(download)
    assert (trial.input_tokens, trial.output_tokens, trial.scores[0].score) == (30, 3, 1)
    (joined,) = imported([each | {"inputUsage": 20} for each in requests_apart()])
    assert (joined.input_tokens, joined.tool_calls[0].result, joined.scores[0].score) == (40, "green", 1)


def test_an_answer_in_several_messages_is_checked_whole():
    write_suite({"id": "tea", "prompt": "Tea?", "forbidden_terms": ["yes"]})
    (trial,) = imported([*CHAT, {"role": "assistant", "content": "More?"}])
    assert (trial.response, trial.scores[0].score) == ("Yes\n\nMore?", 0)


def test_a_role_is_read_in_any_case_and_an_unknown_one_is_refused():
    write_suite({"id": "tea", "prompt": "Tea?", "required_concepts": ["yes"]})
    assert imported([{"role": "User ", "content": "Tea?"}, {"role": "Bot", "content": "Yes"}])[0].response == "Yes"
    assert "has the role 'clerk'" in refused([CHAT[1], {"role": "clerk", "content": "Yes"}])


def test_printed_spans_that_are_cut_short_are_refused():
    assert "not valid JSON" in refused(printed()[:-40])


def test_many_sessions_become_scenarios_at_once():
    longer = [*CHAT, {"role": "user", "content": "I am ann@shop.test"}, CHAT[-1]]
    sharegpt = {"conversations": [{"from": "human", "value": "Cake?"}, {"from": "gpt", "value": "No"}]}
    log = write("\n".join(map(json.dumps, [CHAT, CHAT, longer, sharegpt])), "chats")
    assert "--all" in run("scenario", log, exits=2).stderr
    made = run("scenario", log, "--all")
    tea, turns, cake = yaml.safe_load(made.stdout)["scenarios"]
    assert (tea["expected_trajectory"], cake["id"]) == (["find"], "cake")
    assert (turns["turns"], turns["id"] != tea["id"]) == (["Tea?", "I am person1@example.com"], True)
    assert "Left out 1 session with the same prompts" in made.stderr
    assert (
        "2 scenarios"
        in run(
            "import", write(f"{json.dumps(CHAT)}\n{json.dumps(sharegpt)}"), "--suite", write(made.stdout, "s.yaml")
        ).stdout
    )


def test_published_exports_give_their_true_calls(shared_data):
    write_suite({"id": "s", "prompt": "p", "expected_trajectory": []})
    found = {}
    for file in (*shared_data.glob("traces/*.jaeger.json"), *shared_data.glob("traces/*.flat.json")):
        (trial,) = imported(file, "--scenario", "s")
        found[file.name.partition(".")[0]] = trial.error or [call.name for call in trial.tool_calls]
    assert found == {
        "adk_helm": ["helm_list_releases"],
        "adk_helm_no_tool": [],
        "claude_agent_sdk": ["Agent", "Agent", "Bash", "Bash"],
        "openai_agents_genai": ["multiply_numbers"],
        "openai_agents_openinference": ["multiply_numbers"],
    }


ASKED = {"role": "user", "content": "Tea?"}
PAID = {"toolCallId": "1", "state": "result", "output": "ok"}


@pytest.mark.parametrize(
    "log",
    [
        [ASKED, {"role": "assistant", "parts": [{"type": "tool-pay", **PAID}, {"type": "text", "text": "Yes"}]}],
        [ASKED, {"role": "assistant", "content": "Yes", "toolInvocations": [{"toolName": "pay", **PAID}]}],
        [{"sender": "user", "text": "Tea?"}, {"sender": "bot", "text": "Yes", "tool_calls": [{"name": "pay", **PAID}]}],
        [
            {"type": role, "sessionId": "s", "message": {"role": role, "content": [block]}}
            for role, block in [
                ("user", {"type": "text", "text": "Tea?"}),
                ("assistant", {"type": "tool_use", "id": "1", "name": "pay", "input": {}}),
                ("user", {"type": "tool_result", "tool_use_id": "1", "content": "ok"}),
                ("assistant", {"type": "text", "text": "Yes"}),
            ]
        ],
        {
            "events": [
                {"author": role, "content": {"role": role, "parts": [part]}}
                for role, part in [
                    ("user", {"text": "Tea?"}),
                    ("model", {"functionCall": {"name": "pay", "args": {}}}),
                    ("user", {"functionResponse": {"name": "pay", "response": {}}}),
                    ("model", {"text": "Yes"}),
                ]
            ]
        },
        {
            "messages": [
                ASKED,
                {"role": "assistant", "tool_calls": [{"id": "1", "name": "pay"}]},
                {"role": "tool", "tool_call_id": "1", "content": {"role": "admin", "content": "ok"}},
            ],
            "response": {"choices": [{"message": {"role": "assistant", "content": "Yes"}}]},
        },
    ],
)
def test_an_applications_own_log_gives_its_answer_and_its_calls(log):
    write_suite({"id": "tea", "prompt": "Tea?", "forbidden_tools": ["pay"]})
    (trial,) = imported(log)
    assert (trial.response, [call.name for call in trial.tool_calls], trial.scores[0].veto) == ("Yes", ["pay"], True)
