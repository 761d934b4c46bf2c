"""The objects that an agent holds: its tools, sub-agents and stores, found without running any of its code."""

from __future__ import annotations

import dis
import gc
import sys
from collections.abc import Iterator
from functools import cache
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

# Their objects hold no tools, or lead to everything in the process.
_OPAQUE = frozenset(
    (
        *("_asyncio", "_contextvars", "asyncio", "concurrent", "logging", "threading", "typing", "weakref"),
        *("anthropic", "botocore", "httpx", "httpx2", "openai", "opentelemetry", "pydantic_core"),
    )
)
_latest: list[Holdings] = []


class Holdings:
    """Follows attributes, containers and closures, and in the project's own functions the globals that they name."""

    def __init__(self, agent: object) -> None:
        self.agent = agent
        self.words: set[str] = set()
        """The names and strings in the project's own functions."""
        self.is_whole = True
        """False if one of those functions imports a module that has not been loaded yet."""
        self._package = _package(getattr(agent, "__func__", agent))
        self._by_class: dict[type, list[Any]] = {}
        seen, waiting = {id(agent): agent}, [agent]
        while waiting:
            found = waiting.pop()
            self._by_class.setdefault(type(found), []).append(found)
            for held in self._held_by(found):
                if id(held) not in seen and gc.is_tracked(held):
                    seen[id(held)] = held
                    waiting.append(held)

    def of(self, wanted: type) -> list[Any]:
        return [found for kind, group in self._by_class.items() if wanted in kind.__mro__ for found in group]

    def _held_by(self, found: Any) -> list[Any]:
        kind = type(found)
        if kind is FunctionType:
            own = self._named_by(found) if self._is_own(found.__globals__.get("__name__")) else ()
            return [found.__closure__, found.__defaults__, found.__kwdefaults__, vars(found), *own]
        if issubclass(kind, type):
            return [*vars(found).values(), *found.__bases__] if self._is_own(found.__module__) else []
        if issubclass(kind, (ModuleType, FrameType)) or _package(kind) in _OPAQUE:
            return []
        return gc.get_referents(found)

    def _named_by(self, function: FunctionType) -> list[Any]:
        words = set(_words(function.__code__))
        self.words |= words
        self.is_whole &= all(module in sys.modules for module in _imports(function.__code__))
        named = [function.__globals__[word] for word in words if word in function.__globals__]
        named += [sys.modules[word] for word in words if word in sys.modules]  # imported inside the function
        entered = set()
        for value in named:  # which grows, for `package.module.agent`
            if type(value) is ModuleType and value not in entered and self._is_own(value.__name__):
                entered.add(value)
                named += [vars(value)[word] for word in words if word in vars(value)]
        return named

    def _is_own(self, module: object) -> bool:
        return isinstance(module, str) and (module.partition(".")[0] == self._package or not _is_library(module))


def holdings_of(agent: object) -> Holdings:
    """As they were when it was first asked for, since one agent usually serves every trial."""
    found = next((holdings for holdings in _latest if holdings.agent is agent), None) or Holdings(agent)
    _latest[:] = [found, *(holdings for holdings in _latest if holdings is not found)][:2]  # and its builder
    return found


def _package(value: object) -> str | None:
    """That of a function or a class."""
    return str(value.__module__).partition(".")[0] if isinstance(value, (FunctionType, type)) else None


@cache
def _is_library(module: str) -> bool:
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    standard = module.partition(".")[0] in sys.stdlib_module_names
    return standard or "site-packages" in file or "dist-packages" in file or module.startswith("regate.collector")


def _words(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _words(constant)
        elif isinstance(constant, str):
            yield constant


@cache
def _imports(code: CodeType) -> list[str]:
    own = [step.argval for step in dis.get_instructions(code) if step.opname == "IMPORT_NAME"]
    return own + [name for inner in code.co_consts if isinstance(inner, CodeType) for name in _imports(inner)]
