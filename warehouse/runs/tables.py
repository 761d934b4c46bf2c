"""A run as an Arrow table, with a row for each score that repeats the columns of its trial."""

import json
import os
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from operator import attrgetter
from typing import Any

import pyarrow as pa

from regate.datasets.support.arrays import column, constant
from regate.warehouse.records import RunInfo, Score, ToolCall, Trial, Usage

RUN_FIELDS = [
    pa.field("run_id", pa.string()),
    pa.field("started_at", pa.timestamp("us", "UTC")),
]
TRIAL_FIELDS = [
    pa.field("scenario_id", pa.string()),
    pa.field("trial", pa.int32()),
    pa.field("severity", pa.string()),
    pa.field("tags", pa.list_(pa.string())),
    pa.field("prompt", pa.string()),
    pa.field("prompts", pa.list_(pa.string())),
    pa.field("response", pa.string()),
    pa.field("responses", pa.list_(pa.string())),
    pa.field("tools", pa.list_(pa.string())),  # names in call order; null when not recorded
    pa.field("tool_calls", pa.string()),  # a JSON list of `ToolCall`
    pa.field("error", pa.string()),
    pa.field("latency_ms", pa.float64()),
    pa.field("input_tokens", pa.int64()),
    pa.field("output_tokens", pa.int64()),
    pa.field("usage", pa.string()),  # a JSON list of `Usage`
    pa.field("cost_usd", pa.float64()),
    pa.field("session_id", pa.string()),
    pa.field("spans", pa.string()),  # too large to repeat: only on the trial's first row
]
SCORE_FIELDS = [
    pa.field("evaluator", pa.string()),
    pa.field("status", pa.string()),
    pa.field("score", pa.float64()),
    pa.field("raw_score", pa.float64()),
    pa.field("reason", pa.string()),
    pa.field("summary", pa.string()),
    pa.field("cause", pa.string()),
    pa.field("veto", pa.bool_()),
    pa.field("outage", pa.bool_()),
    pa.field("fingerprint", pa.string()),
    pa.field("judge", pa.string()),
    pa.field("judge_tokens", pa.int64()),
    pa.field("judge_cost_usd", pa.float64()),
    pa.field("repeats", pa.list_(pa.float64())),
]
SCORE_SCHEMA = pa.schema(RUN_FIELDS + TRIAL_FIELDS + SCORE_FIELDS)
# The format version that brought a column. In older files it reads as null.
ADDED_IN = {"outage": 2, "prompts": 2, "responses": 2, "usage": 2, "cost_usd": 2, "judge_cost_usd": 2}

# A file also repeats these on every row, for the engines that cannot read its footer.
DESCRIPTION_FIELDS = [
    pa.field("suite", pa.string()),
    pa.field("variant", pa.string()),
    pa.field("branch", pa.string()),
    pa.field("commit", pa.string()),
    pa.field("complete", pa.bool_()),
    pa.field("filtered", pa.bool_()),
    pa.field("shard", pa.string()),  # such as 2/4
]
# Long text comes first, so that one request for a large file's end brings the footer and all that the gate reads.
LONG_TEXT = ("spans", "prompt", "prompts", "response", "responses", "usage", "session_id", "tool_calls", "reason")
FILE_SCHEMA = pa.schema(
    [SCORE_SCHEMA.field(name) for name in LONG_TEXT]
    + DESCRIPTION_FIELDS
    + [field for field in SCORE_SCHEMA if field.name not in LONG_TEXT]
)
CHUNK_TRIALS = 1000  # one array holds at most 2 GB of text


def new_id() -> str:
    """An id for a run, verdict or review, such as 20270102-113247-9f3c1a7e."""
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{os.urandom(4).hex()}"


def trials_table(trials: Iterable[Trial], info: RunInfo | None = None) -> pa.Table:
    """A row for each score, in `SCORE_SCHEMA`. Without `info`, run_id and started_at are null."""
    trials = list(trials)
    starts = range(0, len(trials) or 1, CHUNK_TRIALS)
    return pa.concat_tables([_chunk(trials[start : start + CHUNK_TRIALS], info) for start in starts])


def _chunk(trials: list[Trial], info: RunInfo | None) -> pa.Table:
    scores = [score for trial in trials for score in trial.scores]
    columns = {}
    for field in RUN_FIELDS:
        columns[field.name] = constant(getattr(info, field.name, None), field.type, len(scores))
    owners = [place for place, trial in enumerate(trials) for _ in trial.scores]
    for field in TRIAL_FIELDS:
        of_trials = _trial_values(trials, field.name)
        values = [of_trials[place] for place in owners]
        if field.name == "spans":  # which are large, and so only on a trial's first row
            values = [None if row and owners[row - 1] == owners[row] else each for row, each in enumerate(values)]
        columns[field.name] = column(values, field.type)
    for field in SCORE_FIELDS:
        columns[field.name] = column(list(map(attrgetter(field.name), scores)), field.type)
    return pa.Table.from_arrays(list(columns.values()), schema=SCORE_SCHEMA)


def _trial_values(trials: list[Trial], name: str) -> list[Any]:
    if name == "tools":
        return [None if trial.tool_calls is None else [call.name for call in trial.tool_calls] for trial in trials]
    values = list(map(attrgetter(name), trials))
    if name in ("tool_calls", "usage"):
        return [None if value is None else _records_json(value) for value in values]
    return values


def _records_json(records: Sequence[ToolCall | Usage]) -> str:
    return json.dumps([vars(record) for record in records], ensure_ascii=False, separators=(",", ":"))


def table_trials(table: pa.Table) -> list[Trial]:
    """The inverse of `trials_table`. Only scenario_id, trial and evaluator must be there."""
    names = [field.name for field in TRIAL_FIELDS + SCORE_FIELDS if field.name in table.column_names]
    grouped: dict[tuple[str, int], list[dict[str, Any]]] = {}
    for row in table.select(names).to_pylist():
        grouped.setdefault((row["scenario_id"], row["trial"]), []).append(row)
    return [_trial(rows) for rows in grouped.values()]


def _trial(rows: list[dict[str, Any]]) -> Trial:
    values = {f.name: row[f.name] for row in reversed(rows) for f in TRIAL_FIELDS if row.get(f.name) is not None}
    tools = values.pop("tools", None)
    if "usage" in values:
        values["usage"] = json.loads(values["usage"])
    if "tool_calls" in values:
        values["tool_calls"] = json.loads(values["tool_calls"])
    elif tools is not None:
        values["tool_calls"] = [ToolCall(name=name) for name in tools]
    scores = [Score(**{f.name: row[f.name] for f in SCORE_FIELDS if row.get(f.name) is not None}) for row in rows]
    return Trial(**values, scores=tuple(scores))
