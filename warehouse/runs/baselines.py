"""Which runs are main's. The job that makes a run, the gate, the reports and every page ask here.

sql/main_scores.sql says the same to engines that cannot run Python.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Protocol, TypeVar

import pyarrow as pa

from regate.datasets.support.arrays import column
from regate.datasets.support.wording import dollars
from regate.warehouse.records import RunInfo

LEAST_SCORED_SHARE = 0.8


class Described(Protocol):
    @property
    def info(self) -> RunInfo: ...


Run = TypeVar("Run", bound=Described)


def with_shards_joined(newest_first: Iterable[Run]) -> Iterator[list[Run]]:
    """Each whole pass over the suite: one run, or every shard of one commit."""
    partial: dict[object, dict[int, Run]] = defaultdict(dict)
    for run in newest_first:
        if (shard := run.info.shard) is None:
            yield [run]
            continue
        key = (run.info.code.commit, run.info.configuration, shard.count)
        partial[key].setdefault(shard.index, run)
        if len(partial[key]) == shard.count:
            yield list(partial.pop(key).values())


def without_unconfirmed_cut(runs: list[list[Run]], scenarios_of: Callable[[Run], Iterable[str]]) -> list[list[Run]]:
    """An import does not say that it was filtered. One that lacks much of the run before it waits for a second."""
    if len(runs) < 2 or runs[0][0].info.source == "collector":
        return runs
    newest, before = ({name for run in shards for name in scenarios_of(run)} for shards in runs[:2])
    return runs[1:] if newest < before and len(newest) < LEAST_SCORED_SHARE * len(before) else runs


def why_left_out(info: RunInfo, unfit: str | None) -> str:
    """Of a run that is not among main's. `unfit` is what `why_no_baseline` said."""
    return unfit or ("its other shards are missing" if info.shard else "it lacks much of the run before it")


def why_no_baseline(info: RunInfo, scores: pa.Table) -> str | None:
    if not info.complete:
        return "it was interrupted" if info.spent_budget_usd is None else "it stopped at its budget"
    if info.filtered:
        return "it ran only some of the suite"
    statuses = _statuses(scores)
    if statuses["agent_failed"] and mostly_crashed(scores):
        return "the agent crashed or timed out in most of its trials"
    applicable = scores.num_rows - statuses["not_applicable"]
    if (share := (scores.num_rows - scores["score"].null_count) / max(applicable, 1)) < LEAST_SCORED_SHARE:
        return f"only {share:.0%} of its trials were scored"
    return None


def budget_stop(info: RunInfo) -> str | None:
    if info.spent_budget_usd is None:
        return None
    return (
        f"Run {info.run_id} stopped at its budget of {dollars(info.spent_budget_usd)}, so it can neither pass nor be a "
        f"baseline. To finish it, repeat the command with a higher --budget and --resume {info.run_id}"
    )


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
