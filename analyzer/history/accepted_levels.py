"""What main's own runs show of a trade-off: where it came in, and whether it was undone since."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from itertools import chain
from typing import Any

import numpy as np

from regate.analyzer.history.grids import Grid
from regate.analyzer.rules.approvals import standing
from regate.analyzer.stats.levels import dispersion_of, find_levels
from regate.analyzer.stats.scores import Tally, ratio
from regate.analyzer.stats.steps import is_back
from regate.warehouse.decisions.records import VerdictReview
from regate.warehouse.records import RunInfo
from regate.warehouse.runs.columns import Floats, Ints, named

LONGEST_WAIT = timedelta(days=180)  # between accepting a trade-off and merging it
FALSE_ALARMS = 0.2  # where main's own scores must show a merge; lenient, since a fall is expected there


def accepted_levels(
    reviews: Iterable[VerdictReview], runs: Sequence[RunInfo], grids: Mapping[str | None, Grid]
) -> dict[str, int]:
    """For each scenario that a merged trade-off cost, the first of `runs` at the accepted level. Git is not asked."""
    since: dict[str, int] = {}
    for review in standing_trade_offs(reviews):
        whole_suite, names = cost_of(review, grids[None].scenarios)
        if names and (first := first_run_with(review, runs, names, lambda: grids)):
            paid = still_lower(grids, names, first, together=whole_suite)
            since |= {name: max(first, since.get(name, 0)) for name in paid}
    return since


def cost_of(review: VerdictReview, suite: list[str]) -> tuple[bool, list[str]]:
    """Whether the whole suite paid for it, and the scenarios that did."""
    if any(subject.kind == "drop" for subject in review.findings):
        return True, suite
    return False, [subject.name for subject in review.findings if subject.kind == "regression"]


def standing_trade_offs(reviews: Iterable[VerdictReview]) -> list[VerdictReview]:
    """Oldest first."""
    by_code = defaultdict(list)
    for review in reviews:
        by_code[review.code.head_tree or review.code.commit or review.run_id].append(review)
    kept = (review for group in by_code.values() for review in standing(group) if review.label == "trade_off")
    return sorted(kept, key=lambda review: review.created_at)


def first_run_with(
    review: VerdictReview, runs: Sequence[RunInfo], names: list[str], grids: Callable[[], Mapping[str | None, Grid]]
) -> int | None:
    """The run of the reviewed code itself or, failing that, where those scenarios fell soon after the review."""
    if (same := next((place for place, run in enumerate(runs) if is_reviewed(run, review)), None)) is not None:
        return same
    later = [
        place for place, run in enumerate(runs) if timedelta() <= run.started_at - review.created_at <= LONGEST_WAIT
    ]
    if not later or not names:
        return None
    falls = []
    for scores, squares, _ in _scores_of(grids(), names):
        everything = np.ones(squares.shape[1], bool)
        levels = find_levels(scores, squares, everything, np.zeros((len(everything), 0), bool), FALSE_ALARMS)
        points = chain(levels.suite.changes, *levels.scenarios.values())
        falls += [p for p in points if p.after < p.before and p.latest >= later[0] and p.earliest <= later[-1]]
    return min((max(point.first, later[0]) for point in falls), default=None)


def still_lower(grids: Mapping[str | None, Grid], names: list[str], first: int, *, together: bool) -> list[str]:
    """Where a trade-off was undone, the earlier level counts again. Each is judged where it fell most."""
    worst: dict[str | None, tuple[float, bool]] = {}
    for scores, squares, own in _scores_of(grids, names):
        dispersion = dispersion_of(scores, squares)
        parts: Mapping[Any, Ints] = (
            {None: np.arange(len(own))} if together else {name: np.array([s]) for s, name in enumerate(own)}
        )
        for name, columns in parts.items():
            series = Tally._make(side[:, columns].sum(axis=1) for side in scores)
            means = ratio(series.total, series.trials)
            fall = float(means[:first].mean() - means[first]) if series.trials[first] else 0.0
            worst[name] = max(
                worst.get(name, (-1.0, False)), (fall, is_back(series, first, float(dispersion[columns].mean())))
            )
    return [name for name in names if not worst.get(None if together else name, (0.0, False))[1]]


def _scores_of(grids: Mapping[str | None, Grid], names: list[str]) -> Iterator[tuple[Tally, Floats, list[str]]]:
    """For each evaluator that scored some of them: their scores, the squares of those, and their names."""
    for evaluator, grid in grids.items():
        if evaluator is not None and (own := grid.among(names) & grid.scored.any(axis=0)).any():
            yield Tally(grid.scored[:, own], grid.total[:, own]), grid.squares[:, own], named(grid.scenarios, own)


def is_reviewed(run: RunInfo, review: VerdictReview) -> bool:
    code = review.code
    known = set() if code.dirty else {code.commit, code.tree, code.head_commit, code.head_tree} - {None}
    return run.run_id == review.run_id or bool(known & {run.code.commit, run.code.tree})
