"""What a maintainer decides about the gate."""

from datetime import date
from typing import Annotated, Literal

from pydantic import Field

from regate.warehouse.records import Record

Share = Annotated[float, Field(ge=0, le=1)]
Metric = Literal["latency_ms", "tokens", "tool_calls", "cost_usd"]


class Quarantine(Record):
    scenario_id: str
    reason: str
    author: str
    until: date  # its last day


class Policy(Record):
    false_stops: float = Field(0.05, gt=0, le=0.5)  # the share of harmless changes that may be stopped
    grey_zone: float = Field(0.8, ge=0, le=1)  # the share of those stops that are `review` rather than `fail`
    min_drops: dict[str, Share] = {}  # per evaluator, the smallest drop that matters
    churn: float = Field(0.0, ge=0, le=0.4)  # how far harmless changes move a scenario up or down
    floors: dict[str, Share] = {}  # per evaluator, the least mean score
    tag_floors: dict[str, Share] = {}  # per tag, the least mean score on each evaluator
    max_rises: dict[Metric, Annotated[float, Field(ge=0, le=100)]] = {}  # 0.2 lets a trial cost 20% more than on main
    baseline_runs: int = Field(30, ge=1, le=200)
    full_trials: int = Field(3, ge=1, le=1000)  # what a critical scenario always gets
    mean_trials: float = Field(6, ge=1, le=1000)  # the most trials a scenario, on average
    most_trials: int = Field(16, ge=1, le=1000)  # the most trials of one scenario
    rounds: int = Field(6, ge=1, le=100)
    quarantines: tuple[Quarantine, ...] = ()
    pinned_runs: tuple[str, ...] = ()  # releases that the candidate is compared with as well

    def most_trials_of(self, touched: int, scenarios: int) -> int:
        """Where playback spares most of the suite, a doubtful scenario can be followed twice as far."""
        return self.most_trials * (2 if 2 * touched < scenarios else 1)

    def quarantined(self, day: date) -> frozenset[str]:
        return frozenset(entry.scenario_id for entry in self.quarantines if day <= entry.until)
