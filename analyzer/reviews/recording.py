"""Recording a maintainer's word on a verdict or on a judge's score. A review is only ever added."""

from collections.abc import Iterable
from datetime import UTC, datetime

from regate.analyzer.gate.report import Report, report_of
from regate.analyzer.policy.signatures import checked_author, checked_reason
from regate.analyzer.rules.approvals import ACCEPTING, LABELS, acceptable
from regate.datasets.support.errors import RegateError
from regate.datasets.support.validation import did_you_mean
from regate.warehouse.decisions.records import ScoreReview, VerdictLabel, VerdictRecord, VerdictReview
from regate.warehouse.records import RunRef, Score, Trial
from regate.warehouse.runs.tables import new_id
from regate.warehouse.store import Warehouse

SAME_SCORE = 0.005  # scores are shown to two places, and may be typed back that way

ScoreKey = tuple[str, str, int, str]  # run, scenario, trial, evaluator


def review_verdict(
    warehouse: Warehouse,
    verdict: VerdictRecord,
    label: VerdictLabel,
    author: str,
    reason: str,
    *,
    at: datetime | None = None,
) -> VerdictReview:
    """A false alarm or a trade-off is also an approval. A regression or a miss takes earlier approvals back."""
    report = report_of(verdict)
    if refusal := why_not(report, label):
        raise RegateError(refusal)
    review = VerdictReview(
        review_id=new_id(),
        series=verdict.series,
        created_at=at or datetime.now(UTC),
        author=checked_author(author),
        reason=checked_reason(reason),
        label=label,
        verdict_id=verdict.verdict_id,
        run_id=verdict.run_id,
        code=verdict.code,
        findings=tuple(dict.fromkeys(subject for finding in report.findings for subject in finding.subjects)),
        patches=report.patches,
    )
    warehouse.store_review(review)
    return review


def approve(
    warehouse: Warehouse, verdict: VerdictRecord, author: str, reason: str, *, trade_off: bool = False
) -> VerdictReview:
    """Accept as a false alarm, or as a trade-off. An edit of the suite is no false alarm, so it is the latter."""
    report = report_of(verdict)
    edited = any(finding.rule == "weakened" for finding in report.findings) and not why_not(report, "trade_off")
    return review_verdict(warehouse, verdict, "trade_off" if trade_off or edited else "false_alarm", author, reason)


def allowed_labels(report: Report) -> list[VerdictLabel]:
    return [label for label in LABELS if not why_not(report, label)]


def why_not(report: Report, label: VerdictLabel) -> str | None:
    """Why this verdict cannot be given that label."""
    name, rules = f"Verdict {report.verdict_id}", {finding.rule for finding in report.findings}
    if label == "infrastructure":
        return None
    if label == "missed":
        return f"{name} did not pass by itself, so it missed nothing. Mark it as a regression." if rules else None
    if not rules:
        hint = "there is nothing to accept." if label in ACCEPTING else "a regression in it is marked as missed."
        return f"{name} is a pass, so {hint}"
    if label not in ACCEPTING:
        return None
    if "veto" in rules:
        return f"{name} has a veto, which no review can accept. Fix the agent, or change the suite's guard."
    if unscored := [finding for finding in report.findings if not acceptable(finding)]:
        return f"{name} cannot be accepted while evidence is missing. {unscored[0].message}"
    if label == "trade_off" and "floor" in rules:
        return f"{name} breaks a floor, which every later change would break too. Lower the floor in the policy."
    return None


def review_score(
    warehouse: Warehouse,
    run: RunRef,
    scenario_id: str,
    trial: int,
    evaluator: str,
    author: str,
    reason: str = "",
    right_score: float | None = None,
    *,
    at: datetime | None = None,
) -> ScoreReview:
    """Without `right_score` (0 to 1, higher is better), the judge was right. The stored score never changes."""
    if right_score is not None and not 0 <= right_score <= 1:
        raise RegateError(f"The right score runs from 0 (worst) to 1 (best), so it cannot be {right_score:g}.")
    judged = judged_trial(warehouse, run, scenario_id, trial, evaluator)[1].score or 0.0
    right = right_score is None or abs(right_score - judged) <= SAME_SCORE
    review = ScoreReview(
        review_id=new_id(),
        series=run.series,
        created_at=at or datetime.now(UTC),
        author=checked_author(author),
        reason=checked_reason(reason) if reason.strip() else "",
        label="right" if right else "wrong",
        run_id=run.run_id,
        scenario_id=scenario_id,
        trial=trial,
        evaluator=evaluator,
        judged=judged,
        right_score=judged if right else right_score,
    )
    warehouse.store_review(review)
    return review


def judged_trial(
    warehouse: Warehouse, run: RunRef, scenario_id: str, trial: int, evaluator: str
) -> tuple[Trial, Score]:
    """The trial with that evaluator's score, which is one that it really gave."""
    trials = {each.trial: each for each in warehouse.read_trials(run, [scenario_id], spans=False)}
    if not trials:
        known = warehouse.read_runs([run], ["scenario_id"])[0].scores["scenario_id"].unique().to_pylist()
        raise RegateError(f"Run {run.run_id} has no scenario {scenario_id!r}.{did_you_mean(scenario_id, known)}")
    where = f"{scenario_id} in run {run.run_id}"
    if trial not in trials:
        raise RegateError(f"There is no trial {trial} of {where}; its trials run from {min(trials)} to {max(trials)}.")
    scores = {score.evaluator: score for score in trials[trial].scores}
    if evaluator not in scores:
        raise RegateError(f"Trial {trial} of {where} was scored by {', '.join(sorted(scores))}, not {evaluator!r}.")
    if scores[evaluator].status != "scored" or scores[evaluator].score is None:
        raise RegateError(f"{evaluator} did not judge trial {trial} of {where}, so there is no score to review.")
    return trials[trial], scores[evaluator]


def latest_score_reviews(reviews: Iterable[ScoreReview]) -> dict[ScoreKey, ScoreReview]:
    """For each score, the review that counts: the newest."""
    ordered = sorted(reviews, key=lambda review: (review.created_at, review.review_id))
    return {(r.run_id, r.scenario_id, r.trial, r.evaluator): r for r in ordered}
