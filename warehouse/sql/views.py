"""The warehouse as SQL views in DuckDB. Only the views that a query names are made, so only their files are read."""

import glob
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import duckdb
import pyarrow as pa

from regate.datasets.support.errors import RegateError
from regate.warehouse.history import History
from regate.warehouse.records import RunRef
from regate.warehouse.runs.files import verified_path
from regate.warehouse.runs.tables import DESCRIPTION_FIELDS, FILE_SCHEMA, RUN_FIELDS, SCORE_FIELDS, TRIAL_FIELDS
from regate.warehouse.sql import listings
from regate.warehouse.sql.engine import connect, query_text
from regate.warehouse.storage import keys
from regate.warehouse.storage.interface import Storage, concurrently, place
from regate.warehouse.store import Warehouse

LISTED = {
    "runs": listings.runs,
    "verdicts": listings.verdicts,
    "reviews": listings.reviews,
    "policies": listings.policies,
}
DERIVED = ("trials", "tool_calls", "trend", "flakiness")  # each from its .sql file, over `scores`
VIEWS = ("scores", *DERIVED, *LISTED)
BATCH_ROWS = 20_000

_SCORE_COLUMNS = [
    *(field.name for field in RUN_FIELDS),
    "role",
    *(field.name for field in DESCRIPTION_FIELDS + TRIAL_FIELDS + SCORE_FIELDS),
]


@contextmanager
def query(warehouse: Warehouse, sql: str, runs: Sequence[RunRef] | None = None) -> Iterator[pa.RecordBatchReader]:
    """The rows of one SELECT. With `runs`, `scores` and the views on it hold only those."""
    history = History(warehouse, share=False)
    places: dict[str, str] = {}
    with tempfile.TemporaryDirectory(prefix="regate-") as spill, connect(spill) as connection:
        try:
            _require_select(connection, sql)
            named = _named_views(sql)
            for name in named & set(LISTED):
                connection.register(name, LISTED[name](history))
            if named - set(LISTED):
                places = _create_scores(connection, warehouse.storage, warehouse.all_runs() if runs is None else runs)
                for name in DERIVED:
                    if name in named or (name == "trials" and "tool_calls" in named):
                        connection.execute(f"CREATE VIEW {name} AS {query_text('sql', name)}")
            history.require_readable()
            yield connection.sql(sql).to_arrow_reader(BATCH_ROWS)
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            if isinstance(error, OSError) and error.errno:  # the output's trouble, not the query's
                raise
            raise RegateError(_explained(str(error), places)) from error


def _require_select(connection: duckdb.DuckDBPyConnection, sql: str) -> None:
    if [statement.type for statement in connection.extract_statements(sql)] == [duckdb.StatementType.SELECT]:
        return
    try:
        # A PIVOT is a query too, though DuckDB gives it another type. Only a query can stand in brackets.
        connection.extract_statements(f"FROM ({sql.strip().rstrip(';')}\n)")
    except duckdb.ParserException:
        raise RegateError(
            "`warehouse sql` only reads: give it one SELECT. To write a file, use `warehouse export`."
        ) from None


def _named_views(sql: str) -> set[str]:
    words = set(re.findall(r"\w+", sql.lower()))
    about_all = words & {"show", "information_schema", "duckdb_views", "duckdb_columns"}
    return set(VIEWS) if about_all else words & set(VIEWS)


def _create_scores(connection: duckdb.DuckDBPyConnection, storage: Storage, runs: Sequence[RunRef]) -> dict[str, str]:
    """Gives the place in the warehouse of each local path."""
    paths = concurrently(storage, lambda ref: str(verified_path(storage, ref)), runs)
    connection.execute("CREATE SCHEMA internal")
    connection.from_arrow(pa.Table.from_batches([], FILE_SCHEMA)).create("internal.no_runs")
    parts = ["SELECT *, '' AS role FROM internal.no_runs"]  # it has the columns that older files lack
    for role in keys.ROLES:
        files = [_literal(path) for ref, path in zip(runs, paths, strict=True) if ref.role == role]
        source = f"read_parquet([{', '.join(reversed(files))}], hive_partitioning = false, union_by_name = true)"
        parts += [f"SELECT *, '{role}' AS role FROM {source}"] if files else []
    columns = ", ".join(f'"{name}"' for name in _SCORE_COLUMNS)
    connection.execute(f"CREATE VIEW scores AS SELECT {columns} FROM ({' UNION ALL BY NAME '.join(parts)})")
    return {path: place(storage, ref.key) for ref, path in zip(runs, paths, strict=True)}


def _literal(path: str) -> str:
    return "'" + glob.escape(path).replace("'", "''") + "'"


def _explained(message: str, places: dict[str, str]) -> str:
    for path, where in places.items():
        message = message.replace(path, where)
    if re.search(r"Table with name .* does not exist", message):
        return f"{message.partition('!')[0]}. The views are {', '.join(VIEWS)}."
    if re.search(r"\bINSTALL\b|autoinstall", message):
        return f"{message.splitlines()[0]}\n`warehouse sql` never loads DuckDB's extensions."
    return message
