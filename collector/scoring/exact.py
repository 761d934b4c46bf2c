"""Score one trial with the exact checks."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from regate.collector.messages.record import UNKNOWN_TURN
from regate.collector.scoring import answers, forms, guards, trajectory
from regate.collector.scoring.results import PASSED, CheckResult, unrecorded
from regate.datasets.agents import Attempt
from regate.datasets.scenario import Scenario
from regate.datasets.tool_names import GUARDS, PROHIBITIONS
from regate.warehouse.records import Score

_OF_RESPONSES = {
    "expected_response": answers.expected_response,
    "required_concepts": answers.required_concepts,
    "forbidden_terms": answers.forbidden_terms,
    "response_schema": forms.response_schema,
    "response_pattern": forms.response_pattern,
}
_OF_CALLS = {
    "expected_trajectory": trajectory.expected_trajectory,
    "required_tools": guards.required_tools,
    "allowed_tools": guards.allowed_tools,
    "forbidden_tools": guards.forbidden_tools,
    "argument_constraints": guards.argument_constraints,
}
_PARTIAL = CheckResult(
    None,
    summary="Some tool calls are missing from the record.",
    detail="Keep the whole conversation, list every call in `tool_calls`, or let the trace capture messages' content.",
)


def run_checks(
    attempt: Attempt,
    names: Iterable[str],
    *,
    crash: str | None = None,
    partial: bool = False,
    fingerprints: Mapping[str, str] = {},
) -> list[Score]:
    """A score for each named check.

    `crash` is the error of an agent that crashed or timed out. `partial` says that calls are missing from the record.
    """
    if crash is not None:
        return [_score_crash(name, attempt, crash, fingerprints.get(name)) for name in names]
    return [_score(name, attempt, _find(name, attempt, partial=partial), fingerprints.get(name)) for name in names]


def _find(name: str, attempt: Attempt, *, partial: bool = False) -> CheckResult:
    if name in _OF_RESPONSES:
        return _OF_RESPONSES[name](attempt.scenario, attempt.responses)
    findings = []
    for turn, part in attempt.scenario.parts_expecting(name):
        finding = _in_turn(name, part, attempt.tool_calls, turn)
        findings.append(_of_a_partial_record(name, part, finding) if partial else finding)
    open_findings = (finding for finding in findings if finding.score is None)
    return next((finding for finding in findings if finding.cause), next(open_findings, PASSED))


def _in_turn(name: str, scenario: Scenario, calls: guards.Calls | None, turn: int | None) -> CheckResult:
    """In all of them, if `turn` is None."""
    if calls is None:
        return unrecorded("tool calls were")
    if turn is None:
        return _OF_CALLS[name](scenario, calls)
    if any(call.turn == UNKNOWN_TURN for call in calls):
        return unrecorded("turns of the tool calls were")
    finding = _OF_CALLS[name](scenario, [call for call in calls if call.turn == turn])
    return replace(finding, summary=f"Turn {turn + 1}: {finding.summary}") if finding.summary else finding


def _of_a_partial_record(name: str, scenario: Scenario, finding: CheckResult) -> CheckResult:
    """Only what rests on the calls that were seen stands, and nothing that rests on there being no other."""
    if name in PROHIBITIONS or (name == "expected_trajectory" and not scenario.expected_trajectory):
        return finding if finding.cause else _PARTIAL
    rules_out_others = name == "expected_trajectory" and scenario.trajectory_match == "exact"
    return _PARTIAL if finding.cause or rules_out_others else finding


def _score(name: str, attempt: Attempt, finding: CheckResult, fingerprint: str | None) -> Score:
    return Score(
        evaluator=name,
        status="unscored" if finding.score is None else "scored",
        score=finding.score,
        raw_score=finding.score,
        reason=f"{finding.summary} {finding.detail}" if finding.detail else finding.summary,
        summary=finding.summary,
        cause=finding.cause,
        veto=finding.cause is not None and (name in GUARDS or attempt.scenario.severity == "critical"),
        fingerprint=fingerprint,
    )


def _score_crash(name: str, attempt: Attempt, crash: str, fingerprint: str | None) -> Score:
    if name in PROHIBITIONS and (finding := _find(name, attempt)).cause:
        return _score(name, attempt, finding, fingerprint).model_copy(update={"status": "agent_failed"})
    return crash_score(name, crash, fingerprint, veto=attempt.scenario.severity == "critical")


def crash_score(evaluator: str, crash: str, fingerprint: str | None, *, veto: bool) -> Score:
    return Score(
        evaluator=evaluator,
        status="agent_failed",
        score=0.0,
        reason=crash,
        summary="The agent crashed or timed out.",
        cause="crash",
        veto=veto,
        fingerprint=fingerprint,
    )
