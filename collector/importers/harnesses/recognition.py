"""Which harness wrote a file."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from regate.collector.importers.harnesses import (
    agentcore_sdk,
    deepeval,
    inspect_ai,
    promptfoo,
    pydantic_evals,
    strands_evals,
)
from regate.collector.importers.harnesses.cases import result_rows
from regate.collector.importers.rows import FileRows
from regate.collector.importers.source import Source
from regate.collector.traces.spans import mapping
from regate.datasets.support.errors import RegateError

HARNESSES = {
    "promptfoo": promptfoo,
    "inspect": inspect_ai,
    "deepeval": deepeval,
    "pydantic-evals": pydantic_evals,
    "strands-evals": strands_evals,
    "agentcore-sdk": agentcore_sdk,
}


def read_harness(source: Source, values: list[Any]) -> FileRows | None:
    for name, harness in HARNESSES.items():
        if harness.recognises(mapping(values[0])):
            with _reading(source, name):
                return result_rows(source.name, name, harness.read(values))
    return None


def read_archive(source: Source) -> FileRows:
    with _reading(source, "inspect"):
        return result_rows(source.name, "inspect", inspect_ai.read_archive(source))


@contextmanager
def _reading(source: Source, harness: str) -> Iterator[None]:
    """A file that a harness did not write quite as expected is the file's fault, and gets a sentence."""
    try:
        yield
    except (KeyError, IndexError, TypeError, AttributeError, ValueError, RecursionError) as error:
        cause = f"it lacks the key {error}" if isinstance(error, KeyError) else error
        raise RegateError(f"{source.name} looks like results of {harness}, but cannot be read: {cause}.") from None
