"""Langfuse's traces and observations, as its UI downloads them and its API and SDK give them."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from regate.collector.importers.trace_formats.spans import nanoseconds
from regate.collector.traces.content import decoded
from regate.collector.traces.requested import requests
from regate.collector.traces.spans import Document, Span, items, mapping

KINDS = {"GENERATION": "LLM", "TOOL": "TOOL", "AGENT": "AGENT"}
OTHER_TYPES = ("SPAN", "EVENT", "CHAIN", "RETRIEVER", "EVALUATOR", "EMBEDDING", "GUARDRAIL")


def langfuse_documents(values: list[Any]) -> Iterator[Document]:
    traces: dict[str, Document] = {}
    observations: dict[str, dict[str, Document]] = defaultdict(dict)
    for record in _records(values):
        if record.get("type") in (*KINDS, *OTHER_TYPES) and record.get("trace_id") and "start_time" in record:
            observations[record["trace_id"]][record["id"]] = record
        elif "id" in record and "timestamp" in record and {"observations", "html_path", "bookmarked"} & set(record):
            traces[record["id"]] = record
    for trace_id in dict.fromkeys([*traces, *observations]):
        yield from _trace(trace_id, traces.get(trace_id, {}), list(observations[trace_id].values()))


def _records(values: list[Any]) -> Iterator[Document]:
    """The API writes parentObservationId, and the SDK parent_observation_id."""
    for value in filter(None, map(mapping, values)):
        record = {re.sub(r"[A-Z]", lambda found: f"_{found[0].lower()}", key): each for key, each in value.items()}
        yield record
        if isinstance(trace := record.get("trace"), dict) and "observations" in record:
            yield from _records([{"observations": [], **trace}])
        yield from _records([each for key in ("data", "traces", "observations") for each in items(record.get(key))])


def _trace(trace_id: str, trace: Document, observations: list[Document]) -> list[dict[str, Any]]:
    spans = [_span(trace_id, observation) for observation in observations]
    # Before observations had types, a tool was a plain span with the tool's name.
    asked = {call.name for span in spans for call in requests(Span(span))}
    typed = {span["attributes"].get("tool.name") for span in spans}
    for span, observation in zip(spans, observations, strict=True):
        if observation["type"] == "SPAN" and span["name"] in asked - typed:
            span["attributes"] |= {"openinference.span.kind": "TOOL", "tool.name": span["name"]}
    if not trace:
        return spans
    start = min((span["startTimeUnixNano"] for span in spans), default=nanoseconds(trace["timestamp"]))
    end = max((span["endTimeUnixNano"] for span in spans), default=start + int((trace.get("latency") or 0) * 1e9))
    root = _span(trace_id, {**trace, "id": f"trace-{trace_id}", "start_time": start - 1, "end_time": end + 1})
    kinds = {span["attributes"].get("openinference.span.kind") for span in spans}
    if not kinds & {"LLM"} or kinds & {"TOOL", "AGENT"}:  # else no framework made spans, and a model's calls count
        root["attributes"]["openinference.span.kind"] = "AGENT"
    ids = {span["spanId"] for span in spans}
    tops = [span for span in spans if span["parentSpanId"] not in ids]
    for span in tops:
        if not span["parentSpanId"] or len(tops) == 1:  # the caller's span may not have been sent to Langfuse
            span["parentSpanId"] = root["spanId"]
    if tops and "output.value" not in root["attributes"]:  # a trace has no level of its own
        root["status"] = max(tops, key=lambda span: span["endTimeUnixNano"])["status"]
    return [root, *spans]


def _span(trace_id: str, record: Document) -> dict[str, Any]:
    kind, usage = KINDS.get(str(record.get("type"))), mapping(record.get("usage") or record.get("usage_details"))
    attributes = {
        "openinference.span.kind": kind,
        "tool.name": record.get("name") if kind == "TOOL" else None,
        "input.value": _text(_argument(record.get("input"), kind)),
        "output.value": _text(record.get("output")),
        "llm.model_name": record.get("model"),
        "llm.token_count.prompt": usage.get("input") if kind == "LLM" else None,
        "llm.token_count.completion": usage.get("output") if kind == "LLM" else None,
        "session.id": record.get("session_id"),
        "scenario_id": mapping(decoded(record.get("metadata"))).get("scenario_id"),
    }
    return {
        "traceId": trace_id,
        "spanId": record["id"],
        "parentSpanId": record.get("parent_observation_id"),
        "name": record.get("name") or "",
        "startTimeUnixNano": nanoseconds(record["start_time"]),
        "endTimeUnixNano": nanoseconds(record.get("end_time") or record["start_time"]),
        "attributes": {name: value for name, value in attributes.items() if value is not None},
        "status": {
            "code": "ERROR" if record.get("level") == "ERROR" else "OK",
            "message": record.get("status_message"),
        },
    }


def _argument(given: Any, kind: str | None) -> Any:
    """`@observe` records a call as its args and kwargs."""
    call = mapping(decoded(given))
    if call.keys() != {"args", "kwargs"}:
        return given
    if kind == "TOOL":
        return None if call["args"] else call["kwargs"]  # without their names, no constraint could be checked
    arguments = [*call["args"], *call["kwargs"].values()]
    return arguments[0] if len(arguments) == 1 else given


def _text(value: Any) -> str | None:
    """A download holds JSON as text, even where it is only a string."""
    if isinstance(value, str) and re.fullmatch(r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"', value):
        return str(json.loads(value))
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)
