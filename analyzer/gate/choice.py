"""Which run `analyzer gate` means when none is named: the one that tested what is checked out."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice
from typing import TYPE_CHECKING

from regate.analyzer.history.series import matching_series
from regate.collector.ci.git import checkout_digest, describe_code, is_main
from regate.collector.ci.systems import in_ci
from regate.collector.config import Config
from regate.collector.uses import as_they_are_now, changed_between, with_hooks
from regate.collector.uses.neighbours import refuse_a_neighbours
from regate.datasets.evaluators import EXACT_CHECKS
from regate.datasets.support.errors import RegateError
from regate.datasets.support.wording import listed
from regate.warehouse.records import Code, RunInfo, RunRef, Series
from regate.warehouse.store import StoredRun, Warehouse

if TYPE_CHECKING:
    from regate.datasets.suite import Suite

RECENT = 20  # of main's runs and of those already gated, only this many are looked at
LONGEST_JOB = timedelta(hours=6)  # runs stored further apart than this do not come from parallel jobs
MOST_LISTED = 8


@dataclass(frozen=True)
class Checkout:
    code: Code
    digest: str | None
    on_main: bool  # or on no branch at all, as in many CI systems

    def may_hold(self, commit: str | None) -> bool:
        own = filter(None, (self.code.commit, self.code.head_commit))
        return commit is None or self.digest is None or any(each.startswith(commit) for each in own)

    def was_tested_by(self, run: RunInfo) -> bool:
        if run.role == "baseline" and run.code.commit is None and (self.code.dirty or not self.on_main):
            return False
        if self.digest is None or run.checkout == self.digest:
            return True
        return run.code.commit is not None and not (run.code.dirty or self.code.dirty)


def run_to_gate(
    warehouse: Warehouse, config: Config, name: str | None, variant: str | None, suite: "Suite | None" = None
) -> RunRef:
    """It refuses where no run tested this checkout, and where it cannot tell which of several is meant."""
    code = describe_code(ignore=[warehouse.location])
    on_main = code.pull_request is None and (code.branch is None or is_main(code.branch, config.main_branch))
    checkout = Checkout(code, checkout_digest([warehouse.location]), on_main)
    shared = in_ci() or warehouse.location.startswith("s3://")
    runs, gated = _changes(warehouse, matching_series(warehouse, name, variant, "candidate"), checkout, shared=shared)
    waiting = any(run.info.run_id not in gated for run in _recent(runs))
    if not runs or (on_main and not waiting):  # main's run never takes a change's place
        choices = list({run.ref.series for run in runs}) if shared else []
        choices = choices or matching_series(warehouse, name, variant, "baseline")
        mains = _of_main(warehouse, choices, checkout, shared=shared)
        runs += mains
        if len(series := {run.ref.series for run in _recent(mains)}) > 1:
            gated |= {verdict.run_id for each in series for verdict in warehouse.verdicts(each)}
    if not runs:
        raise RegateError(_none_found(warehouse, matching_series(warehouse, name, variant), checkout))
    run = _meant(_recent(runs), gated, shared=shared)
    refuse_a_neighbours(run, config)
    if changed := _changed_since(run, config, suite, warehouse.location):
        raise RegateError(
            f"Run {run.info.run_id} did not test what is here now: {listed(changed)} changed since. "
            "Add --collect, or name a run with --run."
        )
    return run.ref


def _changes(
    warehouse: Warehouse, choices: list[Series], checkout: Checkout, *, shared: bool
) -> tuple[list[StoredRun], set[str]]:
    """The candidate runs of this checkout, and the ids of those that have a verdict."""
    refs = {ref for series in choices for ref in warehouse.runs_of_code(series, checkout.code)}
    gated: set[str] = set()
    # Where many jobs store runs, the index of code spares a search through them all.
    for series in [] if shared and len({ref.series for ref in refs}) == 1 else choices:
        with_verdict = list(dict.fromkeys(verdict.run_id for verdict in warehouse.verdicts(series)))
        gated.update(with_verdict)
        long_done = set(with_verdict[RECENT:])
        refs.update(
            ref
            for ref in warehouse.runs(series, "candidate")
            if checkout.may_hold(ref.commit) and (ref.run_id not in long_done or (ref.commit and checkout.digest))
        )
    return [run for run in warehouse.read_runs(refs, []) if checkout.was_tested_by(run.info)], gated


def _of_main(warehouse: Warehouse, choices: list[Series], checkout: Checkout, *, shared: bool) -> list[StoredRun]:
    def newest(series: Series) -> Iterator[RunRef]:
        refs = (ref for ref in warehouse.runs(series, "baseline") if checkout.may_hold(ref.commit))
        return islice(refs, 1 if shared else RECENT)

    runs = warehouse.read_runs([ref for series in choices for ref in newest(series)], [])
    return [run for run in runs if checkout.was_tested_by(run.info)]


def _recent(runs: list[StoredRun]) -> list[StoredRun]:
    """The one stored last comes first, whatever times its file gave."""
    runs = sorted(runs, key=lambda run: (_stored_at(run.info), run.info.started_at), reverse=True)
    return [run for run in runs if _stored_at(runs[0].info) - _stored_at(run.info) < LONGEST_JOB]


def _meant(runs: list[StoredRun], gated: set[str], *, shared: bool) -> StoredRun:
    """The run stored last, unless another job's run may be the one that waits for this gate."""
    last = runs[0].info
    asked_again = shared and last.run_id in gated
    rivals = {
        _job(run.info, shared): run
        for run in reversed(runs)
        if (asked_again or run.info.run_id not in gated)
        and run.info.role == last.role
        and _job(run.info, shared) != _job(last, shared)
        and not (last.imported_at and run.info.imported_at == last.imported_at)  # one file's history
    }
    if rivals:
        lines = [_described(run.info) for run in [runs[0], *rivals.values()][:MOST_LISTED]]
        raise RegateError("\n  ".join(["Several runs could be meant. Name yours with --run ID:", *lines]))
    return runs[0]


def _job(run: RunInfo, shared: bool) -> object:
    """Runs of one commit are judged together. Without one, only a person's own runs of a branch replace each other."""
    if run.code.commit or run.role == "baseline":
        return run.series, None if run.role == "baseline" else run.code.tree or run.code.commit
    return run.series, run.code.branch, shared and run.run_id


def _stored_at(run: RunInfo) -> datetime:
    return run.imported_at or run.finished_at or run.started_at


def _changed_since(run: StoredRun, config: Config, suite: "Suite | None", warehouse: str) -> list[str]:
    """What git does not track may have changed too. Variables are left out, since only the agent's step has them."""
    if run.outline is None or run.info.source != "collector" or not run.info.complete:
        return []
    files = {key: mark for key, mark in (run.outline.agent_uses or {}).items() if key.startswith(("file:", "folder:"))}
    changed = [key.partition(":")[2] for key in changed_between(files, as_they_are_now(files, config, warehouse))]
    if suite is None:
        return changed
    suite = suite.with_judge(run.outline.judge)  # which also plays the simulated users
    then = {each.id: (each.severity, _of_checks(each.evaluators, suite)) for each in run.outline.scenarios}
    now = {
        each.id: (each.severity, _of_checks(with_hooks(suite.fingerprints(each), run.outline.hooks), suite))
        for each in suite.scenarios
    }
    return changed + ["the suite"] * (then != now)


def _of_checks(fingerprints: dict[str, str], suite: "Suite") -> dict[str, str]:
    checks = set(EXACT_CHECKS) - {evaluator.name for evaluator in suite.evaluators}
    return {name: mark for name, mark in fingerprints.items() if name in checks}


def _described(run: RunInfo) -> str:
    branch = f" on {run.code.branch}" if run.code.branch else ""
    return f"{run.run_id}: {run.series}{branch}, stored {_stored_at(run):%Y-%m-%d %H:%M} UTC"


def _none_found(warehouse: Warehouse, choices: list[Series], checkout: Checkout) -> str:
    latest = max(filter(None, map(warehouse.latest_run, choices)), key=lambda ref: ref.started_at, default=None)
    if latest is None:
        return (
            f"There is no run to gate in {warehouse.location}. Make one with `collector run` or `collector import`, "
            "add --collect, or see an example with `analyzer demo`."
        )
    code = checkout.code
    tested = f"commit {code.commit[:7]}" if code.commit else "this change"
    edits = " with the uncommitted changes that are here" if code.dirty else ""
    return (
        f"No run in {warehouse.location} tested {tested}{edits}. "
        f"Add --collect, or name a run with --run; the latest is {latest.run_id}."
    )
