"""A report of pydantic-evals, as `EvaluationReportAdapter.dump_json` writes it."""

import re
from collections import defaultdict

from regate.collector.importers.harnesses.cases import (
    Grade,
    HarnessCase,
    Results,
    crashed,
    id_from,
    milliseconds,
    unscored,
)
from regate.collector.traces.spans import Document, items, mapping

BY_POSITION = re.compile(r"Case \d+")  # made up for a case without a name, and passed on when another is added


def recognises(document: Document) -> bool:
    cases = document.get("cases")
    return isinstance(cases, list) and ("failures" in document or any("task_duration" in mapping(c) for c in cases))


def read(documents: list[Document]) -> Results:
    cases = [case for report in documents for case in (*report["cases"], *items(report.get("failures")))]
    names_of: dict[str, dict[str, None]] = defaultdict(dict)  # the results that each evaluator is seen to give
    for case in cases:
        for name, result in {**mapping(case.get("scores")), **mapping(case.get("assertions"))}.items():
            if result.get("source"):
                names_of[repr(result["source"])][name] = None
    return Results([_case(case, names_of) for case in sorted(cases, key=_repeat)])


def _repeat(case: Document) -> int:
    found = re.search(r"\[(\d+)/\d+\]$", case.get("name") or "")
    return int(found[1]) if found else 0


def _case(case: Document, names_of: dict[str, dict[str, None]]) -> HarnessCase:
    metrics, name = mapping(case.get("metrics")), case.get("source_case_name") or case.get("name")
    return HarnessCase(
        name if name and not BY_POSITION.fullmatch(name) else id_from(case.get("inputs")),
        crashed(str(case["error_message"])) if "error_message" in case else _grades(case, names_of),
        prompt=case.get("inputs"),
        response=case.get("output"),
        tool_calls=calls if isinstance(calls := mapping(case.get("attributes")).get("tool_calls"), list) else None,
        latency_ms=milliseconds(case.get("task_duration")),
        input_tokens=metrics.get("input_tokens"),
        output_tokens=metrics.get("output_tokens"),
        cost_usd=metrics.get("cost"),
    )


def _grades(case: Document, names_of: dict[str, dict[str, None]]) -> list[Grade]:
    grades = {}
    for failure in items(case.get("evaluator_failures")):
        for name in names_of.get(repr(failure.get("source"))) or [failure["name"]]:
            grades[name] = unscored(str(failure["error_message"]), name)
    for name, result in mapping(case.get("scores")).items():
        grades.setdefault(name, Grade(name, result["value"], result.get("reason")))
    for name, result in mapping(case.get("assertions")).items():
        grades.setdefault(name, Grade(name, "pass" if result["value"] else "fail", result.get("reason")))
    return list(grades.values())
