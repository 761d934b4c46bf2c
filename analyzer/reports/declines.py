"""A decline of main in words."""

from regate.analyzer.history.changes import LevelChange
from regate.analyzer.reports.phrases import points


def sentence(decline: LevelChange) -> str:
    who = f"{decline.scenario_id} on {decline.evaluator}" if decline.scenario_id else f"The mean of {decline.evaluator}"
    who += f" in the tag {decline.tag}" if decline.tag else ""
    words = f"{who} {'slid' if decline.shape == 'slide' else 'fell'} from {decline.before:.0%} to {decline.after:.0%}"
    words += f" over about {decline.runs} runs" if decline.shape == "slide" else ""
    words += f", a change in points of {points(decline.change)}" if decline.change else ""
    return words + ("." if decline.current else ". It has recovered since.")
