"""Agents whose tools are on a real MCP server, which they start as a program."""

from pathlib import Path

import pytest

from tests.collector.project import run_source, trials, write_suite

AGENTS = {
    "openai_agents": """
from agents import Agent
from agents.mcp import MCPServerStdio
agent = Agent("shop", mcp_servers=[MCPServerStdio(SERVER, client_session_timeout_seconds=60)])
""",
    "pydantic_ai": """
from fastmcp.client.transports import StdioTransport
from pydantic_ai import Agent
from pydantic_ai.mcp import MCPToolset
agent = Agent("openai-chat:gpt-4.1", toolsets=[MCPToolset(StdioTransport(**SERVER), init_timeout=60)])
""",
    "adk": """
from google.adk.agents import Agent
from google.adk.tools.mcp_tool import McpToolset, StdioConnectionParams
connection = StdioConnectionParams(server_params=SERVER, timeout=60)
agent = Agent(name="shop", model="gemini-2.5-flash", tools=[McpToolset(connection_params=connection)])
""",
    "strands": """
from mcp import StdioServerParameters, stdio_client
from strands import Agent
from strands.tools.mcp import MCPClient
agent = Agent(tools=[MCPClient(lambda: stdio_client(StdioServerParameters(**SERVER)))], callback_handler=None)
""",
}
SERVER = 'import sys\nSERVER = {"command": sys.executable, "args": ["tool_server.py"]}\n'
STOCK, REFUND = 'call check_stock {"sku": "a"}', 'call refund {"order": "1"}'


@pytest.mark.parametrize("framework", AGENTS)
def test_calls_are_guarded_and_fixtures_and_tool_sets_apply(python, model_server, framework):
    guarded = {"forbidden_tools": ["refund"]}
    write_suite(
        {"id": "allowed", "prompt": STOCK, "required_concepts": ["live a"], **guarded},
        {"id": "fixed", "prompt": REFUND, "required_concepts": ["x1"], "context": {"fixtures": {"refund": "x1"}}},
        {"id": "forbidden", "prompt": REFUND.replace("1", "2"), **guarded},
        {"id": "withheld", "prompt": REFUND.replace("1", "3"), "context": {"tools": ["check_stock"]}, **guarded},
    )
    run_source(SERVER + AGENTS[framework], "--python", python, "--trials", 1, "--concurrency", 3)
    assert [trial.error for trial in trials()] == [None] * 4
    scores = {trial.scenario_id: [score.score for score in trial.scores] for trial in trials()}
    assert scores == {"allowed": [1, 1], "fixed": [1], "forbidden": [0], "withheld": [1]}
    assert sorted(Path("calls.log").read_text().splitlines()) == ["live a", "refunded 2"]
