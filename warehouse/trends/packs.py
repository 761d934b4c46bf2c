"""Packs: the summaries of a folder's files, a few hundred to a file, which can always be made again.

A pack is trusted only for files that the folder still lists, so any number of processes may add, merge and remove
packs at once. At worst a summary is made twice.
"""

import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from threading import Lock

import pyarrow as pa
import pyarrow.parquet as pq

from regate.datasets.support.arrays import column
from regate.warehouse.storage import keys
from regate.warehouse.storage.cache import make_private
from regate.warehouse.storage.errors import MissingFileError, StorageError
from regate.warehouse.storage.folder import Folder
from regate.warehouse.storage.interface import Entry, Storage, concurrently

PACK_VERSION = 3  # raise it when a summary changes, and packs are made anew beside the old ones
PACK_ROWS = 256
GROUP_ROWS = 64
SMALL_PACK_BYTES = 2**18
MOST_SMALL_PACKS = 4
OWN = "own"  # the cache's folder for packs that the warehouse did not take


class Pack:
    """Held in memory as it is stored, and decoded column by column. Its home is None if it could be kept nowhere."""

    def __init__(self, key: str, home: Storage | None, data: pa.Buffer) -> None:
        self.key, self.home, self.data = key, home, data
        self._file, self._lock = pq.ParquetFile(pa.BufferReader(data), pre_buffer=False), Lock()
        self.keys: list[str] = self.read(["key"])["key"].to_pylist()

    def read(self, names: Sequence[str] | None = None) -> pa.Table:
        with self._lock:
            return self._file.read(names, use_threads=False)

    @property
    def small(self) -> bool:
        return len(self.keys) < PACK_ROWS // 2 and self.data.size < SMALL_PACK_BYTES


class Packs:
    """The packs of one folder. They are kept in the warehouse, or in the cache of a reader who cannot write there."""

    def __init__(self, storage: Storage, folder: str, *, share: bool) -> None:
        self._folder = f"{keys.PACKS}/v{PACK_VERSION}/{folder}"
        self._shared, self._own = storage, Folder(storage.cache_root / OWN)
        self._writable: list[Storage] = [storage, self._own] if share else [self._own]
        self._packs: list[Pack] = []

    def refresh(self, files: Sequence[str], summarise: Callable[[list[str]], Iterator[pa.Table]]) -> list[Pack]:
        """Packs that between them summarise these files, each once."""
        packs, listed, covered = [], set(files), set[str]()
        for pack in sorted(self._load(), key=lambda pack: (pack.home is not self._shared, -len(pack.keys), pack.key)):
            wanted = [key in listed and key not in covered for key in pack.keys]
            covered.update(pack.keys)
            if all(wanted):
                packs.append(pack)
                continue
            if any(wanted):
                packs.append(self._save(pack.read().filter(column(wanted, pa.bool_()))))
            self._discard(pack.home, pack.key)
        packs += map(self._save, summarise([key for key in files if key not in covered]))
        self._packs = self._merged(packs)
        return self._packs

    def share(self) -> None:
        """Move what only this machine has into the warehouse."""
        for pack in self._packs:
            if pack.home is not self._shared:
                self._shared.create(pack.key, pack.data.to_pybytes())
                self._discard(pack.home, pack.key)

    def _load(self) -> list[Pack]:
        known = {(pack.home, pack.key): pack for pack in self._packs}
        listed = [(self._shared, entry) for entry in self._shared.files(self._folder)]
        with suppress(StorageError):
            listed += [(self._own, entry) for entry in self._own.files(self._folder)]
        listed = [(home, entry) for home, entry in listed if entry.name.endswith(".parquet")]
        packs = concurrently(self._shared, lambda item: known.get((item[0], item[1].key)) or self._read(*item), listed)
        return [*filter(None, packs), *(pack for pack in self._packs if pack.home is None)]

    def _read(self, home: Storage, entry: Entry) -> Pack | None:
        try:
            with home.open(entry) as file:
                data = file.read_buffer()
        except MissingFileError:
            return None  # merged by someone else just now
        if entry.name.startswith(f"{zlib.crc32(data):08x}~"):
            return Pack(entry.key, home, data)
        home.forget(entry.key)
        self._discard(home, entry.key)
        return None

    def _merged(self, packs: list[Pack]) -> list[Pack]:
        small = [pack for pack in packs if pack.small and (pack.home is None or pack.home in self._writable)]
        if len(small) <= MOST_SMALL_PACKS:
            return packs
        rows = pa.concat_tables([pack.read() for pack in small]).sort_by("key")
        merged = [self._save(rows.slice(start, PACK_ROWS)) for start in range(0, rows.num_rows, PACK_ROWS)]
        for pack in small:
            self._discard(pack.home, pack.key)
        return [pack for pack in packs if pack not in small] + merged

    def _save(self, rows: pa.Table) -> Pack:
        sink = pa.BufferOutputStream()
        pq.write_table(
            rows, sink, compression="zstd", row_group_size=GROUP_ROWS, store_schema=False, write_statistics=False
        )
        data = sink.getvalue()
        key = f"{self._folder}/{zlib.crc32(data):08x}~{os.urandom(8).hex()}.parquet"
        for home in list(self._writable):
            try:
                if home is self._own:
                    make_private(self._own.root)
                home.create(key, data.to_pybytes())
            except (StorageError, OSError):
                self._writable.remove(home)
            else:
                return Pack(key, home, data)
        return Pack(key, None, data)

    def _discard(self, home: Storage | None, key: str) -> None:
        if home and home in self._writable:
            with suppress(StorageError):
                home.remove(key)


def remove_other_versions(storage: Storage) -> None:
    """This regate cannot take a deleted run out of the packs that another release made."""
    for home in storage, Folder(storage.cache_root / OWN):
        others = [folder for folder in home.folders(keys.PACKS) if folder != f"{keys.PACKS}/v{PACK_VERSION}"]
        concurrently(home, home.remove, [entry.key for folder in others for entry in home.walk(folder)])
