"""`collector import` as a function."""

import shlex
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from regate.collector.ci.git import checkout_digest
from regate.collector.config import Config, load_config
from regate.collector.importers import cells
from regate.collector.importers.cells import STATUSES
from regate.collector.importers.columns import Columns
from regate.collector.importers.formats import read_file
from regate.collector.importers.rows import FileRows
from regate.collector.importers.runs import OWN_ID, Naming, split_runs
from regate.collector.importers.scales import Scales, without_unbounded
from regate.collector.importers.scores import read_table
from regate.collector.importers.source import Source, open_source
from regate.collector.importers.suites import find_suite, outline_of, with_suites_ids
from regate.collector.money.totals import totals_of
from regate.collector.redaction.redactor import Redactor
from regate.datasets.support.arrays import constant
from regate.datasets.support.errors import RegateError
from regate.datasets.support.wording import counted, listed
from regate.warehouse.records import DEFAULT_SUITE, DEFAULT_VARIANT, Outline, RunInfo, Series
from regate.warehouse.scales import rescaled_since
from regate.warehouse.storage.errors import ConflictError
from regate.warehouse.store import Warehouse

if TYPE_CHECKING:
    from regate.collector.importers.judged_rows import RowJudge
    from regate.datasets.suite import Suite

MOST_LISTED = 10
STAND_IN = "(not yet scored)"


@dataclass(frozen=True)
class ImportOptions:
    branch: str | None = None
    run_id: str | None = None
    commit: str | None = None
    suite: str | None = None  # a name, or the suite's file
    variant: str | None = None
    scenario: str | None = None  # for traces: the scenario that every session is a trial of
    judge: str | None = None  # PROVIDER:MODEL
    scales: Scales = field(default_factory=Scales)
    columns: Columns = field(default_factory=Columns)


@dataclass(frozen=True)
class ImportedRun:
    info: RunInfo
    scores: pa.Table
    outline: Outline | None
    was_stored: bool = False  # before this import


@dataclass(frozen=True)
class Imported:
    runs: list[ImportedRun]
    notices: list[str]


def import_file(
    file: str | Path, warehouse: Warehouse, options: ImportOptions, config: Config | None = None
) -> Imported:
    """Store every run of the file, or none."""
    config = config or load_config()
    redactor = Redactor(config.secret_variables(), config.sensitive_arguments)
    try:
        with open_source(file) as source:
            found = _read(source, warehouse, options, config, redactor)
        runs = [replace(run, info=run.info.model_copy(update=totals_of(run.scores))) for run in found.runs]
        runs = [replace(run, info=redactor.run(run.info, run.outline)) for run in runs]
    except RegateError as error:
        raise RegateError(redactor.text(str(error))) from None
    except (MemoryError, OverflowError, pa.ArrowCapacityError):
        raise RegateError(f"{file} holds more text than can be imported at once. Split it.") from None
    pa.default_memory_pool().release_unused()  # the file's cells, to make room for the writer
    return Imported(_store(warehouse, runs), [redactor.text(notice) for notice in found.notices])


def _read(source: Source, warehouse: Warehouse, options: ImportOptions, config: Config, redactor: Redactor) -> Imported:
    name, suite, folder = find_suite(options.suite, config)
    redactor.add_sensitive(suite.sensitive_arguments if suite else ())
    series = Series(suite=name or DEFAULT_SUITE, variant=options.variant or config.variant or DEFAULT_VARIANT)
    branch = options.branch and cells.branch(options.branch)
    naming = Naming(series, options.run_id, branch, options.commit, config.main_branch, lambda: source.digest)
    judging = _with_judges(suite, options, config)
    content = read_file(source, replace(options.columns, to_judge=judging is not None))
    if isinstance(content, FileRows):
        has_scores = "score" in content
        found = _from_rows(content if has_scores else _with_stand_in(content), naming, options, suite, redactor)
        _refuse_other_scale(found.runs, warehouse, options.scales, suite)
        if judging and folder and "response" in content:
            from regate.collector.importers.judged_rows import RowJudge

            judge = RowJudge(judging, config, folder, redactor, None if has_scores else STAND_IN)
            return replace(found, runs=[_judged(run, judge, warehouse) for run in found.runs])
        if options.judge:
            raise RegateError(f"{source.name} has no column response, so there is nothing for --judge to judge.")
        return found
    if not (suite and folder):
        raise RegateError(
            f"{source.name} holds traces, which are scored against a suite. Give its file with --suite, or "
            f"make a scenario with `collector scenario`. If it holds scores, name them with --column."
            f"{content.listing(content.sessions)}"
        )
    from regate.collector.importers.trace_scoring import score_traces

    table, outline, notices = score_traces(content, judging or suite, options.scenario, config, [folder], redactor)
    info = naming.info(content.source, datetime.now(UTC), None, None, None)
    return Imported([ImportedRun(info, table, outline)], notices)


def _with_judges(suite: "Suite | None", options: ImportOptions, config: Config) -> "Suite | None":
    """The suite with its model judges, if it has any."""
    if suite:
        suite = suite.with_evaluators(each for each in config.evaluators if each.asks_a_model)
        suite = suite.with_judge(options.judge or config.judge)
        if any(each.model for each in suite.evaluators):
            return suite
    if options.judge:
        raise RegateError("--judge needs a suite with assertions or a model judge. Give its file with --suite.")
    return None


def _with_stand_in(rows: FileRows) -> FileRows:
    """Rows without scores are read like any others, and keep what their `error` and `status` say of each trial."""
    table = rows.table.drop_columns([name for name in ("evaluator", "reason", "judge") if name in rows])
    errors = rows.parsed("error", cells.error)
    if "status" not in rows:
        table = table.append_column("status", errors.map(lambda error: "error" if error else "").arrow(pa.string()))
    scores = errors.map(lambda error: "" if error else "1").arrow(pa.string())
    table = table.append_column("score", scores).append_column("evaluator", constant(STAND_IN, pa.string(), len(rows)))
    return replace(rows, table=table)


def _judged(run: ImportedRun, judge: "RowJudge", warehouse: Warehouse) -> ImportedRun:
    earlier = warehouse.stored_run(run.info.run_id)
    table, outline = judge.judged(run.scores, run.outline, warehouse.read_trials(earlier) if earlier else [])
    scales = {name: scale for name, scale in (run.info.scales or {}).items() if name != STAND_IN}
    return ImportedRun(run.info.model_copy(update={"scales": scales}), table, outline)


def _from_rows(
    rows: FileRows, naming: Naming, options: ImportOptions, suite: "Suite | None", redactor: Redactor
) -> Imported:
    if options.scenario:
        raise RegateError(f"--scenario is for traces, and {rows.file} holds results.")
    rows = with_suites_ids(without_unbounded(rows, options.scales, suite), suite)
    scores = read_table(rows, options.scales, suite, redactor)
    runs = [
        ImportedRun(
            info.model_copy(update={"scales": scores.scales}), table, outline_of(table, suite) if suite else None
        )
        for info, table in split_runs(scores, naming)
    ]
    if suite and not any(run.outline for run in runs):
        rows.notices.append(f"No scenario of the file is in the suite {suite.name!r}. Name another with --suite.")
    return Imported(runs, rows.notices)


def _refuse_other_scale(runs: list[ImportedRun], warehouse: Warehouse, scales: Scales, suite: "Suite | None") -> None:
    """Only a run of main may change a range or a direction, and only by declaring the new one."""
    run, on_main = runs[-1], any(run.info.role == "baseline" for run in runs)
    in_suite = {name for each in (suite.evaluators if suite else ()) for name in (each.name, each.agentcore)}
    for main in warehouse.read_runs(islice(warehouse.runs(run.info.series, "baseline"), 1), []):
        for name, difference in rescaled_since(warehouse, main, run.info, run.scores).items():
            if not (on_main and (scales.declares(name) or name in in_suite)):
                raise RegateError(
                    f"{difference} Give the same --range and --lower-is-better as on main. To change the scale, "
                    f"import a run of main and declare the new one, as in --range '{name}=0:1', "
                    "or give the evaluator a new name."
                )


def _store(warehouse: Warehouse, found: list[ImportedRun]) -> list[ImportedRun]:
    runs = [replace(run, was_stored=warehouse.has_run(run.info.run_id)) for run in found]
    if runs[0].was_stored and runs[0].info.run_id.startswith(OWN_ID):
        # The same results for the same code, though perhaps by way of another branch or commit.
        (stored,) = warehouse.read_runs([warehouse.find_run(runs[0].info.run_id)], [])
        runs[0] = replace(runs[0], info=stored.info)
    occasion = {"imported_at": datetime.now(UTC), "checkout": checkout_digest([warehouse.location])}
    try:
        warehouse.store_runs([(run.info.model_copy(update=occasion), run.scores, run.outline) for run in runs])
    except ConflictError:
        if not (run_id := runs[0].info.run_id).startswith(OWN_ID):
            raise
        raise ConflictError(
            f"This file is already stored for this commit, as the run {run_id}, though it was scored differently then. "
            "It can count only once: to replace that run, remove it with `warehouse delete` first."
        ) from None
    return runs


def summary(runs: list[ImportedRun]) -> Iterator[str]:
    if len(runs) > MOST_LISTED:
        yield f"{len(runs):,} runs, of which the last {MOST_LISTED} are:"
    for run in runs[-MOST_LISTED:]:
        yield _line(run)


def advice(runs: list[ImportedRun], gate_options: list[str]) -> Iterator[str]:
    last = max(runs, key=lambda run: run.info.started_at)
    if absent := [scenario.id for scenario in (last.outline.scenarios if last.outline else ()) if not scenario.trials]:
        yield f"In the suite but not in the file: {listed(absent, MOST_LISTED)}."
    if not last.info.complete:
        yield "The file says that its run did not finish, so it is stored as incomplete."
    if last.was_stored and len(runs) == 1:
        yield "It counts once. If these are new trials with the very same results, give them a new --run-id."
    if last.info.code.branch is None:
        yield "No branch was given, so this is a candidate. For the baseline, import with --branch main."
    if last.info.role == "candidate":
        yield f"Next: {shlex.join(['analyzer', 'gate', '--run', last.info.run_id, *gate_options])}"


def _line(run: ImportedRun) -> str:
    info, scores = run.info, run.scores
    statuses = Counter({each["values"]: each["counts"] for each in pc.value_counts(scores["status"]).to_pylist()})
    states = ", ".join(f"{statuses[status]:,} {status.replace('_', ' ')}" for status in STATUSES if statuses[status])
    counts = ", ".join(
        counted(len(pc.unique(scores[name])), name.removesuffix("_id")) for name in ("scenario_id", "evaluator")
    )
    code = "".join(
        f" {word} {value}" for word, value in (("on", info.code.branch), ("at", (info.code.commit or "")[:12])) if value
    )
    return (
        f"{'Already stored:' if run.was_stored else 'Stored'} {info.role} run {info.run_id} of {info.series}{code}, "
        f"from {info.source}: {counts}, {counted(scores.num_rows, 'score')} ({states})."
    )
