"""The JSON Schema of a suite file, for editors. `python -m regate.datasets.json_schema` prints it."""

import json
from typing import Any

from regate.datasets.support.validation import Part


def _suite_schema() -> dict[str, Any]:
    """The records' own schema, with the shorthands that only a file has. Call it before they are imported."""
    # Reading the fields' descriptions from the source would slow the start of every command.
    Part.model_config["use_attribute_docstrings"] = True
    from regate.datasets.scenario import Defaults
    from regate.datasets.suite import Suite

    schema = Suite.model_json_schema()
    parts = schema["$defs"]
    parts["Defaults"] = {key: value for key, value in Defaults.model_json_schema().items() if key != "$defs"}

    turn, scenario = parts["Turn"]["properties"], parts["Scenario"]
    scenario["properties"] |= {"prompt": turn["input"], "expected_response": turn["expected_response"]}
    scenario["required"] = ["id"]
    scenario["anyOf"] = [{"required": [key]} for key in ("prompt", "turns", "simulated_user")]
    scenario["not"] = {"required": ["prompt", "turns"]}

    call = parts["ExpectedCall"]["properties"]
    for key, for_all in (("tolerance", {"type": "number", "minimum": 0}), ("ignore_case", {"type": "boolean"})):
        call[key] = {"description": call[key].pop("description"), "anyOf": [call[key], for_all]}

    del parts["Evaluator"]["required"]
    evaluators = schema["properties"]["evaluators"]
    evaluators["items"] = {"anyOf": [evaluators["items"], {"type": "string"}]}
    schema["properties"] |= {"defaults": {"$ref": "#/$defs/Defaults"}, "$schema": {"type": "string"}}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "required": ["scenarios"]}


if __name__ == "__main__":
    print(json.dumps(_suite_schema(), indent=2))
