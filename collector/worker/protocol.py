"""Messages between the parent and a worker: tuples of built-in values, each sent with its length.

To the worker: `("ask", id, operation, fields)`, `("tell", id, value)`, `("check", id, seconds)` and `("exit", 0)`.
From it: `("event", id, kind, fields)`, `("result", id, value)`, `("error", id, data)` and `("checked", id, finding)`.
"""

import io
import pickle
from collections.abc import Iterator
from typing import Any

from regate.collector.worker.plain import Copy, copy_named

Message = tuple[Any, ...]
CALL_MARK = "regate_request_"  # with the request's id, the name of a frame under users' code; a crash's stack shows it

_HEADER = 8
_PICKLE_PROTOCOL = 4


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Copy):
            return copy_named, (type(value).__name__,), vars(value)
        if value is copy_named:
            return NotImplemented
        raise TypeError(f"A {type(value).__name__} cannot be sent between regate and its worker")


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        """A message can make its reader import or run nothing."""
        if (module, name) != (copy_named.__module__, copy_named.__name__):
            raise pickle.UnpicklingError(f"{module}.{name} is no plain data")
        return copy_named


def encoded(*message: Any) -> bytes:
    body = io.BytesIO()
    _Pickler(body, _PICKLE_PROTOCOL).dump(message)
    return body.tell().to_bytes(_HEADER, "big") + body.getvalue()


def take_messages(received: bytearray) -> Iterator[Message]:
    """Removes those that have arrived whole."""
    while len(received) >= (end := _HEADER + int.from_bytes(received[:_HEADER], "big")):
        body = io.BytesIO(received[_HEADER:end])
        del received[:end]
        yield _Unpickler(body).load()
