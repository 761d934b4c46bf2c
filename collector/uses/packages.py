"""Installed distributions and their versions, by the names of their folders, since `importlib.metadata` is slow."""

import contextlib
import re
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path


def installed() -> dict[str, str]:
    return {name: version for name, (version, _) in _distributions().items()}


def providing(modules: Iterable[str]) -> dict[str, str]:
    """The distributions that provide these top-level modules."""
    distributions = _distributions()
    wanted = {name for name in modules if name in sys.modules} - sys.stdlib_module_names - {"regate"}
    found = {_normal(name) for name in wanted} & distributions.keys()
    if others := {name for name in wanted if _normal(name) not in found}:
        found |= {name for name, (_, folder) in distributions.items() if others & _modules_of(folder)}
    return {name: distributions[name][0] for name in found}


def _distributions() -> dict[str, tuple[str, Path]]:
    found = {}
    for entry in reversed(sys.path):
        for folder in Path(entry).glob("*.dist-info"):
            name, _, version = folder.stem.partition("-")
            found[_normal(name)] = (version, folder)
    return found


@cache
def _modules_of(folder: Path) -> set[str]:
    with contextlib.suppress(OSError):
        return set((folder / "top_level.txt").read_text(errors="replace").split())
    with contextlib.suppress(OSError):
        return set(re.findall(r"\n(\w+)(?:/|\.py,)", "\n" + (folder / "RECORD").read_text(errors="replace")))
    return set()


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()
