"""`promptfoo eval -o results.json`, or `results.jsonl`."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from regate.collector.importers.calls import as_cell
from regate.collector.importers.harnesses.cases import (
    Grade,
    HarnessCase,
    Results,
    combined,
    crashed,
    failed,
    id_from,
    unscored,
    verdict,
)
from regate.collector.messages.bodies import messages_of_turn
from regate.collector.messages.record import read_messages
from regate.collector.traces.spans import Document, items, mapping

AN_ASSERTION, AN_ERROR = 1, 2  # of `failureReason`; both fill `error`
NEGATED_SCRIPTS = ("not-javascript", "not-python", "not-ruby")
GRADER_FAILED = re.compile(
    r"API (call )?error|API key is not set|Could not (extract|parse) JSON|No output$|Rate limit exceeded"
    r"|Custom function threw error|(Python|Ruby) code execution failed|Webhook error"
)
# A script that threw because of what the agent answered.
BAD_OUTPUT = re.compile(
    r"(?:Custom function threw error|(?:Python|Ruby) code execution failed).*?"
    r"(?:not valid JSON|in JSON at position|end of JSON input|JSONDecodeError|JSON::ParserError|AssertionError)",
    re.DOTALL,
)


def recognises(document: Document) -> bool:
    return "promptIdx" in document or isinstance(mapping(document.get("results")).get("results"), list)


def read(documents: list[Document]) -> Results:
    results = [r for d in documents for r in ([d] if "promptIdx" in d else d["results"]["results"])]
    results.sort(key=lambda result: (result.get("repeatIndex") or 0, result.get("testIdx") or 0))
    cases = [_case(result, name) for result, name in zip(results, _scenario_ids(results), strict=True)]
    notices = []
    if cached := sum(bool(mapping(result.get("response")).get("cached")) for result in results):
        notices.append(
            f"{cached} of the responses came from promptfoo's cache, so the agent did not run. Use --no-cache."
        )
    return Results(cases, notices=notices)


def _scenario_ids(results: list[Document]) -> list[str]:
    """The test's description, with its variables, provider and prompt wherever those tell tests apart."""
    tests = [(mapping(r.get("testCase")).get("description") or r.get("description"), _variables(r)) for r in results]
    providers = [mapping(r.get("provider")).get("label") or mapping(r.get("provider")).get("id") for r in results]
    variables_of, prompts_of = defaultdict(set), defaultdict(set)
    for (description, variables), provider, result in zip(tests, providers, results, strict=True):
        variables_of[description].add(variables)
        prompts_of[provider].add(result.get("promptIdx") or 0)
    names = []
    for (description, variables), provider, result in zip(tests, providers, results, strict=True):
        prompts = sorted(prompts_of[provider])
        parts = [
            variables if description and len(variables_of[description]) > 1 else None,
            provider if len(prompts_of) > 1 else None,
            f"prompt {prompts.index(result.get('promptIdx') or 0) + 1}" if len(prompts) > 1 else None,
        ]
        names.append(f"{description or variables}{''.join(f' [{part}]' for part in parts if part)}")
    return names


def _variables(result: Document) -> str:
    variables = mapping(mapping(result.get("testCase")).get("vars") or result.get("vars"))
    # promptfoo adds some of its own, which differ between repeats.
    return id_from(
        {name: value for name, value in variables.items() if name[:1] != "_" and name != "sessionId"} or None
    )


def _case(result: Document, scenario_id: str) -> HarnessCase:
    response = mapping(result.get("response"))
    output, usage = response.get("output"), mapping(response.get("tokenUsage"))
    content = mapping(output).get("content")
    return HarnessCase(
        scenario_id,
        _grades(result, answered=output is not None and not response.get("error")),
        prompt=mapping(result.get("prompt")).get("raw"),
        response=content if isinstance(content, str) else output,
        tool_calls=_tool_calls(output, mapping(response.get("metadata"))),
        latency_ms=None if response.get("cached") or output is None else result.get("latencyMs"),
        input_tokens=usage.get("prompt"),
        output_tokens=usage.get("completion"),
        cost_usd=None if response.get("cached") else result.get("cost") or None,  # it writes 0 for an unknown price
    )


def _grades(result: Document, answered: bool) -> list[Grade]:
    grading, error = mapping(result.get("gradingResult")), str(result.get("error") or "promptfoo reported an error.")
    if result.get("failureReason") == AN_ERROR or (
        not grading and (result.get("error") or result.get("success") is False)
    ):
        asserted = items(mapping(result.get("testCase")).get("assert"))
        names = [_name(each) for outer in asserted for each in outer.get("assert") or [outer]]
        if answered and result.get("failureReason") == AN_ASSERTION:
            return [failed(error, name) for name in dict.fromkeys(names) or [None]]
        return [unscored(error, name) for name in dict.fromkeys(names) or [None]] if answered else crashed(error, names)
    parts = list(_assertions(items(grading.get("componentResults"))))
    if grading.get("pass") and not parts and not grading.get("assertion"):
        return [Grade(None, status="not_applicable", reason="The test has no assertions.")]
    return combined(map(_grade, parts or [grading] * bool(grading)))


def _assertions(components: list[Document]) -> Iterator[Document]:
    """Each component is followed by its own parts. A set's parts are assertions, and any other's only its details."""
    position = 0
    while position < len(components):
        component, kind = components[position], mapping(components[position].get("assertion")).get("type")
        inner = items(component.get("componentResults"))
        is_set = kind == "assert-set" or (inner and not kind)
        yield from _assertions(inner) if is_set else [component]
        position += 1 + len(inner)


def _name(assertion: Document) -> str:
    return str(assertion.get("metric") or assertion.get("type") or "custom")


def _grade(part: Document) -> Grade:
    assertion = mapping(part.get("assertion"))
    name, score, reason = _name(assertion), part.get("score"), str(part.get("reason") or "")
    if not part.get("pass") and BAD_OUTPUT.match(reason):
        return Grade(name, "fail", reason)
    if mapping(part.get("metadata")).get("graderError") or (not score and GRADER_FAILED.match(reason)):
        return unscored(reason or "The grader failed.", name)
    # A negated script keeps the score that the script gave, so there low is good.
    if score is None or (score == 1 and part.get("pass") is False) or assertion.get("type") in NEGATED_SCRIPTS:
        score = verdict(part.get("pass"))
    return Grade(name, score, reason or None, judge_tokens=mapping(part.get("tokensUsed")).get("total") or None)


def _tool_calls(output: Any, metadata: Document) -> Any:
    """Providers give them in the output, as the output, or beside it."""
    lists = (mapping(output).get("tool_calls"), metadata.get("toolCalls"), metadata.get("tool_calls"))
    if (calls := next((calls for calls in lists if calls and isinstance(calls, list)), None)) is not None:
        return calls
    shown = read_messages(items(output) or messages_of_turn(output).messages)
    return as_cell(shown) if shown.calls or [] in lists else None
