"""Options and output that several `warehouse` commands share."""

import re
import sys
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

import click

from regate.datasets.support.commandline import printable
from regate.datasets.support.errors import RegateError
from regate.datasets.support.wording import counted, listed

if TYPE_CHECKING:
    import pyarrow as pa

    from regate.warehouse.store import Warehouse

format_option = click.option(
    "--format", "style", type=click.Choice(["table", "csv", "json"]), default="table", show_default=True
)


def moment(text: str) -> datetime:
    """An age such as 90d, or a date, which is taken as UTC unless it names a zone."""
    try:
        if age := re.fullmatch(r"(\d+)\s*(h|hours?|d|days?|w|weeks?)", text.strip().lower()):
            hours = {"h": 1, "d": 24, "w": 168}[age[2][0]]
            return datetime.now(UTC) - timedelta(hours=int(age[1]) * hours)
        date = datetime.fromisoformat(text.strip())
    except (ValueError, OverflowError):
        raise ValueError(
            f"{text!r} is neither an age, such as 36h, 90d or 12w, nor a date, such as 2026-01-31."
        ) from None
    return date if date.tzinfo else date.replace(tzinfo=UTC)


def existing_warehouse(location: str) -> "Warehouse":
    """A mistyped location must not look like a sound and empty warehouse."""
    from regate.warehouse.runs import indexes
    from regate.warehouse.storage import keys
    from regate.warehouse.store import Warehouse

    warehouse = Warehouse(location)
    if not any(next(warehouse.storage.walk(folder), None) for folder in (*keys.RECORDS, indexes.MANIFEST)):
        raise RegateError(f"Nothing is stored in {warehouse.location}. Name the warehouse with --warehouse.")
    return warehouse


def print_rows(batches: "pa.RecordBatchReader", style: str) -> None:
    from regate.warehouse.sql.formats import PRINTERS

    for chunk in PRINTERS[style](batches):
        if style == "table":
            click.echo(chunk, nl=False)
        else:  # data is UTF-8 whatever the console's encoding, and whole unless it could steer a terminal
            click.echo((printable(chunk) if sys.stdout.isatty() else chunk).encode(), nl=False)


def records(numbers: Mapping[str, int]) -> str:
    nouns = {"runs": "run", "verdicts": "verdict", "reviews": "review", "policies": "policy version"}
    return listed(counted(numbers.get(folder, 0), noun) for folder, noun in nouns.items())
