"""Anthropic's Messages API."""

import json

from tests.standin.models.framing import server_event
from tests.standin.models.simulated import Request, Said, halves, text_in

_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}


class Messages:
    stream_type = "text/event-stream"

    def read(self, path, body):
        said = []
        for message in body["messages"]:
            blocks = message["content"] if isinstance(message["content"], list) else [{"text": message["content"]}]
            said += [Said("tool", text_in(each.get("content"))) for each in blocks if "tool_use_id" in each]
            if text := text_in(blocks):
                said.append(Said(message["role"], text))
        choice = body.get("tool_choice") or {}
        return Request(
            "anthropic",
            body.get("model"),
            bool(body.get("stream")),
            body,
            said,
            {tool["name"]: tool.get("input_schema", {}) for tool in body.get("tools") or ()},
            text_in(body.get("system")),
            (body.get("output_format") or body.get("output_config", {}).get("format") or {}).get("schema"),
            "*" if choice.get("type") == "any" else choice.get("name"),
        )

    def whole(self, served):
        answer = served.answer
        uses = [{"type": "tool_use", "id": use.id, "name": use.name, "input": use.arguments} for use in answer.calls]
        return {
            "id": f"msg_{served.number}",
            "type": "message",
            "role": "assistant",
            "model": served.request.model,
            "content": ([{"type": "text", "text": answer.text}] if answer.text else []) + uses,
            "stop_reason": "tool_use" if uses else "end_turn",
            "stop_sequence": None,
            "usage": {
                "input_tokens": served.input_tokens - answer.cached_tokens - answer.cache_write_tokens,
                "output_tokens": served.output_tokens,
                "cache_read_input_tokens": answer.cached_tokens,
                "cache_creation_input_tokens": answer.cache_write_tokens,
            },
        }

    def events(self, served):
        whole = self.whole(served)
        begun = whole | {"content": [], "stop_reason": None, "usage": whole["usage"] | {"output_tokens": 1}}
        events = [{"type": "message_start", "message": begun}]
        for index, block in enumerate(whole["content"]):
            if block["type"] == "text":
                empty, deltas = {"text": ""}, [{"type": "text_delta", "text": each} for each in halves(block["text"])]
            else:
                pieces = halves(json.dumps(block["input"]))
                empty, deltas = {"input": {}}, [{"type": "input_json_delta", "partial_json": each} for each in pieces]
            events.append({"type": "content_block_start", "index": index, "content_block": block | empty})
            events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
            events.append({"type": "content_block_stop", "index": index})
        delta = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
        events.append({"type": "message_delta", "delta": delta, "usage": {"output_tokens": served.output_tokens}})
        framed = [self.frame(event, served) for event in (*events, {"type": "message_stop"})]
        return framed[:-2], framed[-2:]

    def frame(self, event, served):
        return server_event(event, named=True)

    def error(self, answer):
        kind = answer.code or _TYPES.get(answer.status, "api_error")
        return {}, {"type": "error", "error": {"type": kind, "message": answer.message}}

    def error_event(self, served):
        return server_event(self.error(served.answer)[1], named=True)
