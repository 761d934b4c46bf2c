"""The packed runs of one series and role, as they were at one moment."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache, reduce
from itertools import groupby
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from regate.datasets.support.arrays import column
from regate.warehouse.records import RunInfo, RunRef
from regate.warehouse.runs.baselines import with_shards_joined, without_unconfirmed_cut
from regate.warehouse.storage import keys
from regate.warehouse.trends.packs import GROUP_ROWS, Pack

_TEXT, _COUNT, _FIGURE = pa.string(), pa.int32(), pa.float64()
_POINT = [("run_id", _TEXT), ("started_at", pa.timestamp("us", "UTC")), ("commit", _TEXT)]
TREND_SCHEMA = pa.schema(
    [
        *_POINT,
        *[("evaluator", _TEXT), ("tag", _TEXT), ("scenarios", _COUNT), ("expected", _COUNT), ("scored", _COUNT)],
        *[("mean", _FIGURE), ("noise", _FIGURE)],
    ]
)
CELL_SCHEMA = pa.schema(
    [
        *_POINT,
        *[("scenario_id", _TEXT), ("evaluator", _TEXT), ("expected", _COUNT), ("scored", _COUNT), ("passed", _COUNT)],
        *[("vetoes", _COUNT), ("mean", _FIGURE), ("squares", _FIGURE), ("cause", _TEXT), ("fingerprint", _TEXT)],
    ]
)
COST_SCHEMA = pa.schema(
    [
        *_POINT,
        *[("trials", pa.int64()), ("cost_usd", _FIGURE), ("latency_ms", _FIGURE), ("latency_p95_ms", _FIGURE)],
        *[(name, pa.int64()) for name in ("input_tokens", "output_tokens", "judge_tokens")],
    ]
)


class PackedRun(NamedTuple):
    row: int
    info: RunInfo
    unfit: str | None  # why it is no baseline


class Timeline:
    """A row for each packed file, newest first. A column is decoded when it is first asked for."""

    def __init__(self, packs: Sequence[Pack]) -> None:
        places = [(pack, row) for pack in packs for row in range(len(pack.keys))]
        names = [key for pack in packs for key in pack.keys]
        order = sorted(range(len(names)), key=names.__getitem__)
        self._packs, self._order, self._places = packs, _indices(order), [places[index] for index in order]
        self._columns: dict[str, pa.ChunkedArray] = {}

    def __len__(self) -> int:
        return len(self._places)

    def table(self, names: Sequence[str]) -> pa.Table:
        """Those columns. There must be a row."""
        if new := [name for name in dict.fromkeys(names) if name not in self._columns]:
            table = pa.concat_tables([pack.read(new) for pack in self._packs]).take(self._order)
            self._columns.update(zip(table.column_names, table.columns, strict=True))
        return pa.Table.from_arrays([self._columns[name] for name in names], list(names))

    def matching(self, names: Sequence[str], search: str, searched: Sequence[str], record: str) -> pa.Table:
        """`record` is the column of JSON that holds a row's pull request."""
        if not search:
            return self.table(names)
        found = [pc.match_substring(texts, search, ignore_case=True) for texts in self.table(searched).columns]
        if number := re.fullmatch(r"#?([0-9]+)", search):
            found.append(pc.match_substring_regex(self.table([record])[0], rf'"pull_request": ?{number[1]}\b'))
        return self.table(names).filter(reduce(pc.or_kleene, found))

    @cached_property
    def runs(self) -> list[PackedRun]:
        return [PackedRun(row, *_read_infos(pack)[place]) for row, (pack, place) in enumerate(self._places)]

    @cached_property
    def points(self) -> list[list[int]]:
        """The rows of each of main's runs, newest first."""
        whole = sorted(with_shards_joined(run for run in self.runs if not run.unfit), key=lambda shards: shards[0].row)
        kept = without_unconfirmed_cut(whole, lambda run: self.cells([[run.row]])["scenario_id"].to_pylist())
        return [[run.row for run in shards] for shards in kept]

    def without(self, reasons: Mapping[str, str]) -> "Timeline":
        """The same, but with those runs unfit to be a baseline. `reasons` says why, by run id."""
        if not reasons:
            return self
        other = Timeline(self._packs)
        other.runs = [run._replace(unfit=reasons.get(run.info.run_id, run.unfit)) for run in self.runs]
        return other

    def refs(self, points: list[list[int]]) -> list[RunRef]:
        rows = [row for point in points for row in point]
        files = self.table(["key", "size"]).take(_indices(rows)).to_pylist() if rows else []
        return list(filter(None, (keys.run_ref(file["key"], file["size"]) for file in files)))

    def means(self, points: list[list[int]], *, by_tag: bool = True) -> pa.Table:
        if not points:
            return _empty(TREND_SCHEMA)
        rows, leaders = _members(points)
        table = self._unnested(self.table(["tag_means" if by_tag else "means"])[0].take(_indices(rows)), leaders)
        return table if len(rows) == len(points) else _joined_means(table)

    def cells(self, points: list[list[int]]) -> pa.Table:
        return self.coded_cells(points).cast(CELL_SCHEMA) if points else _empty(CELL_SCHEMA)

    def coded_cells(self, points: list[list[int]]) -> pa.Table:
        """With text as dictionaries, which may hold a name twice or in no row. There must be a point."""
        rows, leaders = _members(points)
        lists = [
            _read_cells(*group).take(_indices([row % GROUP_ROWS for _, row in places]))
            for group, places in groupby(map(self._places.__getitem__, rows), lambda at: (at[0], at[1] // GROUP_ROWS))
        ]
        owners = pc.list_parent_indices(pa.chunked_array(lists)).combine_chunks()
        point = self.table([name for name, _ in _POINT]).take(_indices(leaders))
        cells = pa.Table.from_batches([pa.RecordBatch.from_struct_array(each.flatten()) for each in lists])
        named = [pa.DictionaryArray.from_arrays(owners, each.combine_chunks(), safe=False) for each in point.columns]
        return pa.Table.from_arrays([*named, *cells.columns], [*point.column_names, *cells.column_names])

    def costs(self, points: list[list[int]]) -> pa.Table:
        if not points:
            return _empty(COST_SCHEMA)
        rows, leaders = _members(points)
        table = self.table(COST_SCHEMA.names).take(_indices(rows))
        if len(rows) == len(points):
            return table
        for number, name in enumerate(COST_SCHEMA.names[: len(_POINT)]):
            table = table.set_column(number, name, self.table([name])[0].take(_indices(leaders)))
        ways = {"latency_ms": "mean", "latency_p95_ms": "max"}
        figures: list[tuple[object, ...]] = [
            (name, ways.get(name, "sum"), pc.ScalarAggregateOptions(skip_nulls=name != "cost_usd"))
            for name in COST_SCHEMA.names[len(_POINT) :]
        ]  # with a shard of unknown cost, so is the run's
        joined = table.group_by(COST_SCHEMA.names[: len(_POINT)], use_threads=False).aggregate(figures)
        return joined.rename_columns(COST_SCHEMA.names).sort_by("started_at")

    def _unnested(self, lists: pa.ChunkedArray, leaders: list[int]) -> pa.Table:
        lists = lists.combine_chunks()
        owners = _indices(leaders).take(pc.list_parent_indices(lists))
        point, items = self.table([name for name, _ in _POINT]).take(owners), lists.flatten()
        return pa.Table.from_arrays([*point.columns, *items.flatten()], [*point.column_names, *items.type.names])


@lru_cache(32)  # a pack outlives a timeline, which each new run replaces
def _read_cells(pack: Pack, group: int) -> pa.Array:
    texts = [f"cells.list.element.{field.name}" for field in list(CELL_SCHEMA)[len(_POINT) :] if field.type == _TEXT]
    file = pq.ParquetFile(pa.BufferReader(pack.data), read_dictionary=texts, pre_buffer=False)
    return file.read_row_group(group, ["cells"], use_threads=False)[0].combine_chunks()


@lru_cache(64)
def _read_infos(pack: Pack) -> list[tuple[RunInfo, str | None]]:
    described = zip(*pack.read(["info", "unfit"]).to_pydict().values(), strict=True)
    return [(RunInfo.model_validate_json(info), unfit) for info, unfit in described]


def _members(points: list[list[int]]) -> tuple[list[int], list[int]]:
    """Each row, oldest first, and beside it the row that names its point."""
    rows = [row for point in reversed(points) for row in point]
    return rows, [point[0] for point in reversed(points) for _ in point]


def _joined_means(table: pa.Table) -> pa.Table:
    weights = table["scenarios"].cast(_FIGURE)
    scaled = pc.multiply(table["noise"], weights)
    table = table.append_column("total", pc.multiply(table["mean"], weights))
    table = table.append_column("variance", pc.multiply(scaled, scaled))
    figures = [(name, "sum") for name in ("scenarios", "expected", "scored", "total", "variance")]
    joined = table.group_by(TREND_SCHEMA.names[:5], use_threads=False).aggregate(figures)
    weights = joined["scenarios_sum"].cast(_FIGURE)
    means = [pc.divide(joined["total_sum"], weights), pc.divide(pc.sqrt(joined["variance_sum"]), weights)]
    table = pa.Table.from_arrays([*joined.columns[:-2], *means], TREND_SCHEMA.names)
    return table.cast(TREND_SCHEMA).sort_by("started_at")


def _indices(rows: Sequence[int]) -> pa.Array:
    return column(rows, pa.int32())


def _empty(schema: pa.Schema) -> pa.Table:
    return pa.Table.from_batches([], schema)


def where(table: pa.Table, name: str, values: Sequence[Any]) -> pa.Table:
    """The rows whose text column holds one of the values. None stands for null."""
    return table.filter(pc.is_in(table[name], column(values, _TEXT)))


def by_evaluator(trend: pa.Table, *, short_commits: bool) -> pa.Table:
    """A trend with a row for each run and a column for each evaluator."""
    overall = where(trend, "evaluator", [None])
    table = overall.select([*(name for name, _ in _POINT), "scored", "expected", "mean"])
    if short_commits:
        table = table.set_column(2, "commit", pc.utf8_slice_codeunits(table["commit"], 0, 8))
    for name in sorted(pc.unique(trend["evaluator"]).drop_null().to_pylist()):
        own = where(trend, "evaluator", [name])
        means = own["mean"].take(pc.index_in(overall["run_id"], own["run_id"].combine_chunks()))
        table = table.append_column(f"evaluator:{name}" if name in table.column_names else name, means)
    return table
