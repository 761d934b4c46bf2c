"""How a suite's defaults reach its scenarios."""

from typing import Any

from regate.datasets.scenario import Defaults, fixture_list, is_typed_list

# A scenario adds to these, so that a guard of its own cannot switch off the suite's.
_ADDED_TO = ("tags", "assertions", "forbidden_terms", "forbidden_tools", "skip_evaluators")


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
    calls = _as_list(scenario.get("expected_trajectory")) + _as_list(scenario.get("required_tools"))
    return [call.get("name") if isinstance(call, dict) else call for call in calls]
