"""Quarantine: a flaky scenario still runs, shows and faces vetoes, but for a while it cannot stop a change."""

from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import TYPE_CHECKING

import numpy as np

from regate.analyzer.health.stories import Stories, Story, tell_stories
from regate.analyzer.policy.checks import guarded_scenarios
from regate.analyzer.policy.signatures import checked_author, checked_reason
from regate.analyzer.policy.versions import change_policy, stored_policy
from regate.analyzer.rules.policy import Policy, Quarantine
from regate.datasets.support.errors import RegateError
from regate.datasets.support.validation import did_you_mean
from regate.warehouse.decisions.records import PolicyRecord
from regate.warehouse.records import Series
from regate.warehouse.runs.columns import Floats
from regate.warehouse.store import Warehouse

if TYPE_CHECKING:
    from regate.warehouse.history import History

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


def quarantine(
    warehouse: Warehouse, suite: str, scenario_id: str, until: date, author: str, reason: str
) -> PolicyRecord:
    """`until` is its last day, in UTC. It replaces an earlier quarantine of the scenario."""
    if until < datetime.now(UTC).date():
        raise RegateError(f"A quarantine cannot end on {until}, which is past.")
    entry = Quarantine(
        scenario_id=scenario_id, reason=checked_reason(reason), author=checked_author(author), until=until
    )

    def added(policy: Policy) -> Policy:
        return policy.model_copy(update={"quarantines": (*_others(policy, scenario_id), entry)})

    return change_policy(warehouse, suite, added, author, f"Quarantine {scenario_id} until {until}")


def lift(warehouse: Warehouse, suite: str, scenario_id: str, author: str, note: str = "") -> PolicyRecord:
    def removed(policy: Policy) -> Policy:
        if scenario_id not in (names := [entry.scenario_id for entry in policy.quarantines]):
            raise RegateError(f"{scenario_id} is not in quarantine.{did_you_mean(scenario_id, names)}")
        return policy.model_copy(update={"quarantines": _others(policy, scenario_id)})

    return change_policy(warehouse, suite, removed, author, f"Lift the quarantine of {scenario_id}. {note}")


def suggestions(history: "History", series: Series) -> list[Suggestion]:
    """Scenarios that pass and fail by turns on main, flakiest first. Never one that is simply broken."""
    cells = history.cells(series)
    told = tell_stories(cells, aliases={}) if cells.num_rows else None
    if told is None or not (flaky := [story for story in told.stories if _comes_and_goes(story, told)]):
        return []
    policy, _ = stored_policy(history.warehouse, series.suite)
    barred = policy.quarantined(datetime.now(UTC).date()) | guarded_scenarios(history.warehouse, series.suite)
    found = [
        Suggestion(story.scenario_id, story.passed / story.scored, len(_runs_of(story, told)))
        for story in flaky
        if story.scenario_id not in barred
    ]
    return sorted(found, key=lambda each: (-each.flakiness, each.scenario_id))


def _others(policy: Policy, scenario_id: str) -> tuple[Quarantine, ...]:
    return tuple(entry for entry in policy.quarantines if entry.scenario_id != scenario_id)


def _runs_of(story: Story, told: Stories) -> Floats:
    """Its pass rate in each run at its present level."""
    passed, scored = told.passed[story.row, story.since :], told.scored[story.row, story.since :]
    return np.asarray(passed[scored > 0] / scored[scored > 0])


def _comes_and_goes(story: Story, told: Stories) -> bool:
    if story.state != "flaky" or story.rate is None or (story.before or 0) > story.rate:
        return False
    rates = _runs_of(story, told)
    if len(rates) < LEAST_RUNS or not rates[-2:].any() or rates[-LEAST_RUNS:].mean() < FLAKY_RATES[0]:
        return False
    within_runs = np.count_nonzero((rates > 0) & (rates < 1))
    between_runs = np.count_nonzero(np.diff(rates > story.rate))
    return FLAKY_RATES[0] <= story.rate <= FLAKY_RATES[1] and bool(max(within_runs, between_runs) >= LEAST_SWINGS)
