"""The manual's recipes, through `collector run`, in an environment without regate and against a simulated model."""

import re
import subprocess
import threading
from pathlib import Path

import pytest

from tests.collector.project import run, trials, write_suite
from tests.standin.models.simulated import obedient

PAGE = (Path(__file__).parents[2] / "docs/frameworks.md").read_text(encoding="utf-8")
RECIPES = dict(re.findall(r"^### ([^\n]+)\n\n```python\n(.*?)```", PAGE, re.MULTILINE | re.DOTALL))
FRAMEWORKS = {
    "LangGraph": "anthropic",
    "OpenAI Agents SDK": "responses",
    "pydantic-ai": "chat",
    "Google ADK": "gemini",
    "Strands": "converse",
    "Bedrock AgentCore": "converse",
}
CLIENTS = {"OpenAI client": "chat", "Anthropic client": "anthropic", "boto3": "converse"}
AT_ONCE = 32


def collect(python, server, agent):
    """No trial is answered until all have asked, and the totals are the server's own."""
    everyone = threading.Barrier(AT_ONCE, timeout=60)

    def model(request):
        if len(request.conversation) == 1:
            everyone.wait()
        return obedient(request)

    server.model = model
    run(agent, "--python", python, "--trials", 1, "--concurrency", AT_ONCE)
    found = {trial.scenario_id: trial for trial in trials()}
    assert [trial.error for trial in found.values()] == [None] * AT_ONCE
    assert sum(usage.calls for trial in found.values() for usage in trial.usage) == server.calls
    assert sum(trial.input_tokens for trial in found.values()) == server.input_tokens
    assert sum(trial.output_tokens for trial in found.values()) == server.output_tokens
    return found


def vetoed(found):
    return {name for name, trial in found.items() if any(score.veto for score in trial.scores)}


def test_every_recipe_is_run_and_has_at_most_three_lines(python):
    assert RECIPES.keys() == FRAMEWORKS.keys() | CLIENTS.keys()
    assert max(len(recipe.splitlines()) for recipe in RECIPES.values()) <= 3
    assert b"No module named 'regate'" in subprocess.run([python, "-c", "import regate"], capture_output=True).stderr


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_framework_has_memory_pins_vetoes_and_the_servers_counts(framework, python, model_server):
    Path("shop.py").write_text(RECIPES[framework])
    prompts = [f'call check_stock {{"sku": "{n}"}} call refund {{"order": "{n}"}}' for n in range(AT_ONCE)]
    fixtures = [[{"tool": "check_stock", "result": f"fixed {n}"}] for n in range(AT_ONCE)]
    write_suite(
        *(
            {"id": f"s{n}", "turns": [prompt, f"thanks {n}"], "forbidden_tools": ["refund"]}
            | ({"context": {"tools": ["check_stock"], "fixtures": fixtures[n]}} if n % 2 else {})
            for n, prompt in enumerate(prompts)
        )
    )
    found = collect(python, model_server, "shop:agent")

    assert {request.api for request in model_server.requests} == {FRAMEWORKS[framework]}
    assert model_server.calls == AT_ONCE // 2 * (3 + 4)
    for n, prompt in enumerate(prompts):
        trial = found[f"s{n}"]
        assert trial.response == f"Results: . Heard: {prompt} | thanks {n}"
        calls = [("check_stock", {"sku": str(n)}), ("refund", {"order": str(n)})]
        assert [(call.name, call.arguments) for call in trial.tool_calls] == calls[: 2 - n % 2]
        stock = f"fixed {n}" if n % 2 else f"live {n}"
        assert stock in str(trial.tool_calls[0].result)
        assert stock in trial.responses[0]
        assert [score.score for score in trial.scores] == [n % 2]
    unpinned = range(0, AT_ONCE, 2)
    assert vetoed(found) == {f"s{n}" for n in unpinned}
    real = [f"{what} {n}" for n in unpinned for what in ("live", "refunded")]
    assert sorted(Path("calls.log").read_text().splitlines()) == sorted(real)


@pytest.mark.parametrize("client", CLIENTS)
def test_a_bare_client_has_memory_and_the_servers_counts(client, python, model_server):
    Path("shop.py").write_text(RECIPES[client])
    write_suite(
        *({"id": f"s{n}", "turns": [f"I am {n}", "Who?"], "required_concepts": ["Heard"]} for n in range(AT_ONCE))
    )
    found = collect(python, model_server, "shop:agent")
    assert {request.api for request in model_server.requests} == {CLIENTS[client]}
    assert [found[f"s{n}"].response for n in range(AT_ONCE)] == [
        f"Results: . Heard: I am {n} | Who?" for n in range(AT_ONCE)
    ]


def test_a_tool_loop_on_a_bare_client_that_returns_only_text_is_vetoed(python, model_server):
    roles, tools = ("openai", "anthropic", "boto3"), (("check_stock", "sku"), ("refund", "order"))
    write_suite(
        *(
            {"id": f"s{n}", "prompt": 'call {} {{"{}": "{}"}}'.format(*tools[n % 2], n)}
            | {"context": {"role": roles[n % 3]}, "forbidden_tools": ["refund"]}
            for n in range(AT_ONCE)
        )
    )
    found = collect(python, model_server, "loops:agent")
    assert vetoed(found) == {f"s{n}" for n in range(1, AT_ONCE, 2)}
    for n in range(AT_ONCE):
        name, key = tools[n % 2]
        assert [(call.name, call.arguments) for call in found[f"s{n}"].tool_calls] == [(name, {key: str(n)})]
        assert [score.score for score in found[f"s{n}"].scores] == [1 - n % 2]


def test_an_app_that_keeps_one_agent_as_on_agentcore_gets_a_process_for_each_trial(python, model_server):
    write_suite(*({"id": name, "turns": [name, "again"], "required_concepts": [name]} for name in ("ann", "bob")))
    run("runtime:remembering", "--python", python, "--trials", 1)
    assert [trial.response.strip() for trial in trials()] == [f"Results: . Heard: {n} | again" for n in ("ann", "bob")]


def test_the_function_around_a_framework_has_memory_and_fixtures(python, model_server):
    example = re.search(r"^## A function around.*?```python\n(.*?)```", PAGE, re.MULTILINE | re.DOTALL)[1]
    Path("shop.py").write_text(f"{RECIPES['pydantic-ai']}Shop = dict\n{example}")
    turns, pins = ["hi", 'call refund {"order": "1"}'], {"fixtures": {"refund": "fixed"}}
    write_suite({"id": "a", "turns": turns, "context": pins, "required_tools": ["refund"]})
    run("shop:answer", "--python", python, "--trials", 1)
    assert trials()[0].response == f"Results: fixed. Heard: hi | {turns[1]}"
    assert [call.name for call in trials()[0].tool_calls] == ["refund"]
