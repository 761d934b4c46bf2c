"""Checks of what the agent said, whatever its letter case, spacing or way of writing a number."""

import re
from collections.abc import Sequence
from itertools import pairwise

from regate.collector.scoring.choices import chosen, options_beside
from regate.collector.scoring.numerals import NUMBER, WHOLE_NUMBER
from regate.collector.scoring.results import PASSED, CheckResult, unrecorded
from regate.collector.scoring.words import mentions, normalised, word_overlap
from regate.datasets.scenario import ResponseMatch, Scenario
from regate.datasets.support.wording import listed

Responses = Sequence[str | None]

_UNRECORDED = unrecorded("response was")
_LONGEST_QUOTE = 200
_CURRENCY = re.compile("[$\u00a2-\u00a5\u20a0-\u20bf]")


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
        findings.append(_compare(response, turn.expected_response, scenario.response_match or "overlap", subject))
    failures = [finding for finding in findings if finding.cause]
    if failures:
        return min(failures, key=lambda finding: finding.score or 0)
    return _UNRECORDED if _UNRECORDED in findings else PASSED


def _compare(response: str | None, reference: str, match: ResponseMatch, subject: str) -> CheckResult:
    if response is None:
        return _UNRECORDED
    said = normalised(response)
    options = options_beside(choice := normalised(reference).rstrip(".!)\u3002"))
    holds = chosen(said, options) == choice if options else _holds(response, said, reference)
    if _equals(said, reference) or (match != "exact" and holds):
        return PASSED
    detail = f"Expected {reference[:_LONGEST_QUOTE]!r}."
    if options:
        return CheckResult(0.0, "answer", f"{subject} does not give the expected choice as its answer.", detail)
    if match != "overlap":
        verb = "is not" if match == "exact" else "does not contain"
        return CheckResult(0.0, "answer", f"{subject} {verb} the expected one.", detail)
    if numbers := _missing_numbers(said, reference):
        return CheckResult(
            0.0, "answer", f"{subject} lacks an expected number.", f"Missing: {listed(numbers)}. {detail}"
        )
    overlap = word_overlap(said, reference)
    if overlap == 1 and _other_amounts(said, normalised(reference)):
        return CheckResult(0.0, "answer", f"{subject} has swapped numbers or another currency.", detail)
    if overlap == 1:
        return PASSED
    return CheckResult(overlap, "answer", f"{subject} shares {overlap:.0%} of its words with the expected one.", detail)


def _holds(response: str, said: str, reference: str) -> bool:
    """A name takes no ending, since Nigeria is not Niger, and US is not in "contact us"."""
    if not mentions(said, bare := reference.rstrip(".!\u3002 \n") or reference):
        return False
    if re.fullmatch("[A-Z]{2}", bare):
        return bare in response
    return not re.fullmatch("[A-Z][a-z]+", bare) or bool(re.search(rf"{bare.lower()}s?(?![a-z])", said))


def _other_amounts(said: str, reference: str) -> bool:
    """Whether the same words name another currency, or have swapped numbers, as in "from 10 to 5"."""
    currencies = [set(_CURRENCY.findall(text)) for text in (said, reference)]
    if all(currencies) and currencies[0] != currencies[1]:
        return True
    if NUMBER.findall(said) == NUMBER.findall(reference):
        return False
    ours, theirs = (set(pairwise(re.findall(rf"{NUMBER.pattern}|\w+", text))) for text in (said, reference))
    return not all(any(number in pair for pair in ours & theirs) for number in NUMBER.findall(reference))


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
    return "\n".join(normalised(response) for response in responses if response)


def _equals(text: str, reference: str) -> bool:
    return text.rstrip(".!\u3002") == normalised(reference).rstrip(".!\u3002")


def _missing_numbers(text: str, reference: str) -> list[str]:
    said = {part for number in WHOLE_NUMBER.findall(text) for part in (number, *number.split("-"))}  # as of a date
    return [number for number in dict.fromkeys(WHOLE_NUMBER.findall(normalised(reference))) if number not in said]
