"""Checks of what the agent said, whatever its letter case, spacing or way of writing a number."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from regate.collector.scoring.results import PASSED, CheckResult, unrecorded
from regate.datasets.scenario import ResponseMatch, Scenario
from regate.datasets.support.wording import listed

Responses = Sequence[str | None]

_UNRECORDED = unrecorded("response was")
_LONGEST_QUOTE = 200
_TYPOGRAPHY = str.maketrans(
    dict.fromkeys("\u2018\u2019\u02bc", "'")
    | dict.fromkeys("\u201c\u201d\u201e", '"')
    | dict.fromkeys("\u2010\u2013\u2014\u2212", "-")
    | dict.fromkeys("\u00ad\u200b\u2060\ufeff", "")
)
# Scripts from Latin to Armenian set words apart. In most later ones words run together, or take prefixes.
_LAST_SPACED = "\u058f"
_SPACED_LETTER = rf"[^\W\d_{chr(ord(_LAST_SPACED) + 1)}-\U0010ffff]"
_WORD = re.compile(rf"\d+(?:[.,]\d+)*|{_SPACED_LETTER}+|[^\W_]")
_NUMBER_GOES_ON = re.compile(r"\d|,\d|\.0*[1-9]")
_ENDS_IN_DECIMALS = re.compile(r"\d\.\d+$")
_DECIMALS_GO_ON = re.compile(r"0*[1-9]|\.\d")
_WITHIN_NUMBER = re.compile(r"(?<=\d)|(?<=\d[.,])")
_SHORTEST_STEM = 4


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
    if equals(said, reference) or (match != "exact" and contains(said, reference)):
        return PASSED
    detail = f"Expected {reference[:_LONGEST_QUOTE]!r}."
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


def normalised(text: str) -> str:
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY)
    return " ".join(text.replace("**", "").casefold().split()) or text.strip()


def mentions(text: str, term: str) -> bool:
    """Whether normalised text holds the term: "refund" is in "refunded", but "5" is not in "15" or "5.99"."""
    term = normalised(term)
    start = text.find(term) if term else -1
    while start >= 0:
        if _starts_cleanly(text, start) and _ends_cleanly(text, start + len(term), term):
            return True
        start = text.find(term, start + 1)
    return False


def _is_wordlike(character: str) -> bool:
    return character.isalnum() and character <= _LAST_SPACED


def _starts_cleanly(text: str, start: int) -> bool:
    if start == 0 or not _is_wordlike(text[start]):
        return True
    if text[start].isdigit():
        return not _WITHIN_NUMBER.match(text, start)
    return not _is_wordlike(text[start - 1])


def _ends_cleanly(text: str, end: int, term: str) -> bool:
    if term[-1].isdigit():
        return not (_DECIMALS_GO_ON if _ENDS_IN_DECIMALS.search(term) else _NUMBER_GOES_ON).match(text, end)
    if not _is_wordlike(term[-1]) or not _is_wordlike(text[end : end + 1]):
        return True
    return len(term) >= _SHORTEST_STEM and term[-_SHORTEST_STEM:].isalpha()


def equals(text: str, reference: str) -> bool:
    return text.rstrip(".!\u3002") == normalised(reference).rstrip(".!\u3002")


def contains(text: str, reference: str) -> bool:
    return mentions(text, reference.rstrip(".!\u3002 \n") or reference)


def missing_numbers(text: str, reference: str) -> list[str]:
    words = dict.fromkeys(_WORD.findall(normalised(reference)))
    return [word for word in words if word[0].isdigit() and not mentions(text, word)]


def word_overlap(text: str, reference: str) -> float:
    """The harmonic mean of the shares of each side's words that the other has (ROUGE-1 F1; Lin, 2004)."""
    said, wanted = Counter(_WORD.findall(text)), Counter(_WORD.findall(normalised(reference)))
    shared = (said & wanted).total()
    return 2 * shared / (said.total() + wanted.total()) if shared else 0.0
