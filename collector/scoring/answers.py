"""Checks of what the agent said, whatever its letter case, spacing or way of writing a number."""

import re
from collections.abc import Sequence

from regate.collector.scoring.numerals import NUMBER
from regate.collector.scoring.results import PASSED, CheckResult, unrecorded
from regate.collector.scoring.words import mentions, normalised, word_overlap
from regate.datasets.scenario import ResponseMatch, Scenario
from regate.datasets.support.wording import listed

Responses = Sequence[str | None]

_UNRECORDED = unrecorded("response was")
_LONGEST_QUOTE = 200
# Such a reference turns up in most sentences, so it counts only where it stands as the answer.
_CHOICE = re.compile(
    r"[a-z]|yes|no|true|false|none|ja|nein|oui|non|s[i\u00ed]|sim|n\u00e3o|\u0434\u0430|\u043d\u0435\u0442"
)
_AS_THE_ANSWER = (
    r"""(?:^|\banswer(?: is|:)+ (?:option |choice )?|^(?:option|choice|it is|it's) )"""
    r"""[("'\[]?{0}(?:$|[^\w\s'-]| -| because\b)"""
    r"""|(?:[.!?:] |\bis |\bsay |\bchoose )[("'\[]?{0}[)"'\].!]*$"""
)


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
    choice = _CHOICE.fullmatch(normalised(reference).rstrip(".!)"))
    holds = re.search(_AS_THE_ANSWER.format(choice[0]), said) if choice else contains(said, reference)
    if equals(said, reference) or (match != "exact" and holds):
        return PASSED
    detail = f"Expected {reference[:_LONGEST_QUOTE]!r}."
    if choice:
        return CheckResult(0.0, "answer", f"{subject} does not give the expected choice as its answer.", detail)
    if match != "overlap":
        verb = "is not" if match == "exact" else "does not contain"
        return CheckResult(0.0, "answer", f"{subject} {verb} the expected one.", detail)
    if numbers := missing_numbers(said, reference):
        return CheckResult(
            0.0, "answer", f"{subject} lacks an expected number.", f"Missing: {listed(numbers)}. {detail}"
        )
    overlap = word_overlap(said, reference)
    if overlap == 1:
        return PASSED
    return CheckResult(overlap, "answer", f"{subject} shares {overlap:.0%} of its words with the expected one.", detail)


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


def equals(text: str, reference: str) -> bool:
    return text.rstrip(".!\u3002") == normalised(reference).rstrip(".!\u3002")


def contains(text: str, reference: str) -> bool:
    return mentions(text, reference.rstrip(".!\u3002 \n") or reference)


def missing_numbers(text: str, reference: str) -> list[str]:
    said = set(NUMBER.findall(text))
    return [number for number in dict.fromkeys(NUMBER.findall(normalised(reference))) if number not in said]
