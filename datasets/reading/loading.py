"""Read a suite from a YAML, JSON or JSON Lines file, or a spreadsheet."""

from pathlib import Path
from typing import Any

from regate.datasets.reading import adk
from regate.datasets.reading.dialects import (
    EXPECTED_KEYS,
    ID_KEYS,
    give_ids,
    is_of_agentcore,
    own_words,
    split_extras,
    with_defaults,
)
from regate.datasets.reading.documents import Document, read_document
from regate.datasets.scenario import Defaults
from regate.datasets.suite import Suite
from regate.datasets.support.errors import RegateError
from regate.datasets.support.memory import no_garbage_collection
from regate.datasets.support.validation import Keys, MisplacedError, place, validated

# Where else a file may have written a key of a scenario.
_OTHER_PLACES: dict[str | int, list[Keys]] = {
    "id": [(key,) for key in ID_KEYS],
    "simulated_user": [("actor_profile",), ("conversation_scenario",), ("conversationScenario",)],
    **{own: [("expected", key)] for key, own in EXPECTED_KEYS.items()},
}


def load_suite(path: str | Path) -> Suite:
    """The suite in a file. Any fault raises a RegateError that names its line, its place and its cause."""
    with no_garbage_collection():
        return _SuiteFile(read_document(Path(path))).suite()


class _SuiteFile:
    def __init__(self, document: Document) -> None:
        self._document = document
        content = document.content
        if not content:
            document.refuse(None, "The file has no scenarios.")
        if not isinstance(content, dict | list):
            document.refuse(None, "A suite is a list of scenarios, or has the key 'scenarios' with such a list.")
        self._fields: dict[str, Any] = {"scenarios": content} if isinstance(content, list) else dict(content)
        self._list_at: Keys = () if isinstance(content, list) else ("scenarios",)
        if "test_cases" in self._fields and "scenarios" not in self._fields:
            self._fields["scenarios"], self._list_at = self._fields.pop("test_cases"), ("test_cases",)
        if cases := next((key for key in adk.CASES if key in self._fields), None):
            name = self._fields.get("eval_set_id") or self._fields.get("evalSetId")
            self._fields, self._list_at = {"name": name, "scenarios": self._fields[cases]}, (cases,)
        elif older := adk.older_cases(content, document.path.name.partition(".")[0]):
            self._fields = {"scenarios": older}
        self._is_of_adk = bool(cases or older)
        self._entries = self._fields.get("scenarios")
        if isinstance(self._entries, list) and self._entries and all(map(is_of_agentcore, self._entries)):
            self._fields = split_extras(self._fields, [*Suite.model_fields, "defaults"])[0]

    def suite(self) -> Suite:
        fields: dict[str, Any] = {"name": self._document.path.stem}
        fields |= {key: value for key, value in self._fields.items() if value is not None}
        fields.pop("$schema", None)
        defaults = validated(
            Defaults, fields.pop("defaults", {}), self._document.path, lambda keys: self._locate(("defaults", *keys))
        )
        if isinstance(self._entries, list):
            fields["scenarios"] = [self._scenario(index, entry, defaults) for index, entry in enumerate(self._entries)]
            if self._list_at != ("scenarios",):
                give_ids(fields["scenarios"])
        return validated(Suite, fields, self._document.path, self._locate)

    def _scenario(self, index: int, entry: Any, defaults: Defaults) -> Any:
        if not isinstance(entry, dict):
            return entry
        try:
            scenario = adk.scenario_of(entry) if self._is_of_adk else own_words(entry)
        except MisplacedError as error:
            cause = str(error) if str(error).endswith((".", "?")) else f"{error}."
            raise RegateError(f"{self._locate(('scenarios', index, *error.place))}: {cause}") from None
        return with_defaults(scenario, defaults) if defaults.model_fields_set else scenario

    def _locate(self, keys: Keys) -> str:
        if keys[:1] == ("scenarios",):
            keys = (*self._list_at, *keys[1:2], *self._as_written(*keys[1:]))
        in_lines = self._document.record_lines is not None
        return place(self._document.where(keys), keys[1:] if in_lines else keys)

    def _as_written(self, index: str | int | None = None, *keys: str | int) -> Keys:
        """A place within a scenario, in the words that its file uses."""
        entry = self._entries[index] if isinstance(self._entries, list) and isinstance(index, int) else None
        if not keys or not isinstance(entry, dict):
            return keys
        if keys[0] == "turns" and keys[-1] == "expected_response" and "expected_response" in entry:
            return ("expected_response",)
        if keys[0] in entry:
            return keys
        if keys[0] == "turns":
            return ("prompt",)
        written = next((other for other in _OTHER_PLACES.get(keys[0], ()) if other[0] in entry), keys[:1])
        return (*written, *keys[1:])
