"""Options and output that the maintainers' commands share."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

import click

from regate.datasets.support.commandline import printable, warehouse_option
from regate.datasets.support.memory import no_garbage_collection

if TYPE_CHECKING:
    from regate.warehouse.store import Warehouse

Function = TypeVar("Function", bound=Callable[..., Any])

suite_option = click.option("--suite", metavar="NAME", help="The suite. [default: the only one]")
variant_option = click.option("--variant", metavar="NAME", help="Its variant. [default: the only one]")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
author_option = click.option("--author", metavar="NAME", help="Who decides. [default: git's user.name]")
reason_option = click.option("-m", "--reason", required=True, metavar="TEXT", help="Why. It is kept with the decision.")
note_option = click.option("-m", "--note", default="", metavar="TEXT", help="Why. It is kept with the new version.")


def report_options(function: Function) -> Function:
    """For a command that reports on one series."""
    return suite_option(variant_option(json_option(warehouse_option(function))))


@contextmanager
def long_computation() -> Iterator[None]:
    """For a command that runs no agent. The threads that numpy would start on import only spin, each on a core."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    with no_garbage_collection():
        yield


UNLIMITED = 10**6  # columns of text


def opened(location: str) -> "Warehouse":
    from regate.warehouse.store import Warehouse

    return Warehouse(location)


def signed(author: str | None) -> str:
    from regate.analyzer.policy.signatures import local_author

    return local_author() if author is None else author


def say(*lines: object) -> None:
    for line in lines:
        click.echo(printable(str(line)))


def print_json(value: Any) -> None:
    from pydantic_core import to_json

    click.echo(to_json(value, indent=2, ensure_ascii=True, inf_nan_mode="null"))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Plain columns that never cut an id short. The last one may be long."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(*(Column(Text(name)) for name in header), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(" ".join(printable(str(cell)).split())) for cell in row))
    console = Console(width=UNLIMITED)
    with console.capture() as captured:
        console.print(table)
    click.echo("\n".join(line.rstrip() for line in captured.get().splitlines()))
