"""Traces saved to a file: CloudWatch documents, bare or as the AWS CLI wraps them, OTLP JSON, and other exports."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from regate.collector.importers.trace_formats.chat_logs import chat_documents
from regate.collector.importers.trace_formats.langfuse import langfuse_documents
from regate.collector.importers.trace_formats.spans import jaeger_documents, printed_documents
from regate.collector.traces.content import decoded
from regate.collector.traces.otlp import is_otlp, otlp_documents
from regate.collector.traces.sessions import Session, read_sessions
from regate.collector.traces.spans import Document, items, mapping
from regate.datasets.support.errors import RegateError
from regate.datasets.support.wording import counted

CHAT_LOG = "chat-log"
MOST_LISTED = 10
LISTS = ("sessionSpans", "results", "events")  # of Evaluate's input, get-query-results and filter-log-events


@dataclass(frozen=True)
class TraceFile:
    file: str
    source: str
    sessions: list[Session]

    def missing(self, session: Session, turns: int | None = None) -> str | None:
        return session.missing(turns, split=self.source == "cloudwatch")

    def listing(self, sessions: list[Session]) -> str:
        """A line for each session, to end a message with. It quotes nothing of the conversations."""
        more = [f"and {len(sessions) - MOST_LISTED:,} more"] if len(sessions) > MOST_LISTED else []
        return "".join(f"\n  {line}" for line in (*map(self._describe, sessions[:MOST_LISTED]), *more))

    def _describe(self, session: Session) -> str:
        turns, missing = len(session.turns), self.missing(session)
        tools = " > ".join(call.name for call in session.tool_calls) or "none"
        whole = f"{counted(turns, 'turn')}, tools: {tools}"
        return f"{session_name(session)}: {f'incomplete ({missing})' if missing else whole}"


def session_name(session: Session) -> str:
    return session.id or session.traces[0].id


def read_traces(file: str, documents: list[Any]) -> TraceFile | None:
    """None when the JSON holds no traces."""
    values = [item for value in documents for item in (value if isinstance(value, list) else [value])]
    try:
        found: dict[str, Sequence[Document]] = {
            "otlp": [document for export in filter(is_otlp, values) for document in otlp_documents(export)],
            "jaeger": [document for value in values for document in jaeger_documents(value)],
            "otel": [document for value in values for document in printed_documents(value)],
            "langfuse": list(langfuse_documents(values)),
        }
        if not found["langfuse"]:  # whose observations have a traceId too
            found["cloudwatch"] = [document for document in _cloudwatch_documents(values) if "traceId" in document]
        if not any(found.values()) and not any(map(is_otlp, values)):
            found = {CHAT_LOG: list(chat_documents(file, documents))}
            if not found[CHAT_LOG]:
                return None
        sessions = list(filter(_is_an_agents, read_sessions(chain.from_iterable(found.values()))))
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError) as error:
        cause = f"a span lacks the key {error}" if isinstance(error, KeyError) else error
        raise RegateError(f"{file} looks like traces, but an id or a time in it cannot be read: {cause}.") from None
    if not sessions:
        raise RegateError(f"{file} holds no span of an agent, a model or a tool.")
    return TraceFile(file, next(source for source, spans in found.items() if spans), sessions)


def _is_an_agents(session: Session) -> bool:
    return bool(session.turns) or any(trace.roots or trace.stray_records for trace in session.traces)


def _cloudwatch_documents(values: list[Any]) -> Iterator[Document]:
    for value in values:
        fields = mapping(value) or {cell.get("field", ""): cell.get("value") for cell in map(mapping, items(value))}
        if "traceId" in fields and "@message" not in fields:
            yield fields
        elif message := fields.get("@message") or fields.get("message"):
            yield mapping(decoded(message))
        else:
            yield from _cloudwatch_documents([item for key in LISTS for item in items(fields.get(key))])
