"""One trace: the tree of its spans, and the turn that it records."""

import json
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple

from regate.collector.failures import OUTAGE_STATUSES, Failure, InfrastructureError, UnscoredError, reported_failure
from regate.collector.traces.content import said, tool_arguments, tool_result
from regate.collector.traces.spans import CYCLE, Document, Span, SpanKind
from regate.warehouse.records import ToolCall, Usage

COUNT = re.compile(r"(\d{1,12})(?:\.0)?")
INPUT_TOKENS = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
OUTPUT_TOKENS = ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion")
MODEL = ("gen_ai.request.model", "gen_ai.response.model", "llm.model_name")
CACHE_READ_TOKENS = (
    *("gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens"),
    "llm.token_count.prompt_details.cache_read",
)
CACHE_WRITE_TOKENS = (
    *("gen_ai.usage.cache_creation.input_tokens", "gen_ai.usage.cache_write_input_tokens"),
    *("gen_ai.usage.cache_creation_input_tokens", "llm.token_count.prompt_details.cache_write"),
)


class SpanError(NamedTuple):
    span: str
    kind: SpanKind
    type: str | None
    message: str | None
    http_status: int | None

    @property
    def failure(self) -> Failure:
        """Only in a model call is a status or a lost connection the provider's. The agent's server has its own."""
        told = reported_failure(str(self))
        if self.kind == "model" and (self.http_status in OUTAGE_STATUSES or isinstance(told, UnscoredError)):
            return InfrastructureError(str(self))
        return told

    @property
    def is_outage(self) -> bool:
        return isinstance(self.failure, InfrastructureError)

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.type, self.message))) or f"the span {self.span} ended in an error"


@dataclass(frozen=True)
class TracedTurn:
    trace_id: str
    started_at: datetime
    prompt: str | None
    response: str | None
    tool_calls: tuple[ToolCall, ...]
    tool_span_ids: tuple[str, ...]
    latency_ms: float
    input_tokens: int | None
    output_tokens: int | None
    errors: tuple[SpanError, ...]
    failure: SpanError | None  # why the agent itself ended in an error


@dataclass
class Trace:
    id: str
    spans: list[Span] = field(default_factory=list)  # in start order
    stray_records: list[Document] = field(default_factory=list)  # whose spans are not there

    def of_kind(self, kind: SpanKind) -> list[Span]:
        return [span for span in self.spans if span.kind == kind]

    @cached_property
    def roots(self) -> list[Span]:
        """The topmost spans above the agent's work. A whole trace has one, or several with one unexported parent."""
        roots = {[span, *span.ancestors()][-1] for span in self.spans if span.kind != "other"}
        return sorted(roots, key=lambda span: span.start)

    @cached_property
    def agents(self) -> list[Span]:
        """The outermost agent spans. Without a framework, the request's own span stands for the agent."""
        outermost = [span for span in self.of_kind("agent") if all(up.kind != "agent" for up in span.ancestors())]
        return outermost or [root for root in self.roots if root.is_request or not (root.parent_id or root.serves_mcp)]

    def turn(self, number: int) -> TracedTurn:
        tools, counted = self.of_kind("tool"), self._model_calls() or self.agents
        first, last = self.agents[0], max(self.agents, key=lambda span: span.end)
        # Not every convention gives the outermost span the conversation; then the spans within it have it.
        within = [span for span in self.spans if span.kind in ("agent", "model") and not _under_tool(span)]
        prompts = (said(span, "input") for span in (first, *within))
        responses = (said(span, "output") for span in (last, *sorted(within, key=lambda span: -span.end)))
        return TracedTurn(
            trace_id=self.id,
            started_at=datetime.fromtimestamp(first.start / 1e9, UTC),
            prompt=next(filter(None, prompts), None),
            response=None if last.failed else next(filter(None, responses), None),
            tool_calls=tuple(span_call(span, number, step) for span, step in zip(tools, _steps(tools), strict=True)),
            tool_span_ids=tuple(span.id for span in tools),
            latency_ms=(last.end - first.start) / 1e6,
            input_tokens=token_count(counted, INPUT_TOKENS),
            output_tokens=token_count(counted, OUTPUT_TOKENS),
            errors=tuple(span_error(span) for span in self.spans if span.failed),
            failure=self._failure(last),
        )

    def usages(self) -> list[Usage]:
        """One for each model call."""
        return [_usage(span) for span in self._model_calls()]

    def _model_calls(self) -> list[Span]:
        """Each model call once, though the framework and the model's client may both have recorded it."""
        calls: list[Span] = []
        for span in self.of_kind("model"):
            if span.attribute(*INPUT_TOKENS) is not None and not (calls and _repeats(span, calls)):
                calls.append(span)
        return calls

    def _failure(self, agent: Span) -> SpanError | None:
        if not agent.failed:
            return None
        last_call = max(self.of_kind("model"), key=lambda span: span.start, default=None)
        cause = span_error(last_call) if last_call and last_call.failed else None
        return cause if cause and (cause.type or cause.message or cause.http_status) else span_error(agent)


def _under_tool(span: Span) -> bool:
    return any(above.kind == "tool" for above in span.ancestors())


def _repeats(span: Span, calls: list[Span]) -> bool:
    above = next((above for above in span.ancestors() if above.kind != "other"), None)
    last = calls[-1]
    same_usage = all(last.attribute(*names) == span.attribute(*names) for names in (INPUT_TOKENS, OUTPUT_TOKENS))
    if above and above.kind == "model" and above.attribute(*INPUT_TOKENS) is not None:
        return True
    return same_usage and last.scope != span.scope and last.overlaps(span)


def _usage(span: Span) -> Usage:
    read, written, from_cache, to_cache, total = (
        token_count([span], names)
        for names in (
            INPUT_TOKENS,
            OUTPUT_TOKENS,
            CACHE_READ_TOKENS,
            CACHE_WRITE_TOKENS,
            ("gen_ai.usage.total_tokens",),
        )
    )
    cached = (from_cache or 0) + (to_cache or 0)
    if read is not None and (read < cached or total == read + cached + (written or 0)):
        read += cached  # some frameworks count them apart, as Bedrock does
    model = span.attribute(*MODEL)
    return Usage(
        model=str(model) if model else None,
        calls=1,
        input_tokens=read,
        output_tokens=written,
        cache_read_tokens=from_cache or 0,
        cache_write_tokens=to_cache or 0,
    )


def token_count(spans: list[Span], names: tuple[str, ...]) -> int | None:
    counts = [int(found[1]) for span in spans if (found := COUNT.fullmatch(str(span.attribute(*names))))]
    return sum(counts) if counts else None


def _steps(tools: list[Span]) -> list[int]:
    """Siblings share a step when they overlap in time, or when one reply of the model asked for them all."""
    steps: list[int] = []
    count = 0
    latest: dict[str, tuple[int, int]] = {}  # by parent: the step of its last call, and when that step ended
    for span in tools:
        step, end = latest.get(span.parent_id, (None, 0))
        one_reply = span.parent and (span.parent.kind == "model" or CYCLE in span.parent.attributes)
        if step is None or not (one_reply or span.start < end):
            step, count = count, count + 1
        latest[span.parent_id] = step, max(end, span.end)
        steps.append(step)
    return steps


def span_call(span: Span, turn: int, step: int | None) -> ToolCall:
    result, marked_failed = tool_result(span)
    error = None
    if span.failed or marked_failed:
        told = result if result is None or isinstance(result, str) else json.dumps(result, ensure_ascii=False)
        error, result = span_error(span).message or told or "the tool failed", None
    return ToolCall(
        name=span.tool_name or "", arguments=tool_arguments(span), result=result, error=error, turn=turn, step=step
    )


def span_error(span: Span) -> SpanError:
    raised = next((attributes for name, attributes in span.events() if name == "exception"), {})
    kind = raised.get("exception.type") or span.attribute("error.type", "exception.type")
    message = span.status.get("message") or raised.get("exception.message") or span.attribute("exception.message")
    status = str(span.attribute("http.response.status_code", "http.status_code"))
    return SpanError(
        span.name,
        "tool" if span.is_echo else span.kind,
        kind and str(kind),
        message and str(message),
        int(status) if status.isdecimal() else None,
    )
