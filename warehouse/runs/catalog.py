"""Finding stored runs: by series, by id, by code and by time."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from itertools import count

from regate.warehouse.records import Code, Role, RunRef, Series
from regate.warehouse.runs import indexes
from regate.warehouse.runs.indexes import Arrival
from regate.warehouse.storage import keys
from regate.warehouse.storage.errors import DamagedFileError, LostRunError
from regate.warehouse.storage.interface import Entry, Storage, concurrently, place


def series_in(storage: Storage, folder: str) -> list[Series]:
    return [series for found in storage.folders(folder) if (series := keys.series_of(found))]


def run_filter(storage: Storage) -> Callable[[str], bool]:
    """Tells which keys are those of committed runs. It must be given them in order, which puts markers first."""
    hiding: set[str] = set()

    def is_run(key: str) -> bool:
        if "/." not in key:
            return key.endswith(".parquet") and not (hiding and keys.pending_key(key) in hiding)
        if keys.is_marker(key) and not _is_spent(storage, storage.get(key)):
            hiding.add(key)
        return False

    return is_run


def _is_spent(storage: Storage, marker: bytes | None) -> bool:
    """An import into several folders is committed by its first marker, which the others name."""
    first = (marker or b"").decode(errors="replace")
    return keys.is_marker(first) and storage.get(first) is None


def named_run(storage: Storage, entry: Entry) -> RunRef:
    if not (ref := keys.run_ref(entry.key, entry.size)):
        raise DamagedFileError(place(storage, entry.key), "its name is not that of a run")
    return ref


def present_runs(storage: Storage, series: Series, role: Role) -> Iterator[RunRef]:
    is_run = run_filter(storage)
    for entry in storage.files(keys.run_folder(series, role)):
        if not is_run(entry.key):
            continue
        if role == "baseline":
            yield named_run(storage, entry)
        elif ref := keys.run_ref(entry.key, entry.size):  # a stray file from one pull request must not stop others
            yield ref


def list_runs(storage: Storage, series: Series, role: Role) -> Iterator[RunRef]:
    """Raises on reaching the place of a run that main has lost."""
    recorded = manifest_keys(storage, series) if role == "baseline" else iter(())
    due = next(recorded, None)
    for ref in present_runs(storage, series, role):
        while due and due <= ref.key:
            if due != ref.key:
                _require(storage, [due])
            due = next(recorded, None)
        yield ref
    _require(storage, [due, *recorded] if due else [])


def manifest_keys(storage: Storage, series: Series) -> Iterator[str]:
    """The runs that main should have, newest first."""
    folder = keys.run_folder(series, "baseline")
    return (f"{folder}/{name}.parquet" for name in storage.names(indexes.manifest_key(folder)))


def losses(storage: Storage, unlisted: Iterable[str]) -> Iterator[LostRunError]:
    """Each is looked for again, since it may have been stored or deleted between the two listings."""
    for key in unlisted:
        if not (ref := keys.run_ref(key, 0)) or storage.find(key) or claimed_run(storage, "baseline", ref.run_id):
            continue
        if storage.get(indexes.manifest_key(key)) is not None:
            yield LostRunError(place(storage, key), ref.run_id)


def _require(storage: Storage, unlisted: list[str]) -> None:
    for loss in losses(storage, unlisted):
        raise loss


def all_runs(
    storage: Storage, listing: Callable[[Storage, Series, Role], Iterator[RunRef]] = list_runs
) -> list[RunRef]:
    folders = [(series, role) for role in keys.ROLES for series in series_in(storage, keys.role_folder(role))]
    listings = concurrently(storage, lambda folder: list(listing(storage, *folder)), folders)
    return sorted((ref for refs in listings for ref in refs), key=lambda ref: ref.started_at, reverse=True)


def visible_run(storage: Storage, key: str) -> RunRef | None:
    if not keys.run_ref(key, 0) or not (entry := storage.find(key)):
        return None
    marker = storage.get(pending) if (pending := keys.pending_key(key)) else None
    return keys.run_ref(key, entry.size) if marker is None or _is_spent(storage, marker) else None


def claims(storage: Storage, role: Role, run_id: str) -> Iterator[indexes.Claim]:
    for attempt in count():
        if (data := storage.get(indexes.claim_key(role, run_id, attempt))) is None:
            return
        if claim := indexes.parse_claim(data, role, run_id):
            yield claim


def claimed_run(storage: Storage, role: Role, run_id: str) -> RunRef | None:
    return next(filter(None, (visible_run(storage, claim.key) for claim in claims(storage, role, run_id))), None)


def runs_of_code(storage: Storage, series: Series, code: Code) -> list[RunRef]:
    if not (folder := indexes.code_folder(series, code)):
        return []
    noted = [f"{keys.run_folder(series, 'candidate')}/{name}.parquet" for name in storage.names(folder)]
    return [ref for ref in concurrently(storage, lambda key: visible_run(storage, key), noted) if ref]


def arrivals(storage: Storage, roles: Iterable[Role]) -> Iterator[Arrival]:
    def of_role(role: Role) -> Iterator[Arrival]:
        return filter(None, (indexes.parse_arrival(name, role) for name in storage.names(indexes.arrival_folder(role))))

    return heapq.merge(*map(of_role, roles))


def arrived_run(storage: Storage, arrival: Arrival) -> RunRef | None:
    ref = claimed_run(storage, arrival.role, arrival.run_id)
    noted = ref and indexes.parse_arrival(indexes.arrival_key(ref).rpartition("/")[2], ref.role)
    return ref if noted == arrival else None
