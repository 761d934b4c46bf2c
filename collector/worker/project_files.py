"""Which files are the project's own, and what they hold. The worker and the parent must agree on both."""

import hashlib
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

_LARGEST_KEPT = 1 << 20  # bytes; of a larger file only a hash is kept
_NOT_THE_PROJECTS = {".git", "__pycache__", "site-packages", "dist-packages", "node_modules", ".cache", ".DS_Store"}
_CACHE_ENDINGS = (".pyc", ".egg-info", ".dist-info", ".pytest_cache", ".mypy_cache", ".ruff_cache")


class ProjectFiles:
    """What lies under `root` and not under `skipped`."""

    def __init__(self, root: str, skipped: Iterable[str] = ()) -> None:
        self.root = os.path.realpath(root)
        inside = self._inside = self.root.rstrip(os.sep) + os.sep
        others = (os.path.realpath(path) + os.sep for path in (*skipped, sys.prefix, sys.base_prefix))
        self.skipped = tuple(path for path in others if not inside.startswith(path))

    def in_project(self, path: Any) -> str | None:
        """The absolute path, if it is the project's. A link inside the project keeps its own name."""
        if not isinstance(path, str | bytes | os.PathLike):
            return None
        found = os.path.abspath(os.fsdecode(path))  # noqa: PTH100
        if _NOT_THE_PROJECTS.intersection(found.removeprefix(self._inside).split(os.sep)):  # noqa: PTH206
            return None
        if not (found + os.sep).startswith(self._inside):
            found = os.path.realpath(found)
        if not (found + os.sep).startswith(self._inside) or (found + os.sep).startswith(self.skipped):
            return None
        return None if any(map(_is_cache, Path(found[len(self._inside) :]).parts)) else found

    def names_in(self, folder: str) -> list[str] | None:
        try:
            entries = (entry for entry in Path(folder).iterdir() if self.in_project(entry))
            return sorted(entry.name for entry in entries if not _is_environment(entry))
        except OSError:
            return None


def content_of(path: str) -> bytes | None:
    try:
        if not Path(path).is_file():  # reading a pipe would take what it holds from its reader
            return None
        with Path(path).open("rb") as file:
            content = file.read(_LARGEST_KEPT)
            if len(content) < _LARGEST_KEPT:
                return content
            hashed = hashlib.sha256(content)
            while content := file.read(_LARGEST_KEPT):
                hashed.update(content)
            return b"\0" + hashed.digest()
    except OSError:
        return None


def _is_cache(name: str) -> bool:
    return name in _NOT_THE_PROJECTS or name == ".venv" or name.endswith(_CACHE_ENDINGS)


def modified(path: str) -> int | None:
    try:
        return Path(path).stat().st_mtime_ns
    except OSError:
        return None


def _is_environment(folder: Path) -> bool:
    return any(os.path.exists(folder / mark) for mark in ("pyvenv.cfg", "conda-meta"))  # noqa: PTH110
