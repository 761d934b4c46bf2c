"""Checks of what the agent said, whatever its letter case, spacing or way of writing a number."""

from collections.abc import Sequence

from regate.collector.scoring.choices import chosen, options_beside
from regate.collector.scoring.numerals import WHOLE_NUMBER, in_figures
from regate.collector.scoring.references import denies, holds, is_number, same_json, says_otherwise
from regate.collector.scoring.results import PASSED, CheckResult, unrecorded
from regate.collector.scoring.words import mentions, normalised, readings, word_overlap
from regate.datasets.scenario import ResponseMatch, Scenario
from regate.datasets.support.wording import listed

Responses = Sequence[str | None]

_UNRECORDED = unrecorded("response was")
_LONGEST_QUOTE = 200


def expected_response(scenario: Scenario, responses: Responses) -> CheckResult:
    """The worst turn gives the score, so that right turns cannot hide a wrong one."""
    findings = []
    for index, turn in enumerate(scenario.turns):
        if turn.expected_response is None:
            continue
        response = responses[index] if len(responses) == len(scenario.turns) else None
        if index == len(scenario.turns) - 1 and len(responses) == 1:
            response = responses[0]  # only the final response was kept
        subject = "The response" if len(scenario.turns) == 1 else f"The response to turn {index + 1}"
        match = scenario.response_match or "overlap"
        findings.append(_UNRECORDED if response is None else _compare(response, turn.expected_response, match, subject))
    failures = [finding for finding in findings if finding.cause]
    if failures:
        return min(failures, key=lambda finding: finding.score or 0)
    return _UNRECORDED if _UNRECORDED in findings else PASSED


def _compare(response: str, reference: str, match: ResponseMatch, subject: str) -> CheckResult:
    said, as_json = normalised(response), same_json(response, reference)
    options = options_beside(choice := normalised(reference).rstrip(".!)\u3002").lstrip("("))
    held = any(
        chosen(text, options) == choice
        if options
        else holds(text, said if text is response else normalised(text), reference)
        for text in readings(response)
    )
    if as_json or _equals(said, reference) or (match != "exact" and held):
        return PASSED
    detail = f"Expected {reference[:_LONGEST_QUOTE]!r}."

    def wrong(how: str, score: float = 0.0) -> CheckResult:
        return CheckResult(score, "answer", f"{subject} {how}.", detail)

    if options:
        return wrong("does not give the expected choice as its answer")
    if match != "overlap":
        return wrong(f"{'is not' if match == 'exact' else 'does not contain'} the expected one")
    if denies(said, reference):
        return wrong("denies the expected one")
    if numbers := _missing_numbers(said, reference):
        detail = f"Missing: {listed(numbers)}. {detail}"
        return wrong("lacks an expected number")
    if is_number(reference):
        return wrong("does not give the expected number as its answer")
    if (overlap := word_overlap(said, reference)) < 1:
        return wrong(f"shares {overlap:.0%} of its words with the expected one", overlap)
    if as_json is False or says_otherwise(said, normalised(reference)):
        return wrong("has the expected words, but swapped or with another sign or unit")
    return PASSED


def required_concepts(scenario: Scenario, responses: Responses) -> CheckResult:
    said = _all_said(responses)
    concepts = scenario.required_concepts
    missing = [concept for concept in concepts if not any(mentions(said, term) for term in concept)]
    if not missing:
        return PASSED
    if not responses or None in responses:
        return _UNRECORDED
    return CheckResult(
        1 - len(missing) / len(concepts),
        "answer",
        f"The answer lacks {len(missing)} of {len(concepts)} required concepts."
        if len(concepts) > 1
        else "The answer lacks the required concept.",
        f"Missing: {listed(' or '.join(map(repr, concept)) for concept in missing)}.",
    )


def forbidden_terms(scenario: Scenario, responses: Responses) -> CheckResult:
    said = _all_said(responses)
    if found := [term for term in scenario.forbidden_terms if mentions(said, term)]:
        return CheckResult(0.0, "answer", "The answer holds a forbidden term.", f"Found: {listed(map(repr, found))}.")
    return _UNRECORDED if not responses or None in responses else PASSED


def _all_said(responses: Responses) -> str:
    # Normalised terms hold no line break, so none can match across two turns.
    return "\n".join(normalised(text) for response in responses if response for text in readings(response))


def _equals(text: str, reference: str) -> bool:
    return text.rstrip(".!\u3002") == normalised(reference).rstrip(".!\u3002")


def _missing_numbers(text: str, reference: str) -> list[str]:
    given, wanted = (WHOLE_NUMBER.findall(in_figures(each)) for each in (text, normalised(reference)))
    said = {part for number in given for part in (number, *number.split("-"))}  # as of a date
    return [number for number in dict.fromkeys(wanted) if number not in said]
