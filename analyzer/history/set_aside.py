"""Runs that were stored as main's, but whose scores are not those of main's agent. They must not lower its bar."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import takewhile

from regate.analyzer.rules.approvals import latest_reviews, standing
from regate.collector.ci.git import git_output, resolve
from regate.collector.uses import changed_between
from regate.warehouse.decisions.records import VerdictRef
from regate.warehouse.records import RunInfo
from regate.warehouse.store import StoredRun, Warehouse

OUTAGE = "a maintainer put it down to an infrastructure fault"
EXPERIMENT = "it tried a commit with another agent or variable than before, and the gate stopped that"
STRAYED = "its commit was taken off main"
UNPUSHED = "the gate stopped its commit, which was never pushed to main"


def set_aside(warehouse: Warehouse, tested: RunInfo, runs: Sequence[Sequence[StoredRun]]) -> dict[str, str]:
    """Why, by run id. `runs` are newest first, each with its shards."""
    if not runs:
        return {}
    decided = _Decided(warehouse, [run.info for shards in runs for run in shards])
    reasons = dict(_experiments(runs, decided)) | dict(_off_main(tested, runs, decided))
    reasons |= dict.fromkeys(decided.outages(), OUTAGE)
    return {
        run.info.run_id: why
        for shards in runs
        for why in filter(None, (reasons.get(shard.info.run_id) for shard in shards))
        for run in shards
    }


class _Decided:
    """What the gate and the maintainers said of some runs. Verdicts are listed only when there is a question."""

    def __init__(self, warehouse: Warehouse, runs: list[RunInfo]) -> None:
        self._warehouse, self._series = warehouse, runs[0].series
        self._since = min(run.imported_at or run.started_at for run in runs)

    @cached_property
    def _verdicts(self) -> list[VerdictRef]:
        return list(takewhile(lambda ref: ref.created_at >= self._since, self._warehouse.verdicts(self._series)))

    def outages(self) -> set[str]:
        reviews = latest_reviews(self._warehouse.reviews_since(self._series, self._since, "infrastructure"))
        marked = {name for name, review in reviews.items() if review.label == "infrastructure"}
        refs = [ref for ref in self._verdicts if ref.verdict_id in marked] if marked else []
        return {run_id for verdict in self._warehouse.read_verdicts(refs) for run_id in verdict.candidate_runs}

    def is_stopped(self, shards: Sequence[StoredRun]) -> bool:
        run_ids = {run.info.run_id for run in shards}
        stops = [ref for ref in self._verdicts if ref.run_id in run_ids and ref.outcome in ("fail", "review")]
        return any(
            not standing(self._warehouse.reviews_of(self._series, verdict.code, verdict.run_id))
            for verdict in self._warehouse.read_verdicts(stops[:1])
        )


def _experiments(runs: Sequence[Sequence[StoredRun]], decided: _Decided) -> Iterator[tuple[str, str]]:
    """Someone tries a cheaper model on a checkout of main, and then makes it the default on a branch."""
    usual: dict[str | None, StoredRun] = {}
    for shards in reversed(runs):
        run = shards[0]
        if (before := usual.get(run.info.code.commit)) and run.info.code.commit:
            changed = changed_between(before.agent_uses, run.agent_uses)
            if any(key.partition(":")[0] in ("entry", "variable") for key in changed) and decided.is_stopped(shards):
                yield run.info.run_id, EXPERIMENT
                continue
        usual[run.info.code.commit] = run


def _off_main(tested: RunInfo, runs: Sequence[Sequence[StoredRun]], decided: _Decided) -> Iterator[tuple[str, str]]:
    """Someone commits to main by mistake, runs the suite, and moves the commit to a branch.

    A clone's idea of main may be out of date, so that it lacks a commit is not enough.
    """
    commit, branch = tested.code.commit, runs[0][0].info.code.branch
    if not (branch and (commit := commit and resolve(f"{commit}^{{commit}}"))):
        return
    local = f"refs/heads/{branch}"
    mains = (git_output("for-each-ref", "--format=%(refname)", local, f"refs/remotes/*/{branch}") or "").split()
    shared = [ref for ref in mains if ref != local] or mains
    unshared = _commits(commit, *(f"^{ref}" for ref in shared)) if shared else []
    for shards in runs:
        own = shards[0].info.code.commit
        if not (own and (full := next((each for each in unshared if each.startswith(own)), None))):
            continue
        if (
            local in mains
            and _commits("--max-count=1", full, f"^{local}")
            and full in _commits("--walk-reflogs", local)
        ):
            yield shards[0].info.run_id, STRAYED
        elif decided.is_stopped(shards):
            yield shards[0].info.run_id, UNPUSHED


def _commits(*arguments: str) -> list[str]:
    return (git_output("rev-list", *arguments, "--") or "").split()
