"""DuckDB as regate uses it: in memory, in UTC, and never fetching an extension."""

from importlib.resources import files

import duckdb


def connect(spill: str = "") -> duckdb.DuckDBPyConnection:
    """`spill` is a folder for work that does not fit in memory."""
    connection = duckdb.connect(
        config={"autoinstall_known_extensions": False, "autoload_known_extensions": False, "temp_directory": spill}
    )
    connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false; SET python_enable_replacements = false")
    return connection


def query_text(folder: str, name: str) -> str:
    return (files("regate.warehouse") / folder / f"{name}.sql").read_text(encoding="utf-8")
