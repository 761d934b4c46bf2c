"""What several pages ask of the warehouse."""

from regate.analyzer.health.stories import Stories, tell_stories
from regate.analyzer.policy.versions import stored_policy
from regate.analyzer.reviews.verdicts import awaiting_review
from regate.analyzer.rules.approvals import latest_reviews
from regate.analyzer.rules.policy import Policy
from regate.dashboard.site import View, remembered
from regate.warehouse.decisions.records import VerdictReview
from regate.warehouse.records import PlannedScenario, Role
from regate.warehouse.trends.summaries import VerdictSummary

STORY_RUNS = 40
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
def stories(view: View, evaluator: str | None = None, offset: int = 0) -> Stories:
    aliases = {old: scenario.id for scenario in planned(view).values() for old in scenario.aliases}
    return tell_stories(view.history.cells(view.series, STORY_RUNS, evaluator, offset), aliases)


@remembered
def evaluators(view: View) -> list[str]:
    """Those of main's recent runs."""
    return sorted(filter(None, set(view.history.trend(view.series, STORY_RUNS)["evaluator"].to_pylist())))


def main_runs(view: View) -> int:
    return len(view.history.run_timeline(view.series, "baseline").points)


@remembered
def planned(view: View) -> dict[str, PlannedScenario]:
    """Main's scenarios, as its newest run describes them. An import has no outline, so there its rows do."""
    newest = [run.ref for run in view.history.runs(view.series, "baseline", limit=1).items]
    for run in view.warehouse.read_runs(newest, ["scenario_id", "severity", "tags"]):
        if run.outline:
            return {scenario.id: scenario for scenario in run.outline.scenarios}
        rows = {row["scenario_id"]: row for row in run.scores.to_pylist()}
        return {
            name: PlannedScenario(id=name, trials=0, severity=row["severity"] or "normal", tags=row["tags"] or ())
            for name, row in rows.items()
        }
    return {}


@remembered
def tags(view: View) -> list[str]:
    """Those of main's newest run."""
    return sorted(filter(None, view.history.tag_trend(view.series, 1)["tag"].to_pylist()))


@remembered
def run_counts(view: View) -> dict[str, int]:
    roles: tuple[Role, ...] = ("baseline", "candidate")
    return {role: view.history.runs(view.series, role, limit=0).total for role in roles}
