"""How the arguments of a tool call are read and compared."""

import json
from collections.abc import Collection, Mapping
from decimal import Decimal
from functools import partial
from math import isfinite
from typing import Any
from unicodedata import normalize


def decoded(arguments: Any) -> Any:
    """A call's arguments as a value. Many frameworks record them as a string of JSON."""
    if not isinstance(arguments, str):
        return arguments
    try:
        return json.loads(arguments or "{}")
    except (ValueError, RecursionError):
        return arguments


def same_value(left: Any, right: Any, tolerance: float = 0, ignore_case: bool = False) -> bool:
    """Key order does not matter and 1 is 1.0. List order does, and true is not 1."""
    same = partial(same_value, tolerance=tolerance, ignore_case=ignore_case)
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(same(value, right[key]) for key, value in left.items())
    if isinstance(left, list | tuple) and isinstance(right, list | tuple):
        return len(left) == len(right) and all(map(same, left, right))
    if isinstance(left, bool) != isinstance(right, bool):
        return False
    if tolerance and _is_finite_number(left) and _is_finite_number(right):
        # As they are written, so that 12.96 is within 0.01 of 12.95.
        return abs(Decimal(str(left)) - Decimal(str(right))) <= Decimal(str(tolerance))
    if ignore_case and isinstance(left, str) and isinstance(right, str):
        return _caseless(left) == _caseless(right)
    return bool(left == right)


def _is_finite_number(value: Any) -> bool:
    return not isinstance(value, bool) and (isinstance(value, int) or (isinstance(value, float) and isfinite(value)))


def _caseless(text: str) -> str:
    return normalize("NFD", normalize("NFD", text).casefold())


def differing_arguments(
    expected: Mapping[str, Any], actual: Any, tolerance: Mapping[str, float] = {}, ignore_case: Collection[str] = ()
) -> list[str]:
    """The names of the expected arguments that a call lacks, or has with another value."""
    if not isinstance(actual, dict):
        return list(expected)
    return [
        name
        for name, value in expected.items()
        if name not in actual or not same_value(value, actual[name], tolerance.get(name, 0), name in ignore_case)
    ]
