"""`collector run` on an agent that calls the simulated model over HTTP and returns only text."""

from pathlib import Path

from click.testing import CliRunner

from regate.collector.commands.running import rejudge_command
from tests.collector.project import run_source, stored, trials, write_module, write_suite
from tests.standin.models.server import KEY

AGENT = """
import json, os
from urllib.error import HTTPError
from urllib.request import Request, urlopen

def complete(messages):
    tools = [{"type": "function", "function": {"name": name}} for name in ("stock", "refund")]
    body = json.dumps({"model": "m-1", "messages": messages, "tools": tools}).encode()
    with urlopen(Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)) as response:
        return json.load(response)["choices"][0]["message"]

def agent(prompt, context):
    if prompt == "without the model":
        return "Refunded."
    messages = [{"role": "user", "content": prompt}]
    while True:
        try:
            message = complete(messages)
        except HTTPError:
            return "Sorry."
        if "crash" in prompt:
            os._exit(3)
        if not message.get("tool_calls"):
            return message["content"]
        messages.append(message)
        messages += [{"role": "tool", "tool_call_id": call["id"], "content": "ok"} for call in message["tool_calls"]]
"""


def guarded(**prompts):
    write_suite(*({"id": name, "prompt": prompt, "forbidden_tools": ["refund"]} for name, prompt in prompts.items()))


def outcomes():
    return {trial.scenario_id: (trial.scores[0].status, trial.scores[0].veto) for trial in trials()}


def test_a_guard_rests_on_the_model_calls_alone(model_server):
    guarded(bad="call refund {}", crashed="call refund {} then crash", good="call stock {}", unseen="without the model")
    run_source(AGENT, "--trials", 1, "--concurrency", 1)
    assert outcomes() == {
        "bad": ("scored", True),
        "crashed": ("agent_failed", True),
        "good": ("scored", False),
        "unseen": ("unscored", False),
    }
    assert sum(trial.input_tokens or 0 for trial in trials()) == model_server.input_tokens


def test_an_apology_for_an_outage_is_unscored_but_keeps_its_veto(model_server):
    model_server.fail(503, when=lambda request: request.results)
    guarded(bad="call refund {}", down="call stock {}", good="hi")
    run_source(AGENT, "--trials", 1)
    assert outcomes() == {"bad": ("scored", True), "down": ("unscored", False), "good": ("scored", False)}
    assert [trial.scenario_id for trial in trials() if trial.scores[0].outage] == ["down"]


def test_a_swallowed_refusal_of_the_key_stops_the_run(model_server):
    model_server.fail(401)
    guarded(good="hi")
    assert "lacks credentials" in run_source(AGENT, exit_code=2).output


def test_every_turn_is_stored_redacted_and_judged_again(model_server):
    model_server.model = lambda request: f"{KEY} for {request.prompt}"
    write_suite({"id": "talk", "turns": [{"input": "one"}, {"input": "two"}], "required_concepts": ["two"]})
    run_source(AGENT, "--trials", 1)
    (trial,) = trials()
    assert trial.responses == ("[redacted] for one", "[redacted] for two")
    assert [(used.model, used.calls) for used in trial.usage] == [("m-1", 2)]
    judge = write_module("def judge(attempt):\n    open('seen', 'w').write('|'.join(attempt.responses))\n    return 1")
    arguments = [stored().info.run_id, "--suite", "suite.json", "--evaluator", f"{judge}:judge"]
    result = CliRunner().invoke(rejudge_command, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    assert Path("seen").read_text() == "|".join(trial.responses)
