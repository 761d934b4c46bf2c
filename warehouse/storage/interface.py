"""The one interface to a folder and to a bucket: named files that are created whole and never change."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

import pyarrow as pa

from regate.datasets.support.errors import RegateError
from regate.warehouse.storage.errors import DamagedFileError

Item = TypeVar("Item")
Result = TypeVar("Result")

WAITING_WORKERS = 16  # for work that waits on a disk or a network
BLOCK_BYTES = 8 * 2**20  # a file up to this size is read whole, and a larger one by column


class Entry(NamedTuple):
    key: str
    size: int
    stamp: str = ""  # differs when a file was removed and another took its name

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]


class Storage(Protocol):
    location: str
    cache_root: Path
    workers: int  # how many calls are worth making at once
    has_roles: bool  # whether writers can be confined to prefixes

    def create(self, key: str, data: bytes) -> bool:
        """Make the file appear whole. False, and nothing changes, when the key is taken."""

    def files(self, folder: str) -> Iterator[Entry]:
        """The files directly in a folder, in order of name, fetched only as far as they are used."""

    def names(self, folder: str) -> Iterator[str]:
        """Like `files`, for a caller who needs no sizes."""

    def folders(self, folder: str) -> list[str]:
        """The keys of the folders directly in a folder."""

    def walk(self, folder: str) -> Iterator[Entry]:
        """The files at any depth of a folder."""

    def find(self, key: str) -> Entry | None: ...

    def get(self, key: str) -> bytes | None:
        """The file as it is now, never from a cache."""

    def open(self, entry: Entry) -> pa.NativeFile: ...

    def local_path(self, entry: Entry) -> Path:
        """The whole file on this machine."""

    def forget(self, key: str) -> bool:
        """Drop the cached copy. False when there was none."""

    def remove(self, key: str) -> None: ...

    def stamp(self, folder: str) -> str:
        """A cheap text that changes when the folder's files do."""


def open_storage(location: str | Path) -> Storage:
    text = os.fspath(location)
    if text.lower().startswith("s3://"):
        from regate.warehouse.storage.bucket import Bucket

        return Bucket(text)
    if not text.strip() or re.match(r"[A-Za-z][A-Za-z0-9+.-]+:/", text):
        raise RegateError(f"A warehouse is a folder or s3://BUCKET/PREFIX, and {text!r} is neither.")
    from regate.warehouse.storage.folder import CLONE, Folder

    if os.path.isdir(Path(text, CLONE)):  # noqa: PTH112 - it must not raise
        from regate.warehouse.storage.branch import Branch

        return Branch(Path(text))
    return Folder(Path(text))


def place(storage: Storage, key: str) -> str:
    return f"{storage.location}/{key}"


def afresh_if_damaged(storage: Storage, key: str, read: Callable[[], Result]) -> Result:
    """The damage may be the cached copy's alone."""
    try:
        return read()
    except DamagedFileError:
        if not storage.forget(key):
            raise
    return read()


def concurrently(
    storage: Storage, work: Callable[[Item], Result], items: Iterable[Item], workers: int | None = None
) -> list[Result]:
    """The results in order. After a failure nothing more is started, and what had started is waited for."""
    items = list(items)
    if len(items) < 2:
        return [work(item) for item in items]
    pool = ThreadPoolExecutor(workers or storage.workers)
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)
