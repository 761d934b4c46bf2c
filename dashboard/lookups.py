"""What several pages ask of the warehouse."""

from regate.analyzer.history.model import MainModel, load_main
from regate.analyzer.history.stories import Story
from regate.analyzer.policy.versions import stored_policy
from regate.analyzer.reviews.verdicts import awaiting_review
from regate.analyzer.rules.approvals import latest_reviews
from regate.analyzer.rules.policy import Policy
from regate.dashboard.site import View, remembered
from regate.warehouse.decisions.records import VerdictReview
from regate.warehouse.records import Role
from regate.warehouse.trends.summaries import VerdictSummary

RECENT_VERDICTS = 100


@remembered
def policy(view: View) -> tuple[Policy, int]:
    return stored_policy(view.warehouse, view.series.suite)


@remembered
def reviews(view: View) -> dict[str, VerdictReview]:
    return latest_reviews(view.history.verdict_reviews(view.series))


@remembered
def recent_verdicts(view: View) -> list[VerdictSummary]:
    return view.history.verdicts(view.series, limit=RECENT_VERDICTS).items


@remembered
def waiting(view: View) -> list[VerdictSummary]:
    return awaiting_review(recent_verdicts(view), list(reviews(view).values()))


@remembered
def main(view: View) -> MainModel:
    return load_main(view.history, view.series, policy(view)[0])


@remembered
def stories(view: View, evaluator: str | None = None) -> list[Story]:
    return main(view).stories(evaluator)


@remembered
def run_counts(view: View) -> dict[str, int]:
    roles: tuple[Role, ...] = ("baseline", "candidate")
    return {role: view.history.runs(view.series, role, limit=0).total for role in roles}
