"""Trace documents for tests: written out, or left by a real Strands agent."""

import json
from contextlib import suppress

from regate.collector.worker.spans import capture, install

TRACE = "ab" * 16


def span(name, start, end, parent=None, *, attributes=None, trace=TRACE, scope="test", **fields):
    return {
        "traceId": trace,
        "spanId": name,
        "parentSpanId": parent,
        "name": name,
        "scope": {"name": scope},
        "startTimeUnixNano": start * 10**6,
        "endTimeUnixNano": end * 10**6,
        "attributes": attributes or {},
        "status": {"code": "OK"},
        **fields,
    }


def record(name, given, answered, trace=TRACE):
    sides = {"input": ("user", given), "output": ("assistant", answered)}
    body = {side: {"messages": [{"role": role, "content": json.dumps(v)}]} for side, (role, v) in sides.items()}
    return {"traceId": trace, "spanId": name, "timeUnixNano": 1, "body": body}


def said(role, text):
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])


def genai_turn(prompt, response, calls=(), *, trace=TRACE, start=0, session=None, **fields):
    """An agent's span and one after another for each (tool, arguments, result), in the OTel GenAI convention."""
    attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.input.messages": said("user", prompt)}
    attributes |= {"gen_ai.output.messages": said("assistant", response)} if response else {}
    attributes |= {"session.id": session} if session else {}
    documents = [span("a0", start, start + 100, attributes=attributes, trace=trace, **fields)]
    for number, (name, arguments, result) in enumerate(calls, 1):
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": name,
            "gen_ai.tool.call.arguments": json.dumps(arguments),
            "gen_ai.tool.call.result": json.dumps(result),
        }
        at = start + 10 * number
        documents.append(span(f"b{number}", at, at + 5, "a0", attributes=attributes, trace=trace))
    return documents


def as_otlp(documents, identifier=str):
    def pairs(attributes):
        return [
            {"key": key, "value": {"intValue" if isinstance(value, int) else "stringValue": str(value)}}
            for key, value in attributes.items()
        ]

    spans = [
        {
            **{key: identifier(each.get(key) or "") for key in ("traceId", "spanId", "parentSpanId")},
            **{key: str(each[key]) for key in ("name", "startTimeUnixNano", "endTimeUnixNano")},
            "attributes": pairs(each["attributes"]),
            "status": {"code": 2 if each["status"]["code"] == "ERROR" else "STATUS_CODE_OK"},
            "events": [{"name": e["name"], "attributes": pairs(e["attributes"])} for e in each.get("events", ())],
        }
        for each in documents
    ]
    return {"resourceSpans": [{"scopeSpans": [{"scope": documents[0]["scope"], "spans": spans}]}]}


def strands_session(*prompts, outage=None, **shop):
    from tests.standin.shop import Shop

    install()
    agent = Shop(**shop).agent()
    agent.model.outage = outage
    with capture("session-1") as captured, suppress(Exception):
        for prompt in prompts:
            agent(prompt)
    return json.loads(json.dumps(captured.documents()))
