"""What a function is made of, where no file says so: a closure, a lambda, a partial, or a notebook's."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType

from regate.warehouse.storage.keys import digest


def made_of(agent: object) -> str | None:
    """A digest of its code and fixed values. Counters, flags and containers may be its state, and are left out."""
    if not isinstance(agent, FunctionType | partial) or _is_in_a_file(agent):
        return None
    return digest(*_parts(agent, set()))[:8]


def _is_in_a_file(function: object) -> bool:
    names = vars(sys.modules.get(function.__module__) or sys)
    return "__file__" in names and names.get(getattr(function, "__qualname__", "")) is function


def _parts(value: object, seen: set[int]) -> Iterator[str]:
    if isinstance(value, str | float):
        yield repr(value)
    elif isinstance(value, frozenset):
        yield from sorted(part for each in value for part in _parts(each, seen))
    elif isinstance(value, tuple):
        for each in value:
            yield from _parts(each, seen)
    elif isinstance(value, partial):
        yield from _parts((value.func, value.args, *value.keywords.items()), seen)
    elif isinstance(value, CodeType):
        yield repr((value.co_code, value.co_names, [each for each in value.co_consts if isinstance(each, int)]))
        yield from _parts(value.co_consts, seen)
    elif isinstance(value, FunctionType) and _is_in_a_file(value):
        yield value.__qualname__
    elif isinstance(value, FunctionType) and id(value) not in seen:
        seen.add(id(value))
        named = tuple(map(value.__globals__.get, value.__code__.co_names))
        yield from _parts((value.__code__, value.__defaults__, named), seen)
        for cell in value.__closure__ or ():
            with suppress(ValueError):  # not yet assigned
                yield from _parts(cell.cell_contents, seen)
