"""Bedrock's Converse, and its InvokeModel with Anthropic's body."""

import base64
import json
from dataclasses import replace
from urllib.parse import unquote

from tests.standin.models.anthropic import Messages
from tests.standin.models.framing import aws_event
from tests.standin.models.simulated import Request, Said, halves, text_in

_CODES = {
    400: "ValidationException",
    401: "UnrecognizedClientException",
    403: "AccessDeniedException",
    404: "ResourceNotFoundException",
    408: "ModelTimeoutException",
    424: "ModelErrorException",
    429: "ThrottlingException",
    500: "InternalServerException",
}


class Bedrock:
    stream_type = "application/vnd.amazon.eventstream"

    def error(self, answer):
        code = answer.code or _CODES.get(answer.status, "ServiceUnavailableException")
        return {"x-amzn-ErrorType": code}, {"message": answer.message}

    def error_event(self, served):
        headers, body = self.error(served.answer)
        code = headers["x-amzn-ErrorType"]
        return aws_event(code[0].lower() + code[1:], body, "exception")


class Converse(Bedrock):
    def read(self, path, body):
        said = []
        for message in body["messages"]:
            blocks = message["content"]
            said += [Said("tool", text_in(each["toolResult"]["content"])) for each in blocks if "toolResult" in each]
            if text := text_in(blocks):
                said.append(Said(message["role"], text))
        config = body.get("toolConfig", {})
        specs, choice = (
            [each["toolSpec"] for each in config.get("tools", ()) if "toolSpec" in each],
            config.get("toolChoice", {}),
        )
        schema = body.get("outputConfig", {}).get("textFormat", {}).get("structure", {}).get("jsonSchema")
        return Request(
            "converse",
            unquote(path.split("/")[-2]),
            path.endswith("-stream"),
            body,
            said,
            {spec["name"]: spec["inputSchema"]["json"] for spec in specs},
            text_in(body.get("system")),
            schema and json.loads(schema["schema"]),
            "*" if "any" in choice else choice.get("tool", {}).get("name"),
        )

    def whole(self, served):
        answer = served.answer
        uses = [{"toolUse": {"toolUseId": use.id, "name": use.name, "input": use.arguments}} for use in answer.calls]
        content = ([{"text": answer.text}] if answer.text else []) + uses
        return {
            "output": {"message": {"role": "assistant", "content": content}},
            "stopReason": "tool_use" if uses else "end_turn",
            "usage": {
                "inputTokens": served.input_tokens - answer.cached_tokens - answer.cache_write_tokens,
                "outputTokens": served.output_tokens,
                "totalTokens": served.input_tokens + served.output_tokens,
                "cacheReadInputTokens": answer.cached_tokens,
                "cacheWriteInputTokens": answer.cache_write_tokens,
            },
            "metrics": {"latencyMs": 1},
        }

    def events(self, served):
        whole = self.whole(served)
        events = [aws_event("messageStart", {"role": "assistant"})]
        for index, block in enumerate(whole["output"]["message"]["content"]):
            place = {"contentBlockIndex": index}
            if use := block.get("toolUse"):
                deltas = [{"toolUse": {"input": piece}} for piece in halves(json.dumps(use.pop("input")))]
                events.append(aws_event("contentBlockStart", place | {"start": {"toolUse": use}}))
            else:
                deltas = [{"text": piece} for piece in halves(block["text"])]
            events += [aws_event("contentBlockDelta", place | {"delta": delta}) for delta in deltas]
            events.append(aws_event("contentBlockStop", place))
        return events, [
            aws_event("messageStop", {"stopReason": whole["stopReason"]}),
            aws_event("metadata", {"usage": whole["usage"], "metrics": whole["metrics"]}),
        ]


class InvokeModel(Bedrock, Messages):
    def read(self, path, body):
        model = unquote(path.split("/")[-2])
        return replace(super().read(path, body), api="invoke", model=model, stream=path.endswith("-stream"))

    def frame(self, event, served):
        if event["type"] == "message_stop":
            usage = self.whole(served)["usage"]
            event["amazon-bedrock-invocationMetrics"] = {
                "inputTokenCount": usage["input_tokens"],
                "outputTokenCount": usage["output_tokens"],
                "cacheReadInputTokenCount": usage["cache_read_input_tokens"],
                "cacheWriteInputTokenCount": usage["cache_creation_input_tokens"],
            }
        return aws_event("chunk", {"bytes": base64.b64encode(json.dumps(event).encode()).decode()})
