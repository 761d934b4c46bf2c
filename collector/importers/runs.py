"""The runs in a file: the id, time, code and role of each."""

import hashlib
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from regate.collector.ci import git
from regate.collector.ci.systems import code_from_ci
from regate.collector.importers import cells
from regate.collector.importers.rows import FileRows, ParsedColumn, group_keys, some_rows, take_rows
from regate.collector.importers.scores import ImportedScores
from regate.datasets.support.errors import RegateError
from regate.warehouse.records import Code, Role, RunInfo, Series
from regate.warehouse.runs.tables import new_id

MOST_RUNS = 50_000
SHORT_HASH = re.compile(r"[0-9a-fA-F]{7,39}")
OWN_ID = "import-"
TICK = timedelta(microseconds=1)


@dataclass(frozen=True)
class Naming:
    """What the user and the CI job say of the file's runs."""

    series: Series
    run_id: str | None
    branch: str | None
    commit: str | None
    main_branch: str | None
    digest: Callable[[], str]  # of the file's content

    @cached_property
    def job(self) -> Code | None:
        return code_from_ci()

    def info(
        self, source: str, started_at: datetime, run_id: str | None, branch: str | None, commit: str | None
    ) -> RunInfo:
        code = self._code(self.branch or branch, self.commit or commit)
        role = git.role_of(code, self.main_branch)
        return RunInfo(
            run_id=self.run_id or run_id or self._own_id(code, role),
            series=self.series,
            role=role,
            started_at=started_at,
            code=code,
            source=source,
        )

    def _own_id(self, code: Code, role: Role) -> str:
        """Runs of one tree or commit are pooled, so there the same file must be the same run."""
        if code.commit is None:
            return new_id()
        tested = code.tree if code.tree and role == "candidate" else code.commit
        identity = f"{self.digest()}{self.series.model_dump_json()}{role}{tested}"
        return f"{OWN_ID}{hashlib.sha256(identity.encode()).hexdigest()[:16]}"

    def _code(self, branch: str | None, commit: str | None) -> Code:
        """The commit comes from the user, the file or the CI job, and never from the working directory."""
        job = self.job or Code()
        if commit and (commit == self.commit or SHORT_HASH.fullmatch(commit)):
            commit = git.resolve(f"{commit}^{{commit}}") or commit
        other_side = branch and git.is_main(branch, self.main_branch) != git.is_main(job.branch, self.main_branch)
        if other_side or commit not in (None, job.commit, job.head_commit):
            job = Code()  # the job is importing results that are not its own
        commit = commit or job.commit
        head = job.head_commit or commit
        # Only candidates are pooled by their tree, and asking git about years of main's history would be slow.
        is_history = git.is_main(branch, self.main_branch) and commit != job.commit and not self.commit
        tree = git.tree_of(commit) if commit and not is_history else None
        return Code(
            branch=branch or job.branch,
            commit=commit,
            tree=tree,
            head_commit=head,
            head_tree=tree if head == commit else job.head_tree or (head and git.tree_of(head)),
            pull_request=job.pull_request,
        )


def split_runs(scores: ImportedScores, naming: Naming) -> Iterator[tuple[RunInfo, pa.Table]]:
    """In the order in which the file first names them."""
    rows, runs = scores.rows, scores.runs
    several = len(runs.values) > 1
    _check_runs(rows, runs, naming)
    branches, commits = (_of_each_run(rows, runs, name, getattr(naming, name)) for name in ("branch", "commit"))
    table = take_rows(scores.table, np.argsort(runs.codes, kind="stable")) if several else scores.table
    sizes = np.bincount(runs.codes).tolist() if several else [len(rows)]
    start = 0
    for run, (run_id, started_at) in enumerate(zip(runs.values, _start_times(rows, runs), strict=True)):
        info = naming.info(rows.source, started_at, run_id, branches[run], commits[run])
        own = some_rows(table, start, sizes[run]) if several else table
        yield info.model_copy(update={"complete": rows.complete}), own
        start += sizes[run]


def _check_runs(rows: FileRows, runs: ParsedColumn[str | None], naming: Naming) -> None:
    count = len(runs.values)
    if count > 1 and None in runs.values:
        raise rows.refuse(int(runs.each(lambda name: name is None).argmax()), "the row has no run_id, while others do")
    if count > 1 and naming.run_id:
        raise RegateError(f"{rows.file} holds {count} runs, each with its own run_id. Leave out --run-id.")
    if count > MOST_RUNS:
        raise RegateError(f"{rows.file} has {count:,} run ids, over the limit of {MOST_RUNS:,}. Is each row a run?")


def _pairs(runs: ParsedColumn[str | None], cells_of_rows: ParsedColumn[Any]) -> list[int]:
    """The first row for each run and each value that it has in a column."""
    if cells_of_rows.values == [None]:
        return []
    firsts = np.sort(np.unique(group_keys(runs.codes, cells_of_rows.codes), return_index=True)[1])
    return [row for row in firsts.tolist() if cells_of_rows[row] is not None]


def _of_each_run(rows: FileRows, runs: ParsedColumn[str | None], name: str, option: str | None) -> list[str | None]:
    given = rows.parsed(name, lambda text: None if cells.is_nothing(text) else cells.branch(cells.name(text) or ""))
    values: list[str | None] = [None] * len(runs.values)
    for row in _pairs(runs, given):
        if (earlier := values[runs.codes[row]]) is not None:
            raise rows.refuse_cell(row, name, f"differs from {earlier!r} in the same run. Give each run its run_id")
        if len(values) > 1 and option not in (None, given[row]):
            raise rows.refuse_cell(row, name, f"is not the --{name} given, which can only fill empty cells here")
        values[runs.codes[row]] = given[row]
    return values


def _start_times(rows: FileRows, runs: ParsedColumn[str | None]) -> list[datetime]:
    """Each run's earliest time, or now. Runs with equal times keep the file's order."""
    read, now = rows.parsed("started_at", cells.moments), datetime.now(UTC)
    reading = _day_or_month_first(rows, read)
    times: dict[int, datetime] = {}
    for row in _pairs(runs, read):
        run, moment = int(runs.codes[row]), (read[row] or (now, now))[reading]
        times[run] = min(moment, times.get(run, moment))
    if times and len(times) < len(runs.values):
        undated = min(set(range(len(runs.values))) - set(times))
        raise rows.refuse(int(np.argmax(runs.codes == undated)), "the run has no started_at, while other runs have one")
    if max(times.values(), default=now) > now + timedelta(days=1):
        rows.notices.append("started_at lies in the future, so until then later runs will not count as the newest.")
    starts: dict[int, datetime] = {}
    latest = datetime.min.replace(tzinfo=UTC)
    for run in sorted(range(len(runs.values)), key=lambda run: times.get(run, now)):
        latest = starts[run] = max(times.get(run, now), latest + TICK)
    return [starts[run] for run in range(len(runs.values))]


def _day_or_month_first(rows: FileRows, read: ParsedColumn[tuple[datetime, datetime] | None]) -> int:
    """Which of the two readings holds. A date such as 14/03/2026 settles 01/02/2026 for the whole column."""
    ambiguous = read.each(lambda readings: bool(readings and readings[0] != readings[1]))
    if not ambiguous.any():
        return 0
    shown = set(rows.parsed("started_at", cells.date_order).values) - {None}
    if len(shown) != 1:
        problem = "may have the day or the month first. Write it as 2026-03-14"
        raise rows.refuse_cell(int(ambiguous.argmax()), "started_at", problem)
    return 0 if "day first" in shown else 1
