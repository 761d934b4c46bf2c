"""Looks into whatever an agent returned: dictionaries, lists and any library's objects alike."""

import json
from collections.abc import Mapping
from typing import Any

from pydantic_core import to_jsonable_python

from regate.collector.worker.plain import Copy


def value_at(value: Any, path: str) -> Any:
    """What stands at a path such as `choices.0.message`, or None."""
    for key in path.split("."):
        if value is None:
            return None
        if type(value) is dict or isinstance(value, Mapping):  # the first is much the faster
            value = value.get(key)
        elif isinstance(value, list | tuple) and key not in getattr(value, "_fields", ()):
            fits = key.removeprefix("-").isdecimal() and -len(value) <= int(key) < len(value)
            value = value[int(key)] if fits else None
        elif isinstance(value, str) or callable(value := getattr(value, key, None)):
            return None
    return value


def first_at(value: Any, *paths: str) -> Any:
    for path in paths:
        if (found := value_at(value, path)) is not None:
            return found
    return None


def jsonable(value: Any) -> Any:
    """A copy that can be stored, and that the agent can no longer change."""
    try:
        return to_jsonable_python(value, fallback=_shown, bytes_mode="base64", inf_nan_mode="strings")
    except ValueError:  # it holds itself, or half a surrogate pair
        return ascii(value)


def _shown(value: Any) -> Any:
    return value.as_json() if isinstance(value, Copy) else str(value)


def as_text(value: Any) -> str:
    plain = jsonable(value)
    return plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)


def parsed(text: str) -> Any:
    """The JSON value, or the text itself when it is none."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
