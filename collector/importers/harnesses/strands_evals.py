"""A report of strands-evals, as `to_file` writes it: parallel lists with an entry for each case and evaluator."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain, repeat
from typing import Any

from regate.collector.importers.harnesses.cases import (
    Grade,
    HarnessCase,
    Results,
    crashed,
    id_from,
    unless_failed,
    unscored,
)
from regate.collector.importers.layout import DEFAULT_EVALUATOR
from regate.collector.traces.spans import Document, items, mapping

# It scores both as 0, and only the reason tells them from a wrong answer.
TASK_FAILED = "An error occurred: "
EVALUATOR_FAILED = "Evaluator error: "


def recognises(document: Document) -> bool:
    return {"scores", "cases", "test_passes"} <= set(document)


def read(documents: list[Document]) -> Results:
    entries = [entry for number, report in enumerate(documents, 1) for entry in _entries(report, number)]
    seen: Counter[tuple[str, str | None]] = Counter()
    cases = []
    for (case, grade), scenario_id in zip(entries, _scenario_ids([case for case, _ in entries]), strict=True):
        trial, calls = seen[scenario_id, grade.evaluator], _tool_calls(case.get("actual_trajectory"))
        seen[scenario_id, grade.evaluator] += 1
        cases.append(HarnessCase(scenario_id, [grade], trial, case.get("input"), case.get("actual_output"), calls))
    return Results(cases)


def _entries(report: Document, number: int) -> Iterator[tuple[Document, Grade]]:
    """Early versions give a list with a report for each evaluator, and do not name them."""
    if len(report["scores"]) != len(report["cases"]):
        raise ValueError("its lists of cases and of scores differ in length")
    evaluator = report.get("evaluator_name") or DEFAULT_EVALUATOR + (f" {number}" if number > 1 else "")
    keys = ("reasons", "detailed_results", "test_passes")
    reasons, details, passes = (chain(items(report.get(key)), repeat(None)) for key in keys)
    for case, score in zip(report["cases"], report["scores"], strict=True):
        counted = unless_failed(score, next(passes))
        yield case, _grade(case.get("evaluator") or evaluator, counted, next(reasons), next(details))


def _scenario_ids(cases: list[Document]) -> list[str]:
    """It has no repeats, so people copy a case: refund#1 and refund#2 are trials of `refund` if their input is one."""
    names = [case.get("name") or id_from(case.get("input")) for case in cases]
    stems = [re.sub(r"(?<=\S)#\d+$", "", name) for name in names]
    inputs = defaultdict(set)
    for stem, case in zip(stems, cases, strict=True):
        inputs[stem].add(repr(case.get("input")))
    return [stem if len(inputs[stem]) == 1 else name for stem, name in zip(stems, names, strict=True)]


def _grade(evaluator: str, score: Any, reason: Any, details: list[Document] | None) -> Grade:
    if not details and str(reason).startswith(TASK_FAILED):
        return crashed(str(reason).removeprefix(TASK_FAILED) or TASK_FAILED, [evaluator])[0]
    if not details and str(reason).startswith(EVALUATOR_FAILED):
        return unscored(str(reason), evaluator)
    if details and all(detail.get("label") == "not_applicable" for detail in details):
        declined = all(detail.get("test_pass") for detail in details)  # otherwise it lacked what it needs to judge
        return Grade(evaluator, status="not_applicable" if declined else "unscored", reason=reason)
    return Grade(evaluator, score, reason)


def _tool_calls(trajectory: Any) -> list[Any] | None:
    """A trajectory is a list of names or calls, or a session of traces."""
    if isinstance(trajectory, list):
        is_calls = all(isinstance(call, str) or "name" in mapping(call) for call in trajectory)
        return trajectory if is_calls else None
    if "traces" not in mapping(trajectory):
        return None
    return [
        {**span["tool_call"], "result": result.get("content"), "error": result.get("error"), "turn": turn}
        for turn, trace in enumerate(trajectory["traces"])
        for span in sorted(trace["spans"], key=lambda span: str(mapping(span.get("span_info")).get("start_time")))
        if span.get("tool_call") and (result := mapping(span.get("tool_result"))) is not None
    ]
