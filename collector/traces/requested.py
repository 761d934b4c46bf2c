"""The tool calls that a model asked for, in any convention, and those of them that have no span."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from regate.collector.messages.parts import Call, parts_of
from regate.collector.traces.content import PAYLOAD_ATTRIBUTES, decoded
from regate.collector.traces.spans import Span, items, mapping
from regate.collector.traces.traces import Trace
from regate.datasets.tool_names import bare_name

NUMBERED_CALL = re.compile(
    r"((?:llm\.output_messages|gen_ai\.completion)\..*(?:tool_calls\.\d+\.(?:tool_call\.)?|function_call[._]))"
    r"(?:function\.)?name"
)
PRINTED_CALL = re.compile(r"ToolCall\(.*?call_id='(?P<id>[^']+)', name='(?P<name>[^']+)'")  # OpenAI Agents
ARGUMENTS = ("function.arguments", "arguments", "arguments_json")
HAND_OFF = re.compile(r"transfer_(back_)?to_|hand_?off", re.IGNORECASE)
NO_SUCH_TOOL = r"{0}\W+(?:is not a valid tool|not found)|unknown tool\W+(?:name\W+)?{0}"


def without_spans(traces: list[Trace], askers: list[Span]) -> list[str]:
    """The tools that these spans asked for more often than they are seen to run in the session."""
    spans = [span for trace in traces for span in trace.spans]
    ids: dict[str, set[str | None]] = defaultdict(set)  # by id, since several spans may record one reply
    for call in (call for span in askers for call in requests(span) if not call.hosted):
        ids[call.name or ""].add(call.id)
    ran = Counter(bare_name(span.tool_name) for span in spans if span.kind == "tool")
    return [
        name
        for name, asked in ids.items()
        if ran[bare_name(name)] < max(1, len(asked - {None})) and not _never_runs(spans, name)
    ]


def unrun(traces: list[Trace]) -> Iterator[tuple[Trace, Call]]:
    """The calls that a model asked for and that no tool's span accounts for, each once."""
    tools = [span for trace in traces for span in trace.of_kind("tool")]
    ran = Counter(bare_name(span.tool_name) for span in tools)
    ran_ids = {span.attribute("gen_ai.tool.call.id") for span in tools} - {None}
    asked: dict[tuple[object, ...], tuple[Trace, Call]] = {}
    for trace in traces:
        for call in (call for span in trace.of_kind("model") for call in requests(span)):
            key = (call.name, call.id) if call.id else (call.name, trace.id, str(decoded(call.arguments)))
            if key not in asked or asked[key][1].arguments is None:
                asked[key] = trace, call
    with_id = {(trace.id, call.name, str(decoded(call.arguments))) for trace, call in asked.values() if call.id}
    for trace, call in sorted(asked.values(), key=lambda each: each[1].id not in ran_ids):
        if call.id or (trace.id, call.name, str(decoded(call.arguments))) not in with_id:
            ran[name := bare_name(call.name)] -= 1
            if ran[name] < 0:
                yield trace, call


def _never_runs(spans: list[Span], name: str) -> bool:
    """Frameworks make no tool span for a hand-off, nor for a tool that the agent does not have."""
    refusal = re.compile(NO_SUCH_TOOL.format(re.escape(name)), re.IGNORECASE)
    told = (json.dumps([span.document, span.records], default=str) for span in spans)
    return bool(HAND_OFF.match(name)) or any(map(refusal.search, told))


def requests(span: Span) -> list[Call]:
    calls = [
        Call(str(name), span.attribute(*(found[1] + key for key in ARGUMENTS)), span.attribute(f"{found[1]}id"))
        for attribute, name in span.attributes.items()
        if (found := NUMBERED_CALL.fullmatch(attribute))
    ]
    if span.kind == "model":  # any other span's output may hold the whole conversation
        outputs = [span.attribute(name) for name in ("gen_ai.output.messages", *PAYLOAD_ATTRIBUTES["output"])]
        outputs += [
            fields if name == "gen_ai.choice" else fields.get("gen_ai.output.messages")
            for name, fields in span.events()
        ]
        recorded = (items(mapping(mapping(record["body"]).get("output")).get("messages")) for record in span.records)
        calls += _requests_in([*outputs, *(messages[-1:] for messages in recorded)])  # the others are history
    return calls


def _requests_in(value: Any) -> Iterator[Call]:
    """Instrumentations wrap a model's reply in many ways, so every level is tried as a message."""
    value = decoded(value)
    if isinstance(value, str):
        yield from (Call(found["name"], id=found["id"]) for found in PRINTED_CALL.finditer(value))
    fields = mapping(value)
    if calls := [part for part in parts_of(fields or None) if isinstance(part, Call) and part.name]:
        yield from calls
        return
    for key, inner in (*fields.items(), *enumerate(items(value))):
        if key not in ("tools", "tool_choice"):  # a response repeats the tools that were on offer
            yield from _requests_in(inner)
