"""Which rows belong together: one row for each run, scenario, trial and evaluator."""

from collections import defaultdict

import numpy as np
import pyarrow as pa

from regate.collector.importers import cells
from regate.collector.importers.rows import FileRows, Floats, Integers, Mask, ParsedColumn, group_keys, to_arrow
from regate.collector.importers.statuses import said_to_fail
from regate.datasets.support.errors import RegateError

DEFAULT_EVALUATOR = "score"


def without_blank_rows(rows: FileRows) -> tuple[FileRows, ParsedColumn[str]]:
    """The rows that hold a result, and their scenarios."""
    if not len(rows):
        raise RegateError(f"{rows.file} has no rows of results, so there is nothing to import.")
    scenarios = rows.parsed("scenario_id", cells.scenario_id)
    if None not in scenarios.values:
        return rows, scenarios.map(str)
    unnamed = scenarios.each(lambda scenario: scenario is None)
    others = rows.take(np.flatnonzero(unnamed))
    for name in rows.table.column_names:
        if (filled := others.parsed(name, cells.name).each(bool)).any():
            raise others.refuse(int(filled.argmax()), "the row has no scenario_id")
    return without_blank_rows(rows.take(np.flatnonzero(~unnamed)))


def spread_failures(
    rows: FileRows, scenarios: ParsedColumn[str]
) -> tuple[FileRows, ParsedColumn[str], ParsedColumn[str]]:
    """The rows, their scenarios and their evaluators.

    A trial that ended in an error often has one row that names no evaluator. It stands for all of its scenario's.
    """
    named = rows.parsed("evaluator", cells.name)
    evaluators = named.map(lambda name: name or DEFAULT_EVALUATOR)
    _refuse_lookalikes(rows, evaluators)
    _note_lookalikes(rows, scenarios)
    if None not in named.values or len(named.values) == 1:
        return rows, scenarios, evaluators
    unnamed = named.each(lambda name: name is None)
    failed = rows.parsed("error", cells.error).each(bool) | (said_to_fail(rows) & ~_has_score(rows))
    ended = rows.parsed("status", cells.status).each(lambda status: status not in (None, "scored", "failed"))
    failed = unnamed & (failed | ended)
    pairs = group_keys(scenarios.codes, evaluators.codes)[~failed]
    of_scenario = defaultdict(list)
    for row in np.flatnonzero(~failed)[np.unique(pairs, return_index=True)[1]].tolist():
        of_scenario[scenarios[row]].append(evaluators.codes[row])
    everywhere = np.unique(evaluators.codes[~failed]).tolist()
    spread = [of_scenario.get(scenarios[row]) or everywhere for row in np.flatnonzero(failed).tolist()]
    copies = np.ones(len(rows), int)
    copies[failed] = [len(codes) for codes in spread]
    origins = np.repeat(np.arange(len(rows)), copies)
    codes = evaluators.codes[origins]
    codes[failed[origins]] = [code for codes in spread for code in codes]
    used, codes = np.unique(codes, return_inverse=True)
    evaluators = ParsedColumn([evaluators.values[code] for code in used], codes)
    return rows.take(origins), scenarios.take(origins), evaluators


def _has_score(rows: FileRows) -> Mask:
    return rows.parsed("score", lambda text: not cells.is_nothing(text)).each(bool)


def _refuse_lookalikes(rows: FileRows, evaluators: ParsedColumn[str]) -> None:
    seen: dict[str, str] = {}
    for code, name in enumerate(evaluators.values):
        if (other := seen.setdefault(cells.keyword(name), name)) != name:
            problem = f"differs from {other!r} only in how it is typed. Spell each evaluator one way"
            raise rows.refuse_cell(int(np.argmax(evaluators.codes == code)), "evaluator", problem)


def _note_lookalikes(rows: FileRows, scenarios: ParsedColumn[str]) -> None:
    """Ids keep their case, and some really differ only in that."""
    seen = {name.casefold(): name for name in scenarios.values}
    if name := next((name for name in scenarios.values if seen[name.casefold()] != name), None):
        rows.notices.append(f"{name!r} and {seen[name.casefold()]!r} are stored as two scenarios.")


def number_trials(rows: FileRows, cell_keys: Integers) -> Integers:
    """Each row's trial. `cell_keys` are equal for the rows of one run, scenario and evaluator."""
    if "repeat" in rows:
        cell_keys = group_keys(cell_keys, np.nan_to_num(rows.amounts("repeat", whole=True)).astype(np.int64))
    given = rows.amounts("trial", whole=True) if "trial" in rows else np.full(1, np.nan)
    if (absent := np.isnan(given)).all():
        return _occurrences(cell_keys)
    if absent.any():
        raise rows.refuse(int(absent.argmax()), "the row has no trial, while other rows have one")
    trials = given.astype(np.int32)
    keys = group_keys(cell_keys, trials)
    if not np.diff(np.sort(keys)).all():
        row = int(np.argmax(_occurrences(keys) > 0))
        raise rows.refuse(
            row,
            f"a duplicate of {rows.place(int(np.argmax(keys == keys[row])))}, with the same run, scenario "
            f"({rows.table['scenario_id'][row].as_py()[:80]!r}), trial and evaluator. Delete one, or tell them "
            f"apart by run_id, trial or evaluator. {' '.join(rows.notices)}".rstrip(". "),
        )
    return trials


def _occurrences(keys: Integers) -> Integers:
    """How many earlier rows have the same key."""
    order, positions = np.argsort(keys, kind="stable"), np.arange(len(keys))
    starts = np.where(np.diff(keys[order], prepend=-1) != 0, positions, 0)
    counts = np.empty(len(keys), np.int32)
    counts[order] = positions - np.maximum.accumulate(starts)
    return counts


def fold_repeats(keys: Integers, scores: Floats, raw: Floats) -> tuple[Integers, Floats, Floats, pa.Array]:
    """A judge's repeats of one score as one: a row to stand for them, their medians, and the list of them all."""
    by_score = np.lexsort((scores, keys))  # what is not scored comes last
    starts = np.flatnonzero(np.diff(keys[by_score], prepend=-1))
    counts = np.add.reduceat(~np.isnan(scores[by_score]), starts, dtype=np.int32)
    lower, upper = by_score[starts + np.maximum(counts - 1, 0) // 2], by_score[starts + counts // 2]
    by_row = np.argsort(keys, kind="stable")
    several = np.repeat(counts > 1, np.diff(starts, append=len(keys))) & ~np.isnan(scores[by_row])
    offsets = np.concatenate([[0], np.cumsum(counts * (counts > 1))]).astype(np.int32)
    repeats = pa.ListArray.from_arrays(to_arrow(offsets), to_arrow(scores[by_row][several]))
    return lower, (scores[lower] + scores[upper]) / 2, (raw[lower] + raw[upper]) / 2, repeats
