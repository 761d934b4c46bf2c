"""Several columns for one field, brought to the flat format's one column and one row for each score."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from regate.collector.importers import cells
from regate.collector.importers.columns import JOINED, Columns, field_of
from regate.collector.importers.layout import without_blank_rows
from regate.collector.importers.rows import FileRows, as_plain
from regate.collector.messages.parts import USER_ROLES, role_of, text_of
from regate.collector.traces.content import decoded
from regate.collector.traces.spans import items
from regate.datasets.support.arrays import column, constant

# promptfoo's CSV has such a column for each metric, which is empty where a test does not use it.
METRIC = "Metric: "
SHARED = ("scenario_id", "prompt", "response", "reason", "tool_calls")  # the others may differ by metric, also in type


def narrowed(rows: FileRows, columns: Columns) -> FileRows:
    if len(columns.names.get("scenario_id", ())) == 1:
        rows = _named_by_questions(rows)
    for field in JOINED:
        if len(columns.names.get(field, ())) > 1:
            rows = _joined(rows, field)
    metrics = columns.names.get("score", ())
    if len(metrics) < 2 and not any(metric.startswith(METRIC) for metric in metrics):
        return rows
    rows, _ = without_blank_rows(rows)
    origins = np.arange(len(rows)) if rows.origins is None else rows.origins
    # One table after another shares the text that they repeat.
    table = pa.concat_tables(_of_metric(rows, number, metric) for number, metric in enumerate(metrics))
    long = replace(rows, table=table, origins=np.tile(origins, len(metrics)), wide=True)
    unused = np.repeat([metric.startswith(METRIC) for metric in metrics], len(rows))
    unused &= long.parsed("status", cells.status).each(lambda status: status in ("scored", "failed"))
    return long.take(np.flatnonzero(~(unused & ~long.parsed("score", cells.name).each(bool))))


def _named_by_questions(rows: FileRows) -> FileRows:
    """Ragas's `user_input` may be a whole conversation, of which only the user's side is the same in the next run."""

    def questions(text: str) -> str:
        asked = [text_of(message) for message in items(decoded(text)) if role_of(message) in USER_ROLES]
        return " / ".join(asked) or text

    if not len(rows) or not (rows.table["scenario_id"][0].as_py() or "").startswith("["):
        return rows
    return rows.with_column("scenario_id", rows.parsed("scenario_id", questions).arrow(pa.string()))


def _joined(rows: FileRows, field: str) -> FileRows:
    keys = [key for key in rows.table.column_names if field_of(key) == field]
    parts = zip(*(rows.table[key].to_pylist() for key in keys), strict=True)
    ids = [" / ".join(part or "" for part in each) if any(each) else None for each in parts]
    return replace(rows, table=rows.table.drop_columns(keys).append_column(field, column(ids, pa.string())))


def _of_metric(rows: FileRows, number: int, metric: str) -> pa.Table:
    own = {
        field_of(key): rows.table[key] if key in SHARED else as_plain(rows.table[key])
        for key in rows.table.column_names
        if key in (field_of(key), f"{field_of(key)}:{number}")
    }
    name = metric.strip().removeprefix(METRIC)
    named = rows.parsed("evaluator", cells.name).map(lambda evaluator: f"{evaluator}/{name}" if evaluator else name)
    own["evaluator"] = named.arrow(pa.string())
    for key in ("judge_tokens", "judge_cost_usd"):  # one figure for all of a row's metrics counts once
        if number and key in rows:
            own[key] = constant("0", pa.string(), len(rows))
    return pa.table(own)
