"""What several pages ask of the warehouse."""

from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import lru_cache

from regate.analyzer.history.accepted_levels import standing_trade_offs
from regate.analyzer.history.model import MainModel, load_main
from regate.analyzer.history.stories import Story
from regate.analyzer.policy.versions import stored_policy
from regate.analyzer.reviews.verdicts import awaiting_review
from regate.analyzer.rules.approvals import latest_reviews
from regate.analyzer.rules.policy import Policy
from regate.dashboard.site import Site, View, remembered
from regate.warehouse.decisions.records import VerdictReview
from regate.warehouse.records import Role, Series
from regate.warehouse.trends.summaries import VerdictSummary

RECENT_VERDICTS = 100
MOST_MODELS = 4  # each may hold tens of megabytes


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


@dataclass(frozen=True)
class _Main:
    """All that the model of main depends on. Most runs, verdicts and reviews leave it as it is."""

    site: Site
    series: Series
    runs: str
    policy: str
    trade_offs: tuple[str, ...]
    day: date  # on which a quarantine may have ended


def _main_of(view: View) -> _Main:
    return _main_on(view, datetime.now(UTC).date())


@remembered
def _main_on(view: View, day: date) -> _Main:
    accepted = tuple(review.review_id for review in standing_trade_offs(view.history.verdict_reviews(view.series)))
    runs = view.history.main_token(view.series)
    return _Main(view.site, view.series, runs, policy(view)[0].model_dump_json(), accepted, day)


@lru_cache(MOST_MODELS)
def _model(of: _Main) -> MainModel:
    return load_main(of.site.history, of.series, Policy.model_validate_json(of.policy))


@remembered
def _stories(of: _Main, evaluator: str | None) -> list[Story]:
    return _model(of).stories(evaluator)


def main(view: View) -> MainModel:
    return _model(_main_of(view))


def stories(view: View, evaluator: str | None = None) -> list[Story]:
    return _stories(_main_of(view), evaluator)


def left_out(view: View) -> str:
    newest = main(view).left_out
    return f"Run {newest[0].run_id} is no baseline: {newest[1]}." if newest else ""


@remembered
def run_counts(view: View) -> dict[str, int]:
    roles: tuple[Role, ...] = ("baseline", "candidate")
    return {role: view.history.runs(view.series, role, limit=0).total for role in roles}
