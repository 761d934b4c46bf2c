"""A CSV file or a workbook's sheet, as columns."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import islice

import pyarrow as pa

from regate.collector.importers.columns import Columns
from regate.collector.importers.decimal_marks import decimal_mark
from regate.collector.importers.rows import FileRows
from regate.collector.importers.source import Source
from regate.datasets.reading.delimited import Delimited
from regate.datasets.reading.sheet import Sheet
from regate.datasets.reading.tables import read_sheet
from regate.datasets.reading.workbooks import SeveralSheetsError
from regate.datasets.support.arrays import column
from regate.datasets.support.errors import RegateError
from regate.warehouse.sql.flat_files import check_rows, compact_type

BATCH_ROWS = 8192
MOST_WAITING = 2

Kinds = dict[int, pa.DataType]  # of the wanted columns, by their positions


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
        lambda row: sheet.place(next(islice(sheet.lines(), row, None))),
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
        for parse in _parts(sheet):
            if not waiting:
                first = zip(kinds, parse(kinds).columns, strict=True)
                kinds = {at: compact_type(cells) for at, cells in first}
            waiting.append(pool.submit(parse, kinds))
            if len(waiting) > MOST_WAITING:
                tables.append(waiting.pop(0).result())
                check_rows(source.path, rows := rows + tables[-1].num_rows)
                if len(tables) % 4 == 0:  # the parser leaves gaps in memory as large as what it keeps
                    pa.default_memory_pool().release_unused()
    table = pa.concat_tables([*tables, *(each.result() for each in waiting)] or [_table([], kinds)])
    check_rows(source.path, table.num_rows)
    return table.select(list(map(str, wanted.values()))).rename_columns(list(wanted))


def _parts(sheet: Sheet) -> Iterator[Callable[[Kinds], pa.Table]]:
    if isinstance(sheet, Delimited):
        return (partial(sheet.table, block) for block in sheet.blocks())
    rows = (row for _, row in sheet.records())
    return (partial(_table, batch) for batch in iter(lambda: list(islice(rows, BATCH_ROWS)), []))


def _table(rows: list[list[str]], kinds: Kinds) -> pa.Table:
    cells = {at: column([row[at] or None for row in rows], pa.string()) for at in kinds}
    return pa.table({str(at): cells[at].cast(kind) for at, kind in kinds.items()})
