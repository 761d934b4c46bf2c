"""One scenario, with a trial of the baseline beside a trial of the candidate."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from regate.analyzer.gate.explanation import explain, fell_short, usual_scores
from regate.analyzer.gate.judging import USUAL_TRIALS
from regate.analyzer.gate.report import ToolPath
from regate.analyzer.reports.html import differences
from regate.analyzer.rules.verdict import ScenarioChange
from regate.dashboard.site import Site, remembered
from regate.dashboard.ui.controls import Place
from regate.dashboard.ui.markup import LONGEST_TEXT, clipped, render
from regate.warehouse.records import RunRef, Score, Trial
from regate.warehouse.runs.pass_marks import pass_mark

Found = list[tuple[str, Trial]]  # with its run's id

MOST_RUNS_SEARCHED = 10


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


@remembered
def read_trials(site: Site, runs: tuple[RunRef, ...], names: frozenset[str], enough: int | None = None) -> Found:
    found: Found = []
    for run in runs:
        trials = site.warehouse.read_trials(run, names, spans=False)
        found += [(run.run_id, trial) for trial in sorted(trials, key=lambda trial: trial.trial)]
        if enough and len(found) >= enough:
            break
    return found


def side_by_side(
    place: Place,
    scenario_id: str,
    runs: tuple[Sequence[RunRef], Sequence[RunRef]],
    aliases: Mapping[str, str],
    change: ScenarioChange | None,
    *,
    blamed: bool,
    baseline_name: str,
) -> str:
    """`runs` are the baseline's, newest first, and the candidate's."""
    site, names = (
        place.view.site,
        frozenset([scenario_id, *(old for old, new in aliases.items() if new == scenario_id)]),
    )
    main = read_trials(site, tuple(runs[0][:MOST_RUNS_SEARCHED]), names, USUAL_TRIALS)
    candidate = read_trials(site, tuple(runs[1]), names)
    usual = usual_scores(trial for _, trial in main)
    explanation = explain(scenario_id, [trial for _, trial in main], [trial for _, trial in candidate])
    focus = change.evaluator if change and blamed else None
    before = _side(_judged(main, usual, focus), explanation.usual_tools, place.number("main_trial", 0), worst=False)
    after = _side(_judged(candidate, usual, focus), explanation.new_tools, place.number("trial", 0), worst=True)

    old, new = (side.chosen.trial if side.chosen else Trial(scenario_id="", trial=0) for side in (before, after))
    calls = [trial.tool_calls for trial in (old, new) if trial.tool_calls is not None]
    at_fault = {"agent"}.union(*(shown.short for shown in after.trials))  # not a judge that merely wavered
    first = {*(after.chosen.short if after.chosen else ()), *([change.evaluator] if change else ())}
    spoke = any(trial.response or trial.error for trial in (old, new))
    return render(
        "trials",
        place.view,
        place=place,
        scenario_id=scenario_id,
        change=change,
        blamed=blamed,
        baseline_name=baseline_name,
        cause=explanation.cause if blamed else None,
        failures=[failure for failure in explanation.failures if failure.evaluator in at_fault],
        prompt=new.prompt or old.prompt,
        before=before,
        after=after,
        compared=len(calls) == 2,
        steps=differences.aligned(old.tool_calls or (), new.tool_calls or ()) if calls else None,
        uncut=differences.MOST_CALLS if any(len(made) > differences.MOST_CALLS for made in calls) else None,
        responses=spoke and differences.marked(*(clipped(_replies(t), LONGEST_TEXT) for t in (old, new))),
        scores=_paired_scores(old, new, first),
    )


def _judged(found: Found, usual: dict[str, float], focus: str | None) -> list[Shown]:
    trials = []
    for run_id, trial in found:
        failed = {
            s.evaluator
            for s in trial.scores
            if s.veto or (s.score is not None and s.score < pass_mark(judged=bool(s.judge)))
        }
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


def _paired_scores(old: Trial, new: Trial, first: set[str]) -> list[tuple[Score | None, Score | None]]:
    left, right = ({score.evaluator: score for score in trial.scores} for trial in (old, new))
    return [(left.get(name), right.get(name)) for name in sorted(left | right, key=lambda n: (n not in first, n))]


def _replies(trial: Trial) -> str:
    """A paragraph for each turn, as in the prompt."""
    return "\n\n".join(trial.responses or [trial.response or ""])
