"""Verdicts, reviews and policies, as they are stored. The analyzer gives `report` and `settings` their form."""

from typing import Any, Literal

from pydantic import AwareDatetime

from regate.warehouse.decisions.subjects import Subject
from regate.warehouse.records import Code, Record, Series

Outcome = Literal["pass", "fail", "review", "unscored"]
VerdictLabel = Literal["regression", "false_alarm", "trade_off", "infrastructure", "missed"]
ScoreLabel = Literal["right", "wrong"]


class VerdictRecord(Record):
    verdict_id: str
    series: Series
    created_at: AwareDatetime
    run_id: str  # the run that was gated
    candidate_runs: tuple[str, ...]  # that run and those pooled with it
    baseline_runs: tuple[str, ...]
    policy_version: int  # 0 is the defaults
    code: Code
    outcome: Outcome  # after approvals
    headline: str
    report: dict[str, Any]


class VerdictReview(Record):
    """A maintainer's word on a verdict. A false alarm or a trade-off also accepts the findings that it names."""

    kind: Literal["verdict"] = "verdict"
    review_id: str
    series: Series
    created_at: AwareDatetime
    author: str
    reason: str
    label: VerdictLabel
    verdict_id: str
    run_id: str
    code: Code
    findings: tuple[Subject, ...] = ()
    # git patch ids of the whole change, then of each commit. They show its merge after a squash or a rebase.
    patches: tuple[str, ...] = ()


class ScoreReview(Record):
    """A maintainer's word on one judge's score of one trial."""

    kind: Literal["score"] = "score"
    review_id: str
    series: Series
    created_at: AwareDatetime
    author: str
    reason: str
    label: ScoreLabel
    run_id: str
    scenario_id: str
    trial: int
    evaluator: str
    judged: float
    right_score: float


class TryoutRecord(Record):
    """Other judges, tried on the reviews of one evaluator's scores. It is kept with them, and decides nothing."""

    kind: Literal["tryout"] = "tryout"
    review_id: str
    series: Series
    created_at: AwareDatetime
    evaluator: str
    report: dict[str, Any]


class PolicyRecord(Record):
    suite: str
    version: int  # from 1
    created_at: AwareDatetime
    author: str
    note: str
    settings: dict[str, Any]


class VerdictRef(Record):
    """What a listing alone tells of a stored verdict."""

    key: str
    verdict_id: str
    series: Series
    created_at: AwareDatetime
    run_id: str
    outcome: Outcome
    size: int
