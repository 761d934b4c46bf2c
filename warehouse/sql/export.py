"""Writing scores and the views on them to one file."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate, groupby
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from regate.datasets.support.errors import RegateError
from regate.warehouse.records import RunRef
from regate.warehouse.sql.formats import csv_chunks, json_chunks, json_lines
from regate.warehouse.sql.views import query
from regate.warehouse.store import Warehouse

TEXT_FORMATS = {".csv": csv_chunks, ".json": json_chunks, ".jsonl": json_lines}
SORTED_AT_ONCE = 2**20  # bytes of run files, which are a hundred times as large in memory
ORDERS = {
    "scores": "started_at, run_id, scenario_id, trial, evaluator",
    "trials": "started_at, run_id, scenario_id, trial",
    "tool_calls": "started_at, run_id, scenario_id, trial, position",
}


@dataclass(frozen=True)
class Selection:
    """Which runs to take. An empty one takes all."""

    suite: str | None = None
    variant: str | None = None
    run_ids: Sequence[str] = ()
    since: datetime | None = None

    def takes(self, ref: RunRef) -> bool:
        return (
            self.suite in (None, ref.series.suite)
            and self.variant in (None, ref.series.variant)
            and (self.since is None or ref.started_at >= self.since)
        )


def export(warehouse: Warehouse, path: Path, view: str, selection: Selection) -> tuple[list[RunRef], int]:
    """Gives the runs and the number of rows written, oldest first. The file appears whole or not at all."""
    suffix = path.suffix.lower()
    if suffix != ".parquet" and suffix not in TEXT_FORMATS:
        raise RegateError(f"The ending of {path} chooses its format: use .parquet, {', '.join(TEXT_FORMATS)}.")
    if not path.parent.is_dir():
        raise RegateError(f"Cannot write {path}: there is no folder {path.parent}.")
    named = [warehouse.find_run(run_id) for run_id in set(selection.run_ids)]
    if not (runs := sorted(filter(selection.takes, named or warehouse.all_runs()), key=lambda ref: ref.started_at)):
        raise RegateError(f"No run in {warehouse.location} matches, so nothing was written.")
    sizes: list[int] = []

    def batches() -> Iterator[pa.RecordBatch]:
        for group in _groups(runs):
            with query(warehouse, f"FROM {view} ORDER BY {ORDERS[view]}", group) as rows:
                for batch in rows:
                    sizes.append(batch.num_rows)
                    yield batch

    with query(warehouse, f"FROM {view}", []) as nothing:
        schema = nothing.schema
    temporary = path.with_name(f".{os.urandom(8).hex()}{suffix}")
    try:
        _write(pa.RecordBatchReader.from_batches(schema, batches()), temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
    return runs, sum(sizes)


def _groups(runs: list[RunRef]) -> Iterator[list[RunRef]]:
    starts = accumulate((ref.size for ref in runs), initial=0)
    for _, group in groupby(zip(runs, starts, strict=False), key=lambda pair: pair[1] // SORTED_AT_ONCE):
        yield [ref for ref, _ in group]


def _write(batches: pa.RecordBatchReader, path: Path) -> None:
    if path.suffix in TEXT_FORMATS:
        with path.open("w", encoding="utf-8", newline="") as file:
            file.writelines(TEXT_FORMATS[path.suffix](batches))
        return
    with pq.ParquetWriter(path, batches.schema, compression="zstd") as writer:
        for batch in batches:
            writer.write_batch(batch)
