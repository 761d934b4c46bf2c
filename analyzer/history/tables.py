"""Stored runs as the two tables that the core compares."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import cache

import pyarrow as pa

from regate.datasets.support.arrays import column, constant
from regate.warehouse.runs.columns import Bools
from regate.warehouse.runs.tables import SCORE_SCHEMA


def joined(tables: Iterable[pa.Table], columns: Sequence[str]) -> pa.Table:
    """One table, with text as the dictionaries that stored runs are read as."""
    schema = _schema(tuple(columns))
    parts = [table if table.schema == schema else _conformed(table, schema) for table in tables]
    return pa.concat_tables(parts) if parts else pa.Table.from_batches([], schema)


def as_run(table: pa.Table, run_id: str, started_at: datetime) -> pa.Table:
    for name, value in (("run_id", run_id), ("started_at", started_at)):
        values = constant(value, SCORE_SCHEMA.field(name).type, table.num_rows)
        table = table.set_column(table.column_names.index(name), name, values)
    return table


def flags(chosen: Bools) -> pa.Array:
    return column(chosen.tolist(), pa.bool_())


@cache
def _schema(columns: tuple[str, ...]) -> pa.Schema:
    return pa.schema([_encoded(SCORE_SCHEMA.field(name)) for name in columns])


def _encoded(field: pa.Field) -> pa.Field:
    return field.with_type(pa.dictionary(pa.int32(), pa.string())) if field.type == pa.string() else field


def _conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    columns = [table[f.name].dictionary_encode() if pa.types.is_dictionary(f.type) else table[f.name] for f in schema]
    return pa.Table.from_arrays(columns, schema=schema)
