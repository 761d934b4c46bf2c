"""The agent's container: `BedrockAgentCoreApp` around the shop agent, and the telemetry that it sends."""

import contextvars
import json
import logging
import os
from dataclasses import dataclass, field

import httpx
from bedrock_agentcore.evaluation.span_to_adot_serializer import convert_strands_to_adot
from bedrock_agentcore.identity.auth import _get_workload_access_token
from bedrock_agentcore.runtime import BedrockAgentCoreApp
from bedrock_agentcore.runtime.app import RequestContextFormatter
from opentelemetry import trace
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider

from regate.collector.worker.spans import span_documents

SESSION_HEADER = "X-Amzn-Bedrock-AgentCore-Runtime-Session-Id"
ACCESS_KEY = "ASIA" + "EXAMPLE0" * 2  # as the spans of real runtimes carry one
_turn = contextvars.ContextVar("turn", default=None)
app = BedrockAgentCoreApp()


@dataclass
class Turn:
    """One request to the container, and what it emits."""

    session_id: str
    shop: object
    agent: object
    unified: bool
    send: object  # takes the documents that were exported
    user_id: str | None = None
    spans: list = field(default_factory=list)
    lines: list = field(default_factory=list)

    def flush(self):
        spans, self.spans = self.spans, []
        documents = span_documents(spans) if self.unified else json.loads(json.dumps(convert_strands_to_adot(spans)))
        for document in documents:
            document["attributes"]["session.id"] = self.session_id
            document["resource"] = {"attributes": {"cloud.platform": "aws_bedrock_agentcore"}}
        if not self.unified:
            _keep_exceptions(documents, spans)
            _file_history_as_output(documents)
        lines, self.lines = self.lines, []
        self.send([*documents, *lines])


def _keep_exceptions(documents, spans):
    """The runtime moves only message events into records; an exception stays on its span."""
    whole = {document["spanId"]: document for document in span_documents(spans)}
    for document in documents:
        events = [e for e in whole[document["spanId"]].get("events", []) if e["name"] == "exception"]
        if events and "name" in document:
            document.update(events=events, status=whole[document["spanId"]]["status"])


def _file_history_as_output(documents):
    """The runtime sorts a record's messages by role, so the model's earlier ones come before its reply."""
    for body in (document["body"] for document in documents if "input" in document.get("body", {})):
        given = body["input"]["messages"]
        if earlier := [message for message in given if message["role"] == "assistant"]:
            body["input"]["messages"] = [message for message in given if message["role"] != "assistant"]
            body.setdefault("output", {"messages": []})["messages"][:0] = earlier


class Exporter(SpanProcessor):
    def on_end(self, span):
        if turn := _turn.get():
            turn.spans.append(span)


class StandardOutput(logging.Handler):
    def emit(self, record):
        if turn := _turn.get():
            turn.lines.append(json.loads(RequestContextFormatter().format(record)) | {"sessionId": turn.session_id})


if not isinstance(trace.get_tracer_provider(), TracerProvider):
    trace.set_tracer_provider(TracerProvider())
trace.get_tracer_provider().add_span_processor(Exporter())
app.logger.handlers = [StandardOutput()]
app.logger.propagate = False
app.logger.setLevel(logging.ERROR)
# An abandoned turn logs a traceback when it is collected, which breaks any `ast.parse` under way in Python 3.11.
for noisy in ("strands", "opentelemetry.context"):
    logging.getLogger(noisy).setLevel(logging.CRITICAL)


@app.entrypoint
async def entrypoint(payload):
    turn = _turn.get()
    if turn.shop.crashes_at_entry:
        raise AttributeError("'NoneType' object has no attribute 'strip'")
    if turn.shop.needs_user and not turn.user_id:
        os.environ["DOCKER_CONTAINER"] = "1"  # or the SDK would set up an identity for local development
        try:
            await _get_workload_access_token(None)
        finally:
            del os.environ["DOCKER_CONTAINER"]
    prompt = payload["prompt"] if "prompt" in payload else payload["input"]["text"]
    if turn.shop.streaming:
        return (event["data"] async for event in turn.agent.stream_async(prompt) if "data" in event)
    return {"result": (await turn.agent.invoke_async(prompt)).message}


async def serve(turn, payload):
    """The container's HTTP response, made under a server span whose own parent is never exported."""
    _turn.set(turn)
    ids = trace.get_tracer_provider().id_generator
    caller = trace.SpanContext(ids.generate_trace_id(), ids.generate_span_id(), True, trace.TraceFlags(1))
    outside = trace.set_span_in_context(trace.NonRecordingSpan(caller))
    tracer = trace.get_tracer("opentelemetry.instrumentation.starlette")
    with tracer.start_as_current_span("POST /invocations", outside, trace.SpanKind.SERVER) as span:
        request = httpx.Request(
            "POST", "http://container/invocations", content=payload, headers={SESSION_HEADER: turn.session_id}
        )
        response = await httpx.ASGITransport(app).handle_async_request(request)
        await response.aread()
        span.set_attributes({"http.status_code": response.status_code, "aws.auth.account.access_key": ACCESS_KEY})
        if response.status_code >= 500:
            span.set_status(trace.StatusCode.ERROR)
    turn.flush()
    return response
