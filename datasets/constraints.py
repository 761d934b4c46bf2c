"""Constraints on a tool's arguments or on an answer, in JSON Schema 2020-12. Nothing is ever fetched for them."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import lru_cache
from typing import Any

from jsonschema import Draft202012Validator, ValidationError
from jsonschema.exceptions import best_match
from jsonschema.validators import extend
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from regate.datasets.support.validation import did_you_mean

_FORMATS = Draft202012Validator.FORMAT_CHECKER
_META = Draft202012Validator(Draft202012Validator.META_SCHEMA, format_checker=_FORMATS)
_KEYWORDS = frozenset(Draft202012Validator.VALIDATORS) - {"$dynamicRef"} | {
    *("$schema", "$defs", "definitions", "$comment", "then", "else", "minContains", "maxContains"),
    *("title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly", "discriminator"),
}
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_FOR_SINGLE_VALUES = {*_BOUNDS, "pattern", "minLength", "maxLength", "items"}
_TYPES_CHECKED = {
    **{keyword: {"number", "integer"} for keyword in (*_BOUNDS, "multipleOf")},
    **{keyword: {"string"} for keyword in ("pattern", "minLength", "maxLength")},
    **{keyword: {"array"} for keyword in ("items", "minItems", "maxItems", "uniqueItems", "contains")},
    **{keyword: {"object"} for keyword in ("properties", "required")},
}
_ANNOTATIONS = {"$schema", "$defs", "definitions", "$comment", "title", "description", "default", "examples"}
_PATH = re.compile(r"[.,/*\[]|^\s|\s$|^$")


def _only_for_numbers(keyword: str) -> Any:
    """JSON Schema lets the text "500" pass `maximum: 50`, but a tool would read it as a number."""
    standard = Draft202012Validator.VALIDATORS[keyword]

    def check(validator: Any, bound: float, value: Any, schema: Any) -> Iterator[ValidationError]:
        if (isinstance(value, str) and "type" not in schema) or (isinstance(value, float) and math.isnan(value)):
            yield ValidationError(f"{value!r} is not a number")
        else:
            yield from standard(validator, bound, value, schema)

    return check


def _multiple_of(validator: Any, step: float, value: Any, _schema: Any) -> Iterator[ValidationError]:
    """As the numbers are written. In binary, 12.95 is no multiple of 0.01."""
    if not validator.is_type(value, "number"):
        return
    if (isinstance(value, float) and not math.isfinite(value)) or Fraction(str(value)) % Fraction(str(step)):
        yield ValidationError(f"{value!r} is not a multiple of {step}")


_OWN_CHECKS = {keyword: _only_for_numbers(keyword) for keyword in _BOUNDS} | {"multipleOf": _multiple_of}
_Validator = extend(Draft202012Validator, _OWN_CHECKS)  # type: ignore[no-untyped-call]


def violation(schemas: Iterable[dict[str, Any]], value: Any) -> ValidationError | None:
    """The most telling way in which the value breaks one of the constraints, if it does."""
    validators = (_Validator(schema, registry=Registry(), format_checker=_FORMATS) for schema in schemas)
    error: ValidationError | None = best_match(each for one in validators for each in one.iter_errors(value))
    return error


def fault_in(schema: dict[str, Any], *, of_arguments: bool) -> str | None:
    """Why a constraint cannot be used. JSON Schema ignores what it does not know; a guard must not."""
    return _fault_in(json.dumps(json.loads(json.dumps(schema), object_hook=_without_values)), of_arguments)


def _without_values(part: dict[str, Any]) -> dict[str, Any]:
    """Checking a schema is slow, and those of a large suite mostly differ only in values that cannot be at fault."""
    for keyword, value in part.items():
        if (keyword in _BOUNDS and type(value) in (int, float)) or (keyword == "const" and type(value) in (str, int)):
            part[keyword] = 0
        elif keyword == "enum" and isinstance(value, list):
            part[keyword] = []
    return part


@lru_cache(maxsize=4096)
def _fault_in(text: str, of_arguments: bool) -> str | None:
    schema = json.loads(text)
    schema.pop("$id", None)  # at the top it only names the schema
    if error := best_match(_META.iter_errors(schema)):
        return f"Not a JSON Schema at {error.json_path}: {error.message}"
    if of_arguments and (misplaced := sorted(schema.keys() & _FOR_SINGLE_VALUES)):
        return f"{misplaced[0]!r} constrains no argument here. Write properties: {{ARGUMENT: {{{misplaced[0]}: ...}}}}"
    parts = list(_parts(schema, DRAFT202012.subresources_of))
    members = "arguments" if of_arguments else "fields"
    for part in parts:
        for keyword in sorted(part.keys() - _KEYWORDS):
            hint = did_you_mean(keyword, _KEYWORDS) or f" The names of {members} go under 'properties'."
            return f"Unknown JSON Schema keyword {keyword!r}.{hint}"
        if "format" in part and part["format"] not in _FORMATS.checkers:
            return f"The format {part['format']!r} cannot be checked. Use a 'pattern'"
        if fault := _idle_keyword(part):
            return fault
    if of_arguments and not schema.keys() - _ANNOTATIONS:
        return "This constraint allows every call. Write properties: {ARGUMENT: {maximum: ...}} or the like"
    return _fault_in_references(schema, parts)


def _idle_keyword(part: dict[str, Any]) -> str | None:
    """Valid JSON Schema that could never refuse a call."""
    for name in part.get("properties", ()):
        if _PATH.search(name) and name not in part.get("required", ()):
            return (
                f"{name!r} is read as one argument's name, not as a path or a pattern. Nest 'properties' and 'items' "
                "to reach inside an argument. If it is the name, list it under 'required' too"
            )
    types = {part["type"]} if isinstance(part.get("type"), str) else set(part.get("type", ()))
    for keyword in sorted(part.keys() & _TYPES_CHECKED):
        if types and types.isdisjoint(_TYPES_CHECKED[keyword]):
            return f"{keyword!r} does not apply to the type {part['type']!r}, so it would never be checked"
    if ("if" in part) != ("then" in part or "else" in part):
        return "'if' and 'then' or 'else' check nothing without each other"
    return None


def _parts(schema: Any, children: Any) -> Iterator[dict[str, Any]]:
    if isinstance(schema, dict):
        yield schema
        for child in children(schema):
            yield from _parts(child, children)


def _fault_in_references(schema: dict[str, Any], parts: list[dict[str, Any]]) -> str | None:
    resolver = Registry().resolver_with_root(DRAFT202012.create_resource(schema))

    def about_same_value(part: dict[str, Any]) -> Iterator[Any]:
        if "$ref" in part:
            yield resolver.lookup(part["$ref"]).contents
        yield from (part.get(keyword) for keyword in ("not", "if", "then", "else"))
        yield from (child for keyword in ("allOf", "anyOf", "oneOf") for child in part.get(keyword, ()))

    for part in parts:
        if "$ref" in part:
            try:
                list(_parts(part, about_same_value))
            except Unresolvable as error:
                return f"The $ref {error.ref!r} is not within this constraint, and nothing is fetched"
            except RecursionError:
                return f"The $ref {part['$ref']!r} leads in a circle"
    return None
