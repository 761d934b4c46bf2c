"""This machine's copies of a bucket's files. The files never change, so a copy is good for as long as it is kept."""

import io
import os
import shutil
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from regate.warehouse.storage.keys import digest

UNUSED_SECONDS = 30 * 86400
SWEEP_SECONDS = 86400


def user_cache() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111 - Path's can raise
    return Path(base).absolute() / "regate"


def cache_folder(*identity: str) -> Path:
    return user_cache() / digest(*identity)


def make_private(folder: Path) -> None:
    """A cache holds prompts and responses, which the machine's other users may not read."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)


class Cache:
    """Each key has a folder of parts. Folders are named by digest, so no key can lead out of the cache."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._swept = False

    def find(self, key: str, part: str) -> Path | None:
        path = self._folder(key) / part
        try:
            os.utime(path)
        except OSError:
            return None
        return path

    def add(self, key: str, part: str, data: bytes) -> Path:
        make_private(self._root)
        self._sweep()
        path = self._folder(key) / part
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary = path.with_name(os.urandom(8).hex())
        try:
            temporary.write_bytes(data)
            return temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)

    def forget(self, key: str) -> bool:
        cached = self._folder(key).exists()
        shutil.rmtree(self._folder(key), ignore_errors=True)
        return cached

    def keep_only(self, folder: str, keys: Iterable[str]) -> None:
        """Drop what someone has deleted from that folder of the bucket."""
        kept = {digest(key) for key in keys}
        with suppress(OSError):
            for path in (self._root / digest(folder)).iterdir():
                if path.name not in kept:
                    shutil.rmtree(path, ignore_errors=True)

    def _folder(self, key: str) -> Path:
        return self._root / digest(key.rpartition("/")[0]) / digest(key)

    def _sweep(self) -> None:
        if self._swept:
            return
        self._swept, marker = True, self._root / "swept"
        if marker.exists() and time.time() - marker.stat().st_mtime < SWEEP_SECONDS:
            return
        marker.touch()
        for path in self._root.glob("*/*/*"):
            with suppress(OSError):
                if time.time() - path.stat().st_mtime > UNUSED_SECONDS:
                    path.unlink()
                    path.parent.rmdir()


class Blocks(io.RawIOBase):
    def __init__(self, size: int, block_bytes: int, block: Callable[[int], bytes]) -> None:
        self._size, self._step, self._block, self._position = size, block_bytes, lru_cache(2)(block), 0

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        end = self._size if size < 0 else min(self._size, self._position + size)
        parts = []
        while self._position < end:
            number = (self._size - 1 - self._position) // self._step
            start = max(0, self._size - (number + 1) * self._step)
            parts.append(self._block(number)[self._position - start : end - start])
            self._position = min(end, self._size - number * self._step)
        return b"".join(parts)
