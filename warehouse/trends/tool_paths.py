"""The tool sequences that a scenario takes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from regate.warehouse.records import RunRef
from regate.warehouse.runs.pass_marks import pass_mark
from regate.warehouse.store import Warehouse


@dataclass(frozen=True)
class PathTaken:
    tools: tuple[str, ...]
    trials: int
    passed: int  # on every evaluator that scored them
    last_run_id: str


def tool_paths(warehouse: Warehouse, newest_first: Sequence[RunRef], scenario_ids: Sequence[str]) -> list[PathTaken]:
    taken: dict[tuple[str, ...], dict[tuple[str, str, int], bool]] = defaultdict(dict)
    for run in warehouse.read_runs(newest_first, ["scenario_id", "trial", "tools", "score", "judge"], scenario_ids):
        for row in run.scores.to_pylist():
            if row["tools"] is not None and row["score"] is not None:
                trials, trial = taken[tuple(row["tools"])], (run.ref.run_id, row["scenario_id"], row["trial"])
                trials[trial] = trials.get(trial, True) and row["score"] >= pass_mark(judged=bool(row["judge"]))
    paths = [
        PathTaken(tools, len(trials), sum(trials.values()), next(iter(trials))[0]) for tools, trials in taken.items()
    ]
    return sorted(paths, key=lambda path: -path.trials)
