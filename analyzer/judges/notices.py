"""When a judge became another judge, by its name or by its behaviour."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from regate.analyzer.judges.judgings import NO_OPINION, Judged
from regate.analyzer.stats.trend import find_trend
from regate.datasets.support.wording import counted
from regate.warehouse.runs.columns import MISSING

LEAST_SHIFT = 0.03
CLEAR_SHIFT = 3.5  # standard errors, for the same trials judged again
FALSE_ALARMS = 0.005  # the share of steady judges that are said to have moved on main
LEAST_TRIALS = 10
LEAST_RUNS = 6


@dataclass(frozen=True)
class Notice:
    run_id: str
    started_at: datetime
    message: str


def notices(judged: Judged) -> list[Notice]:
    """Newest first."""
    found = sorted([*_new_identities(judged), *_second_thoughts(judged), *_step_on_main(judged)], reverse=True)
    return [Notice(judged.runs[run].run_id, judged.runs[run].started_at, message) for run, message in found]


def _new_identities(judged: Judged) -> Iterator[tuple[int, str]]:
    items = np.flatnonzero(judged.on_main & (judged.identity != MISSING) & judged.recent[judged.run])
    runs, firsts = np.unique(judged.run[items], return_index=True)
    names = [judged.identity_of(item) for item in items[firsts]]
    for run, before, after in zip(runs[1:].tolist(), names, names[1:], strict=False):
        if before != after:
            yield run, f"Its identity changed from {before} to {after}. Earlier scores are left out of these figures."


def _second_thoughts(judged: Judged) -> Iterator[tuple[int, str]]:
    """The agent plays no part here: the same trials, and the same identity."""
    later = judged.judged_in != judged.run[judged.item]
    for run in np.unique(judged.judged_in[later]).tolist():
        chosen = later & (judged.judged_in == run)
        items, item = np.unique(judged.item[chosen], return_inverse=True)
        # Means on both sides: the stored score is a median, which sits higher on a skewed scale.
        first = np.bincount(judged.item, judged.value * ~later)[items] / np.bincount(judged.item, ~later)[items]
        moved = np.bincount(item, judged.value[chosen]) / np.bincount(item) - first
        shift, error = float(moved.mean()), moved.std() / np.sqrt(len(moved))
        if len(moved) >= LEAST_TRIALS and abs(shift) >= max(LEAST_SHIFT, CLEAR_SHIFT * error):
            yield run, f"Under the same identity, it scored the same {counted(len(moved), 'trial')} {_points(shift)}."


def _step_on_main(judged: Judged) -> Iterator[tuple[int, str]]:
    """Among trials of one scenario with one result of the exact checks, which leaves little to blame the agent for."""
    chosen = judged.on_main & judged.current & judged.recent[judged.run] & (judged.checks != NO_OPINION)
    runs, run = np.unique(judged.run[chosen], return_inverse=True)
    if len(runs) < LEAST_RUNS:
        return
    alike, score = (judged.scenario * 3 + judged.checks)[chosen], judged.score[chosen]
    moved = score - np.bincount(alike, score)[alike] / np.bincount(alike)[alike]
    levels, sampling = np.bincount(run, moved) / np.bincount(run), float(moved.var() / np.bincount(run).mean())
    for change in find_trend(levels, np.full(len(runs), np.sqrt(sampling)), FALSE_ALARMS).changes:
        if abs(shift := change.after - change.before) >= LEAST_SHIFT:
            older = judged.runs[runs[change.previous]].run_id
            message = f"It has since scored main {_points(shift)} for the same results of the exact checks."
            advice = f"`collector rejudge {older}` shows whether the judge or the agent changed."
            yield int(runs[change.first]), f"{message} {advice}"


def _points(shift: float) -> str:
    return f"{abs(shift) * 100:.0f} points {'higher' if shift > 0 else 'lower'}"
