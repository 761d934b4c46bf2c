"""Opens a table, whichever way it was saved."""

from pathlib import Path

from regate.datasets.reading.sheet import Fit, Sheet
from regate.datasets.reading.workbooks import WORKBOOK_SIGNATURES, read_workbook


def read_sheet(path: Path, name: str, fit: Fit, sheet: str | None = None) -> Sheet:
    """The header is the first row that fits best. Of a workbook, the one sheet that fits is read, or the one named."""
    with path.open("rb") as file:
        if file.read(4) in WORKBOOK_SIGNATURES:
            return read_workbook(path, name, fit, sheet)
    from regate.datasets.reading.delimited import read_delimited  # a suite in YAML does without Arrow's parser

    return read_delimited(path, name, fit)
