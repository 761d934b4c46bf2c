"""Quarantine: a flaky scenario still runs, shows and faces vetoes, but for a while it cannot stop a change."""

from datetime import UTC, date, datetime
from typing import TYPE_CHECKING

from regate.analyzer.policy.signatures import checked_author, checked_reason
from regate.analyzer.policy.versions import change_policy
from regate.analyzer.rules.policy import Policy, Quarantine
from regate.datasets.support.errors import RegateError
from regate.datasets.support.validation import did_you_mean
from regate.warehouse.decisions.records import PolicyRecord
from regate.warehouse.store import Warehouse

if TYPE_CHECKING:
    pass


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


def _others(policy: Policy, scenario_id: str) -> tuple[Quarantine, ...]:
    return tuple(entry for entry in policy.quarantines if entry.scenario_id != scenario_id)
