"""Policy versions. Every change, a rollback too, is a new numbered version; version 0 is the defaults."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from regate.analyzer.policy.checks import check_policy
from regate.analyzer.policy.signatures import checked_author, checked_reason
from regate.analyzer.rules.policy import Policy
from regate.datasets.support.errors import RegateError
from regate.datasets.support.validation import validated
from regate.warehouse.decisions.records import PolicyRecord
from regate.warehouse.storage.errors import ConflictError
from regate.warehouse.store import Warehouse

ATTEMPTS = 20  # at changing one setting while others save too


@dataclass(frozen=True)
class Difference:
    setting: str  # such as "churn", "floors.helpfulness" or "quarantines.refund"
    before: Any  # None where it is not set
    after: Any

    def __str__(self) -> str:
        before, after = ("none" if value is None else value for value in (self.before, self.after))
        return f"{self.setting}: {before} -> {after}"


def differences(before: Policy, after: Policy) -> list[Difference]:
    old, new = _flat(before), _flat(after)
    return [Difference(name, old.get(name), new.get(name)) for name in old | new if old.get(name) != new.get(name)]


def save_policy(
    warehouse: Warehouse,
    suite: str,
    policy: Policy,
    author: str,
    note: str,
    *,
    based_on: int | None = None,
    at: datetime | None = None,
) -> PolicyRecord:
    """With `based_on`, the version that the maintainer was looking at, it refuses to undo a later change unseen."""
    current, version = stored_policy(warehouse, suite)
    if based_on not in (None, version):
        raise ConflictError(f"The policy for {suite} has meanwhile become version {version}. Look at it, then save.")
    if policy == current:
        raise RegateError(f"Nothing to save: version {version} of the policy for {suite} already says that.")
    check_policy(warehouse, suite, current, policy)
    record = PolicyRecord(
        suite=suite,
        version=version + 1,
        created_at=at or datetime.now(UTC),
        author=checked_author(author),
        note=checked_reason(note),
        settings=policy.model_dump(mode="json"),  # in full, so that other defaults in a later release change nothing
    )
    warehouse.store_policy(record)
    return record


def change_policy(
    warehouse: Warehouse, suite: str, change: Callable[[Policy], Policy], author: str, note: str
) -> PolicyRecord:
    """Apply a change to the newest version, and again if someone else saves first."""
    for _ in range(ATTEMPTS):
        current, version = stored_policy(warehouse, suite)
        try:
            return save_policy(warehouse, suite, change(current), author, note, based_on=version)
        except ConflictError:
            continue
    raise ConflictError(f"The policy for {suite} keeps changing. Try again.")


def roll_back(
    warehouse: Warehouse, suite: str, version: int, author: str, note: str = "", *, based_on: int | None = None
) -> PolicyRecord:
    """The thresholds of that version. Quarantines and pins are decisions of their own, and stay as they are."""
    current, newest = stored_policy(warehouse, suite)
    kept = {"quarantines": current.quarantines, "pinned_runs": current.pinned_runs}
    policy = stored_policy(warehouse, suite, version)[0].model_copy(update=kept)
    if policy == current and based_on in (None, newest):
        raise RegateError(
            f"Nothing to save: the thresholds of version {version} are in force. Quarantines and pins stay."
        )
    note = f"Back to version {version}. {note}"
    return save_policy(warehouse, suite, policy, author, note, based_on=newest if based_on is None else based_on)


def pin(warehouse: Warehouse, run_id: str, author: str, note: str = "") -> PolicyRecord:
    """Make a release's run a second baseline."""
    suite = warehouse.find_run(run_id).series.suite
    return change_policy(
        warehouse, suite, lambda p: _with_pins(p, [*p.pinned_runs, run_id]), author, f"Pin {run_id}. {note}"
    )


def unpin(warehouse: Warehouse, suite: str, run_id: str, author: str, note: str = "") -> PolicyRecord:
    def without(policy: Policy) -> Policy:
        if run_id not in policy.pinned_runs:
            raise RegateError(f"Run {run_id} is not pinned. Pinned: {', '.join(policy.pinned_runs) or 'none'}.")
        return _with_pins(policy, (pinned for pinned in policy.pinned_runs if pinned != run_id))

    return change_policy(warehouse, suite, without, author, f"Unpin {run_id}. {note}")


def _with_pins(policy: Policy, run_ids: Iterable[str]) -> Policy:
    return policy.model_copy(update={"pinned_runs": tuple(dict.fromkeys(run_ids))})


def _flat(policy: Policy) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in policy.model_dump(exclude={"quarantines", "pinned_runs"}).items():
        flat |= {f"{name}.{key}": each for key, each in value.items()} if isinstance(value, dict) else {name: value}
    flat |= {f"quarantines.{q.scenario_id}": f"until {q.until} ({q.author}: {q.reason})" for q in policy.quarantines}
    return flat | {f"pinned_runs.{run_id}": "pinned" for run_id in policy.pinned_runs}


def stored_policy(warehouse: Warehouse, suite: str, version: int | None = None) -> tuple[Policy, int]:
    """The suite's policy with its version, the latest unless one is named. Version 0 is the defaults."""
    record = None if version == 0 else warehouse.policy(suite, version)
    if record is None and version:
        newest = stored_policy(warehouse, suite)[1]
        raise RegateError(f"The policy for {suite} has no version {version}; its newest is {newest}.")
    if record is None:
        return Policy(), 0
    return policy_of(record), record.version


def policy_of(record: PolicyRecord) -> Policy:
    return validated(Policy, record.settings, f"policy {record.version} of {record.suite}")


def in_force(policy: Policy, now: datetime) -> Policy:
    """Without the quarantines that have ended, which a run from before their end would otherwise keep for ever."""
    lasting = tuple(entry for entry in policy.quarantines if entry.until >= now.astimezone(UTC).date())
    return policy.model_copy(update={"quarantines": lasting})
