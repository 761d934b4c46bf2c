"""Langfuse's traces and observations, as its UI downloads them and its API and SDK give them."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from regate.collector.importers.rows import as_text
from regate.collector.importers.trace_formats.chat_logs import turns_of
from regate.collector.importers.trace_formats.spans import nanoseconds
from regate.collector.messages.parts import Call, parts_of
from regate.collector.messages.record import paired
from regate.collector.messages.values import first_at
from regate.collector.traces.content import decoded
from regate.collector.traces.requested import requests
from regate.collector.traces.spans import Document, Span, items, mapping

KIND = "openinference.span.kind"
KINDS = {"GENERATION": "LLM", "TOOL": "TOOL", "AGENT": "AGENT"}
OF_TOOLS = ("gen_ai.operation.name", "gen_ai.tool.", "tool.", "gcp.vertex.agent.tool_", "mcp.method.name")
JSON_STRING = re.compile(r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"')


def langfuse_documents(values: list[Any]) -> Iterator[Document]:
    traces: dict[str, Document] = {}
    observations: dict[str, dict[str, Document]] = defaultdict(dict)
    for record in _records(values):
        if isinstance(record.get("type"), str) and record.get("trace_id") and {"id", "start_time"} <= record.keys():
            observations[record["trace_id"]][record["id"]] = {**record, "type": record["type"].strip().upper()}
        elif "id" in record and "timestamp" in record and {"observations", "html_path", "bookmarked"} & set(record):
            traces[record["id"]] = record
    by_trace = {trace_id: list(observations[trace_id].values()) for trace_id in [*traces, *observations]}
    _join_requests(by_trace)
    for trace_id, own in by_trace.items():
        yield from _trace(trace_id, traces.get(trace_id, {}), own)


def _records(values: list[Any]) -> Iterator[Document]:
    """The API writes parentObservationId, and the SDK parent_observation_id."""
    for value in filter(None, map(mapping, values)):
        record = {re.sub(r"[A-Z]", lambda found: f"_{found[0].lower()}", key): each for key, each in value.items()}
        yield record
        if isinstance(trace := record.get("trace"), dict) and "observations" in record:
            yield from _records([{"observations": [], **trace}])
        yield from _records([each for key in ("data", "traces", "observations") for each in items(record.get(key))])


def _join_requests(by_trace: dict[str, list[Document]]) -> None:
    """Where only the model's client is wrapped, each request is a trace. Those of one turn go to its last."""
    lone = {trace_id: own[0] for trace_id, own in by_trace.items() if [each["type"] for each in own] == ["GENERATION"]}
    shown_in: dict[tuple[object, ...], str] = {}
    for trace_id, generation in sorted(lone.items(), key=lambda each: -_start(each[1])):
        session = generation.get("session_id")
        asked = [(session, call.id) for call in requests(Span(_span(trace_id, generation))) if call.id]
        home = shown_in.pop(asked[0], trace_id) if asked else trace_id
        if home != trace_id:
            by_trace[home] += by_trace.pop(trace_id)
        shown_in |= {(session, call.id): home for call, _ in _earlier_calls(generation)}


def _start(observation: Document) -> int:
    return nanoseconds(observation["start_time"])


def _earlier_calls(generation: Document) -> list[tuple[Call, int]]:
    """Those that the model is shown since the user last spoke, each with its step."""
    given = decoded(_text(generation.get("input")))
    turns = turns_of(items(given) or items(first_at(mapping(given), "messages", "contents", "input")))
    return [(call, step) for call, step in paired(map(parts_of, turns[-1] if turns else ()))[0] if call.name]


def _trace(trace_id: str, trace: Document, observations: list[Document]) -> list[dict[str, Any]]:
    spans = [_span(trace_id, observation) for observation in observations]
    # Before observations had types, a tool was a plain span with the tool's name.
    asked = {call.name for span in spans for call in requests(Span(span))}
    untyped = asked - {Span(span).tool_name for span in spans}
    observations = [
        {**o, "type": "TOOL"} if o["type"] == "SPAN" and o.get("name") in untyped else o for o in observations
    ]
    spans = [_span(trace_id, observation) for observation in observations]
    kinds = {Span(span).kind for span in spans}
    has_framework = bool(kinds & {"tool", "agent"})
    if not has_framework:
        spans += _calls_in_history(trace_id, observations)
    if not trace:
        return spans
    start = min((span["startTimeUnixNano"] for span in spans), default=nanoseconds(trace["timestamp"]))
    end = max((span["endTimeUnixNano"] for span in spans), default=start + int((trace.get("latency") or 0) * 1e9))
    root = _span(trace_id, {**trace, "id": f"trace-{trace_id}", "start_time": start - 1, "end_time": end + 1})
    if has_framework or "model" not in kinds:  # else the calls that a model asks for count
        root["attributes"][KIND] = "AGENT"
    ids = {span["spanId"] for span in spans}
    tops = [span for span in spans if span["parentSpanId"] not in ids]
    for span in tops:
        if not span["parentSpanId"] or len(tops) == 1:  # the caller's span may not have been sent to Langfuse
            span["parentSpanId"] = root["spanId"]
    if tops and "output.value" not in root["attributes"]:  # a trace has no level of its own
        root["status"] = max(tops, key=lambda span: span["endTimeUnixNano"])["status"]
    return [root, *spans]


def _calls_in_history(trace_id: str, observations: list[Document]) -> list[dict[str, Any]]:
    """Tools without spans show in the next request, with their results, even where the one that asked is missing."""
    spans: dict[tuple[object, ...], dict[str, Any]] = {}
    for generation in sorted((each for each in observations if each["type"] == "GENERATION"), key=_start):
        for number, (call, step) in enumerate(_earlier_calls(generation)):
            start, parent = _start(generation) + 2 * step, generation.get("parent_observation_id")
            record = {"id": f"{generation['id']}-{number}", "type": "TOOL", "name": call.name, "input": call.arguments}
            record |= {"output": call.result, "start_time": start, "end_time": start + 1}
            span = _span(trace_id, record | {"parent_observation_id": parent})
            span["attributes"]["gen_ai.tool.call.id"] = call.id
            spans.setdefault((call.id or number, call.name, str(call.arguments)), span)
    return list(spans.values())


def _span(trace_id: str, record: Document) -> dict[str, Any]:
    kind, metadata = KINDS.get(str(record.get("type"))), mapping(decoded(record.get("metadata")))
    own = _own_attributes(metadata) if "type" in record else {}
    # A framework's span has a name such as "execute_tool find" or "running tool", and the tool's in an attribute.
    is_named = own.keys() & {"gen_ai.tool.name", "tool.name", KIND}
    attributes = {
        KIND: kind,
        "tool.name": str(record.get("name")).removeprefix("execute_tool ") if kind == "TOOL" and not is_named else None,
        "input.value": _text(_message(_argument(record.get("input"), kind), kind)),
        "output.value": _text(_message(record.get("output"), kind)),
        "llm.model_name": first_at(record, "model", "provided_model_name") or None,
        **(_tokens(record) if kind == "LLM" else {}),
        "session.id": record.get("session_id") or None,
        "scenario_id": metadata.get("scenario_id"),
    }
    return {
        "traceId": trace_id,
        "spanId": record["id"],
        "parentSpanId": record.get("parent_observation_id"),
        "name": record.get("name") or "",
        "startTimeUnixNano": _start(record),
        "endTimeUnixNano": nanoseconds(record.get("end_time") or record["start_time"]),
        "attributes": {name: value for name, value in attributes.items() if value is not None} | own,
        "status": {
            "code": "ERROR" if record.get("level") == "ERROR" else "OK",
            "message": record.get("status_message"),
        },
    }


def _own_attributes(metadata: Document) -> dict[str, Any]:
    """Langfuse keeps those of a span that came over OpenTelemetry, nested or with their path as the key."""
    flat = {key.removeprefix("attributes."): value for key, value in metadata.items() if key.startswith("attributes.")}
    found = {**mapping(decoded(metadata.get("attributes"))), **flat}
    return {
        name: as_text(value)
        for name, value in found.items()
        if name.startswith(OF_TOOLS) or (name, value) == (KIND, "TOOL")
    }


def _tokens(record: Document) -> dict[str, Any]:
    """`usageDetails` splits each side into parts, such as input and input_cached_tokens."""
    details = {name: count for name, count in mapping(record.get("usage_details")).items() if isinstance(count, int)}

    def total(side: str, other_name: str) -> Any:
        parts = [count for name, count in details.items() if name.startswith(side)]
        return (
            sum(parts) if parts else first_at(record, f"{side}_usage", f"usage.{side}", f"usage_details.{other_name}")
        )

    return {
        "llm.token_count.prompt": total("input", "prompt_tokens"),
        "llm.token_count.completion": total("output", "completion_tokens"),
        "llm.token_count.prompt_details.cache_read": first_at(details, "input_cached_tokens", "input_cache_read"),
    }


def _argument(given: Any, kind: str | None) -> Any:
    """`@observe` records a call as its args and kwargs."""
    call = mapping(decoded(_text(given)))
    if call.keys() != {"args", "kwargs"}:
        return given
    if kind == "TOOL":
        return None if call["args"] else call["kwargs"]  # without their names, no constraint could be checked
    arguments = [*call["args"], *call["kwargs"].values()]
    return arguments[0] if len(arguments) == 1 else None  # then what the model was asked stands for the prompt


def _message(payload: Any, kind: str | None) -> Any:
    """Without the request, choice or response that some frameworks record around it."""
    fields = mapping(decoded(_text(payload))) if kind != "TOOL" else {}
    inner = first_at(mapping(next(iter(items(fields.get("choices"))), fields)), "new_message", "message")
    return inner if "role" in mapping(inner) else payload


def _text(value: Any) -> str | None:
    """A download holds JSON as text, even where it is only a string."""
    return str(json.loads(value)) if isinstance(value, str) and JSON_STRING.fullmatch(value) else as_text(value)
