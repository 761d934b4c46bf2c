"""A policy as maintainers write it: a YAML or JSON file, or `name=value` on the command line."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from regate.analyzer.rules.policy import Policy
from regate.datasets.reading.documents import read_document
from regate.datasets.support.errors import RegateError
from regate.datasets.support.validation import Keys, place, validated

_OWN_DECISIONS = {"quarantines", "pinned_runs"}


def policy_text(policy: Policy) -> str:
    return yaml.safe_dump(policy.model_dump(mode="json"), sort_keys=False, allow_unicode=True)


def write_policy(path: Path, policy: Policy) -> None:
    text = f"{policy.model_dump_json(indent=2)}\n" if path.suffix.lower() == ".json" else policy_text(policy)
    path.write_text(text, encoding="utf-8")


def read_policy(path: Path, current: Policy) -> Policy:
    """Thresholds that the file leaves out are the defaults. Quarantines and pins that it leaves out stay."""
    document = read_document(path)
    if not isinstance(document.content, dict):
        document.refuse(None, "A policy is settings with values, such as `false_stops: 0.05`. See `policy export`.")

    def locate(keys: Keys) -> str:
        return place(document.where(keys), keys)

    given = {name: value for name, value in document.content.items() if value is not None or not _is_collection(name)}
    emptied = document.content.keys() - given.keys()
    _refuse_flags(given, (), locate)
    return validated(Policy, current.model_dump(include=_OWN_DECISIONS - emptied) | given, path, locate)


def with_settings(policy: Policy, assignments: Iterable[str]) -> Policy:
    """Each is like `churn=0.1` or `floors.helpfulness=0.7`. With no value, the setting goes back to its default."""
    settings = policy.model_dump()
    for assignment in assignments:
        name, equals, value = (part.strip() for part in assignment.rpartition("="))
        if not equals:
            raise RegateError(f"{assignment!r} is not a setting with a value, such as churn=0.1 or floors.judge=0.7.")
        outer, dot, inner = name.partition(".")
        holder, key = (settings[outer], inner) if dot and isinstance(settings.get(outer), dict) else (settings, name)
        if value or key not in holder:
            holder[key] = value
        else:
            del holder[key]
    return validated(Policy, settings, "--set")


def _is_collection(name: str) -> bool:
    """`floors:` with nothing under it means no floors."""
    return name in Policy.model_fields and isinstance(Policy.model_fields[name].default, dict | tuple)


def _refuse_flags(settings: dict[str, Any], keys: Keys, locate: Any) -> None:
    """Pydantic would read `true` as the number 1."""
    for name, value in settings.items():
        if isinstance(value, dict):
            _refuse_flags(value, (*keys, name), locate)
        elif isinstance(value, bool) and (keys or name in Policy.model_fields):
            raise RegateError(f"{locate((*keys, name))}: Expected a number, not {str(value).lower()}.")
