"""Trace documents, in any order and possibly in part, read as sessions of turns."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from regate.collector.messages.parts import Call
from regate.collector.messages.record import CallRecord, Completeness, in_unknown_turns, tool_call
from regate.collector.traces.completeness import gaps
from regate.collector.traces.content import finish_reason, messages
from regate.collector.traces.echoes import inner_calls, mark_echoes
from regate.collector.traces.requested import requests, unrun
from regate.collector.traces.spans import Document, Span, is_event_record, is_span, link, mapping
from regate.collector.traces.traces import SpanError, Trace, TracedTurn, span_call, span_error
from regate.datasets.scenario import Scenario
from regate.warehouse.records import ToolCall, Usage

__all__ = ["Session", "SpanError", "TracedTurn", "read_session", "read_sessions"]

SESSION_ATTRIBUTES = ("session.id", "gen_ai.conversation.id")
_ASKED_FOR_TOOLS = ("tool_call", "tool_use", "function_call")


@dataclass(frozen=True)
class Session:
    id: str | None
    documents: list[Document]
    traces: list[Trace]

    def missing(self, turns: int | None = None, *, split: bool = True) -> str | None:
        """Why this is not the whole record of so many turns; None when it is.

        `split=False` is for a source that never has event records, so that a span without text waits for none.
        """
        return next(gaps(self.traces, turns, split), None)

    @cached_property
    def turns(self) -> tuple[TracedTurn, ...]:
        traces = sorted((trace for trace in self.traces if trace.agents), key=lambda trace: trace.agents[0].start)
        return tuple(trace.turn(number) for number, trace in enumerate(traces))

    @property
    def prompt(self) -> str | None:
        return self.turns[0].prompt if self.turns else None

    @property
    def response(self) -> str | None:
        return self.turns[-1].response if self.turns else None

    @property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        return tuple(call for turn in self.turns for call in turn.tool_calls)

    @property
    def tool_span_ids(self) -> tuple[str, ...]:
        return tuple(span_id for turn in self.turns for span_id in turn.tool_span_ids)

    @property
    def input_tokens(self) -> int | None:
        return _total(turn.input_tokens for turn in self.turns)

    @property
    def output_tokens(self) -> int | None:
        return _total(turn.output_tokens for turn in self.turns)

    @property
    def usages(self) -> list[Usage]:
        return [usage for trace in self.traces for usage in trace.usages()]

    @property
    def latency_ms(self) -> float | None:
        return sum(turn.latency_ms for turn in self.turns) if self.turns else None

    @property
    def errors(self) -> tuple[SpanError, ...]:
        """Of every span that arrived, in start order, even where the agent's own span has not."""
        failed = (span for trace in self.traces for span in trace.spans if span.failed)
        return tuple(map(span_error, sorted(failed, key=lambda span: span.start)))

    @property
    def failure(self) -> SpanError | None:
        return next((turn.failure for turn in self.turns if turn.failure), None)


def read_sessions(documents: Iterable[Document]) -> list[Session]:
    """The sessions in these documents, oldest first. A trace that names no session is one of its own."""
    by_trace: dict[str, list[Document]] = defaultdict(list)
    for document in filter(_is_traced, documents):
        by_trace[str(document["traceId"])].append(document)
    by_session: dict[str, list[Document]] = defaultdict(list)
    for trace_id, of_trace in by_trace.items():
        by_session[_session_id(of_trace) or trace_id] += of_trace
    return sorted(map(read_session, by_session.values()), key=_start)


def read_session(documents: Iterable[Document]) -> Session:
    """All these documents as one session."""
    unique = {_identity(document): document for document in filter(_is_traced, documents)}
    traces = {str(document["traceId"]): Trace(str(document["traceId"])) for document in unique.values()}
    spans = {(str(d["traceId"]), str(d["spanId"])): Span(d) for d in unique.values() if is_span(d)}
    for (trace_id, _), span in sorted(spans.items(), key=lambda item: (item[1].start, -item[1].end, item[0])):
        traces[trace_id].spans.append(span)
    for record in filter(is_event_record, unique.values()):
        owner = spans.get((str(record["traceId"]), str(record["spanId"])))
        (owner.records if owner else traces[str(record["traceId"])].stray_records).append(record)
    for trace in traces.values():
        link(trace.spans)
    mark_echoes(list(spans.values()))
    kept = list(unique.values())
    return Session(_session_id(kept), kept, [traces[trace_id] for trace_id in sorted(traces)])


def _is_traced(document: Document) -> bool:
    return bool(document.get("traceId") and document.get("spanId"))


def _identity(document: Document) -> tuple[object, ...]:
    ids = str(document["traceId"]), str(document["spanId"])
    # One span can have many records with one time: a model call has one for each message.
    return ids if is_span(document) else (*ids, str(document.get("timeUnixNano")), hash(str(document.get("body"))))


def _session_id(documents: list[Document]) -> str | None:
    named = (mapping(document.get("attributes")).get(name) for name in SESSION_ATTRIBUTES for document in documents)
    return next((str(session_id) for session_id in named if session_id), None)


def _start(session: Session) -> int:
    return min((trace.spans[0].start for trace in session.traces if trace.spans), default=0)


def _total(counts: Iterable[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None


def traced_calls(session: Session, scenario: Scenario) -> CallRecord:
    """The coverage is that of a session in which no span is known to be missing."""
    turns = {turn.trace_id: number for number, turn in enumerate(session.turns)}
    only_asked = [
        tool_call(call).model_copy(update={"turn": turns.get(trace.id, 0)})
        for trace, call in unrun(session.traces)
        if _counts(call, trace, scenario)
    ]
    spans = {span: turns.get(trace.id, 0) for trace in session.traces for span in trace.spans}
    inner = [span_call(span, spans[span], None) for span in inner_calls(list(spans), scenario.guards)]
    calls = sorted([*session.tool_calls, *only_asked, *inner], key=lambda call: call.turn)
    if len(session.turns) != len(scenario.turns):
        calls = in_unknown_turns(calls, scenario)
    hidden = any(_hides_calls(span, trace) for trace in session.traces for span in trace.of_kind("model"))
    # Without a model's spans, a tool that is not instrumented would leave no sign.
    watched = any(trace.of_kind("model") for trace in session.traces)
    return CallRecord(
        calls, Completeness.PARTIAL if hidden else Completeness.COMPLETE if watched else Completeness.SOME_TOOLS
    )


def _counts(call: Call, trace: Trace, scenario: Scenario) -> bool:
    """A framework gives a span to each tool that it runs. What has none may be a hand-off or a structured answer."""
    return call.hosted or not trace.of_kind("agent") or scenario.guards(call.name or "")


def _hides_calls(model: Span, trace: Trace) -> bool:
    """Without content capture, a model's span says at most that tools were called."""
    same_call = [span for span in trace.of_kind("model") if span is model or span.overlaps(model)]
    if model.failed or any(map(requests, same_call)):
        return False
    has_framework = bool(trace.of_kind("agent"))
    if has_framework and any(tool.start >= model.start for tool in trace.of_kind("tool")):
        return False
    reasons = [value for name, value in model.attributes.items() if "finish_reason" in name] + [finish_reason(model)]
    if any(reasons):
        return any(word in str(reasons).lower() for word in _ASKED_FOR_TOOLS)
    return not has_framework and not any(messages(span, "output") for span in same_call)


def lasting_outage(session: Session) -> SpanError | None:
    """The outage that the last model calls met. One that the agent got past explains nothing that came later."""
    calls = [span for trace in session.traces for span in trace.of_kind("model")]
    recovered = max((span.start for span in calls if not span.failed), default=0)
    errors = (span_error(span) for span in calls if span.failed and span.end >= recovered)
    return next((error for error in errors if error.is_outage), None)
