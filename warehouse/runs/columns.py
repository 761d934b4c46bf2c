"""Arrow columns as numpy arrays. Arrow's own `to_numpy` imports pandas, which would double the gate's start-up."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from regate.datasets.support.arrays import to_numpy
from regate.datasets.support.errors import RegateError

Ints = NDArray[np.integer]
Floats = NDArray[np.floating]
Bools = NDArray[np.bool_]
MISSING = -1
_TIME, _PLAIN = pa.timestamp("us", "UTC"), (pa.float64(), pa.int64(), pa.int32())


@dataclass(frozen=True)
class Labels:
    """A text column: its distinct values, and each row's place among them."""

    names: list[str]
    codes: Ints  # MISSING for null

    def among(self, *wanted: str) -> Bools:
        if not set(wanted).intersection(self.names):
            return np.zeros(len(self.codes), bool)
        return np.array([name in wanted for name in self.names] + [False])[self.codes]

    def recoded(self, places: Mapping[str, int]) -> Ints:
        if not self.names:
            return self.codes
        return np.array([places.get(name, MISSING) for name in self.names] + [MISSING])[self.codes]


def labels(table: pa.Table, name: str) -> Labels:
    if (values := _filled(table, name)) is None:
        return Labels([], _repeated(MISSING, table.num_rows))
    encoded = _whole(values if pa.types.is_dictionary(values.type) else values.dictionary_encode())
    return Labels(
        [str(value) for value in encoded.dictionary.to_pylist()], to_numpy(encoded.indices, MISSING).astype(np.intp)
    )


def numbers(table: pa.Table, name: str) -> Floats:
    """NaN where the value, or the whole column, is missing. Times become microseconds and flags 0 or 1."""
    if (values := _filled(table, name)) is None:
        return _repeated(np.nan, table.num_rows)
    column = _whole(values)
    try:
        if name == "started_at" and not pa.types.is_integer(column.type):
            column = (column if column.type == _TIME else column.cast(_TIME, safe=False)).view(pa.int64())
        if column.type in _PLAIN and not column.null_count:  # Arrow's cast is slow to set up
            return np.from_dlpack(column).astype(float, copy=False)
        return to_numpy(column.cast(pa.float64(), safe=False), np.nan)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise RegateError(f"The column {name} holds {column.type} values that cannot be read: {error}") from error


def _filled(table: pa.Table, name: str) -> pa.ChunkedArray | None:
    """None if the column is absent or holds no value."""
    if not table.schema.get_all_field_indices(name):
        return None
    values = table[name]
    return values if values.null_count < len(values) else None


def _whole(values: pa.ChunkedArray) -> pa.Array:
    return values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()


@lru_cache(64)
def _repeated(value: float, rows: int) -> NDArray[Any]:
    """Read-only, and as small as one value."""
    return np.broadcast_to(value, rows)


def named(names: list[str], chosen: Bools | np.bool_) -> list[str]:
    return [names[place] for place in np.flatnonzero(chosen)]
