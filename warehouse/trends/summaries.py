"""What a pack holds of each run and of each verdict."""

from collections.abc import Sequence
from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc

from regate.datasets.support.arrays import column, constant
from regate.warehouse.decisions.records import Outcome, VerdictRef
from regate.warehouse.records import Code, Record, RunInfo, RunRef
from regate.warehouse.runs.baselines import why_no_baseline
from regate.warehouse.runs.files import StoredRun

SUMMARISED = (
    *("scenario_id", "trial", "tags", "latency_ms", "input_tokens", "output_tokens"),
    *("evaluator", "status", "score", "cause", "veto", "fingerprint", "judge", "judge_tokens"),
)
_TEXT, _TIME = pa.string(), pa.timestamp("us", "UTC")


class RunSummary(Record):
    ref: RunRef
    info: RunInfo
    scenarios: int
    trials: int
    crashes: int  # trials in which the agent failed
    expected: int  # scores, apart from those that were not applicable
    scored: int  # those of them that are evidence
    vetoes: int
    mean: float | None
    latency_ms: float | None  # the mean of a trial
    latency_p95_ms: float | None
    input_tokens: int | None
    output_tokens: int | None
    judge_tokens: int | None


class VerdictSummary(Record):
    """A verdict without its report."""

    ref: VerdictRef
    verdict_id: str
    created_at: datetime
    run_id: str
    candidate_runs: tuple[str, ...]
    baseline_runs: tuple[str, ...]
    policy_version: int
    code: Code
    outcome: Outcome
    headline: str


def summarise_runs(runs: Sequence[StoredRun]) -> pa.Table:
    from regate.warehouse.sql.engine import connect, query_text

    numbered = [
        run.scores.append_column("run", constant(number, pa.int32(), run.scores.num_rows))
        for number, run in enumerate(runs)
    ]
    rows = pa.concat_tables(numbered).combine_chunks()
    tags = pc.binary_join(rows["tags"], column(["\0"], _TEXT)[0])
    with connect() as connection:
        connection.register("score_rows", rows.drop_columns("tags").append_column("tags", tags))
        figures = connection.sql(query_text("trends", "summaries")).to_arrow_table().sort_by("run").drop_columns("run")
    infos = [run.info for run in runs]
    described = {
        "key": column([run.ref.key for run in runs], _TEXT),
        "size": column([run.ref.size for run in runs], pa.int64()),
        "run_id": column([info.run_id for info in infos], _TEXT),
        "started_at": column([info.started_at for info in infos], _TIME),
        "branch": column([info.code.branch for info in infos], _TEXT),
        "commit": column([info.code.commit for info in infos], _TEXT),
        "unfit": column([why_no_baseline(run.info, run.scores) for run in runs], _TEXT),
        "cost_usd": column([info.cost_usd for info in infos], pa.float64()),
        "info": column([info.model_dump_json() for info in infos], _TEXT),
    }
    return pa.Table.from_arrays([*described.values(), *figures.columns], [*described, *figures.column_names])


def summarise_verdicts(summaries: Sequence[VerdictSummary]) -> pa.Table:
    columns: dict[str, list[str | None]] = {
        "key": [summary.ref.key for summary in summaries],
        "verdict_id": [summary.verdict_id for summary in summaries],
        "run_id": [summary.run_id for summary in summaries],
        "outcome": [summary.outcome for summary in summaries],
        "branch": [summary.code.branch for summary in summaries],
        "commit": [summary.code.head_commit or summary.code.commit for summary in summaries],
        "headline": [summary.headline for summary in summaries],
        "summary": [summary.model_dump_json() for summary in summaries],
    }
    return pa.Table.from_arrays([column(values, _TEXT) for values in columns.values()], list(columns))
