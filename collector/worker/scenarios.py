"""A scenario and its parts as users' functions see them here, where there is no pydantic."""

import json
from types import SimpleNamespace
from typing import Any


class Fields(SimpleNamespace):
    def model_dump(self, **_: Any) -> dict[str, Any]:
        dumped: dict[str, Any] = json.loads(self.model_dump_json())
        return dumped

    def model_dump_json(self, **_: Any) -> str:
        return json.dumps(vars(self), default=vars)


class ScenarioFields(Fields):
    @property
    def prompt(self) -> Any:
        return self.turns[0].input

    @property
    def expected_response(self) -> Any:
        return self.turns[-1].expected_response

    @property
    def expected_tools(self) -> tuple[str, ...]:
        named = ([*(call.name for call in part.expected_trajectory or ()), *part.required_tools] for part in self.parts)
        return tuple(dict.fromkeys(name for names in named for name in names))

    @property
    def parts(self) -> tuple[Any, ...]:
        return self, *self.turns


def fixtures_from(dumped: Any) -> tuple[Any, ...]:
    return tuple(Fields(**{"arguments": {}, "result": None, "error": None, **fixture}) for fixture in dumped)


def scenario_from(dumped: dict[str, Any]) -> Any:
    """From `Scenario.model_dump()`."""
    scenario = ScenarioFields(**dumped)
    scenario.turns = tuple(Fields(**turn) for turn in scenario.turns)
    scenario.context = Fields(**{**scenario.context, "fixtures": fixtures_from(scenario.context["fixtures"])})
    scenario.simulated_user = scenario.simulated_user and Fields(**scenario.simulated_user)
    for part in scenario.parts:
        if part.expected_trajectory is not None:
            part.expected_trajectory = tuple(Fields(**call) for call in part.expected_trajectory)
    return scenario
