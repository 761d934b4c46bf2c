"""The one model of main: its runs, where each scenario, tag and evaluator changed level, and whether that has lasted.

`drift`, the suggestions for quarantine and the dashboard all present this, and look for nothing themselves.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property

import numpy as np

from regate.analyzer.history.accepted_levels import accepted_levels
from regate.analyzer.history.changes import LevelChange, Revision, dated
from regate.analyzer.history.grids import Grid, grids_of_cells
from regate.analyzer.history.set_aside import MainHistory
from regate.analyzer.history.stories import Story, tell_stories
from regate.analyzer.rules.policy import Policy
from regate.analyzer.stats.evidence import one_thread
from regate.analyzer.stats.levels import Levels, MeanLevel, find_levels
from regate.analyzer.stats.scores import ratio
from regate.warehouse.records import PlannedScenario, RunInfo, RunRef, Series, renames
from regate.warehouse.runs.baselines import why_left_out
from regate.warehouse.runs.columns import Bools
from regate.warehouse.scales import rescaled
from regate.warehouse.store import Warehouse

FALSE_ALARMS = 0.05  # the share of steady histories in which any change is reported
LEAST_RUNS = 4
MOST_CELLS = 500_000  # of runs by scenarios by evaluators; past this, only some of the older runs are read
LEAST_READ = 100  # runs, however large the suite
LEAST_CHANGE = 0.005  # which rounds to a point


@dataclass(frozen=True)
class MainModel:
    series: Series
    runs: list[RunInfo]  # oldest first; of a sharded run, its newest shard
    left_out: tuple[Revision, str] | None = None  # a newer run that is not among them, and why
    scenarios: dict[str, PlannedScenario] = field(default_factory=dict)  # as the newest run describes them
    policy: Policy = field(default_factory=Policy)
    read: list[int] = field(default_factory=list)  # the runs that the grids hold
    grids: dict[str | None, Grid] = field(default_factory=dict)  # only scores that can be compared with today's

    @cached_property
    def evaluators(self) -> list[str]:
        return sorted(name for name, grid in self.grids.items() if name is not None and grid.present[-1].any())

    @cached_property
    def tags(self) -> list[str]:
        return sorted({tag for scenario in self.scenarios.values() for tag in scenario.tags})

    @cached_property
    def quarantined(self) -> frozenset[str]:
        return self.policy.quarantined(datetime.now(UTC).date())

    @cached_property
    def run_ids(self) -> list[str]:
        """Of the runs that were read."""
        return [self.runs[place].run_id for place in self.read]

    @cached_property
    def changes(self) -> list[LevelChange]:
        """Rises and falls that are large enough to matter."""
        found = (change for name in self._levels for change in self._changes_of(name))
        least = self.policy.min_drops
        return [
            each for each in found if abs(each.after - each.before) >= max(least.get(each.evaluator, 0), LEAST_CHANGE)
        ]

    @cached_property
    def declines(self) -> list[LevelChange]:
        """The current ones first; then the suite, tags and scenarios; then the largest. No tag repeats the suite's."""
        falls = [each for each in self.changes if each.fell and each.scenario_id not in self.quarantined]
        of_suite = [each for each in falls if each.scenario_id is None and each.tag is None]
        kept = (each for each in falls if not any(each.repeats(whole) for whole in of_suite))
        return sorted(
            kept, key=lambda each: (not each.current, bool(each.scenario_id), bool(each.tag), each.after - each.before)
        )

    @property
    def outlier_runs(self) -> list[str]:
        """Far from the runs on both sides, and so left out of the levels."""
        return [self.run_ids[run] for run in sorted({run for each in self._levels.values() for run in each.outliers})]

    def level(self, evaluator: str | None, tag: str | None) -> tuple[dict[str, float], float]:
        """By run id, main's level without its noise; and the standard deviation of a run. None: all evaluators."""
        curves = [curve for name in self._levels if evaluator in (None, name) and (curve := self._curve(name, tag))]
        if not curves:
            return {}, 0.0
        weights = np.array([curve.scenarios for curve in curves])
        level = ratio((np.nan_to_num([curve.level for curve in curves]) * weights).sum(axis=0), weights.sum(axis=0))
        sd = np.linalg.norm(ratio(weights[:, -1], weights[:, -1].sum()) * [curve.sd for curve in curves])
        return {self.run_ids[run]: float(level[run]) for run in np.flatnonzero(weights.any(axis=0))}, float(sd)

    def weight(self, evaluator: str, tag: str | None) -> float:
        """Its part in the mean over all evaluators."""
        sizes = {name: curve.scenarios[-1] for name in self._levels if (curve := self._curve(name, tag))}
        return float(sizes.get(evaluator, 0) / max(sum(sizes.values()), 1))

    def stories(self, evaluator: str | None = None) -> list[Story]:
        changes = defaultdict(list)
        for change in self.changes:
            if change.scenario_id and evaluator in (None, change.evaluator):
                changes[change.scenario_id].append(change)
        return tell_stories(self.grids[evaluator], self.run_ids, changes) if evaluator in self.grids else []

    def flakiness(self, evaluator: str | None = None) -> dict[str, float]:
        """By scenario, the chance that two trials of one run disagree, as in SQL. None: on its flakiest evaluator."""
        found: dict[str, float] = {}
        for grid in (self.grids[name] for name in self.evaluators if evaluator in (None, name)):
            pairs = (grid.scored * (grid.scored - 1)).sum(axis=0)
            chances = ratio((2 * grid.passed * (grid.scored - grid.passed)).sum(axis=0), pairs)
            for column in np.flatnonzero(pairs).tolist():
                found[grid.scenarios[column]] = max(found.get(grid.scenarios[column], 0), float(chances[column]))
        return found

    @cached_property
    def _levels(self) -> dict[str, Levels]:
        grids = {name: self.grids[name] for name in self.evaluators if self.grids[name].scored.any()}
        with one_thread():
            return {
                name: find_levels(
                    grid.tally,
                    grid.squares,
                    ~grid.among(self.quarantined),
                    self._tagged(grid),
                    FALSE_ALARMS / len(grids),
                )
                for name, grid in grids.items()
            }

    def _curve(self, evaluator: str, tag: str | None) -> MeanLevel | None:
        levels = self._levels[evaluator]
        return levels.suite if tag is None else levels.tags[self.tags.index(tag)] if tag in self.tags else None

    def _tagged(self, grid: Grid) -> Bools:
        tagged, places = (
            np.zeros((len(grid.scenarios), len(self.tags)), bool),
            {tag: i for i, tag in enumerate(self.tags)},
        )
        for name in grid.places.keys() & self.scenarios.keys():
            tagged[grid.places[name], [places[tag] for tag in self.scenarios[name].tags]] = True
        return tagged

    def _changes_of(self, evaluator: str) -> Iterator[LevelChange]:
        if len(self.runs) < LEAST_RUNS:
            return
        levels, scenarios = self._levels[evaluator], self.grids[evaluator].scenarios
        yield from dated(levels.suite.changes, self.runs, self.read, evaluator)
        for tag, curve in zip(self.tags, levels.tags, strict=True):
            yield from dated(curve.changes, self.runs, self.read, evaluator, tag=tag)
        for column, points in sorted(levels.scenarios.items()):
            yield from dated(points, self.runs, self.read, evaluator, scenario_id=scenarios[column])


def load_main(history: MainHistory, series: Series, policy: Policy, last: int | None = None) -> MainModel:
    """It asks nothing of git, so that it is the same wherever it is worked out."""
    timeline = history.run_timeline(series, "baseline")
    points, left_out = timeline.points[:last][::-1], None
    if timeline.runs and not (points and points[-1][0] == 0):
        newest = timeline.runs[0]
        left_out = Revision.of(newest.info), why_left_out(newest.info, newest.unfit)
    if not points:
        return MainModel(series, [], left_out, policy=policy)
    runs = [timeline.runs[point[0]].info for point in points]
    scenarios = _planned(history.warehouse, timeline.refs(points[-1:]))
    read = _runs_to_read(len(runs), timeline.coded_cells(points[-1:]).num_rows)
    infos = [runs[place] for place in read]
    cells = timeline.coded_cells([points[place] for place in reversed(read)])
    grids = _comparable(grids_of_cells(cells, [info.run_id for info in infos], renames(scenarios.values())), infos)
    since = accepted_levels(history.verdict_reviews(series), infos, grids)
    order = np.arange(len(read))[:, None]
    grids = {name: grid.within(order >= [since.get(s, 0) for s in grid.scenarios]) for name, grid in grids.items()}
    return MainModel(series, runs, left_out, scenarios, policy, read, grids)


def _runs_to_read(runs: int, cells_a_run: int) -> list[int]:
    """The newest, and of the rest every second, fourth or eighth, so that one more run hardly changes which."""
    half = max(MOST_CELLS // max(cells_a_run, 1), LEAST_READ) // 2
    older = max(runs - half, 0)
    return [*range(0, older, 1 << (max(older - 1, 0) // half).bit_length()), *range(older, runs)]


def _comparable(grids: dict[str | None, Grid], runs: list[RunInfo]) -> dict[str | None, Grid]:
    """As in the gate, history starts anew where a scenario or an evaluator was edited, or a range changed."""
    start = next((place + 1 for place in reversed(range(len(runs))) if rescaled(runs[-1], runs[place])), 0)
    same_scales = np.arange(len(runs))[:, None] >= start
    kept = {name: grid.as_measured_today() & same_scales for name, grid in grids.items()}
    for name, grid in grids.items():
        if name is not None:
            columns = [grids[None].places[scenario] for scenario in grid.scenarios]
            kept[None][:, columns] &= kept[name] | ~grid.present[-1]
    return {name: grid.within(kept[name]) for name, grid in grids.items()}


def _planned(warehouse: Warehouse, shards: list[RunRef]) -> dict[str, PlannedScenario]:
    """An import has no outline, so there its rows describe the scenarios."""
    planned = {}
    for run in warehouse.read_runs(shards, ["scenario_id", "severity", "tags"]):
        if run.outline:
            return {scenario.id: scenario for scenario in run.outline.scenarios}
        rows = {row["scenario_id"]: row for row in run.scores.to_pylist()}
        for name, row in rows.items():
            planned[name] = PlannedScenario(
                id=name, trials=0, severity=row["severity"] or "normal", tags=row["tags"] or ()
            )
    return planned
