"""DeepEval's test runs, from its results folder or from `.deepeval/.latest_test_run.json`."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from regate.collector.importers.harnesses.cases import (
    Grade,
    HarnessCase,
    Results,
    combined,
    id_from,
    milliseconds,
    unless_failed,
    unscored,
    verdict,
)
from regate.collector.messages.parts import read_call
from regate.collector.messages.record import merged, tool_call
from regate.collector.traces.spans import Document, items, mapping

REPEATED = re.compile(r"(?P<test>[^\[]+)\[(?:(?P<parameters>.*)-)?(?P<repeat>[1-9]\d{0,2})-(?P<of>[1-9]\d{0,2})\]")
PARAMETRISED = re.compile(r"test[^\[]*\[(?P<parameters>.+)\]")
# Names that DeepEval and pytest make of a case's position, which pass to another case when one is added.
BY_POSITION = re.compile(r"(?:conversational_)?test_case_\d+|(?P<test>test[^\[]*)\[(?:\w*case|golden)\d+\]")
SPAN_LISTS = ("baseSpans", "agentSpans", "llmSpans", "retrieverSpans", "toolSpans")


def recognises(document: Document) -> bool:
    return bool({"testCases", "conversationalTestCases"} & set(mapping(document.get("testRunData") or document)))


def read(documents: list[Document]) -> Results:
    runs = [document.get("testRunData") or document for document in documents]
    tests = [test for run in runs for key in ("testCases", "conversationalTestCases") for test in items(run.get(key))]
    names, repeats = _without_repeats([str(test["name"]) for test in tests])
    names = _with_inputs(names, [id_from(test.get("scenario") or _prompt(test)) for test in tests])
    short = _short_names(names)
    shown = {(metric["name"], _good_end(metric)) for test in tests for metric in _metrics(test)}
    low = frozenset(name for name, end in shown if end == "low" and (name, "high") not in shown)
    cases = [_case(test, short[name], low) for test, name in zip(tests, names, strict=True)]
    # A test that raised before it was measured is left out of the file.
    found = Counter(case.scenario_id for case in cases)
    left_out = unscored("DeepEval left this repeat out, as it does when a test raises an error.")
    cases += [HarnessCase(name, [left_out]) for name, count in found.items() for _ in range(repeats - count)]
    return Results(cases, lower_is_better=low)


def _without_repeats(names: list[str]) -> tuple[list[str], int]:
    """`deepeval test run -r 2` turns test_agent[refund] into test_agent[refund-1-2] and test_agent[refund-2-2]."""
    found = [
        match for name in names if (match := REPEATED.fullmatch(name)) and int(match["repeat"]) <= int(match["of"])
    ]
    if len(found) != len(names) or len({match["of"] for match in found}) != 1:
        return names, 1
    return [m["test"] + (f"[{m['parameters']}]" if m["parameters"] else "") for m in found], int(found[0]["of"])


def _with_inputs(names: list[str], inputs: list[str]) -> list[str]:
    """A case goes by its input where its name is only its position, or that of a test function with several cases."""
    inputs_of = Counter(name for name, _ in set(zip(names, inputs, strict=True)))

    def named(name: str, text: str) -> str:
        if found := BY_POSITION.fullmatch(name):
            return f"{found['test']}[{text}]" if found["test"] else text
        return f"{name}[{text}]" if name.startswith("test") and "[" not in name and inputs_of[name] > 1 else name

    return list(map(named, names, inputs))


def _short_names(names: list[str]) -> dict[str, str]:
    """test_agent[refund] is the scenario `refund`, unless another test has that parameter too."""
    owners = defaultdict(set)
    for name in names:
        owners[found["parameters"] if (found := PARAMETRISED.fullmatch(name)) else name].add(name)
    return {name: short if len(sharing) == 1 else name for short, sharing in owners.items() for name in sharing}


def _prompt(test: Document) -> Any:
    return test.get("input") or next((t["content"] for t in items(test.get("turns")) if t["role"] == "user"), None)


def _metrics(test: Document) -> Iterator[Document]:
    """Those of the case, and those of its trace and components, which the case does not repeat."""
    own, trace = items(test.get("metricsData")), mapping(test.get("trace"))
    yield from own
    yield from items(test.get("classifications"))
    if expectations := test.get("expectationsData"):
        yield {"name": "Expectations", "score": None, **expectations}
    names = {metric["name"] for metric in own}
    yield from (metric for metric in items(trace.get("metricsData")) if metric["name"] not in names)
    for span in (span for key in SPAN_LISTS for span in items(trace.get(key))):
        yield from ({**metric, "name": f"{span['name']}/{metric['name']}"} for metric in items(span.get("metricsData")))


def _tool_calls(test: Document) -> Any:
    turns = enumerate(items(test.get("turns")))
    if called := [(number, turn["toolsCalled"]) for number, turn in turns if turn.get("toolsCalled") is not None]:
        return [{**call, "turn": number // 2} for number, calls in called for call in calls]
    spans = sorted(items(mapping(test.get("trace")).get("toolSpans")), key=lambda span: span.get("startTime", ""))
    if not (declared := test.get("toolsCalled")):
        return spans or declared
    accounts = ([tool_call(read_call(call)) for call in account] for account in (declared, spans))
    return [vars(call) for call in merged(*accounts)] if spans else declared


def _case(test: Document, scenario_id: str, low: frozenset[str]) -> HarnessCase:
    turns = items(test.get("turns"))
    return HarnessCase(
        scenario_id,
        combined(_grade(metric, metric["name"] in low) for metric in _metrics(test)),
        prompt=_prompt(test),
        response=test.get("actualOutput") or next((t["content"] for t in turns[::-1] if t["role"] != "user"), None),
        tool_calls=_tool_calls(test),
        tags=test.get("tags"),
        latency_ms=milliseconds(test.get("completionTime")),
        input_tokens=test.get("inputTokenCount"),
        output_tokens=test.get("outputTokenCount"),
        cost_usd=test.get("tokenCost"),
    )


def _grade(metric: Document, low_is_good: bool) -> Grade:
    if metric.get("error"):
        return unscored(str(metric["error"]), metric["name"])
    is_classification = "threshold" not in metric and "score" not in metric
    if is_classification and metric.get("success") is None:
        return Grade(metric["name"], status="not_applicable", reason="No label was expected.")
    if metric.get("score") is None and metric.get("success") is False:
        return Grade(metric["name"], "fail", metric.get("reason"))
    score = metric.get("score") if low_is_good else unless_failed(metric.get("score"), metric.get("success"))
    return Grade(
        metric["name"],
        verdict(metric.get("success")) if is_classification or metric.get("strictMode") else score,
        metric.get("reason"),
        judge=metric.get("evaluationModel"),
        judge_tokens=(metric.get("inputTokenCount") or 0) + (metric.get("outputTokenCount") or 0) or None,
    )


def _good_end(metric: Document) -> str | None:
    """Toxicity, bias and others passed below their threshold until DeepEval turned them round. The file shows which."""
    score, threshold, success = metric.get("score"), metric.get("threshold"), metric.get("success")
    if metric.get("error") or score is None or threshold is None or success is None or score == threshold:
        return None
    return "low" if success == (score < threshold) else "high"
