"""DuckDB as regate uses it: in memory, in UTC, and never fetching an extension."""

from importlib.resources import files

import duckdb

from regate.warehouse.runs.baselines import LEAST_SCORED_SHARE
from regate.warehouse.runs.pass_marks import PASSED_SQL


def connect(spill: str = "") -> duckdb.DuckDBPyConnection:
    """`spill` is a folder for work that does not fit in memory."""
    connection = duckdb.connect(
        config={"autoinstall_known_extensions": False, "autoload_known_extensions": False, "temp_directory": spill}
    )
    connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false; SET python_enable_replacements = false")
    return connection


def query_text(folder: str, name: str) -> str:
    text = (files("regate.warehouse") / folder / f"{name}.sql").read_text(encoding="utf-8")
    if "{main_scores}" in text:
        text = text.replace("{main_scores}", query_text("sql", "main_scores"))
    return text.format(passed=PASSED_SQL, least_scored=LEAST_SCORED_SHARE)
