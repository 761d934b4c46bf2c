"""A stop stays with the change until what the agent uses has changed, or a maintainer has decided."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import PurePosixPath

from regate.analyzer.gate.report import EarlierStop, Report, report_of
from regate.analyzer.rules.approvals import latest_reviews, standing
from regate.analyzer.rules.policy import Policy
from regate.collector.ci.git import files_between, git_output, is_for_people
from regate.collector.uses import changed_between
from regate.warehouse.decisions.records import VerdictRecord
from regate.warehouse.decisions.subjects import Subject
from regate.warehouse.records import Code, Outline, RunInfo, RunRef
from regate.warehouse.runs.columns import labels, numbers
from regate.warehouse.store import StoredRun, Warehouse

MOST_STOPS = 200  # of a series' newest, among which a change's own are sought
MOST_SUSPECTS = 10
LUCK = 0.05  # the chance that a scenario which is as bad as before gets through the trials that clear it

Patches = Callable[[], tuple[str | None, ...]]


@dataclass(frozen=True)
class Stops:
    """What the earlier verdicts on one change mean for the next."""

    reports: list[Report] = field(default_factory=list)  # those that did not pass and still stand, newest first
    runs: list[RunRef] = field(default_factory=list)  # on which they rest
    excused: frozenset[str] = frozenset()  # ids of the runs that a maintainer put down to an outage

    def earlier(self, tested: RunInfo, void: frozenset[str], policy: Policy) -> EarlierStop | None:
        """The newest stop, with the trials that clear the scenarios blamed so far. `void` runs blame nothing."""
        stops = [r for r in self.reports if r.run_id not in (tested.run_id, *void) and r.outcome != "unscored"]
        if not stops:
            return None
        trials: dict[str, int] = {}
        for report in stops:
            for name, needed in islice(_trials_to_clear(report), MOST_SUSPECTS):
                trials[name] = max(trials.get(name, 0), min(needed, policy.most_trials))
        if tested.code.commit is None and tested.source != "collector":
            trials = {}  # a branch's name alone does not show that it is the same change, and no follow-up could join
        return EarlierStop(verdict_id=stops[0].verdict_id, headline=stops[0].headline, trials=trials)


def read_stops(warehouse: Warehouse, tested: RunInfo, patches: Patches) -> Stops:
    """`patches` gives the patch ids of the tested change, by which it is known on another branch."""
    counting = ("fail",) if tested.role == "baseline" else ("fail", "review", "unscored")
    refs = islice((ref for ref in warehouse.verdicts(tested.series) if ref.outcome in counting), MOST_STOPS)
    verdicts = [verdict for verdict in warehouse.read_verdicts(refs) if _same_change(verdict, tested, patches)]
    subjects = {(v.code, v.run_id if v.code.dirty or not v.code.commit else "") for v in verdicts}
    reviews = [review for code, run_id in subjects for review in warehouse.reviews_of(tested.series, code, run_id)]
    outages = {name for name, review in latest_reviews(reviews).items() if review.label == "infrastructure"}
    accepted = {review.verdict_id for review in standing(reviews)}
    excused = {run_id for v in verdicts if v.verdict_id in outages for run_id in v.candidate_runs}
    decided = {run_id for v in verdicts if v.verdict_id in accepted for run_id in v.candidate_runs}
    # On the accepted code itself the runs still count, and the approval covers what they show.
    kept = [v for v in verdicts if v.run_id not in excused and (v.run_id not in decided or _same_tree(v, tested))]
    run_ids = dict.fromkeys(run_id for verdict in kept for run_id in verdict.candidate_runs if run_id not in excused)
    runs = [ref for ref in map(warehouse.stored_run, run_ids) if ref and ref.role == tested.role]
    standing_runs = {ref.run_id for ref in runs} - decided
    return Stops([report_of(v) for v in kept if v.run_id in standing_runs], runs, frozenset(excused))


def same_agent(run: StoredRun, tested: RunInfo, outline: Outline | None) -> bool:
    """Whether nothing that the agent uses differs. Where that could not be watched, it may use any file of code."""
    then, now = (each.agent_uses if each else None for each in (run.outline, outline))
    if then is not None and now is not None:
        changed = changed_between(then, now)
        # A variable leaves no trace in the change, so by itself it cannot clear what a lucky run would miss.
        only_variables = run.info.checkout == tested.checkout and all(key.startswith("variable:") for key in changed)
        if changed and not (only_variables and _has_slipped(run)):
            return False
        is_unedited = tested.checkout is not None and run.info.checkout == tested.checkout
        if "subprocess" not in then | now and (is_unedited or not _plays_otherwise(run.outline, outline)):
            return not _names_a_changed_file(then | now, run.info.code, tested.code)
    ours, theirs = tested.code, run.info.code
    if ours.dirty or theirs.dirty or not (ours.commit and theirs.commit):
        return False
    if (ours.tree or ours.commit) == (theirs.tree or theirs.commit):
        return True
    files = files_between(ours.tree, theirs.tree) if ours.tree and theirs.tree else None
    return files is not None and all(is_for_people(file, ours.tree or "") for file in files)


def _plays_otherwise(then: Outline | None, now: Outline | None) -> bool:
    """Whether a difference from main has gone, so that something unwatched, such as a tool's backend, has changed."""
    if not (then and then.playback and now and now.playback):
        return False
    before, after = (
        {name for each in playback.touched if each.detail for name in each.scenarios}
        for playback in (then.playback, now.playback)
    )
    played = {*now.playback.untouched, *(name for each in now.playback.touched for name in each.scenarios)}
    return bool(before & played - after)


def _names_a_changed_file(uses: dict[str, str], then: Code, now: Code) -> bool:
    """Native code, such as Arrow's, DuckDB's or a vector index's, reads a file without the watch seeing it."""
    if not (then.tree and now.tree) or then.tree == now.tree:
        return False
    changed = (file for file in files_between(then.tree, now.tree) or () if f"file:{file}" not in uses)
    names = {PurePosixPath(file).name for file in changed}
    own = [f":(top,literal){key.removeprefix('file:')}" for key in uses if key.startswith("file:")]
    quoted = "\n".join(f"{start}{name}{quote}" for name in names for quote in "'\"" for start in (quote, "/"))
    search = ("grep", "--quiet", "--fixed-strings", "-f", "-", now.tree, "--", *own)
    return bool(own and quoted) and git_output(*search, given=quoted) is not None


def _has_slipped(run: StoredRun) -> bool:
    """Whether it has a veto, or lost a score."""
    return bool((numbers(run.scores, "veto") == 1).any() or labels(run.scores, "status").among("unscored").any())


def _same_change(verdict: VerdictRecord, tested: RunInfo, patches: Patches) -> bool:
    ours, theirs = tested.code, verdict.code
    if _same_tree(verdict, tested) or tested.role == "baseline":
        return _same_tree(verdict, tested)
    if ours.pull_request and theirs.pull_request:
        named_alike = ours.pull_request == theirs.pull_request
    else:
        named_alike = ours.branch == theirs.branch and (ours.branch is not None or ours.commit == theirs.commit)
    stopped = {*verdict.report.get("patches", ()), verdict.report.get("agent_patch")} - {None}
    return named_alike or bool(stopped and stopped.intersection(patches()))


def _same_tree(verdict: VerdictRecord, tested: RunInfo) -> bool:
    ours, theirs = (
        set() if code.dirty else {code.tree or code.commit, code.head_tree} - {None}
        for code in (tested.code, verdict.code)
    )
    return bool(ours & theirs)


def _trials_to_clear(report: Report) -> Iterator[tuple[str, int]]:
    """A scenario that failed every time is cleared by a few good trials, and one that slipped once needs many."""
    subjects = {subject for finding in report.findings for subject in finding.subjects}
    for change in report.scenarios:
        name, trials = change.scenario_id, change.candidate_trials
        vetoed = Subject("veto", name) in subjects
        if not (vetoed or Subject("regression", name) in subjects):
            continue
        kept = min(change.candidate / ((1.0 if vetoed else change.main) or 1.0), 1.0)
        needed = math.ceil(math.log(LUCK) / math.log((kept * trials + 0.5) / (trials + 1)))
        yield name, needed if vetoed else min(needed, trials)
