"""The OTLP endpoints of X-Ray and CloudWatch Logs: what a process exports, as the documents that CloudWatch stores.

It shares no code with regate's own reader of OTLP.
"""

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status


def spans(body):
    for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
        for scope in resource.scope_spans:
            for span in scope.spans:
                events = [
                    {"name": event.name, "timeUnixNano": event.time_unix_nano, "attributes": _table(event.attributes)}
                    for event in span.events
                ]
                status = {"code": Status.StatusCode.Name(span.status.code).removeprefix("STATUS_CODE_")}
                yield {
                    **_shared(resource, scope, span),
                    **({"parentSpanId": span.parent_span_id.hex()} if span.parent_span_id else {}),
                    **({"events": events} if events else {}),
                    "name": span.name,
                    "kind": Span.SpanKind.Name(span.kind).removeprefix("SPAN_KIND_"),
                    "startTimeUnixNano": span.start_time_unix_nano,
                    "endTimeUnixNano": span.end_time_unix_nano,
                    "status": status | ({"message": span.status.message} if span.status.message else {}),
                }


def records(body):
    for resource in ExportLogsServiceRequest.FromString(body).resource_logs:
        for scope in resource.scope_logs:
            for log in scope.log_records:
                yield _shared(resource, scope, log) | {"timeUnixNano": log.time_unix_nano, "body": _value(log.body)}


def _shared(resource, scope, item):
    return {
        "resource": {"attributes": _table(resource.resource.attributes)},
        "scope": {"name": scope.scope.name, "version": scope.scope.version},
        "traceId": item.trace_id.hex(),
        "spanId": item.span_id.hex(),
        "attributes": _table(item.attributes),
    }


def _table(pairs):
    return {pair.key: _value(pair.value) for pair in pairs}


def _value(wrapped):
    kind = wrapped.WhichOneof("value")
    if kind == "array_value":
        return list(map(_value, wrapped.array_value.values))
    if kind == "kvlist_value":
        return _table(wrapped.kvlist_value.values)
    return kind and getattr(wrapped, kind)
