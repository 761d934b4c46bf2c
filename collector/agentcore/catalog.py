"""What an AgentCore evaluator is: its level, its identity, and how to read its results."""

import hashlib
import json
import re
from dataclasses import dataclass
from typing import Any, Self

from regate.collector.agentcore.services import CONTROL, Services
from regate.datasets.suite import Evaluator, Scenario
from regate.datasets.support.errors import RegateError
from regate.datasets.support.validation import did_you_mean

OPTIONS = ("labels", "dimension")
ABOUT_SKILLS = re.compile(r"Builtin\.Skill|\{(?:invoked_skill|skill_content|available_skills)\}")


@dataclass(frozen=True)
class Definition:
    declared: Evaluator
    level: str
    identity: str
    configuration: str  # empty for AWS's own, whose revisions must not cut a suite's history
    is_custom: bool
    scales: dict[str | None, Evaluator]  # by dimension: the declaration with the range that applies
    labels: dict[str, float]
    dimensions: int  # how many results a target gets, also when only one of them is read
    judges_skills: bool  # it answers only for the tool calls that load a skill

    @classmethod
    async def fetch(cls, services: Services, declared: Evaluator) -> Self:
        subject = f"the evaluator {declared.agentcore} in {services.region}"
        found = await services.call(CONTROL, "GetEvaluator", subject, evaluatorId=declared.agentcore)
        if found["status"] != "ACTIVE":
            raise RegateError(f"The evaluator {declared.agentcore} is {found['status']}, not ACTIVE.")
        is_custom = not str(declared.agentcore).startswith(("Builtin.", "ThirdParty."))
        config = found.get("evaluatorConfig", {})
        digest = hashlib.sha256(json.dumps([found["level"], config], sort_keys=True, default=str).encode()).hexdigest()
        # A built-in's published scale is not the one that its results use, which is always 0 to 1.
        scale = config.get("llmAsAJudge", {}).get("ratingScale", {}) if is_custom else {}
        directed = _directed(declared, config.get("derived", {}).get("baseEvaluatorId"))
        labels = _labels(declared)
        return cls(
            declared,
            found["level"],
            identity=f"{declared.agentcore}@{found['updatedAt']:%Y-%m-%d}.{digest[:8]}",
            configuration=digest if is_custom else "",
            is_custom=is_custom,
            scales={name: _ranged(directed, each, labels) for name, each in _dimensions(declared, scale).items()},
            labels=labels,
            dimensions=len(scale.get("multiDimensional", ())) or 1,
            judges_skills=found["level"] == "TOOL_CALL" and bool(ABOUT_SKILLS.search(f"{declared.agentcore} {config}")),
        )

    def read(self, results: list[dict[str, Any]], scenario: Scenario) -> list[tuple[float, float]] | None:
        """The raw value and the score for each dimension of one target, or None when any is missing."""
        values = []
        for dimension, scale in self.scales.items():
            found = [each for each in results if dimension in (None, each.get("evaluationDimensionName"))]
            if not found or any(each.get("errorCode") or not each.keys() & {"value", "label"} for each in found):
                return None
            values += [(raw, scale.normalise(raw, scenario)) for raw in map(self._value, found)]
        return values

    def _value(self, result: dict[str, Any]) -> float:
        value = self.labels.get(result.get("label", "").casefold(), result.get("value"))
        if value is None:
            raise RegateError(_needs_labels(self.declared, [result["label"]]))
        return float(value)


def _directed(declared: Evaluator, base: str | None) -> Evaluator:
    """No field of the API tells which end of a scale is good, and it is never guessed."""
    known = Evaluator.model_validate(base) if base else declared
    if "direction" in declared.model_fields_set:
        return declared
    if str(known.agentcore).startswith("ThirdParty.") and "direction" not in known.model_fields_set:
        raise RegateError(f"Declare `direction: higher` or `direction: lower` for the evaluator {declared.name!r}.")
    return declared.model_copy(update={"direction": known.direction, "agentcore": known.agentcore})


def _labels(declared: Evaluator) -> dict[str, float]:
    for option in declared.options:
        if option not in OPTIONS:
            hint = did_you_mean(option, OPTIONS) or f" It takes {' and '.join(OPTIONS)}."
            raise RegateError(f"The evaluator {declared.name!r} has no option {option!r}.{hint}")
    labels: Any = declared.labels or declared.options.get("labels", {})
    if not isinstance(labels, dict) or not all(isinstance(value, int | float) for value in labels.values()):
        raise RegateError(f"The `labels` of the evaluator {declared.name!r} must map each label to a number.")
    return {label.casefold(): float(value) for label, value in labels.items()}


def _dimensions(declared: Evaluator, scale: dict[str, Any]) -> dict[str | None, dict[str, Any]]:
    scales = {each["dimensionName"]: each["dimensionRatingScale"] for each in scale.get("multiDimensional", ())}
    if (chosen := declared.options.get("dimension")) is None:
        return scales or {None: scale}
    if str(chosen) not in scales:
        raise RegateError(f"The evaluator {declared.name!r} has no dimension {chosen!r}, but {sorted(scales)}.")
    return {str(chosen): scales[chosen]}


def _ranged(declared: Evaluator, scale: dict[str, Any], labels: dict[str, float]) -> Evaluator:
    if unknown := [each["label"] for each in scale.get("categorical", ()) if each["label"].casefold() not in labels]:
        raise RegateError(_needs_labels(declared, unknown))
    values = {float(each["value"]) for each in scale.get("numerical", ())}
    if len(values) < 2 or labels or "range" in declared.model_fields_set:
        return declared
    return declared.model_copy(update={"range": (min(values), max(values))})


def _needs_labels(declared: Evaluator, labels: list[str]) -> str:
    return (
        f"The evaluator {declared.name!r} gives labels that have no value: {', '.join(labels)}. "
        f"Give each one in the suite, as in `labels: {{{json.dumps(labels[0])}: 1}}`."
    )
