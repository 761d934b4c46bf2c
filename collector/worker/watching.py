"""Sees which files, folders, variables and modules a user's code uses, and on whose behalf it was running.

Each first use is told to the parent at once, so that a crash loses none. `uses/seen.py` gathers them there.
"""

import contextlib
import importlib.util
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from functools import cache
from importlib.machinery import ModuleSpec
from itertools import takewhile
from pathlib import Path
from types import FrameType
from typing import Any

from regate.collector.worker import calls
from regate.collector.worker.project_files import ProjectFiles, content_of, modified

AGENT = "agent"  # as an owner

_WRITING = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_IMPORTERS = ("importlib._bootstrap", "_frozen_importlib", "zipimport")
_READS_SOURCE = (*_IMPORTERS, "tokenize", "linecache")
_SURVEYS = (*_IMPORTERS, "importlib.metadata", "importlib_metadata", "pkg_resources", "platform", "ctypes.util", "uuid")
_NOT_COPIED = {*sys.stdlib_module_names, "regate", "__main__"}


User = tuple[str, str, int]  # ("owner", name, 0), ("thread", file, 0), or ("line", file, number) during its import

_environment = os.environ  # a hook may put a dictionary in its place
_watch: "Watch | None" = None
_imports: dict[str, list[dict[str, Any]]] = {}  # by module file, what was reported of its import
_owner: ContextVar[str | None] = ContextVar("regate_owner", default=None)


class _Thread(threading.local):
    looking = False  # the hook's own reading raises events too
    copying: tuple[int, int] | None = None  # the instruction that last went through the whole environment


_thread = _Thread()


def start(root: str, skipped: Iterable[str]) -> None:
    global _watch
    _install()
    _watch = Watch(root, skipped)
    _watch.recall_imports()
    describe_interpreter()


@contextlib.contextmanager
def running(owner: str) -> Iterator[None]:
    """What is used in this block, and in the tasks that it starts, is the owner's."""
    token = _owner.set(owner)
    try:
        yield
    finally:
        _owner.reset(token)
        describe_interpreter()


def describe_interpreter() -> None:
    _tell(Watch._describe, sys._getframe(), ())


class Watch(ProjectFiles):
    def __init__(self, root: str, skipped: Iterable[str]) -> None:
        super().__init__(root, skipped)
        self.process = os.getpid()
        self._told: set[tuple[User | None, str, str]] = set()
        self._loaded: set[str] = set()
        self._described: set[str] = set()  # modules
        self._interpreter: tuple[Any, ...] = ()
        self._describing = threading.Lock()
        self._home = {threading.get_ident(), threading.main_thread().ident}
        self._code_file = cache(self._file_of_code)

    def _file_of_code(self, name: str) -> str | None:
        return None if name.startswith(("<", *self.skipped)) else self.in_project(name)

    def recall_imports(self) -> None:
        """Where the worker is its parent's process, a module that an earlier run imported is not run again."""
        present = {_names_of(module).get("__file__") for module in sys.modules.copy().values()} if _imports else ()
        for file in filter(self.in_project, _imports.keys() & present):
            for report in _imports[file]:
                calls.announce("used", **report)

    def _note(self, user: User | None, what: str, name: str, value: Callable[[str], Any] | None = None) -> None:
        if (user, what, name) not in self._told:
            report = {"user": user, "what": what, "name": name, "value": value and value(name)}
            calls.announce("used", **report)
            self._told.add((user, what, name))
            if what == "source":
                _imports[name] = [report]
            elif user and user[0] == "line":
                _imports[user[1]].append(report)

    def _use(self, frame: FrameType, what: str, name: str, value: Callable[[str], Any] | None = None) -> None:
        if user := self._user(frame):
            self._note(user, what, name, value)

    def _user(self, frame: FrameType | None) -> User | None:
        """Whom to note a use for: the line of the module that is being imported, else whoever is running."""
        outermost = ""
        while frame:
            if file := self._code_file(frame.f_code.co_filename):
                if frame.f_code.co_name == "<module>" and file in self._loaded:
                    return "line", file, frame.f_lineno or 0
                outermost = file
            frame = frame.f_back
        if owner := _owner.get():
            return "owner", owner, 0
        # A thread that user code starts has no owner, so it is known by the project's outermost file on it, or "".
        return None if threading.get_ident() in self._home else ("thread", outermost, 0)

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
            self._note(None, "written", file)
        elif (None, "written", file) not in self._told and not Path(file).is_dir():
            if flags & os.O_RDWR:
                self._note(None, "database", file, modified)
            self._use(frame, "file", file, content_of)

    def _connect(self, frame: FrameType, database: Any) -> None:
        if (path := os.fsdecode(database).removeprefix("file:").partition("?")[0]) not in ("", ":memory:"):
            self._open(frame, path, None, os.O_RDWR)

    def _rename(self, _frame: FrameType, _old: Any, new: Any, *_: Any) -> None:
        if file := self.in_project(new):
            self._note(None, "written", file)

    def _list(self, frame: FrameType, path: Any) -> None:
        if not self._is_survey(frame) and (folder := self.in_project("." if path is None else path)):
            self._use(frame, "folder", folder, self.names_in)

    def _glob(self, frame: FrameType, folder: Any, pattern: Any) -> None:
        """pathlib never lists a folder that is absent, though a file put there would be read."""
        fixed = takewhile(lambda part: not set("*?[").intersection(part), Path(pattern).parts[:-1])
        if not (searched := Path(folder, *fixed)).exists():
            self._list(frame, searched)

    def _exec(self, frame: FrameType, code: Any) -> None:
        if getattr(code, "co_name", "") == "<module>" and (file := self._code_file(code.co_filename)):
            self._use(frame, "module", file)
            self._note(None, "source", file, content_of)
            self._loaded.add(file)

    def _import(self, frame: FrameType, name: str, *_: Any) -> None:
        if (top := name.partition(".")[0]) not in sys.stdlib_module_names:
            self._use(frame, "import", top)

    def _start(self, frame: FrameType, *_: Any) -> None:
        if not self._is_survey(frame):
            self._use(frame, "subprocess", "")

    def _variable(self, frame: FrameType, name: str) -> None:
        if self._code_file(frame.f_code.co_filename) and _thread.copying != (id(frame), frame.f_lasti):
            self._use(frame, "variable", str.__str__(name), _environment.get)  # an enum cannot be sent

    def _describe(self, _frame: FrameType) -> None:
        """What the parent needs to resolve names as this interpreter does, whenever it has changed."""
        with self._describing:
            variables = _environment._data.copy()  # type: ignore[attr-defined]  # decoding is too slow for each trial
            now = (len(sys.modules), sys.path[:], os.getcwd(), variables)  # noqa: PTH109
            if now == self._interpreter:
                return
            self._interpreter = now
            fresh = {name: _names_of(m) for name, m in sys.modules.copy().items() if name not in self._described}
            self._described |= fresh.keys()
            places = {name: self._places(names.get("__spec__")) for name, names in fresh.items() if "." not in name}
            files = (names.get("__file__") for names in fresh.values())
            value = {
                "imported": places,
                "origins": {name: places_of(fresh[name].get("__spec__")) for name in places.keys() - _NOT_COPIED},
                "editable": {name: self._places(_spec_of(name)) for name in _editable(fresh)},
                "files": [own for file in files if isinstance(file, str) and (own := self._code_file(file))],
                "path": [os.path.abspath(entry) for entry in sys.path if isinstance(entry, str)],  # noqa: PTH100
                "directory": str(Path.cwd()),
                "environment": _environment.copy(),
            }
            calls.announce("used", user=None, what="interpreter", name="", value=value)

    def _places(self, spec: Any) -> list[str]:
        return list(filter(None, map(self._code_file, places_of(spec))))


def places_of(spec: Any) -> list[str]:
    """A package's folders, or a module's file."""
    if not isinstance(spec, ModuleSpec):
        return []
    return list(spec.submodule_search_locations or [str(spec.origin)] * spec.has_location)


def _spec_of(name: str) -> ModuleSpec | None:
    try:
        return importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return None


def _editable(modules: dict[str, dict[str, Any]]) -> set[str]:
    """The top-level names that an editable install serves from outside the path, by setuptools or by `editables`."""
    tables = [names.get("MAPPING") for name, names in modules.items() if name.startswith("__editable__")]
    tables.append(getattr(modules.get("editables.redirector", {}).get("RedirectingFinder"), "_redirections", None))
    return {name.partition(".")[0] for table in tables for name in table or ()}


def _names_of(module: object) -> dict[str, Any]:
    try:  # not `getattr`, which would wake a lazy module
        return object.__getattribute__(module, "__dict__")  # type: ignore[no-any-return]
    except AttributeError:
        return {}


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
    if frame is None or _watch is None or _thread.looking or _watch.process != os.getpid():  # a fork cannot send
        return
    _thread.looking = True
    try:
        handler(_watch, frame, *arguments)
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
        if event in _HANDLERS and calls.parents:
            _tell(_HANDLERS[event], sys._getframe().f_back, arguments)

    plain: Any = type(_environment)
    get, iterate = plain.__getitem__, plain.__iter__

    def watched_get(self: Any, name: Any) -> Any:
        if calls.parents and isinstance(name, str):
            _tell(Watch._variable, _asker(), (name,))
        return get(self, name)

    def watched_iterate(self: Any) -> Any:
        if calls.parents and (frame := _asker()):  # `dict(os.environ)` asks for every variable, and depends on none
            _thread.copying = (id(frame), frame.f_lasti)
        return iterate(self)

    plain.__getitem__, plain.__iter__ = watched_get, watched_iterate
    sys.addaudithook(hook)
