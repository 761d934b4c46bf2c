"""Traces saved to a file: CloudWatch documents, bare or as the AWS CLI wraps them, and OTLP JSON."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from regate.collector.traces.content import decoded
from regate.collector.traces.otlp import is_otlp, otlp_documents
from regate.collector.traces.sessions import Session, read_sessions
from regate.collector.traces.spans import Document, items, mapping
from regate.datasets.support.errors import RegateError
from regate.datasets.support.wording import counted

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


def holds_traces(values: list[Any]) -> bool:
    return any(map(is_otlp, values)) or any("traceId" in document for document in _cloudwatch_documents(values))


def read_traces(file: str, values: list[Any]) -> TraceFile:
    exports = list(filter(is_otlp, values))
    try:
        documents = [document for export in exports for document in otlp_documents(export)]
        sessions = [s for s in read_sessions([*documents, *_cloudwatch_documents(values)]) if _is_an_agents(s)]
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise RegateError(f"{file} looks like traces, but an id or a time in it cannot be read: {error}.") from None
    if not sessions:
        raise RegateError(f"{file} holds no span of an agent, a model or a tool.")
    return TraceFile(file, "otlp" if exports else "cloudwatch", sessions)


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
