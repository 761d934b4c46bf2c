"""CSV and TSV as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regate.collector.importers.columns import column_name, match_columns
from regate.collector.importers.rows import FileRows
from regate.collector.importers.source import Source
from regate.datasets.support.errors import RegateError
from regate.datasets.support.wording import counted
from regate.warehouse.runs.tables import column
from regate.warehouse.sql import flat_files

if TYPE_CHECKING:
    from _csv import Reader

DELIMITERS = ",;\t|"
MOST_TITLE_LINES = 100
BATCH_ROWS = 500  # few enough lists at once that the garbage collector seldom looks at them


@dataclass(frozen=True)
class Header:
    delimiter: str
    line: int  # from 1
    headings: list[str]


def read_delimited(source: Source) -> FileRows:
    csv.field_size_limit(max(csv.field_size_limit(), flat_files.LONGEST_ROW))
    header = _find_header(source)
    notices: list[str] = []
    wanted = match_columns(source.name, header.headings, notices)

    return FileRows(
        source.name,
        "tsv" if header.delimiter == "\t" else "csv",
        _read_rows(source, header, wanted),
        lambda row: f"line {next(islice(_records(source, header), row, None))[0]}",
        decimal_comma=header.delimiter == ";",
        notices=notices,
    )


def _find_header(source: Source) -> Header:
    """The first line that names both required columns, or else the line that comes nearest."""
    lines = islice(io.StringIO(source.head, newline=""), MOST_TITLE_LINES)
    headers = [
        Header(delimiter, number, next(csv.reader([re.sub(r' +"', '" ', line)], delimiter=delimiter), []))
        for number, line in enumerate(lines, 1)
        for delimiter in DELIMITERS
    ]

    def fit(header: Header) -> tuple[int, int]:
        required = len({"scenario_id", "score"} & set(map(column_name, header.headings[:2000])))
        return required, 0 if required else min(len(header.headings), 2)

    return max(headers, key=fit)


def _reader(file: Iterable[str], header: Header) -> "Reader":
    return csv.reader(islice(file, header.line, None), delimiter=header.delimiter, skipinitialspace=True, strict=True)


def _records(source: Source, header: Header) -> Iterator[tuple[int, list[str]]]:
    """Each row below the header, with the line on which it starts. Only an error needs those."""
    with source.open() as file:
        reader, line = _reader(file, header), header.line + 1
        try:
            for record in reader:
                if record:
                    yield line, record
                line = header.line + reader.line_num + 1
        except csv.Error as error:
            raise RegateError(
                f"{source.name}, line {line}: a quotation mark is not closed, or a cell is too long ({error})."
            ) from None


def _read_rows(source: Source, header: Header, wanted: dict[str, int]) -> pa.Table:
    width, rows = len(header.headings), 0
    columns: dict[str, list[pa.Array]] = {name: [] for name in wanted}
    with source.open() as file:
        records = filter(None, _reader(file, header))
        try:
            while batch := list(islice(records, BATCH_ROWS)):
                flat_files.check_rows(source.path, rows := rows + len(batch))
                if set(map(len, batch)) != {width}:
                    batch = [_padded(record, header) for record in batch]
                cells = list(zip(*batch, strict=True))
                for name, position in wanted.items():
                    columns[name].append(_texts(cells[position]))
        except csv.Error as error:
            _refuse(source, header, error)
    return pa.table({name: _joined(parts) for name, parts in columns.items()})


def _texts(cells: Sequence[str]) -> pa.Array:
    joined = "".join(cells)
    if not joined.isascii():
        return column(cells, pa.string())
    offsets = np.cumulative_sum(
        np.fromiter(map(len, cells), np.int32, len(cells)), dtype=np.int32, include_initial=True
    )
    return pa.Array.from_buffers(pa.string(), len(cells), [None, pa.py_buffer(offsets), pa.py_buffer(joined.encode())])


def _joined(parts: list[pa.Array]) -> pa.ChunkedArray:
    """An empty cell is a missing value."""
    empty, missing = column(["", None], pa.string())
    chunks = [pa.concat_arrays(parts[start : start + 200]) for start in range(0, len(parts), 200)]
    return pa.chunked_array([pc.if_else(pc.equal(chunk, empty), missing, chunk) for chunk in chunks], pa.string())


def _padded(record: list[str], header: Header) -> list[str]:
    """Spreadsheets leave out, or add, empty cells at the end of a row."""
    width = len(header.headings)
    named = max(position for position, heading in enumerate(header.headings, 1) if heading.strip())
    if len(record) != width and any(map(str.strip, record[width:] if len(record) >= named else record)):
        raise csv.Error(_ragged(record, header))
    return (record + [""] * width)[:width]


def _refuse(source: Source, header: Header, error: csv.Error) -> NoReturn:
    """Reads the file again, to name the line."""
    for line, record in _records(source, header):
        try:
            _padded(record, header)
        except csv.Error as ragged:
            raise RegateError(f"{source.name}, line {line}: {ragged}") from None
    raise RegateError(f"{source.name} changed while it was read: {error}")


def _ragged(record: list[str], header: Header) -> str:
    counts = f"the row has {counted(len(record), 'cell')} and the header {len(header.headings)}."
    if record[0].startswith("```"):
        return "this line is a Markdown code fence. Delete it."
    if len(record) < len(header.headings):
        return f"{counts} Is the file cut short, or is this line no result?"
    comma = ", as a decimal comma does," if header.delimiter == "," else ""
    return f"{counts} A cell that holds {header.delimiter!r}{comma} needs quotation marks."
