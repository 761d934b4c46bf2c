"""OpenTelemetry spans in other spellings: Jaeger's, the SDK's console exporter's, and flat ones in snake case."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from regate.collector.traces.spans import STRANDS_SCOPE, Document, items, mapping

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def jaeger_documents(value: Any) -> Iterator[Document]:
    """From its API's or its UI's JSON, or one trace of that."""
    for trace in map(mapping, items(mapping(value).get("data")) or [value]):
        for span in map(mapping, items(trace.get("spans")) or [trace]):
            if "traceID" in span and "spanID" in span:
                yield _jaeger_span(span)


def _jaeger_span(span: Document) -> Document:
    tags, start = _pairs(span.get("tags")), int(span["startTime"]) * 1000
    parents = (each["spanID"] for each in items(span.get("references")) if each.get("refType") == "CHILD_OF")
    failed = tags.get("otel.status_code") == "ERROR" or tags.get("error") in (True, "true")
    logs = (_pairs(log.get("fields")) for log in items(span.get("logs")))
    return {
        "traceId": span["traceID"],
        "spanId": span["spanID"],
        "parentSpanId": next(parents, span.get("parentSpanID")),
        "name": span.get("operationName", ""),
        "kind": str(tags.get("span.kind", "internal")).upper(),
        "scope": {"name": tags.get("otel.scope.name") or tags.get("otel.library.name") or ""},
        "startTimeUnixNano": start,
        "endTimeUnixNano": start + int(span["duration"]) * 1000,
        "attributes": tags,
        "status": {"code": "ERROR" if failed else "UNSET", "message": tags.get("otel.status_description", "")},
        "events": [{"name": fields.get("event", ""), "attributes": fields} for fields in logs],
    }


def _pairs(tags: Any) -> dict[str, Any]:
    return {tag["key"]: tag.get("value") for tag in items(tags)}


def printed_documents(value: Any) -> Iterator[Document]:
    for span in map(mapping, items(mapping(value).get("spans")) or [value]):
        ids = mapping(span.get("context")) or span
        if ids.get("trace_id") and ids.get("span_id") and "start_time" in span:
            yield _printed_span(span, ids)


def _printed_span(span: Document, ids: Document) -> Document:
    status, attributes = mapping(span.get("status")), mapping(span.get("attributes"))
    # The SDK prints no scope, on which the reading of Strands' spans depends.
    is_strands = "strands-agents" in (attributes.get("gen_ai.system"), attributes.get("gen_ai.provider.name"))
    events = map(mapping, items(span.get("events") or span.get("span_events")))
    return {
        "traceId": _hex(ids["trace_id"]),
        "spanId": _hex(ids["span_id"]),
        "parentSpanId": _hex(span.get("parent_id") or span.get("parent_span_id")),
        "name": span.get("name", ""),
        "kind": str(span.get("kind") or "INTERNAL").rpartition(".")[2].upper(),
        "scope": span.get("scope") or span.get("instrumentation_scope") or {"name": STRANDS_SCOPE * is_strands},
        "startTimeUnixNano": nanoseconds(span["start_time"]),
        "endTimeUnixNano": nanoseconds(span.get("end_time") or span["start_time"]),
        "attributes": attributes,
        "status": {
            "code": str(status.get("status_code") or status.get("code") or "UNSET").rpartition(".")[2].upper(),
            "message": status.get("description") or status.get("message") or "",
        },
        "events": [{"name": e.get("name") or e.get("event_name"), "attributes": e.get("attributes")} for e in events],
    }


def _hex(identifier: Any) -> str:
    return str(identifier or "").removeprefix("0x")


def nanoseconds(time: Any) -> int:
    if not isinstance(time, str) or time.isdecimal():
        return int(time)
    moment = datetime.fromisoformat(time)
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH) // timedelta(microseconds=1) * 1000
