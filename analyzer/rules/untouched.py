"""Scenarios that playback found untouched. They are not compared, and main's newest scores stand in for theirs."""

from collections.abc import Collection
from dataclasses import dataclass, fields

import numpy as np

from regate.analyzer.rules.rows import Coded, Rows
from regate.warehouse.runs.columns import Bools


@dataclass(frozen=True)
class Untouched:
    scenarios: Bools
    stand_ins: Rows  # their rows in main's newest run

    def without(self, rows: Rows) -> Rows:
        return rows.where(~self.scenarios[rows.scenario]) if self.scenarios.any() else rows

    def filled_in(self, candidate: Rows) -> Rows:
        """The whole suite: the touched scenarios' own rows, and main's for the rest."""
        if not self.scenarios.any():
            return candidate
        parts = self.without(candidate), self.stand_ins
        return Rows(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Rows)))


def find_untouched(coded: Coded, comparable: Rows, claimed: Collection[str]) -> Untouched:
    """Those of the `claimed` for which main's newest run has every score, under the same measure, and no veto.

    Any other needs trials of its own, as does one whose live trial crashed, lost a score or tripped a veto.
    """
    if not claimed:
        return Untouched(np.zeros(len(coded.scenarios), bool), coded.candidate)
    newest, own = comparable.where(comparable.run == len(coded.history_runs) - 1), coded.candidate
    planned = coded.per_cell(own) > 0
    judged = coded.per_cell(newest, ~np.isnan(newest.score) | ~newest.applies) > 0
    doubtful = coded.per_cell(newest, newest.veto | newest.errors())
    doubtful += coded.per_cell(own, own.veto | own.errors() | own.crashed)
    chosen = np.array([name in claimed for name in coded.scenarios], bool)
    chosen &= planned.any(axis=1) & ~(planned & ~judged).any(axis=1) & ~doubtful.any(axis=1)
    return Untouched(chosen, newest.where(chosen[newest.scenario]))
