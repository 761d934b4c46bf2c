"""A table as spreadsheets save it, with every cell as text."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from regate.datasets.support.errors import RegateError

MOST_TITLE_LINES = 100
FORMULA_ERROR = re.compile(r"#(?:DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!|SPILL!|CALC!|ERROR!)")

Fit = Callable[[Sequence[str]], int]  # how many of the wanted columns a row names


@dataclass(frozen=True)
class Sheet(ABC):
    """The rows below a header, each as wide as it."""

    name: str  # of the file, as the user gave it
    format: str
    line: int  # on which the header ends, from 1
    headings: list[str]

    @abstractmethod
    def records(self) -> Iterator[tuple[int, list[str]]]:
        """Each row, with the line on which it starts."""

    def lines(self) -> Iterator[int]:
        return (line for line, _ in self.records())

    def place(self, line: int) -> str:
        return f"line {line}"


def rank(headings: Sequence[str], fit: Fit) -> tuple[int, int]:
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
