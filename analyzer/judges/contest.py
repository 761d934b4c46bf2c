"""Other judges beside the present one, on the same reviews: which is right more often, and whether that is sure."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from statistics import fmean, median_low
from typing import Any, Literal

import numpy as np
import yaml
from pydantic import TypeAdapter

from regate.analyzer.stats.intervals import Rate, rate
from regate.datasets.support.wording import counted
from regate.warehouse.decisions.records import ScoreReview, TryoutRecord
from regate.warehouse.records import Score, Series
from regate.warehouse.runs.pass_marks import JUDGES_PASS_MARK
from regate.warehouse.store import Warehouse

Result = Literal["present", "better", "worse", "alike", "too_few"]

CHANCE = 0.05  # of calling any challenger better or worse when none is
ALIKE = 0.1  # two judges are alike if they surely differ on fewer of the reviews than this


@dataclass(frozen=True)
class Entrant:
    """A judge, and its judgings of each review."""

    label: str
    identity: str | None
    declaration: dict[str, Any] | None  # for the suite's `evaluators`; None if only its stored scores are known
    judgings: list[list[Score]]


@dataclass(frozen=True)
class ChangedCase:
    run_id: str
    scenario_id: str
    trial: int
    right_score: float
    present: float | None
    score: float | None
    reason: str | None  # the challenger's, which may quote the agent


@dataclass(frozen=True)
class Contender:
    label: str
    identity: str | None
    declaration: dict[str, Any] | None
    agreement: Rate  # on the same side of the pass mark as the review; no score counts as wrong
    distance: float | None  # from the right score, on average
    flips: Rate | None
    unscored: int
    cost_usd: float | None  # of 1,000 judgings
    fixed: list[ChangedCase]
    broke: list[ChangedCase]
    result: Result
    summary: str

    @property
    def entry(self) -> str:
        """Its declaration, to paste into a suite."""
        return yaml.safe_dump([self.declaration], sort_keys=False, allow_unicode=True, width=float("inf"))


@dataclass(frozen=True)
class Tryout:
    evaluator: str
    created_at: datetime
    reviews: int
    scenarios: int
    times: int
    contenders: list[Contender]  # the present judge first
    notes: list[str]
    cost_usd: float | None

    @property
    def winner(self) -> Contender | None:
        better = [each for each in self.contenders if each.result == "better"]
        return max(better, key=lambda each: each.agreement.estimate, default=None)


def contenders(reviews: Sequence[ScoreReview], present: Entrant, challengers: Sequence[Entrant]) -> list[Contender]:
    return [_contender(reviews, each, present, CHANCE / len(challengers)) for each in (present, *challengers)]


def chance_of(gains: Iterable[int]) -> float:
    """Of a total as far from 0, if each scenario's gain could as well have been a loss. It is exact.

    A judge tends to get all trials of a scenario right or all wrong, so reviews are not independent and scenarios are.
    """
    gains = [gain for gain in gains if gain]
    chances = np.ones(1)
    for gain in gains:
        gap = np.zeros(2 * abs(gain))
        chances = (np.concatenate([chances, gap]) + np.concatenate([gap, chances])) / 2
    totals = np.arange(len(chances)) - len(chances) // 2
    return float(chances[np.abs(totals) >= abs(sum(gains))].sum())


def stored_form(tryout: Tryout) -> dict[str, Any]:
    return dict(TypeAdapter(Tryout).dump_python(tryout, mode="json"))


def latest_tryouts(warehouse: Warehouse, series: Series) -> dict[str, Tryout]:
    """By evaluator."""
    newest: dict[str, TryoutRecord] = {each.evaluator: each for each in reversed(warehouse.tryouts(series))}
    return {name: TypeAdapter(Tryout).validate_python(record.report) for name, record in newest.items()}


def _contender(reviews: Sequence[ScoreReview], entrant: Entrant, present: Entrant, chance: float) -> Contender:
    own, theirs = (list(map(_median, each.judgings)) for each in (entrant, present))
    right, was_right = (list(map(_is_right, reviews, scores)) for scores in (own, theirs))
    changed = [
        (now, ChangedCase(r.run_id, r.scenario_id, r.trial, r.right_score, old.score, new.score, new.reason))
        for r, new, old, now, before in zip(reviews, own, theirs, right, was_right, strict=True)
        if now != before
    ]
    fixed, broke = ([case for now, case in changed if now == wanted] for wanted in (True, False))
    passes = [[each.score >= JUDGES_PASS_MARK for each in row if each.score is not None] for row in entrant.judgings]
    distances = [abs(s.score - r.right_score) for r, s in zip(reviews, own, strict=True) if s.score is not None]
    costs = [each.judge_cost_usd for row in entrant.judgings for each in row if each.score is not None]
    result, summary = _result(fixed, broke, len(reviews), chance)
    agreement = rate(np.array(right))
    assert agreement
    return Contender(
        entrant.label,
        entrant.identity,
        entrant.declaration,
        agreement,
        distance=fmean(distances) if distances else None,
        flips=rate(np.array([len(set(row)) > 1 for row in passes if len(row) > 1], bool)),
        unscored=len(own) - len(distances),
        cost_usd=1000 * fmean(cost or 0 for cost in costs) if costs and None not in costs else None,
        fixed=fixed,
        broke=broke,
        result="present" if entrant is present else result,
        summary="" if entrant is present else summary,
    )


def _result(fixed: list[ChangedCase], broke: list[ChangedCase], reviews: int, chance: float) -> tuple[Result, str]:
    gains = Counter(case.scenario_id for case in fixed)
    gains.subtract(case.scenario_id for case in broke)
    did = f"it fixed {len(fixed):,} and broke {len(broke):,} of {counted(reviews, 'reviewed score')}"
    if chance_of(gains.values()) <= chance:
        return ("better", f"Better: {did}.") if len(fixed) > len(broke) else ("worse", f"Worse: {did}.")
    differing = rate(np.arange(reviews) < len(fixed) + len(broke))
    if differing and differing.high <= ALIKE:
        return "alike", f"Much the same: {did}."
    least = int(np.ceil(np.log2(2 / chance)))
    advice = f"It takes at least {least} scenarios that go one way." if len(gains) < least else "Neither leads clearly."
    return "too_few", (f"Too few reviews to tell: {did}, in {counted(len(gains), 'scenario')}. {advice}")


def _median(judgings: Sequence[Score]) -> Score:
    """No score if most judgings gave none."""
    values = [each.score for each in judgings if each.score is not None]
    middle = median_low(values) if 2 * len(values) >= len(judgings) else None
    return next(each for each in judgings if each.score == middle)


def _is_right(review: ScoreReview, given: Score) -> bool:
    return given.score is not None and (given.score >= JUDGES_PASS_MARK) == (review.right_score >= JUDGES_PASS_MARK)
