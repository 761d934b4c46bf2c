"""The history and the candidate as integer-coded rows over one set of scenarios and evaluators."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import NamedTuple, get_args

import numpy as np
import pyarrow as pa

from regate.analyzer.stats.scores import block_starts
from regate.datasets.support.errors import RegateError
from regate.datasets.support.wording import listed
from regate.warehouse.records import ScoreStatus
from regate.warehouse.runs.columns import MISSING, Bools, Floats, Ints, Labels, labels, numbers

REQUIRED_COLUMNS = ("run_id", "started_at", "scenario_id", "trial", "evaluator", "score")
# `error` is read too, where a table has no status.
OPTIONAL_COLUMNS = ("status", "outage", "veto", "severity", "fingerprint", "judge", "tags")
SEVERITY_RANKS = {"minor": 0, "normal": 1, "critical": 2}


@dataclass(frozen=True)
class Rows:
    position: Ints  # in the table that the row came from
    run: Ints  # oldest first
    scenario: Ints
    evaluator: Ints
    cell: Ints  # scenario and evaluator as one index
    trial: Ints
    score: Floats  # NaN unless the row is evidence
    applies: Bools
    outage: Bools  # without a score because an outside service was down
    crashed: Bools
    veto: Bools
    severity: Ints
    fingerprint: Ints

    def __len__(self) -> int:
        return len(self.score)

    def where(self, chosen: Bools) -> "Rows":
        if chosen.all():
            return self
        places = np.flatnonzero(chosen)
        return Rows(*(getattr(self, field.name)[places] for field in fields(self)))

    def scored(self) -> "Rows":
        return self.where(~np.isnan(self.score))

    def errors(self) -> Bools:
        """Trials that ran and lost their score to anything but an outage."""
        return np.isnan(self.score) & self.applies & ~self.outage & (self.trial >= 0)

    def mostly_crashed(self) -> bool:
        """In over half of the trials that ran. A trial has a row for each evaluator, and counts once."""
        if not self.crashed.any():
            return False
        trials = np.stack([self.run, self.scenario, self.trial])
        ran, crashed = (np.unique(trials[:, rows], axis=1).shape[1] for rows in (self.trial >= 0, self.crashed))
        return bool(2 * crashed > ran)


@dataclass(frozen=True)
class Coded:
    scenarios: list[str]
    evaluators: list[str]
    history_runs: list[str]  # oldest first
    history: Rows
    candidate: Rows

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.scenarios), len(self.evaluators)

    def per_cell(self, rows: Rows, weights: Floats | Bools | None = None) -> Floats:
        """The number of rows, or the sum of their weights, by [scenario, evaluator]."""
        sums = np.bincount(rows.cell, weights, minlength=len(self.scenarios) * len(self.evaluators))
        return sums.astype(float).reshape(self.shape)

    def value_per_cell(self, rows: Rows, values: Ints) -> Ints:
        """A value that a cell's rows share, by [scenario, evaluator]; MISSING where it has no row."""
        found = np.full(len(self.scenarios) * len(self.evaluators), MISSING)
        np.maximum.at(found, rows.cell, values)
        return found.reshape(self.shape)


class _Names(NamedTuple):
    scenario: Labels
    evaluator: Labels
    fingerprint: Labels


@dataclass
class LastCoding:
    """Changes that are weighed against one table of history, and bring no new name, code it once."""

    history: pa.Table | None = None
    names: _Names | None = None
    key: object = None
    coded: tuple[list[str], Rows] | None = None


def code_tables(
    history: pa.Table, candidate: pa.Table, aliases: Mapping[str, str], last: LastCoding | None = None
) -> Coded:
    """`aliases` maps an earlier scenario id to today's, so that a renamed scenario keeps its history."""
    last = last or LastCoding()
    if last.names is None or last.history is not history:
        last.history, last.names, last.coded = history, _names(history, "history"), None
    before, after = last.names, _names(candidate, "candidate")
    if aliases:
        renamed = [aliases.get(name, name) for name in before.scenario.names]
        before = before._replace(scenario=Labels(renamed, before.scenario.codes))
    places = [_places(sides) for sides in zip(before, after, strict=True)]
    key = dict(aliases), places
    if last.coded is None or last.key != key:
        last.key, last.coded = key, _rows(history, "history", before, places)
    return Coded(list(places[0]), list(places[1]), *last.coded, _rows(candidate, "candidate", after, places)[1])


def _names(table: pa.Table, side: str) -> _Names:
    present = table.column_names
    if table.num_rows and (absent := [name for name in REQUIRED_COLUMNS if name not in present]):
        raise RegateError(f"The {side} table has no column {', '.join(absent)}.")
    scenario, evaluator = _required(table, "scenario_id", side), _required(table, "evaluator", side)
    return _Names(scenario, evaluator, labels(table, "fingerprint"))


def _rows(table: pa.Table, side: str, names: _Names, places: list[dict[str, int]]) -> tuple[list[str], Rows]:
    """With the ids of its runs."""
    run_ids, run = _runs_in_order(table, side)
    score, applies, crashed = _evidence(table, side)
    scenario, evaluator, fingerprint = (column.recoded(place) for column, place in zip(names, places, strict=True))
    severity = _severity(table, side)
    flagged, trial = numbers(table, "veto"), numbers(table, "trial")
    return run_ids, Rows(
        position=np.arange(table.num_rows),
        run=run,
        scenario=scenario,
        evaluator=evaluator,
        cell=scenario * len(places[1]) + evaluator,
        trial=(np.nan_to_num(trial) if np.isnan(trial).any() else trial).astype(np.intp),
        score=score,
        applies=applies,
        outage=(numbers(table, "outage") == 1) & np.isnan(score) & applies,
        crashed=crashed,
        veto=np.where(np.isnan(flagged), (severity == SEVERITY_RANKS["critical"]) & (score < 1), flagged == 1),
        severity=severity,
        fingerprint=fingerprint,
    )


def _required(table: pa.Table, name: str, side: str) -> Labels:
    column = labels(table, name)
    if table.num_rows and table[name].null_count:
        raise RegateError(f"Row {np.argmax(column.codes == MISSING) + 1} of the {side} table has no {name}.")
    return column


def _places(columns: Iterable[Labels]) -> dict[str, int]:
    return {name: place for place, name in enumerate(sorted({name for column in columns for name in column.names}))}


def _runs_in_order(table: pa.Table, side: str) -> tuple[list[str], Ints]:
    run = _required(table, "run_id", side)
    started, blocks = np.full(len(run.names), np.inf), block_starts(run.codes)
    np.fmin.at(started, run.codes[blocks], np.fmin.reduceat(numbers(table, "started_at"), blocks))
    used = np.bincount(run.codes[blocks], minlength=len(run.names)) > 0
    ordered = [name for _, name, has_rows in sorted(zip(started.tolist(), run.names, used, strict=True)) if has_rows]
    return ordered, run.recoded({name: place for place, name in enumerate(ordered)})


def _evidence(table: pa.Table, side: str) -> tuple[Floats, Bools, Bools]:
    """Each row's score, whether one was due, and whether the agent crashed."""
    score, status = numbers(table, "score"), _one_of(table, "status", get_args(ScoreStatus), side)
    if (outside := (score < 0) | (score > 1)).any():
        row = int(np.argmax(outside))
        raise RegateError(f"Row {row + 1} of the {side} table has the score {score[row]:g}; scores run from 0 to 1.")
    error = labels(table, "error")
    errored = error.among(*filter(str.strip, error.names)) & (status.codes == MISSING)
    score = np.where(errored | status.among("unscored", "not_applicable"), np.nan, score)
    crashed = status.among("agent_failed")
    return np.where(crashed, 0.0, score), ~status.among("not_applicable"), crashed


def _severity(table: pa.Table, side: str) -> Ints:
    ranks = _one_of(table, "severity", tuple(SEVERITY_RANKS), side).recoded(SEVERITY_RANKS)
    return np.where(ranks == MISSING, SEVERITY_RANKS["normal"], ranks)


def _one_of(table: pa.Table, name: str, allowed: tuple[str, ...], side: str) -> Labels:
    column = labels(table, name)
    if (unknown := column.among(*set(column.names).difference(allowed))).any():
        row = int(unknown.argmax())
        found = column.names[column.codes[row]]
        raise RegateError(
            f"Row {row + 1} of the {side} table has the {name} {found!r}; the choices are {listed(allowed)}."
        )
    return column
