"""Whether a spreadsheet's 2.100 is a little over two, or over two thousand. Its other numbers tell."""

from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from regate.collector.importers.cells import DecimalMark
from regate.collector.importers.columns import field_of
from regate.collector.importers.rows import of_each_text

FRACTIONS = ("score", "latency_ms", "cost_usd", "judge_cost_usd")
# Unlike a thousands separator, it follows a nought or four digits or another mark, or has no three digits after it.
SURELY_DECIMAL = r"^\s*-?(0|\d{{4,}}|.*\d{other}\d{{3}}){mark}\d|^[^{mark}]*\d{mark}(\d\d?|\d{{4,}})(\D|$)"
COMMA, POINT = (SURELY_DECIMAL.format(mark=mark, other=other) for mark, other in ((",", r"\."), (r"\.", ",")))


def decimal_mark(table: pa.Table, has_semicolons: bool) -> DecimalMark:
    """Spreadsheets write semicolons where the comma is the decimal mark, but programs do so with points."""
    numbers = [table[name] for name in table.column_names if field_of(name) in FRACTIONS and table.num_rows]

    def shows(pattern: str) -> bool:
        matches = partial(pc.match_substring_regex, pattern=pattern)
        return any(pc.any(of_each_text(cells, matches)).as_py() for cells in numbers)

    has_commas = shows(",") and shows(COMMA)
    if not (has_commas or has_semicolons):
        return DecimalMark.POINT
    if shows(POINT):
        return DecimalMark.UNKNOWN if has_commas else DecimalMark.POINT
    return DecimalMark.COMMA if has_commas else DecimalMark.LIKELY_COMMA
