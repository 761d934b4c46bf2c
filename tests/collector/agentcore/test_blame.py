import pytest

from regate.collector.agentcore.blame import hidden_outage
from regate.collector.traces.sessions import read_session
from tests.collector.traces.recordings import genai_turn, span
from tests.standin.faults import Faults
from tests.standin.project import suite_of
from tests.standin.shop import Shop

PERFECT, UNSCORED, FAILED = {("scored", 1)}, {("unscored", None)}, {("agent_failed", 0)}
PRICE = suite_of("price", evaluators=["Builtin.Correctness"])


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("unified", [False, True])
def test_a_crash_is_the_agents_failure_with_its_error_and_its_calls(aws, collector, streaming, unified):
    runtime = aws.add_runtime("shop", shop=Shop(crashes_on="Dune", streaming=streaming), unified=unified)
    collector.run(PRICE, trace_timeout=3600)
    assert collector.results == FAILED
    assert "isbn" in collector.trial.error
    assert [call.name for call in collector.trial.tool_calls] == ["search_books"]
    assert (len(runtime.turns), aws.calls["Evaluate"]) == (2, 0)  # the warm-up and the trial: no second chance


def test_a_crash_before_the_agent_starts_is_read_from_the_containers_log(aws, collector):
    aws.add_runtime("shop", shop=Shop(crashes_at_entry=True))
    collector.run(PRICE, trace_timeout=3600)
    assert collector.results == FAILED
    assert collector.trial.error.startswith("AttributeError")


def test_a_container_that_never_starts_is_the_agents_failure(aws, collector):
    aws.add_runtime("shop", shop=Shop(starts=False))
    collector.run(PRICE, trace_timeout=3600)
    assert collector.results == FAILED


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("kind", ["model_throttled", "model_down"])
def test_the_model_providers_trouble_is_unscored(aws, collector, kind, streaming):
    aws.add_runtime("shop", shop=Shop(streaming=streaming), faults=Faults({kind: 1}))
    collector.run(PRICE, trace_timeout=3600, attempts=2, exits=4)
    assert collector.results == UNSCORED
    assert all(score.outage for score in collector.trial.scores)


def test_a_424_that_left_no_telemetry_is_unscored(aws, collector):
    aws.add_runtime("shop", faults=Faults({"model_throttled": 1, "trace_lost": 1}))
    assert "tell a crash from an outage" in collector.run(PRICE, trace_timeout=0.2, exits=4)
    assert not any(score.outage for score in collector.trial.scores)  # a container that was killed leaves none either


@pytest.mark.parametrize("kind", ["invoke_throttled", "invoke_conflict", "invoke_broken", "start_failed", "stream_cut"])
def test_a_retry_starts_over_in_a_fresh_session(aws, collector, kind):
    runtime = aws.add_runtime("shop", shop=Shop(streaming=True), faults=Faults({kind: 0.3}, first={kind: 2}))
    collector.run(suite_of("two-turns"), top={"trials": 4}, attempts=30)
    assert runtime.faults.struck[kind]
    assert collector.results == PERFECT
    for turns in runtime.turns.values():
        prompts = [turn["prompt"] for turn in turns]
        assert prompts in (["Hello"], ["How much is Emma?"], ["How much is Emma?", "Is Dune in stock?"])


def test_a_lasting_outage_is_not_retried_for_every_trial(aws, collector):
    aws.add_runtime("shop", faults=Faults({"invoke_throttled": 1}))
    collector.run(top={"trials": 25, "concurrency": 8}, exits=4)
    assert collector.results == UNSCORED
    assert aws.calls["InvokeAgentRuntime"] < 2 * len(collector.trials)


def test_an_outage_of_the_control_plane_is_unscored_before_the_trials_or_during_them(aws, collector):
    runtime = aws.add_runtime("shop", faults=Faults({"control_throttled": 1}))
    assert "ThrottlingException" in collector.run(PRICE, exits=4)
    assert (collector.results, collector.info.series.variant, len(runtime.turns)) == (UNSCORED, "us-east-1", 0)

    runtime.faults = Faults(arrival=lambda document: runtime.faults.rates.update(control_throttled=1) or 0)
    assert "could not be confirmed" in collector.run(PRICE, exits=4)
    assert collector.results == UNSCORED


def test_an_outage_in_an_agent_that_serves_as_a_tool_is_found():
    def turn(status):
        helper = span("helper", 11, 14, "b1", attributes={"gen_ai.operation.name": "invoke_agent"}, status=status)
        return read_session([*genai_turn("Any tea?", "Sorry.", [("ask_helper", {}, "failed")]), helper])

    assert hidden_outage(turn({"code": "ERROR", "message": "ThrottlingException: Too many requests"}))
    assert not hidden_outage(turn({"code": "ERROR", "message": "KeyError: 'tea'"}))


def test_an_agent_that_hangs_fails_and_gets_its_turn_once(aws, collector):
    runtime = aws.add_runtime("shop", shop=Shop(hangs_on="Dune"))
    collector.run(PRICE, top={"timeout": 1}, trace_timeout=3600)
    assert collector.results == FAILED
    assert [len(turns) for turns in runtime.turns.values()] == [1, 1]


def test_a_timeout_spent_waiting_for_a_throttled_model_is_unscored(aws, collector):
    aws.add_runtime("shop", shop=Shop(waits_out_throttling=True), faults=Faults({"model_throttled": 1}))
    assert "provider was failing" in collector.run(PRICE, top={"timeout": 1}, trace_timeout=3600, exits=4)


def test_a_reply_that_is_lost_on_its_way_is_no_timeout_of_the_agents(aws, collector):
    aws.add_runtime("shop", faults=Faults({"reply_stalled": 1}))
    assert "its reply did not arrive" in collector.run(PRICE, top={"timeout": 1.5}, exits=4)


@pytest.mark.parametrize(
    "action",
    [
        "bedrock-agentcore:ListAgentRuntimes",
        "bedrock-agentcore:GetAgentRuntime",
        "bedrock-agentcore:GetAgentRuntimeEndpoint",
        "bedrock-agentcore:InvokeAgentRuntime",
        "bedrock-agentcore:GetEvaluator",
        "bedrock-agentcore:Evaluate",
        "logs:GetQueryResults",
    ],
)
def test_denied_access_stops_at_once_and_names_the_permission(aws, collector, action):
    aws.add_runtime("shop")
    aws.denied.add(operation := action.partition(":")[2])
    assert f"Access denied: allow {action} on" in collector.run(PRICE, trace_timeout=3600, exits=2)
    assert aws.calls[operation] == 1


@pytest.mark.parametrize(
    ("unset", "told"),
    [(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], "No AWS credentials"), (["AWS_DEFAULT_REGION"], "No AWS region")],
)
def test_a_missing_setting_is_named(aws, collector, monkeypatch, unset, told):
    for name in unset:
        monkeypatch.delenv(name)
    assert told in collector.run(exits=2)


def test_a_misspelt_region_is_named(aws, collector):
    assert "'us-east1' is not an AWS region" in collector.run(region="us-east1", exits=2)


def test_wrong_credentials_are_named(aws, collector, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "another")
    assert "did not accept the credentials" in collector.run(exits=2)
