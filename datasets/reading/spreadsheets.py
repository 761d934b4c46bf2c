"""A suite kept in a spreadsheet: a row for each scenario, and a column for each of its keys."""

import json
import re
from collections.abc import Sequence
from typing import Any

from regate.datasets.reading.tables import Sheet
from regate.datasets.scenario import Scenario
from regate.datasets.support.errors import RegateError
from regate.datasets.support.validation import did_you_mean

SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls", ".ods")
_OTHER_NAMES = {
    "id": "scenario scenario_id case case_id test test_id name",
    "prompt": "question input query user_input",
    "expected_response": "answer expected expected_answer expected_output reference reference_answer ground_truth",
    "description": "note notes comment comments",
    "tags": "tag category",
    "expected_trajectory": "expected_tools",
    "assertions": "assertion",
}
_KEYS = {name: name for name in (*Scenario.model_fields, *Scenario.shorthand_keys)} | {
    other: own for own, others in _OTHER_NAMES.items() for other in others.split()
}
_LISTS = (
    *("tags", "aliases", "required_concepts", "forbidden_terms", "expected_trajectory", "required_tools"),
    *("allowed_tools", "forbidden_tools", "skip_evaluators", "critical_judges"),
)
_WORDS = ("severity", "response_match", "trajectory_match")
_JSON = ("turns", "context", "argument_constraints", "metadata")
_OWN_COLUMN = "metadata."


def fit(headings: Sequence[str]) -> int:
    keys = set(map(_key, headings)) - {None}
    return len(keys) if keys & {"prompt", "turns"} else 0


def scenarios_in(sheet: Sheet, name: str) -> dict[int, dict[str, Any]]:
    """By line. An empty cell sets nothing."""
    keys = _columns(sheet, name)
    scenarios = {}
    for line, cells in sheet.records():
        scenario: dict[str, Any] = {}
        for key, cell in zip(keys, map(str.strip, cells), strict=False):
            try:
                if cell and key.startswith(_OWN_COLUMN):
                    scenario.setdefault("metadata", {})[key.removeprefix(_OWN_COLUMN)] = cell
                elif cell:
                    scenario[key] = _value(key, cell)
            except ValueError as error:
                raise RegateError(f"{name}, {sheet.place(line)}: {error}") from None
        if scenario:
            scenarios[line] = scenario
    return scenarios


def _key(heading: str) -> str | None:
    if heading.strip().lower().startswith(_OWN_COLUMN):
        return _OWN_COLUMN + heading.strip()[len(_OWN_COLUMN) :]
    return _KEYS.get(re.sub(r"[\W_]+", "_", heading.casefold()).strip("_"))


def _columns(sheet: Sheet, name: str) -> list[str]:
    """A column that is not understood is refused, since it may hold an expectation."""
    if not fit(sheet.headings):
        raise RegateError(f"{name}: No row has the heading 'prompt', which a suite's table needs.")
    keys: list[str] = []
    for heading in sheet.headings:
        if (key := _key(heading)) is None and heading.strip():
            hint = did_you_mean(heading.strip().lower(), _KEYS)
            own = f"To keep it for your own use, call it {_OWN_COLUMN}{heading.strip()}."
            raise RegateError(f"{name}: Unknown column {heading!r}.{hint} {own}")
        if key and key in keys:
            raise RegateError(
                f"{name}: The columns {sheet.headings[keys.index(key)]!r} and {heading!r} both give {key!r}."
            )
        keys.append(key or "")
    return keys


def _value(key: str, cell: str) -> Any:
    if not key:
        raise ValueError(f"{cell[:40]!r} stands in a column without a heading.")
    if key in _JSON or (key in (*_LISTS, "assertions") and cell.startswith("[")):
        try:
            return json.loads(cell)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"The cell for {key} is not JSON ({error}).") from None
    if key == "assertions":
        return [line.strip() for line in cell.splitlines() if line.strip()]
    if key in _LISTS:
        marks = r"[;\n]" if re.search(r"[;\n]", cell) else r"(?<!\d),|,(?!\d)"
        items = [item.strip() for item in re.split(marks if key == "required_concepts" else rf"{marks}|\|", cell)]
        return [item.split("|") if "|" in item else item for item in items if item]
    if key == "should_refuse":
        return {"true": True, "yes": True, "false": False, "no": False}.get(cell.lower(), cell)
    return cell.lower().replace(" ", "_") if key in _WORDS else cell
