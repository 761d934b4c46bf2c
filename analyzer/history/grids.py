"""Main's scores summed by run and scenario, one grid for each evaluator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from regate.analyzer.stats.scores import Tally
from regate.warehouse.runs.columns import MISSING, Bools, Floats, Ints, Labels, labels, numbers

_SUMS = ("expected", "scored", "passed", "vetoes", "total", "squares")


@dataclass(frozen=True)
class Grid:
    """Arrays are by [run, scenario], with the oldest run first."""

    scenarios: list[str]
    present: Bools  # the run had the scenario, scored or not
    fingerprint: Ints
    expected: Floats
    scored: Floats
    passed: Floats
    vetoes: Floats
    total: Floats
    squares: Floats

    @cached_property
    def places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.scenarios)}

    @property
    def tally(self) -> Tally:
        return Tally(self.scored, self.total)

    def among(self, names: Sequence[str] | frozenset[str]) -> Bools:
        wanted = set(names)
        return np.array([name in wanted for name in self.scenarios], bool)

    def within(self, cells: Bools) -> "Grid":
        return self if cells.all() else replace(self, **{name: getattr(self, name) * cells for name in _SUMS})

    def as_measured_today(self) -> Bools:
        """The cells of the newest run's scenarios, under the newest run's fingerprints."""
        today = self.fingerprint[-1]
        return np.asarray(
            self.present[-1] & ((self.fingerprint == today) | (self.fingerprint == MISSING) | (today == MISSING))
        )


def grids_of_cells(cells: pa.Table, run_ids: Sequence[str], aliases: Mapping[str, str]) -> dict[str | None, Grid]:
    """From the warehouse's summaries. The evaluator None stands for all together: a trial passes if it passes each."""
    sums = {name: np.nan_to_num(numbers(cells, name)) for name in (*_SUMS, "mean")}
    return _grids(cells, run_ids, aliases, sums | {"total": sums.pop("mean") * sums["scored"]})


def grids_of_scores(scores: pa.Table, run_ids: Sequence[str]) -> dict[str | None, Grid]:
    """From rows of scores, with only what a search for changes of level needs."""
    score = numbers(scores, "score")
    total = np.nan_to_num(score)
    return _grids(scores, run_ids, {}, {"scored": 1.0 * ~np.isnan(score), "total": total, "squares": total**2})


def _grids(
    table: pa.Table, run_ids: Sequence[str], aliases: Mapping[str, str], sums: Mapping[str, Floats]
) -> dict[str | None, Grid]:
    run = labels(table, "run_id").recoded({name: place for place, name in enumerate(run_ids)})
    scenario, evaluator = _renamed(labels(table, "scenario_id"), aliases), labels(table, "evaluator")
    fingerprints = labels(table, "fingerprint").codes
    order = np.argsort(evaluator.codes, kind="stable")
    order = order[run[order] != MISSING]
    grids = {}
    for rows in np.split(order, np.flatnonzero(np.diff(evaluator.codes[order])) + 1) if len(order) else ():
        own = np.bincount(scenario.codes[rows], minlength=len(scenario.names)) > 0
        shape = len(run_ids), int(own.sum())
        cell = run[rows] * shape[1] + (own.cumsum() - 1)[scenario.codes[rows]]
        present, fingerprint = np.zeros(shape, bool), np.full(shape, MISSING, np.int32)
        present.flat[cell], fingerprint.flat[cell] = True, fingerprints[rows]
        summed: list[Any] = [
            np.bincount(cell, sums[name][rows], present.size).reshape(shape) if name in sums else np.zeros(shape)
            for name in _SUMS
        ]
        names, code = [scenario.names[place] for place in np.flatnonzero(own)], evaluator.codes[rows[0]]
        grids[None if code == MISSING else evaluator.names[code]] = Grid(names, present, fingerprint, *summed)
    return grids


def _renamed(scenario: Labels, aliases: Mapping[str, str]) -> Labels:
    today = {old: aliases.get(old, old) for old in scenario.names}
    places = {name: place for place, name in enumerate(sorted(set(today.values())))}
    return Labels(list(places), scenario.recoded({old: places[new] for old, new in today.items()}))
