"""Latency, tokens and the number of tool calls, compared only where the policy sets a limit on their rise."""

from collections.abc import Mapping
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regate.analyzer.rules.policy import Metric, Policy
from regate.analyzer.rules.rows import Coded, Rows
from regate.analyzer.rules.verdict import Finding, Interval, MetricChange
from regate.analyzer.stats.costs import compare_costs
from regate.analyzer.stats.scores import Scores
from regate.warehouse.decisions.subjects import Subject
from regate.warehouse.runs.columns import Floats, numbers

COLUMNS: dict[Metric, tuple[str, ...]] = {
    "latency_ms": ("latency_ms",),
    "tokens": ("input_tokens", "output_tokens"),
    "tool_calls": ("tools",),
}


def metric_columns(policy: Policy) -> list[str]:
    """The further columns that the policy needs in both tables."""
    return [column for metric in policy.max_rises for column in COLUMNS[metric]]


def measure_metrics(
    coded: Coded,
    comparable: Rows,
    history: pa.Table,
    candidate: pa.Table,
    policy: Policy,
    since: Mapping[str, datetime],
) -> list[MetricChange]:
    """A metric that either side did not record is left out. `since` says when a rise that was accepted was merged."""
    changes = []
    for metric in policy.max_rises:
        rows = comparable
        if merged := since.get(Subject("metric", metric)):
            rows = rows.where(numbers(history, "started_at")[rows.position] >= merged.timestamp() * 1e6 - 1)
        sides = _per_trial(rows, history, metric), _per_trial(coded.candidate, candidate, metric)
        if cost := compare_costs(*sides, len(coded.scenarios)):
            ratio = Interval(estimate=cost.candidate / cost.main, low=cost.low, high=cost.high)
            changes.append(MetricChange(metric=metric, main=cost.main, candidate=cost.candidate, ratio=ratio))
    return changes


def unrecorded_metrics(history: pa.Table, candidate: pa.Table, latest: Rows, policy: Policy) -> list[Finding]:
    """A change must not escape a limit by no longer recording what main's `latest` run does."""
    message = "The policy limits {}, which main records and the candidate does not."
    return [
        Finding("metric", "unscored", message.format(metric), (Subject("unrecorded", metric),))
        for metric in policy.max_rises
        if not recorded(candidate, metric) and np.isfinite(_values(history, metric)[latest.position]).any()
    ]


def recorded(table: pa.Table, metric: Metric) -> bool:
    return bool(np.isfinite(_values(table, metric)).any())


def metric_findings(changes: list[MetricChange], policy: Policy) -> list[Finding]:
    """A cost is for a maintainer to weigh, so it never fails a change."""
    findings = []
    for change in changes:
        if (limit := policy.max_rises.get(change.metric)) is not None and change.ratio.low > 1 + limit:
            message = (
                f"{change.metric} rose by {change.ratio.estimate - 1:.0%} (at least {change.ratio.low - 1:.0%}), "
                f"from {change.main:,.1f} a trial to {change.candidate:,.1f}; the policy allows {limit:.0%}."
            )
            findings.append(Finding("metric", "review", message, (Subject("metric", change.metric),)))
    return findings


def _per_trial(rows: Rows, table: pa.Table, metric: Metric) -> Scores:
    """Each evaluator's row repeats its trial's value. A trial that was lost to an outage has no true cost."""
    values = _values(table, metric)[rows.position]
    known = np.flatnonzero(np.isfinite(values) & ~np.isnan(rows.score))
    known = known[np.lexsort((rows.trial[known], rows.scenario[known], rows.run[known]))]
    keys = np.stack([rows.run[known], rows.scenario[known], rows.trial[known]])
    first = known[np.diff(keys, prepend=-1).any(axis=0)]
    return Scores(rows.run[first], rows.scenario[first], rows.evaluator[first], values[first])


def _values(table: pa.Table, metric: Metric) -> Floats:
    if metric == "tool_calls" and "tools" in table.column_names and pa.types.is_nested(table["tools"].type):
        return numbers(pa.Table.from_arrays([pc.list_value_length(table["tools"])], ["tools"]), "tools")
    if metric == "tool_calls":
        return np.full(table.num_rows, np.nan)
    parts = np.array([numbers(table, name) for name in COLUMNS[metric]])
    return np.where(np.isnan(parts).all(axis=0), np.nan, np.nansum(parts, axis=0))
