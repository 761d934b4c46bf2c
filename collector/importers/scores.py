"""Rows of text turned into the warehouse's table of scores, checked, normalised and redacted."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regate.collector.importers import cells, layout
from regate.collector.importers.gaps import gaps_in, lost_scores
from regate.collector.importers.rows import (
    FileRows,
    Integers,
    Mask,
    ParsedColumn,
    as_plain,
    group_keys,
    take_rows,
    to_arrow,
    unencoded,
    with_cells,
)
from regate.collector.importers.scales import Scales, declared_scales, normalise, on_a_scale, read_scores
from regate.collector.importers.secrets import redact, redact_ids
from regate.collector.importers.statuses import (
    AGENT_FAILED,
    SCORED,
    UNSCORED,
    plainly_scored,
    refuse_failed_passes,
    settle,
)
from regate.collector.importers.summary_rows import refuse_summary_rows
from regate.collector.redaction.redactor import Redactor
from regate.datasets.support.arrays import to_numpy
from regate.datasets.support.wording import counted
from regate.datasets.tool_names import GUARDS
from regate.warehouse.records import Scale

if TYPE_CHECKING:
    from regate.datasets.suite import Scenario, Suite

NAMES = pa.list_(pa.string())
UNSAID = {AGENT_FAILED: "The agent failed.", UNSCORED: "The file gives no score."}


@dataclass(frozen=True)
class ImportedScores:
    """A file's scores. `rows`, `runs` and `table` have the same rows in the same order."""

    rows: FileRows
    runs: ParsedColumn[str | None]
    table: pa.Table
    scales: dict[str, Scale]  # of the evaluators whose scores depend on one

    def with_added(self, origins: Integers, added: pa.Table) -> "ImportedScores":
        """Each added score belongs with the file's row in `origins`."""
        kept = np.concatenate([np.arange(len(self.rows)), origins])
        table = pa.concat_tables([unencoded(self.table), added], promote_options="default")
        return ImportedScores(self.rows.take(kept), self.runs.take(kept), table, self.scales)


def read_table(rows: FileRows, scales: Scales, suite: "Suite | None", redactor: Redactor) -> ImportedScores:
    rows, scenarios, evaluators = layout.spread_failures(*layout.without_blank_rows(rows))
    raw, spelling = read_scores(rows)
    refuse_summary_rows(rows, scenarios, evaluators.codes, raw)
    errors = rows.parsed("error", cells.error)
    plain, doubtful = plainly_scored(rows)
    used = declared_scales(rows, evaluators.values, scales, suite)
    outcomes = settle(rows, normalise(rows, (raw, spelling), (plain, doubtful), (scenarios, evaluators), used, suite))
    statuses, scores = outcomes.statuses, outcomes.scores
    raw = np.where(statuses == SCORED, raw, np.nan)
    used = {redactor.name(name): used[name] for name in on_a_scale(raw, spelling, evaluators)}
    runs = rows.parsed("run_id", cells.name)
    of_scenario = group_keys(runs.codes, scenarios.codes)
    trials = layout.number_trials(rows, group_keys(of_scenario, evaluators.codes))
    gaps = gaps_in(runs.codes, of_scenario, trials) if "trial" in rows else {}
    known = {name: s for s in (suite.scenarios if suite else ()) for name in (s.id, *s.aliases)}
    severities = _severities(rows, of_scenario, scenarios, known)
    vetoing = severities.each("critical".__eq__) & _may_veto(scenarios, evaluators, known, suite)
    columns = {
        "scenario_id": redact_ids(scenarios, redactor).labels(),
        "trial": to_arrow(trials),
        "evaluator": redact_ids(evaluators, redactor).labels(),
        "status": ParsedColumn(list(cells.STATUSES), statuses).labels(),
        "cause": ParsedColumn([None, "crash", None, None], statuses).arrow(pa.string())
        if AGENT_FAILED in statuses
        else None,
        "outage": to_arrow(outcomes.outages),
        "severity": severities.labels(),
        "tags": _tags(rows, scenarios, known, redactor),
        **_texts(rows, errors, statuses),
        **_tools(rows, redactor),
        **_measures(rows, redactor),
    }
    columns = {name: values for name, values in columns.items() if values is not None}
    trial_keys = group_keys(of_scenario, trials)
    refuse_failed_passes(rows, scores, trial_keys)
    table = pa.table(columns | redact(columns, trial_keys, redactor))
    if "repeat" in rows:
        kept, scores, raw, repeats = layout.fold_repeats(group_keys(trial_keys, evaluators.codes), scores, raw)
        rows.notices.append(f"{len(rows):,} rows are a judge's repeats of {len(kept):,} scores; the median counts.")
        table = take_rows(table, kept).append_column("repeats", repeats)
        rows, runs, vetoing = rows.take(kept), runs.take(kept), vetoing[kept]
        scenarios, trial_keys, of_scenario = scenarios.take(kept), trial_keys[kept], of_scenario[kept]
    for name, values in {"score": scores, "raw_score": raw, "veto": vetoing & (scores < 1)}.items():
        table = table.append_column(name, to_arrow(values))
    found = ImportedScores(rows, runs, table, used)
    if suite and any(scenario.expects(guard) for scenario in suite.scenarios for guard in GUARDS):
        from regate.collector.importers.calls import guard_scores

        found = replace(found, table=unencoded(table))
        guarded, added = guard_scores(rows, scenarios, trial_keys, found.table, suite, redactor)
        found = found.with_added(guarded, added)
        of_scenario = np.concatenate([of_scenario, of_scenario[guarded]])
    if not gaps:
        return found
    missing = counted(sum(map(len, gaps.values())), "trial")
    rows.notices.append(f"The trials' numbers skip {missing}, whose scores count as lost.")
    return found.with_added(*lost_scores(gaps, of_scenario, unencoded(found.table)))


def _severities(
    rows: FileRows, keys: Integers, scenarios: ParsedColumn[str], known: dict[str, "Scenario"]
) -> ParsedColumn[str]:
    """Severity is the scenario's, so the highest that any of its rows or the suite gives it holds."""
    ranks = {severity: np.int32(rank) for rank, severity in enumerate(cells.SEVERITIES)}
    none = np.int32(-1)
    given = scenarios.each(lambda name: ranks[known[name].severity] if name in known else none)
    if "severity" in rows:
        given = np.maximum(
            given, rows.parsed("severity", cells.severity).each(lambda cell: ranks.get(cell or "", none))
        )
        for rank in ranks.values():
            given[np.isin(keys, keys[given == rank]) & (given < rank)] = rank
    return ParsedColumn(list(cells.SEVERITIES), np.where(given == none, ranks["normal"], given))


def _may_veto(
    scenarios: ParsedColumn[str], evaluators: ParsedColumn[str], known: dict[str, "Scenario"], suite: "Suite | None"
) -> Mask:
    """Every evaluator may, except a judge of the suite in a scenario that does not name it as critical."""
    may = np.ones(len(scenarios.codes), bool)
    for judge in (e.name for e in (suite.evaluators if suite else ()) if e.judge and e.name in evaluators.values):
        exempt = {name for name, scenario in known.items() if judge not in scenario.critical_judges}
        may &= ~(evaluators.each(judge.__eq__) & scenarios.each(exempt.__contains__))
    return may


def _tags(rows: FileRows, scenarios: ParsedColumn[str], known: dict[str, "Scenario"], redactor: Redactor) -> pa.Array:
    if "tags" in rows:
        return _names(rows.parsed("tags", cells.names).map(lambda tags: tags or ()), redactor)
    return scenarios.map(lambda name: known[name].tags if name in known else ()).arrow(NAMES)


def _names(lists: ParsedColumn[tuple[str, ...] | None], redactor: Redactor) -> pa.Array:
    return lists.map(lambda names: names and tuple(map(redactor.name, names))).arrow(NAMES)


def _texts(rows: FileRows, errors: ParsedColumn[str | None], statuses: Integers) -> dict[str, pa.Array]:
    texts = {name: rows.table[name] for name in ("prompt", "response", "reason") if name in rows}
    failed = (statuses == AGENT_FAILED) | (statuses == UNSCORED)
    if not (any(errors.values) or failed.any()):
        return texts
    kept = np.where(statuses == SCORED, np.int32(len(errors.values)), errors.codes)
    texts["error"] = ParsedColumn([*errors.values, None], kept).arrow(pa.string())
    reasons = texts["reason"] if "reason" in texts else pa.nulls(len(rows), pa.string())
    told = errors.each(bool) | (failed & to_numpy(reasons.is_null(), False))
    said = (errors[row] or UNSAID[statuses[row]] for row in np.flatnonzero(told).tolist())
    return texts | {"reason": with_cells(reasons, told, said)}


def _tools(rows: FileRows, redactor: Redactor) -> dict[str, pa.Array]:
    """Either column may hold names or whole calls. Where a row has both, tool_calls holds."""
    tools, calls = [], []
    for name in (name for name in ("tool_calls", "tools") if name in rows):
        read = [_calls_in(piece, name, redactor) for piece in rows.pieces(name) if len(piece)]
        tools.append(pa.chunked_array([names for names, _ in read]))
        calls.append(pa.chunked_array([whole for _, whole in read]))
    return {"tools": _first_present(tools), "tool_calls": _first_present(calls)} if tools else {}


def _calls_in(rows: FileRows, name: str, redactor: Redactor) -> tuple[pa.Array, pa.Array]:
    """The names and the whole calls. Text that needs no rewriting stays where it is in memory."""
    from regate.collector.importers.calls import read_calls

    rewritten: dict[str, str | None] = {}

    def read(text: str) -> tuple[str, ...] | None:
        names, whole = read_calls(text) or (None, None)
        if whole is not text:
            rewritten[text] = whole
        return names

    names = _names(rows.parsed(name, read), redactor)
    if not rewritten:
        return names, rows.table[name].chunk(0)
    return names, rows.parsed(name, lambda text: rewritten.get(text, text)).arrow(pa.string()).cast(
        rows.table[name].type
    )


def _first_present(columns: list[pa.Array]) -> pa.Array:
    has_gaps = len(columns) > 1 and columns[0].null_count and columns[1].null_count < len(columns[1])
    return pc.coalesce(*map(as_plain, columns)) if has_gaps else columns[0]


def _measures(rows: FileRows, redactor: Redactor) -> dict[str, pa.Array]:
    names = ("latency_ms", "input_tokens", "output_tokens", "cost_usd", "judge_tokens", "judge_cost_usd")
    measures = {name: to_arrow(rows.amounts(name, whole=name.endswith("_tokens"))) for name in names if name in rows}
    if "judge" in rows:
        measures["judge"] = rows.parsed("judge", lambda text: cells.name(redactor.name(text))).arrow(pa.string())
    return measures
