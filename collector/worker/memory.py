"""Notices that an agent keeps a conversation where the next trial would find it."""

from __future__ import annotations

import gc
import re
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from functools import cache, partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

_MOST_OBJECTS = 20_000
_LARGE = 200  # items; such a container is looked into only once its length has changed
_SHORTEST_PART = 4  # characters
SHORTEST_SENTENCE = 12
# What they keep is no conversation's memory, or is reset for each trial.
_PASSED_OVER = frozenset(
    """
    _asyncio _io _thread asyncio boto3 botocore concurrent httpcore httpcore2 httpx httpx2 logging opentelemetry
    pydantic_core regate requests ssl strands threading typing unittest urllib3 weakref
    """.split()  # noqa: SIM905
)
_CONTAINERS = (dict, list, tuple, set, frozenset, deque)
_WRAPPERS = (partial, type(cache(len)))


class Memory:
    """The texts that the agent's object and modules hold, beside those that they held before the first trial."""

    def __init__(self, agent: object, name: str, *, modules: bool) -> None:
        """Without `modules`, only the agent's own object is looked at."""
        owner = agent.__self__ if isinstance(agent, MethodType) else agent
        self._roots = [(name, agent)] if modules else []
        self._owner = [] if isinstance(owner, FunctionType | type) else [(name, owner)]
        self._follows_code = modules
        self._lengths: dict[int, tuple[int, Any]] = {}
        self._sessions: set[str] = set()
        self._known = {text for _, text in self._texts(self._roots + self._owner, first=True)}

    def expect(self, session_id: str) -> None:
        """What is kept under a session's id, or beside it, is that session's alone."""
        self._sessions.add(session_id.rpartition("-")[0] or session_id)  # a round's ids differ only in their ends

    def holder_of(self, prompts: Iterable[Any]) -> str | None:
        """The name of what has kept one of the prompts. The agent's own object may not keep a part of one either."""
        fresh = {text: name for name, text in self._texts(self._roots + self._owner) if text not in self._known}
        if not fresh:
            return None
        said = {text for prompt in prompts for text in texts_of(prompt)}
        for text, name in fresh.items():
            if any(quotes(text, each) for each in said):
                return name
        parts = {text for text in fresh if len(text) >= _SHORTEST_PART and any(quotes(each, text) for each in said)}
        if not (parts and self._follows_code):
            return None
        return next((name for name, text in self._texts(self._owner) if text in parts), None)

    def _texts(self, roots: list[tuple[str, Any]], first: bool = False) -> Iterator[tuple[str, str]]:
        waiting, seen = deque(roots), set[int]()
        while waiting and len(seen) < _MOST_OBJECTS:
            name, value = waiting.popleft()
            if type(value) is str:
                yield name, value
            elif id(value) not in seen and type(value) not in (int, float, bool, bytes, type(None)):
                seen.add(id(value))
                try:
                    waiting += self._within(name, value, first)
                except RuntimeError:  # a running trial changed it
                    continue

    def _within(self, name: str, value: Any, first: bool) -> list[tuple[str, Any]]:
        kind = type(value)
        if issubclass(kind, _CONTAINERS):
            return [] if self._is_unchanged(value, first) else [(name, item) for item in self._items(value)]
        if issubclass(kind, ModuleType):
            return _named(vars(value)) if self._follows_code and _is_users(value.__name__) else []
        if issubclass(kind, type):
            return _named(vars(value)) if _is_users(value.__module__) else []
        if kind in _WRAPPERS:
            return [(name, held) for held in gc.get_referents(value)]
        if kind is MethodType:
            return [(name, value.__self__), (name, value.__func__)]
        if kind is FunctionType:
            return self._held_by_code(name, value) if self._follows_code else []
        module = str(kind.__module__)
        # An MCP client learns its tools' names in the first trial, and a prompt may well hold the same words.
        if module.partition(".")[0] in _PASSED_OVER or ("mcp" in module and not _is_users(module)):
            return []
        return [(name, held) for held in (kind, *_attributes(value))]

    def _held_by_code(self, name: str, function: FunctionType) -> list[tuple[str, Any]]:
        module = sys.modules.get(function.__globals__.get("__name__", ""))
        held = [module, function.__defaults__, function.__kwdefaults__, vars(function)]
        for cell in function.__closure__ or ():
            try:
                held.append(cell.cell_contents)
            except ValueError:  # not yet assigned
                continue
        return [(name, each) for each in held if each]

    def _is_unchanged(self, container: Any, first: bool) -> bool:
        if first and len(container) > _LARGE:
            self._lengths[id(container)] = len(container), container
            return True
        return id(container) in self._lengths and self._lengths[id(container)][0] == len(container)

    def _items(self, container: Any) -> list[Any]:
        if isinstance(container, dict):
            items = [item for key, item in dict.copy(container).items() if not self._names_session(key)]
        else:
            items = list(container)
        is_record = isinstance(container, dict | tuple)
        return [] if is_record and any(map(self._names_session, items)) else items

    def _names_session(self, key: Any) -> bool:
        if type(key) is tuple:
            return any(type(part) is str and self._names_session(part) for part in key)
        return type(key) is str and any(session in key for session in self._sessions)


def _named(namespace: Any) -> list[tuple[str, Any]]:
    return [(name, value) for name, value in list(namespace.items()) if not str(name).startswith("__")]


def _attributes(value: Any) -> Iterator[Any]:
    """Without running any of the object's code."""
    slots = getattr(type(value), "__slots__", ())
    for name in ("__dict__", "__pydantic_private__", *(slots if isinstance(slots, tuple | list) else ())):
        try:
            found = object.__getattribute__(value, name)
        except (AttributeError, TypeError):
            continue
        yield from list(found.values()) if name == "__dict__" and type(found) is dict else [found]


@cache
def _is_users(module: Any) -> bool:
    found = sys.modules.get(module)
    file = str(found and (vars(found).get("__file__") or vars(found).get("__path__")))
    is_known = str(module).partition(".")[0] in {*sys.stdlib_module_names, "regate", "__main__"}
    return not (is_known or "site-packages" in file or "dist-packages" in file)


def texts_of(prompt: Any) -> Iterator[str]:
    if isinstance(prompt, str):
        yield prompt.strip()
    elif isinstance(prompt, dict | list):  # of a payload, not its short settings
        items = prompt.values() if isinstance(prompt, dict) else prompt
        yield from (text for item in items for text in texts_of(item) if " " in text)


def quotes(text: str, part: str) -> bool:
    if not part or part not in text:
        return False
    return len(part) >= SHORTEST_SENTENCE or re.search(rf"(?<![\w.-]){re.escape(part)}(?![\w-])", text) is not None
