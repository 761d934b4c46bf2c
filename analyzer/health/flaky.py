"""Which scenarios are worth a quarantine."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from regate.analyzer.history.model import load_main
from regate.analyzer.history.stories import Story
from regate.analyzer.policy.checks import guarded_scenarios
from regate.analyzer.policy.versions import stored_policy
from regate.warehouse.records import Series

if TYPE_CHECKING:
    from regate.analyzer.history.set_aside import MainHistory

LEAST_RUNS = 8
FLAKY_RATES = (0.25, 0.8)  # pass rates outside which a scenario mostly fails, or is steady enough to keep
LEAST_SWINGS = 4  # between passing and failing; a scenario that broke swings once


@dataclass(frozen=True)
class Suggestion:
    scenario_id: str
    mean: float  # the share of its trials on main that pass
    runs: int

    @property
    def flakiness(self) -> float:
        """The chance that two of its trials disagree."""
        return 2 * self.mean * (1 - self.mean)

    @property
    def reason(self) -> str:
        return f"Passes {self.mean:.0%} of its trials, on and off over main's last {self.runs} runs."


def suggestions(history: "MainHistory", series: Series) -> list[Suggestion]:
    """Scenarios that pass and fail by turns on main, flakiest first. Never one that is simply broken."""
    main = load_main(history, series, stored_policy(history.warehouse, series.suite)[0])
    if not (flaky := list(filter(_comes_and_goes, main.stories()))):
        return []
    barred = main.quarantined | guarded_scenarios(history.warehouse, series.suite)
    found = [
        Suggestion(story.scenario_id, story.passed / story.scored, len(story.rates))
        for story in flaky
        if story.scenario_id not in barred
    ]
    return sorted(found, key=lambda each: (-each.flakiness, each.scenario_id))


def _comes_and_goes(story: Story) -> bool:
    if story.state != "flaky" or story.rate is None:
        return False
    rates = story.rates
    if len(rates) < LEAST_RUNS or not rates[-2:].any() or rates[-LEAST_RUNS:].mean() < FLAKY_RATES[0]:
        return False
    within_runs = np.count_nonzero((rates > 0) & (rates < 1))
    between_runs = np.count_nonzero(np.diff(rates > story.rate))
    return FLAKY_RATES[0] <= story.rate <= FLAKY_RATES[1] and bool(max(within_runs, between_runs) >= LEAST_SWINGS)
