"""The trials that a file's own numbering shows to be missing. A harness may write no row for one that crashed."""

import numpy as np
import pyarrow as pa

from regate.collector.importers.rows import Integers, group_keys, take_rows, to_arrow
from regate.datasets.support.arrays import constant
from regate.warehouse.runs.tables import SCORE_SCHEMA

_REASON = "The file has later trials of the scenario, but no row for this one."
_MOST_GAPS_A_TRIAL = 10  # with more, the numbers are ids or seeds and count nothing


def gaps_in(runs: Integers, scenarios: Integers, trials: Integers) -> dict[int, list[int]]:
    """By scenario, the numbers below its last that it lacks, in runs whose scenarios all count from 0 or from 1."""
    rows = np.unique(group_keys(scenarios, trials), return_index=True)[1]
    runs, scenarios, trials = runs[rows], scenarios[rows], trials[rows]
    first = np.full(runs.max() + 1, trials.max())
    np.minimum.at(first, runs, trials)
    due = np.where(np.diff(scenarios, prepend=-1) != 0, first[runs], np.roll(trials, 1) + 1)
    gaps: dict[int, list[int]] = {}
    for run in np.unique(runs[(trials > due) & (first[runs] <= 1)]):
        own = np.flatnonzero(runs == run)
        numbers = np.unique(trials[own])
        is_counted = len(numbers) < len(own) and len(numbers) == numbers[-1] - numbers[0] + 1
        if is_counted and (trials[own] - due[own]).sum() <= _MOST_GAPS_A_TRIAL * len(own):
            for row in own[trials[own] > due[own]]:
                gaps.setdefault(int(scenarios[row]), []).extend(range(due[row], trials[row]))
    return gaps


def lost_scores(gaps: dict[int, list[int]], scenarios: Integers, table: pa.Table) -> tuple[Integers, pa.Table]:
    """In each gap, a lost score for each of the scenario's evaluators, and the row that it is modelled on."""
    rows = np.flatnonzero(np.isin(scenarios, list(gaps)))
    evaluators = take_rows(table.select(["evaluator"]), rows)["evaluator"].to_pylist()
    models = dict(zip(zip(scenarios[rows].tolist(), evaluators, strict=True), rows.tolist(), strict=True))
    origins, trials = np.array([(row, n) for (key, _), row in models.items() for n in gaps[key]], np.int32).T.copy()
    added = take_rows(table.select(["scenario_id", "evaluator", "severity", "tags"]), origins)
    added = added.append_column("trial", to_arrow(trials))
    for name, value in {"status": "unscored", "outage": False, "veto": False, "reason": _REASON}.items():
        cells = constant(value, SCORE_SCHEMA.field(name).type, len(origins))
        added = added.append_column(name, cells.cast(table[name].type) if name in table.column_names else cells)
    return origins, added
