"""What each scenario has been doing on main: steady, flaky, broken or always failing, and since when.

A step in its pass rate is found by the binomial likelihood ratio (Hinkley and Hinkley 1970).
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
import pyarrow as pa
from scipy.special import xlogy

from regate.warehouse.runs.columns import Floats, Ints, Labels, labels, numbers

State = Literal["broken", "flaky", "always failing", "steady", "unscored"]
STATES: tuple[State, ...] = get_args(State)  # the most urgent first

STEP = 15.0  # twice the log likelihood ratio, which about one unchanged scenario in a thousand reaches in 40 runs
MANY_SCENARIOS = 100  # past this a step must be larger, or a big suite would always have one by chance
STEADY = 0.9  # this and the next two: shares of trials that pass
BROKEN = 0.25
FAILING = 0.1


@dataclass(frozen=True)
class Story:
    scenario_id: str
    state: State
    since: int | None  # the first run at its present level, when there was a step
    before: float | None  # the share of trials that passed before that
    passed: int  # this and the next: trials at its present level
    scored: int
    row: int  # in the grids of `Stories`

    @property
    def rate(self) -> float | None:
        return self.passed / self.scored if self.scored else None


@dataclass(frozen=True)
class Stories:
    stories: list[Story]  # the most urgent first
    runs: pa.Table  # run_id, started_at and commit, oldest first
    expected: Ints  # this and the rest: by [scenario, run]
    scored: Ints
    passed: Ints
    vetoes: Ints


def tell_stories(cells: pa.Table, aliases: Mapping[str, str]) -> Stories:
    """`cells` are `History.cells` of one evaluator. A scenario that main's newest run lacks is left out."""
    scenario = _renamed(labels(cells, "scenario_id"), aliases)
    _, firsts, run = np.unique(labels(cells, "run_id").codes, return_index=True, return_inverse=True)
    run = firsts.argsort().argsort()[run]
    grids = np.zeros((5, len(scenario.names), len(firsts)), np.intp)
    for grid, name in zip(grids, ("expected", "scored", "passed", "vetoes"), strict=False):
        np.add.at(grid, (scenario.codes, run), np.nan_to_num(numbers(cells, name)).astype(np.intp))
    expected, scored, passed, vetoes, present = grids
    present[scenario.codes, run] = 1

    earlier, since = _last_step(passed, scored)
    order = np.arange(len(firsts))
    now, then = order >= since[:, None], (order >= earlier[:, None]) & (order < since[:, None])
    sums = [(grid * part).sum(axis=1).tolist() for part in (now, then) for grid in (passed, scored)]
    stories = [
        _story(name, row, int(since[row]), *(column[row] for column in sums))
        for row, name in enumerate(scenario.names)
        if present[row, -1]
    ]
    stories.sort(key=lambda story: (STATES.index(story.state), story.rate or 0, story.scenario_id))
    runs = cells.select(["run_id", "started_at", "commit"]).take(np.sort(firsts))
    return Stories(stories, runs, expected, scored, passed, vetoes)


def _renamed(scenario: Labels, aliases: Mapping[str, str]) -> Labels:
    places = {name: row for row, name in enumerate(dict.fromkeys(aliases.get(old, old) for old in scenario.names))}
    return Labels(list(places), scenario.recoded({old: places[aliases.get(old, old)] for old in scenario.names}))


def _story(name: str, row: int, since: int, passed: int, scored: int, passed_before: int, scored_before: int) -> Story:
    rate, before = passed / max(scored, 1), passed_before / scored_before if since else None
    state: State = "flaky"
    if not scored:
        state = "unscored"
    elif rate >= STEADY:
        state = "steady"
    elif rate <= BROKEN and before is not None and before > rate:
        state = "broken"
    elif rate <= FAILING:
        state = "always failing"
    return Story(name, state, since or None, before, passed, scored, row)


def _last_step(passed: Ints, scored: Ints) -> tuple[Ints, Ints]:
    """For each scenario, where the stretch before its newest step starts, and where the one after it does."""
    earlier, since = np.zeros((2, len(passed)), np.intp)
    active = np.arange(len(passed) if passed.shape[1] > 1 else 0)
    needed = STEP + 2 * np.log(max(len(passed) / MANY_SCENARIOS, 1))
    while len(active):
        inside = np.arange(passed.shape[1]) >= since[active, None]
        wins, trials = ((grid[active] * inside).cumsum(axis=1) for grid in (passed, scored))
        all_wins, all_trials = wins[:, -1:], trials[:, -1:]
        gain = _fit(wins, trials) + _fit(all_wins - wins, all_trials - trials) - _fit(all_wins, all_trials)
        # Of equal splits the last, so that the step is at a run that scored the scenario.
        split = gain.shape[1] - gain[:, ::-1].argmax(axis=1)
        stepped = 2 * gain.max(axis=1) >= needed
        active = active[stepped]
        earlier[active], since[active] = since[active], split[stepped]
    return earlier, since


def _fit(wins: Ints, trials: Ints) -> Floats:
    rate = wins / np.maximum(trials, 1)
    return np.asarray(xlogy(wins, rate) + xlogy(trials - wins, 1 - rate), np.float64)
