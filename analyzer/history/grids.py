"""Main's scores summed by run and scenario, one grid for each evaluator."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from regate.analyzer.stats.scores import Tally
from regate.warehouse.runs.columns import MISSING, Bools, Floats, Ints, Labels, labels, named, numbers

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

    def values(name: str) -> Floats:
        return values("mean") * values("scored") if name == "total" else np.fmax(numbers(cells, name), 0)

    return _grids(cells, run_ids, aliases, values)


def grids_of_scores(scores: pa.Table, run_ids: Sequence[str]) -> dict[str | None, Grid]:
    """From rows of scores, with only what a search for changes of level needs."""
    score = numbers(scores, "score")
    total = np.nan_to_num(score)
    return _grids(scores, run_ids, {}, {"scored": 1.0 * ~np.isnan(score), "total": total, "squares": total**2}.get)


def _grids(
    table: pa.Table, run_ids: Sequence[str], aliases: Mapping[str, str], values: Callable[[str], Floats | None]
) -> dict[str | None, Grid]:
    """`values` gives the rows' part in each sum, one sum at a time, since a long history's take much memory."""
    run = labels(table, "run_id").recoded({name: place for place, name in enumerate(run_ids)})
    scenario, evaluator = _renamed(labels(table, "scenario_id"), aliases), labels(table, "evaluator")
    rows = slice(None) if (run != MISSING).all() else run != MISSING
    # All evaluators are summed at once, side by side: a column for each scenario that an evaluator has.
    pair = ((evaluator.codes - MISSING) * len(scenario.names) + scenario.codes)[rows]
    had = np.zeros((len(evaluator.names) + 1, len(scenario.names)), bool)
    had.ravel()[pair] = True
    shape = len(run_ids), int(had.sum())
    cell = run[rows] * shape[1] + (had.cumsum() - 1)[pair]
    present, fingerprint = np.zeros(shape, bool), np.full(shape, MISSING, np.int32)
    present.ravel()[cell], fingerprint.ravel()[cell] = True, labels(table, "fingerprint").codes[rows]
    arrays: list[Any] = [present, fingerprint]
    arrays += [
        np.zeros(shape) if each is None else np.bincount(cell, each[rows], present.size).reshape(shape)
        for each in map(values, _SUMS)
    ]
    ends = had.sum(axis=1).cumsum().tolist()
    return {
        name: Grid(named(scenario.names, own), *(each[:, end - own.sum() : end] for each in arrays))
        for name, own, end in zip([None, *evaluator.names], had, ends, strict=True)
        if own.any()
    }


def _renamed(scenario: Labels, aliases: Mapping[str, str]) -> Labels:
    today = {old: aliases.get(old, old) for old in scenario.names}
    places = {name: place for place, name in enumerate(sorted(set(today.values())))}
    return Labels(list(places), scenario.recoded({old: places[new] for old, new in today.items()}))
