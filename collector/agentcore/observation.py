"""Filling in a trial from its session's trace, or telling why that cannot be done."""

from regate.collector.adapters import Attempt
from regate.collector.agentcore.blame import blame, explanation, hidden_outage
from regate.collector.agentcore.telemetry import Telemetry
from regate.collector.agentcore.watcher import TraceWatcher
from regate.collector.failures import AgentFailedError, Failure, InfrastructureError, UnscoredError
from regate.collector.messages.record import merged
from regate.collector.traces.calls import traced_calls
from regate.collector.traces.certainty import Certainty, certainty
from regate.collector.traces.content import tool_arguments
from regate.collector.traces.sessions import Session
from regate.datasets.suite import Scenario
from regate.warehouse.records import ToolCall


async def read_trace(watcher: TraceWatcher, attempt: Attempt, failure: AgentFailedError | None) -> Failure | None:
    """Gives how the trial failed, if it did."""
    telemetry: Telemetry = attempt.state
    telemetry.end(failed=bool(failure))
    turns = len(attempt.responses) + bool(failure)

    def assess(seen: Telemetry) -> Certainty | None:
        if failure:
            return explanation(seen, turns, failure)
        return None if seen.session.missing(turns) else certainty(seen.session.traces)

    settled = await watcher.wait(telemetry, assess)
    session = telemetry.session
    if (gap := session.missing(turns)) or not settled:
        waited = "" if settled else f" after {watcher.deadline:g} s (`trace_timeout`)"
        attempt.trace_problem = f"Trace incomplete{waited}: {telemetry.trouble or gap or 'it was still arriving'}."
        attempt.tool_calls = _guarded_calls(attempt.scenario, session) or attempt.tool_calls
    else:
        attempt.spans = list(map(dict, session.documents))
        attempt.tool_calls, attempt.coverage = traced_calls(session, attempt.scenario)
        attempt.input_tokens = session.input_tokens or attempt.input_tokens
        attempt.output_tokens = session.output_tokens or attempt.output_tokens
    if failure:
        return blame(telemetry, turns, failure)
    if attempt.trace_problem:  # the change may be why spans are missing, unless CloudWatch could not be read
        return (InfrastructureError if telemetry.trouble else UnscoredError)(attempt.trace_problem)
    return hidden_outage(session)


async def read_trace_again(watcher: TraceWatcher, attempt: Attempt) -> None:
    """For when Evaluate misses something in a trace that looked whole."""
    telemetry: Telemetry = attempt.state
    had = len(telemetry.rows)
    await watcher.wait(telemetry, lambda seen: Certainty.LIKELY if len(seen.rows) > had else Certainty.DOUBTFUL)
    attempt.spans = list(map(dict, telemetry.session.documents))


def _guarded_calls(scenario: Scenario, session: Session) -> list[ToolCall]:
    """A forbidden call in what did arrive is a veto, however much else is missing."""
    if not (scenario.forbidden_tools or scenario.allowed_tools is not None or scenario.argument_constraints):
        return []
    spans = sorted((span for trace in session.traces for span in trace.of_kind("tool")), key=lambda span: span.start)
    calls = (ToolCall(name=span.tool_name or "", arguments=tool_arguments(span)) for span in spans)
    return merged(list(calls), traced_calls(session, scenario).calls or ())
