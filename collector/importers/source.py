"""The file being imported, whatever it turns out to hold."""

import hashlib
import json
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TextIO

from regate.datasets.reading.sheet import open_text
from regate.datasets.reading.syntax import json_hint
from regate.datasets.support.errors import RegateError

LARGEST_FILE = 2 * 2**30
LARGEST_JSON = 512 * 2**20  # a document is held in memory whole, at several times its size
HEAD_BYTES = 2**18
NOT_SPACE = re.compile(r"[^\s\ufeff]")
DECODER = json.JSONDecoder()


@dataclass
class Source:
    name: str  # as the user gave it
    path: Path

    @cached_property
    def start(self) -> bytes:
        with self.path.open("rb") as file:
            return file.read(HEAD_BYTES)

    @cached_property
    def end(self) -> bytes:
        with self.path.open("rb") as file:
            file.seek(max(0, self.path.stat().st_size - HEAD_BYTES))
            return file.read()

    @cached_property
    def encoding(self) -> str:
        return json.detect_encoding(self.start)

    @cached_property
    def head(self) -> str:
        return self.start.decode(self.encoding, errors="replace")

    @cached_property
    def digest(self) -> str:
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def open(self) -> AbstractContextManager[TextIO]:
        return open_text(self.path, self.name)

    def json_values(self, start: re.Pattern[str] = NOT_SPACE) -> list[Any]:
        """The file as JSON: one value, or several after one another."""
        check_size(self.name, self.path.stat().st_size, LARGEST_JSON)
        with self.open() as file:
            return parse_json(file.read(), self.name, start)


def parse_json(text: str, file: str, start: re.Pattern[str] = NOT_SPACE) -> list[Any]:
    """Every JSON value in the text that begins as `start` does."""
    values, position = [], 0
    try:
        while found := start.search(text, position):
            value, position = DECODER.raw_decode(text, found.start())
            values.append(value)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise RegateError(f"{file}, {place}: this is not valid JSON ({error.msg}).{json_hint(error)}") from None
    except (RecursionError, ValueError):
        place = f"line {1 + text.count(chr(10), 0, position + 1)}"
        raise RegateError(f"{file}, {place}: the JSON is nested too deeply, or a number is too long.") from None
    return values


def check_size(file: str, size: int, limit: int) -> None:
    if size > limit:
        raise RegateError(f"{file} holds {size / 2**20:,.0f} MB, over the limit of {limit // 2**20:,} MB. Split it.")


@contextmanager
def open_source(file: str | Path) -> Iterator[Source]:
    """`-` is standard input. It and any other pipe are copied, since they can be read only once."""
    path, name = Path(file), "standard input" if str(file) == "-" else str(file)
    if str(file) != "-" and (not path.exists() or path.is_dir()):
        raise RegateError(f"{name} is a folder. Name one file in it." if path.is_dir() else f"There is no file {name}.")
    with tempfile.TemporaryDirectory(prefix="regate-") as scratch:
        if str(file) == "-" or path.is_fifo():
            with sys.stdin.buffer if str(file) == "-" else path.open("rb") as pipe:
                path = Path(scratch, "piped")
                with path.open("wb") as copy:
                    shutil.copyfileobj(pipe, copy)
        check_size(name, path.stat().st_size, LARGEST_FILE)
        source = Source(name, path)
        if not source.head.strip():
            raise RegateError(f"{name} is empty, so there is nothing to import.")
        yield source
