"""A simulated language model on a loopback port, and an agent that calls it, to show playback with."""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from random import Random
from typing import Any, cast

from regate.datasets.agents import Context, ToolError
from regate.datasets.bookshop import shop
from regate.datasets.bookshop.clerk import Clerk, understand

Message = dict[str, Any]
MODEL = "simulated-clerk"
_CHARACTERS_PER_TOKEN = 4


@contextmanager
def simulated_model() -> Iterator[int]:
    """Speaks OpenAI's chat API on the port that it yields."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler, bind_and_activate=False) as server:
        server.request_queue_size = 128
        server.server_bind()
        server.server_activate()
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def make_agent(port: int, fee_to_japan: float | None = None) -> Callable[[str, Context], str]:
    """The usual loop: ask the model, run the tool that it names, and ask again."""

    def shipping_fee(country: str, copies: int = 1) -> float:
        quote = shop.shipping_fee(country, copies)
        extra = fee_to_japan - quote["base"] if fee_to_japan and country == "Japan" else 0
        return float(round(quote["fee"] + extra, 2))

    tools: dict[str, Callable[..., Any]] = {tool.__name__: tool for tool in (*shop.TOOLS, shipping_fee)}

    def bookshop_agent(prompt: str, context: Context) -> str:
        messages: list[Message] = [{"role": "system", "content": f"{context.language} {context.role}"}]
        for exchange in context.history:
            messages += [
                {"role": "user", "content": exchange.prompt},
                {"role": "assistant", "content": exchange.response},
            ]
        messages.append({"role": "user", "content": prompt})
        while (reply := _ask(port, messages)).get("tool_calls"):
            [call] = reply["tool_calls"]
            try:
                result = context.call_tool(tools[call["function"]["name"]], **json.loads(call["function"]["arguments"]))
            except (ToolError, LookupError) as error:
                result = {"error": str(error)}
            messages += [reply, {"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)}]
        return str(reply["content"])

    return bookshop_agent


def _ask(port: int, messages: list[Message]) -> Message:
    connection = HTTPConnection("127.0.0.1", port)
    try:
        body = json.dumps({"model": MODEL, "messages": messages})
        connection.request("POST", "/v1/chat/completions", body, {"Content-Type": "application/json"})
        return cast(Message, json.load(connection.getresponse())["choices"][0]["message"])
    finally:
        connection.close()


class _ToolNeededError(Exception):
    """Holds the call that the model asks for."""


class _Conversation:
    """Stands in for the clerk's context: a tool gives the result that the messages hold, or is asked for."""

    def __init__(self, messages: list[Message]) -> None:
        self.language, self.role = messages[0]["content"].split()
        self._results = [json.loads(message["content"]) for message in messages if message["role"] == "tool"]

    def call_tool(self, tool: Callable[..., Any], **arguments: Any) -> Any:
        if not self._results:
            raise _ToolNeededError({"name": tool.__name__, "arguments": json.dumps(arguments)})
        result = self._results.pop(0)
        if isinstance(result, dict) and "error" in result:
            raise LookupError(result["error"])
        return {"fee": result} if tool is shop.shipping_fee else result


def _reply(messages: list[Message]) -> Message:
    request = understand([message["content"] for message in messages if message["role"] == "user"])
    try:
        text = Clerk(request, cast(Context, _Conversation(messages)), None, 0, Random(0)).answer()
    except _ToolNeededError as needed:
        call = {"id": f"call_{len(messages)}", "type": "function", "function": needed.args[0]}
        return {"role": "assistant", "content": None, "tool_calls": [call]}
    return {"role": "assistant", "content": text}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = self.rfile.read(int(self.headers["Content-Length"]))
        message = _reply(json.loads(request)["messages"])
        choice = {"index": 0, "message": message, "finish_reason": "stop" if message["content"] else "tool_calls"}
        read, written = (len(text) // _CHARACTERS_PER_TOKEN for text in (request, json.dumps(message)))
        usage = {"prompt_tokens": read, "completion_tokens": written}
        body = json.dumps({"object": "chat.completion", "model": MODEL, "choices": [choice], "usage": usage}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        pass
