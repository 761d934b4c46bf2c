"""Sees which files, folders, variables and modules a user's code uses, and on whose behalf it was running.

It imports only the standard library of Python 3.10, so that it can run beside the user's code in any interpreter.
"""

import contextlib
import hashlib
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from itertools import takewhile
from pathlib import Path
from types import FrameType
from typing import Any

_LARGEST_KEPT = 1 << 20  # bytes; of a larger file only a hash is kept
_NOT_THE_PROJECTS = {".git", "__pycache__", "site-packages", "dist-packages", "node_modules", ".cache", ".DS_Store"}
_CACHE_ENDINGS = (".pyc", ".egg-info", ".dist-info", ".pytest_cache", ".mypy_cache", ".ruff_cache")
_WRITING = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_IMPORTERS = ("importlib._bootstrap", "_frozen_importlib", "zipimport")
_READS_SOURCE = (*_IMPORTERS, "tokenize", "linecache")
_SURVEYS = (*_IMPORTERS, "importlib.metadata", "importlib_metadata", "pkg_resources", "platform", "ctypes.util", "uuid")


@dataclass(eq=False)
class Seen:
    """Absolute paths and names, each with what it held when it was first used. None: it was absent."""

    modules: set[str] = field(default_factory=set)  # the files of the project's modules that were run
    imports: set[str] = field(default_factory=set)  # the top-level name of anything imported
    files: dict[str, bytes | None] = field(default_factory=dict)
    folders: dict[str, list[str] | None] = field(default_factory=dict)
    variables: dict[str, str | None] = field(default_factory=dict)
    subprocess: bool = False

    def add(self, later: "Seen") -> None:
        self.modules |= later.modules.copy()
        self.imports |= later.imports.copy()
        self.files = later.files | self.files
        self.folders = later.folders | self.folders
        self.variables = later.variables | self.variables
        self.subprocess |= later.subprocess


@dataclass
class Loaded:
    """A module as it was imported, with what each of its lines used then."""

    source: bytes | None
    lines: dict[int, Seen] = field(default_factory=dict)


loaded: dict[str, Loaded] = {}  # by file. It outlives a watch, because a module is imported only once

_watches: list["Watch"] = []
_running: ContextVar["tuple[Watch, str] | None"] = ContextVar("running", default=None)


class _Thread(threading.local):
    looking = False  # the hook's own reading raises events too
    copying: tuple[int, int] | None = None  # the instruction that last went through the whole environment


_thread = _Thread()


class Watch:
    """Watches what lies under `root` and not under `skipped`, while it is entered."""

    def __init__(self, root: str, skipped: Iterable[str] = ()) -> None:
        self.root = os.path.realpath(root)
        self.owners: dict[str, Seen] = {}
        # A thread that user code starts has no owner, so it is known by the project's outermost file on it, or "".
        self.threads: dict[str, Seen] = {}
        self._written: set[str] = set()
        self._databases: dict[str, int | None] = {}
        self._home = threading.get_ident()
        inside = self._inside = self.root.rstrip(os.sep) + os.sep
        others = (os.path.realpath(path) + os.sep for path in (*skipped, sys.prefix, sys.base_prefix))
        self._skipped = tuple(path for path in others if not inside.startswith(path))
        self._code_file = cache(lambda name: None if name.startswith("<") else self.in_project(name))

    def __enter__(self) -> "Watch":
        _install()
        _watches.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        _watches.remove(self)

    @contextlib.contextmanager
    def running(self, owner: str) -> Iterator[None]:
        """What is used in this block, and in the tasks that it starts, is the owner's."""
        token = _running.set((self, owner))
        try:
            yield
        finally:
            _running.reset(token)

    def in_project(self, path: Any) -> str | None:
        """The absolute path, if it is the project's. A link inside the project keeps its own name."""
        if not isinstance(path, str | bytes | os.PathLike):
            return None
        found = os.path.abspath(os.fsdecode(path))  # noqa: PTH100
        if _NOT_THE_PROJECTS.intersection(found.removeprefix(self._inside).split(os.sep)):  # noqa: PTH206
            return None
        if not (found + os.sep).startswith(self._inside):
            found = os.path.realpath(found)
        if not (found + os.sep).startswith(self._inside) or (found + os.sep).startswith(self._skipped):
            return None
        return None if any(map(_is_cache, Path(found[len(self._inside) :]).parts)) else found

    def written(self) -> set[str]:
        """The files that anything in this process wrote."""
        return self._written | {path for path, then in self._databases.copy().items() if _modified(path) != then}

    def names_in(self, folder: str) -> list[str] | None:
        try:
            return sorted(entry.name for entry in Path(folder).iterdir() if self.in_project(entry))
        except OSError:
            return None

    def _users(self, frame: FrameType | None) -> list[Seen]:
        """Whom to note a use for: the line of the module that is being imported, else whoever is running."""
        outermost = ""
        while frame:
            if file := self._code_file(frame.f_code.co_filename):
                if frame.f_code.co_name == "<module>" and file in loaded:
                    return [loaded[file].lines.setdefault(frame.f_lineno, Seen())]
                outermost = file
            frame = frame.f_back
        if running := _running.get():
            return [self.owners.setdefault(running[1], Seen())]
        return [] if threading.get_ident() == self._home else [self.threads.setdefault(outermost, Seen())]

    def _is_survey(self, frame: FrameType | None) -> bool:
        """Whether Python or a library is finding its own way about, rather than doing what the project asked."""
        while frame and not self._code_file(frame.f_code.co_filename):
            if _module_of(frame).startswith(_SURVEYS):
                return True
            frame = frame.f_back
        return False

    def _open(self, frame: FrameType, path: Any, _mode: Any = None, flags: int = 0) -> None:
        if _module_of(frame).startswith(_READS_SOURCE) or not (file := self.in_project(path)):
            return
        if flags & _WRITING:
            self._written.add(file)
        elif file not in self._written and not Path(file).is_dir():
            if flags & os.O_RDWR:
                self._databases.setdefault(file, _modified(file))
            for seen in self._users(frame):
                if file not in seen.files:
                    seen.files[file] = content_of(file)

    def _connect(self, frame: FrameType, database: Any) -> None:
        if (path := os.fsdecode(database).removeprefix("file:").partition("?")[0]) not in ("", ":memory:"):
            self._open(frame, path, None, os.O_RDWR)

    def _rename(self, _frame: FrameType, _old: Any, new: Any, *_: Any) -> None:
        if file := self.in_project(new):
            self._written.add(file)

    def _list(self, frame: FrameType, path: Any) -> None:
        if not self._is_survey(frame) and (folder := self.in_project("." if path is None else path)):
            for seen in self._users(frame):
                if folder not in seen.folders:
                    seen.folders[folder] = self.names_in(folder)

    def _glob(self, frame: FrameType, folder: Any, pattern: Any) -> None:
        """pathlib never lists a folder that is absent, though a file put there would be read."""
        fixed = takewhile(lambda part: not set("*?[").intersection(part), Path(pattern).parts[:-1])
        if not (searched := Path(folder, *fixed)).exists():
            self._list(frame, searched)

    def _exec(self, frame: FrameType, code: Any) -> None:
        if getattr(code, "co_name", "") == "<module>" and (file := self._code_file(code.co_filename)):
            for seen in self._users(frame):
                seen.modules.add(file)
            loaded[file] = Loaded(content_of(file))

    def _import(self, frame: FrameType, name: str, *_: Any) -> None:
        for seen in self._users(frame):
            seen.imports.add(name.partition(".")[0])

    def _start(self, frame: FrameType, *_: Any) -> None:
        if not self._is_survey(frame):
            for seen in self._users(frame):
                seen.subprocess = True

    def _variable(self, frame: FrameType, name: str) -> None:
        if self._code_file(frame.f_code.co_filename) and _thread.copying != (id(frame), frame.f_lasti):
            for seen in self._users(frame):
                seen.variables.setdefault(name, os.environ.get(name))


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


def _modified(path: str) -> int | None:
    try:
        return Path(path).stat().st_mtime_ns
    except OSError:
        return None


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


_HANDLERS: dict[str, Callable[..., None]] = {
    "open": Watch._open,
    "sqlite3.connect": Watch._connect,
    "os.rename": Watch._rename,
    "os.listdir": Watch._list,
    "os.scandir": Watch._list,
    "pathlib.Path.glob": Watch._glob,
    "pathlib.Path.rglob": Watch._glob,
    "exec": Watch._exec,
    "import": Watch._import,
    **dict.fromkeys(("subprocess.Popen", "os.system", "os.posix_spawn", "os.spawn", "os.fork"), Watch._start),
}


def _tell(handler: Callable[..., None], frame: FrameType | None, arguments: tuple[Any, ...]) -> None:
    if frame is None or _thread.looking:
        return
    _thread.looking = True
    try:
        running = _running.get()
        for watch in [running[0]] if running else _watches[-1:]:
            handler(watch, frame, *arguments)
    except (OSError, TypeError, ValueError):
        pass  # a bad path, which the call itself will report
    finally:
        _thread.looking = False


def _asker() -> FrameType | None:
    """The frame that asked the environment, past `os.getenv` and the methods of a mapping."""
    frame: FrameType | None = sys._getframe(2)
    while frame and frame.f_code.co_name in ("get", "getenv", "__contains__", "setdefault", "__iter__"):
        if _module_of(frame) not in ("os", "collections.abc", "_collections_abc") or _goes_through_values(frame):
            break
        frame = frame.f_back
    return frame


def _goes_through_values(frame: FrameType) -> bool:
    return frame.f_code.co_name == "__iter__" and "key" in frame.f_code.co_varnames


@cache
def _install() -> None:
    """Once, since an audit hook cannot be removed. Reading a variable raises no audit event."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _HANDLERS and _watches:
            _tell(_HANDLERS[event], sys._getframe().f_back, arguments)

    plain: Any = type(os.environ)
    get, iterate = plain.__getitem__, plain.__iter__

    def watched_get(self: Any, name: Any) -> Any:
        if _watches and isinstance(name, str):
            _tell(Watch._variable, _asker(), (name,))
        return get(self, name)

    def watched_iterate(self: Any) -> Any:
        if _watches and (frame := _asker()):  # `dict(os.environ)` asks for every variable, and depends on none
            _thread.copying = (id(frame), frame.f_lasti)
        return iterate(self)

    plain.__getitem__, plain.__iter__ = watched_get, watched_iterate
    sys.addaudithook(hook)
