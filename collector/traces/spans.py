"""Spans as CloudWatch stores them, joined with their event records, and what each convention says they are."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

Document = Mapping[str, Any]
SpanKind = Literal["agent", "model", "tool", "other"]

STRANDS_SCOPE = "strands.telemetry.tracer"
CYCLE = "event_loop.cycle_id"  # Strands' span around one model call and the tools that it asks for
KIND_BY_ATTRIBUTE: dict[str, dict[str, SpanKind]] = {
    "gen_ai.operation.name": {
        "execute_tool": "tool",
        **dict.fromkeys(["invoke_agent", "invoke_workflow", "invoke_swarm", "invoke_graph"], "agent"),
        **dict.fromkeys(["chat", "generate_content", "text_completion"], "model"),
    },
    "openinference.span.kind": {"TOOL": "tool", "AGENT": "agent", "LLM": "model"},
    "traceloop.span.kind": {"tool": "tool", "agent": "agent", "workflow": "agent"},
    "llm.request.type": {"chat": "model", "completion": "model"},
}


def mapping(value: Any) -> Document:
    return value if isinstance(value, Mapping) else {}


def items(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else []


def is_span(document: Document) -> bool:
    return "startTimeUnixNano" in document and "body" not in document


def is_event_record(document: Document) -> bool:
    """Whether it holds a span's prompts, arguments or results, as ordinary log lines do not."""
    body = mapping(document.get("body"))
    return any("messages" in mapping(body.get(side)) for side in ("input", "output"))


@dataclass(eq=False)
class Span:
    document: Document
    records: list[Document] = field(default_factory=list)
    parent: "Span | None" = field(default=None, repr=False)
    is_echo: bool = False  # it records a tool call that is another span's

    def __post_init__(self) -> None:
        self.id = str(self.document["spanId"])
        self.parent_id = str(self.document.get("parentSpanId") or "")
        self.name = str(self.document.get("name", ""))
        self.scope = str(mapping(self.document.get("scope")).get("name", ""))
        self.start = int(self.document["startTimeUnixNano"])
        self.end = int(self.document.get("endTimeUnixNano") or self.start)
        self.attributes = mapping(self.document.get("attributes"))
        self.status = mapping(self.document.get("status"))

    def attribute(self, *names: str) -> Any:
        """The first of these attributes that the span has."""
        return next((self.attributes[name] for name in names if self.attributes.get(name) is not None), None)

    def events(self) -> Iterator[tuple[str, Document]]:
        for event in map(mapping, items(self.document.get("events"))):
            yield str(event.get("name", "")), mapping(event.get("attributes"))

    def ancestors(self) -> Iterator["Span"]:
        span = self.parent
        while span is not None:
            yield span
            span = span.parent

    def overlaps(self, other: "Span") -> bool:
        return self.start < other.end and other.start < self.end

    @property
    def failed(self) -> bool:
        return self.status.get("code") == "ERROR" or self.attributes.get("gen_ai.tool.status") == "error"

    @property
    def tool_name(self) -> str | None:
        name = self.attribute("gen_ai.tool.name", "tool.name", "traceloop.entity.name") or self.mcp_tool
        return None if name in (None, "(merged tools)") else str(name)  # ADK sums up parallel calls in one more span

    @cached_property
    def mcp_tool(self) -> str | None:
        """The tool that an MCP client asks for here, or that a server runs. Some name it only in the span's name."""
        if self.attributes.get("mcp.method.name") != "tools/call":
            return None
        return str(self.attribute("gen_ai.tool.name") or self.name.partition("tools/call")[2].strip()) or None

    @property
    def serves_mcp(self) -> bool:
        is_mcp = "mcp.method.name" in self.attributes or self.name.rstrip("/").endswith("/mcp")
        return is_mcp and self.document.get("kind") == "SERVER"

    @property
    def is_request(self) -> bool:
        """Whether it may be the agent's own server, answering a turn."""
        return self.document.get("kind") == "SERVER" and not self.serves_mcp

    @cached_property
    def kind(self) -> SpanKind:
        if self.mcp_tool:
            return "tool"
        for attribute, kinds in KIND_BY_ATTRIBUTE.items():
            if kind := kinds.get(str(self.attributes.get(attribute))):
                # OpenInference marks a hand-off between agents as a tool without a name.
                return "other" if kind == "tool" and self.tool_name is None else kind
        if "gcp.vertex.agent.llm_request" in self.attributes:
            return "model"
        if self.attributes.get("openinference.span.kind") == "CHAIN":
            # Any step is a chain, so one whose parent has not arrived may be a small part of the agent.
            return "agent" if self.name == "LangGraph" or not self.parent_id else "other"
        return "other"


def link(spans: list[Span]) -> None:
    """Give each span of one trace its parent, leaving out any link that would close a loop."""
    by_id = {span.id: span for span in spans}
    for span in spans:
        parent = by_id.get(span.parent_id)
        if parent is not None and parent is not span and span not in parent.ancestors():
            span.parent = parent
