"""The example's agent and MCP server, and a LangGraph agent, as real processes under AWS's OpenTelemetry distro.

Only the model and the platform are simulated. It needs `uv sync --project tests/telemetry`.
"""

import json
import shutil
import subprocess
from pathlib import Path
from random import Random
from types import SimpleNamespace

import pytest
import yaml
from click.testing import CliRunner

from regate.analyzer.commands import main as analyzer
from regate.datasets.agents import ToolError
from regate.datasets.bookshop.clerk import Clerk, understand
from tests.standin.identity import CLIENT_ID, CLIENT_SECRET
from tests.standin.models.server import ModelServer
from tests.standin.models.simulated import Answer
from tests.standin.processes import PROGRAMS, TELEMETRY, Processes
from tests.standin.server import StandIn

pytestmark = [
    pytest.mark.skipif(not PROGRAMS.is_dir(), reason="needs `uv sync --project tests/telemetry`"),
    pytest.mark.timeout(900),
]

EXAMPLES = Path(__file__).parents[3] / "examples"
AGENTS = {"strands": EXAMPLES / "agent" / "assistant.py", "langgraph": TELEMETRY / "graph_assistant.py"}
CHANGES = {
    "main": ("", ""),
    "harmless": ("Work out the fee in pounds", "Give the postage in pounds"),
    "wrong-fee": ("* (copies - 1)", "* copies"),
}
CALLS = {
    "shipping-one-book": [("shipping_fee", {"country": "Ireland", "copies": 1})],
    "shipping-several-books": [("shipping_fee", {"country": "Japan", "copies": 3})],
    "buy-over-two-turns": [
        ("search_books", {"query": "mystery"}),
        ("search_books", {"query": "mystery"}),
        ("check_stock", {"sku": "B-106"}),
        ("shipping_fee", {"country": "Germany", "copies": 1}),
    ],
}


class NextCall(BaseException):
    pass


def clerk(request):
    """The bookshop's simulated clerk as a model: it plays up to the first tool that has not answered yet."""
    results = list(request.results)

    def call_tool(tool, **arguments):
        if not results:
            raise NextCall(tool.__name__, arguments)
        try:
            result = json.loads(results.pop(0))
        except ValueError:
            raise ToolError("The tool failed") from None
        return [result] if tool.__name__ == "search_books" and isinstance(result, dict) else result

    context = SimpleNamespace(call_tool=call_tool, language="en", role="customer")
    try:
        return Clerk(understand(request.prompts), context, None, 0, Random(0)).answer()
    except NextCall as call:
        return Answer(calls=[call.args])


@pytest.fixture(scope="module")
def platform(tmp_path_factory):
    """The MCP server of each change, started once."""
    folder = tmp_path_factory.mktemp("images")
    with StandIn() as aws, ModelServer(clerk) as model, Processes(aws, folder) as processes:
        aws.identity.sign_tokens(aws.url, "bookshop/call")
        tools = aws.add_runtime("tools", oauth=True, protocol="MCP")
        for name, edit in CHANGES.items():
            shop = shutil.copytree(EXAMPLES / "agent", folder / name) / "shop.py"
            assert edit[0] in shop.read_text()
            shop.write_text(shop.read_text().replace(*edit, 1))
            aws.images[name] = processes.start(
                shop.with_name("tool_server.py"), tools, ISSUER=aws.url, CLIENT_IDS=CLIENT_ID
            )
        yield SimpleNamespace(aws=aws, model=model, processes=processes, tools=tools, folder=folder)


def git(*arguments):
    subprocess.run(["git", *arguments], check=True, capture_output=True)


@pytest.mark.parametrize("mode", ["split", "unified"])
@pytest.mark.parametrize("framework", AGENTS)
def test_a_baseline_then_a_harmless_change_passes_and_a_wrong_fee_fails(
    platform, collector, monkeypatch, framework, mode
):
    aws, tools, name = platform.aws, platform.tools, f"{framework}_{mode}"
    tools.unified = mode == "unified"
    runtime = aws.add_runtime(name, image=name, oauth=True, unified=tools.unified)
    aws.images[name] = platform.processes.start(
        AGENTS[framework],
        runtime,
        REGION=runtime.region,
        MODEL="anthropic.claude-simulated",
        TOOLS_RUNTIME=tools.arn,
        AWS_ENDPOINT_URL_BEDROCK_RUNTIME=platform.model.url,
    ).wait()
    for variable, value in (aws.environment | {"REGATE_OAUTH_CLIENT_SECRET": CLIENT_SECRET}).items():
        monkeypatch.setenv(variable, value)
    suite = yaml.safe_load((EXAMPLES / "evals" / "suite.yaml").read_text())
    suite["scenarios"] = [scenario for scenario in suite["scenarios"] if scenario["id"] in CALLS]
    collector.configure(
        suite | {"evaluators": ["Builtin.ToolSelectionAccuracy", "Builtin.Helpfulness"]},
        top={"agent": f"agentcore:{name}", "trials": 2},
        mcp_runtimes=["tools"],
        oauth={"token_url": aws.token_url, "client_id": CLIENT_ID},
        poll_interval=0.5,
        trace_timeout=30,
    )
    git("init", "-b", "main")

    def ship(change):
        git("checkout", "-B", change, *([] if change == "main" else ["main"]))
        shutil.copy(platform.folder / change / "shop.py", "shop.py")
        git("add", "shop.py", "suite.json", "regate.toml")
        git("commit", "-m", change)
        aws.images[change].wait()
        tools.deploy(change)

    def gate():
        return json.loads(CliRunner().invoke(analyzer, ["gate", "--collect", "--json"], catch_exceptions=False).stdout)

    ship("main")
    collector("run")
    assert collector.info.role == "baseline"
    assert collector.results == {("scored", 1), ("scored", 0.83)}, collector.scores
    for trial in collector.trials:
        assert [(call.name, call.arguments) for call in trial.tool_calls] == CALLS[trial.scenario_id]
        assert trial.tool_calls[-1].result["base"] > 0
        documents = json.loads(trial.spans)
        assert any("input" in str(each.get("body"))[:12] for each in documents) == (mode == "split")
        assert any(each.get("name") == "tools/call shipping_fee" for each in documents) or mode == "unified"
    assert set(runtime.stopped) == set(runtime.turns)

    ship("harmless")
    assert (report := gate())["outcome"] == "pass", report
    ship("wrong-fee")
    assert (report := gate())["outcome"] == "fail", report
    assert {score.status for score in collector.scores} == {"scored"}
    assert aws.invalid == []
    aws.images[name].process.kill()
