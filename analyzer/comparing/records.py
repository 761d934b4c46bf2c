"""The result, which `--json` prints and the terminal and the dashboard present."""

from typing import Literal

from regate.analyzer.rules.verdict import Interval
from regate.warehouse.records import Record

Standing = Literal["better", "worse", "as_good", "undecided"]


class SideFigures(Record):
    """One side, over the scenarios that all sides have. Costs are those of one trial."""

    name: str
    runs: list[str]
    trials: int
    quality: Interval  # the mean over scenarios of each trial's lowest score
    evaluators: dict[str, Interval]
    vetoes: int  # trials
    crashes: int
    lost_trials: int  # left out, for want of a score
    cost_usd: float | None
    tokens: float | None
    latency_ms: float | None
    latency_p95_ms: float | None


class Matchup(Record):
    """The second side against the first. The intervals of all matchups hold together at 95%."""

    first: str
    second: str
    difference: Interval  # in quality
    real: bool  # the interval excludes zero
    standing: Standing  # of the second
    evaluators: dict[str, Interval]  # the real differences only
    ratios: dict[str, Interval]  # of cost_usd, tokens and latency_ms, where both have them
    trials_needed: int | None = None  # of each scenario on each side, to decide
    more_trials: int | None = None  # that makes so many more in all
    sentence: str = ""


class ScenarioScores(Record):
    scenario_id: str
    quality: list[float]  # by side
    trials: list[int]
    clear: bool  # the best and the worst side differ by more than chance


class SideBySide(Record):
    suite: str
    scenarios: int
    margin: float  # the loss in quality within which a side is as good as another
    sides: list[SideFigures]
    matchups: list[Matchup]
    differing: list[ScenarioScores]  # the clear ones first, then the widest
    notes: list[str]
    conclusion: str
