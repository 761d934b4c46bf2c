"""Tables as spreadsheets save them: CSV, TSV and workbooks, with every cell as text."""

import csv
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from regate.datasets.support.errors import RegateError
from regate.datasets.support.wording import counted

if TYPE_CHECKING:
    from _csv import Reader

    from python_calamine import CalamineWorkbook

DELIMITERS = ",;\t|"
MOST_TITLE_LINES = 100
LONGEST_CELL = 16 * 2**20
FORMULA_ERROR = re.compile(r"#(?:DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!|SPILL!|CALC!|ERROR!)")
WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

Fit = Callable[[Sequence[str]], int]  # how many of the wanted columns a row names


@dataclass(frozen=True)
class Sheet(ABC):
    """The rows below a header, each as wide as it."""

    name: str  # of the file, as the user gave it
    format: str
    line: int  # of the header, from 1
    headings: list[str]

    @abstractmethod
    def records(self) -> Iterator[tuple[int, list[str]]]:
        """Each row, with the line on which it starts."""

    def place(self, line: int) -> str:
        return f"line {line}"


def read_sheet(path: Path, name: str, fit: Fit, sheet: str | None = None) -> Sheet:
    """The header is the first row that fits best. Of a workbook, the one sheet that fits is read, or the one named."""
    with path.open("rb") as file:
        if file.read(4) in WORKBOOK_SIGNATURES:
            return _read_workbook(path, name, fit, sheet)
    with open_text(path, name) as file:
        lines = [re.sub(r' +"', '" ', line[: 2**18]) for line in islice(file, MOST_TITLE_LINES)]
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))
    readings = [
        Delimited(name, "tsv" if mark == "\t" else "csv", number, next(csv.reader([line], delimiter=mark)), path, mark)
        for number, line in enumerate(lines or [""], 1)
        for mark in DELIMITERS
    ]
    return max(readings, key=lambda reading: _rank(reading.headings, fit))


def _rank(headings: Sequence[str], fit: Fit) -> tuple[int, int]:
    """Where no row fits, the header is the first that has more than a title."""
    return fit(headings[:2000]), min(sum(bool(heading.strip()) for heading in headings[:2000]), 2)


@contextmanager
def open_text(path: Path, name: str) -> Iterator[TextIO]:
    with path.open("rb") as start:
        encoding = json.detect_encoding(start.read(4))
    try:
        with path.open(encoding=encoding, newline="") as file:
            yield file
    except UnicodeError:
        raise RegateError(f"{name} is not UTF-8 text. Save it as UTF-8 (in Excel: CSV UTF-8).") from None


@dataclass(frozen=True)
class Delimited(Sheet):
    path: Path
    delimiter: str

    def records(self) -> Iterator[tuple[int, list[str]]]:
        with self.body() as file:
            reader, line = self.reader(file), self.line + 1
            try:
                for record in reader:
                    if record:
                        yield line, self.padded(record)
                    line = self.line + reader.line_num + 1
            except csv.Error as error:
                cause = f"a quotation mark is not closed, or a cell is too long ({error})."
                raise RegateError(f"{self.name}, line {line}: {cause}") from None
            except RaggedError as ragged:
                raise RegateError(f"{self.name}, line {line}: {ragged}") from None

    @contextmanager
    def body(self) -> Iterator[TextIO]:
        """The file from below its header."""
        with open_text(self.path, self.name) as file:
            for _ in range(self.line):
                file.readline()
            yield file

    def reader(self, lines: Iterable[str]) -> "Reader":
        return csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=True)

    def padded(self, record: list[str]) -> list[str]:
        """Spreadsheets leave out, or add, empty cells at the end of a row."""
        if len(record) == (width := len(self.headings)):
            return record
        named = max((position for position, heading in enumerate(self.headings, 1) if heading.strip()), default=0)
        if any(map(str.strip, record[width:] if len(record) >= named else record)):
            raise RaggedError(self._ragged(record))
        return (record + [""] * width)[:width]

    def _ragged(self, record: list[str]) -> str:
        counts = f"the row has {counted(len(record), 'cell')} and the header {len(self.headings)}."
        if record[0].startswith("```"):
            return "this line is a Markdown code fence. Delete it."
        if len(record) < len(self.headings):
            return f"{counts} Is the file cut short, or is this line no row of the table?"
        comma = ", as a decimal comma does," if self.delimiter == "," else ""
        return f"{counts} A cell that holds {self.delimiter!r}{comma} needs quotation marks."


class RaggedError(Exception):
    """A row that is not as wide as the header."""


@dataclass(frozen=True)
class Worksheet(Sheet):
    title: str
    rows: list[list[Any]]  # from the sheet's first row and column

    def records(self) -> Iterator[tuple[int, list[str]]]:
        for line, row in enumerate(self.rows[self.line :], self.line + 1):
            yield line, list(map(_cell_text, row))

    def place(self, line: int) -> str:
        return f"sheet {self.title!r}, row {line}"


def _read_workbook(path: Path, name: str, fit: Fit, title: str | None) -> Worksheet:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            titles = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
            if title is not None and title not in book.sheet_names:
                raise RegateError(f"{name} has no sheet {title!r}. Its sheets are: {', '.join(titles)}.")
            sheets = [_worksheet(name, book, each, fit) for each in ([title] if title else titles)]
    except CalamineError as error:
        raise RegateError(f"{name} is no workbook, or is damaged or protected by a password ({error}).") from None
    if not sheets:
        raise RegateError(f"{name} has no visible sheet.")
    best = max(sheets, key=lambda sheet: _rank(sheet.headings, fit))
    fitting = [sheet.title for sheet in sheets if fit(sheet.headings) == fit(best.headings) > 0]
    if len(fitting) > 1:
        raise SeveralSheetsError(f"{name} has such a table on each of the sheets {', '.join(map(repr, fitting))}.")
    return best


class SeveralSheetsError(RegateError):
    """The caller adds how to name one."""


def _worksheet(name: str, book: "CalamineWorkbook", title: str, fit: Fit) -> Worksheet:
    from python_calamine import MergedCellsNotSupported

    try:
        sheet = book.get_sheet_by_name(title, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except MergedCellsNotSupported:  # in OpenDocument files
        sheet, merged = book.get_sheet_by_name(title, load_merged_cells=False), []
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    for (top, left), (bottom, _) in merged:  # such a cell stands for each of its rows
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    firsts = [list(map(_cell_text, row)) for row in rows[:MOST_TITLE_LINES]] or [[]]
    header = max(firsts, key=lambda headings: _rank(headings, fit))
    return Worksheet(name, "excel", firsts.index(header) + 1, header, sheet.name, rows)


def _cell_text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return f"{value:.15g}"  # a spreadsheet keeps 15 digits, and has no 7.0
    return str(getattr(value, "value", value))  # such as #REF!, which must not pass for an empty cell
