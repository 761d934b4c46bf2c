"""The providers' own clients, through `collector run`, from an environment without regate."""

import pytest

from tests.collector.project import invoke, run, scores, trials, write_suite

AGENTS = [f"{name}_{way}" for name in ("openai", "anthropic", "gemini") for way in ("sync", "async")] + ["boto3_sync"]


def order(number, **fields):
    return {"id": str(number), "prompt": f'call lookup {{"id": {number}}}', **fields}


@pytest.mark.parametrize("agent", AGENTS)
def test_32_concurrent_trials_give_the_servers_own_counts(agent, python, model_server):
    model_server.delay = 0.2
    write_suite(*(order(number, required_tools=["lookup"], allowed_tools=["lookup"]) for number in range(32)))
    run(f"bare_clients:{agent}", "--python", python, "--trials", 1, "--concurrency", 32)

    for trial in trials():
        [call] = trial.tool_calls
        assert (call.name, call.arguments) == ("lookup", {"id": int(trial.scenario_id)})
        assert f"order {trial.scenario_id} has shipped" in str(call.result)
    assert {score.score for score in scores()} == {1}
    assert sum(usage.calls for trial in trials() for usage in trial.usage) == model_server.calls == 64
    assert sum(trial.input_tokens for trial in trials()) == model_server.input_tokens
    assert sum(trial.output_tokens for trial in trials()) == model_server.output_tokens
    assert {request.stream for request in model_server.requests} == {True, False}


def test_a_forbidden_call_in_a_stream_outlives_a_kill(python, model_server):
    write_suite(order(1, forbidden_tools=["lookup"]))
    invoke("suite.json", "--agent", "bare_clients:killed_in_a_stream", "--python", python, "--trials", 1)

    [trial] = trials()
    assert [call.name for call in trial.tool_calls] == ["lookup"]
    assert any(score.veto for score in trial.scores)
