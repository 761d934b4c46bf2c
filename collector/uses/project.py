"""The user's project: which files are its own, and which of them an import stands for."""

import ast
import glob
import os
import time
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from importlib.machinery import PathFinder
from pathlib import Path

from regate.collector.ci.git import git_output
from regate.collector.config import Config
from regate.collector.uses.copies import original_of, source_folders
from regate.collector.uses.neighbours import repository_root
from regate.collector.uses.seen import Watched
from regate.collector.uses.syntax import imports_in, parsed
from regate.collector.worker.project_files import content_of
from regate.collector.worker.watching import places_of
from regate.datasets.support.errors import RegateError
from regate.warehouse.storage.cache import user_cache

_OWN_PACKAGES = ("analyzer", "collector", "dashboard", "datasets", "warehouse")


class Project:
    """Its root is the git repository's, else the folder of regate.toml. A module is a file, or a package's folder."""

    def __init__(self, config: Config, warehouse: str | None = None) -> None:
        folder = config.folder.resolve()
        self.root = repository_root(config)
        own = [Path(__file__).parents[2] / package for package in _OWN_PACKAGES]
        self.watch = Watched(str(self.root), map(str, filter(None, [*own, user_cache(), warehouse, config.suite])))
        self.environment = os.environ.copy()  # before any of its code has run
        self._started = time.time()
        self._folders = [Path.cwd(), folder, *([config.suite.parent] if config.suite else [])]
        self._tops: dict[tuple[str, Path | None], Path | None] = {}
        self._originals: dict[str, Path | None] = {}
        self._sources: dict[str, bytes | None] = {}
        self._imports: dict[str, list[ast.Import | ast.ImportFrom]] = {}

    def relative(self, path: str) -> str:
        return Path(path).relative_to(self.root).as_posix()

    @cached_property
    def files(self) -> list[str]:
        """Those that git keeps or would keep."""
        if self._listed is not None:
            return [file for file in map(self.watch.in_project, sorted(self._listed)) if file]
        return sorted(self._under(self.root))

    def keeps(self, file: str) -> bool:
        """False for what git ignores, which no change can bring with it."""
        if self._listed is None or file in self._listed:
            return True
        return any(str(folder) in self._listed for folder in Path(file).parents)  # a submodule, or a link

    def is_output(self, file: str) -> bool:
        """Whether it was written since the run began, by this process or another."""
        try:
            return file in self.watch.written() or self._started <= Path(file).stat().st_mtime <= time.time()
        except OSError:
            return True

    def refuse_edits(self) -> None:
        """A worker that is started again imports everything anew, and must find what the first one found."""
        self.originals()
        if self.watch.edited and (edited := sorted(filter(self.keeps, self.watch.edited - self.watch.written()))):
            raise RegateError(
                f"{self.relative(edited[0])} changed during the run and was loaded again, so its trials would be of "
                "two versions. Start a new run."
            )

    def originals(self) -> dict[str, Path]:
        """By name, the project's packages of which the worker has imported a copy. They stand for it."""
        interpreter = self.watch.interpreter
        for name in interpreter.origins.keys() - self._originals.keys():
            copies = () if interpreter.places.get(name) else map(Path, interpreter.origins[name])
            found = (original_of(copy, self.root, self._source_folders, self._listed or ()) for copy in copies)
            self._originals[name] = next(filter(None, found), None)
        return {name: original for name, original in self._originals.items() if original}

    @cached_property
    def _source_folders(self) -> list[Path]:
        return source_folders(self._listed or ())

    def matching(self, pattern: str) -> list[str]:
        """The files of a path, folder or glob, from the first folder that has any."""
        for folder in (*self._folders[1:], self.root):
            paths = (folder / match for match in glob.glob(pattern, root_dir=folder, recursive=True))  # noqa: PTH207
            if found := [file for path in paths for file in self._under(path)]:
                return found
        return []

    def _under(self, path: Path) -> Iterator[str]:
        if not (inside := self.watch.in_project(path)):
            return
        if path.is_file():
            yield inside
        elif not path.is_symlink() and not (path / "pyvenv.cfg").exists():
            for name in self.watch.names_in(inside) or ():
                yield from self._under(path / name)

    @cached_property
    def _listed(self) -> set[str] | None:
        names = git_output("-C", str(self.root), "ls-files", "-z", "--cached", "--others", "--exclude-standard")
        return None if names is None else {str(self.root / name) for name in names.split("\0") if name}

    def source(self, file: str) -> bytes | None:
        """As it was imported, if it was."""
        if file not in self._sources:
            self._sources[file] = self.watch.sources[file] if file in self.watch.sources else content_of(file)
        return self._sources[file]

    def file_of(self, module: Path | None) -> str | None:
        file = module / "__init__.py" if module and module.is_dir() else module
        return self.watch.in_project(file) if file and file.is_file() else None

    def entry(self, reference: str) -> tuple[str | None, str]:
        """The file and the name that `module:name` or `file.py:name` stands for, without importing anything."""
        place, _, name = reference.rpartition(":")
        if place.endswith(".py"):
            files = (folder / place for folder in self._folders)
            return self.file_of(next(filter(Path.is_file, files), None)), name
        return self.file_of(self.module(place)), name

    def module(self, name: str, importer: str | None = None, level: int = 0) -> Path | None:
        """None unless it is the project's."""
        parts = name.split(".") if name else []
        if level and importer:
            found: Path | None = Path(importer).parents[min(level, len(Path(importer).parents)) - 1]
        else:
            found = self._top(parts.pop(0), Path(importer).parent if importer else None) if parts else None
        for part in parts:
            found = submodule(found, part)
        return found

    def imported_by(self, files: Iterable[str], past: Callable[[str], bool] = bool) -> set[str]:
        """These modules and the project's that their import statements name, followed on from those `past` allows."""
        found, waiting = set[str](), list(files)
        while waiting:
            if (file := waiting.pop()) not in found:
                found.add(file)
                named = map(self.file_of, self._modules_named_in(file) if past(file) else ())
                waiting += filter(None, [*named, self._package_of(file)])
        return found

    def run_by(self, files: Iterable[str]) -> set[str]:
        """These modules and all that they have really imported, also before this run."""
        found, run = set(files), self.watch.interpreter.files
        for original in self.originals().values():  # whose imports are not watched
            run = run | {file for file in self.imported_by(found) if Path(file).is_relative_to(original)}
        while True:
            named = self.imported_by(found, (run | found).__contains__) & run
            if not (more := named.union(*(self.watch.at_import(file).modules for file in found)) - found):
                return found
            found |= more

    def packages_named_in(self, file: str) -> set[str]:
        return {name.partition(".")[0] for name, level in self._names_imported(file) if not level}

    def _package_of(self, file: str) -> str | None:
        folder = Path(file).parents[file.endswith("__init__.py")]
        return self.file_of(folder)

    def _modules_named_in(self, file: str) -> Iterator[Path | None]:
        return (self.module(name, file, level) for name, level in self._names_imported(file))

    def _names_imported(self, file: str) -> Iterator[tuple[str, int]]:
        if file not in self._imports:
            self._imports[file] = list(imports_in(parsed(self.source(file))))
        for node in self._imports[file]:
            if isinstance(node, ast.Import):
                yield from ((alias.name, 0) for alias in node.names)
            else:
                yield node.module or "", node.level
                yield from ((f"{node.module or ''}.{alias.name}".lstrip("."), node.level) for alias in node.names)

    def _top(self, name: str, beside: Path | None) -> Path | None:
        if (name, beside) not in self._tops:
            interpreter = self.watch.interpreter
            if original := self.originals().get(name):
                places = [str(original)]
            elif name in interpreter.places:
                places = interpreter.places[name]
            elif spec := PathFinder.find_spec(name, interpreter.path):
                places = places_of(spec)
            else:  # its folder may be put on the path later
                places = [str(found) for folder in (*self._folders, beside) if (found := submodule(folder, name))]
            self._tops[name, beside] = next((Path(path) for path in map(self.watch.in_project, places) if path), None)
        return self._tops[name, beside]


def submodule(package: Path | None, name: str) -> Path | None:
    if package is None or not name.isidentifier():
        return None
    folder, file = package / name, package / f"{name}.py"
    if file.is_file() and not (folder / "__init__.py").is_file():
        return file
    return folder if folder.is_dir() else None
