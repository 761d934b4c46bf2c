"""Arrow's arrays from Python's values, and as numpy's. Its own conversions import pandas, which is slow."""

from array import array
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from itertools import accumulate, chain
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TYPE_CODES = {pa.int32(): "i", pa.int64(): "q", pa.float64(): "d"}


def column(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    """What `pa.array(values, kind)` gives, for the types that regate uses."""
    if values and values[0] is None and all(value is None for value in values):
        return pa.nulls(len(values), kind)
    if kind == pa.bool_():
        return column(values, pa.int32()).cast(kind) if None in values else _bits(values)
    if pa.types.is_timestamp(kind):
        microseconds = [value and (value - _EPOCH) // timedelta(microseconds=1) for value in values]
        return column(microseconds, pa.int64()).view(kind)
    present = [value is not None for value in values]
    validity = None if all(present) else _bits(present).buffers()[1]
    if kind in (pa.string(), pa.binary()):
        texts = [value.encode(errors="replace") if isinstance(value, str) else value or b"" for value in values]
        return pa.Array.from_buffers(kind, len(values), [validity, _offsets(texts), pa.py_buffer(b"".join(texts))])
    if pa.types.is_list(kind):
        lists = [value or () for value in values]
        items = column(list(chain.from_iterable(lists)), kind.value_type)
        return pa.Array.from_buffers(kind, len(values), [validity, _offsets(lists)], children=[items])
    numbers = array(_TYPE_CODES[kind], [value or 0 for value in values])
    return pa.Array.from_buffers(kind, len(values), [validity, pa.py_buffer(numbers)])


def constant(value: Any, kind: pa.DataType, length: int) -> pa.Array:
    return pa.repeat(column([value], kind)[0], length)


def to_numpy(values: pa.Array | pa.ChunkedArray, null: float) -> NDArray[Any]:
    """Numbers or flags, with `null` for those that are missing. The result may be read-only."""
    if values.type == pa.bool_():
        return to_numpy(values.cast(pa.int32()), null) > 0
    filled = values.fill_null(column([null], values.type)[0]) if values.null_count else values
    return np.from_dlpack(filled.combine_chunks() if isinstance(filled, pa.ChunkedArray) else filled)


def _bits(values: Sequence[Any]) -> pa.Array:
    digits = "".join(["1" if value else "0" for value in reversed(values)])
    packed = int(digits or "0", 2).to_bytes(len(values) // 8 + 1, "little")
    return pa.Array.from_buffers(pa.bool_(), len(values), [None, pa.py_buffer(packed)])


def _offsets(parts: Iterable[Sequence[Any]]) -> pa.Buffer:
    return pa.py_buffer(array("i", accumulate(map(len, parts), initial=0)))
