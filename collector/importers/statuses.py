"""What became of each row. One that failed is a failure, and only a recognised outage is marked as one."""

import re
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from regate.collector.failures import (
    InfrastructureError,
    UnscoredError,
    is_assertion_text,
    is_bug_text,
    reported_failure,
)
from regate.collector.importers import cells
from regate.collector.importers.rows import FileRows, Floats, Integers, Mask

SCORED, AGENT_FAILED, UNSCORED, NOT_APPLICABLE = range(4)  # as in `cells.STATUSES`

_TIMEOUT = re.compile(r"time(?:d )?out", re.IGNORECASE)
_REFUSED_CREDENTIALS = re.compile(
    r"(?:API error|status_code|Error code): 40[13]\b|API key is not set|API call error|AuthenticationError"
    r"|Unable to locate credentials|NoCredentialsError|ExpiredToken"
)
_EVALUATOR_FAILED = re.compile(
    r"\W*(?:(?:the|a|an|llm)\W+)*(?:judge|grader|scorer|evaluator)"
    r"(?:\W+(?:model|call))?\W*(?:error|exception|timed.out|time.?out|crashed|raised|unavailable|failed(?!:))",
    re.IGNORECASE,
)


class ReportedStatus(IntEnum):
    """What a row's error tells."""

    NOTHING = 0
    OUTAGE = 1
    LOSS = 2  # of an evaluator, of credentials, or of a service that may be the agent's own
    ASSERTION = 3
    TIMEOUT = 4  # the agent's only if the row says that it failed
    CRASH = 5


@dataclass(frozen=True)
class Outcomes:
    statuses: Integers
    scores: Floats  # NaN where there is no evidence
    outages: Mask


def told_by(error: str | None) -> ReportedStatus:
    if error is None:
        return ReportedStatus.NOTHING
    failure = reported_failure(error)
    if isinstance(failure, InfrastructureError):
        return ReportedStatus.OUTAGE
    if isinstance(failure, UnscoredError) or _EVALUATOR_FAILED.match(error):
        return ReportedStatus.LOSS
    if is_assertion_text(error):
        return ReportedStatus.ASSERTION
    if is_bug_text(error):
        return ReportedStatus.CRASH
    if _REFUSED_CREDENTIALS.search(error):
        return ReportedStatus.LOSS
    return ReportedStatus.TIMEOUT if _TIMEOUT.search(error) else ReportedStatus.CRASH


def said_to_fail(rows: FileRows) -> Mask:
    """By its status or its `passed`."""
    not_passed: Mask = rows.parsed("passed", cells.truth).each(lambda passed: passed is False)
    return _status_is(rows, "failed") | not_passed


def plainly_scored(rows: FileRows) -> tuple[Mask, Mask]:
    """The rows whose score counts as it is, and those whose score may be a mere filler beside an error."""
    scored = _status_is(rows, None, "scored", "failed")
    troubled = rows.parsed("error", cells.error).each(bool) | rows.parsed("outage", cells.truth).each(bool)
    return scored & ~troubled, scored & troubled


def settle(rows: FileRows, scores: Floats) -> Outcomes:
    """`scores` are from 0 to 1, and NaN where a row has none."""
    told = rows.parsed("error", cells.error).map(told_by).each(np.int8)
    marked = rows.parsed("outage", cells.truth)
    outage = np.where(marked.each(lambda cell: cell is None), told == ReportedStatus.OUTAGE, marked.each(bool))
    excused = outage | (told == ReportedStatus.OUTAGE) | (told == ReportedStatus.LOSS)
    open_ = _status_is(rows, None, "scored", "failed")
    failed = (said_to_fail(rows) & ~(rows.wide & np.isnan(scores))) | (told == ReportedStatus.ASSERTION)
    # A 0 beside an error counts, unless it may be a filler. An export says that it is none: it tripped a guard first.
    exported = _status_is(rows, "scored") & marked.each(lambda cell: cell is False)
    kept = open_ & (scores == 0) & ~outage & ((told == ReportedStatus.CRASH) | exported)
    counts = kept | (open_ & ~excused & (failed | ((told == ReportedStatus.NOTHING) & ~np.isnan(scores))))
    crashed = _status_is(rows, "agent_failed") | (_status_is(rows, "error") & ~excused)
    statuses = np.select(
        [crashed, counts, _status_is(rows, "not_applicable") & (told == ReportedStatus.NOTHING)],
        list(map(np.int32, (AGENT_FAILED, SCORED, NOT_APPLICABLE))),
        UNSCORED,
    )
    nought = crashed | (counts & (np.isnan(scores) | ((told != ReportedStatus.NOTHING) & (scores == 1))))
    return Outcomes(statuses, np.where(nought, 0, np.where(counts, scores, np.nan)), outage & (statuses == UNSCORED))


def refuse_failed_passes(rows: FileRows, scores: Floats, trial_keys: Integers) -> None:
    """A failure usually repeats the score. Beside full marks it says that something else went wrong."""
    if not (full := said_to_fail(rows) & (scores == 1)).any():
        return
    by_status = _status_is(rows, "failed") & (not rows.wide)
    # `passed` may be the whole trial's, which another of its evaluators failed.
    if (wrong := full & (by_status | ~np.isin(trial_keys, trial_keys[scores < 1]))).any():
        row = int(wrong.argmax())
        problem = "stands beside a full score. Write the status agent_failed for a crash, or unscored for a lost score"
        raise rows.refuse_cell(row, "status" if _status_is(rows, "failed")[row] else "passed", problem)


def _status_is(rows: FileRows, *wanted: str | None) -> Mask:
    return rows.parsed("status", cells.status).each(wanted.__contains__)
