"""The gate as one library call, and what it refuses of a caller's tables and policy."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from regate.analyzer.rules.decide import decide
from regate.analyzer.rules.evidence import Circumstances, Evidence, weigh_coded
from regate.analyzer.rules.floors import idle_floors
from regate.analyzer.rules.metrics import recorded
from regate.analyzer.rules.policy import Policy
from regate.analyzer.rules.rows import OPTIONAL_COLUMNS, REQUIRED_COLUMNS, Coded, Rows, code_tables
from regate.analyzer.rules.verdict import Verdict
from regate.datasets.support.errors import RegateError
from regate.datasets.support.validation import did_you_mean
from regate.warehouse.runs.columns import labels, numbers

_COLUMNS = (*REQUIRED_COLUMNS, *OPTIONAL_COLUMNS, "error")


def compare(history: pa.Table, candidate: pa.Table, policy: Policy | None = None) -> Verdict:
    """Judge a candidate against main's history. The same tables always give the same verdict.

    Both tables have a row for each score, with `run_id`, `started_at`, `scenario_id`, `trial`, `evaluator` and
    `score` (0 to 1, higher is better; null when not scored). An empty candidate gets the opening plan in `next_trials`.
    """
    policy = policy or Policy()
    check_columns(history, "history")
    check_columns(candidate, "candidate")
    coded = code_tables(history, candidate, {})
    check_rows(coded, history, candidate)
    evidence = weigh_coded(coded, history, candidate, policy, Circumstances())
    check_policy_names(evidence, history, candidate, policy)
    return decide(evidence, policy)


def _is_text(kind: pa.DataType) -> bool:
    if pa.types.is_dictionary(kind):
        return _is_text(kind.value_type)
    return kind in (pa.string(), pa.large_string(), pa.string_view(), pa.null())


def _is_flag(kind: pa.DataType) -> bool:
    return bool(pa.types.is_boolean(kind) or pa.types.is_integer(kind) or pa.types.is_floating(kind))


def _is_text_list(kind: pa.DataType) -> bool:
    return pa.types.is_nested(kind) and hasattr(kind, "value_type") and _is_text(kind.value_type)


_KINDS: dict[str, tuple[Callable[[pa.DataType], bool], str]] = {
    "veto": (_is_flag, "true or false"),
    "outage": (_is_flag, "true or false"),
    "error": (_is_text, "text"),
    "tags": (_is_text_list, "a list of texts"),
}


def check_columns(table: pa.Table, side: str) -> None:
    if not isinstance(table, pa.Table):
        raise RegateError(f"The {side} is a {type(table).__name__}; make it an Arrow table with pyarrow.table().")
    names = table.column_names
    for name in names:
        if name not in _COLUMNS and (meant := name.strip().lower()) in _COLUMNS and meant not in names:
            raise RegateError(f"The {side} table has a column {name!r}, which is read only if it is named {meant!r}.")
        if name in _COLUMNS and names.count(name) > 1:
            raise RegateError(f"The {side} table has several columns named {name}.")
    for name, (fits, wanted) in _KINDS.items():
        if name not in names or table[name].null_count == table.num_rows:
            continue
        if not fits(table[name].type):
            raise RegateError(f"The column {name} of the {side} table holds {table[name].type}; it takes {wanted}.")
        if fits is _is_flag and (np.nan_to_num(flags := numbers(table, name)) != (flags == 1)).any():
            raise RegateError(f"The column {name} of the {side} table holds numbers other than 0 and 1.")


def check_rows(coded: Coded, history: pa.Table, candidate: pa.Table) -> None:
    for side, table, rows in (("history", history, coded.history), ("candidate", candidate, coded.candidate)):
        if _may_be_undated(table) and (undated := ~np.isfinite(numbers(table, "started_at"))).any():
            raise RegateError(
                f"Row {undated.argmax() + 1} of the {side} table has no started_at, which orders the runs."
            )
        _check_trials(coded, table, rows, side)
    runs = labels(candidate, "run_id")
    if (shared := runs.among(*coded.history_runs)).any():
        run = runs.names[runs.codes[shared.argmax()]]
        raise RegateError(f"Run {run} is in both the history and the candidate, and cannot be its own baseline.")


def _may_be_undated(table: pa.Table) -> bool:
    return bool(table.num_rows and (table["started_at"].null_count or pa.types.is_floating(table["started_at"].type)))


def _check_trials(coded: Coded, table: pa.Table, rows: Rows, side: str) -> None:
    """A row that is there twice would count as two trials."""
    trial = numbers(table, "trial")
    numbered = ~np.isnan(trial)
    if (odd := numbered & ((trial != rows.trial) | (trial < -1))).any():
        row = int(odd.argmax())
        raise RegateError(f"Row {row + 1} of the {side} table has the trial {trial[row]:g}; trials count from 0.")
    rows = rows.where(numbered & rows.applies)
    trials = rows.trial.max(initial=0) + 2
    key = ((rows.run * len(coded.scenarios) + rows.scenario) * trials + rows.trial) * len(coded.evaluators)
    key += rows.evaluator
    if (key[1:] > key[:-1]).all() or np.diff(np.sort(key)).all():
        return
    columns = np.stack([rows.trial, rows.cell, rows.run])  # exact, should the key have overflowed
    order = np.lexsort(columns)
    if (same := ~np.diff(columns[:, order]).any(axis=0)).any():
        first, second = rows.position[order[same.argmax() :][:2]] + 1
        raise RegateError(
            f"Rows {first} and {second} of the {side} table have the same run_id, scenario_id, trial and evaluator. "
            "Drop the copy, or give each trial a number of its own."
        )


def check_policy_names(evidence: Evidence, history: pa.Table, candidate: pa.Table, policy: Policy) -> None:
    """An empty candidate asks only for the opening plan."""
    if not candidate.num_rows:
        return
    for finding in idle_floors(evidence.means, policy):
        raise RegateError(finding.message)
    for name in sorted(policy.min_drops.keys() - evidence.evaluators):
        hint = did_you_mean(name, evidence.evaluators)
        raise RegateError(f"The policy's min_drops names the evaluator {name!r}, which neither table has.{hint}")
    for metric in policy.max_rises:
        if not (recorded(candidate, metric) or recorded(history, metric)):
            raise RegateError(f"The policy's max_rises limits {metric}, which neither table records.")
