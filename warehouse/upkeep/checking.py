"""Reading every file of a warehouse to find damage, and mending what can be made again from the sound files."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import partial

from regate.warehouse.decisions.ledger import loss_of, timeline_key, verified_decision
from regate.warehouse.decisions.records import VerdictReview
from regate.warehouse.records import Code, RunRef
from regate.warehouse.runs import catalog, indexes
from regate.warehouse.runs.files import verified_run
from regate.warehouse.runs.indexes import Claim
from regate.warehouse.storage import keys
from regate.warehouse.storage.errors import DamagedFileError, MissingFileError, NewerFormatError, Unreadable
from regate.warehouse.storage.folder import TEMPORARY
from regate.warehouse.storage.interface import Entry, Storage, concurrently, place
from regate.warehouse.store import Warehouse

ABANDONED = timedelta(hours=1)  # long past any writer's last sign of life


@dataclass(frozen=True)
class Flaw:
    """Something untidy, by which no stored record is lost."""

    text: str
    mend: Callable[[], object] | None = None


@dataclass
class Findings:
    sound: Counter[str] = field(default_factory=Counter)  # by top folder
    damaged: list[str] = field(default_factory=list)
    flaws: list[Flaw] = field(default_factory=list)
    unrecorded: list[str] = field(default_factory=list)  # manifest entries to add; no flaw, since 0.1.0 wrote none


def check(warehouse: Warehouse) -> Findings:
    storage, findings = warehouse.storage, Findings()
    entries = [entry for top in keys.RECORDS for entry in storage.walk(top)]
    index = [*storage.walk(keys.INDEX), *storage.walk(keys.PACKS)]
    # A power cut can leave a claim empty.
    present = {entry.key for entry in entries + index if entry.size or "/ids/" not in entry.key}
    is_run = catalog.run_filter(storage)
    shown = {entry.key for entry in entries if not entry.key.startswith(keys.RUNS) or is_run(entry.key)}
    records = [entry for entry in entries if keys.is_record(entry.key)]
    hidden = {entry.key for entry in records} - shown
    records = [entry for entry in records if entry.key in shown]
    recorded = {indexes.listed_key(entry.key) for entry in index if entry.key.startswith(indexes.MANIFEST)}
    findings.damaged += [loss.summary for loss in catalog.losses(storage, sorted(recorded - present))]
    lost = warehouse.lost_decisions()
    findings.damaged += [loss_of(storage, key).summary for key in lost]
    findings.unrecorded = [indexes.manifest_key(key) for key in lost]  # or a repair would hide the loss
    for entry, content in zip(records, concurrently(storage, partial(_read, storage), records), strict=True):
        if isinstance(content, Unreadable):
            findings.damaged.append(content.summary)
        elif content is not None:
            findings.sound[entry.key.partition("/")[0]] += 1
            if entry.key.startswith((keys.REVIEWS, keys.POLICIES)) and indexes.manifest_key(entry.key) not in present:
                findings.unrecorded.append(indexes.manifest_key(entry.key))
            if absent := {note: data for note, data in content.items() if note not in present}:
                text = f"{place(storage, entry.key)} is missing from an index."
                findings.flaws.append(Flaw(text, partial(_write, storage, absent)))
    findings.flaws += _unfinished_imports(storage, hidden) + _half_written(storage, entries + index)
    findings.flaws += _id_flaws(storage, entries, hidden, recorded, index)
    return findings


def _read(storage: Storage, entry: Entry) -> dict[str, bytes] | Unreadable | None:
    """The index files that a sound record should have. None if it was deleted just now."""
    try:
        if entry.key.startswith(keys.RUNS):
            ref = catalog.named_run(storage, entry)
            return _index_of(ref, verified_run(storage, ref)[1].info.code)
        decision = verified_decision(storage, entry)
    except (DamagedFileError, NewerFormatError) as problem:
        return problem
    except MissingFileError:
        return None
    return {timeline_key(decision): b""} if isinstance(decision, VerdictReview) else {}


def _index_of(ref: RunRef, code: Code) -> dict[str, bytes]:
    notes = indexes.note_keys(ref, code) + ([indexes.manifest_key(ref.key)] if ref.role == "baseline" else [])
    claim = Claim(key=ref.key, expires=datetime.now(UTC)).model_dump_json().encode()
    return dict.fromkeys(notes, b"") | {indexes.claim_key(ref.role, ref.run_id, 0): claim}


def _unfinished_imports(storage: Storage, hidden: set[str]) -> list[Flaw]:
    imports = defaultdict(list)  # by the name that an import's markers share
    for key in sorted(hidden):
        imports[(keys.pending_key(key) or "").rpartition("/")[2]].append(key)
    flaws = []
    for files in imports.values():
        markers = sorted(set(filter(None, map(keys.pending_key, files))))
        text = (
            f"{place(storage, markers[0])} hides {len(files)} runs of an import that did not finish. Import it again."
        )
        flaws.append(Flaw(text, partial(_remove, storage, files + markers) if _abandoned(storage, files[0]) else None))
    return flaws


def _abandoned(storage: Storage, key: str) -> bool:
    ref = keys.run_ref(key, 0)
    claims = catalog.claims(storage, ref.role, ref.run_id) if ref else ()
    return all(datetime.now(UTC) - claim.expires > ABANDONED for claim in claims if claim.key == key)


def _half_written(storage: Storage, entries: list[Entry]) -> list[Flaw]:
    flaws = []
    for entry in entries:
        if entry.name.startswith(TEMPORARY):
            with suppress(FileNotFoundError):
                if time.time() - storage.local_path(entry).stat().st_mtime > ABANDONED.total_seconds():
                    text = f"{place(storage, entry.key)} was left by a writer that was killed."
                    flaws.append(Flaw(text, partial(storage.remove, entry.key)))
    return flaws


def _id_flaws(
    storage: Storage, entries: list[Entry], hidden: set[str], recorded: set[str], index: list[Entry]
) -> list[Flaw]:
    refs = [ref for entry in entries if (ref := keys.run_ref(entry.key, entry.size))]
    uses = Counter(ref.run_id for ref in refs if ref.key not in hidden)
    flaws = [Flaw(f"{times} runs have the id {run_id}.") for run_id, times in uses.items() if times > 1]
    used = {indexes.claim_key(ref.role, ref.run_id, 0) for ref in refs}
    for entry in index:
        if "/ids/" in entry.key and entry.key.endswith(".0") and entry.key not in used:
            with suppress(ValueError):
                claim = Claim.model_validate_json(storage.get(entry.key) or b"")
                if claim.expires < datetime.now(UTC) and claim.key not in recorded:
                    text = (
                        f"{place(storage, claim.key)} was announced and is not there: it was lost, or never finished."
                    )
                    abandoned = datetime.now(UTC) - claim.expires > ABANDONED
                    flaws.append(Flaw(text, partial(storage.remove, entry.key) if abandoned else None))
    return flaws


def _write(storage: Storage, files: dict[str, bytes]) -> None:
    for key, data in files.items():
        if not storage.create(key, data):
            storage.remove(key)
            storage.create(key, data)


def _remove(storage: Storage, files: list[str]) -> None:
    for key in files:
        storage.remove(key)
