"""A run as one Parquet file: its scores as rows, and its `RunInfo` and `Outline` in the footer."""

import base64
import io
import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TypeVar

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from regate.datasets.support.arrays import column, constant
from regate.datasets.support.errors import RegateError
from regate.warehouse.records import FORMAT_VERSION, Outline, RunInfo, RunRef
from regate.warehouse.runs.tables import ADDED_IN, DESCRIPTION_FIELDS, FILE_SCHEMA, RUN_FIELDS, SCORE_SCHEMA
from regate.warehouse.storage import keys
from regate.warehouse.storage.errors import DamagedFileError, MissingFileError, NewerFormatError
from regate.warehouse.storage.interface import BLOCK_BYTES, Entry, Storage, afresh_if_damaged, place

VERSION_KEY, INFO_KEY, OUTLINE_KEY = b"regate.format_version", b"regate.run", b"regate.outline"
REQUIRED = ("scenario_id", "trial", "evaluator")
_TYPES = dict(zip(FILE_SCHEMA.names, FILE_SCHEMA.types, strict=True))
_LEAVES = {name: f"{name}.list.element" if pa.types.is_list(kind) else name for name, kind in _TYPES.items()}
_OF_RUN = {entry.name for entry in RUN_FIELDS + DESCRIPTION_FIELDS}
_TEXTS = {entry.name for entry in FILE_SCHEMA if entry.type == pa.string()}


_Part = TypeVar("_Part", bound=BaseModel)


class _Uses(BaseModel, defer_build=True):
    agent_uses: dict[str, str] | None = None


@dataclass(frozen=True)
class StoredRun:
    ref: RunRef
    info: RunInfo
    scores: pa.Table
    packed_outline: bytes | None = field(default=None, repr=False)  # equal for runs with equal outlines

    @cached_property
    def outline(self) -> Outline | None:
        return self._unpacked(Outline)

    @property
    def agent_uses(self) -> dict[str, str] | None:
        """That of the outline, without the time and memory that its scenarios take."""
        uses = self._unpacked(_Uses)
        return uses.agent_uses if uses else None

    def _unpacked(self, record: type[_Part]) -> _Part | None:
        if self.packed_outline is None:
            return None
        try:
            return record.model_validate_json(zlib.decompress(base64.b64decode(self.packed_outline)))
        except (ValueError, zlib.error) as error:
            raise DamagedFileError(self.ref.key, error) from error


def encode_run(info: RunInfo, scores: pa.Table, outline: Outline | None) -> bytes:
    keys.check_names(info)
    table = _file_table(info, scores)
    footer = {VERSION_KEY: str(FORMAT_VERSION).encode(), INFO_KEY: info.model_dump_json().encode()}
    if outline:
        footer[OUTLINE_KEY] = base64.b64encode(zlib.compress(outline.model_dump_json().encode(), 3))
    sink = io.BytesIO()  # which gives its bytes without a copy
    # Setting up a compressor and a dictionary for every empty column would be a quarter of a small run's cost.
    filled = [_LEAVES[name] for name in scores.column_names if scores[name].null_count < scores.num_rows]
    with pq.ParquetWriter(
        sink,
        table.schema,
        compression=dict.fromkeys(filled, "zstd"),
        use_dictionary=[*filled, *(entry.name for entry in RUN_FIELDS + DESCRIPTION_FIELDS)],
        store_schema=False,
        write_page_checksum=True,
        write_statistics=False,
    ) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata(footer)
    return sink.getvalue()


def _file_table(info: RunInfo, scores: pa.Table) -> pa.Table:
    given = set(scores.column_names)
    if not scores.num_rows:
        raise RegateError(f"Run {info.run_id} has no scores, so it was not stored.")
    if unknown := given - set(SCORE_SCHEMA.names):
        raise RegateError(f"Run {info.run_id} has columns that a run cannot hold: {', '.join(sorted(unknown))}.")
    if lacking := [name for name in REQUIRED if name not in given or scores[name].null_count]:
        raise RegateError(f"Run {info.run_id} has rows without {' or '.join(lacking)}.")
    of_run = {**vars(info), **vars(info.series), **vars(info.code), "shard": info.shard and str(info.shard)}
    columns = []
    for name, kind in _TYPES.items():
        if name in _OF_RUN:
            columns.append(_repeated(of_run[name], kind, scores.num_rows))
        elif name not in given:
            columns.append(_repeated(None, kind, scores.num_rows))
        else:
            values = scores[name]
            fits = values.type == kind or (kind == pa.string() and values.type == pa.dictionary(pa.int32(), kind))
            columns.append(values if fits else values.cast(kind))
    return pa.Table.from_arrays(columns, FILE_SCHEMA.names)


@lru_cache(24)  # the runs of one import share most of these
def _repeated(value: object, kind: pa.DataType, rows: int) -> pa.Array:
    if value is None:
        return pa.nulls(rows, kind)
    if kind != pa.string():
        return constant(value, kind, rows)
    return pa.DictionaryArray.from_arrays(constant(0, pa.int32(), rows), column([value], kind), safe=False)


def read_run(
    storage: Storage,
    ref: RunRef,
    columns: Sequence[str],
    scenario_ids: Collection[str] | None = None,
    *,
    dictionary: bool = False,
) -> StoredRun:
    if unknown := set(columns) - set(_TYPES):
        raise ValueError(f"A run has no column {', '.join(sorted(unknown))}")
    wanted = list(dict.fromkeys([*columns, *([] if scenario_ids is None else ["scenario_id"])]))

    def read() -> StoredRun:
        with storage.open(Entry(ref.key, ref.size)) as file:
            source = file.read_buffer() if ref.size <= BLOCK_BYTES else file
            return _decode(source, ref, place(storage, ref.key), wanted, dictionary)

    run = afresh_if_damaged(storage, ref.key, read)
    if scenario_ids is None:
        return run
    import pyarrow.compute as pc

    chosen = pc.is_in(run.scores["scenario_id"], column(list(scenario_ids), pa.string()))
    return replace(run, scores=run.scores.filter(chosen).select(list(dict.fromkeys(columns))))


def verified_run(storage: Storage, ref: RunRef) -> tuple[bytes, StoredRun]:
    """The file as it is now, whatever the cache has, with every byte checked."""
    where = place(storage, ref.key)
    if (data := storage.get(ref.key)) is None:
        raise MissingFileError(where)
    return data, _decode(pa.py_buffer(data), ref, where, list(REQUIRED), dictionary=True)


def verified_path(storage: Storage, ref: RunRef) -> Path:
    """The file on this machine, for an engine that knows nothing of checksums and format versions."""

    def verify() -> Path:
        path, where = storage.local_path(Entry(ref.key, ref.size)), place(storage, ref.key)
        try:
            with pa.memory_map(str(path)) as file:
                _decode(file.read_buffer(), ref, where, [], dictionary=False)
        except FileNotFoundError:
            raise MissingFileError(where) from None
        return path

    return afresh_if_damaged(storage, ref.key, verify)


def _decode(
    source: pa.Buffer | pa.NativeFile, ref: RunRef, where: str, columns: list[str], dictionary: bool
) -> StoredRun:
    """A whole file is checked against the checksum in its name, and one read by column against those of its pages."""
    whole = isinstance(source, pa.Buffer)
    try:
        file = pq.ParquetFile(
            pa.BufferReader(source) if whole else source,
            read_dictionary=[name for name in columns if dictionary and name in _TEXTS],
            page_checksum_verification=not whole,
            pre_buffer=False,
        )
        footer = file.metadata.metadata or {}
        if (version := int(footer.get(VERSION_KEY, 0))) > FORMAT_VERSION:
            raise NewerFormatError(where, version)
        if not version or INFO_KEY not in footer:
            raise ValueError("its footer does not describe a run")
        if whole and zlib.crc32(source) != keys.checksum_of(ref.key):
            raise ValueError("its content does not match the checksum in its name")
        info = RunInfo.model_validate_json(footer[INFO_KEY])
        if (info.run_id, info.series, info.role, info.started_at) != _identity(ref):
            raise ValueError("it holds another run than its name says")
        table = file.read([name for name in columns if ADDED_IN.get(name, 1) <= version], use_threads=False)
        for position, name in enumerate(columns):
            if ADDED_IN.get(name, 1) > version:
                table = table.add_column(position, name, pa.nulls(file.metadata.num_rows, _TYPES[name]))
        if table.column_names != columns or not file.metadata.num_rows or not all(map(_fits, columns, table.columns)):
            raise ValueError("its table is not that of a run")
    except (OSError, ValueError, KeyError, pa.ArrowNotImplementedError) as error:
        raise DamagedFileError(where, error) from error
    return StoredRun(ref, info, _with_shared_nulls(table), footer.get(OUTLINE_KEY))


def _with_shared_nulls(table: pa.Table) -> pa.Table:
    """An empty column takes as much memory as a full one, unless runs share it."""
    for position, values in enumerate(table.columns):
        if values.null_count == len(values):
            table = table.set_column(position, table.field(position), _repeated(None, values.type, len(values)))
    return table.replace_schema_metadata()


def _fits(name: str, values: pa.ChunkedArray) -> bool:
    kind = values.type.value_type if pa.types.is_dictionary(values.type) else values.type
    return bool(kind == _TYPES[name]) and not (name in REQUIRED and values.null_count)


def _identity(ref: RunRef) -> tuple[object, ...]:
    return ref.run_id, ref.series, ref.role, ref.started_at


def same_run(storage: Storage, ref: RunRef, info: RunInfo, data: bytes, outline: Outline | None) -> bool:
    """Times are left out, since a file that has none gets new ones each time it is imported."""
    names = [name for name in SCORE_SCHEMA.names if name not in {entry.name for entry in RUN_FIELDS}]
    stored = read_run(storage, ref, names)
    occasion = {name: getattr(stored.info, name) for name in ("started_at", "finished_at", "imported_at", "checkout")}
    if stored.info.scales is None:  # stored before they, costs and the columns of version 2 were recorded
        occasion |= {name: getattr(stored.info, name) for name in ("cost_usd", "agent_cost_usd", "judge_cost_usd")}
        occasion["scales"] = None
        names = [name for name in names if name not in ADDED_IN]
    if stored.info != info.model_copy(update=occasion) or stored.outline != outline:
        return False
    order = [(name, "ascending") for name in REQUIRED]
    scores = pq.ParquetFile(pa.BufferReader(data)).read(names)
    return bool(stored.scores.select(names).sort_by(order).equals(scores.sort_by(order)))
