"""Finds the object that `module:name` or `path/to/file.py:name` stands for."""

import importlib
import sys
import traceback
from collections.abc import Sequence
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from regate.collector.failures import describe
from regate.datasets.support.errors import RegateError
from regate.datasets.support.wording import did_you_mean

_USUAL_METHODS = ("invoke", "run", "chat", "query")


def load_object(reference: str, role: str, folders: Sequence[str | Path], *, to_call: bool = True) -> Any:
    """Modules are sought in `folders` before the installed ones. `role` names the object in messages."""
    place, _, name = reference.rpartition(":")
    if not place or not name:
        raise RegateError(f"Give the {role} as module:function, not {reference!r}.")
    file, sought = None, list(map(Path, folders))
    if place.endswith(".py"):
        file = next((folder / place for folder in sought if (folder / place).is_file()), None)
        if file is None:
            raise RegateError(f"Cannot load the {role} {reference}: there is no file {place}.")
        sought, place = [file.parent, *sought], file.stem
    importlib.invalidate_caches()
    _make_importable(place.split(".")[0], sought)
    try:
        found: Any = importlib.import_module(place)
    except (Exception, SystemExit) as error:
        raise RegateError(f"Cannot import the {role} {reference}: {describe(error)}{_import_hint(error)}") from None
    if file and Path(getattr(found, "__file__", None) or "").resolve() != file.resolve():
        raise RegateError(f"Cannot load the {role} {reference}: another module is called {place!r}. Rename the file.")
    for part in name.split("."):
        if not hasattr(found, part):
            owner = getattr(found, "__file__", place)
            raise RegateError(
                f"Cannot load the {role} {reference}: {owner} has no {part!r}.{did_you_mean(part, dir(found))}"
            )
        found = getattr(found, part)
    if to_call:
        require_callable(found, reference, role)
    return found


def require_callable(found: object, reference: str, role: str) -> None:
    if not callable(found):
        method = next((name for name in _USUAL_METHODS if hasattr(found, name)), None)
        hint = f" Name its method, {reference}.{method}, or a function that calls it." if method else ""
        raise RegateError(f"The {role} {reference} is a {type(found).__name__}, which cannot be called.{hint}")


def where_raised(error: BaseException) -> str:
    """` (file.py, line 3)` for the innermost frame that is the user's own, or nothing."""
    libraries = (sys.base_prefix, sys.prefix, str(Path(__file__).parents[1]), "<")
    frames = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    own = [(file, line) for file, line in frames if not file.startswith(libraries)]
    return f" ({Path(own[-1][0]).name}, line {own[-1][1]})" if own else ""


def _make_importable(module: str, folders: Sequence[Path]) -> None:
    """A folder that does not hold the module stays off the path, where its files could hide installed packages."""
    holders = [folder for folder in folders if PathFinder.find_spec(module, [str(folder)])]
    wanted = [str(folder) for folder in folders if folder in holders or folder == Path.cwd()]
    sys.path[:0] = [folder for folder in dict.fromkeys(wanted) if folder not in sys.path]


def _import_hint(error: BaseException) -> str:
    missing = f". It was sought with {sys.executable}. Run from the agent's folder, or name its Python with --python."
    return where_raised(error) + (missing if isinstance(error, ModuleNotFoundError) else "")
