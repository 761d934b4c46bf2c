"""How the arguments of a tool call are read and compared."""

import json
from collections.abc import Mapping
from typing import Any


def decoded(arguments: Any) -> Any:
    """A call's arguments as a value. Many frameworks record them as a string of JSON."""
    if not isinstance(arguments, str):
        return arguments
    try:
        return json.loads(arguments or "{}")
    except (ValueError, RecursionError):
        return arguments


def same_value(left: Any, right: Any) -> bool:
    """Key order does not matter and 1 is 1.0. List order does, and true is not 1."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(same_value(value, right[key]) for key, value in left.items())
    if isinstance(left, list | tuple) and isinstance(right, list | tuple):
        return len(left) == len(right) and all(map(same_value, left, right))
    return isinstance(left, bool) == isinstance(right, bool) and bool(left == right)


def differing_arguments(expected: Mapping[str, Any], actual: Any) -> list[str]:
    """The names of the expected arguments that a call lacks, or has with another value."""
    if not isinstance(actual, dict):
        return list(expected)
    return [name for name, value in expected.items() if name not in actual or not same_value(value, actual[name])]
