"""Table definitions with which other engines query the runs in place."""

from typing import Literal

import pyarrow as pa

from regate.datasets.support.errors import RegateError
from regate.warehouse.runs.tables import FILE_SCHEMA
from regate.warehouse.sql.engine import query_text
from regate.warehouse.storage import keys

Engine = Literal["athena", "trino", "spark"]

_PARTITIONS = ("role", "series")
_HIVE_TYPES = {
    pa.string(): "string",
    pa.bool_(): "boolean",
    pa.int32(): "int",
    pa.int64(): "bigint",
    pa.float64(): "double",
    pa.timestamp("us", "UTC"): "timestamp",
    pa.list_(pa.string()): "array<string>",
    pa.list_(pa.float64()): "array<double>",
}


def definitions(engine: Engine, location: str, database: str) -> list[str]:
    """Statements that define `scores`, `trend` and `flakiness`, to be run one by one."""
    if not database.isidentifier() or not database.isascii():
        raise RegateError(f"A database name has only letters, digits and underscores, and {database!r} has not.")
    if engine == "athena" and not location.startswith("s3://"):
        raise RegateError("Athena reads only S3. Copy the warehouse there first: `warehouse copy s3://BUCKET/PREFIX`.")
    table = {"athena": _athena, "trino": _trino, "spark": _spark}[engine](f"{location}/{keys.RUNS}/", database)
    views = [
        f"CREATE OR REPLACE VIEW {database}.{name} AS\n"
        + query_text("sql", name).replace("FROM scores", f"FROM {database}.scores").rstrip()
        for name in ("trend", "flakiness")
    ]
    return [f"CREATE SCHEMA IF NOT EXISTS {database}", *table, *views]


def _athena(folder: str, database: str) -> list[str]:
    return [
        f"CREATE EXTERNAL TABLE IF NOT EXISTS {database}.scores (\n{_hive_columns()}\n)\n"
        f"PARTITIONED BY (`role` string, `series` string)\nSTORED AS PARQUET\nLOCATION {_hive_text(folder)}",
        f"MSCK REPAIR TABLE {database}.scores",
    ]


def _spark(folder: str, database: str) -> list[str]:
    return [
        f"CREATE TABLE IF NOT EXISTS {database}.scores (\n{_hive_columns(*_PARTITIONS)}\n)\n"
        f"USING PARQUET\nPARTITIONED BY (`role`, `series`)\nLOCATION {_hive_text(folder)}",
        f"MSCK REPAIR TABLE {database}.scores",
    ]


def _trino(folder: str, database: str) -> list[str]:
    columns = ",\n".join(
        f'    "{name}" {kind.replace("string", "varchar").replace("<", "(").replace(">", ")")}'
        for name, kind in _typed(*_PARTITIONS)
    )
    address = (folder if folder.startswith("s3://") else f"file://{folder}").replace("'", "''")
    return [
        f"CREATE TABLE IF NOT EXISTS {database}.scores (\n{columns}\n)\n"
        f"WITH (format = 'PARQUET', partitioned_by = ARRAY['role', 'series'], external_location = '{address}')",
        f"CALL system.sync_partition_metadata('{database}', 'scores', 'FULL')",
    ]


def _typed(*texts: str) -> list[tuple[str, str]]:
    return [(field.name, _HIVE_TYPES[field.type]) for field in FILE_SCHEMA] + [(name, "string") for name in texts]


def _hive_columns(*texts: str) -> str:
    return ",\n".join(f"    `{name}` {kind}" for name, kind in _typed(*texts))


def _hive_text(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"
