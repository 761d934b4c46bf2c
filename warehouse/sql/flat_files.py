"""A user's JSON Lines or Parquet file, with every cell as text."""

import glob
from collections.abc import Callable, Mapping
from pathlib import Path

import pyarrow as pa

from regate.datasets.support.errors import RegateError

MOST_ROWS = 20_000_000
LONGEST_ROW = 16 * 2**20
BATCH_ROWS = 8192  # an array holds at most 2 GB of text


class UnreadableError(RegateError):
    """DuckDB refused the file. The message is the first line of its own, since the rest quotes the file."""


def json_lines_keys(path: Path) -> list[str]:
    objects = f"read_ndjson_objects({_file(path)}, maximum_object_size = {LONGEST_ROW})"
    keys = _query(path, f"SELECT DISTINCT unnest(json_keys(json)) AS key FROM {objects} ORDER BY key")
    return list(keys["key"].to_pylist())


def read_json_lines(path: Path, wanted: Mapping[str, str]) -> pa.Table:
    """The wanted keys. A list or an object comes as JSON text."""
    columns = ", ".join(f"{_text(key)}: 'VARCHAR'" for key in dict.fromkeys(wanted.values()))
    source = f"read_ndjson({_file(path)}, columns = {{{columns}}}, maximum_object_size = {LONGEST_ROW})"
    return _select(path, {name: _name(key) for name, key in wanted.items()}, source)


def parquet_columns(path: Path) -> dict[str, str]:
    """Each column with its type."""
    described = _query(path, f"SELECT column_name, column_type FROM (DESCRIBE FROM read_parquet({_file(path)}))")
    return dict(zip(*described.to_pydict().values(), strict=True))


def read_parquet(path: Path, wanted: Mapping[str, str]) -> pa.Table:
    """The wanted columns. A list or a struct comes as JSON text."""
    source = f"read_parquet({_file(path)})"
    check_rows(path, _query(path, f"SELECT count(*) AS rows FROM {source}")["rows"][0].as_py())
    kinds = parquet_columns(path)
    texts = {name: list(kinds).index(key) for name, key in wanted.items() if kinds[key] in ("VARCHAR", "JSON")}
    nested = {key for key, kind in kinds.items() if kind.endswith("]") or kind.startswith("STRUCT")}
    cells = {name: f"to_json({_name(key)})" if key in nested else _name(key) for name, key in wanted.items()}
    others = {name: f"{cell}::VARCHAR" for name, cell in cells.items() if name not in texts}
    spelt = _select(path, others, source) if others else pa.table({})
    return pa.table({name: _parquet_text(path, texts[name]) if name in texts else spelt[name] for name in wanted})


def _parquet_text(path: Path, position: int) -> pa.ChunkedArray:
    """Arrow holds one page at a time, where DuckDB holds several whole groups of rows."""
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            schema = pa.schema([(name := file.schema_arrow.names[position], pa.string())])
            batches = file.iter_batches(BATCH_ROWS, columns=[name], use_threads=False)
            texts = _read_compactly(pa.RecordBatchReader.from_batches(schema, (each.cast(schema) for each in batches)))
        texts.validate(full=True)  # that it is UTF-8
    except (OSError, ValueError, pa.ArrowException) as error:
        raise UnreadableError(f"Cannot read {path}: {str(error).splitlines()[0]}") from None
    pa.default_memory_pool().release_unused()
    return texts[0]


def parquet_sample(path: Path, rows: int) -> list[list[str]]:
    table = _query(path, f"SELECT COLUMNS(*)::VARCHAR FROM read_parquet({_file(path)}) LIMIT {rows}")
    return [[cell or "" for cell in row] for row in zip(*(cells.to_pylist() for cells in table.columns), strict=True)]


def _select(path: Path, cells: Mapping[str, str], source: str) -> pa.Table:
    query = f"SELECT {', '.join(f'{cell} AS {_name(name)}' for name, cell in cells.items())} FROM {source}"
    table = _query(path, query, _read_compactly)
    check_rows(path, table.num_rows)
    return table


def _read_compactly(reader: pa.RecordBatchReader) -> pa.Table:
    batches: list[pa.RecordBatch] = []
    schema = reader.schema
    for batch in reader:
        if not batches:
            schema = pa.schema(zip(schema.names, map(compact_type, batch.columns), strict=True))
        # Copied, since one column that stayed DuckDB's would keep its whole batch in memory.
        batches.append(pa.record_batch([pa.concat_arrays([cells]) for cells in batch.cast(schema).columns], schema))
    return pa.Table.from_batches(batches, schema)


def compact_type(first_cells: pa.Array | pa.ChunkedArray) -> pa.DataType:
    """A column that repeats itself holds each text once, as a dictionary."""
    return pa.dictionary(pa.int32(), pa.string()) if 2 * len(first_cells.unique()) < len(first_cells) else pa.string()


def check_rows(path: Path, rows: int) -> None:
    if rows > MOST_ROWS:
        raise RegateError(f"{path} has {rows:,} rows, over the limit of {MOST_ROWS:,}. Split it by run.")


def _query(
    path: Path, query: str, read: Callable[[pa.RecordBatchReader], pa.Table] = pa.RecordBatchReader.read_all
) -> pa.Table:
    import duckdb  # which a CSV file does without

    from regate.warehouse.sql.engine import connect

    try:
        with connect() as connection:
            if read is _read_compactly:  # each thread would have buffers of its own, and only wait for this one
                connection.execute("SET threads = 1")
            return read(connection.sql(query).to_arrow_reader(BATCH_ROWS))
    except (duckdb.Error, OSError, pa.ArrowException) as error:
        raise UnreadableError(f"Cannot read {path}: {str(error).splitlines()[0]}") from None


def _file(path: Path) -> str:
    """The arguments that name just this file, whatever its name looks like to DuckDB."""
    return f"{_text(glob.escape(str(path.absolute())))}, hive_partitioning = false"


def _text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
