"""Dollars from the wire, against the server's own count of tokens."""

from pathlib import Path

import pytest

from tests.collector.project import numbered, run, scores, stored, trials, write_module, write_suite
from tests.standin.models.simulated import Answer

SONNET = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
CLIENTS = """
import json, os, boto3, httpx

bedrock = boto3.client("bedrock-runtime")

def chat(prompt, model, **more):
    body = {"model": model, "messages": [{"role": "user", "content": prompt}], **more}
    httpx.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body).raise_for_status()

def claude(prompt, model):
    body = {"model": model, "max_tokens": 99, "messages": [{"role": "user", "content": prompt}]}
    httpx.post(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", json=body).raise_for_status()

def converse(prompt, model):
    bedrock.converse(modelId=model, messages=[{"role": "user", "content": [{"text": prompt}]}])

def invoke(prompt, model):
    messages = [{"role": "user", "content": prompt}]
    body = {"anthropic_version": "bedrock-2023-05-31", "max_tokens": 99, "messages": messages}
    bedrock.invoke_model(modelId=model, body=json.dumps(body))["body"].read()
"""


def agent(calls):
    return write_module(f"{CLIENTS}\ndef agent(prompt):\n    {calls}\n    return 'hello'") + ":agent"


@pytest.fixture(autouse=True)
def suite():
    write_suite(*numbered(2))


@pytest.mark.parametrize(
    ("call", "rates"),
    [
        ("chat(prompt, 'gpt-4o')", (2.5, 1.25, 10)),
        ("claude(prompt, 'claude-sonnet-4-5')", (3, 0.3, 15)),
        (f"converse(prompt, {SONNET!r})", (3.3, 0.33, 16.5)),
        (f"invoke(prompt, {SONNET!r})", (3.3, 0.33, 16.5)),
    ],
)
def test_a_run_costs_what_the_server_counted(model_server, call, rates):
    model_server.model = lambda request: Answer("hello", cached_tokens=2)
    run(agent(call))
    cached = 2 * model_server.calls
    tokens = model_server.input_tokens - cached, cached, model_server.output_tokens
    expected = sum(count * rate for count, rate in zip(tokens, rates, strict=True)) / 1e6
    assert stored().info.cost_usd == pytest.approx(expected)
    assert sum(trial.cost_usd for trial in trials()) == pytest.approx(expected)


def test_short_prompts_do_not_add_up_to_the_rate_of_a_long_one(model_server):
    run(agent("for _ in range(3): claude('word ' * 90_000, 'claude-sonnet-4-5')"), "--trials", 1, "--scenario", "s0")
    assert model_server.input_tokens / 3 < 200_000 < model_server.input_tokens
    assert stored().info.cost_usd == pytest.approx(
        (model_server.input_tokens * 3 + model_server.output_tokens * 15) / 1e6
    )


def test_a_model_of_unknown_price_leaves_no_total(model_server):
    reference = agent("chat(prompt, 'gpt-4o' if prompt == '0' else 'shop-7b')")
    assert "Cost: unknown for the agent.\nNo price is known for shop-7b." in run(reference).stderr
    assert ({trial.cost_usd is None for trial in trials()}, stored().info.cost_usd) == ({True, False}, None)
    assert 'set "shop-7b" = { input' in run(reference, "--budget", 1, exit_code=2).stderr
    Path("regate.toml").write_text("prices.shop-7b = { input = 0, output = 0 }")
    run(reference, "--budget", 1)


def test_a_budget_refuses_streams_without_a_count(model_server):
    assert "include_usage" in run(agent("chat(prompt, 'gpt-4o', stream=True)"), "--budget", 1, exit_code=2).stderr


def test_an_evaluators_calls_are_the_judges_cost_and_spend_the_budget(model_server):
    judge = write_module(f"{CLIENTS}\ndef judge(trial):\n    chat('Is it good?', 'gpt-4o')\n    return 1") + ":judge"
    run(agent("pass"), "--evaluator", judge, "--budget", 1e-9, "--concurrency", 1, exit_code=4)
    expected = (model_server.input_tokens * 2.5 + model_server.output_tokens * 10) / 1e6
    [score] = [score for score in scores() if score.judge_cost_usd]
    assert (score.judge_cost_usd, stored().info.judge_cost_usd) == pytest.approx((expected, expected))
    assert (model_server.calls, trials()[0].cost_usd) == (1, None)
