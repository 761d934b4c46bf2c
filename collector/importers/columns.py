"""The columns of a flat file, by whatever spelling its header gives them."""

import re
from collections.abc import Sequence
from difflib import get_close_matches

from regate.collector.importers.cells import keyword
from regate.datasets.support.errors import RegateError

REQUIRED = ("scenario_id", "score")
COLUMNS = (
    *REQUIRED,
    *("run_id", "trial", "evaluator", "repeat", "error", "status", "passed", "outage"),
    *("tools", "tool_calls", "tags", "severity"),
    *("prompt", "response", "reason", "branch", "commit", "started_at"),
    *("latency_ms", "input_tokens", "output_tokens", "cost_usd", "judge", "judge_tokens", "judge_cost_usd"),
)
# Only ever suggested: a team may mean something else by them.
OTHER_NAMES = {
    "scenario_id": (
        "id",
        "scenario",
        "name",
        "case",
        "case_id",
        "test",
        "test_id",
        "test_case",
        "test_name",
        "task_id",
    ),
    "score": ("passed", "pass", "success", "result", "value", "grade", "reward", "correct"),
    "evaluator": ("metric", "metric_name", "scorer", "grader", "check", "criterion"),
    "cost_usd": ("cost", "total_cost", "price", "usd"),
    "error": ("exception", "error_message"),
    "run_id": ("run", "system", "model", "experiment"),
    "started_at": ("date", "timestamp", "run_date", "created_at"),
}
MOST_COLUMNS = 1000
_BY_LETTERS = {name.replace("_", ""): name for name in COLUMNS} | {"pass": "passed", "success": "passed"}


def column_name(heading: str) -> str | None:
    """`Scenario ID`, `scenarioId` and `scenario-id` all are scenario_id."""
    return _BY_LETTERS.get(re.sub(r"[\W_]", "", keyword(heading)))


def match_columns(file: str, headings: Sequence[str], notices: list[str]) -> dict[str, int]:
    """The position of each known column. The others are named in a notice."""
    if len(headings) > MOST_COLUMNS:
        raise RegateError(f"{file} has {len(headings):,} columns, over the limit of {MOST_COLUMNS:,}.")
    positions: dict[str, int] = {}
    others = []
    for position, heading in enumerate(headings):
        if (name := column_name(heading)) is None:
            others += [heading.strip()[:80]] if heading.strip() else []
        elif positions.setdefault(name, position) != position:
            raise RegateError(f"{file} has two columns for {name}: {headings[positions[name]]!r} and {heading!r}.")
    if lacking := [name for name in REQUIRED if name not in positions]:
        found = ", ".join(heading.strip()[:80] for heading in headings[:20]) or "none"
        raise RegateError(
            f"{file} has no column {' and no column '.join(lacking)}. Its columns are: {found}. "
            "A flat file needs a row for each score, with scenario_id and score."
            f"{_suggestions([h.strip()[:80] for h in headings], lacking)}"
        )
    if others:
        absent = [name for name in COLUMNS if name not in positions]
        notices.append(f"Columns not imported: {', '.join(others)}.{_suggestions(others, absent)}")
    return positions


def _suggestions(headings: list[str], absent: list[str]) -> str:
    def meant(word: str) -> list[str]:
        alike = get_close_matches(word, [name for name in absent if abs(len(name) - len(word)) <= 1], 1, 0.75)
        return [name for name in absent if word in OTHER_NAMES.get(name, ())] or alike

    return "".join(
        f" If {heading!r} is the {name}, rename it." for heading in headings for name in meant(keyword(heading))
    )
