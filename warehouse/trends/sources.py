"""Keeps the packs of a folder of runs or verdicts in step with its files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from threading import Lock
from typing import Any, Protocol, TypeVar

import pyarrow as pa

from regate.warehouse.decisions.ledger import Ledger, verdict_folder, verdict_ref
from regate.warehouse.records import Role, Series
from regate.warehouse.runs import catalog, indexes
from regate.warehouse.runs.files import StoredRun, read_run
from regate.warehouse.storage import keys
from regate.warehouse.storage.errors import (
    DamagedFileError,
    LostRunError,
    MissingFileError,
    NewerFormatError,
    Unreadable,
)
from regate.warehouse.storage.interface import Entry, Storage, concurrently, place
from regate.warehouse.trends.packs import PACK_ROWS, Packs
from regate.warehouse.trends.summaries import SUMMARISED, VerdictSummary, summarise_runs, summarise_verdicts
from regate.warehouse.trends.timeline import Timeline

READ_AT_ONCE = 16
MOST_LOSSES = 20  # each takes requests to confirm, and a copy that is under way has thousands
MOST_SCORES = 500_000  # summarised at once, which bounds both the memory that it takes and the pack

Content = TypeVar("Content")


class PackSource(Protocol[Content]):
    def files(self, problems: list[Unreadable]) -> list[str]: ...

    def read(self, entry: Entry) -> Content: ...

    def weight(self, content: Content) -> int: ...

    def summarise(self, contents: Sequence[Content]) -> pa.Table: ...


@dataclass(frozen=True)
class RunSource:
    storage: Storage
    series: Series
    role: Role

    def files(self, problems: list[Unreadable]) -> list[str]:
        listed = list(
            filter(catalog.run_filter(self.storage), _keys(self.storage, keys.run_folder(self.series, self.role)))
        )
        if self.role == "baseline":
            unlisted = set(catalog.manifest_keys(self.storage, self.series)).difference(listed)
            problems += islice(catalog.losses(self.storage, sorted(unlisted)), MOST_LOSSES)
        return listed

    def read(self, entry: Entry) -> StoredRun:
        return read_run(self.storage, catalog.named_run(self.storage, entry), SUMMARISED, dictionary=True)

    def weight(self, content: StoredRun) -> int:
        return int(content.scores.num_rows)

    def summarise(self, contents: Sequence[StoredRun]) -> pa.Table:
        return summarise_runs(contents)


@dataclass(frozen=True)
class VerdictSource:
    ledger: Ledger
    series: Series

    def files(self, problems: list[Unreadable]) -> list[str]:
        return list(filter(keys.is_record, _keys(self.ledger.storage, verdict_folder(self.series))))

    def read(self, entry: Entry) -> VerdictSummary:
        if not (ref := verdict_ref(entry, self.series)):
            raise DamagedFileError(place(self.ledger.storage, entry.key), "its name is not that of a verdict")
        return VerdictSummary(ref=ref, **self.ledger.read_verdict(ref).model_dump(exclude={"report", "series"}))

    def weight(self, content: VerdictSummary) -> int:
        return 0

    def summarise(self, contents: Sequence[VerdictSummary]) -> pa.Table:
        return summarise_verdicts(contents)


def _keys(storage: Storage, folder: str) -> list[str]:
    return [f"{folder}/{name}" for name in storage.names(folder)]


class PackedFolder:
    def __init__(self, storage: Storage, folder: str, source: PackSource[Any], *, share: bool) -> None:
        self.packs = Packs(storage, folder, share=share)
        self.problems: list[Unreadable] = []
        self._storage, self._folder, self._source = storage, folder, source
        self._stamp, self._timeline, self._lock = "", Timeline([]), Lock()

    def timeline(self) -> Timeline:
        with self._lock:
            if (stamp := self._storage.stamp(self._folder) + self._manifest_stamp()) != self._stamp:
                problems: list[Unreadable] = []
                packs = self.packs.refresh(self._source.files(problems), lambda new: self._summarise(new, problems))
                self._stamp, self._timeline, self.problems = stamp, Timeline(packs), problems
            return self._timeline

    def _manifest_stamp(self) -> str:
        """Giving up a lost run changes only the manifest."""
        lost = any(isinstance(problem, LostRunError) for problem in self.problems)
        return self._storage.stamp(indexes.manifest_key(self._folder)) if lost else ""

    def _summarise(self, entries: list[str], problems: list[Unreadable]) -> Iterator[pa.Table]:
        """A table for each new pack. Oldest first, so that it is the newest which wait to be merged."""
        contents: list[Any] = []
        weight = 0
        for content in self._contents(entries[::-1], problems):
            contents.insert(0, content)
            weight += self._source.weight(content)
            if len(contents) == PACK_ROWS or weight > MOST_SCORES:
                yield self._source.summarise(contents)
                contents, weight = [], 0
        if contents:
            yield self._source.summarise(contents)

    def _contents(self, entries: list[str], problems: list[Unreadable]) -> Iterator[Any]:
        def read(key: str) -> Any:
            try:
                return (entry := self._storage.find(key)) and self._source.read(entry)
            except (DamagedFileError, NewerFormatError) as problem:
                problems.append(problem)
            except MissingFileError:
                pass  # deleted since it was listed

        for start in range(0, len(entries), READ_AT_ONCE):
            yield from filter(None, concurrently(self._storage, read, entries[start : start + READ_AT_ONCE]))
