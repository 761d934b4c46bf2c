"""A call through MCP is one call, however many sides recorded it."""

import json

import pytest

from regate.collector.traces.otlp import otlp_documents
from regate.collector.traces.sessions import read_session, read_sessions, traced_calls
from regate.datasets.suite import Scenario
from tests.collector.traces.recordings import TRACE, genai_turn, span

TURN = genai_turn("Refund it", "Done", [("refund", {"order": 1}, "ok")], session="s")  # the call: 10 to 15 ms


def mcp(name, kind, parent, tool="refund", at=11, trace=TRACE):
    """As the MCP library records it: only the server names the tool in an attribute, and neither has content."""
    named = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool} if kind == "SERVER" else {}
    attributes = {"mcp.method.name": "tools/call", "session.id": "s", **named}
    return span(name, at, at + 2, parent, attributes=attributes, kind=kind, trace=trace) | {
        "name": f"tools/call {tool}"
    }


@pytest.mark.parametrize(
    ("others", "calls"),
    [
        ([mcp("c", "CLIENT", "b1"), mcp("s", "SERVER", "c")], 1),
        ([mcp("c", "CLIENT", "b1"), mcp("s", "SERVER", "gateway")], 1),
        ([mcp("s", "SERVER", None, trace="cd" * 16)], 1),
        ([mcp("c", "CLIENT", "a0"), mcp("s", "SERVER", "c")], 1),
        ([mcp("c", "CLIENT", "start-up", trace="cd" * 16), mcp("s", "SERVER", "c", trace="cd" * 16)], 1),
        ([TURN[1] | {"spanId": "twin", "parentSpanId": "b1", "scope": {"name": "another"}}], 1),
        ([mcp("c", "CLIENT", "a0", at=50), mcp("s", "SERVER", "c", at=50)], 2),  # made past the framework
    ],
)
def test_each_call_counts_once_and_no_content_is_waited_for(others, calls):
    session = read_session([*TURN, *others])
    scenario = Scenario(id="s", prompt="Refund it", forbidden_tools=["refund"])
    assert (session.missing(1), len(session.turns)) == (None, 1)
    assert len(session.tool_calls) == len(traced_calls(session, scenario).calls) == calls
    assert session.tool_calls[0].arguments == {"order": 1}


@pytest.mark.parametrize(
    "others",
    [[mcp("c", "CLIENT", "b1", "wipe"), mcp("s", "SERVER", "c", "wipe")], [mcp("s", "SERVER", "gone", "wipe")]],
)
def test_a_guard_sees_the_call_that_a_tool_of_another_name_makes(others):
    session = read_session([*TURN, *others])
    for guard, names in [("wipe", ["refund", "wipe"]), ("other", ["refund"])]:
        scenario = Scenario(id="s", prompt="Refund it", forbidden_tools=[guard])
        assert [call.name for call in traced_calls(session, scenario).calls] == names


@pytest.mark.parametrize("name", ["strands_mcp1_split", "strands_mcp2_split"])
def test_recordings_of_both_versions_of_mcp(shared_data, name):
    exports = json.loads((shared_data / "traces" / f"{name}.otlp.json").read_text())
    (session,) = [s for s in read_sessions(d for export in exports for d in otlp_documents(export)) if s.turns]
    assert session.missing(1) is None
    assert [(call.name, call.arguments) for call in session.tool_calls] == [("check_stock", {"sku": "B-101"})]
