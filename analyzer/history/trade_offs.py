"""Once an accepted trade-off is in main, the scenarios that it cost are compared only with main's runs since."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

import numpy as np

from regate.analyzer.history.baseline import Baseline, whole_runs
from regate.analyzer.history.merges import MainLine
from regate.analyzer.rules.approvals import standing
from regate.datasets.support.wording import listed
from regate.warehouse.decisions.records import VerdictReview
from regate.warehouse.records import Outline, RunInfo
from regate.warehouse.runs.columns import labels, numbers
from regate.warehouse.store import Warehouse

LONGEST_WAIT = timedelta(days=180)  # between accepting a trade-off and merging it
CLEAR_STEP = 3.0  # standard errors, by which main's own scores show a merge that git cannot
_INSTANT = timedelta(milliseconds=1)
_EVER = datetime.fromtimestamp(0, UTC)


@dataclass
class Merged:
    """What merged trade-offs change about one verdict."""

    history_since: dict[str, datetime] = field(default_factory=dict)
    inherited: list[VerdictReview] = field(default_factory=list)  # edits of the suite that main's runs lack as yet
    notes: list[str] = field(default_factory=list)


def merged_trade_offs(
    warehouse: Warehouse,
    tested: RunInfo,
    history: Baseline,
    line: MainLine,
    *,
    pinned: bool,
    outline: Outline | None = None,
) -> tuple[Baseline, Merged]:
    """A pinned release is older than the history, so with one every trade-off matters, however old."""
    merged = Merged()
    if not history.runs:
        return history, merged
    times = sorted((shards[0].info.started_at for shards in history.runs), reverse=True)
    start = _EVER if pinned else times[-1] - LONGEST_WAIT
    with_stand_ins = history
    for review in _standing_trade_offs(warehouse.trade_offs(tested.series, start)):
        subjects = [subject.removeprefix("release:").partition(":") for subject in review.findings]
        whole_suite = any(kind == "drop" for kind, _, _ in subjects)
        names = [name for kind, _, name in subjects if kind == "regression"]
        names = labels(history.table, "scenario_id").names if whole_suite else names
        since = _merged_at(review, tested, history, times, line, names)
        if since is None or review.run_id == tested.run_id:
            continue
        if since > times[0]:
            edits = _accepted_edits(warehouse, review, outline)
            merged.inherited += [review.model_copy(update={"findings": edits})] if edits else []
            if whole_suite:
                with_stand_ins = _with_accepted_run(warehouse, with_stand_ins, review)
                since = max(shards[0].info.started_at for shards in with_stand_ins.runs)
                since += _INSTANT * (with_stand_ins is history)
        costs = [subject for subject in review.findings if subject.startswith("metric:")]
        merged.history_since |= {name: max(since, merged.history_since.get(name, since)) for name in names + costs}
        if names and since > times[-1]:
            what = "The suite is" if whole_suite else f"{listed(names)} {'is' if len(names) == 1 else 'are'}"
            merged.notes.append(f"{what} compared only with runs since the trade-off that {review.author} accepted.")
    return with_stand_ins, merged


def _accepted_edits(warehouse: Warehouse, review: VerdictReview, outline: Outline | None) -> tuple[str, ...]:
    """The review's findings about the suite, but for scenarios that the tested code has changed once more."""
    edits = [s for s in review.findings if not s.startswith(("regression:", "drop:", "release:", "metric:"))]
    if not edits or outline is None:
        return tuple(edits)
    refs = [warehouse.find_run(review.run_id)] if warehouse.has_run(review.run_id) else []
    outlines = [run.outline for run in warehouse.read_runs(refs, []) if run.outline]
    accepted = {s.id: (s.severity, s.evaluators) for each in outlines for s in each.scenarios}
    changed = tuple(f":{s.id}" for s in outline.scenarios if accepted.get(s.id) != (s.severity, s.evaluators))
    return tuple(s for s in edits if not (s.startswith(("edited:", "demoted:")) and s.endswith(changed)))


def _standing_trade_offs(reviews: Iterable[VerdictReview]) -> list[VerdictReview]:
    """Oldest first."""
    by_code = defaultdict(list)
    for review in reviews:
        by_code[review.code.head_tree or review.code.commit or review.run_id].append(review)
    kept = (review for group in by_code.values() for review in standing(group) if review.label == "trade_off")
    return sorted(kept, key=lambda review: review.created_at)


def _merged_at(
    review: VerdictReview, tested: RunInfo, history: Baseline, times: list[datetime], line: MainLine, names: list[str]
) -> datetime | None:
    """The time, as the history's table has it, of main's first run with the change; later than all if none has it."""
    infos = [shards[0].info for shards in history.runs]
    if merge := line.merge_of(review):
        oldest = next((i for i in reversed(range(len(infos))) if line.contains(infos[i].code.commit or "", merge)), -1)
        if oldest == len(infos) - 1:
            lacking = [ref.started_at + _INSTANT for ref in line.releases if not line.contains(ref.commit or "", merge)]
            return min(max(lacking, default=_EVER), times[-1])
        return times[oldest] if oldest >= 0 else times[0] + _INSTANT
    for info, time in reversed(list(zip(infos, times, strict=True))):
        if _is_reviewed(info, review):
            return time
    if tested.role == "baseline" and _is_reviewed(tested, review):
        return times[0] + _INSTANT
    return _step_down(history, names, review.created_at)


def _is_reviewed(run: RunInfo, review: VerdictReview) -> bool:
    code = review.code
    known = set() if code.dirty else {code.commit, code.tree, code.head_commit, code.head_tree} - {None}
    return run.run_id == review.run_id or bool(known & {run.code.commit, run.code.tree})


def _step_down(history: Baseline, names: Collection[str], after: datetime) -> datetime | None:
    """For runs without commits, and merges that git cannot trace: where those scenarios then clearly fell on main."""
    table = history.table
    score, started = numbers(table, "score"), numbers(table, "started_at")
    scenario, evaluator = labels(table, "scenario_id"), labels(table, "evaluator")
    rows = scenario.among(*set(names)) & ~np.isnan(score) & (started.max(initial=0) >= after.timestamp() * 1e6)
    times, run = np.unique(started[rows], return_inverse=True)
    if len(times) < 2:
        return None
    cell = (scenario.codes * len(evaluator.names) + evaluator.codes)[rows]
    moved = score[rows] - (np.bincount(cell, score[rows]) / np.maximum(np.bincount(cell), 1))[cell]
    earlier, excess = np.bincount(run).cumsum()[:-1], np.bincount(run, moved).cumsum()[:-1]
    error = np.sqrt(earlier * (1 - earlier / len(moved)) * max(float(moved.var()), 1e-9))
    step = np.where(times[1:] >= after.timestamp() * 1e6, excess / error, 0)
    return datetime.fromtimestamp(times[1 + step.argmax()] / 1e6, UTC) if step.max() >= CLEAR_STEP else None


def _with_accepted_run(warehouse: Warehouse, history: Baseline, review: VerdictReview) -> Baseline:
    """When the whole suite paid and main has not run since, the accepted run is all that shows the new level."""
    if not warehouse.has_run(review.run_id):
        return history
    accepted = warehouse.read_runs([warehouse.find_run(review.run_id)], history.columns, dictionary=True)
    runs = list(whole_runs(accepted))
    return replace(history, runs=runs + history.runs) if runs else history
