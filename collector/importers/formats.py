"""Tells from its content what a file holds."""

import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from regate.collector.importers.columns import REQUIRED, Columns
from regate.collector.importers.json_rows import is_flat, read_json_lines, read_json_values
from regate.collector.importers.rows import FileRows
from regate.collector.importers.sheets import read_spreadsheet
from regate.collector.importers.source import Source, parse_json
from regate.collector.importers.wide import narrowed
from regate.collector.traces.spans import mapping
from regate.datasets.support.errors import RegateError
from regate.warehouse.sql import flat_files
from regate.warehouse.sql.flat_files import UnreadableError

if TYPE_CHECKING:
    from regate.collector.importers.trace_files import TraceFile

# Also after a stray line or two, such as a comment, so that the message is about JSON and names that line.
JSON_START = re.compile(r"\s*(?:[`#/].*\n\s*){0,2}(?:\{|\[\s*[\[\]{])")
PRINTED_SPAN = re.compile(r'\{\r?\n {4}"name": .*\n {4}"context": \{\s+"trace_id"')
WORKBOOK_MEMBERS = re.compile(rb"xl/workbook\.|opendocument\.spreadsheet|\[Content_Types\]\.xml")
UNREADABLE = {
    b"\x1f\x8b": "is compressed with gzip. Unpack it",
    b"\x28\xb5\x2f\xfd": "is compressed with zstd. Unpack it",
    b"<?xml": "is XML. Save the results as JSON or CSV",
    b"<!doctype html": "is a web page. Save the results as JSON or CSV",
}


def read_file(source: Source, columns: Columns) -> "FileRows | TraceFile":
    content = _read(source, columns)
    pa.default_memory_pool().release_unused()  # what the parser needed
    return narrowed(content, columns) if isinstance(content, FileRows) else content


def _read(source: Source, columns: Columns) -> "FileRows | TraceFile":
    for signature, problem in UNREADABLE.items():
        if source.start[: len(signature)].lower() == signature:
            raise RegateError(f"{source.name} {problem}.")
    if source.start.startswith(b"PAR1"):
        return _read_parquet(source, columns)
    if source.start.startswith(b"PK\x03\x04") and not WORKBOOK_MEMBERS.search(source.start + source.end):
        from regate.collector.importers.harnesses.recognition import read_archive

        return read_archive(source)
    if PRINTED_SPAN.search(source.head):  # perhaps among whatever else the program printed
        from regate.collector.importers.trace_files import read_traces

        if traces := read_traces(source.name, source.json_values(PRINTED_SPAN)):
            return traces
    if JSON_START.match(source.head):
        return _read_json(source, columns)
    return read_spreadsheet(source, columns)


def _read_json(source: Source, columns: Columns) -> "FileRows | TraceFile":
    _refuse_decimal_ids(source, columns)
    if _begins_with_a_row(source, columns):
        with suppress(UnreadableError):
            return read_json_lines(source, columns)
    from regate.collector.importers.harnesses.recognition import HARNESSES, read_harness
    from regate.collector.importers.trace_files import read_traces

    documents = source.json_values()
    values = [item for value in documents for item in (value if isinstance(value, list) else [value])]
    if not values:
        raise RegateError(f"{source.name} holds an empty list, so there is nothing to import.")
    if not columns.names:
        if (rows := read_harness(source, values)) is not None:
            return rows
        is_scored = any(columns.fit(list(mapping(value))) == len(REQUIRED) for value in values if is_flat(value))
        if not is_scored and (traces := read_traces(source.name, documents)):
            return traces
    if (rows := read_json_values(source, values, columns)) is not None:
        return rows
    raise RegateError(
        f"{source.name} is JSON, but not the results of {', '.join(HARNESSES)}, nor traces or a chat log, "
        f"nor a list of cases. Its keys are: {', '.join(list(mapping(values[0]))[:10]) or 'none'}."
    )


def _begins_with_a_row(source: Source, columns: Columns) -> bool:
    """Whether it is JSON Lines with the wanted keys at the top."""
    first_line: list[Any] = []
    with suppress(RegateError):
        first_line = parse_json(source.head.lstrip().partition("\n")[0], source.name)
    row = mapping(first_line[0]) if len(first_line) == 1 else {}
    nested = any(name not in row for names in columns.names.values() for name in names)
    by_column = all(isinstance(value, list | dict) for value in row.values())
    return not nested and not by_column and columns.fit(list(row)) == len(REQUIRED)


def _read_parquet(source: Source, columns: Columns) -> FileRows:
    notices: list[str] = []
    names = list(flat_files.parquet_columns(source.path))
    wanted = columns.match(source.name, names, lambda: flat_files.parquet_sample(source.path, 200), notices)
    table = flat_files.read_parquet(source.path, {name: names[position] for name, position in wanted.items()})
    return FileRows(source.name, "parquet", table, lambda row: f"row {row + 1}", notices=notices)


def _refuse_decimal_ids(source: Source, columns: Columns) -> None:
    """JSON reads 1.10 as 1.1, which may be another scenario. Only people write it, so the file's start is enough."""
    keys = (name.rpartition(".")[2] for each in ("scenario_id", "run_id") for name in columns.names.get(each, [each]))
    if found := re.search(rf'"(?:{"|".join(map(re.escape, keys))})"\s*:\s*(\d+\.\d+0)\b', source.head):
        line = source.head.count("\n", 0, found.start()) + 1
        raise RegateError(f"{source.name}, line {line}: the id {found[1]} is a number. Put it in quotation marks.")
