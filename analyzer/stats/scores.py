"""Scores as the statistics read them: coded rows, and their sums per run and scenario."""

from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from regate.warehouse.runs.columns import Bools, Floats, Ints


class Scores(NamedTuple):
    """One row per scored trial and evaluator. Run 0 is the oldest, and a score runs from 0 (worst) to 1."""

    run: Ints
    scenario: Ints
    evaluator: Ints
    score: Floats

    def take(self, rows: Ints | Bools) -> Self:
        return type(self)(self.run[rows], self.scenario[rows], self.evaluator[rows], self.score[rows])

    @property
    def partial(self) -> float:
        """The share of the scores that are neither 0 nor 1."""
        return np.count_nonzero((self.score > 0) & (self.score < 1)) / max(len(self.score), 1)

    def by_evaluator(self, evaluators: int) -> list[Self]:
        if evaluators == 1:
            return [self]
        # Sorting the narrowest integer type is a radix sort, so this stays linear.
        order = np.argsort(self.evaluator.astype(np.min_scalar_type(evaluators)), kind="stable")
        parts = np.split(order, self.evaluator.searchsorted(np.arange(1, evaluators), sorter=order))
        return [
            type(self)(self.run[rows], self.scenario[rows], np.broadcast_to(e, len(rows)), self.score[rows])
            for e, rows in enumerate(parts)
        ]


class Tally(NamedTuple):
    """One evaluator's scores summed into arrays [run, scenario]. They are shared, and never written to."""

    trials: Floats
    total: Floats

    def only(self, runs: Bools) -> Self:
        return self if runs.all() else type(self)(self.trials[runs], self.total[runs])

    def runs_with_trials(self) -> Bools:
        return np.asarray(self.trials.any(axis=1))

    def within(self, cells: Bools) -> Self:
        return self if cells.all() else type(self)(self.trials * cells, self.total * cells)

    def scenario_means(self) -> Floats:
        """Each scenario's mean over all runs, and 0 where it has no trial."""
        return ratio(self.total.sum(axis=0), self.trials.sum(axis=0))


class Cells:
    """Sums values of one evaluator's rows per run and scenario."""

    def __init__(self, rows: Scores, scenarios: int) -> None:
        self._shape = int(rows.run.max()) + 1, scenarios
        self._cell = rows.run.astype(np.intp) * scenarios + rows.scenario
        self._trials = self.total(None)

    def leave_out(self, cells: Bools) -> Bools:
        """From now on those [run, scenario] have no trials. Gives the rows that are left."""
        rows: Bools = ~cells.ravel()[self._cell]
        self._cell, self._trials = self._cell[rows], self._trials * ~cells
        return rows

    def total(self, values: Floats | Bools | None) -> Floats:
        sums = np.bincount(self._cell, values, minlength=self._shape[0] * self._shape[1])
        return sums.astype(float, copy=False).reshape(self._shape)

    def tally(self, values: Floats | Bools) -> Tally:
        return Tally(self._trials, self.total(values))


def ratio(top: Floats, bottom: Floats) -> Floats:
    """top / bottom, and 0 where there is nothing to divide by."""
    positive = np.greater(bottom, 0)
    return top / (bottom if positive.all() else np.where(positive, bottom, np.inf))


def block_starts(run: Ints) -> Ints:
    """A run's rows mostly lie together, and working block by block is several times as fast as row by row."""
    return np.flatnonzero(np.append(len(run) > 0, run[1:] != run[:-1]))


def sums_by_run(run: Ints, values: Floats, runs: int) -> Tally:
    starts = block_starts(run)
    blocks = np.diff(starts, append=len(run)), np.add.reduceat(values, starts)
    return Tally._make(np.bincount(run[starts], each, runs).astype(float) for each in blocks)


def usual_lapse(squares: Floats) -> float:
    """The mean of squared deviations, weighted by themselves: the size of one lapse, however rare lapses are."""
    flat = squares.ravel()
    return float(flat @ flat / (flat.sum() + 1e-12))


def from_each_run_on(per_run: Floats) -> Floats:
    """Row r of the result is the sum of rows r and later."""
    sums = per_run.copy()
    for later, row in pairwise(sums[::-1]):  # three times as fast as `cumsum` down the columns of a large suite
        row += later
    return sums
