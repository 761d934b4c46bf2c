"""`promptfoo eval -o results.json`, or `results.jsonl`, or the summary that its Node API gives."""

import re
from collections import defaultdict
from dataclasses import replace
from typing import Any

from regate.collector.importers.calls import as_cell
from regate.collector.importers.harnesses.cases import HarnessCase, Results, id_from
from regate.collector.importers.harnesses.promptfoo_grades import grades_of
from regate.collector.messages.bodies import messages_of_turn
from regate.collector.messages.record import read_messages
from regate.collector.traces.spans import Document, items, mapping

BY_POSITION = re.compile(r"Row #\d+")  # made up for the rows of a file of tests, and passed on when those are sorted


def recognises(document: Document) -> bool:
    is_summary = {"version", "stats"} <= set(document) and isinstance(document.get("results"), list)
    results = items(mapping(document.get("results")).get("results"))
    return "promptIdx" in document or is_summary or any({"prompt", "provider"} & set(mapping(r)) for r in results[:1])


def read(documents: list[Document]) -> Results:
    summaries = [{"results": [d]} if "promptIdx" in d else mapping(d["results"]) or d for d in documents]
    results = [result for summary in summaries for result in summary["results"]]
    results.sort(key=lambda result: (result.get("repeatIndex") or 0, result.get("testIdx") or 0))
    described = [mapping(r.get("testCase")).get("description") or r.get("description") for r in results]
    named = [None if BY_POSITION.fullmatch(str(description)) else description for description in described]
    cases = [
        replace(_case(result, name), position=own if own != name else None)
        for result, name, own in zip(
            results, _scenario_ids(results, named), _scenario_ids(results, described), strict=True
        )
    ]
    notices = []
    if cached := sum(bool(mapping(result.get("response")).get("cached")) for result in results):
        notices.append(
            f"{cached} of the responses came from promptfoo's cache, so the agent did not run. Use --no-cache."
        )
    counts = (mapping(s.get("stats")).get(key) or 0 for s in summaries for key in ("successes", "failures", "errors"))
    if (lacking := sum(counts) - len(results)) > 0:
        notices.append(f"The file lacks {lacking} of the results that its own stats count.")
    return Results(cases, lacking <= 0, notices=notices)


def _scenario_ids(results: list[Document], descriptions: list[str | None]) -> list[str]:
    """The test's description, with its variables, provider and prompt wherever those tell tests apart."""
    tests = list(zip(descriptions, map(_variables, results), strict=True))
    providers = [mapping(r.get("provider")).get("label") or mapping(r.get("provider")).get("id") for r in results]
    variables_of, prompts_of = defaultdict(set), defaultdict(set)
    for (description, variables), provider, result in zip(tests, providers, results, strict=True):
        variables_of[description].add(variables)
        prompts_of[provider].add(_prompt_key(result))
    names = []
    for (description, variables), provider, result in zip(tests, providers, results, strict=True):
        prompts = sorted(prompts_of[provider])
        parts = [
            variables if description and len(variables_of[description]) > 1 else None,
            provider if len(prompts_of) > 1 else None,
            f"prompt {prompts.index(_prompt_key(result)) + 1}" if len(prompts) > 1 else None,
        ]
        names.append(f"{description or variables}{''.join(f' [{part}]' for part in parts if part)}")
    return names


def _prompt_key(result: Document) -> tuple[int, str]:
    """Files of version 2 do not number their prompts, but give the template."""
    prompt = mapping(result.get("prompt"))
    template = "" if "promptIdx" in result else prompt.get("label") or prompt.get("display") or ""
    return result.get("promptIdx") or 0, str(template)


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
        grades_of(result, answered=output is not None and not response.get("error")),
        prompt=mapping(result.get("prompt")).get("raw"),
        response=content if isinstance(content, str) else output,
        tool_calls=_tool_calls(output, mapping(response.get("metadata"))),
        latency_ms=None if response.get("cached") or output is None else result.get("latencyMs"),
        input_tokens=usage.get("prompt"),
        output_tokens=usage.get("completion"),
        cost_usd=None if response.get("cached") else result.get("cost") or None,  # it writes 0 for an unknown price
    )


def _tool_calls(output: Any, metadata: Document) -> Any:
    """Providers give them in the output, as the output, or beside it."""
    lists = (mapping(output).get("tool_calls"), metadata.get("toolCalls"), metadata.get("tool_calls"))
    if (calls := next((calls for calls in lists if calls and isinstance(calls, list)), None)) is not None:
        return calls
    shown = read_messages(items(output) or messages_of_turn(output).messages)
    return as_cell(shown) if shown.calls or [] in lists else None
