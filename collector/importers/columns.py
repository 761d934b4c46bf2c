"""The columns of a flat file, by whatever spelling its header gives them."""

import re
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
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
        *("id", "scenario", "case_id", "test_id", "task_id", "question_id", "sample_id", "example_id"),
        *("name", "case", "test", "test_case", "test_name", "description"),
    ),
    "prompt": ("user_input", "question", "input", "query", "inputs"),
    "response": ("answer", "output", "actual_output", "completion", "prediction"),
    "reason": ("grader_reason", "explanation", "rationale", "comment"),
    "score": ("passed", "pass", "success", "result", "value", "grade", "reward", "correct"),
    "evaluator": ("metric", "metric_name", "scorer", "grader", "check", "criterion"),
    "cost_usd": ("cost", "total_cost", "price", "usd"),
    "error": ("exception", "error_message"),
    "run_id": ("run", "system", "model", "experiment"),
    "started_at": ("date", "timestamp", "run_date", "created_at"),
}
JOINED = ("scenario_id", "run_id")  # several columns may make up one id
OF_A_SCORE = ("reason", "error", "status", "passed", "judge", "judge_tokens", "judge_cost_usd")
MOST_COLUMNS = 1000
Sample = Callable[[], Iterable[Sequence[str]]]  # the file's rows, of which a refusal looks at the first
_BY_LETTERS = {name.replace("_", ""): name for name in COLUMNS} | {"pass": "passed", "success": "passed"}


def column_name(heading: str) -> str | None:
    """`Scenario ID`, `scenarioId` and `scenario-id` all are scenario_id."""
    return _BY_LETTERS.get(re.sub(r"[\W_]", "", keyword(heading)))


def field_of(key: str) -> str:
    """Of a column's key in `Columns.match`."""
    return key.partition(":")[0]


@dataclass(frozen=True)
class Columns:
    """What the user says of a flat file: its own names for the fields, and which sheet holds them."""

    names: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    sheet: str | None = None
    to_judge: bool = False  # a response will do in place of a score

    def fit(self, headings: Sequence[str]) -> int:
        """How many of the required fields these headings give."""
        usual = set(map(column_name, headings))
        return sum(
            all(_positions(name, headings) for name in self.names[each]) if each in self.names else each in usual
            for each in REQUIRED
        )

    def match(self, file: str, headings: Sequence[str], sample: Sample, notices: list[str]) -> dict[str, int]:
        """The position of each field's column. Several for one field are `score:0`, `score:1` and so on."""
        if len(headings) > MOST_COLUMNS:
            raise RegateError(f"{file} has {len(headings):,} columns, over the limit of {MOST_COLUMNS:,}.")
        positions = {
            each if len(names) == 1 else f"{each}:{number}": _position(file, name, headings)
            for each, names in self.names.items()
            for number, name in enumerate(names)
        }
        # What tells a case from the others, or gives its score, may well be its prompt or its `passed` too.
        claimed = {at for key, at in positions.items() if column_name(headings[at]) not in ("prompt", "tags")}
        for position, heading in enumerate(headings):
            name = column_name(heading)
            if name is None or name in self.names or position in claimed:
                continue
            if positions.setdefault(name, position) != position:
                raise RegateError(f"{file} has two columns for {name}: {headings[positions[name]]!r} and {heading!r}.")
        positions |= self._error_by_another_name(headings, positions)
        found = set(map(field_of, positions))
        others = [h for position, h in enumerate(headings) if h.strip() and position not in positions.values()]
        excused = {"score"} if self.to_judge and "response" in found else set()
        if lacking := [name for name in REQUIRED if name not in found | excused]:
            from regate.collector.importers.suggestions import likely_columns

            flags = likely_columns(headings, sample(), found) or [(name, "NAME") for name in lacking]
            raise RegateError(
                f"{file} has no column {' and no column '.join(lacking)}. Its columns are: {_listing(headings)}. "
                f"Say which is which, as in: {' '.join(flag(*each) for each in flags)}"
            )
        if others:
            absent = [name for name in COLUMNS if name not in found]
            notices.append(f"Columns not imported: {_listing(others, MOST_COLUMNS)}.{_hints(others, absent)}")
        return positions

    def _error_by_another_name(self, headings: Sequence[str], positions: Mapping[str, int]) -> dict[str, int]:
        """Left out, it would let the score beside it count. That of result.score is result.error."""
        parents = [headings[at].rpartition(".")[0] for key, at in positions.items() if key == "score"]
        names = ["error_message", "errormessage", "error_msg", *(keyword(f"{parent}.error") for parent in parents)]
        found = [
            at for at, heading in enumerate(headings) if keyword(heading) in names and at not in positions.values()
        ]
        return {"error": found[0]} if found and "error" not in map(field_of, positions) else {}


def parse_columns(options: Iterable[str], sheet: str | None) -> Columns:
    """From `score=faithfulness`."""
    names: dict[str, tuple[str, ...]] = {}
    for option in options:
        given, _, name = option.partition("=")
        if not name.strip():
            raise RegateError(f"--column {option}: write the field and the file's name for it, as in score=accuracy.")
        if (each := column_name(given)) is None:
            raise RegateError(f"--column {option}: {given!r} is no field. The fields are {', '.join(COLUMNS)}.")
        names[each] = tuple(dict.fromkeys([*names.get(each, ()), name]))
    for each, several in names.items():
        paired = each in OF_A_SCORE and len(several) == len(names.get("score", ()))
        if len(several) > 1 and each not in (*JOINED, "score") and not paired:
            advice = "one, or one for each score" if each in OF_A_SCORE else "one"
            raise RegateError(f"--column names {len(several)} columns for {each}. Name {advice}.")
    return Columns(names, sheet)


def flag(name: str, heading: str) -> str:
    return f"--column {shlex.quote(f'{name}={heading.strip()}')}"


def _positions(name: str, headings: Sequence[str]) -> list[int]:
    exact = [position for position, heading in enumerate(headings) if heading.strip() == name.strip()]
    return exact or [position for position, heading in enumerate(headings) if keyword(heading) == keyword(name)]


def _position(file: str, name: str, headings: Sequence[str]) -> int:
    found = _positions(name, headings)
    if len(found) > 1:
        raise RegateError(f"{file} has {len(found)} columns named {name!r}. Give each its own name.")
    if not found:
        raise RegateError(f"{file} has no column {name!r}. Its columns are: {_listing(headings)}.")
    return found[0]


def _listing(headings: Sequence[str], most: int = 40) -> str:
    return ", ".join(heading.strip()[:80] for heading in headings[:most]) or "none"


def _hints(headings: list[str], absent: list[str]) -> str:
    def meant(word: str) -> list[str]:
        alike = get_close_matches(word, [name for name in absent if abs(len(name) - len(word)) <= 1], 1, 0.75)
        return [name for name in absent if word in OTHER_NAMES.get(name, ())] or alike

    return "".join(
        f" If {heading.strip()!r} is the {name}, add {flag(name, heading)}."
        for heading in headings
        for name in meant(keyword(heading))
    )
