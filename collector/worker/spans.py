"""Spans of the OpenTelemetry SDK in this process, each kept with its trial, as CloudWatch would hold them."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor, TracerProvider

_current: ContextVar["Capture | None"] = ContextVar("capture", default=None)


def span_documents(spans: Iterable[ReadableSpan]) -> list[dict[str, Any]]:
    """Unified-mode documents: the prompts and results stay on the span, in its events and attributes."""
    return [
        {
            "resource": {"attributes": _plain(span.resource.attributes)},
            "scope": {
                "name": getattr(span.instrumentation_scope, "name", ""),
                "version": getattr(span.instrumentation_scope, "version", None) or "",
            },
            "traceId": f"{span.context.trace_id:032x}",
            "spanId": f"{span.context.span_id:016x}",
            **({"parentSpanId": f"{span.parent.span_id:016x}"} if span.parent else {}),
            "name": span.name,
            "kind": span.kind.name,
            "startTimeUnixNano": span.start_time,
            "endTimeUnixNano": span.end_time,
            "attributes": _plain(span.attributes),
            "status": {"code": span.status.status_code.name, "message": span.status.description or ""},
            "events": [
                {"name": event.name, "timeUnixNano": event.timestamp, "attributes": _plain(event.attributes)}
                for event in span.events
            ],
        }
        for span in spans
        if span.context
    ]


def _plain(attributes: Mapping[str, Any] | None) -> dict[str, Any]:
    return {name: list(value) if isinstance(value, tuple) else value for name, value in (attributes or {}).items()}


@dataclass
class Capture:
    session_id: str
    started: list[ReadableSpan] = field(default_factory=list)

    def documents(self) -> list[dict[str, Any]]:
        """The spans that have ended, as CloudWatch would hold them."""
        documents = span_documents([span for span in self.started if span.end_time])
        for document in documents:
            document["attributes"]["session.id"] = self.session_id
        return documents


class _Collector(SpanProcessor):
    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        if capture := _current.get():
            capture.started.append(span)


def install() -> None:
    """Listen on the agent's own tracer provider, which keeps its exporters, or set one up if it has none."""
    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        trace.set_tracer_provider(TracerProvider())
    _listen(trace.get_tracer_provider())


@cache
def _listen(provider: trace.TracerProvider) -> None:
    if isinstance(provider, TracerProvider):
        provider.add_span_processor(_Collector())


@contextmanager
def capture(session_id: str) -> Iterator[Capture]:
    """Collect the spans that start in this context, or in tasks and threads that inherit it."""
    install()  # the agent may have imported OpenTelemetry only when it was first called
    token = _current.set(captured := Capture(session_id))
    try:
        yield captured
    finally:
        _current.reset(token)
