"""Changing a library's functions, as soon as it has been imported."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Tap = Callable[[Any], None]


def around(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """Replace `owner.name` with the decorated function, which gets the original as its first argument."""

    def replace(wrapper: Callable[..., Any]) -> None:
        original = getattr(owner, name)

        @functools.wraps(original)
        def replacement(*args: Any, **kwargs: Any) -> Any:
            return wrapper(original, *args, **kwargs)

        setattr(owner, name, replacement)

    return replace


def around_async(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """As `around`, for a coroutine function: instrumentation that wraps it next asks which kind it is."""

    def replace(wrapper: Callable[..., Any]) -> None:
        original = getattr(owner, name)

        @functools.wraps(original)
        async def replacement(*args: Any, **kwargs: Any) -> Any:
            return await wrapper(original, *args, **kwargs)

        setattr(owner, name, replacement)

    return replace


def when_imported(name: str, tap: Tap, failed: Callable[[str], None]) -> None:
    def apply(module: ModuleType) -> None:
        try:
            tap(module)
        except AttributeError:  # a version that is laid out differently
            failed(name)

    if name in sys.modules:
        apply(sys.modules[name])
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
    _finder.waiting[name] = apply


class _Finder:
    def __init__(self) -> None:
        self.waiting: dict[str, Tap] = {}
        self._asking: set[str] = set()  # other import hooks ask every finder in turn, as this one does

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self.waiting or name in self._asking:
            return None
        self._asking.add(name)
        try:
            found = (each.find_spec(name, path, target) for each in sys.meta_path if hasattr(each, "find_spec"))
            spec = next(filter(None, found), None)
        finally:
            self._asking.discard(name)
        if spec and spec.loader:
            spec.loader = _Loader(spec.loader, self.waiting[name])  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, loader: Any, then: Tap) -> None:
        self._loader, self._then = loader, then

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._loader.exec_module(module)
        self._then(module)


_finder = _Finder()
