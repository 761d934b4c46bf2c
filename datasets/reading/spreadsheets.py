"""A suite kept in a spreadsheet: a row for each scenario, and a column for each of its keys."""

import json
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from regate.datasets.reading.sheet import FORMULA_ERROR, Sheet
from regate.datasets.scenario import Scenario
from regate.datasets.support.errors import RegateError
from regate.datasets.support.validation import did_you_mean

SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls", ".ods")
_OTHER_NAMES = {
    "id": "scenario scenario_id case case_id test test_id name",
    "prompt": "question input query user_input",
    "expected_response": "answer expected expected_answer expected_output reference reference_answer ground_truth",
    "description": "note notes comment comments remark remarks",
    "tags": "tag category",
    "expected_trajectory": "expected_tools",
    "assertions": "assertion",
}
_KEYS = {name: name for name in (*Scenario.model_fields, *Scenario.shorthand_keys)} | {
    other: own for own, others in _OTHER_NAMES.items() for other in others.split()
}
_TOOLS = ("expected_trajectory", "required_tools", "allowed_tools", "forbidden_tools")
_LISTS = (*_TOOLS, "tags", "aliases", "required_concepts", "forbidden_terms", "skip_evaluators", "critical_judges")
_QUOTES = "\"'`\u2018\u2019\u201c\u201d\u201e"
_BULLET = re.compile(r"^(?:[-*\u2022]|\d+\)) +")
_WORDS = ("severity", "response_match", "trajectory_match")
_TRUTHS = dict.fromkeys(["true", "yes", "y", "1"], True) | dict.fromkeys(["false", "no", "n", "0"], False)
_JSON = ("turns", "simulated_user", "context", "argument_constraints", "response_schema", "metadata")
_MAY_MEAN_A_DASH = ("id", "prompt", "forbidden_terms", "allowed_tools")
_OWN_COLUMN = "metadata."


def fit(headings: Sequence[str]) -> int:
    keys = set(map(_key, headings)) - {None}
    return len(keys) if keys & {"prompt", "turns", "simulated_user"} else 0


def scenarios_in(sheet: Sheet, name: str) -> dict[int, dict[str, Any]]:
    """By line. An empty cell sets nothing."""
    keys = _columns(sheet, name)
    scenarios = {}
    for line, cells in sheet.records():
        if cells == sheet.headings:  # as where two tables were joined
            continue
        scenario: dict[str, Any] = {}
        for key, cell in zip(keys, map(str.strip, cells), strict=False):
            try:
                if cell and key.startswith(_OWN_COLUMN):
                    scenario.setdefault("metadata", {})[key.removeprefix(_OWN_COLUMN)] = cell
                elif cell and not _is_left_open(key, cell):
                    scenario[key] = _value(key, cell)
            except ValueError as error:
                raise RegateError(f"{name}, {sheet.place(line)}: {error}") from None
        if scenario:
            scenarios[line] = scenario
    return scenarios


def _is_left_open(key: str, cell: str) -> bool:
    """As people fill a cell that does not apply. Where that may be what is expected, it stays."""
    is_answer = key in ("expected_response", "required_concepts")
    return key not in _MAY_MEAN_A_DASH and (
        cell in ("-", "\u2013", "\u2014") or (cell.lower() == "n/a" and not is_answer)
    )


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
    if FORMULA_ERROR.fullmatch(cell):
        raise ValueError(f"The cell for {key} holds {cell}. Mend its formula.")
    if key in _JSON or (key in (*_LISTS, "assertions") and cell.startswith("[")):
        try:
            return json.loads(cell)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"The cell for {key} is not JSON ({error}).") from None
    if key == "assertions":
        return [_BULLET.sub("", line.strip()) for line in cell.splitlines() if line.strip()]
    if key in _TOOLS:
        return _tools(cell)
    if key in _LISTS:
        return _terms(key, cell)
    if key == "should_refuse":
        return _TRUTHS.get(cell.lower(), cell)
    return cell.lower().replace(" ", "_") if key in _WORDS else cell


def _tools(cell: str) -> list[str]:
    """A name that kept a stray mark would match no call, and its guard would always pass."""
    cell = unicodedata.normalize("NFKC", cell).removesuffix(".")
    marks = r"[,;|\n\u3001\u2192]|[-=]?>|(?<!\S)\d+\. "
    names = (_unquoted(_BULLET.sub("", name.strip())) for name in re.split(marks, cell))
    return [] if cell.lower() == "none" else [name for name in names if name]


def _terms(key: str, cell: str) -> list[str | list[str]]:
    """Commas separate only where nothing else does, and never within a number."""
    marks = r"[;\uff1b\n]" if re.search(r"[;\uff1b\n]", cell) else r"(?<!\d),|,(?!\d)|[\uff0c\u3001]"
    terms: list[str | list[str]] = []
    for item in re.split(marks if key == "required_concepts" else rf"{marks}|\|", cell):
        if alternatives := list(filter(None, map(_unquoted, _BULLET.sub("", item.strip()).split("|")))):
            terms.append(alternatives if len(alternatives) > 1 else alternatives[0])
    return terms


def _unquoted(term: str) -> str:
    term = term.strip()
    return term[1:-1] if len(term) > 2 and term[0] in _QUOTES and term[-1] in _QUOTES else term
