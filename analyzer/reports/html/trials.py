"""One scenario, with a trial of the baseline beside a trial of the candidate."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from math import nan
from statistics import fmean
from typing import Any

from regate.analyzer.gate.explanation import explain, fell_short, usual_scores
from regate.analyzer.gate.judging import USUAL_TRIALS
from regate.analyzer.gate.report import ToolPath
from regate.analyzer.reports.html import differences
from regate.analyzer.reports.html.conversation import paired_turns
from regate.analyzer.rules.verdict import ScenarioChange
from regate.warehouse.records import RunRef, Score, Trial
from regate.warehouse.runs.pass_marks import has_failed
from regate.warehouse.store import Warehouse

Found = list[tuple[str, Trial]]  # with its run's id

MOST_RUNS_SEARCHED = 10  # of main's, for its usual trials
GAIN = 0.1


@dataclass(frozen=True)
class Shown:
    run_id: str
    trial: Trial
    short: frozenset[str]  # the evaluators that it failed, and the blamed one if it fell short of main there

    @property
    def scored(self) -> bool:
        return any(score.score is not None for score in self.trial.scores)

    @property
    def tools(self) -> tuple[str, ...]:
        return tuple(call.name for call in self.trial.tool_calls or ())


@dataclass(frozen=True)
class Side:
    trials: list[Shown]
    chosen: Shown | None

    @property
    def good(self) -> int:
        return sum(shown.scored and not shown.short for shown in self.trials)


def read_trials(
    warehouse: Warehouse, runs: Sequence[RunRef], names: Collection[str], aliases: Mapping[str, str], *, of_main: bool
) -> dict[str, Found]:
    """By scenario. Of main's runs, which come newest first, only as many are read as show its usual trials."""
    found: dict[str, Found] = {name: [] for name in names}
    for run in runs[:MOST_RUNS_SEARCHED] if of_main else runs:
        wanted = {name for name, trials in found.items() if not of_main or len(trials) < USUAL_TRIALS}
        wanted |= {old for old, new in aliases.items() if new in wanted}
        trials = warehouse.read_trials(run, wanted, spans=False) if wanted else []
        for trial in sorted(trials, key=lambda trial: trial.trial):
            name = trial.scenario_id if trial.scenario_id in found else aliases[trial.scenario_id]
            found[name].append((run.run_id, trial))
    return found


def trial_pair(
    scenario_id: str,
    main: Found,
    candidate: Found,
    change: ScenarioChange | None,
    *,
    blamed: bool,
    names: tuple[str, str] = ("Main", "Candidate"),
    wanted: tuple[int, int] = (0, 0),
) -> dict[str, Any]:
    """What the template `trials` shows. `wanted` are places from 1; 0 asks for a typical trial."""
    if change and change.main_trials and names[0] == "Main":  # older trials are from before it changed on main
        main = main[: change.main_trials]
    usual = usual_scores(trial for _, trial in main)
    explanation = explain(scenario_id, [trial for _, trial in main], [trial for _, trial in candidate])
    focus = change.evaluator if change and blamed else None
    # A gain is shown the other way round: as it used to fail, and as it now passes.
    gained = _mean(candidate) > _mean(main) + GAIN and not blamed
    before = _side(_judged(main, usual, focus), explanation.usual_tools, wanted[0], worst=gained)
    after = _side(_judged(candidate, usual, focus), explanation.new_tools, wanted[1], worst=not gained)

    old, new = (side.chosen.trial if side.chosen else None for side in (before, after))
    at_fault = {"agent"}.union(*(shown.short for shown in after.trials))  # not a judge that merely wavered
    first = {*(after.chosen.short if after.chosen else ()), *([change.evaluator] if change else ())}
    return {
        "scenario_id": scenario_id,
        "change": change,
        "blamed": blamed,
        "names": names,
        "cause": explanation.cause if blamed else None,
        "failures": [failure for failure in explanation.failures if failure.evaluator in at_fault],
        "before": before,
        "after": after,
        "turns": paired_turns(old, new),
        "scores": _paired_scores(old, new, first),
    }


def _mean(found: Found) -> float:
    """Of each trial's lowest score."""
    scores = ([score.score for score in trial.scores if score.score is not None] for _, trial in found)
    return fmean([min(each) for each in scores if each] or [nan])


def _judged(found: Found, usual: dict[str, float], focus: str | None) -> list[Shown]:
    trials = []
    for run_id, trial in found:
        failed = {score.evaluator for score in trial.scores if has_failed(score)}
        lower = {s.evaluator for s in trial.scores if s.evaluator == focus and fell_short(s, usual)}
        trials.append(Shown(run_id, trial, frozenset(failed | lower)))
    return trials


def _side(trials: list[Shown], path: ToolPath | None, wanted: int, *, worst: bool) -> Side:
    """Unless a trial is asked for: a typical good one of the baseline, and a typical bad one of the candidate."""
    if 1 <= wanted <= len(trials):
        return Side(trials, trials[wanted - 1])
    ways = Counter(map(_way, trials))

    def fitness(shown: Shown) -> tuple[bool, bool, bool, int, int]:
        on_path, faults = path is not None and shown.tools == path.tools, len(shown.short)
        return bool(faults) == worst, shown.scored != worst, on_path, faults if worst else -faults, ways[_way(shown)]

    return Side(trials, max(trials, key=fitness, default=None))


def _way(shown: Shown) -> str:
    return differences.as_text([[call.name, call.arguments] for call in shown.trial.tool_calls or ()])


def _paired_scores(old: Trial | None, new: Trial | None, first: set[str]) -> list[tuple[Score | None, Score | None]]:
    left, right = ({score.evaluator: score for score in trial.scores} if trial else {} for trial in (old, new))
    return [(left.get(name), right.get(name)) for name in sorted(left | right, key=lambda n: (n not in first, n))]
