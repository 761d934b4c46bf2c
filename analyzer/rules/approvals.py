"""Approvals: a review that accepts a verdict's findings makes the gate pass on the same code."""

from collections.abc import Iterable, Sequence

from regate.analyzer.rules.verdict import Finding, Verdict, outcome_of
from regate.warehouse.decisions.records import VerdictLabel, VerdictReview

LABELS: dict[VerdictLabel, str] = {
    "regression": "a real regression",
    "false_alarm": "a false alarm",
    "trade_off": "a trade-off",
    "infrastructure": "an infrastructure fault",
    "missed": "a regression that the gate missed",
}
ACCEPTING: tuple[VerdictLabel, ...] = ("false_alarm", "trade_off")
REJECTING: tuple[VerdictLabel, ...] = ("regression", "missed")


def acceptable(finding: Finding) -> bool:
    return finding.rule != "veto" and finding.outcome != "unscored"


def latest_reviews(reviews: Iterable[VerdictReview]) -> dict[str, VerdictReview]:
    """By verdict id, the review that counts: the newest."""
    return {review.verdict_id: review for review in sorted(reviews, key=lambda r: (r.created_at, r.review_id))}


def standing(reviews: Iterable[VerdictReview]) -> list[VerdictReview]:
    """Of the reviews of one piece of code, the approvals that nobody has taken back. Newest first."""
    latest = latest_reviews(review for review in reviews if review.label != "infrastructure").values()
    rejections = [review.created_at for review in latest if review.label in REJECTING]
    kept = (r for r in latest if r.label in ACCEPTING and all(r.created_at > time for time in rejections))
    return sorted(kept, key=lambda review: review.created_at, reverse=True)


def apply_approvals(
    verdict: Verdict, approvals: Sequence[VerdictReview], inherited: Sequence[VerdictReview] = ()
) -> tuple[Verdict, list[VerdictReview]]:
    """The verdict with accepted findings set aside, and the approvals that made it a pass, if they did."""
    by_subject = {subject: review for review in (*inherited, *reversed(approvals)) for subject in review.findings}
    used: dict[str, VerdictReview] = {}
    lines, remaining = [], []
    for finding in verdict.findings:
        if not (
            acceptable(finding) and finding.subjects and all(subject in by_subject for subject in finding.subjects)
        ):
            remaining.append(finding)
            continue
        covering = {by_subject[subject].review_id: by_subject[subject] for subject in finding.subjects}
        lines.append(f"Accepted {' and '.join(map(_by_whom, covering.values()))}: {finding.message}")
        used |= covering
    if not remaining and used:
        return verdict.model_copy(update={"outcome": "pass", "reasons": lines, "next_trials": {}}), list(used.values())
    if approvals and any(map(acceptable, remaining)):
        lines.append(f"The approval by {approvals[0].author} does not cover all that was found this time.")
    if not lines:
        return verdict, []
    changes = {"outcome": outcome_of(remaining), "reasons": [finding.message for finding in remaining]}
    return verdict.model_copy(update=changes | {"notes": [*verdict.notes, *lines]}), []


def _by_whom(review: VerdictReview) -> str:
    return f"by {review.author} as {LABELS[review.label]}"
