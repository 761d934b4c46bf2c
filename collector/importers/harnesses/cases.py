"""What every harness's results come down to, and their way into rows."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any

from regate.collector.importers.columns import COLUMNS
from regate.collector.importers.rows import FileRows, as_text, text_table
from regate.collector.importers.statuses import ReportedStatus, told_by
from regate.collector.traces.spans import mapping
from regate.warehouse.records import ScoreStatus

LONGEST_ID = 60


@dataclass(frozen=True)
class Grade:
    """One evaluator's word on a case. Without an evaluator, it stands for all of its scenario's."""

    evaluator: str | None
    score: Any = None  # a number, "pass" or "fail"
    reason: Any = None
    status: ScoreStatus | None = None
    error: str | None = None
    judge: str | None = None
    judge_tokens: int | None = None
    passed: bool | None = None
    outage: bool | None = None  # by default, as its error tells
    weight: float = 1  # among those of its name
    unbounded: bool = False  # it may be a count or the like


@dataclass
class HarnessCase:
    """One trial. What it leaves None is not recorded."""

    scenario_id: str
    grades: list[Grade]
    trial: int | None = None  # by default, the scenario's next
    prompt: Any = None
    response: Any = None
    tool_calls: Any = None
    tags: Any = None
    latency_ms: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    position: str | None = None  # the harness's own id, where that only counts the rows


@dataclass(frozen=True)
class Results:
    cases: list[HarnessCase]
    complete: bool = True
    lower_is_better: frozenset[str] = frozenset()
    notices: list[str] = field(default_factory=list)


def crashed(error: str, evaluators: Iterable[str] = ()) -> list[Grade]:
    """An error while the agent ran is its failure, unless a service was throttled, down or not open to it."""
    status: ScoreStatus = (
        "unscored" if told_by(error) in (ReportedStatus.OUTAGE, ReportedStatus.LOSS) else "agent_failed"
    )
    return [Grade(name, status=status, error=error) for name in dict.fromkeys(evaluators) or [None]]


def unscored(error: str, evaluator: str | None = None) -> Grade:
    return Grade(evaluator, status="unscored", error=error)


def failed(reason: str, evaluator: str | None = None) -> Grade:
    """For what a harness calls a failure without giving it a score."""
    return Grade(evaluator, reason=reason, passed=False)


def verdict(passed: Any) -> str | None:
    return None if passed is None else "pass" if passed else "fail"


def unless_failed(score: Any, passed: Any) -> Any:
    """Full marks do not count where the harness says that the case failed."""
    return "fail" if score == 1 and passed is False else score


def combined(grades: Iterable[Grade]) -> list[Grade]:
    """Grades under one name as one: their weighted mean with every reason, or the first that has no score."""
    by_name: dict[str | None, list[Grade]] = {}
    for grade in grades:
        by_name.setdefault(grade.evaluator, []).append(grade)
    return [same[0] if len(same) == 1 else _mean(same) for same in by_name.values()]


def _mean(grades: list[Grade]) -> Grade:
    grades = [grade for grade in grades if grade.weight] or [replace(grade, weight=1) for grade in grades]
    if missing := [grade for grade in grades if grade.error or grade.score is None]:
        # An outage of one does not make up for another's failure or loss.
        worst = min(
            missing, key=lambda grade: (grade.passed is not False, told_by(grade.error) == ReportedStatus.OUTAGE)
        )
        has_failed = any(grade.score in (0, "fail") for grade in grades)
        return replace(worst, outage=False) if has_failed else worst
    scores = [{"pass": 1, "fail": 0}.get(grade.score, grade.score) for grade in grades]
    return Grade(
        grades[0].evaluator,
        fmean(scores, [grade.weight for grade in grades]),
        "\n".join(dict.fromkeys(str(grade.reason) for grade in grades if grade.reason)) or None,
        judge=grades[0].judge,
        judge_tokens=sum(grade.judge_tokens or 0 for grade in grades) or None,
    )


def id_from(inputs: Any) -> str:
    """An id for a case without a name, which stays the same when cases are added or moved."""
    values = sorted(mapping(inputs).items())
    text = ", ".join(f"{key}={as_text(value)}" for key, value in values) if values else as_text(inputs) or "unnamed"
    text = re.sub(r"\s+", " ", text).strip()
    if len(text) <= LONGEST_ID:
        return text
    whole_words = text[: LONGEST_ID - 8].rpartition(" ")[0]  # half a secret could not be redacted
    return f"{whole_words} {hashlib.sha256(text.encode(errors='replace')).hexdigest()[:8]}".strip()


def milliseconds(seconds: float | None) -> float | None:
    return None if seconds is None else float(seconds) * 1000


def result_rows(file: str, source: str, results: Results) -> FileRows:
    counts: Counter[str] = Counter()
    records: list[dict[str, Any]] = []
    for case in results.cases:
        trial = counts[case.scenario_id] if case.trial is None else case.trial
        counts[case.scenario_id] += 1
        grades = case.grades or [unscored("The file holds no score for this trial.")]
        records += [vars(case) | vars(grade) | {"trial": trial} for grade in grades]
    names = [
        name for name in COLUMNS if name in ("scenario_id", "score") or any(r.get(name) is not None for r in records)
    ]
    return FileRows(
        file,
        source,
        text_table(records, names),
        lambda row: f"case {records[row]['scenario_id']!r}",
        complete=results.complete,
        lower_is_better=results.lower_is_better,
        unbounded=frozenset(record["evaluator"] for record in records if record["unbounded"]),
        positions={case.scenario_id: case.position for case in results.cases if case.position},
        notices=results.notices,
    )
