"""CSV and TSV, parsed by Arrow. It overlooks a stray quotation mark and loses rows, so the syntax is checked first."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate, chain, islice
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from regate.datasets.reading.sheet import MOST_TITLE_LINES, Fit, Sheet, open_text, rank
from regate.datasets.support.arrays import column
from regate.datasets.support.errors import RegateError
from regate.datasets.support.wording import counted

DELIMITERS = ",;\t|"
BLOCK_BYTES = 2**21
LONGEST_ROW = 16 * 2**20
LONGEST_HEADER = 2**18

_BLANK = re.compile(r'\s*|"\s*"')


class Block(NamedTuple):
    line: int  # on which it starts
    rows: bytes  # whole and well formed, with no space at the start of a cell


@dataclass(frozen=True)
class Delimited(Sheet):
    path: Path
    delimiter: str

    def records(self) -> Iterator[tuple[int, list[str]]]:
        for block in self.blocks():
            table = self.table(block, dict.fromkeys(range(len(self.headings)), pa.string()))
            for line, *cells in zip(self._lines_of(block), *table.to_pydict().values(), strict=True):
                yield line, [cell or "" for cell in cells]

    def blocks(self) -> Iterator[Block]:
        line, rest = self.line + 1, b""
        with open_text(self.path, self.name) as file:
            for _ in range(self.line):
                file.readline()
            for text in chain(iter(lambda: file.read(BLOCK_BYTES) + file.readline(), ""), "\n"):
                rows, rest = _whole_rows(rest + text.encode(), self.delimiter)
                if rows.strip(b"\r\n"):
                    yield Block(line, rows)
                line += _line_ends(rows)
                if len(rest) > LONGEST_ROW:
                    break
        if rest:
            cause = f"a quotation mark is not closed or has text after it, or the row is over {LONGEST_ROW >> 20} MB."
            raise RegateError(f"{self.name}, line {line}: {cause}")

    def lines(self) -> Iterator[int]:
        return chain.from_iterable(map(self._lines_of, self.blocks()))

    def _lines_of(self, block: Block) -> Iterator[int]:
        """On which each of its rows starts. An empty line is no row."""
        line = block.line
        for row in re.findall(_row(self.delimiter).encode(), block.rows):
            if row.strip(b"\r\n"):
                yield line
            line += _line_ends(row)

    def table(self, block: Block, kinds: Mapping[int, pa.DataType]) -> pa.Table:
        """The columns at those positions, named by them. An empty cell is a missing value."""
        table, ragged = _parse(block.rows, self.delimiter, len(self.headings), kinds)
        if not ragged:
            return table
        fitted = "".join(f"{self._fitted(block, row)}\n" for row in ragged)
        table = pa.concat_tables([table, _parse(fitted.encode(), self.delimiter, len(self.headings), kinds)[0]])
        moved = dict.fromkeys(row.number for row in ragged)
        numbers = [*(number for number in range(1, len(table) + 1) if number not in moved), *moved]
        return table.take(pc.sort_indices(column(numbers, pa.int32())))

    def _fitted(self, block: Block, row: "arrow_csv.InvalidRow") -> str:
        """Spreadsheets leave out, or add, empty cells at the end of a row."""
        mark, width = self.delimiter, len(self.headings)
        cells: int = row.actual_columns
        text: str = row.text
        if all(map(_BLANK.fullmatch, text.split(mark))):
            return '""' + mark * (width - 1)
        kept, *extra = text.rsplit(mark, max(cells - width, 0))
        if all(map(_BLANK.fullmatch, extra)) and not any(map(str.strip, self.headings[cells:])):
            return kept + mark * (width - cells)
        line = next(islice(self._lines_of(block), row.number - 1, None))
        raise RegateError(f"{self.name}, line {line}: {self._why_ragged(text, cells)}")

    def _why_ragged(self, text: str, cells: int) -> str:
        counts = f"the row has {counted(cells, 'cell')} and the header {len(self.headings)}."
        if text.startswith("```"):
            return "this line is a Markdown code fence. Delete it."
        if cells < len(self.headings):
            return f"{counts} Is the file cut short, or is this line no row of the table?"
        comma = ", as a decimal comma does," if self.delimiter == "," else ""
        return f"{counts} A cell that holds {self.delimiter!r}{comma} needs quotation marks."


def read_delimited(path: Path, name: str, fit: Fit) -> Delimited:
    """Any of the first lines may be the header, with any of the delimiters."""
    with open_text(path, name) as file:
        lines = [line[:LONGEST_HEADER].encode() for line in islice(file, MOST_TITLE_LINES)]
    top, readings = b"".join(lines) + b"\n", [Delimited(name, "csv", 1, [], path, ",")]
    for before, start in enumerate(accumulate(map(len, lines[:-1]), initial=0)):
        for mark in DELIMITERS:
            found = re.compile(_row(mark).encode()).match(top, start)
            if found and found[0].strip() and (mark == "," or mark.encode() in found[0]):
                last_line, headings = before + _line_ends(found[0]), _cells(found[0], mark)
                readings.append(Delimited(name, "tsv" if mark == "\t" else "csv", last_line, headings, path, mark))
    return max(readings, key=lambda reading: rank(reading.headings, fit))


def _cells(row: bytes, mark: str) -> list[str]:
    row = _whole_rows(row, mark)[0]
    table, ragged = _parse(row, mark, width := row.count(mark.encode()) + 1, dict.fromkeys(range(width), pa.string()))
    if ragged:  # a cell holds the delimiter
        table, _ = _parse(row, mark, width := ragged[0].actual_columns, dict.fromkeys(range(width), pa.string()))
    return [cell or "" for cells in table.to_pydict().values() for cell in cells]


def _parse(
    rows: bytes, mark: str, width: int, kinds: Mapping[int, pa.DataType]
) -> tuple[pa.Table, list["arrow_csv.InvalidRow"]]:
    """The rows of that width, and the others."""
    ragged = []

    def set_aside(row: "arrow_csv.InvalidRow") -> str:
        ragged.append(row)
        return "skip"

    types = {str(position): kind for position, kind in kinds.items()}
    table = arrow_csv.read_csv(
        pa.BufferReader(b"\n" + rows),  # or it would drop a byte order mark from the first cell
        arrow_csv.ReadOptions(use_threads=False, block_size=len(rows) + 2, column_names=list(map(str, range(width)))),
        arrow_csv.ParseOptions(delimiter=mark, newlines_in_values=True, invalid_row_handler=set_aside),
        arrow_csv.ConvertOptions(
            check_utf8=False,
            column_types=types,
            include_columns=list(types),
            null_values=[""],
            strings_can_be_null=True,
        ),
    )
    return table, ragged


def _cell(mark: str) -> str:
    return rf'(?:"[^"]*(?:""[^"]*)*"|[^" \r\n{mark}][^\r\n{mark}]*|)'


def _row(mark: str, spaces: str = " *") -> str:
    return rf"{spaces}{_cell(mark)}(?:[{mark}]{spaces}{_cell(mark)})*(?:\r\n?|\n)"


def _whole_rows(data: bytes, mark: str) -> tuple[bytes, bytes]:
    """The well-formed rows that it starts with, and the rest. Arrow would take a space after a delimiter for text."""
    rest = after_plain = _replaced(data, rf"\A(?:{_row(mark, '')})*", "")
    if after_plain:
        rest = _replaced(after_plain, rf"\A(?:{_row(mark)})*", "")
    plain, spaced = data[: len(data) - len(after_plain)], after_plain[: len(after_plain) - len(rest)]
    return plain + (spaced and _replaced(spaced, rf" *({_cell(mark)}[\r\n{mark}])", r"\1")), rest


def _replaced(data: bytes, pattern: str, replacement: str) -> bytes:
    """By Arrow's regular expressions, which pass over a block ten times as fast as Python's."""
    replaced: bytes = pc.replace_substring_regex(column([data], pa.binary()), pattern, replacement)[0].as_py()
    return replaced


def _line_ends(text: bytes) -> int:
    return text.count(b"\n") + (text.count(b"\r") - text.count(b"\r\n") if b"\r" in text else 0)
