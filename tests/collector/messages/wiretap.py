"""A small agent that speaks each provider's API to the simulated model, and keeps its calls as the worker does."""

import json
import time
from http.client import HTTPConnection, IncompleteRead

from regate.collector.adapters.interface import LiveTrial
from regate.collector.adapters.replies import Reply
from regate.collector.adapters.wire import add_model_calls
from regate.collector.messages.model_calls import ModelCall
from regate.datasets.scenario import Scenario

APIS = ("chat", "responses", "anthropic", "converse", "invoke", "gemini")
TOOLS = ("lookup", "stock", "refund")


class Agent:
    def __init__(self, server, api="chat", stream=False, **scenario):
        self.server, self.api, self.stream = server, api, stream
        self.attempt = LiveTrial(Scenario.model_validate({"id": "s", "prompt": "hi", **scenario}), 0, "session")
        self.messages = []
        self.calls = self.attempt.model_calls

    def turn(self, prompt, tools=TOOLS):
        """Runs every tool that is asked for, and returns only text."""
        self.say(prompt)
        while (answer := self.send(tools)).calls:
            self.messages += called(self.api, answer.calls)
        self.reply(answer.text)
        return self

    def say(self, text):
        self.messages.append(said(self.api, text))
        return self

    def reply(self, text="Sorry."):
        Reply(text).add_to(self.attempt)
        return self

    def send(self, tools=TOOLS, model="m-1", **fields):
        path, body = request(self.api, self.stream, model, self.messages, tools)
        call = self.begin(path, body | fields)
        connection = HTTPConnection(self.server.url.removeprefix("http://"))
        connection.request("POST", path, call.body)
        response, error = connection.getresponse(), None
        try:
            content = response.read()
        except IncompleteRead as cut:
            content, error = cut.partial, "the connection was closed"
        connection.close()
        call.answer(response.status, dict(response.getheaders()), content, not error, time.monotonic(), error)
        return self.server.served[-1].answer

    def begin(self, path, body):
        turn, sent = len(self.attempt.responses), json.dumps(body).encode()
        self.calls.append(
            ModelCall(len(self.calls), turn, "POST", f"http://models.test{path}", {}, sent, time.monotonic())
        )
        return self.calls[-1]

    def got(self, content, status=200, path="/v1/chat/completions", headers=None, tools=TOOLS):
        """A call with a response that the server does not give."""
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        call = self.begin(path, request(self.api, self.stream, "m-1", self.messages, tools)[1])
        call.answer(status, headers or {}, body, True, time.monotonic())
        return self

    def end(self, failure=None):
        self.failure = add_model_calls(self.attempt, failure)
        return self.attempt


def said(api, text):
    if api == "gemini":
        return {"role": "user", "parts": [{"text": text}]}
    return {"role": "user", "content": [{"text": text}] if api == "converse" else text}


def called(api, uses):
    """The model's calls and their results."""
    results = [(use, {"ran": use.name, **use.arguments}) for use in uses]
    if api == "chat":
        calls = [
            {"id": u.id, "type": "function", "function": {"name": u.name, "arguments": json.dumps(u.arguments)}}
            for u in uses
        ]
        answers = [{"role": "tool", "tool_call_id": u.id, "content": json.dumps(result)} for u, result in results]
        return [{"role": "assistant", "tool_calls": calls}, *answers]
    if api == "responses":
        calls = [
            {"type": "function_call", "call_id": u.id, "name": u.name, "arguments": json.dumps(u.arguments)}
            for u in uses
        ]
        return calls + [{"type": "function_call_output", "call_id": u.id, "output": json.dumps(r)} for u, r in results]
    if api == "gemini":
        calls = [{"functionCall": {"name": u.name, "args": u.arguments}} for u in uses]
        answers = [{"functionResponse": {"name": u.name, "response": result}} for u, result in results]
        return [{"role": "model", "parts": calls}, {"role": "user", "parts": answers}]
    if api == "converse":
        calls = [{"toolUse": {"toolUseId": u.id, "name": u.name, "input": u.arguments}} for u in uses]
        answers = [{"toolResult": {"toolUseId": u.id, "content": [{"json": result}]}} for u, result in results]
    else:
        calls = [{"type": "tool_use", "id": u.id, "name": u.name, "input": u.arguments} for u in uses]
        answers = [{"type": "tool_result", "tool_use_id": u.id, "content": json.dumps(r)} for u, r in results]
    return [{"role": "assistant", "content": calls}, {"role": "user", "content": answers}]


def request(api, stream, model, messages, tools):
    """`tools` are names, or descriptions by name."""
    tools = [{"name": name, "description": tools[name] if isinstance(tools, dict) else ""} for name in tools]
    body = {"model": model, "stream": stream}
    if api == "chat":
        offered = [{"type": "function", "function": tool} for tool in tools]
        return "/v1/chat/completions", body | {
            "messages": messages,
            "tools": offered,
            "stream_options": {"include_usage": True},
        }
    if api == "responses":
        return "/v1/responses", body | {"input": messages, "tools": [{"type": "function", **tool} for tool in tools]}
    if api == "anthropic":
        return "/v1/messages", body | {"messages": messages, "tools": tools}
    if api == "invoke":
        return f"/model/{model}/invoke{'-with-response-stream' * stream}", {"messages": messages, "tools": tools}
    if api == "converse":
        config = {"tools": [{"toolSpec": tool | {"inputSchema": {"json": {}}}} for tool in tools]}
        return f"/model/{model}/converse{'-stream' * stream}", {"messages": messages, "toolConfig": config}
    method = "streamGenerateContent?alt=sse" if stream else "generateContent"
    return f"/v1beta/models/{model}:{method}", {"contents": messages, "tools": [{"functionDeclarations": tools}]}
