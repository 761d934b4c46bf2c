"""A CSV file or a workbook's sheet, as columns."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import chain, islice

import numpy as np
import pyarrow as pa

from regate.collector.importers.columns import Columns
from regate.collector.importers.decimal_marks import decimal_mark
from regate.collector.importers.rows import FileRows, to_arrow
from regate.collector.importers.source import Source
from regate.datasets.reading.tables import Delimited, SeveralSheetsError, Sheet, read_sheet
from regate.datasets.support.errors import RegateError
from regate.warehouse.sql.flat_files import check_rows

BLOCK_BYTES = 2**22
MOST_WAITING = 4
CELL_END = b"\xff"  # which no UTF-8 text holds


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
    """The parser needs the interpreter, and cutting its output into columns does not, so the two go side by side."""
    blocks = []
    with ThreadPoolExecutor(1) as pool:
        for block in _blocks(source, sheet):
            blocks.append(pool.submit(_cut, block, len(sheet.headings), wanted))
            wait(blocks[-MOST_WAITING - 1 : -MOST_WAITING])
    return pa.table({name: pa.chunked_array([b.result()[name] for b in blocks], pa.string()) for name in wanted})


def _blocks(source: Source, sheet: Sheet) -> Iterator[bytearray]:
    """Whole rows, with `CELL_END` after each cell."""
    block, rows = bytearray(), 0
    for batch in sheet.batches():
        check_rows(source.path, rows := rows + len(batch))
        # One join and one encoding for a batch cost a fraction of one for each cell.
        data = "\0".join(map("\0".join, batch)).encode()
        if data.count(0) == len(batch) * len(sheet.headings) - 1:
            block += data.replace(b"\0", CELL_END)
        else:
            block += CELL_END.join(map(str.encode, chain.from_iterable(batch)))
        block += CELL_END
        if len(block) > BLOCK_BYTES:
            yield block
            block = bytearray()
    if block:
        yield block


def _cut(block: bytearray, width: int, wanted: dict[str, int]) -> dict[str, pa.Array]:
    """An empty cell is a missing value."""
    ends = np.flatnonzero(np.frombuffer(block, np.uint8) == CELL_END[0])
    offsets = np.zeros(2 * len(ends) + 1, np.int64)
    offsets[1::2], offsets[2::2] = ends, ends + 1
    filled = pa.py_buffer(np.packbits(np.diff(offsets) > 0, bitorder="little"))
    pieces = pa.Array.from_buffers(pa.large_string(), 2 * len(ends), [filled, *map(pa.py_buffer, (offsets, block))])
    return {
        name: pieces.take(to_arrow(np.arange(2 * position, len(pieces), 2 * width))).cast(pa.string())
        for name, position in wanted.items()
    }
