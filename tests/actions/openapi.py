"""Checks what regate sent, and what the stand-in answered, against GitHub's OpenAPI description."""

import json
import re
from functools import cache
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from jsonschema import Draft4Validator

DESCRIPTION = Path(__file__).parents[2] / ".tools/openapi/api.github.com.json"  # .ci/run fetches it


@cache
def _description():
    return json.loads(DESCRIPTION.read_bytes())


def _resolved(part):
    while "$ref" in part:
        _, kind, name = part["$ref"].rsplit("/", 2)
        part = _description()["components"][kind][name]
    return part


def _operation(method, path):
    """Of those that match, the one with the fewest placeholders."""
    found = [
        (template.count("{"), item[method.lower()])
        for template, item in _description()["paths"].items()
        if template.count("/") == path.count("/") and method.lower() in item
        if re.fullmatch(re.sub(r"\{[^}]+\}", "[^/]+", template), path)
    ]
    return min(found, key=lambda each: each[0])[1] if found else None


def _faults(value, schema, where, *, whole):
    """An answer may leave out what regate does not read, but no side may have a field that is not described."""
    schema = _resolved(schema)
    if value is None:
        return [] if schema.get("nullable") else [f"{where} cannot be null"]
    if choices := schema.get("oneOf") or schema.get("anyOf"):
        return min((_faults(value, choice, where, whole=whole) for choice in choices), key=len)
    plain = {key: schema[key] for key in ("type", "enum", *["required"] * whole) if key in schema}
    faults = [f"{where}: {error.message}" for error in Draft4Validator(plain).iter_errors(value)]
    if not faults and isinstance(value, list):
        faults += [fault for item in value for fault in _faults(item, schema["items"], f"{where}[]", whole=whole)]
    elif not faults and isinstance(value, dict):
        for name, inner in value.items():
            described = schema.get("properties", {}).get(name)
            faults += _faults(inner, described, f"{where}.{name}", whole=whole) if described else [f"no {where}.{name}"]
    return faults


def mismatches(method, address, body, status, reply):
    url = urlsplit(address)
    path = url.path.removeprefix("/api/v3")
    if not (operation := _operation(method, path)):
        return [f"no operation {method} {path}"]
    known = {_resolved(parameter)["name"] for parameter in operation.get("parameters", ())}
    faults = [f"no parameter {name}" for name, _ in parse_qsl(url.query) if name not in known]
    if body is not None or operation.get("requestBody", {}).get("required"):
        faults += _faults(body, operation["requestBody"]["content"]["application/json"]["schema"], "body", whole=True)
    if str(status) in operation["responses"]:
        schema = _resolved(operation["responses"][str(status)]).get("content", {}).get("application/json", {})
        faults += _faults(reply, schema["schema"], "reply", whole=False) if schema else []
    elif status < 300:  # the description leaves out most refusals, such as a bad token's
        faults.append(f"no status {status}")
    return [f"{method} {path}: {fault}" for fault in faults]
