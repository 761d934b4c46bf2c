"""What a policy would have done to past runs, held against what the reviews say of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from regate.analyzer.calibration.replay import PastRun, Replay
from regate.analyzer.rules.policy import Policy
from regate.analyzer.stats.intervals import Rate, rate
from regate.warehouse.decisions.records import Outcome
from regate.warehouse.runs.columns import Bools, Floats

STOPS = ("review", "fail")
REAL = ("regression", "missed", "trade_off")  # labels of a change that the gate does well to stop


class Replayed(NamedTuple):
    run: PastRun
    outcome: Outcome


@dataclass(frozen=True)
class Errors:
    """Each is None when no run can tell."""

    false_stops: Rate | None  # of harmless changes
    misses: Rate | None  # of real regressions and trade-offs
    unchanged_stops: Rate | None  # of repeated runs of unchanged code


@dataclass(frozen=True)
class Backtest(Errors):
    runs: list[Replayed]  # newest first
    unreviewed_stops: int

    @property
    def flips(self) -> list[Replayed]:
        return [each for each in self.runs if each.outcome != each.run.outcome]

    @property
    def stops(self) -> int:
        return sum(each.outcome in STOPS for each in self.runs)


def backtest(replay: Replay, policy: Policy) -> Backtest:
    replayed = [Replayed(run, weighed.outcome(policy)) for run, weighed in replay.runs(policy)]
    runs = [each.run for each in replayed]
    errors = errors_of(runs, np.array([each.outcome in STOPS for each in replayed], bool))
    unreviewed = sum(is_change(run) and run.outcome in STOPS and run.label is None for run in runs)
    return Backtest(errors.false_stops, errors.misses, errors.unchanged_stops, replayed, unreviewed)


def is_change(run: PastRun) -> bool:
    """A change that the gate judged, so that maintainers could have said it was wrong."""
    return bool(run.verdict_id) and run.outcome != "unscored" and run.label != "infrastructure" and not is_repeat(run)


def is_repeat(run: PastRun) -> bool:
    """A model can get worse under unchanged code, and then a review says so."""
    return run.unchanged and run.outcome != "unscored" and run.label in (None, "false_alarm")


def errors_of(runs: Sequence[PastRun], stopped: Bools) -> Errors:
    """Reviews are taken at their word, and a pass that nobody reported counts as harmless."""
    weights = _review_weights(runs)
    repeats = rate(stopped, np.array([is_repeat(run) for run in runs], float))
    real = np.array([run.label in REAL for run in runs], bool)
    if weights is None:
        return Errors(None, rate(~stopped, real.astype(float)), repeats)
    return Errors(rate(stopped, weights * ~real), rate(~stopped, weights * real), repeats)


def _review_weights(runs: Sequence[PastRun]) -> Floats | None:
    """A reviewed stop also stands for unreviewed ones with its outcome.

    None when there are stops and none is reviewed.
    """
    changes = np.array([is_change(run) for run in runs], bool)
    reviewed = np.array([run.label is not None for run in runs], bool)
    groups = [changes & np.array([run.outcome == outcome for run in runs], bool) for outcome in STOPS]
    if any(group.any() and not reviewed[group].any() for group in groups):
        groups = [groups[0] | groups[1]]
    weights = changes.astype(float)
    for group in filter(np.any, groups):
        if not reviewed[group].any():
            return None
        weights[group] = reviewed[group] / reviewed[group].mean()
    return weights
