"""A table as text: aligned for a terminal, as CSV for a spreadsheet, or as JSON."""

import csv
import io
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date, datetime
from decimal import Decimal
from itertools import count, repeat
from typing import Any

import pyarrow as pa

from regate.datasets.support.arrays import column
from regate.datasets.support.commandline import printable

CELL_WIDTH = 60
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")


def spreadsheet_text(text: str) -> str:
    """The text with an apostrophe before it, if a spreadsheet would otherwise run it as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def csv_text(names: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    return _csv_lines([names]) + _csv_lines(rows)


def csv_chunks(batches: pa.RecordBatchReader) -> Iterator[str]:
    yield _csv_lines([batches.schema.names])
    for batch in batches:
        yield _csv_lines(_rows(batch))


def json_chunks(batches: pa.RecordBatchReader) -> Iterator[str]:
    """A list with an object for each row."""
    before = "[\n"
    for batch in batches:
        if batch.num_rows:
            yield before + ",\n".join(_json_objects(batch))
            before = ",\n"
    yield "[]\n" if before == "[\n" else "\n]\n"


def json_lines(batches: pa.RecordBatchReader) -> Iterator[str]:
    for batch in batches:
        yield "".join(f"{line}\n" for line in _json_objects(batch))


def aligned(batches: pa.RecordBatchReader) -> Iterator[str]:
    table = batches.read_all()
    columns = []
    for name, values in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_timestamp(values.type):
            values = values.cast(pa.timestamp("s"), safe=False).cast(pa.string())
        header, shown = _terminal_cell(name), _each_once(values.to_pylist(), _terminal_cell)
        numeric = any(test(values.type) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal))
        header, *cells = _padded([header, *shown], str.rjust if numeric else str.ljust)
        columns.append([header, "-" * _width(header), *cells])
    yield "\n".join(map(str.rstrip, map("  ".join, zip(*columns, strict=True)))) + "\n"


PRINTERS = {"table": aligned, "csv": csv_chunks, "json": json_chunks}


def _padded(texts: list[str], pad: Callable[[str, int], str]) -> list[str]:
    if "".join(texts).isascii():
        return list(map(pad, texts, repeat(max(map(len, texts)))))
    widths = list(map(_width, texts))
    widest = max(widths)
    return [pad(text, widest + len(text) - width) for text, width in zip(texts, widths, strict=True)]


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _values(values: pa.Array | pa.ChunkedArray) -> list[Any]:
    if pa.types.is_timestamp(values.type) and values.type.tz:
        # Written out by Arrow, since making Python's zoned times imports pandas.
        import pyarrow.compute as pc

        naive = values.cast(pa.timestamp("us"), safe=False).cast(pa.string())
        zone, nothing = column(["Z", ""], pa.string())
        values = pc.binary_join_element_wise(pc.replace_substring(naive, " ", "T"), zone, nothing)
    return list(values.to_pylist())


def _rows(batch: pa.RecordBatch) -> Iterator[tuple[Any, ...]]:
    return zip(*map(_values, batch.columns), strict=True)


def _each_once(values: list[Any], show: Callable[[Any], str]) -> list[str]:
    try:
        return list(map({value: show(value) for value in set(values)}.__getitem__, values))
    except TypeError:  # lists and structs cannot be kept in a set
        return list(map(show, values))


def _terminal_cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4f}" if value == 0 or 1e-3 <= abs(value) < 1e9 else f"{value:.3e}"
    text = "" if value is None else value if isinstance(value, str) else _plain_text(value)
    if not text.isprintable():
        text = " ".join(printable(text).split())
    return text if len(text) <= CELL_WIDTH else f"{text[: CELL_WIDTH - 3]}..."


def _csv_lines(rows: Iterable[Sequence[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(_csv_cell, row) for row in rows)
    return text.getvalue()


def _csv_cell(value: Any) -> Any:
    if value is None or type(value) in (int, float, Decimal):
        return value
    return spreadsheet_text(value if isinstance(value, str) else _plain_text(value))


def _plain_text(value: Any) -> str:
    return _json(value) if isinstance(value, bool | list | tuple | dict) else str(_json_value(value))


def _json_objects(batch: pa.RecordBatch) -> Iterator[str]:
    names: list[str] = []
    for name in batch.schema.names:  # a join may give two columns one name, which an object cannot hold
        names.append(next(free for n in count() if (free := f"{name}_{n}" if n else name) not in names))
    return (_json(dict(zip(names, row, strict=True))) for row in _rows(batch))


def _json_value(value: Any) -> Any:
    if isinstance(value, Decimal):
        return int(value) if value == int(value) else float(value)
    return value.isoformat() if isinstance(value, date | datetime) else str(value)


_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=_json_value).encode


def _json(value: Any) -> str:
    try:
        return _encode(value)
    except ValueError:
        return _encode(_finite(value))


def _finite(value: Any) -> Any:
    """JSON has no NaN and no infinity."""
    if isinstance(value, dict):
        return {name: _finite(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
