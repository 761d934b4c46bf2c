"""OpenAI's chat and Responses APIs."""

import json

from tests.standin.models.framing import server_event
from tests.standin.models.simulated import Request, Said, halves, text_in

_CODES = {400: "context_length_exceeded", 401: "invalid_api_key", 404: "model_not_found", 429: "rate_limit_exceeded"}
_SYSTEM = ("system", "developer")


def _forced(choice):
    if isinstance(choice, dict):
        return choice.get("function", choice).get("name")
    return "*" if choice == "required" else None


class Chat:
    stream_type = "text/event-stream"

    def read(self, path, body):
        said = [Said(message["role"], text_in(message.get("content"))) for message in body["messages"]]
        return Request(
            "chat",
            body["model"],
            bool(body.get("stream")),
            body,
            [each for each in said if each.role not in _SYSTEM],
            {tool["function"]["name"]: tool["function"].get("parameters", {}) for tool in body.get("tools") or ()},
            "\n".join(each.text for each in said if each.role in _SYSTEM),
            (body.get("response_format") or {}).get("json_schema", {}).get("schema"),
            _forced(body.get("tool_choice")),
        )

    def whole(self, served):
        answer = served.answer
        message = {"role": "assistant", "content": answer.text or None, "refusal": None}
        if answer.calls:
            message["tool_calls"] = [
                {
                    "id": use.id,
                    "type": "function",
                    "function": {"name": use.name, "arguments": json.dumps(use.arguments)},
                }
                for use in answer.calls
            ]
        return {
            "id": f"chatcmpl-{served.number}",
            "object": "chat.completion",
            "created": 1_700_000_000,
            "model": served.request.model,
            "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if answer.calls else "stop"}],
            "usage": {
                "prompt_tokens": served.input_tokens,
                "completion_tokens": served.output_tokens,
                "total_tokens": served.input_tokens + served.output_tokens,
                "prompt_tokens_details": {"cached_tokens": answer.cached_tokens},
                "completion_tokens_details": {"reasoning_tokens": answer.reasoning_tokens},
            },
        }

    def events(self, served):
        """The events that carry the answer, and those that end it."""
        whole = self.whole(served)
        (choice,), usage = whole.pop("choices"), whole.pop("usage")
        whole["object"] = "chat.completion.chunk"

        def chunk(delta, finish=None):
            return server_event(whole | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})

        deltas = [{"role": "assistant", "content": ""}, *({"content": piece} for piece in halves(served.answer.text))]
        for index, call in enumerate(choice["message"].get("tool_calls", ())):
            deltas.append({"tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": ""}}]})
            for piece in halves(call["function"]["arguments"]):
                deltas.append({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
        last = [chunk({}, choice["finish_reason"])]
        if (served.request.body.get("stream_options") or {}).get("include_usage"):
            last.append(server_event(whole | {"choices": [], "usage": usage}))
        return [chunk(delta) for delta in deltas], [*last, server_event("[DONE]")]

    def error(self, answer):
        kind = "server_error" if answer.status >= 500 else "invalid_request_error"
        code = answer.code or _CODES.get(answer.status)
        return {}, {"error": {"message": answer.message, "type": kind, "param": None, "code": code}}

    def error_event(self, served):
        return server_event(self.error(served.answer)[1])


class Responses(Chat):
    def __init__(self):
        self._stored = {}  # the conversation up to each response, for previous_response_id

    def read(self, path, body):
        items = body.get("input", [])
        said = list(self._stored.get(body.get("previous_response_id"), ()))
        for item in [{"role": "user", "content": items}] if isinstance(items, str) else items:
            if item.get("type") == "function_call_output":
                said.append(Said("tool", text_in(item["output"])))
            elif "role" in item:
                said.append(Said(item["role"], text_in(item.get("content"))))
        return Request(
            "responses",
            body["model"],
            bool(body.get("stream")),
            body,
            [each for each in said if each.role not in _SYSTEM],
            {tool.get("name", tool["type"]): tool.get("parameters", {}) for tool in body.get("tools") or ()},
            "\n".join(filter(None, [body.get("instructions"), *(each.text for each in said if each.role in _SYSTEM)])),
            (body.get("text") or {}).get("format", {}).get("schema"),
            _forced(body.get("tool_choice")),
        )

    def whole(self, served):
        answer, number = served.answer, served.number
        self._stored[f"resp_{number}"] = [*served.request.conversation, Said("assistant", answer.text)]
        part = {"type": "output_text", "text": answer.text, "annotations": [], "logprobs": []}
        message = {"type": "message", "id": f"msg_{number}", "role": "assistant", "content": [part]}
        calls = [
            {"type": "function_call", "id": f"fc_{use.id}", "call_id": use.id, "name": use.name}
            | {"arguments": json.dumps(use.arguments)}
            for use in answer.calls
        ]
        return {
            "id": f"resp_{number}",
            "object": "response",
            "created_at": 1_700_000_000,
            "status": "completed",
            "error": None,
            "model": served.request.model,
            "output": [item | {"status": "completed"} for item in ([message] if answer.text else []) + calls],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": served.request.body.get("tools") or [],
            "usage": {
                "input_tokens": served.input_tokens,
                "output_tokens": served.output_tokens,
                "total_tokens": served.input_tokens + served.output_tokens,
                "input_tokens_details": {"cached_tokens": answer.cached_tokens, "cache_write_tokens": 0},
                "output_tokens_details": {"reasoning_tokens": answer.reasoning_tokens},
            },
        }

    def events(self, served):
        whole = self.whole(served)
        events = [("created", {"response": whole | {"status": "in_progress", "output": [], "usage": None}})]
        for index, item in enumerate(whole["output"]):
            events += self._item_events(item, {"output_index": index})
        events.append(("completed", {"response": whole}))
        framed = [
            server_event({"type": f"response.{name}", "sequence_number": number, **fields}, named=True)
            for number, (name, fields) in enumerate(events)
        ]
        return framed[:-1], framed[-1:]

    def _item_events(self, item, place):
        within, begun = place | {"item_id": item["id"]}, item | {"status": "in_progress"}
        if item["type"] == "message":
            (part,), within = item["content"], within | {"content_index": 0, "logprobs": []}
            yield "output_item.added", place | {"item": begun | {"content": []}}
            yield "content_part.added", within | {"part": part | {"text": ""}}
            yield from (("output_text.delta", within | {"delta": piece}) for piece in halves(part["text"]))
            yield "output_text.done", within | {"text": part["text"]}
            yield "content_part.done", within | {"part": part}
        else:
            yield "output_item.added", place | {"item": begun | {"arguments": ""}}
            for piece in halves(item["arguments"]):
                yield "function_call_arguments.delta", within | {"delta": piece}
            yield "function_call_arguments.done", within | {"name": item["name"], "arguments": item["arguments"]}
        yield "output_item.done", place | {"item": item}

    def error_event(self, served):
        error = self.error(served.answer)[1]["error"]
        failure = {"code": error["code"] or error["type"], "message": error["message"]}
        response = self.whole(served) | {"status": "failed", "output": [], "usage": None, "error": failure}
        return server_event({"type": "response.failed", "sequence_number": 999, "response": response}, named=True)
