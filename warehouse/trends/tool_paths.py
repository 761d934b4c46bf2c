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
    tools: dict[tuple[str, str, int], tuple[str, ...]] = {}  # an import may have them on only some of a trial's rows
    passed: dict[tuple[str, str, int], bool] = {}
    for run in warehouse.read_runs(newest_first, ["scenario_id", "trial", "tools", "score", "judge"], scenario_ids):
        for row in run.scores.to_pylist():
            trial = run.ref.run_id, row["scenario_id"], row["trial"]
            if row["tools"] is not None:
                tools.setdefault(trial, tuple(row["tools"]))
            if row["score"] is not None:
                passed[trial] = passed.get(trial, True) and row["score"] >= pass_mark(judged=bool(row["judge"]))
    taken: dict[tuple[str, ...], dict[tuple[str, str, int], bool]] = defaultdict(dict)
    for trial in filter(tools.__contains__, passed):
        taken[tools[trial]][trial] = passed[trial]
    paths = [
        PathTaken(tools, len(trials), sum(trials.values()), next(iter(trials))[0]) for tools, trials in taken.items()
    ]
    return sorted(paths, key=lambda path: -path.trials)
