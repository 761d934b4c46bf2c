"""Runs, verdicts, reviews and policies as flat tables, newest first within a series."""

import json
from typing import Any

import pyarrow as pa

from regate.datasets.support.arrays import column
from regate.warehouse.history import History
from regate.warehouse.records import Record
from regate.warehouse.storage import keys

_KINDS = {
    pa.timestamp("us", "UTC"): "started_at finished_at created_at",
    pa.bool_(): "dirty complete filtered",
    pa.list_(pa.string()): "candidate_runs baseline_runs findings",
    pa.float64(): "mean latency_ms latency_p95_ms cost_usd agent_cost_usd judge_cost_usd judged right_score",
    pa.int64(): """pull_request rounds scenarios trials crashes expected scored vetoes input_tokens output_tokens
        judge_tokens size policy_version trial version""",
}
_KIND_OF = {name: kind for kind, names in _KINDS.items() for name in names.split()}

RUN_COLUMNS = """run_id started_at suite variant role branch commit mean scenarios trials scored expected crashes
    vetoes complete filtered shard finished_at tree dirty head_commit head_tree pull_request configuration derived_from
    source agent agent_version image rounds latency_ms latency_p95_ms input_tokens output_tokens judge_tokens cost_usd
    agent_cost_usd judge_cost_usd key size"""
VERDICT_COLUMNS = """verdict_id created_at suite variant run_id outcome headline policy_version branch commit
    head_commit pull_request candidate_runs baseline_runs"""
REVIEW_COLUMNS = """review_id created_at suite variant kind label author reason run_id verdict_id findings scenario_id
    trial evaluator judged right_score"""
POLICY_COLUMNS = "suite version created_at author note settings"


def runs(history: History) -> pa.Table:
    rows = [
        _flat(run.info.code, run.info.series, run.info, run)
        | {"key": run.ref.key, "size": run.ref.size, "shard": run.info.shard and str(run.info.shard)}
        for series in dict.fromkeys([*history.warehouse.series(), *history.warehouse.series("production")])
        for role in keys.ROLES
        for run in history.runs(series, role, limit=None).items
    ]
    return _table(rows, RUN_COLUMNS)


def verdicts(history: History) -> pa.Table:
    rows = [
        _flat(series, verdict.code, verdict)
        for series in history.warehouse.decided_series()
        for verdict in history.verdicts(series, limit=None).items
    ]
    return _table(rows, VERDICT_COLUMNS)


def reviews(history: History) -> pa.Table:
    return _table([_flat(review.series, review) for review in history.warehouse.all_reviews()], REVIEW_COLUMNS)


def policies(history: History) -> pa.Table:
    rows = [_flat(policy) | {"settings": json.dumps(policy.settings)} for policy in history.warehouse.all_policies()]
    return _table(rows, POLICY_COLUMNS)


def _flat(*records: Record) -> dict[str, Any]:
    return {name: value for record in records for name, value in vars(record).items()}


def _table(rows: list[dict[str, Any]], names: str) -> pa.Table:
    columns = [column([row.get(name) for row in rows], _KIND_OF.get(name, pa.string())) for name in names.split()]
    return pa.Table.from_arrays(columns, names.split())
