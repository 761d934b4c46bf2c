"""Storage in a folder. A file is written under a hidden name and then linked, which fails if the name is taken."""

# These calls are made for every file, and a Path costs more than any of them.
# ruff: noqa: PTH108, PTH116, PTH123, PTH208

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from stat import S_ISDIR

import pyarrow as pa

from regate.warehouse.storage.cache import cache_folder
from regate.warehouse.storage.errors import MissingFileError, StorageError
from regate.warehouse.storage.interface import Entry
from regate.warehouse.storage.keys import PENDING, RECORDS, digest, pending_key

TEMPORARY = ".tmp-"
CLONE = ".branch"  # a folder that has this lies over a git branch
CLOCK_TICK_NS = 2 * 10**9


class Folder:
    workers = min(8, os.cpu_count() or 1)
    has_roles = False

    def __init__(self, root: Path) -> None:
        self.root = root.expanduser().absolute()
        self.location = str(self.root)
        self.cache_root = cache_folder(self.location)
        self._stamps: dict[str, tuple[int, str]] = {}

    def create(self, key: str, data: bytes) -> bool:
        path = f"{self.location}/{key}"
        folder = path.rpartition("/")[0]
        precious = key.startswith(RECORDS)  # indexes and packs can be made again, so they need not wait for the disk
        with self._explained("write to"):
            try:
                created = _create(path, data, flush=precious)
            except FileNotFoundError:
                self._make_folder(Path(folder))
                created = _create(path, data, flush=precious)
        if precious and not pending_key(key):  # an import's names are flushed once, when its marker is removed
            _flush_names(Path(folder))
        return created

    def files(self, folder: str) -> Iterator[Entry]:
        for name in self._names(folder):
            if entry := self.find(f"{folder}/{name}"):
                yield entry

    def names(self, folder: str) -> Iterator[str]:
        return iter(self._names(folder))

    def folders(self, folder: str) -> list[str]:
        return [key for name in self._names(folder) if self._holds_any(key := f"{folder}/{name}")]

    def walk(self, folder: str) -> Iterator[Entry]:
        for name in self._names(folder):
            key = f"{folder}/{name}"
            yield from [entry] if (entry := self.find(key)) else self.walk(key)

    def find(self, key: str) -> Entry | None:
        try:
            status = os.stat(f"{self.location}/{key}")
        except FileNotFoundError:
            return None
        except OSError as error:
            raise self._failure("read", error) from error
        return None if S_ISDIR(status.st_mode) else Entry(key, status.st_size)

    def get(self, key: str) -> bytes | None:
        try:
            with open(f"{self.location}/{key}", "rb", buffering=0) as file:
                return file.read()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise self._failure("read", error) from error

    def open(self, entry: Entry) -> pa.NativeFile:
        with self._explained("read"):
            try:
                return pa.OSFile(f"{self.location}/{entry.key}")
            except FileNotFoundError:
                raise MissingFileError(f"{self.location}/{entry.key}") from None

    def local_path(self, entry: Entry) -> Path:
        return self.root / entry.key

    def forget(self, key: str) -> bool:
        return False

    def remove(self, key: str) -> None:
        with self._explained("delete from"):
            (self.root / key).unlink(missing_ok=True)
        if PENDING in key:
            _flush_names((self.root / key).parent)

    def stamp(self, folder: str) -> str:
        with self._explained("read"), suppress(FileNotFoundError):
            changed = (self.root / folder).stat().st_mtime_ns
            known, stamp = self._stamps.get(folder, (0, ""))
            if known != changed:
                # A second change within one tick of the file system's clock leaves the folder's time as it is.
                settled = time.time_ns() - changed > CLOCK_TICK_NS
                stamp = digest(*(name for name in self._names(folder) if not name.startswith(TEMPORARY)))
                self._stamps[folder] = changed if settled else 0, stamp
            return stamp
        return digest()

    def _names(self, folder: str) -> list[str]:
        with self._explained("read"), suppress(FileNotFoundError):
            return sorted(os.listdir(self.root / folder))
        return []

    def _holds_any(self, folder: str) -> bool:
        """As on S3, a folder whose files were all deleted is no longer there."""
        absent = suppress(FileNotFoundError, NotADirectoryError)
        with self._explained("read"), absent, os.scandir(self.root / folder) as names:
            return next(names, None) is not None
        return False

    def _make_folder(self, folder: Path) -> None:
        with suppress(FileExistsError):
            self.root.mkdir(parents=True)
            # Otherwise the first stored run would make the git tree dirty, and no later run a baseline.
            (self.root / ".gitignore").write_text("*\n", encoding="utf-8")
        folder.mkdir(parents=True, exist_ok=True)

    @contextmanager
    def _explained(self, action: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise self._failure(action, error) from error

    def _failure(self, action: str, error: OSError) -> StorageError:
        return StorageError(f"Cannot {action} the warehouse {self.location}: {error.strerror or error}.")


def _create(path: str, data: bytes, *, flush: bool) -> bool:
    written = f"{path.rpartition('/')[0]}/{TEMPORARY}{os.urandom(8).hex()}" if data else path  # empty is whole at once
    try:
        with open(written, "xb") as file:
            file.write(data)
            if flush:
                file.flush()
                os.fsync(file.fileno())
        if data:
            os.link(written, path)
    except FileExistsError:
        return False
    finally:
        if data:
            with suppress(FileNotFoundError):
                os.unlink(written)
    return True


def _flush_names(folder: Path) -> None:
    """So that what was reported done outlasts a power cut. Windows and some network file systems refuse."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
