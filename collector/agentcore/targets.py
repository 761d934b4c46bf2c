"""What one Evaluate call is sent: its targets, their ground truth, and spans in the form that it reads."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from regate.collector.failures import UnscoredError
from regate.collector.traces.sessions import Session
from regate.collector.traces.spans import STRANDS_SCOPE, is_event_record
from regate.datasets.suite import Evaluator, Scenario
from regate.datasets.tool_names import bare_name

RESULTS_A_CALL = 10  # one for each target and dimension
TARGET_KEYS = {"TRACE": "traceId", "TOOL_CALL": "spanId"}
RUNTIME_PLATFORM = "aws_bedrock_agentcore"


@dataclass(frozen=True)
class Target:
    id: str | None  # None: the whole session
    label: str  # fit to publish


def targets_of(level: str, session: Session, scenario: Scenario, declared: Evaluator) -> list[Target]:
    if len(session.turns) != len(scenario.turns):
        raise UnscoredError(
            f"The trace has {len(session.turns)} turns for the scenario's {len(scenario.turns)}, "
            "so they cannot be matched."
        )
    if level == "SESSION":
        return [Target(None, "the session")]
    if level == "TOOL_CALL":
        calls = zip(session.tool_span_ids, session.tool_calls, strict=True)
        return [Target(span_id, f"the call of {call.name}") for span_id, call in calls]
    # A turn without a reference answer would be judged by a laxer rule, and thin out those that have one.
    by_reference = "expected_response" in declared.reads and scenario.expects("expected_response")
    return [
        Target(turn.trace_id, f"turn {number}")
        for number, (turn, planned) in enumerate(zip(session.turns, scenario.turns, strict=True), 1)
        if planned.expected_response or not by_reference
    ]


def reference_inputs(session: Session, scenario: Scenario, declared: Evaluator) -> list[dict[str, Any]]:
    whole: dict[str, Any] = {}
    if scenario.assertions:
        whole["assertions"] = [{"text": text} for text in scenario.assertions]
    expected = scenario.expected_trajectory
    if expected or (expected is not None and "expected_trajectory" in declared.reads):
        # A suite may leave out the `target___` that a gateway puts before a tool's name.
        recorded = {bare_name(call.name): call.name for call in session.tool_calls}
        whole["expectedTrajectory"] = {"toolNames": [recorded.get(call.name, call.name) for call in expected or ()]}
    references = [{"context": {"spanContext": {"sessionId": session.id}}, **whole}] if whole else []
    for turn, planned in zip(session.turns, scenario.turns, strict=True):
        if planned.expected_response:
            context = {"spanContext": {"sessionId": session.id, "traceId": turn.trace_id}}
            references.append({"context": context, "expectedResponse": {"text": planned.expected_response}})
    return references


def results_for(target: Target, level: str, results: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Results come in no order, and some may not come at all."""
    key = TARGET_KEYS.get(level)
    return [each for each in results if not key or each.get("context", {}).get("spanContext", {}).get(key) == target.id]


def for_evaluate(documents: list[dict[str, Any]], session_id: str | None) -> list[dict[str, Any]]:
    """What CloudWatch held goes as it is."""
    strands = [each for each in documents if each.get("scope", {}).get("name") == STRANDS_SCOPE]
    platforms = {each.get("resource", {}).get("attributes", {}).get("cloud.platform") for each in strands}
    if not strands or RUNTIME_PLATFORM in platforms or any(map(is_event_record, documents)):
        return documents
    from bedrock_agentcore.evaluation.span_to_adot_serializer import convert_strands_to_adot

    converted = convert_strands_to_adot(list(map(_as_span, documents)))
    if not any(map(is_event_record, converted)):  # the newer conventions, which keep all on the span
        return documents
    return [each | {"attributes": each["attributes"] | {"session.id": session_id}} for each in converted]


def _as_span(document: dict[str, Any]) -> SimpleNamespace:
    """What the SDK reads of an OpenTelemetry span."""
    parent = document.get("parentSpanId")
    return SimpleNamespace(
        name=document["name"],
        kind=document.get("kind"),
        context=SimpleNamespace(
            trace_id=int(document["traceId"], 16), span_id=int(document["spanId"], 16), trace_flags=1
        ),
        parent=SimpleNamespace(span_id=int(parent, 16)) if parent else None,
        start_time=document["startTimeUnixNano"],
        end_time=document["endTimeUnixNano"],
        status=SimpleNamespace(status_code=document.get("status", {}).get("code")),
        resource=SimpleNamespace(attributes=document.get("resource", {}).get("attributes")),
        instrumentation_scope=SimpleNamespace(**{"version": ""} | document["scope"]),
        attributes=document.get("attributes"),
        events=[SimpleNamespace(**event) for event in document.get("events", ())],
    )
