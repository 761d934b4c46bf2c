"""A package's public names, imported on first use so that `--help` does not wait for numpy."""

import importlib
from collections.abc import Callable
from typing import Any


def lazily(package: str, **modules: str) -> Callable[[str], Any]:
    """A `__getattr__` for the package. Each keyword is a name, with the module below the package that has it."""

    def exported(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{package}.{modules[name]}"), name)

    return exported
