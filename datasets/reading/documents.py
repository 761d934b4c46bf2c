"""A suite's file as plain values, and the line on which each of them stands."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import yaml

from regate.datasets.reading import spreadsheets
from regate.datasets.reading.syntax import JSON_HINTS, YAML_HINTS, hint, json_hint
from regate.datasets.reading.tables import read_sheet
from regate.datasets.reading.workbooks import SeveralSheetsError
from regate.datasets.reading.yaml_values import MOST_LEVELS, TOO_DEEP, Parser, RefusedYamlError, decimal, read_yaml
from regate.datasets.support.errors import RegateError

MOST_BYTES = 64 * 2**20

_JSON_HINTS = JSON_HINTS | {
    r"\A.?(//|/\*|#)": "JSON has no comments, but YAML has.",
    r"\A[]}]\{": "For one scenario on each line, name the file .jsonl.",
    r"\A[\[{]\Z": "For JSON that spans several lines, name the file .json.",
}


@dataclass
class Document:
    path: Path
    text: str
    content: Any = None
    record_lines: list[int] | None = None  # of JSON Lines or a table, where each record stands
    place: Callable[[int], str] = field(default=lambda line: f"line {line}")

    def where(self, keys: Sequence[str | int]) -> str:
        """The file, and the line of the deepest of these keys that it has."""
        line = None
        if self.record_lines is not None:
            line = self.record_lines[keys[0]] if keys and isinstance(keys[0], int) else None
        elif node := self._tree:
            for key in keys:
                if isinstance(node, yaml.MappingNode) and (pairs := [p for p in node.value if p[0].value == key]):
                    line, node = pairs[0][0].start_mark.line + 1, pairs[0][1]
                elif isinstance(node, yaml.SequenceNode) and isinstance(key, int) and key < len(node.value):
                    node = node.value[key]
                    line = node.start_mark.line + 1
                else:
                    break
        return f"{self.path}, {self.place(line)}" if line else str(self.path)

    @cached_property
    def _tree(self) -> Any:
        try:
            return yaml.compose(self.text if self.path.suffix.lower() != ".json" else _as_yaml(self.text), Parser)
        except yaml.YAMLError:  # a few JSON texts are not YAML
            return None

    def refuse(self, line: int | None, cause: str) -> NoReturn:
        raise RegateError(f"{self.path}, line {line}: {cause}" if line else f"{self.path}: {cause}") from None


def _as_yaml(json_text: str) -> str:
    """The same lines and structure, without the escapes of surrogate pairs that YAML lacks."""
    return json_text.replace("\\ud", "d").replace("\\uD", "D")


def read_document(path: Path) -> Document:
    data = _read_bytes(path)
    if path.suffix.lower() in spreadsheets.SUFFIXES:
        return _read_table(path)
    readers = {
        ".yaml": _read_yaml,
        ".yml": _read_yaml,
        ".json": _read_json,
        ".jsonl": _read_lines,
        ".ndjson": _read_lines,
    }
    document = Document(path, _decoded(path, data))
    if path.suffix.lower() not in readers:
        document.refuse(None, "The file's name must end in .yaml, .yml, .json, .jsonl, .csv or .xlsx.")
    document.content = readers[path.suffix.lower()](document)
    return document


def _read_table(path: Path) -> Document:
    try:
        sheet = read_sheet(path, str(path), spreadsheets.fit)
    except SeveralSheetsError as error:
        raise RegateError(f"{error} Join them, or hide all but one.") from None
    scenarios = spreadsheets.scenarios_in(sheet, str(path))
    return Document(path, "", list(scenarios.values()), list(scenarios), sheet.place)


def _read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise RegateError(f"{path}: {error.strerror}.") from None
    if len(data) > MOST_BYTES:
        raise RegateError(f"{path}: The file is larger than {MOST_BYTES >> 20} MiB. Split it.")
    return data


def _decoded(path: Path, data: bytes) -> str:
    try:
        return data.decode(json.detect_encoding(data)).replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise RegateError(f"{path}, line {line}: This is not UTF-8 text. Save the file as UTF-8.") from None


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        seen: set[str] = set()
        for key, _ in pairs:
            if key in seen:
                raise KeyError(key)
            seen.add(key)
    return mapping


_decode_json = json.JSONDecoder(object_pairs_hook=_unique_keys, parse_float=decimal, parse_constant=decimal).decode


def _read_json(document: Document) -> Any:
    return _parse_json(document, document.text, None) if document.text.strip() else None


def _read_lines(document: Document) -> list[Any]:
    lines = {number: line for number, line in enumerate(document.text.split("\n"), 1) if line.strip()}
    document.record_lines = list(lines)
    return [_parse_json(document, line, number) for number, line in lines.items()]


def _parse_json(document: Document, text: str, line: int | None) -> Any:
    try:
        value = _decode_json(text)
        if "\\ud" in text or "\\uD" in text:
            json.dumps(value, ensure_ascii=False).encode()
    except UnicodeEncodeError as error:
        document.refuse(line, f"{error.object[error.start]!a} is half of a surrogate pair, which cannot be stored.")
    except json.JSONDecodeError as error:
        advice = json_hint(error, _JSON_HINTS)
        document.refuse(line or error.lineno, f"Not valid JSON at column {error.colno}: {error.msg}.{advice}")
    except KeyError as error:
        if line is None:
            _read_yaml(Document(document.path, _as_yaml(text)))  # which can tell the line
        document.refuse(line, f"Duplicate key {error}.")
    except RecursionError:
        document.refuse(line, TOO_DEEP)
    except ValueError as error:
        document.refuse(line, f"{error}.")
    if _is_too_deep(value):
        document.refuse(line, TOO_DEEP)
    return value


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MOST_LEVELS):
        nested = (item.values() if type(item) is dict else item for item in level if type(item) in (dict, list))
        if not (level := [child for children in nested for child in children]):
            return False
    return any(type(item) in (dict, list) for item in level)


def _read_yaml(document: Document) -> Any:
    try:
        return read_yaml(document.text)
    except RefusedYamlError as error:
        document.refuse(_line_of(error), str(error.problem))
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in str(error.problem):  # libyaml reads ahead, and may meet its own limit first
            document.refuse(_line_of(error), TOO_DEEP)
        begun = f" {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
        lines = document.text.split("\n")[max(_line_of(error) - 2, 0) : _line_of(error)]
        advice = hint(YAML_HINTS, "\n".join(lines))
        document.refuse(_line_of(error), f"Not valid YAML: {error.problem}{begun}.{advice}")
    except yaml.reader.ReaderError as error:
        line = document.text.count("\n", 0, document.text.find(chr(error.character))) + 1
        document.refuse(line, f"YAML does not allow the character U+{error.character:04X}.")


def _line_of(error: yaml.MarkedYAMLError) -> int:
    return error.problem_mark.line + 1 if error.problem_mark else 1
