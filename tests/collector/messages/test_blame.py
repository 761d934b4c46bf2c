"""Whose failure it is, by the provider's status."""

import time

import pytest

from regate.collector.failures import AgentFailedError, InfrastructureError, TimedOutError, UnscoredError, failure_of
from regate.datasets.support.errors import RegateError
from tests.collector.messages.wiretap import APIS, Agent
from tests.standin.models.simulated import Answer


def crash(error=None):
    error = error or RuntimeError("no answer")
    return failure_of(error, str(error))


def after(server, status, api="chat", stream=False, **how):
    server.fail(status, times=1, **how)
    agent = Agent(server, api, stream).say("hi")
    agent.send()
    return agent


def blame(agent, failure=None):
    agent.end(failure)
    return agent.failure and type(agent.failure)


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("mid_stream", [False, True])
@pytest.mark.parametrize("status", [429, 500, 503, 529])
def test_a_lasting_outage_is_one_however_the_agent_ends(model_server, api, mid_stream, status):
    agent = after(model_server, status, api, stream=True, mid_stream=mid_stream)
    assert blame(agent, crash()) is InfrastructureError
    assert "A simulated error" in str(agent.failure)
    assert blame(agent, TimedOutError("Timed out")) is InfrastructureError
    assert blame(agent.reply("Sorry, try again later.")) is InfrastructureError


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("mid_stream", [False, True])
def test_a_bad_request_is_the_agents_fault_whatever_its_words(model_server, api, mid_stream):
    agent = after(model_server, 400, api, stream=True, mid_stream=mid_stream, message="Too many tokens")
    assert blame(agent, crash(RuntimeError("OpenAI: too many tokens"))) is AgentFailedError
    assert blame(agent.reply()) is None


@pytest.mark.parametrize(
    ("api", "status", "code"),
    [*((api, status, None) for api in APIS for status in (401, 403)), ("gemini", 400, "API_KEY_INVALID")],
)
def test_a_refused_key_stops_the_run_without_being_quoted(model_server, api, status, code):
    agent = after(model_server, status, api, code=code, message="Wrong key sk-12***89")
    with pytest.raises(RegateError, match=f"lacks credentials.*HTTP {status}") as stop:
        agent.reply().end()
    assert "sk-12" not in str(stop.value)


def test_a_code_can_outweigh_the_status(model_server):
    assert (
        blame(after(model_server, 400, "converse", code="ServiceQuotaExceededException"), crash())
        is InfrastructureError
    )
    assert blame(after(model_server, 500, code="context_length_exceeded"), crash()) is AgentFailedError
    assert blame(Agent(model_server).got({"error": {"code": "strange"}}), crash()) is UnscoredError


@pytest.mark.parametrize("status", [401, 429])
@pytest.mark.parametrize("model", ["m-1", "fallback"])
def test_an_error_that_the_agent_got_past_excuses_nothing(model_server, status, model):
    agent = after(model_server, status)
    agent.send(model=model)
    assert blame(agent, crash(RuntimeError("gave up: rate limit exceeded"))) is AgentFailedError
    assert blame(agent, TimedOutError("Timed out")) is TimedOutError
    assert blame(agent.reply()) is None


def test_a_sub_agents_outage_spoils_the_answer_but_excuses_no_later_crash(model_server):
    agent = after(model_server, 503)
    agent.send(["other"])
    assert blame(agent, crash()) is AgentFailedError
    assert blame(agent.reply()) is InfrastructureError


def test_a_later_turn_does_not_make_up_for_a_lost_one(model_server):
    assert blame(after(model_server, 503).reply().turn("hi")) is InfrastructureError


def test_a_bug_and_the_agents_own_word_stand(model_server):
    agent = after(model_server, 429)
    assert blame(agent, crash(KeyError("fallback"))) is AgentFailedError
    assert blame(agent, crash(AgentFailedError("mine"))) is AgentFailedError
    assert blame(Agent(model_server).turn("hi"), crash(InfrastructureError("search is down"))) is InfrastructureError


def test_a_failed_connection_is_an_outage_and_a_slow_model_is_not(model_server):
    agent = Agent(model_server)
    call = agent.begin("/v1/messages", {})
    assert blame(agent, TimedOutError("Timed out")) is TimedOutError
    call.answer(None, {}, b"", False, time.monotonic(), "UnsupportedProtocol")
    assert blame(agent, crash()) is AgentFailedError
    call.answer(None, {}, b"", False, time.monotonic(), "ConnectError")
    agent.begin("/v1/messages", {})
    assert blame(agent, TimedOutError("Timed out")) is InfrastructureError


@pytest.mark.parametrize("api", APIS)
def test_a_stream_that_the_provider_ended_early_is_an_outage_and_one_that_the_agent_left_is_not(model_server, api):
    model_server.model = lambda request: Answer("Half of it", cut=True)
    agent = Agent(model_server, api, stream=True).say("hi")
    agent.send()
    (call,) = agent.reply().calls
    assert blame(agent) is InfrastructureError
    call.error, call.complete = None, True
    assert blame(agent) is InfrastructureError
    call.complete = False
    assert blame(agent) is None
