"""Copying one warehouse into another. It only adds, so an interrupted copy is finished by running it again."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial

from regate.datasets.support.errors import RegateError
from regate.warehouse.decisions.ledger import loss_of, verified_decision
from regate.warehouse.decisions.records import PolicyRecord, VerdictRecord
from regate.warehouse.records import RunRef
from regate.warehouse.runs import catalog, indexes, intake, recordings
from regate.warehouse.runs.files import verified_run
from regate.warehouse.storage import keys
from regate.warehouse.storage.errors import ConflictError, DamagedFileError, NewerFormatError
from regate.warehouse.storage.interface import WAITING_WORKERS, Entry, concurrently, place
from regate.warehouse.store import Warehouse

# Decisions go first, so that no run is judged without them. An id that two roles have goes to main's run.
FOLDERS = (keys.POLICIES, keys.REVIEWS, keys.VERDICTS, *map(keys.role_folder, keys.ROLES))
DIFFERS = "differs from what the destination holds under its id or version."


@dataclass
class Copied:
    added: Counter[str] = field(default_factory=Counter)  # by top folder
    already_there: int = 0
    refused: list[str] = field(default_factory=list)


def copy(source: Warehouse, target: Warehouse) -> Copied:
    if source.location == target.location:
        raise RegateError(f"{source.location} is both the source and the destination.")
    records = {folder: _records(source, folder) for folder in FOLDERS}
    there = {entry.key: entry.size for folder in FOLDERS for entry in target.storage.walk(folder)}
    main = {entry.key for entry in records[keys.role_folder("baseline")]}
    recorded = {indexes.listed_key(entry.key) for entry in source.storage.walk(indexes.MANIFEST)}
    copied = Copied(refused=[loss.summary for loss in catalog.losses(source.storage, sorted(recorded - main))])
    # With main's runs in its manifest from the start, the destination gives no verdict on half a history.
    used = {ref.run_id for ref in _refs(there)}
    intake.add_to_manifest(target.storage, [ref for ref in _refs(main | recorded) if ref.run_id not in used])
    lost = source.lost_decisions()
    copied.refused += [loss_of(source.storage, key).summary for key in lost]
    # So too with reviews, of which one may take another back. What the source has lost, the destination lacks too.
    due = [key for key in (*lost, *(entry.key for entry in records[keys.REVIEWS])) if key not in there]
    concurrently(target.storage, lambda key: target.storage.create(indexes.manifest_key(key), b""), due)
    for folder, entries in records.items():
        if folder == keys.POLICIES:  # a policy's name does not tell its content, so each is compared
            new, results = entries, _copy_policies(source, target, entries)
        else:
            new = [entry for entry in entries if there.get(entry.key) != entry.size]
            results = concurrently(target.storage, partial(_copy, source, target), new, WAITING_WORKERS)
        copied.added[folder.partition("/")[0]] += results.count(True)
        copied.already_there += len(entries) - len(new) + results.count(False)
        copied.refused += [result for result in results if isinstance(result, str)]
    recorded_runs = {entry.name for entry in source.storage.walk(recordings.FOLDER)}
    arrived = [ref for ref in _refs(main) if indexes.stem(ref.key) in recorded_runs and target.storage.find(ref.key)]
    concurrently(target.storage, partial(recordings.copy_recordings, source.storage, target.storage), arrived)
    for note in _records(source, keys.TOLD):  # or people would hear of each drop again
        if data := source.storage.get(note.key):
            target.storage.create(note.key, data)
    return copied


def _records(warehouse: Warehouse, folder: str) -> list[Entry]:
    wanted = catalog.run_filter(warehouse.storage) if folder.startswith(keys.RUNS) else keys.is_record
    return [entry for entry in warehouse.storage.walk(folder) if wanted(entry.key)]


def _refs(run_keys: Iterable[str]) -> list[RunRef]:
    return [ref for key in run_keys if (ref := keys.run_ref(key, 0))]


def _copy_policies(source: Warehouse, target: Warehouse, newest_first: list[Entry]) -> list[bool | str]:
    """Once two histories of a policy have parted, the source's later versions must not replace the destination's."""
    results: list[bool | str] = []
    parted = set()
    for entry in reversed(newest_first):
        suite = entry.key.rpartition("/")[0]
        if suite in parted:
            results.append(f"{place(source.storage, entry.key)} follows a version that {DIFFERS}")
            continue
        results.append(result := _copy(source, target, entry))
        if str(result).endswith(DIFFERS):
            parted.add(suite)
    return results


def _copy(source: Warehouse, target: Warehouse, entry: Entry) -> bool | str:
    """Whether it was added, or why it could not be."""
    try:
        if entry.key.startswith(keys.RUNS):
            return intake.store_copy(
                target.storage, *verified_run(source.storage, catalog.named_run(source.storage, entry))
            )
        decision = verified_decision(source.storage, entry)
        if isinstance(decision, PolicyRecord):
            if target.policy(decision.suite, decision.version) == decision:
                return False
            target.store_policy(decision)
        elif isinstance(decision, VerdictRecord):
            target.store_verdict(decision)
        else:
            target.store_review(decision)
    except (DamagedFileError, NewerFormatError) as problem:
        return problem.summary
    except ConflictError:
        return f"{place(source.storage, entry.key)} {DIFFERS}"
    return True
