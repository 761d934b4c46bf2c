"""Runs that were stored as main's, but whose scores are not those of main's agent. They must not set its level."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import takewhile

from regate.analyzer.rules.approvals import latest_reviews, standing
from regate.collector.ci.git import git_output, resolve
from regate.collector.uses import changed_between, changed_settings
from regate.warehouse.decisions.records import VerdictRef, VerdictReview
from regate.warehouse.history import History
from regate.warehouse.records import Role, RunInfo, Series
from regate.warehouse.runs.baselines import Described
from regate.warehouse.store import StoredRun, Warehouse
from regate.warehouse.trends.timeline import Timeline

OUTAGE = "a maintainer put it down to an infrastructure fault"
EXPERIMENT = "it tried the same code with another agent or variable than before, and the gate stopped that"
STRAYED = "its commit was taken off main"
UNPUSHED = "the gate stopped its commit, which was never pushed to main"
MOST_SEARCHED = 100  # runs, for experiments. An older one is a brief dip that main has recovered from


def set_aside(
    warehouse: Warehouse, tested: RunInfo, runs: Sequence[Sequence[StoredRun]], reviews: Iterable[VerdictReview]
) -> dict[str, str]:
    """Why, by run id. `runs` are newest first, each with its shards."""
    if not runs:
        return {}
    decided = _Decided(warehouse, [run.info for shards in runs for run in shards])
    reasons = dict(_experiments(runs, decided)) | dict(_off_main(tested, runs, decided))
    return _with_shards(runs, reasons | dict.fromkeys(decided.outages(reviews), OUTAGE))


class MainHistory(History):
    """Without the runs that the gate sets aside in any clone, which are those for which it need not ask git."""

    def __init__(self, warehouse: Warehouse, *, share: bool = True) -> None:
        super().__init__(warehouse, share=share)
        self._kept: dict[Series, tuple[object, dict[str, str], Timeline]] = {}

    def run_timeline(self, series: Series, role: Role) -> Timeline:
        return self._main(series)[1] if role == "baseline" else super().run_timeline(series, role)

    def main_token(self, series: Series) -> str:
        return " ".join([super().main_token(series), *self._main(series)[0]])

    def _main(self, series: Series) -> tuple[dict[str, str], Timeline]:
        stored = super().run_timeline(series, "baseline")
        state = (stored, self.decisions_token(series))
        if series not in self._kept or self._kept[series][0] != state:
            reasons = self._set_aside(stored, self.verdict_reviews(series))
            self._kept[series] = state, reasons, stored.without(reasons)
        return self._kept[series][1:]

    def _set_aside(self, stored: Timeline, reviews: list[VerdictReview]) -> dict[str, str]:
        if not (runs := [[stored.runs[row] for row in point] for point in stored.points]):
            return {}
        decided = _Decided(self.warehouse, [run.info for shards in runs for run in shards])
        # Only the files of a stopped run and of the one before it are worth reading.
        stopped = {place for place, shards in enumerate(runs[:MOST_SEARCHED]) if decided.has_stop(shards)}
        places = sorted(stopped | {place + 1 for place in stopped})
        read = [self.warehouse.read_runs(stored.refs(stored.points[place : place + 1]), []) for place in places]
        reasons = dict(_experiments(list(filter(None, read)), decided))
        return _with_shards(runs, reasons | dict.fromkeys(decided.outages(reviews), OUTAGE))


def _with_shards(runs: Sequence[Sequence[Described]], reasons: Mapping[str, str]) -> dict[str, str]:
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

    def outages(self, reviews: Iterable[VerdictReview]) -> set[str]:
        marked = {name for name, review in latest_reviews(reviews).items() if review.label == "infrastructure"}
        refs = [ref for ref in self._verdicts if ref.verdict_id in marked] if marked else []
        return {run_id for verdict in self._warehouse.read_verdicts(refs) for run_id in verdict.candidate_runs}

    @cached_property
    def _stops(self) -> list[VerdictRef]:
        return [ref for ref in self._verdicts if ref.outcome in ("fail", "review")]

    @cached_property
    def _stopped_runs(self) -> set[str]:
        return {ref.run_id for ref in self._stops}

    def has_stop(self, shards: Sequence[Described]) -> bool:
        return any(run.info.run_id in self._stopped_runs for run in shards)

    def is_stopped(self, shards: Sequence[Described]) -> bool:
        """And not accepted since."""
        stops = [ref for ref in self._stops if any(ref.run_id == run.info.run_id for run in shards)]
        return any(
            not standing(self._warehouse.reviews_of(self._series, verdict.code, verdict.run_id))
            for verdict in self._warehouse.read_verdicts(stops[:1])
        )


def _experiments(runs: Sequence[Sequence[StoredRun]], decided: _Decided) -> Iterator[tuple[str, str]]:
    """Someone tries a cheaper model on a checkout of main, and then makes it the default on a branch."""
    usual = None
    for shards in reversed(runs):
        if usual and _differs_only_in_settings(usual, shards[0]) and decided.is_stopped(shards):
            yield shards[0].info.run_id, EXPERIMENT
        else:
            usual = shards[0]


def _differs_only_in_settings(before: StoredRun, run: StoredRun) -> bool:
    """A commit that the agent does not feel has no run of its own, so the commits may differ."""
    if not (run.info.code.commit and (settings := changed_settings(before.agent_uses, run.agent_uses))):
        return False
    if before.info.code.commit == run.info.code.commit:
        return True
    return "entry" not in settings and settings == changed_between(before.agent_uses, run.agent_uses)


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
