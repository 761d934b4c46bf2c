"""The events of a stream, out of the framing in which they crossed the wire."""

import base64
import re
from collections.abc import Iterator
from typing import Any

from regate.collector.messages.values import parsed, value_at


def server_events(text: str) -> Iterator[Any]:
    return (_event(name, data) for name, data in _named_data(text))


def typed_server_events(text: str) -> Iterator[Any]:
    """Each with its name as its type, since a server may tell its thoughts from its words in no other way."""
    for name, data in _named_data(text):
        event = _event(name, data)
        if name.startswith("messages") and isinstance(held := parsed(data), list):  # LangGraph's server
            yield {"messages": held} if "/" in name else tuple(held)
        elif name in ("", "message", "response"):
            yield event
        else:
            yield {"type": name, **(event if isinstance(event, dict) else {"data": event})}


def _named_data(text: str) -> Iterator[tuple[str, str]]:
    for block in re.sub(r"\r\n?", "\n", text).split("\n\n"):
        lines = block.split("\n")
        data = [line[5:].removeprefix(" ") for line in lines if line.startswith("data:")]
        if data and data != ["[DONE]"]:
            yield next((line[6:].strip() for line in lines if line.startswith("event:")), ""), "\n".join(data)


def _event(name: str, data: str) -> Any:
    if name == "error":
        return {"error": data}
    return event if isinstance(event := parsed(data), str | dict) else data


def json_lines(text: str) -> Iterator[Any]:
    return (parsed(line) for line in text.split("\n") if line.strip())


def aws_events(body: bytes) -> Iterator[Any]:
    """Each as boto3 gives it, but with InvokeModel's chunks decoded. What is damaged comes as bytes, and ends them."""
    from botocore.eventstream import EventStreamBuffer, ParserError  # only Bedrock's agents pay for the import

    messages = EventStreamBuffer()
    messages.add_data(body)
    try:
        for message in messages:
            headers: Any = message.headers  # a dictionary, whatever botocore's stubs say
            payload = parsed(message.payload.decode(errors="replace"))
            if code := headers.get(":exception-type") or headers.get(":error-code"):
                yield {"error": {"code": code, "message": value_at(payload, "message")}}
            elif isinstance(chunk := value_at(payload, "bytes"), str):
                yield parsed(base64.b64decode(chunk).decode(errors="replace"))
            else:
                yield {headers.get(":event-type"): payload}
    except (ParserError, ValueError):
        yield body
