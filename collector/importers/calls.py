"""Tool calls as harnesses and model APIs write them, and the suite's guards applied to those."""

import json
import re
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic_core import from_json

from regate.collector.importers import cells
from regate.collector.importers.rows import FileRows, Integers, ParsedColumn, take_rows
from regate.collector.messages.parts import MODEL_ROLES, TOOL_ROLES, USER_ROLES, parts_of, read_call, role_of
from regate.collector.messages.record import CallRecord, Completeness, in_unknown_turns, read_messages
from regate.collector.redaction.redactor import Redactor
from regate.collector.traces.content import decoded
from regate.datasets.support.arrays import column, to_numpy
from regate.datasets.tool_names import GUARDS
from regate.warehouse.records import Score, ToolCall
from regate.warehouse.runs.tables import SCORE_SCHEMA, TRIAL_FIELDS

if TYPE_CHECKING:
    from regate.datasets.suite import Suite

DEEPEST_ARGUMENTS = 100
PLAIN_KEYS = {"name", "arguments", "result"}
_is_plain_name = lru_cache(1024)(re.compile(r"[!-~]+").fullmatch)
TYPED_ARGUMENTS = re.compile(r"(?<=\w)\([^()]*\)")  # as in search(q=tea, limit=2)
EXAMPLE = '[{"name": "search", "arguments": {"q": "tea"}}]'

Calls = tuple[tuple[str, ...], str | None]  # the names, and the calls in JSON when more than names is known
encode_calls = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False, check_circular=False).encode
FIELDS = ("evaluator", "status", "score", "raw_score", "summary", "cause", "veto")


def read_calls(text: str) -> Calls | None:
    if "{" not in text:
        names = cells.names(text if text.lstrip().startswith("[") else TYPED_ARGUMENTS.sub("", text))
        return None if names is None else (names, None)
    if (plain := _names_if_plain(text)) is not None:
        return plain, text
    if isinstance(listed := decoded(text), str):
        raise ValueError(f"is not valid JSON, or is nested too deeply. Write it as {EXAMPLE}")
    calls, _ = _calls(listed)
    if text.count("[") + text.count("{") > DEEPEST_ARGUMENTS and _is_deeper(calls, DEEPEST_ARGUMENTS):
        raise ValueError(f"is nested more than {DEEPEST_ARGUMENTS} levels deep")
    return tuple(call["name"] for call in calls), encode_calls(calls)


def is_partial(text: str) -> bool:
    """Whether the cell shows that it lacks calls."""
    return "{" in text and _names_if_plain(text) is None and _calls(decoded(text))[1]


def as_cell(record: CallRecord) -> Any:
    """What a harness's reader gives as a case's `tool_calls`."""
    calls = None if record.calls is None else [vars(call) for call in record.calls]
    return calls if calls is None or record.coverage is Completeness.COMPLETE else {"partial": calls}


def _calls(value: Any) -> tuple[list[dict[str, Any]], bool]:
    """From a list of calls or a conversation, and whether some are missing."""
    if isinstance(value, dict) and value.keys() == {"partial"}:
        return list(map(_call, value["partial"])), True
    entries = value.get("messages", [value]) if isinstance(value, dict) else value
    if any(map(_is_message, entries)):
        calls, coverage = read_messages(entries)
        return [_call(vars(call)) for call in calls or ()], coverage is Completeness.PARTIAL
    return list(map(_call, entries)), False


def _is_message(entry: Any) -> bool:
    speaks = role_of(entry) in (*USER_ROLES, *MODEL_ROLES) or read_call(entry).name is None
    return speaks and (role_of(entry) in (*USER_ROLES, *MODEL_ROLES, *TOOL_ROLES) or any(parts_of(entry)))


def _names_if_plain(text: str) -> tuple[str, ...] | None:
    """Most files spell calls as the warehouse does, and keeping their text is several times faster than rewriting it.

    Text with escapes is rewritten all the same, since they could hide a secret from redaction.
    """
    if "\\" in text and ("\\u" in text or "\\/" in text):
        return None
    if len(text) > 2 * DEEPEST_ARGUMENTS and text.count("[") + text.count("{") > DEEPEST_ARGUMENTS:
        return None
    try:
        calls = from_json(text, allow_inf_nan=False)
        names = [call["name"] for call in calls if call.keys() <= PLAIN_KEYS and type(call["arguments"]) is dict]
        return tuple(names) if calls and len(names) == len(calls) and all(map(_is_plain_name, names)) else None
    except (ValueError, TypeError, KeyError, AttributeError):
        return None


def _call(call: Any) -> dict[str, Any]:
    read, fields = read_call(call), call if isinstance(call, dict) else {}
    name, error, turn, step = read.name, read.error, fields.get("turn"), fields.get("step")
    if not isinstance(name, str) or not name.strip():
        raise ValueError(f"has a call without a name. Write it as {EXAMPLE}")
    return {
        "name": cells.name(name),
        "arguments": decoded(read.arguments),
        "result": read.result,
        "error": (error if isinstance(error, str) else encode_calls(error)) if error else None,
        "turn": turn if isinstance(turn, int) else 0,
        "step": step if isinstance(step, int) else None,
    }


def _is_deeper(value: Any, levels: int) -> bool:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else None
    return inner is not None and (levels == 0 or any(_is_deeper(item, levels - 1) for item in inner))


def guard_scores(
    rows: FileRows,
    scenarios: ParsedColumn[str],
    trial_keys: Integers,
    table: pa.Table,
    suite: "Suite",
    redactor: Redactor,
) -> tuple[Integers, pa.Table]:
    """A score for each guard of each trial, and for each the row of its trial."""
    from regate.collector.scoring.exact import run_checks
    from regate.datasets.agents import Attempt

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
        calls = _recorded_calls(cells)
        if calls and not any(call.turn for call in calls):  # as when the file gives none
            calls = in_unknown_turns(calls, scenario)
        return run_checks(Attempt(scenario, [], calls), checks, crash=crash, partial=partial)

    guarded = np.flatnonzero(scenarios.each(guards.__contains__))
    if "tools" in table.column_names:  # of a trial's rows, only one may hold its calls
        recorded = to_numpy(table["tools"].is_valid(), False)[guarded]
        guarded = np.concatenate([guarded[recorded], guarded[~recorded]])
    firsts = guarded[np.unique(trial_keys[guarded], return_index=True)[1]]
    ended_well = np.isin(trial_keys[firsts], trial_keys[to_numpy(table["raw_score"].is_valid(), False)])
    crashed = np.isin(trial_keys[firsts], trial_keys[to_numpy(pc.starts_with(table["status"], "agent_failed"), False)])
    recorded_in = [name for name in ("tool_calls", "tools") if name in rows]
    unredacted = [take_rows(rows.table.select([name]), firsts)[name].to_pylist() for name in recorded_in]
    found = [
        (row, score)
        for row, *facts in zip(firsts.tolist(), crashed.tolist(), ended_well.tolist(), *unredacted, strict=True)
        for score in check(scenarios[row], *facts)
    ]
    origins = np.array([row for row, _ in found], np.int64)
    added = table.select([field.name for field in TRIAL_FIELDS if field.name in table.column_names])
    added = take_rows(added, origins)
    values: dict[str, list[Any]] = {name: [getattr(score, name) for _, score in found] for name in FIELDS}
    values["reason"] = values["summary"] = [text and redactor.text(text) for text in values["summary"]]
    if "outage" in table.column_names:  # a trial that an outage took is run again whole, with its guards
        lost = set(trial_keys[firsts[~ended_well]]) - set(trial_keys[~to_numpy(table["outage"], False)])
        values["outage"] = [score.status == "unscored" and trial_keys[row] in lost for row, score in found]
    for name, of_guards in values.items():
        added = added.append_column(name, column(of_guards, SCORE_SCHEMA.field(name).type))
    return origins, added


def _recorded_calls(cells: Iterable[str | None]) -> list[ToolCall] | None:
    for names, text in filter(None, (read_calls(cell) for cell in cells if cell)):
        return [ToolCall(**call) for call in json.loads(text)] if text else [ToolCall(name=name) for name in names]
    return None
