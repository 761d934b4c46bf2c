"""A file's rows as text, and how a column of a million cells is read: each distinct cell just once."""

import json
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, islice
from typing import Any, Generic, Self, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from regate.collector.importers import cells
from regate.datasets.support.arrays import column, to_numpy
from regate.datasets.support.errors import RegateError

PIECE_BYTES = 2**25

T = TypeVar("T")
U = TypeVar("U", bound=Hashable)
Integers = NDArray[np.signedinteger[Any]]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]


def to_arrow(values: NDArray[Any]) -> pa.Array:
    """Without a copy, and without the import of pandas that `pa.array` brings. NaN becomes null."""
    validity = pa.py_buffer(np.packbits(~np.isnan(values), bitorder="little")) if values.dtype.kind == "f" else None
    data = np.packbits(values, bitorder="little") if values.dtype == bool else np.ascontiguousarray(values)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [validity, pa.py_buffer(data)])


@dataclass(frozen=True)
class ParsedColumn(Generic[T]):
    """A column as its distinct values, and each row's index into them."""

    values: list[T]
    codes: Integers

    @classmethod
    def constant(cls, value: T, rows: int) -> Self:
        return cls([value], np.broadcast_to(np.int32(0), rows))

    def __getitem__(self, row: int) -> T:
        return self.values[int(self.codes[row])]

    def map(self, change: Callable[[T], U]) -> "ParsedColumn[U]":
        distinct: dict[U, int] = {}
        recoded = [distinct.setdefault(change(value), len(distinct)) for value in self.values]
        same_codes = len(distinct) == len(self.values)
        return ParsedColumn(list(distinct), self.codes if same_codes else np.array(recoded, np.int32)[self.codes])

    def take(self, rows: Integers) -> Self:
        return replace(self, codes=self.codes[rows])

    def each(self, measure: Callable[[T], Any]) -> NDArray[Any]:
        """The measure of each row's value."""
        measures = np.array([measure(value) for value in self.values])
        return measures.take(self.codes) if len(measures) > 1 else measures.repeat(len(self.codes))

    def labels(self) -> pa.DictionaryArray:
        """Text that stays encoded, which spares a large run's writer from encoding it again."""
        codes = to_arrow(self.codes.astype(np.int32, copy=False))
        return pa.DictionaryArray.from_arrays(codes, column(self.values, pa.string()), safe=False)

    def arrow(self, kind: pa.DataType) -> pa.Array:
        if not any(value is not None for value in self.values):
            return pa.nulls(len(self.codes), kind)
        return column(self.values, kind).take(to_arrow(self.codes))


@dataclass(frozen=True)
class FileRows:
    """What every reader gives: a row for each score, under the names of the flat format, with every cell as text.

    A column may be dictionary-encoded. Each text in a chunk's dictionary is then that of some row in the chunk.
    """

    file: str
    source: str  # the format
    table: pa.Table
    locate: Callable[[int], str]  # where in the file the reader found its nth row
    origins: Integers | None = None  # which of the reader's rows each row is, once rows were dropped or copied
    decimal_mark: cells.DecimalMark = cells.DecimalMark.POINT
    wide: bool = False  # several scores came from one row of the file, whose status is that of them all
    complete: bool = True
    lower_is_better: frozenset[str] = frozenset()  # evaluators that the file itself shows to be so
    unbounded: frozenset[str] = frozenset()  # evaluators whose values may be counts or the like, and no scores
    positions: Mapping[str, str] = field(default_factory=dict)  # the file's own id, where that is only a position
    notices: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return int(self.table.num_rows)

    def __contains__(self, name: str) -> bool:
        return name in self.table.column_names

    def pieces(self, name: str) -> Iterator["FileRows"]:
        """A long column bit by bit, so that its cells need not all be Python objects at once."""
        start, origins = 0, np.arange(len(self)) if self.origins is None else self.origins
        for chunk in self.table[name].chunks:
            yield replace(self, table=pa.table({name: chunk}), origins=origins[start : start + len(chunk)])
            start += len(chunk)
            pa.default_memory_pool().release_unused()  # what was made of that piece

    def take(self, rows: Integers) -> Self:
        origins = rows if self.origins is None else self.origins[rows]
        return replace(self, table=take_rows(self.table, rows), origins=origins)

    def with_column(self, name: str, cells: pa.Array) -> Self:
        return replace(self, table=self.table.set_column(self.table.column_names.index(name), name, cells))

    def place(self, row: int) -> str:
        return self.locate(int(row if self.origins is None else self.origins[row]))

    def refuse(self, row: int, problem: str) -> RegateError:
        return RegateError(f"{self.file}, {self.place(row)}: {problem}.")

    def refuse_cell(self, row: int, name: str, problem: str) -> RegateError:
        cell = self.table[name][row].as_py() or ""
        # A long cell is not quoted, since a secret cut in two could no longer be recognised.
        return self.refuse(row, f"{name} {cell!r} {problem}" if len(cell) <= 80 else f"{name} {problem}")

    def parsed(self, name: str, parse: Callable[[str], U | None]) -> ParsedColumn[U | None]:
        """The column read by `parse`, which never sees an empty cell. An absent column is all None."""
        if name not in self or self.table[name].null_count == len(self):
            return ParsedColumn.constant(None, len(self))
        encoded = pc.dictionary_encode(self.table[name]).combine_chunks()
        distinct = encoded.dictionary.to_pylist()
        codes = to_numpy(encoded.indices, len(distinct))
        texts: ParsedColumn[str | None] = ParsedColumn([*distinct, None] if encoded.null_count else distinct, codes)

        def read(text: str | None) -> U | None:
            try:
                return parse(text) if text else None
            except ValueError as problem:
                row = int(np.argmax(texts.codes == texts.values.index(text)))
                raise self.refuse_cell(row, name, str(problem)) from None

        return texts.map(read)

    def plain_numbers(self, name: str, kind: pa.DataType) -> Floats | None:
        """The column, with NaN for an empty cell, when it is written as programs write numbers."""
        if self.decimal_mark != cells.DecimalMark.POINT:
            return None
        try:
            return to_numpy(of_each_text(self.table[name], lambda texts: texts.cast(kind).cast(pa.float64())), np.nan)
        except pa.ArrowInvalid:
            return None

    def amounts(self, name: str, *, whole: bool) -> Floats:
        """A column of counts or durations, with NaN for an empty cell."""
        values = self.plain_numbers(name, pa.int64() if whole else pa.float64())
        if values is None:
            parse = cells.whole_number if whole else cells.number
            read = self.parsed(name, lambda text: parse(text, self.decimal_mark))
            values = read.each(lambda value: np.nan if value is None else value)
        wrong = (values < 0) | (values > cells.LARGEST_COUNT) | (whole & (np.floor(values) < values))
        if wrong.any():
            kind = "whole number" if whole else "number"
            raise self.refuse_cell(int(wrong.argmax()), name, f"is not a {kind} from 0 to {cells.LARGEST_COUNT:,}")
        return values


def take_rows(table: pa.Table, rows: Integers) -> pa.Table:
    """Arrow's own `take` first joins each column into one array, which doubles it and ends at 2 GB of text."""
    if len(rows) == table.num_rows and (rows == np.arange(len(rows))).all():
        return table
    if (size := _plain_bytes(table)) < PIECE_BYTES or not len(rows):
        return unencoded(table).take(to_arrow(rows)) if len(rows) else table.slice(0, 0)
    batches = table.to_batches()
    starts = np.cumsum([0, *map(len, batches)])
    pieces = []
    for piece in np.array_split(rows, min(len(rows), 1 + size * len(rows) // table.num_rows // PIECE_BYTES)):
        order = np.argsort(piece, kind="stable")
        shares = zip(batches, starts, np.split(piece[order], np.searchsorted(piece[order], starts[1:])), strict=False)
        ascending = [batch.take(to_arrow(share - start)) for batch, start, share in shares if len(share)]
        pieces.append(unencoded(pa.Table.from_batches(ascending)).take(to_arrow(np.argsort(order))))
    return pa.concat_tables(pieces)


def _plain_bytes(table: pa.Table) -> int:
    """About its size without dictionaries."""
    encoded = (chunk for cells in table.columns if pa.types.is_dictionary(cells.type) for chunk in cells.chunks)
    return int(table.nbytes + sum(c.dictionary.nbytes * len(c) // max(1, len(c.dictionary)) for c in encoded))


def as_plain(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return cells.cast(pa.string()) if pa.types.is_dictionary(cells.type) else cells


def unencoded(table: pa.Table) -> pa.Table:
    return pa.table(list(map(as_plain, table.columns)), table.column_names)


def some_rows(table: pa.Table, start: int, length: int) -> pa.Table:
    """A plain slice would keep every other row's text in its dictionaries."""
    columns = [as_plain(cells.slice(start, length)).cast(cells.type) for cells in table.columns]
    return pa.table(columns, table.column_names)


def of_each_text(texts: pa.Array | pa.ChunkedArray, compute: Callable[[pa.Array], pa.Array]) -> pa.ChunkedArray:
    """Arrow's function of each cell, worked out once for a text that a dictionary holds."""
    if not pa.types.is_dictionary(texts.type):
        return compute(texts)
    chunks = _chunks(texts)
    results = compute(pa.chunked_array([chunk.dictionary for chunk in chunks])).combine_chunks()
    starts = accumulate((len(chunk.dictionary) for chunk in chunks), initial=0)
    return pa.chunked_array([results[start:].take(chunk.indices) for start, chunk in zip(starts, chunks, strict=False)])


def with_cells(texts: pa.Array | pa.ChunkedArray, rows: Mask, new: Iterable[str | None]) -> pa.ChunkedArray:
    """The column with `new` in those rows, and no trace of what stood there. Other chunks are not copied."""
    chunks, remaining = [], iter(new)
    for chunk in _chunks(texts):
        mask, rows = rows[: len(chunk)], rows[len(chunk) :]
        if own := list(islice(remaining, int(mask.sum()))):
            chunk = pc.replace_with_mask(chunk.cast(pa.string()), to_arrow(mask), column(own, pa.string()))
        chunks.append(chunk.cast(texts.type))
    return pa.chunked_array(chunks, texts.type)


def _chunks(values: pa.Array | pa.ChunkedArray) -> list[pa.Array]:
    return list(values.chunks) if isinstance(values, pa.ChunkedArray) else [values]


def text_table(records: Sequence[Mapping[str, Any]], names: Iterable[str]) -> pa.Table:
    """Records as DuckDB would read them from JSON Lines."""
    return pa.table({name: column([as_text(record.get(name)) for record in records], pa.string()) for name in names})


def as_text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def group_keys(*codes: Integers) -> Integers:
    """One number for each row, equal where all the codes are."""
    keys = np.zeros(len(codes[0]), np.int64)
    for code in codes:
        if size := int(code.max()):
            if (int(keys.max()) + 1) * (size + 1) >= 2**63:
                keys = np.unique(keys, return_inverse=True)[1]
            keys *= size + 1
            keys += code
    return keys
