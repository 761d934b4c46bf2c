"""What promptfoo's assertions and errors come to, by its own arithmetic."""

import re
from collections.abc import Iterator
from dataclasses import replace

from regate.collector.failures import AgentFailedError, InfrastructureError, ProviderError
from regate.collector.importers.harnesses.cases import Grade, combined, crashed, failed, unscored, verdict
from regate.collector.traces.spans import Document, items, mapping

AN_ASSERTION, AN_ERROR = 1, 2  # of `failureReason`; both fill `error`
SET = "assert-set"
NEGATED_SCRIPTS = ("not-javascript", "not-python", "not-ruby")
GRADER_FAILED = re.compile(
    r"API (call |response )?error|API key is not set|Could not (extract|parse) JSON|No output$"
    r"|Rate ?limit(?: exceeded|ed:|Exhausted)"
    r"|Custom function threw error|(Python|Ruby) code execution failed|Webhook error|Bedrock .*error",
    re.IGNORECASE,
)
# A script that threw because of what the agent answered.
BAD_OUTPUT = re.compile(
    r"(?:Custom function threw error|(?:Python|Ruby) code execution failed).*?"
    r"(?:not valid JSON|in JSON at position|end of JSON input|JSONDecodeError|JSON::ParserError|AssertionError)",
    re.DOTALL,
)
OWN_PROVIDER = re.compile(r"(?:https?|wss?|websocket|file|exec|python|golang|ruby|webhook|custom|mcp|browser|echo)\b")
STATUS = re.compile(r'(?:^API (?:response )?error: |, status |"error":\s*\{\s*"code":\s*|^Error )([45]\d\d)\b')
NO_CONNECTION = re.compile(r"API call error: .*(?:fetch failed|Connection error|timed out|ECONN|ENOTFOUND)")


def grades_of(result: Document, answered: bool) -> list[Grade]:
    grading, error = mapping(result.get("gradingResult")), str(result.get("error") or "promptfoo reported an error.")
    test = mapping(result.get("testCase"))
    variables = mapping(test.get("vars") or result.get("vars"))
    if result.get("failureReason") == AN_ERROR or (
        not grading and (result.get("error") or result.get("success") is False)
    ):
        names = list(_planned(items(test.get("assert")), variables))
        if not answered:
            return _unanswered(result, error, names)
        grade = failed if result.get("failureReason") == AN_ASSERTION else unscored
        return [grade(error, name) for name in dict.fromkeys(names) or [None]]
    parts = items(grading.get("componentResults"))
    if grading.get("pass") and not parts and not grading.get("assertion") and not named_scores(result):
        return [Grade(None, status="not_applicable", reason="The test has no assertions.")]
    grades = combined(_graded(parts or [grading] * bool(grading), variables))
    if result.get("success") is False and all(grade.score in (1, "pass") for grade in grades):  # as a hook may decide
        grades = [replace(grade, score="fail", reason=grading.get("reason")) for grade in grades]
    # Scripts may name scores of their own, and a metric's name may be any template.
    known = {grade.evaluator for grade in grades}
    others = {name: score for name, score in named_scores(result).items() if name not in known}
    templated = [grade for grade in grades if "{" in str(grade.evaluator)]
    if len(templated) == len(others) == 1:
        return [replace(grade, evaluator=next(iter(others))) if grade in templated else grade for grade in grades]
    if test.get("assertScoringFunction") and not any(grade.error for grade in grades):
        others.setdefault("score", grading.get("score"))
    return grades + [Grade(name, score, unbounded=True) for name, score in others.items()]


def named_scores(result: Document) -> Document:
    return mapping(result.get("namedScores") or mapping(result.get("gradingResult")).get("namedScores"))


def _unanswered(result: Document, error: str, names: list[str]) -> list[Grade]:
    """Each of promptfoo's providers words a model's error in its own way. A user's own provider is the agent."""
    provider, status = str(mapping(result.get("provider")).get("id")), STATUS.search(error)
    if ":" not in provider or OWN_PROVIDER.match(provider) or not (status or NO_CONNECTION.match(error)):
        return crashed(error, names)
    said = ProviderError(status and int(status[1]), tuple(re.findall(r"\w+_\w+", error)), error)
    if said.kind is AgentFailedError and not said.refuses_credentials:
        return [Grade(name, status="agent_failed", error=error) for name in dict.fromkeys(names) or [None]]
    return [
        replace(unscored(error, name), outage=said.kind is InfrastructureError)
        for name in dict.fromkeys(names) or [None]
    ]


def _planned(assertions: list[Document], variables: Document) -> Iterator[str]:
    """The names that `_graded` would have given."""
    for assertion in assertions:
        inner = items(assertion.get("assert"))
        if not inner or _has_own_score(assertion):
            yield _name(assertion, variables)
        counted = [each for each in inner if each.get("metric") or assertion.get("threshold") is None]
        yield from _planned(counted, variables)


def _graded(components: list[Document], variables: Document, only_named: bool = False) -> Iterator[Grade]:
    """Each component is followed by its own parts. A set's parts are assertions, and any other's only its details."""
    position = 0
    while position < len(components):
        part = components[position]
        inner = items(part.get("componentResults"))
        position += 1 + len(inner)
        assertion = mapping(mapping(part.get("metadata")).get("assertionSet") or part.get("assertion"))
        if not (assertion.get("type") == SET or (inner and not assertion.get("type"))):
            if assertion.get("metric") or not only_named:
                yield _grade(part, assertion, variables)
            continue
        if _has_own_score(assertion):
            own = _grade(part, {"type": SET, **assertion}, variables)
            lost = next((grade for grade in _graded(inner, variables) if grade.error), None)
            yield replace(lost, evaluator=own.evaluator) if lost else own
        # With a threshold, it does not matter which of its assertions hold.
        yield from _graded(inner, variables, only_named or assertion.get("threshold") is not None)


def _has_own_score(assertion_set: Document) -> bool:
    return bool(assertion_set.get("metric")) or assertion_set.get("threshold") is not None


def _name(assertion: Document, variables: Document) -> str:
    name = str(assertion.get("metric") or assertion.get("type") or "custom")
    return re.sub(r"\{\{\s*(\w+)\s*\}\}", lambda found: str(variables.get(found[1], found[0])), name)


def _grade(part: Document, assertion: Document, variables: Document) -> Grade:
    name, score, reason = _name(assertion, variables), part.get("score"), str(part.get("reason") or "")
    weight = 1.0 if assertion.get("weight") is None else float(assertion["weight"])
    if not part.get("pass") and BAD_OUTPUT.match(reason):
        return Grade(name, "fail", reason, weight=weight)
    if mapping(part.get("metadata")).get("graderError") or (not score and GRADER_FAILED.match(reason)):
        return replace(unscored(reason or "The grader failed.", name), weight=weight)
    # A negated script keeps the score that the script gave, so there low is good.
    if score is None or (score == 1 and part.get("pass") is False) or assertion.get("type") in NEGATED_SCRIPTS:
        score = verdict(part.get("pass"))
    tokens = mapping(part.get("tokensUsed")).get("total") if assertion.get("type") != SET else None
    return Grade(name, score, reason or None, judge_tokens=tokens or None, weight=weight)
