"""What each scenario has been doing on main, and since when."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from regate.analyzer.history.changes import LevelChange
from regate.analyzer.history.grids import Grid
from regate.warehouse.runs.columns import Floats

State = Literal["broken", "got worse", "flaky", "always failing", "steady", "unscored"]
STATES: tuple[State, ...] = get_args(State)  # the most urgent first

RECENT_RUNS = 40  # over which passes are counted, however long ago the level last changed
STEADY = 0.9  # this and the next: shares of trials that pass
BROKEN = 0.25


@dataclass(frozen=True)
class Story:
    scenario_id: str
    state: State
    change: LevelChange | None  # which brought it to its present level
    before: float | None  # the share of trials that passed before that
    passed: int  # this and the next two: in recent runs at its present level
    scored: int
    rates: Floats  # the share of passes in each run that scored it
    vetoed: bool  # in the newest run

    @property
    def rate(self) -> float | None:
        return self.passed / self.scored if self.scored else None


def tell_stories(grid: Grid, run_ids: Sequence[str], changes: Mapping[str, list[LevelChange]]) -> list[Story]:
    """Of the newest run's scenarios, the most urgent first. `changes` are by scenario."""
    places = {run_id: place for place, run_id in enumerate(run_ids)}
    stories = []
    for column in np.flatnonzero(grid.present[-1]).tolist():
        name, passed, scored = grid.scenarios[column], grid.passed[:, column], grid.scored[:, column]
        own = changes.get(name, [])
        ordered = sorted(own, key=lambda each: (each.current, places[each.first_bad.run_id]))
        # Of each evaluator's last fall, the deepest dates it: a slight one on another may be placed at a later commit.
        falls = {each.evaluator: each for each in ordered if each.current}
        change = max(falls.values(), key=lambda each: each.before - each.after, default=ordered[-1] if own else None)
        since = places[change.first_bad.run_id] if change else 0
        alike = (each for each in own if change and each.evaluator == change.evaluator)
        earlier = max((at for each in alike if (at := places[each.first_bad.run_id]) < since), default=0)
        before = float(passed[earlier:since].sum() / max(scored[earlier:since].sum(), 1)) if change else None
        now = slice(max(since, len(run_ids) - RECENT_RUNS), None)
        wins, trials, ran = int(passed[now].sum()), int(scored[now].sum()), scored[now] > 0
        state = _state(wins, trials, before if change and change.current else None)
        rates = passed[now][ran] / scored[now][ran]
        stories.append(Story(name, state, change, before, wins, trials, rates, bool(grid.vetoes[-1, column])))
    return sorted(stories, key=lambda story: (STATES.index(story.state), story.rate or 0, story.scenario_id))


def _state(passed: int, scored: int, before_its_fall: float | None) -> State:
    if not scored:
        return "unscored"
    if before_its_fall is not None:
        return "broken" if passed / scored <= BROKEN < before_its_fall else "got worse"
    return "steady" if passed / scored >= STEADY else "flaky" if passed else "always failing"
