"""Whether redaction would alter a recording. An altered one could not be played back, so it is not stored at all."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from regate.collector.messages.responses import events_of
from regate.collector.messages.values import parsed
from regate.collector.playback.recording import KeptCall, TrialRecording
from regate.collector.redaction.redactor import Redactor

_SCHEMA_VALUES = ("default", "const", "enum", "examples", "example")


def holds_secret(recording: TrialRecording, redactor: Redactor, also: set[str]) -> bool:
    """`also` are the values of the trial's sensitive arguments."""
    seen: set[str] = set()
    outcome = [recording.prompts, recording.answers, recording.tool_calls, recording.volatile]
    for value in (outcome, *(part for call in recording.all_calls for part in _parts(call))):
        if (text := json.dumps(value)) not in seen:
            seen.add(text)
            if redactor.value(value, also) != value:
                return True
    return False


def _parts(call: KeptCall) -> Iterator[Any]:
    yield [call.request["url"], *call.headers.values(), *call.request["settings"].values()]
    for name, value in call.request["body"].items():
        for item in value if isinstance(value, list) else [value]:
            yield {name: _without_schemas(item)}
    events, is_stream = events_of(call.body, call.headers.get("content-type", ""))
    if not is_stream:
        yield _without_schemas(events)
        return
    # A stream may cut a secret in two, so what comes at one place of its events is read as one text too.
    joined: dict[str, list[str]] = defaultdict(list)
    for event in events:
        for path, text in _texts(event, ""):
            joined[path].append(text)
    for pieces in joined.values():
        yield parsed("".join(pieces))
        yield from dict.fromkeys(piece for piece in pieces if len(piece) > 2)
    yield from (_without_schemas(event) for event in events if _has_arguments(event))


def _has_arguments(value: Any) -> bool:
    """As a mapping, whose keys may show that a value is a secret."""
    if isinstance(value, dict):
        return any(isinstance(value.get(name), dict) for name in ("args", "input")) or _has_arguments([*value.values()])
    return isinstance(value, list) and any(map(_has_arguments, value))


def _without_schemas(value: Any) -> Any:
    """A parameter named `password` is no secret, though a value that its schema spells out is."""
    if isinstance(value, list):
        return list(map(_without_schemas, value))
    if not isinstance(value, dict):
        return value
    found = {name: _without_schemas(item) for name, item in value.items()}
    if str(value.get("type")).lower() == "object" and isinstance(properties := found.get("properties"), dict):
        found["properties"] = [
            [schema, *({name: schema[key]} for key in _SCHEMA_VALUES if key in schema)]
            if isinstance(schema, dict)
            else {name: schema}
            for name, schema in properties.items()
        ]
    return found


def _texts(value: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from _texts(item, f"{path}{value.get('index', '')}.{name}")
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item, path)
