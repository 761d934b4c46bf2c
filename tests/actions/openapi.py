"""Checks what regate sent, what the stand-in answered, and the events' payloads against GitHub's descriptions."""

import json
import re
from functools import cache, partial
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from jsonschema import Draft4Validator

DESCRIPTION = Path(__file__).parents[2] / ".tools/openapi/api.github.com.json"  # .ci/run fetches both
WEBHOOKS = DESCRIPTION.with_name("webhooks.json")


@cache
def _description(file=DESCRIPTION):
    return json.loads(file.read_bytes())


def _resolved(part, file=DESCRIPTION):
    while "$ref" in part:
        _, kind, name = part["$ref"].rsplit("/", 2)
        part = _description(file)["components"][kind][name]
    if parts := [_resolved(each, file) for each in part.get("allOf", ())]:
        return {
            "properties": {name: inner for each in parts for name, inner in each.get("properties", {}).items()},
            "required": [name for each in parts for name in each.get("required", ())],
        }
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


def _faults(value, schema, where, *, whole, file=DESCRIPTION):
    """An answer may leave out what regate does not read, but no side may have a field that is not described."""
    schema, within = _resolved(schema, file), partial(_faults, whole=whole, file=file)
    if value is None and schema.get("nullable"):
        return []
    if choices := schema.get("oneOf") or schema.get("anyOf"):
        return min((within(value, choice, where) for choice in choices), key=len)
    plain = {key: schema[key] for key in ("type", "enum", *["required"] * whole) if key in schema}
    faults = [f"{where}: {error.message}" for error in Draft4Validator(plain).iter_errors(value)]
    if not faults and isinstance(value, list):
        faults += [fault for item in value for fault in within(item, schema["items"], f"{where}[]")]
    elif (
        not faults and isinstance(value, dict) and (schema.get("properties") or not schema.get("additionalProperties"))
    ):
        for name, inner in value.items():
            described = schema.get("properties", {}).get(name)
            faults += within(inner, described, f"{where}.{name}") if described else [f"no {where}.{name}"]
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


def payload_schema(event, action=None):
    name = "-".join(filter(None, [event.removesuffix("_target"), action])).replace("_", "-")
    webhook = _description(WEBHOOKS)["webhooks"].get(name)
    return webhook and _resolved(webhook["post"]["requestBody"]["content"]["application/json"]["schema"], WEBHOOKS)


def payload_mismatches(event, payload):
    """`schedule` is no webhook, so GitHub does not describe it."""
    if event == "schedule" or not payload:
        return []
    if not (schema := payload_schema(event, payload.get("action"))):
        return [f"no event {event} with the action {payload.get('action')}"]
    return _faults(payload, schema, event, whole=False, file=WEBHOOKS)


def is_always_sent(field, event, action=None):
    """`field` is a path with dots. Whatever is on the way to it may still be null."""
    schema = payload_schema(event, action)
    for name in field.split("."):
        if name not in schema.get("required", ()):
            return False
        schema = _resolved(schema["properties"][name], WEBHOOKS)
    return True
