"""A suite: its scenarios, and which evaluators score each of them.

They are stored with every score, so what goes into one must not change between releases. Keys left at their
default are not hashed, which lets a later release add keys.
"""

import hashlib
import json
import re
from collections.abc import Iterable
from typing import Any, ClassVar, Self

from pydantic import Field, model_validator

from regate.datasets.evaluators import EXACT_CHECKS, NO_MODEL, Evaluator
from regate.datasets.scenario import Fixture, PinnedContext, Prompt, Scenario
from regate.datasets.support.errors import RegateError
from regate.datasets.support.validation import MisplacedError, Name, Names, Part, Text, Texts, did_you_mean, validated
from regate.datasets.turns import OF_A_TURN, ExpectedCall, Turn

__all__ = ["Evaluator", "ExpectedCall", "Fixture", "PinnedContext", "Prompt", "Scenario", "Suite", "Turn"]
_LABELS = {"id", "aliases", "description", "tags", "severity", "skip_evaluators", "critical_judges"}
_UNORDERED = ("required_concepts", "forbidden_terms", "required_tools", "allowed_tools", "forbidden_tools")
_MODES = {"expected_response": "response_match", "expected_trajectory": "trajectory_match"}
_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


class Suite(Part):
    shorthand_keys: ClassVar = ("defaults",)

    name: Name
    """Runs are compared within one suite. By default, the file's name without its ending."""
    description: Text | None = None
    evaluators: tuple[Evaluator, ...] = ()
    """Judges and your own checks. The exact checks need no entry."""
    sensitive_arguments: Names = ()
    """Arguments whose values are never stored: `argument` for every tool, or `tool.argument`."""
    volatile: Texts = ()
    """Regular expressions for text that varies from run to run, such as today's date. Playback overlooks it."""
    scenarios: tuple[Scenario, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _refuse_bad_patterns(self) -> Self:
        for index, pattern in enumerate(self.volatile):
            try:
                is_too_wide = any(re.fullmatch(pattern, text) for text in ("", "Any words at all."))
            except re.error as error:
                raise MisplacedError(f"{pattern!r} is no regular expression: {error}", "volatile", index) from None
            if is_too_wide:
                problem = f"{pattern!r} matches empty or ordinary text, so playback would overlook real changes"
                raise MisplacedError(problem, "volatile", index)
        return self

    @model_validator(mode="after")
    def _refuse_duplicates(self) -> Self:
        owners: dict[str, int] = {}
        for index, scenario in enumerate(self.scenarios):
            for name in (scenario.id, *scenario.aliases):
                if owners.setdefault(name, index) != index:
                    raise MisplacedError(
                        f"Duplicate id {name!r}: scenario number {owners[name] + 1} has it as its id or alias. "
                        "Give each scenario an id of its own",
                        *("scenarios", index, "id" if name == scenario.id else "aliases"),
                    )
        names = [evaluator.name for evaluator in self.evaluators]
        for index, name in enumerate(names):
            if name in names[:index]:
                raise MisplacedError(f"Duplicate evaluator {name!r}. Give each its own 'name'", "evaluators", index)
        return self

    def with_evaluators(self, declarations: Iterable[Evaluator | str | dict[str, Any]]) -> Self:
        """The suite with evaluators from outside its file. Its own declaration of a name holds."""
        by_name = {evaluator.name: evaluator for evaluator in self.evaluators}
        for declaration in declarations:
            evaluator = validated(Evaluator, declaration, "The evaluators given beside the suite")
            by_name.setdefault(evaluator.name, evaluator)
        return self.model_copy(update={"evaluators": tuple(by_name.values())})

    def with_judge(self, model: str | None) -> Self:
        """The suite with `model` judging its assertions, and standing in wherever another model is wanted."""
        if model is None:
            return self
        is_declared = any(evaluator.check == "assertions" for evaluator in self.evaluators)
        is_needed = not is_declared and any(scenario.assertions for scenario in self.scenarios)
        evaluators = [
            each.model_copy(update={"model": model}) if each.asks_a_model and not each.model else each
            for each in self.with_evaluators(["assertions"] if is_needed else []).evaluators
        ]
        scenarios = tuple(
            each.model_copy(update={"simulated_user": user.model_copy(update={"model": model})})
            if (user := each.simulated_user) and not user.model
            else each
            for each in self.scenarios
        )
        return self.model_copy(update={"evaluators": tuple(evaluators), "scenarios": scenarios})

    def evaluators_for(self, scenario: Scenario) -> tuple[Evaluator, ...]:
        """The declared evaluators that score this scenario."""
        return tuple(evaluator for evaluator in self.evaluators if evaluator.applies_to(scenario))

    def checks_for(self, scenario: Scenario) -> tuple[str, ...]:
        """The exact checks that the scenario's expectations switch on."""
        wanted = scenario.keys_set.difference(scenario.skip_evaluators)
        if scenario.response_match is None and self._is_read("expected_response", scenario):
            wanted.discard("expected_response")
        return tuple(check for check in EXACT_CHECKS if check in wanted)

    def fingerprints(self, scenario: Scenario) -> dict[str, str]:
        """Every exact check and evaluator that scores this scenario, with the fingerprint that its scores carry."""
        return fingerprints(scenario, self.checks_for(scenario), self.evaluators_for(scenario))

    def check_runnable(self) -> None:
        """Refuse a suite in which something would go unchecked. Call it once all evaluators are known."""
        for evaluator in self.evaluators:
            if evaluator.asks_a_model and not evaluator.model:
                raise RegateError(f"Suite {self.name!r}: the evaluator {evaluator.name!r} needs a model. {NO_MODEL}.")
        for scenario in self.scenarios:
            if problem := self._unchecked_part(scenario):
                raise RegateError(f"Suite {self.name!r}, scenario {scenario.id!r}: {problem}")

    def check_playable(self) -> None:
        """Before the agent is run, as a recorded session need not be."""
        for scenario in self.scenarios:
            if scenario.simulated_user and not scenario.simulated_user.model:
                problem = f"its simulated user needs a model. {NO_MODEL}."
                raise RegateError(f"Suite {self.name!r}, scenario {scenario.id!r}: {problem}")

    def _is_read(self, expectation: str, scenario: Scenario) -> bool:
        return any(expectation in evaluator.reads for evaluator in self.evaluators_for(scenario))

    def _unchecked_part(self, scenario: Scenario) -> str | None:
        declared = [evaluator.name for evaluator in self.evaluators]
        known = [*EXACT_CHECKS, *declared]
        for name in scenario.skip_evaluators:
            # A built-in may be declared for some runs only, and leaving out too little weakens nothing.
            if name not in known and not name.startswith("Builtin."):
                return f"'skip_evaluators' names {name!r}, which is not declared.{did_you_mean(name, known)}"
        applying = [evaluator.name for evaluator in self.evaluators_for(scenario)]
        checks = self.checks_for(scenario)
        if both := [name for name in checks if name in declared]:
            return f"{both[0]!r} is the name of an exact check that it uses. Give the evaluator another 'name'."
        for name in scenario.critical_judges:
            if name not in applying:
                return f"'critical_judges' names {name!r}, which does not score it.{did_you_mean(name, applying)}"
        if scenario.assertions and not self._is_read("assertions", scenario):
            return (
                f"no evaluator checks its assertions. {NO_MODEL}. Or add Builtin.GoalSuccessRate to 'evaluators', "
                "or a judge of your own with 'reads: [assertions]'."
            )
        if not applying and not checks:
            return (
                "nothing would be checked. Give it an expectation, such as 'required_concepts' or "
                "'expected_trajectory', or add a judge such as Builtin.Helpfulness to 'evaluators'."
            )
        return None


def fingerprints(scenario: Scenario, checks: Iterable[str], evaluators: Iterable[Evaluator]) -> dict[str, str]:
    """Each covers what the agent is given and what that evaluator looks at, so a new check resets no other."""
    content = scenario.model_dump(mode="json", exclude=_LABELS, exclude_defaults=True)
    for key in content.keys() & _UNORDERED:
        content[key].sort()
    turns = content.pop("turns", [])
    if scenario.expects("expected_response"):
        content["expected_response"] = [turn.get("expected_response") for turn in turns]
    for key in OF_A_TURN:
        if any(key in turn for turn in turns):
            content[key] = {"whole": content.get(key), "turns": [turn.get(key) for turn in turns]}
    given = _canonical([[turn["input"] for turn in turns], content.pop("context", {})])
    if scenario.simulated_user:
        given += _canonical(scenario.simulated_user.identity)

    found = {check: _digest(given, [check, content[check], content.get(_MODES.get(check, ""))]) for check in checks}
    for evaluator in evaluators:
        settings = evaluator.model_dump(mode="json", exclude={"name"}, exclude_defaults=True)
        seen = content
        if not evaluator.function:
            seen = {key: content[key] for key in content.keys() & _references_of(evaluator)}
        found[evaluator.name] = _digest(given, [settings, seen, evaluator.name in scenario.critical_judges])
    return found


def _references_of(evaluator: Evaluator) -> set[str]:
    if evaluator.agentcore == "Builtin.Refusal":
        return {"should_refuse"}
    if evaluator.asks_a_model or str(evaluator.agentcore).startswith("Builtin."):
        return set(evaluator.reads)
    return {"expected_response", "assertions", "expected_trajectory"}


def _digest(given: str, expected: Any) -> str:
    return hashlib.sha256((given + _canonical(expected)).encode()).hexdigest()[:16]
