"""Tells from its content what a file holds, and reads JSON Lines, JSON lists and Parquet."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from types import ModuleType
from typing import TYPE_CHECKING, Any

from regate.collector.importers.columns import REQUIRED, column_name, match_columns
from regate.collector.importers.delimited import read_delimited
from regate.collector.importers.harnesses import (
    agentcore_sdk,
    deepeval,
    inspect_ai,
    promptfoo,
    pydantic_evals,
    strands_evals,
)
from regate.collector.importers.harnesses.cases import result_rows
from regate.collector.importers.rows import FileRows, text_table
from regate.collector.importers.source import Source, parse_json
from regate.collector.traces.spans import mapping
from regate.datasets.support.errors import RegateError
from regate.warehouse.sql import flat_files
from regate.warehouse.sql.flat_files import UnreadableError

if TYPE_CHECKING:
    from regate.collector.importers.trace_files import TraceFile

HARNESSES = {
    "promptfoo": promptfoo,
    "inspect": inspect_ai,
    "deepeval": deepeval,
    "pydantic-evals": pydantic_evals,
    "strands-evals": strands_evals,
    "agentcore-sdk": agentcore_sdk,
}
# Also after a stray line or two, such as a comment, so that the message is about JSON and names that line.
JSON_START = re.compile(r"\s*(?:[`#/].*\n\s*){0,2}(?:\{|\[\s*[\[\]{])")
UNREADABLE = {
    b"\x1f\x8b": "is compressed with gzip. Unpack it",
    b"\x28\xb5\x2f\xfd": "is compressed with zstd. Unpack it",
    b"\xd0\xcf\x11\xe0": "is an Excel workbook. Save the sheet as CSV UTF-8",
}


def read_file(source: Source) -> "FileRows | TraceFile":
    for signature, problem in UNREADABLE.items():
        if source.start.startswith(signature):
            raise RegateError(f"{source.name} {problem}.")
    if source.start.startswith(b"PAR1"):
        return read_parquet(source)
    if source.start.startswith(b"PK\x03\x04"):
        with _reading(source, "inspect"):
            return result_rows(source.name, "inspect", inspect_ai.read_archive(source))
    if JSON_START.match(source.head):
        return _read_json(source)
    return read_delimited(source)


def _read_json(source: Source) -> "FileRows | TraceFile":
    refuse_decimal_ids(source)
    first_line: list[Any] = []
    with suppress(RegateError):
        first_line = parse_json(source.head.lstrip().partition("\n")[0], source.name)
    if len(first_line) == 1 and is_flat(first_line[0]) and not _harness_of(first_line[0]):
        with suppress(UnreadableError):
            return read_json_lines(source)
    values = [item for value in source.json_values() for item in (value if isinstance(value, list) else [value])]
    if not values:
        raise RegateError(f"{source.name} holds an empty list, so there is nothing to import.")
    if found := _harness_of(values[0]):
        with _reading(source, found[0]):
            return result_rows(source.name, found[0], found[1].read(values))
    if any(map(is_flat, values)):
        return read_json_values(source, values)
    from regate.collector.importers.trace_files import holds_traces, read_traces

    if holds_traces(values):
        return read_traces(source.name, values)
    raise RegateError(
        f"{source.name} is JSON, but not the results of {', '.join(HARNESSES)}, nor CloudWatch or OTLP traces, "
        f"nor rows with scenario_id and score. Its keys are: {', '.join(list(mapping(values[0]))[:10]) or 'none'}."
    )


def _harness_of(value: Any) -> tuple[str, ModuleType] | None:
    return next((found for found in HARNESSES.items() if found[1].recognises(mapping(value))), None)


@contextmanager
def _reading(source: Source, harness: str) -> Iterator[None]:
    """A file that a harness did not write quite as expected is the file's fault, and gets a sentence."""
    try:
        yield
    except (KeyError, IndexError, TypeError, AttributeError, ValueError, RecursionError) as error:
        cause = f"it lacks the key {error}" if isinstance(error, KeyError) else error
        raise RegateError(f"{source.name} looks like results of {harness}, but cannot be read: {cause}.") from None


def read_parquet(source: Source) -> FileRows:
    notices: list[str] = []
    wanted = _wanted(source, list(flat_files.parquet_columns(source.path)), notices)
    table = flat_files.read_parquet(source.path, wanted)
    return FileRows(source.name, "parquet", table, lambda row: f"row {row + 1}", notices=notices)


def read_json_lines(source: Source) -> FileRows:
    """Quickly, or `UnreadableError` for what DuckDB refuses, such as a byte-order mark."""
    notices: list[str] = []
    table = flat_files.read_json_lines(source.path, _wanted(source, flat_files.json_lines_keys(source.path), notices))
    return FileRows(source.name, "jsonl", table, partial(_line_of, source), notices=notices)


def read_json_values(source: Source, records: list[Any]) -> FileRows:
    is_list = source.head.lstrip().startswith("[")

    def locate(row: int) -> str:
        return f"item {row + 1}" if is_list else _line_of(source, row)

    if strays := [row for row, record in enumerate(records) if not isinstance(record, dict)]:
        raise RegateError(f"{source.name}, {locate(strays[0])}: each row must be a JSON object.")
    notices: list[str] = []
    wanted = _wanted(source, sorted({key for record in records for key in record}), notices)
    table = text_table(records, wanted.values()).rename_columns(list(wanted))
    return FileRows(source.name, "json" if is_list else "jsonl", table, locate, notices=notices)


def is_flat(record: Any) -> bool:
    """Whether a JSON value looks like one row of scores."""
    names = set(map(column_name, record)) if isinstance(record, dict) else set()
    return not names.isdisjoint(REQUIRED)


def refuse_decimal_ids(source: Source) -> None:
    """JSON reads 1.10 as 1.1, which may be another scenario. Only people write it, so the file's start is enough."""
    if found := re.search(r'"(?:scenario|run)_id"\s*:\s*(\d+\.\d+0)\b', source.head):
        line = source.head.count("\n", 0, found.start()) + 1
        raise RegateError(f"{source.name}, line {line}: the id {found[1]} is a number. Put it in quotation marks.")


def _wanted(source: Source, headings: list[str], notices: list[str]) -> dict[str, str]:
    return {name: headings[position] for name, position in match_columns(source.name, headings, notices).items()}


def _line_of(source: Source, row: int) -> str:
    with source.open() as file:
        starts = (number for number, line in enumerate(file, 1) if line.strip())
        return f"line {next(islice(starts, row, None), '?')}"
