"""How scenarios behave from trial to trial."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from regate.warehouse.records import RunRef
from regate.warehouse.runs.tables import column
from regate.warehouse.store import Warehouse

PASS_MARK = 0.5  # as in summaries.sql and flakiness.sql


@dataclass(frozen=True)
class PathTaken:
    tools: tuple[str, ...]
    trials: int
    passed: int  # on every evaluator that scored them
    last_run_id: str


def flakiness(cells: pa.Table) -> pa.Table:
    """`flakiness` is the chance that two trials of one run disagree. It is null when no run had two."""
    zero, one, two = column([0, 1, 2], pa.float64())
    cells = cells.filter(pc.is_valid(cells["mean"]))
    scored, passed = cells["scored"].cast(pa.float64()), cells["passed"].cast(pa.float64())
    cells = cells.append_column("total", pc.multiply(cells["mean"], scored))
    cells = cells.append_column("split", pc.multiply(two, pc.multiply(passed, pc.subtract(scored, passed))))
    cells = cells.append_column("pairs", pc.multiply(scored, pc.subtract(scored, one)))
    sums = cells.group_by(["scenario_id", "evaluator"]).aggregate(
        [("mean", "count"), *((name, "sum") for name in ("scored", "passed", "total", "split", "pairs"))]
    )
    pairs = pc.if_else(pc.greater(sums["pairs_sum"], zero), sums["pairs_sum"], pa.nulls(1, pa.float64())[0])
    table = {
        "scenario_id": sums["scenario_id"],
        "evaluator": sums["evaluator"],
        "runs": sums["mean_count"],
        "scored": sums["scored_sum"],
        "passed": sums["passed_sum"],
        "mean": pc.divide(sums["total_sum"], sums["scored_sum"]),
        "flakiness": pc.divide(sums["split_sum"], pairs),
    }
    order = [("flakiness", "descending"), ("scenario_id", "ascending"), ("evaluator", "ascending")]
    return pa.Table.from_arrays(list(table.values()), list(table)).sort_by(order)


def tool_paths(warehouse: Warehouse, newest_first: Sequence[RunRef], scenario_ids: Sequence[str]) -> list[PathTaken]:
    taken: dict[tuple[str, ...], dict[tuple[str, str, int], bool]] = defaultdict(dict)
    for run in warehouse.read_runs(newest_first, ["scenario_id", "trial", "tools", "score"], scenario_ids):
        for row in run.scores.to_pylist():
            if row["tools"] is not None and row["score"] is not None:
                trials, trial = taken[tuple(row["tools"])], (run.ref.run_id, row["scenario_id"], row["trial"])
                trials[trial] = trials.get(trial, True) and row["score"] >= PASS_MARK
    paths = [
        PathTaken(tools, len(trials), sum(trials.values()), next(iter(trials))[0]) for tools, trials in taken.items()
    ]
    return sorted(paths, key=lambda path: -path.trials)
