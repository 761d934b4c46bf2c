"""Once an accepted trade-off is in main, the scenarios that it cost are compared only with main's runs since."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

from regate.analyzer.history.accepted_levels import (
    LONGEST_WAIT,
    cost_of,
    first_run_with,
    is_reviewed,
    standing_trade_offs,
    still_lower,
)
from regate.analyzer.history.baseline import INSTANT, Baseline
from regate.analyzer.history.grids import Grid, grids_of_scores
from regate.analyzer.history.merges import MainLine
from regate.datasets.support.wording import listed
from regate.warehouse.decisions.records import VerdictReview
from regate.warehouse.decisions.subjects import Subject
from regate.warehouse.records import Outline, RunInfo
from regate.warehouse.runs.columns import labels
from regate.warehouse.store import Warehouse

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
    accepted_in: dict[str, str] = {}  # by scenario, the run that alone shows its new level
    reviews = warehouse.trade_offs(tested.series, start) if pinned or history.reviews is None else history.reviews
    for review in standing_trade_offs(reviews):
        whole_suite, names = cost_of(review, labels(history.table, "scenario_id").names)
        spared = _untouched_in(warehouse, review) if whole_suite else set()
        names = [name for name in names if name not in spared]
        since = _merged_at(review, tested, history, times, line, names)
        if since is None or review.run_id == tested.run_id or _went_back(history, times, since):
            continue
        if since > times[0]:
            edits = _accepted_edits(warehouse, review, outline)
            merged.inherited += [review.model_copy(update={"findings": edits})] if edits else []
            accepted_in |= dict.fromkeys(names, review.run_id)
        elif since > times[-1]:
            names = still_lower(_grids(history), names, times[::-1].index(since), together=whole_suite)
        costs = [subject for subject in review.findings if subject.kind == "metric"]
        merged.history_since |= {name: max(since, merged.history_since.get(name, since)) for name in names + costs}
        if names and since > times[-1]:
            what = (
                "The suite is"
                if whole_suite and not spared
                else f"{listed(names)} {'is' if len(names) == 1 else 'are'}"
            )
            merged.notes.append(f"{what} compared only with runs since the trade-off that {review.author} accepted.")
    stand_ins = {
        run_id: [name for name in accepted_in if accepted_in[name] == run_id] for run_id in {*accepted_in.values()}
    }
    return history.with_stand_ins(warehouse, stand_ins), merged


def _untouched_in(warehouse: Warehouse, review: VerdictReview) -> set[str]:
    outlines = _outlines_of(warehouse, review)
    return {name for outline in outlines if outline.playback for name in outline.playback.untouched}


def _outlines_of(warehouse: Warehouse, review: VerdictReview) -> list[Outline]:
    refs = filter(None, [warehouse.stored_run(review.run_id)])
    return [run.outline for run in warehouse.read_runs(refs, []) if run.outline]


def _accepted_edits(warehouse: Warehouse, review: VerdictReview, outline: Outline | None) -> tuple[Subject, ...]:
    """The review's findings about the suite, but for scenarios that the tested code has changed once more."""
    edits = [s for s in review.findings if s.kind not in ("regression", "drop", "metric")]
    if not edits or outline is None:
        return tuple(edits)
    outlines = _outlines_of(warehouse, review)
    accepted = {s.id: (s.severity, s.evaluators) for each in outlines for s in each.scenarios}
    changed = [s for s in outline.scenarios if accepted.get(s.id) != (s.severity, s.evaluators)]
    void = {Subject("demoted", s.id) for s in changed}
    void |= {Subject("edited", s.id, within=evaluator) for s in changed for evaluator in ("", *s.evaluators)}
    return tuple(subject for subject in edits if subject not in void)


def _merged_at(
    review: VerdictReview, tested: RunInfo, history: Baseline, times: list[datetime], line: MainLine, names: list[str]
) -> datetime | None:
    """The time, as the history's table has it, of main's first run with the change; later than all if none has it."""
    infos = [shards[0].info for shards in history.runs]
    if merge := line.merge_of(review):
        oldest = next((i for i in reversed(range(len(infos))) if line.contains(infos[i].code.commit or "", merge)), -1)
        if oldest == len(infos) - 1:
            lacking = [ref.started_at + INSTANT for ref in line.releases if not line.contains(ref.commit or "", merge)]
            return min(max(lacking, default=_EVER), times[-1])
        if oldest >= 0:
            return times[oldest]
        return None if line.took_back(merge) else times[0] + INSTANT
    if tested.role == "baseline" and is_reviewed(tested, review) and not any(is_reviewed(i, review) for i in infos):
        return times[0] + INSTANT
    first = first_run_with(review, infos[::-1], names, lambda: _grids(history))
    return None if first is None else times[::-1][first]


def _went_back(history: Baseline, times: list[datetime], since: datetime) -> bool:
    """Whether main's first run since then had taken the change back, or main has since had the very files of before."""
    infos = [(time >= since, shards[0].info) for shards, time in zip(history.runs, times, strict=True)]
    later = [info for is_later, info in infos if is_later]
    before = {info.code.tree for is_later, info in infos if not is_later} - {None}
    if 0 < len(later) < len(infos) and later[-1].run_id in history.reverts:
        return True
    return any(info.code.tree in before for info in later)


def _grids(history: Baseline) -> dict[str | None, Grid]:
    return grids_of_scores(history.table, [shards[0].info.run_id for shards in reversed(history.runs)])
