"""Storing runs, with no lock: claim each id, then create each file.

Creating a lone run's file commits it. The runs of one import are hidden by a marker in each of their folders, and
removing the first marker commits them all. A writer that is killed leaves only what readers pass over.
"""

import os
import time
import zlib
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import pyarrow as pa

from regate.datasets.support.errors import RegateError
from regate.warehouse.records import Outline, RunInfo, RunRef
from regate.warehouse.runs import indexes
from regate.warehouse.runs.catalog import claimed_run, visible_run
from regate.warehouse.runs.files import StoredRun, encode_run, same_run
from regate.warehouse.runs.indexes import Claim, parse_claim
from regate.warehouse.storage import keys
from regate.warehouse.storage.errors import ConflictError, StorageError
from regate.warehouse.storage.interface import WAITING_WORKERS, Storage, concurrently

NewRun = tuple[RunInfo, pa.Table, Outline | None]

SHORTEST_CLAIM = timedelta(seconds=5)
LONGEST_CLAIM = timedelta(minutes=10)


@dataclass
class _Upload:
    info: RunInfo
    outline: Outline | None
    ref: RunRef
    data: bytes
    stored: RunRef | None = None  # the same run, when it was there already
    attempt: int = 0
    claimed: bool = False
    sent: bool = False

    @property
    def key(self) -> str:
        return self.ref.key

    def claim_key(self, later: int = 0) -> str:
        return indexes.claim_key(self.info.role, self.info.run_id, self.attempt + later)


def store_runs(storage: Storage, runs: Sequence[NewRun]) -> list[RunRef]:
    for run_id, times in Counter(info.run_id for info, _, _ in runs).most_common(1):
        if times > 1:
            raise ConflictError(f"The run id {run_id} is given to {times} runs.")
    batch = os.urandom(6).hex() if len(runs) > 1 else None
    uploads = concurrently(storage, lambda run: _prepare(run, batch), runs)
    lease = _lease(uploads)
    try:
        # One claim is settled first, so that two imports of one file queue up and do not each win half.
        for group in (uploads[:1], uploads[1:]):
            concurrently(storage, lambda upload: _claim(storage, upload, lease), group)
        markers = _markers([upload for upload in uploads if not upload.stored])
        for marker in markers:
            storage.create(marker, b"" if marker == markers[0] else markers[0].encode())
        concurrently(storage, lambda upload: _send(storage, upload), uploads, WAITING_WORKERS)
    except BaseException:
        with suppress(RegateError):
            _withdraw(storage, uploads)
        raise
    for marker in markers:
        storage.remove(marker)
    refs = [upload.stored or upload.ref for upload in uploads]
    add_to_manifest(storage, refs)
    return refs


def add_to_manifest(storage: Storage, refs: Sequence[RunRef]) -> None:
    """From now on, the absence of those that are main's is a loss."""
    entries = [indexes.manifest_key(ref.key) for ref in refs if ref.role == "baseline"]
    concurrently(storage, lambda key: storage.create(key, b""), entries)


def store_copy(storage: Storage, data: bytes, run: StoredRun) -> bool:
    """Store another warehouse's file byte for byte. False when the same run was there already."""
    upload = _Upload(run.info, run.outline, run.ref, data)
    _claim(storage, upload, _lease([upload]))
    _send(storage, upload)
    add_to_manifest(storage, [upload.stored or upload.ref])
    return not upload.stored


def _lease(uploads: list[_Upload]) -> timedelta:
    seconds = sum(0.02 + len(upload.data) / 5e6 for upload in uploads)
    return min(SHORTEST_CLAIM + timedelta(seconds=seconds), LONGEST_CLAIM)


def _prepare(run: NewRun, batch: str | None) -> _Upload:
    data = encode_run(*run)
    ref = keys.run_ref(keys.run_key(run[0], zlib.crc32(data), batch), len(data))
    assert ref
    return _Upload(run[0], run[2], ref, data)


def _markers(uploads: list[_Upload]) -> list[str]:
    return sorted({marker for upload in uploads if (marker := keys.pending_key(upload.key))})


def _claim(storage: Storage, upload: _Upload, lease: timedelta) -> None:
    info = upload.info
    # Where writers have roles, a pull request must not be able to keep a baseline out by taking its id first.
    rivals = [] if storage.has_roles and info.role == "baseline" else [r for r in keys.ROLES if r != info.role]
    if any(claimed_run(storage, role, info.run_id) for role in rivals):
        raise _taken(info)
    holder, expired = _claim_or_find(storage, upload, lease)
    if holder and not same_run(storage, holder, info, upload.data, upload.outline):
        raise _taken(info)
    upload.stored = holder
    for key in [] if holder else expired:
        # The writer of an expired claim may be slow, not dead. Either it sees the new claim, or this sees its run.
        if visible_run(storage, key):
            raise _contested(info)
        if keys.pending_key(key):
            with suppress(StorageError):
                storage.remove(key)  # left hidden by an import that was killed


def _claim_or_find(storage: Storage, upload: _Upload, lease: timedelta) -> tuple[RunRef | None, list[str]]:
    """The run that has the id, if this upload could not claim it, and the files that expired claims announced."""
    expired: list[str] = []
    while True:
        mine = Claim(key=upload.key, expires=datetime.now(UTC) + lease)
        upload.claimed = storage.create(upload.claim_key(), mine.model_dump_json().encode())
        if upload.claimed:
            return None, expired
        if (data := storage.get(upload.claim_key())) is None:
            continue  # withdrawn just now
        if claim := parse_claim(data, upload.info.role, upload.info.run_id):
            holder, ours = visible_run(storage, claim.key), claim.key == upload.key
            if holder or (ours and storage.get(upload.claim_key(1)) is None):
                return holder, expired
            if not ours and timedelta(0) < claim.expires - datetime.now(UTC) <= LONGEST_CLAIM:
                time.sleep(0.1)
                continue
            expired += [] if ours else [claim.key]
        upload.attempt += 1


def _send(storage: Storage, upload: _Upload) -> None:
    if upload.stored:
        return
    info = upload.info
    for note in indexes.note_keys(upload.ref, info.code):
        storage.create(note, b"")
    upload.sent = True
    storage.create(upload.key, upload.data)
    if storage.get(upload.claim_key(1)) is not None:
        storage.remove(upload.key)
        raise _contested(info)


def _withdraw(storage: Storage, uploads: list[_Upload]) -> None:
    """Undo what can be undone. A lone run that may have arrived is whole, so it stays."""

    def undo(upload: _Upload) -> None:
        if upload.sent and keys.pending_key(upload.key):
            storage.remove(upload.key)
        arrived = upload.sent and storage.find(upload.key)
        # A later claim is found only by way of the earlier ones, which must then stay.
        if upload.claimed and not arrived and storage.get(upload.claim_key(1)) is None:
            storage.remove(upload.claim_key())
            for note in indexes.note_keys(upload.ref, upload.info.code) if upload.sent else ():
                storage.remove(note)

    concurrently(storage, undo, [upload for upload in uploads if upload.claimed or upload.sent])
    for marker in _markers([upload for upload in uploads if upload.claimed or upload.sent]):
        storage.remove(marker)


def _taken(info: RunInfo) -> ConflictError:
    return ConflictError(f"A different run is already stored under the id {info.run_id}. Give this one another id.")


def _contested(info: RunInfo) -> StorageError:
    return StorageError(f"Another writer took the run id {info.run_id} while this run was being stored. Try again.")
