"""Gemini's generateContent, whose calls have no ids."""

import json

from tests.standin.models.framing import server_event
from tests.standin.models.simulated import Request, Said, halves, text_in

_STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
}


def _schema(declaration):
    names = ("parameters", "parametersJsonSchema", "parameters_json_schema")
    return next((declaration[name] for name in names if name in declaration), {})


class GenerateContent:
    stream_type = "text/event-stream"

    def read(self, path, body):
        said = []
        for content in body["contents"]:
            results = [part["functionResponse"] for part in content["parts"] if "functionResponse" in part]
            said += [Said("tool", json.dumps(result["response"])) for result in results]
            if text := text_in(content["parts"]):
                said.append(Said("assistant" if content.get("role") == "model" else "user", text))
        model, _, method = path.rpartition("/")[2].partition(":")
        declared = [each for tool in body.get("tools", ()) for each in tool.get("functionDeclarations", ())]
        config, choice = body.get("generationConfig", {}), body.get("toolConfig", {}).get("functionCallingConfig", {})
        return Request(
            "gemini",
            model,
            method.startswith("stream"),
            body,
            said,
            {each["name"]: _schema(each) for each in declared},
            text_in(body.get("systemInstruction", {}).get("parts")),
            config.get("responseJsonSchema") or config.get("responseSchema"),
            "*" if choice.get("mode") == "ANY" else None,
        )

    def whole(self, served):
        answer = served.answer
        return self._response(served, ([{"text": answer.text}] if answer.text else []) + self._calls(answer), last=True)

    def events(self, served):
        parts = [[{"text": piece}] for piece in halves(served.answer.text)]
        *first, last = [*parts, self._calls(served.answer)] if served.answer.calls or not parts else parts
        ending = server_event(self._response(served, last, last=True))
        return [server_event(self._response(served, each, last=False)) for each in first], [ending]

    def error(self, answer):
        error = {
            "code": answer.status,
            "message": answer.message,
            "status": _STATUSES.get(answer.status, "UNAVAILABLE"),
        }
        details = [{"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": answer.code}]
        return {}, {"error": error | ({"details": details} if answer.code else {})}

    def error_event(self, served):
        return server_event(self.error(served.answer)[1])

    def _calls(self, answer):
        return [{"functionCall": {"name": use.name, "args": use.arguments}} for use in answer.calls]

    def _response(self, served, parts, last):
        candidate = {"content": {"role": "model", "parts": parts}, "index": 0}
        usage = {"promptTokenCount": served.input_tokens, "totalTokenCount": served.input_tokens}
        if last:
            candidate["finishReason"] = "STOP"
            usage |= {
                "candidatesTokenCount": served.output_tokens - served.answer.reasoning_tokens,
                "thoughtsTokenCount": served.answer.reasoning_tokens,
                "cachedContentTokenCount": served.answer.cached_tokens,
                "totalTokenCount": served.input_tokens + served.output_tokens,
            }
        names = {"modelVersion": served.request.model, "responseId": f"response-{served.number}"}
        return {"candidates": [candidate], "usageMetadata": usage, **names}
