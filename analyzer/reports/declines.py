"""A decline of main, or of production, in words."""

from regate.analyzer.history.changes import LevelChange
from regate.analyzer.reports.phrases import points


def sentence(decline: LevelChange, points_are: str = "runs") -> str:
    who = f"{decline.scenario_id} on {decline.evaluator}" if decline.scenario_id else f"The mean of {decline.evaluator}"
    who += f" in the tag {decline.tag}" if decline.tag else ""
    words = f"{who} {'slid' if decline.shape == 'slide' else 'fell'} from {decline.before:.0%} to {decline.after:.0%}"
    words += f" over about {decline.runs} {points_are}" if decline.shape == "slide" else ""
    words += f", a change in points of {points(decline.change)}" if decline.change else ""
    return words + ("." if decline.current else ". It has recovered since.")


def sentence_by_days(decline: LevelChange) -> str:
    """Of production, where a run is a day's sessions."""
    first, earliest, latest = (run.started_at.date() for run in (decline.first_bad, decline.earliest, decline.latest))
    doubt = f", or on any day from {earliest} to {latest}" if decline.is_uncertain else ""
    return f"{sentence(decline, 'days')} The drop began on {first}{doubt}."
