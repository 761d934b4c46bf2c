"""The suite's guards, applied to the tool calls that another harness recorded."""

import json
from collections.abc import Iterable
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regate.collector.checks.exact import run_checks
from regate.collector.importers.calls import is_partial, read_calls
from regate.collector.importers.rows import Coded, Integers, Rows, to_arrow
from regate.collector.redaction import Redactor
from regate.datasets.agents import Attempt
from regate.datasets.suite import Suite
from regate.datasets.tool_names import GUARDS
from regate.warehouse.records import Score, ToolCall
from regate.warehouse.schema import SCORE_SCHEMA, TRIAL_FIELDS
from regate.warehouse.tables import column, to_numpy

FIELDS = ("evaluator", "status", "score", "raw_score", "summary", "cause", "veto")


def guard_scores(
    rows: Rows, scenarios: Coded[str], trial_keys: Integers, table: pa.Table, suite: Suite, redactor: Redactor
) -> tuple[Integers, pa.Table]:
    """A score for each guard of each trial, and for each the row of its trial."""
    own = set(table["evaluator"].unique().to_pylist())
    guards = {
        name: (scenario, checks)
        for scenario in suite.scenarios
        if (checks := [check for check in suite.checks_for(scenario) if check in GUARDS and check not in own])
        for name in (scenario.id, *scenario.aliases)
    }

    @cache
    def check(name: str, crashed: bool, ended_well: bool, *cells: str | None) -> list[Score]:
        scenario, checks = guards[name]
        partial = not ended_well or any(is_partial(cell) for cell in cells if cell)
        crash = "The agent failed." if crashed else None
        return run_checks(Attempt(scenario, [], _calls(cells)), checks, crash=crash, partial=partial)

    guarded = np.flatnonzero(scenarios.each(guards.__contains__))
    if "tools" in table.column_names:  # of a trial's rows, only one may hold its calls
        recorded = to_numpy(table["tools"].is_valid(), False)[guarded]
        guarded = np.concatenate([guarded[recorded], guarded[~recorded]])
    firsts = guarded[np.unique(trial_keys[guarded], return_index=True)[1]]
    ended_well = np.isin(trial_keys[firsts], trial_keys[to_numpy(table["raw_score"].is_valid(), False)])
    crashed = np.isin(trial_keys[firsts], trial_keys[to_numpy(pc.starts_with(table["status"], "agent_failed"), False)])
    recorded_in = [name for name in ("tool_calls", "tools") if name in rows]
    unredacted = [rows.table[name].take(to_arrow(firsts)).to_pylist() for name in recorded_in]
    found = [
        (row, score)
        for row, *facts in zip(firsts.tolist(), crashed.tolist(), ended_well.tolist(), *unredacted, strict=True)
        for score in check(scenarios[row], *facts)
    ]
    origins = np.array([row for row, _ in found], np.int64)
    added = table.select([field.name for field in TRIAL_FIELDS if field.name in table.column_names])
    added = added.take(to_arrow(origins))
    values = {name: [getattr(score, name) for _, score in found] for name in FIELDS}
    values["reason"] = values["summary"] = [text and redactor.text(text) for text in values["summary"]]
    if "outage" in table.column_names:  # a trial that an outage took is run again whole, with its guards
        lost = set(trial_keys[firsts[~ended_well]]) - set(trial_keys[~to_numpy(table["outage"], False)])
        values["outage"] = [score.status == "unscored" and trial_keys[row] in lost for row, score in found]
    for name, cells in values.items():
        added = added.append_column(name, column(cells, SCORE_SCHEMA.field(name).type))
    return origins, added


def _calls(cells: Iterable[str | None]) -> list[ToolCall] | None:
    for names, text in filter(None, (read_calls(cell) for cell in cells if cell)):
        return [ToolCall(**call) for call in json.loads(text)] if text else [ToolCall(name=name) for name in names]
    return None
