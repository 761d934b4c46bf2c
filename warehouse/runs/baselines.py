"""Whether a run is fit to be a baseline. The job that makes it and the gate that reads it both ask here."""

from collections import Counter

import pyarrow as pa

from regate.warehouse.records import RunInfo
from regate.warehouse.runs.tables import column

LEAST_SCORED_SHARE = 0.8


def why_no_baseline(info: RunInfo, scores: pa.Table) -> str | None:
    if not info.complete:
        return "it was interrupted"
    if info.filtered:
        return "it ran only some of the suite"
    statuses = _statuses(scores)
    if statuses["agent_failed"] and mostly_crashed(scores):
        return "the agent crashed or timed out in most of its trials"
    applicable = scores.num_rows - statuses["not_applicable"]
    if (share := (scores.num_rows - scores["score"].null_count) / max(applicable, 1)) < LEAST_SCORED_SHARE:
        return f"only {share:.0%} of its trials were scored"
    return None


def mostly_crashed(scores: pa.Table) -> bool:
    """Whether the agent crashed or timed out in over half of one run's trials."""
    import pyarrow.compute as pc

    crashed = pc.is_in(scores["status"].cast(pa.string()), column(["agent_failed"], pa.string()))
    trials = scores.select(["scenario_id", "trial"])
    return 2 * _distinct_rows(trials.filter(crashed)) > _distinct_rows(trials)


def _statuses(scores: pa.Table) -> Counter[str]:
    counts = scores["status"].value_counts()
    return Counter(dict(zip(counts.field("values").to_pylist(), counts.field("counts").to_pylist(), strict=True)))


def _distinct_rows(table: pa.Table) -> int:
    return len(set(zip(*(values.to_pylist() for values in table.columns), strict=True)))
