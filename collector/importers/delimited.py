"""CSV and TSV as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, starmap

import pyarrow as pa

from regate.collector.importers.columns import column_name, match_columns
from regate.collector.importers.rows import FileRows
from regate.collector.importers.source import Source
from regate.datasets.support.errors import RegateError
from regate.datasets.support.wording import counted
from regate.warehouse.runs.tables import column
from regate.warehouse.sql import flat_files

DELIMITERS = ",;\t|"
MOST_TITLE_LINES = 100
BATCH_ROWS = 50_000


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

    table: pa.Table | None = None
    # DuckDB would keep the spaces after a delimiter, and a quotation mark in a title could swallow rows.
    is_plain = header.line == 1 and not any(heading.startswith(" ") for heading in header.headings)
    if is_plain and source.encoding.startswith("utf-8"):
        with suppress(flat_files.UnreadableError):
            table = flat_files.read_delimited(source.path, header.delimiter, len(header.headings), wanted)
    if table is None:
        table = _read_by_row(source, header, wanted)
    return FileRows(
        source.name,
        "tsv" if header.delimiter == "\t" else "csv",
        table,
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


def _records(source: Source, header: Header) -> Iterator[tuple[int, list[str]]]:
    """Each row below the header, with the line on which it starts."""
    with source.open() as file:
        reader = csv.reader(
            islice(file, header.line, None), delimiter=header.delimiter, skipinitialspace=True, strict=True
        )
        line = header.line + 1
        try:
            for record in reader:
                if record:
                    yield line, record
                line = header.line + reader.line_num + 1
        except csv.Error as error:
            raise RegateError(
                f"{source.name}, line {line}: a quotation mark is not closed, or a cell is too long ({error})."
            ) from None


def _read_by_row(source: Source, header: Header, wanted: dict[str, int]) -> pa.Table:
    """Slower than DuckDB, but takes what people do not see, such as mixed line ends, and names the line of a fault."""
    width = len(header.headings)
    named = max(position for position, heading in enumerate(header.headings, 1) if heading.strip())

    def checked(line: int, record: list[str]) -> list[str]:
        if len(record) != width and any(map(str.strip, record[width:] if len(record) >= named else record)):
            raise RegateError(f"{source.name}, line {line}: {_ragged(record, header)}")
        return record + [""] * (width - len(record))

    records = starmap(checked, _records(source, header))
    tables: list[pa.Table] = []
    while (batch := list(islice(records, BATCH_ROWS))) or not tables:
        cells = {name: [record[position] or None for record in batch] for name, position in wanted.items()}
        tables.append(pa.table({name: column(texts, pa.string()) for name, texts in cells.items()}))
    return pa.concat_tables(tables)


def _ragged(record: list[str], header: Header) -> str:
    counts = f"the row has {counted(len(record), 'cell')} and the header {len(header.headings)}."
    if record[0].startswith("```"):
        return "this line is a Markdown code fence. Delete it."
    if len(record) < len(header.headings):
        return f"{counts} Is the file cut short, or is this line no result?"
    comma = ", as a decimal comma does," if header.delimiter == "," else ""
    return f"{counts} A cell that holds {header.delimiter!r}{comma} needs quotation marks."
