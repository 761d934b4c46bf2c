"""Cost, latency, tokens and the number of tool calls: rises past the policy's limits, and clear rises with no limit."""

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
from regate.analyzer.stats.tuning import CLEAR_RISES, LEAST_LATENCY_RISE_MS
from regate.warehouse.decisions.subjects import Subject
from regate.warehouse.runs.columns import MISSING, Floats, Ints, labels, numbers

COLUMNS: dict[Metric, tuple[str, ...]] = {
    "latency_ms": ("latency_ms",),
    "tokens": ("input_tokens", "output_tokens"),
    "tool_calls": ("tools",),
    "cost_usd": ("cost_usd",),
}
ALWAYS_WATCHED: tuple[Metric, ...] = ("cost_usd", "tokens", "latency_ms")


def metric_columns(policy: Policy) -> list[str]:
    """The further columns that the policy needs in both tables."""
    columns = [column for metric in dict.fromkeys([*policy.max_rises, *ALWAYS_WATCHED]) for column in COLUMNS[metric]]
    return [*columns, "usage"] if "cost_usd" in policy.max_rises else columns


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
    for metric in dict.fromkeys([*policy.max_rises, *ALWAYS_WATCHED]):
        limited = metric in policy.max_rises
        if not (limited or _may_have_risen(coded, comparable, history, candidate, metric)):
            continue
        rows = comparable
        if merged := since.get(Subject("metric", metric)):
            rows = rows.where(numbers(history, "started_at")[rows.position] >= merged.timestamp() * 1e6 - 1)
        sides = _per_trial(rows, history, metric), _per_trial(coded.candidate, candidate, metric)
        if cost := compare_costs(*sides, len(coded.scenarios)):
            ratio = Interval(estimate=cost.candidate / cost.main, low=cost.low, high=cost.high)
            change = MetricChange(metric=metric, main=cost.main, candidate=cost.candidate, ratio=ratio)
            changes += [change] if limited or _rose_clearly(change) else []
    return changes


def _may_have_risen(coded: Coded, comparable: Rows, history: pa.Table, candidate: pa.Table, metric: Metric) -> bool:
    """A glance at the last run of main that recorded it, which spares most verdicts the whole comparison."""
    if set(COLUMNS[metric]).isdisjoint(candidate.column_names):
        return False
    kinds = [t[name].type for t in (history, candidate) for name in COLUMNS[metric] if name in t.column_names]
    if not all(pa.types.is_integer(k) or pa.types.is_floating(k) or pa.types.is_null(k) for k in kinds):
        return False  # a caller's own column of that name
    if not recorded(candidate, metric):
        return False
    before, after = _values(history, metric)[comparable.position], _values(candidate, metric)[coded.candidate.position]
    known = np.isfinite(before) & ~np.isnan(comparable.score)
    last = known & (comparable.run == comparable.run[known].max(initial=0))
    known = np.isfinite(after) & ~np.isnan(coded.candidate.score)
    size = len(coded.scenarios)
    sides = (comparable.scenario[last], before[last]), (coded.candidate.scenario[known], after[known])
    counts = np.array([np.bincount(scenario, minlength=size) for scenario, _ in sides])
    sums = np.array([np.bincount(scenario, values, size) for scenario, values in sides])
    both = counts.all(axis=0)
    main, now = (sums[:, both] / counts[:, both]).sum(axis=1)
    return bool(now > main * (1 + CLEAR_RISES[metric]) > 0)


def _rose_clearly(change: MetricChange) -> bool:
    felt = change.metric != "latency_ms" or change.candidate - change.main >= LEAST_LATENCY_RISE_MS
    return felt and change.ratio.low > 1 + CLEAR_RISES[change.metric]


def unrecorded_metrics(history: pa.Table, candidate: pa.Table, latest: Rows, policy: Policy) -> list[Finding]:
    """A change must not escape a limit by no longer recording what main's `latest` run does."""
    message = "The policy limits {}, which main records and the candidate does not."
    hint = {"cost_usd": " A model's price may be unknown: give it under [prices] in regate.toml."}
    return [
        Finding("metric", "unscored", message.format(metric) + hint.get(metric, ""), (Subject("unrecorded", metric),))
        for metric in policy.max_rises
        if (not recorded(candidate, metric) or (metric == "cost_usd" and _newly_unpriced(history, candidate, latest)))
        and np.isfinite(_values(history, metric)[latest.position]).any()
    ]


def _newly_unpriced(history: pa.Table, candidate: pa.Table, latest: Rows) -> bool:
    """Leaving out the trials that went to a model of unknown price would hide just what they cost."""

    def scenarios(table: pa.Table, rows: Ints | slice) -> set[str]:
        used = np.isfinite(_values(table, "tokens")) | (labels(table, "usage").codes != MISSING)
        ended = np.isfinite(numbers(table, "score")) & ~labels(table, "status").among("agent_failed")
        names, unpriced = labels(table, "scenario_id"), used & ended & np.isnan(_values(table, "cost_usd"))
        return {names.names[code] for code in set(names.codes[rows][unpriced[rows]].tolist())}

    return bool(scenarios(candidate, slice(None)) - scenarios(history, latest.position))


def recorded(table: pa.Table, metric: Metric) -> bool:
    return bool(np.isfinite(_values(table, metric)).any())


def metric_findings(changes: list[MetricChange], policy: Policy) -> list[Finding]:
    """A cost is for a maintainer to weigh, so it never fails a change."""
    findings = []
    for change in changes:
        if (limit := policy.max_rises.get(change.metric)) is not None and change.ratio.low > 1 + limit:
            message = f"{_rise(change)}; the policy allows {limit:.0%}."
            findings.append(Finding("metric", "review", message, (Subject("metric", change.metric),)))
    return findings


def rise_notes(changes: list[MetricChange], policy: Policy) -> list[str]:
    return [
        f"{_rise(change)}; the policy sets no limit." for change in changes if change.metric not in policy.max_rises
    ]


def _rise(change: MetricChange) -> str:
    return (
        f"{change.metric} rose by {change.ratio.estimate - 1:.0%} (at least {change.ratio.low - 1:.0%}), "
        f"from {change.amount(change.main)} a trial to {change.amount(change.candidate)}"
    )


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
    if metric != "tokens":
        return numbers(table, metric)
    read, written = (numbers(table, name) for name in COLUMNS[metric])
    return np.where(np.isnan(read), written, np.where(np.isnan(written), read, read + written))
