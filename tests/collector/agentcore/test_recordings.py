"""Traces that real runtimes left in CloudWatch, on their way through Logs and the watcher."""

import asyncio
import json

import pytest

from regate.collector.agentcore.logs import SPANS_GROUP, TraceLogs
from regate.collector.agentcore.services import Services
from regate.collector.agentcore.telemetry import Telemetry
from regate.collector.agentcore.watcher import TraceWatcher
from regate.collector.config import AgentCoreSettings
from regate.collector.traces.completeness import certainty
from regate.collector.traces.sessions import read_session
from tests.standin.faults import Faults
from tests.standin.project import QUICK


@pytest.mark.parametrize(
    ("name", "turns", "calls"),
    [
        ("strands_add_numbers", 1, [("add_numbers", {"a": 2, "b": 2})]),
        ("langgraph_two_turns", 2, []),
        ("strands_three_turns_partial", 3, None),
        ("langgraph_events_only", 1, None),
    ],
)
def test_a_recording_gives_its_tool_calls_or_stays_incomplete(aws, shared_data, name, turns, calls):
    documents = json.loads((shared_data / "traces" / f"{name}.adot.json").read_bytes())
    runtime = aws.add_runtime("shop", faults=Faults(trace_delay=(0, 0.2)))
    aws.logs.put(runtime, "DEFAULT", [each for each in documents if "session.id" in each.get("attributes", {})])
    telemetry = Telemetry(read_session(documents).id)
    settings = AgentCoreSettings(**QUICK | {"trace_timeout": 0.5 if calls is None else 60})

    async def watch():
        watcher = TraceWatcher(TraceLogs(Services(settings), [SPANS_GROUP, runtime.log_group()]), settings)
        telemetry.end(failed=False)
        return await watcher.wait(
            telemetry, lambda seen: None if seen.session.missing(turns) else certainty(seen.session.traces)
        )

    settled = asyncio.run(watch())
    assert telemetry.rows
    assert ([(c.name, c.arguments) for c in telemetry.session.tool_calls] if settled else None) == calls
