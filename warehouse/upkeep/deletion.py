"""Deleting runs, with their verdicts and every trace in indexes, packs and this machine's cache.

Reviews and policies are never deleted, but one that is lost can be given up.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from regate.datasets.support.errors import RegateError
from regate.datasets.support.validation import did_you_mean
from regate.warehouse.decisions.ledger import policy_folder, policy_named, review_named
from regate.warehouse.decisions.records import PolicyRecord, VerdictRef, VerdictReview
from regate.warehouse.history import History
from regate.warehouse.records import RunRef, Series
from regate.warehouse.runs import catalog, indexes, recordings
from regate.warehouse.storage import keys
from regate.warehouse.storage.interface import concurrently
from regate.warehouse.store import Warehouse
from regate.warehouse.trends.packs import remove_other_versions

PLAYED_RUNS = 10  # of main's newest. A change that branched off before them gets live trials


@dataclass(frozen=True)
class Deletion:
    runs: list[RunRef]
    verdicts: list[VerdictRef]  # those given on these runs
    kept: list[tuple[RunRef, str]]  # chosen but protected, and why
    emptied: list[Series]  # those left without any run of main


def plan_deletion(
    warehouse: Warehouse,
    run_ids: Sequence[str] = (),
    before: datetime | None = None,
    suite: str | None = None,
    spared: Mapping[str, str] | None = None,
) -> Deletion:
    """What deleting these runs, and those that started before that time, would do. It changes nothing."""
    recorded = [indexes.listed_key(entry.key) for entry in warehouse.storage.walk(indexes.MANIFEST)]
    runs = catalog.all_runs(warehouse.storage, catalog.present_runs)
    present = {ref.key for ref in runs}
    runs += [ref for key in recorded if key not in present and (ref := keys.run_ref(key, 0))]
    suites = sorted({ref.series.suite for ref in runs})
    if suite and suite not in suites:
        raise RegateError(f"{warehouse.location} has no run of {suite}.{did_you_mean(suite, suites)}")
    for run_id in set(run_ids) - {ref.run_id for ref in runs if suite in (None, ref.series.suite)}:
        raise RegateError(f"Run {run_id} is of the suite {warehouse.find_run(run_id).series.suite}, not of {suite}.")
    chosen = [
        ref
        for ref in runs
        if suite in (None, ref.series.suite) and (ref.run_id in run_ids or (before and ref.started_at < before))
    ]
    history = History(warehouse, share=False)
    verdicts = [v for series in warehouse.decided_series() for v in history.verdicts(series, limit=None).items]
    history.require_readable()  # an unread verdict may be one that protects a run
    reviews = warehouse.all_reviews()
    reviewed = {review.verdict_id for review in reviews if isinstance(review, VerdictReview)}

    reasons = dict(spared or {})
    for verdict in verdicts:
        if verdict.verdict_id in reviewed:
            # Without its baseline a reviewed verdict cannot be replayed. Only naming such a run deletes it.
            reasons |= dict.fromkeys(set(verdict.baseline_runs) - set(run_ids), "baseline of a reviewed verdict")
    reasons |= {run: "reviewed" for v in verdicts if v.verdict_id in reviewed for run in v.candidate_runs}
    reasons |= {review.run_id: "reviewed" for review in reviews}
    for policy in filter(None, map(warehouse.policy, {ref.series.suite for ref in chosen})):
        reasons |= dict.fromkeys(policy.settings.get("pinned_runs") or (), "pinned")

    kept = {ref.key: (ref, reasons[ref.run_id]) for ref in chosen if ref.run_id in reasons and ref.key in present}
    doomed = [ref for ref in chosen if ref.key not in kept]
    ids = {ref.run_id for ref in doomed}
    left = {ref.series for ref in runs if ref.role == "baseline" and ref.run_id not in ids}
    return Deletion(
        doomed,
        [verdict.ref for verdict in verdicts if verdict.run_id in ids and verdict.verdict_id not in reviewed],
        list(kept.values()),
        sorted({ref.series for ref in doomed if ref.role == "baseline"} - left, key=str),
    )


def delete(warehouse: Warehouse, deletion: Deletion) -> None:
    storage = warehouse.storage
    noted = defaultdict(list)  # under a run's stem, or under the start that its claims share
    for entry in storage.walk(keys.INDEX):
        noted[entry.key.rpartition(".")[0] if "/ids/" in entry.key else entry.name].append(entry.key)

    def remove_run(ref: RunRef) -> None:
        # In this order, a deletion that is cut short never looks like a loss, and can be run again.
        notes = [*noted[indexes.stem(ref.key)], indexes.arrival_key(ref)]
        claims = noted[indexes.claim_key(ref.role, ref.run_id, 0).rpartition(".")[0]]
        for key in (*notes, ref.key, *reversed(claims)):
            storage.remove(key)

    concurrently(storage, storage.remove, [ref.key for ref in deletion.verdicts])
    concurrently(storage, remove_run, deletion.runs)
    history = History(warehouse)
    for series in {ref.series for ref in deletion.runs}:
        history.pack(series)
    if deletion.runs:
        remove_other_versions(storage)


def plan_trim(warehouse: Warehouse, before: datetime) -> Deletion:
    """Each series keeps main's newest run, so one that was renamed or is seldom run stands in no trim's way."""
    history, newest = History(warehouse, share=False), list[RunRef]()
    for series in warehouse.series("baseline"):
        main = history.run_timeline(series, "baseline")
        newest += main.refs(main.points[:1])
    if newest and all(ref.started_at < before for ref in newest):
        raise RegateError("Main has no run since then, so hardly anything would be left. Choose an earlier date.")
    return plan_deletion(warehouse, before=before, spared={ref.run_id: "main's newest" for ref in newest})


def outdated_recordings(warehouse: Warehouse) -> list[str]:
    """Their keys. Playback reads only those of the newest run that a change contains, and they outweigh the runs."""
    history, outdated = History(warehouse, share=False), []
    for series in warehouse.series("baseline"):
        main = history.run_timeline(series, "baseline")
        if played := main.refs(main.points[:PLAYED_RUNS]):
            oldest = max(map(recordings.recordings_key, played))
            outdated += [
                entry.key for entry in warehouse.storage.files(oldest.rpartition("/")[0]) if entry.key > oldest
            ]
    return outdated


def lost_review(warehouse: Warehouse, review_id: str) -> str:
    for key in warehouse.lost_decisions():
        if not policy_named(key) and review_named(key) == review_id:
            return key
    raise RegateError(f"No review {review_id} is missing from {warehouse.location}, and only a lost one is given up.")


def lost_policy(warehouse: Warehouse, suite: str, version: int) -> str:
    for key in warehouse.lost_decisions():
        if policy_named(key) == (suite, version):
            return key
    raise RegateError(f"Version {version} of the policy for {suite} is not missing, and only a lost one is given up.")


def give_up(warehouse: Warehouse, key: str) -> None:
    """A lost newest policy is followed by a copy of the last one left, so that no number ever means two policies."""
    if policy := policy_named(key):
        suite, version = policy
        left = next(iter(warehouse.policies(suite)), None)
        folder = f"{policy_folder(suite)}/"
        later = [each for each in warehouse.lost_decisions() if each.startswith(folder) and each < key]
        if not later and (left is None or left.version < version):
            warehouse.store_policy(
                PolicyRecord(
                    suite=suite,
                    version=version + 1,
                    created_at=datetime.now(UTC),
                    author="warehouse delete",
                    note=f"Version {version} was lost. Back to version {left.version if left else 0}.",
                    settings=left.settings if left else {},
                )
            )
    elif series := keys.series_of(key.split("/")[1]):
        for note in [note for note in warehouse.timeline(series) if note.review_key == key]:
            warehouse.storage.remove(note.key)
    warehouse.storage.remove(indexes.manifest_key(key))
