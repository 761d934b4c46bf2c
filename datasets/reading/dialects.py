"""A suite's file put into the suite's own words: other tools' datasets, and defaults spread over its scenarios."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Collection
from typing import Any

from regate.datasets.scenario import Defaults, Scenario, fixture_list, is_typed_list
from regate.datasets.support.validation import MisplacedError, did_you_mean
from regate.datasets.turns import Turn

ID_KEYS = ("id", "scenario_id", "example_id", "name")
EXPECTED_KEYS = {
    "concepts": "required_concepts",
    "tool_calls": "expected_trajectory",
    "forbidden_terms": "forbidden_terms",
}
# The SDK writes null for whatever is not set.
_MAY_BE_NULL = {*Scenario.model_fields, *Scenario.shorthand_keys}
_EXPECTATION = re.compile("forbid|requir|allow|critical", re.IGNORECASE)
# A scenario adds to these, so that a guard of its own cannot switch off the suite's.
_ADDED_TO = ("tags", "assertions", "forbidden_terms", "forbidden_tools", "skip_evaluators")


def own_words(entry: dict[str, Any]) -> dict[str, Any]:
    """A scenario of the AgentCore SDK or CLI, or a test case with an `expected` block, under a suite's own keys."""
    scenario = {key: value for key, value in entry.items() if value is not None or key not in _MAY_BE_NULL}
    if "actor_profile" in scenario and "turns" not in scenario:
        _take_actor(scenario)
    scenario.pop("schema_type", None)
    if "scenario_description" in scenario:
        scenario.setdefault("description", scenario.pop("scenario_description") or None)
    if is_of_agentcore(entry):
        _set_extras_aside(scenario)
    if "id" not in scenario and (id_key := next((key for key in ID_KEYS if key in scenario), None)):
        scenario["id"] = scenario.pop(id_key)
    if "expected" in scenario:
        _spread_expected(scenario)
    return scenario


def _take_actor(scenario: dict[str, Any]) -> None:
    profile = scenario.pop("actor_profile")
    if not isinstance(profile, dict) or not profile.get("goal"):
        raise MisplacedError("A simulated user needs a 'goal'", "actor_profile")
    user = {"goal": profile["goal"], "persona": profile.get("context"), "traits": profile.get("traits")}
    scenario["simulated_user"] = {key: value for key, value in user.items() if value}
    if "max_turns" in scenario:
        scenario["simulated_user"]["max_turns"] = scenario.pop("max_turns")
    if "input" in scenario:
        scenario["turns"] = [{"input": scenario.pop("input")}]


def is_of_agentcore(entry: Any) -> bool:
    if not isinstance(entry, dict) or "scenario_id" not in entry:
        return False
    return isinstance(entry.get("turns"), list) or "actor_profile" in entry


def split_extras(fields: dict[str, Any], known: Collection[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The SDK ignores keys that it does not know. One that may be a slip for an expectation is still reported."""
    extras = {
        key: value
        for key, value in fields.items()
        if key not in known and not did_you_mean(str(key), known) and not _EXPECTATION.search(str(key))
    }
    return {key: value for key, value in fields.items() if key not in extras}, extras


def _set_extras_aside(scenario: dict[str, Any]) -> None:
    extras = split_extras(scenario, [*_MAY_BE_NULL, *ID_KEYS, "expected"])[1]
    for key in extras:
        del scenario[key]
    if extras and isinstance(metadata := scenario.get("metadata", {}), dict):
        scenario["metadata"] = extras | metadata
    if turns := scenario.get("turns"):
        scenario["turns"] = [split_extras(t, Turn.model_fields)[0] if isinstance(t, dict) else t for t in turns]


def _spread_expected(scenario: dict[str, Any]) -> None:
    expected = scenario.pop("expected")
    if not isinstance(expected, dict):
        raise MisplacedError("For a reference answer, write 'expected_response'", "expected")
    for key, value in expected.items():
        if key not in EXPECTED_KEYS:
            hint = did_you_mean(key, EXPECTED_KEYS) or f" The keys here are: {', '.join(EXPECTED_KEYS)}."
            raise MisplacedError(f"Unknown key {key!r}.{hint}", "expected", key)
        if EXPECTED_KEYS[key] in scenario:
            raise MisplacedError(f"The scenario has {EXPECTED_KEYS[key]!r} already", "expected", key)
        if value is not None:
            scenario[EXPECTED_KEYS[key]] = value
    if "tool_calls" in expected:
        scenario.setdefault("trajectory_match", "any_order")  # that form promises no order


def give_ids(scenarios: list[Any]) -> None:
    """Name scenarios by a hash of the prompt. Unlike a position it lasts, and unlike words it can be published."""
    uses: Counter[str] = Counter()
    for scenario in scenarios:
        if isinstance(scenario, dict) and "id" not in scenario:
            turns = scenario.get("turns")
            asked = scenario.get("prompt", turns[0] if isinstance(turns, list) and turns else None)
            asked = asked.get("input", asked) if isinstance(asked, dict) else asked
            asked = [asked, scenario["simulated_user"]] if "simulated_user" in scenario else asked
            name = "prompt-" + hashlib.sha256(json.dumps(asked, sort_keys=True).encode()).hexdigest()[:8]
            uses[name] += 1
            scenario["id"] = name if uses[name] == 1 else f"{name}-{uses[name]}"


def with_defaults(scenario: dict[str, Any], defaults: Defaults) -> dict[str, Any]:
    """The scenario's keys over the defaults. What is malformed in it is left for validation to report."""
    merged = {key: getattr(defaults, key) for key in defaults.model_fields_set} | scenario
    for key in defaults.model_fields_set.intersection(_ADDED_TO):
        if key == "forbidden_terms" and isinstance(scenario.get(key), str) and is_typed_list(scenario[key]):
            continue
        own, shared = _as_list(scenario.get(key, [])), getattr(defaults, key)
        if key == "forbidden_tools":
            shared = [tool for tool in shared if tool not in _tools_wanted(scenario)]
        merged[key] = [*own, *(item for item in shared if item not in own)]
    if isinstance(constraints := scenario.get("argument_constraints"), dict):
        merged["argument_constraints"] = defaults.argument_constraints | {
            tool: [*_as_list(own), *defaults.argument_constraints.get(str(tool).strip(), ())]
            for tool, own in constraints.items()
        }
    if isinstance(context := scenario.get("context"), dict):
        merged["context"] = dict(defaults.context) | context
        if isinstance(fixtures := fixture_list(context.get("fixtures")), list):
            merged["context"]["fixtures"] = [*fixtures, *defaults.context.fixtures]
    return merged


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _tools_wanted(scenario: dict[str, Any]) -> list[Any]:
    parts = [scenario, *(turn for turn in _as_list(scenario.get("turns")) if isinstance(turn, dict))]
    calls = [
        call for part in parts for key in ("expected_trajectory", "required_tools") for call in _as_list(part.get(key))
    ]
    return [call.get("name") if isinstance(call, dict) else call for call in calls]
