"""Rows in JSON: one on each line, a list, or a list of cases somewhere inside a document."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from typing import Any

import pyarrow as pa

from regate.collector.importers.columns import REQUIRED, Columns, column_name
from regate.collector.importers.rows import FileRows, as_text, text_table
from regate.collector.importers.source import Source
from regate.collector.traces.spans import items, mapping
from regate.datasets.support.errors import RegateError
from regate.warehouse.sql import flat_files

DEEPEST_KEY = 5
Record = dict[str, Any]


def is_flat(record: Any) -> bool:
    """Whether a JSON value looks like one row of scores."""
    names = set(map(column_name, record)) if isinstance(record, dict) else set()
    return not names.isdisjoint(REQUIRED)


def read_json_lines(source: Source, columns: Columns) -> FileRows:
    """Quickly, or `UnreadableError` for what DuckDB refuses, such as a byte-order mark."""
    notices: list[str] = []
    keys = flat_files.json_lines_keys(source.path)
    wanted = {name: keys[position] for name, position in columns.match(source.name, keys, list, notices).items()}
    table = flat_files.read_json_lines(source.path, wanted)
    return FileRows(source.name, "jsonl", table, partial(_line_of, source), notices=notices)


@dataclass(frozen=True)
class Cases:
    """One list of objects. A key of a nested object goes by its path, such as scores.accuracy."""

    path: str  # of the list in its document
    records: list[Record]
    locate: Callable[[int], str]

    @cached_property
    def keys(self) -> list[str]:
        return list(dict.fromkeys(key for record in self.records for key in record))

    @cached_property
    def inner(self) -> set[str]:
        """Keys that count only when they are asked for: an object of columns, and the parts of a field's value."""
        parents = {key.rpartition(".")[0] for key in self.keys} & set(self.keys)
        whole = {key for key in parents if column_name(key) not in (None, *REQUIRED)}
        return (parents - whole) | {key for key in self.keys if "." in key and key.partition(".")[0] in whole}

    @cached_property
    def headings(self) -> list[str]:
        return [key for key in self.keys if key not in self.inner]

    def sample(self, keys: list[str]) -> Iterator[list[str]]:
        return ([as_text(record.get(key)) or "" for key in keys] for record in self.records)

    def named(self, columns: Columns) -> Columns:
        """A name may begin with the list's path, which chooses among several lists."""
        prefix = f"{self.path}."
        return replace(columns, names={f: tuple(n.removeprefix(prefix) for n in ns) for f, ns in columns.names.items()})

    def fit(self, columns: Columns) -> int:
        return self.named(columns).fit(self.keys)

    def spread(self) -> Iterator["Cases"]:
        """For each list within the cases, such as their metrics: a row for each of its items."""
        for key in self.headings:
            if column_name(key) is None and any(_is_list_of_objects(record.get(key)) for record in self.records):
                yield self._spread(key)

    def _spread(self, key: str) -> "Cases":
        found = [
            (number, record | (_with_paths(item, f"{key}.") if isinstance(item, dict) else {}))
            for number, record in enumerate(self.records)
            for item in (record[key] if _is_list_of_objects(record.get(key)) else [None])
        ]
        return Cases(self.path, [record for _, record in found], lambda row: self.locate(found[row][0]))


def read_json_values(source: Source, values: list[Any], columns: Columns) -> FileRows | None:
    """None when it holds nothing like a table."""
    is_list = source.head.lstrip().startswith("[")
    if len(values) == 1 and (records := _frames_records(values[0])):
        values, is_list = records, True

    def locate(row: int) -> str:
        return f"item {row + 1}" if is_list else _line_of(source, row)

    if strays := [row for row, record in enumerate(values) if not isinstance(record, dict)]:
        if not any(map(is_flat, values)):
            return None
        raise RegateError(f"{source.name}, {locate(strays[0])}: each row must be a JSON object.")
    whole = Cases("", list(map(_with_paths, values)), locate)
    lists = list(_lists_in(whole.records[0])) if len(values) == 1 else []
    if len(values) == 1 and not lists and whole.fit(columns) < len(REQUIRED):
        lists = list(_keyed_cases_in({"": values[0], **whole.records[0]}))
    if len(values) == 1 and not (lists or columns.names or is_list or is_flat(values[0])):
        return None
    notices: list[str] = []
    cases = _choose(source.name, whole, lists, columns, notices)
    named = cases.named(columns)
    keys = cases.headings + sorted(cases.inner & {name for names in named.names.values() for name in names})
    wanted = named.match(source.name, keys, lambda: cases.sample(keys), notices)
    table = pa.table({name: text_table(cases.records, [keys[position]])[0] for name, position in wanted.items()})
    return FileRows(source.name, "json" if is_list or lists else "jsonl", table, cases.locate, notices=notices)


def _frames_records(document: Any) -> list[Record]:
    """A table as pandas and Hugging Face's datasets save one: by column, by numbered row, or split from its header."""
    parts = list(mapping(document).values())
    if len(parts) < 2 and not all(map(str.isdecimal, mapping(document))):
        return []
    if mapping(document).keys() - {"index"} == {"columns", "data"}:
        headings, rows = list(map(str, items(document["columns"]))), list(map(items, items(document["data"])))
    elif all(isinstance(part, dict) for part in parts) and all(map(str.isdecimal, mapping(document))):
        return parts
    elif all(
        isinstance(part, dict) and part.keys() == parts[0].keys() and all(map(str.isdecimal, part)) for part in parts
    ):
        headings, rows = list(document), [[part[row] for part in parts] for row in parts[0]]
    elif all(isinstance(part, list) and len(part) == len(parts[0]) and not _is_list_of_objects(part) for part in parts):
        headings, rows = list(document), list(map(list, zip(*parts, strict=True)))
    else:
        return []
    return [dict(zip(headings, row, strict=False)) for row in rows]


def _choose(file: str, whole: Cases, lists: list[Cases], columns: Columns, notices: list[str]) -> Cases:
    """The one list that has the columns, or else the likeliest, whose refusal says what to name."""
    if not lists and whole.fit(columns) == len(REQUIRED):
        return whole
    plain = lists or [whole]
    spread = [inner for cases in plain for inner in cases.spread()]
    for group in (plain, [whole], spread, whole.spread()):
        fitting = [cases for cases in group if cases.fit(columns) == len(REQUIRED)]
        if len(fitting) > 1:
            name = fitting[0].named(columns).names.get("score", ("score",))[0]
            raise RegateError(
                f"{file} has such cases in each of the lists {', '.join(cases.path for cases in fitting)}. "
                f"Choose one by its path, as in --column score={fitting[0].path}.{name}"
            )
        if fitting:
            taken = {fitting[0].path, *fitting[0].inner}
            others = [cases.path for cases in lists if cases.path not in taken and cases.fit(columns)]
            notices += [f"The list {path} was not imported." for path in others]
            return fitting[0]
    from regate.collector.importers.suggestions import likely_columns

    return max(
        [*sorted(plain, key=lambda cases: -len(cases.records)), *spread],
        key=lambda cases: bool(likely_columns(cases.headings, cases.sample(cases.headings), _usual(cases))),
    )


def _usual(cases: Cases) -> set[str]:
    return {name for name in map(column_name, cases.headings) if name}


def _lists_in(document: Record) -> Iterator[Cases]:
    for path, value in document.items():
        if _is_list_of_objects(value) and column_name(path) is None:
            yield Cases(path, list(map(_with_paths, value)), partial(_item_of, path))


def _keyed_cases_in(document: Record) -> Iterator[Cases]:
    """An object with a case under each key. The key is a column, which must be named like any other."""
    for path, value in document.items():
        cases = mapping(value)
        if len(cases) > 1 and _is_list_of_objects(list(cases.values())):
            records = [_with_paths({"key": key, **case}) for key, case in cases.items()]
            if set.intersection(*map(set, cases.values())):
                yield Cases(path, records, partial(_key_of, list(cases)))


def _key_of(keys: list[str], row: int) -> str:
    return f"case {keys[row]!r}"


def _item_of(path: str, row: int) -> str:
    return f"item {row + 1} of {path}"


def _is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)


def _with_paths(record: Record, prefix: str = "") -> Record:
    found = {f"{prefix}{key}": value for key, value in record.items()} if prefix else record
    for path, value in list(found.items()):
        if isinstance(value, dict) and path.count(".") < DEEPEST_KEY:
            found = found | _with_paths(value, f"{path}.")
    return found


def _line_of(source: Source, row: int) -> str:
    with source.open() as file:
        starts = (number for number, line in enumerate(file, 1) if line.strip())
        return f"line {next(islice(starts, row, None), '?')}"
