"""What the worker's watch has reported, over all the worker's restarts."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from regate.collector.worker.project_files import ProjectFiles, modified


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
class Interpreter:
    """The worker's, as users' code has left it."""

    path: list[str] = field(default_factory=list)
    directory: str = field(default_factory=lambda: str(Path.cwd()))
    environment: dict[str, str] = field(default_factory=os.environ.copy)
    imported: set[str] = field(default_factory=set)  # top-level names
    places: dict[str, list[str]] = field(default_factory=dict)  # of top-level names, as far as they are the project's
    origins: dict[str, list[str]] = field(default_factory=dict)  # the same, wherever they are
    files: set[str] = field(default_factory=set)  # of the project's modules that it has imported


class Watched(ProjectFiles):
    def __init__(self, root: str, skipped: Iterable[str] = ()) -> None:
        super().__init__(root, skipped)
        self.owners: dict[str, Seen] = {}
        self.threads: dict[str, Seen] = {}  # those without an owner, by the project's outermost file on them, or ""
        self.sources: dict[str, bytes | None] = {}  # of modules, as they were first imported
        self.interpreter = Interpreter()
        self.edited: set[str] = set()  # files that a later import found different
        self._lines: dict[str, dict[int, Seen]] = {}
        self._written: set[str] = set()
        self._databases: dict[str, int | None] = {}

    def note(self, user: Sequence[Any] | None, what: str, name: str, value: Any) -> None:
        """One report of `worker/watching.py`. The first value holds."""
        if user:
            self._note_use(user, what, name, value)
        elif what == "written":
            self._written.add(name)
        elif what == "database":
            self._databases.setdefault(name, value)
        elif what == "source":
            self.interpreter.files.add(name)
            if self.sources.setdefault(name, value) != value:
                self.edited.add(name)
        else:
            known = self.interpreter
            known.path = list(dict.fromkeys([*value["path"], *known.path]))  # a restart begins with less
            known.directory, known.environment = value["directory"], known.environment | value["environment"]
            known.imported |= value["imported"].keys()
            known.places = value["editable"] | value["imported"] | known.places
            known.origins = value["origins"] | known.origins
            known.files |= set(value["files"])

    def written(self) -> set[str]:
        """The files that anything in the worker wrote."""
        return self._written | {path for path, then in self._databases.copy().items() if modified(path) != then}

    def at_import(self, file: str, lines: range | None = None) -> Seen:
        """What the module used while it was imported, or what those of its lines did."""
        found = Seen()
        for line, seen in self._lines.get(file, {}).copy().items():
            if lines is None or line in lines:
                found.add(seen)
        return found

    def _note_use(self, user: Sequence[Any], what: str, name: str, value: Any) -> None:
        kind, who, line = user
        if kind == "line":
            seen = self._lines.setdefault(who, {}).setdefault(line, Seen())
        else:
            seen = (self.owners if kind == "owner" else self.threads).setdefault(who, Seen())
        match what:
            case "module":
                seen.modules.add(name)
            case "import":
                seen.imports.add(name)
                self.interpreter.imported.add(name)  # it may crash before it is described again
            case "file":
                if seen.files.setdefault(name, value) != value and kind == "line":
                    self.edited.add(name)
            case "folder":
                seen.folders.setdefault(name, value)
            case "variable":
                seen.variables.setdefault(name, value)
            case "subprocess":
                seen.subprocess = True
