"""The events of a stream, out of the framing in which they crossed the wire."""

import base64
import re
from collections.abc import Iterator
from typing import Any

from regate.collector.messages.values import parsed, value_at


def server_events(text: str) -> Iterator[Any]:
    for block in re.sub(r"\r\n?", "\n", text).split("\n\n"):
        lines = block.split("\n")
        data = [line[5:].removeprefix(" ") for line in lines if line.startswith("data:")]
        if not data or data == ["[DONE]"]:
            continue
        raw = "\n".join(data)
        event = parsed(raw)
        if "event: error" in lines or "event:error" in lines:
            yield {"error": raw}
        else:
            yield event if isinstance(event, str | dict) else raw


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
