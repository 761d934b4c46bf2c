"""Excel's and OpenDocument's workbooks."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from regate.datasets.reading.sheet import MOST_TITLE_LINES, Fit, Sheet, rank
from regate.datasets.support.errors import RegateError

if TYPE_CHECKING:
    from python_calamine import CalamineWorkbook

WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@dataclass(frozen=True)
class Worksheet(Sheet):
    title: str
    rows: list[list[Any]]  # from the sheet's first row and column

    def records(self) -> Iterator[tuple[int, list[str]]]:
        for line, row in enumerate(self.rows[self.line :], self.line + 1):
            yield line, list(map(_cell_text, row))

    def place(self, line: int) -> str:
        return f"sheet {self.title!r}, row {line}"


def read_workbook(path: Path, name: str, fit: Fit, title: str | None) -> Worksheet:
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
    best = max(sheets, key=lambda sheet: rank(sheet.headings, fit))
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
    header = max(firsts, key=lambda headings: rank(headings, fit))
    return Worksheet(name, "excel", firsts.index(header) + 1, header, sheet.name, rows)


def _cell_text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return f"{value:.15g}"  # a spreadsheet keeps 15 digits, and has no 7.0
    return str(getattr(value, "value", value))  # such as #REF!, which must not pass for an empty cell
