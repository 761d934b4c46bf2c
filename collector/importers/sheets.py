"""A CSV file or a workbook's sheet, as columns."""

import csv
import io
import re
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TextIO, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from regate.collector.importers.columns import Columns
from regate.collector.importers.decimal_marks import decimal_mark
from regate.collector.importers.rows import FileRows
from regate.collector.importers.source import Source
from regate.datasets.reading.tables import LONGEST_CELL, Delimited, RaggedError, SeveralSheetsError, Sheet, read_sheet
from regate.datasets.support.errors import RegateError
from regate.warehouse.runs.tables import column
from regate.warehouse.sql.flat_files import check_rows, compact_type

BLOCK_BYTES = 2**21
BATCH_ROWS = 8192
MOST_WAITING = 2
MOST_CELL_LINES = 1000  # beyond which a block is left to the slower parser

Block: TypeAlias = pa.Buffer | list[list[str]]  # whole rows: as regular CSV, or parsed


def read_spreadsheet(source: Source, columns: Columns) -> FileRows:
    try:
        sheet = read_sheet(source.path, source.name, columns.fit, columns.sheet)
    except SeveralSheetsError as error:
        raise RegateError(f"{error} Name one with --sheet.") from None
    notices: list[str] = []
    wanted = columns.match(source.name, sheet.headings, lambda: (record for _, record in sheet.records()), notices)
    table = _read_columns(source, sheet, wanted)
    return FileRows(
        source.name,
        sheet.format,
        table,
        lambda row: sheet.place(next(islice(sheet.records(), row, None))[0]),
        decimal_mark=decimal_mark(table, isinstance(sheet, Delimited) and sheet.delimiter == ";"),
        notices=notices,
    )


def _read_columns(source: Source, sheet: Sheet, wanted: dict[str, int]) -> pa.Table:
    """An empty cell is a missing value."""
    kinds = dict.fromkeys(wanted.values(), pa.string())
    tables: list[pa.Table] = []
    waiting: list[Future[pa.Table]] = []
    rows = 0
    with ThreadPoolExecutor(1) as pool:  # one block is parsed while the next is read
        for block in _blocks(sheet) if isinstance(sheet, Delimited) else _batches(row for _, row in sheet.records()):
            if not waiting:
                first = zip(kinds, _table(sheet, block, kinds).columns, strict=True)
                kinds = {at: compact_type(cells) for at, cells in first}
            waiting.append(pool.submit(_table, sheet, block, kinds))
            if len(waiting) > MOST_WAITING:
                tables.append(waiting.pop(0).result())
                check_rows(source.path, rows := rows + tables[-1].num_rows)
                if len(tables) % 4 == 0:  # the parser leaves gaps in memory as large as what it keeps
                    pa.default_memory_pool().release_unused()
    table = pa.concat_tables([*tables, *(each.result() for each in waiting)] or [_table(sheet, [], kinds)])
    check_rows(source.path, table.num_rows)
    return table.select(list(map(str, wanted.values()))).rename_columns(list(wanted))


def _blocks(sheet: Delimited) -> Iterator[Block]:
    """Arrow's parser is much faster than Python's, but overlooks faults. So it gets only what is plainly regular."""
    mark = re.escape(sheet.delimiter)
    cell = rf'(?:"(?:[^"]|"")*"|[^" \r\n{mark}][^\r\n{mark}]*|)'
    regular = rf"\A(?:(?:{cell}(?:{mark}{cell}){{{len(sheet.headings) - 1}}})?(?:[\r\n]|\z))*\z"
    try:
        with sheet.body() as file:
            while text := _whole_rows(file):
                data = column([text], pa.string())
                if len(text) <= LONGEST_CELL and pc.match_substring_regex(data.view(pa.binary()), regular)[0].as_py():
                    yield data.buffers()[2]
                else:
                    yield from _batches(_rows_begun_in(text, file, sheet))
    except (csv.Error, RaggedError) as error:
        for _ in sheet.records():  # which counts lines, and so can name the fault's
            pass
        raise RegateError(f"{sheet.name} changed while it was read: {error}") from None


def _whole_rows(file: TextIO) -> str:
    """The next block, which should not end inside a quoted cell."""
    parts = [file.read(BLOCK_BYTES), file.readline()]
    quotes = sum(part.count('"') for part in parts)
    while quotes % 2 and len(parts) < MOST_CELL_LINES:
        parts.append(file.readline())
        quotes += parts[-1].count('"')
    return "".join(parts)


def _rows_begun_in(text: str, rest: TextIO, sheet: Delimited) -> Iterator[list[str]]:
    lines = io.StringIO(text, newline="").readlines()
    reader = sheet.reader(chain(lines, rest))
    while reader.line_num < len(lines):
        if row := next(reader):
            yield sheet.padded(row)


def _batches(rows: Iterator[list[str]]) -> Iterator[Block]:
    return iter(lambda: list(islice(rows, BATCH_ROWS)), [])


def _table(sheet: Sheet, block: Block, kinds: dict[int, pa.DataType]) -> pa.Table:
    """The columns at those positions, named by them."""
    if isinstance(block, list) or not isinstance(sheet, Delimited):
        cells = {at: column([row[at] or None for row in block], pa.string()) for at in kinds}
        return pa.table({str(at): cells[at].cast(kind) for at, kind in kinds.items()})
    types = {str(at): kind for at, kind in kinds.items()}
    return arrow_csv.read_csv(
        pa.BufferReader(block),
        arrow_csv.ReadOptions(
            use_threads=False, block_size=block.size + 1, column_names=list(map(str, range(len(sheet.headings))))
        ),
        arrow_csv.ParseOptions(delimiter=sheet.delimiter, newlines_in_values=True),
        arrow_csv.ConvertOptions(
            check_utf8=False,
            column_types=types,
            include_columns=list(types),
            null_values=[""],
            strings_can_be_null=True,
        ),
    )
