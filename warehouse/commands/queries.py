"""Commands that read: `sql`, `trend`, `export` and `tables`."""

from datetime import datetime
from pathlib import Path
from typing import Literal

import click

from regate.datasets.support.commandline import notice, printable, warehouse_option
from regate.datasets.support.errors import RegateError
from regate.datasets.support.wording import counted
from regate.warehouse.commands._shared import existing_warehouse, format_option, moment, print_rows


@click.command("sql")
@click.argument("sql", metavar="QUERY")
@format_option
@warehouse_option
def sql_command(sql: str, style: str, location: str) -> None:
    """Run one SELECT over the warehouse, in DuckDB's SQL.

    The views are runs, trials, scores, tool_calls, verdicts, reviews, policies, trend and flakiness. A QUERY of - is
    read from standard input.

    \b
    Examples:
      warehouse sql "SELECT run_id, branch, mean FROM runs ORDER BY started_at DESC LIMIT 10"
      warehouse sql "SELECT name, count(*) FROM tool_calls GROUP BY name" --format csv
      warehouse sql "DESCRIBE scores"
    """
    from regate.warehouse.sql.views import query
    from regate.warehouse.store import Warehouse

    warehouse = Warehouse(location)
    if not (warehouse.series() or warehouse.series("production")):
        notice(f"There are no runs in {warehouse.location}.")
    with query(warehouse, click.open_file("-", encoding="utf-8-sig").read() if sql == "-" else sql) as batches:
        print_rows(batches, style)


@click.command("trend")
@click.option("--suite", help="Needed when the warehouse holds several.")
@click.option("--variant", help="Needed when the suite has several.")
@click.option("--tag", help="Only the scenarios with this tag.")
@click.option("--last", type=click.IntRange(min=1), metavar="N", help="Only the newest runs.  [default: all]")
@format_option
@warehouse_option
def trend_command(
    suite: str | None, variant: str | None, tag: str | None, last: int | None, style: str, location: str
) -> None:
    """Print main's mean on each evaluator, a row for each run, oldest first.

    \b
    Examples:
      warehouse trend --last 20
      warehouse trend --suite bookshop --tag refunds --format csv > trend.csv
    """
    from regate.warehouse.history import History
    from regate.warehouse.store import Warehouse
    from regate.warehouse.trends.timeline import by_evaluator

    warehouse = Warehouse(location)
    stored = warehouse.series()
    chosen = [series for series in stored if suite in (None, series.suite) and variant in (None, series.variant)]
    if not stored:
        raise RegateError(f"There are no runs in {warehouse.location}.")
    if len(chosen) != 1:
        raise RegateError(f"Choose one of these with --suite and --variant: {', '.join(map(str, chosen or stored))}.")
    history = History(warehouse)
    trend = history.trend(chosen[0], last, tag)
    history.require_readable()
    if not trend.num_rows:
        raise RegateError(f"Main has no whole run of {chosen[0]}" + (f" with the tag {tag}." if tag else "."))
    print_rows(by_evaluator(trend, short_commits=style == "table").to_reader(), style)


@click.command("export")
@click.argument("path", metavar="FILE", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--view", type=click.Choice(["scores", "trials", "tool_calls"]), default="scores", show_default=True)
@click.option("--suite", help="Only this suite.")
@click.option("--variant", help="Only this variant.")
@click.option("--run", "run_ids", multiple=True, metavar="ID", help="Only this run. May be repeated.")
@click.option(
    "--since", type=moment, metavar="AGE|DATE", help="Only runs that started since then, such as 30d or 2026-01-31."
)
@warehouse_option
def export_command(
    path: Path,
    view: str,
    suite: str | None,
    variant: str | None,
    run_ids: tuple[str, ...],
    since: datetime | None,
    location: str,
) -> None:
    """Write scores, trials or tool calls to one .parquet, .csv, .json or .jsonl file.

    \b
    Examples:
      warehouse export scores.parquet
      warehouse export calls.csv --view tool_calls --since 30d
    """
    from regate.warehouse.sql.export import Selection, export

    runs, rows = export(existing_warehouse(location), path, view, Selection(suite, variant, run_ids, since))
    click.echo(printable(f"Wrote {counted(rows, 'row')} of {counted(len(runs), 'run')} to {path}."))


@click.command("tables")
@click.argument("engine", type=click.Choice(["athena", "trino", "spark"], case_sensitive=False))
@click.option("--database", default="regate", show_default=True, help="The schema to define them in.")
@warehouse_option
def tables_command(engine: Literal["athena", "trino", "spark"], database: str, location: str) -> None:
    """Print the SQL that lets another engine query the runs in place.

    It defines the table scores and the views trend and flakiness.

    \b
    Example:
      warehouse tables athena --warehouse s3://my-bucket/regate
    """
    from regate.warehouse.sql.definitions import definitions
    from regate.warehouse.store import Warehouse

    click.echo(
        "\n\n".join(f"{statement};" for statement in definitions(engine, Warehouse(location).location, database))
    )


COMMANDS = [sql_command, trend_command, export_command, tables_command]
