"""One scenario, with a trial of one side beside a trial of the other."""

from collections.abc import Mapping, Sequence

from regate.analyzer.gate.judging import USUAL_TRIALS
from regate.analyzer.reports.html.trials import MOST_RUNS_SEARCHED, Found, trial_pair
from regate.analyzer.rules.verdict import ScenarioChange
from regate.dashboard.site import Site, remembered
from regate.dashboard.ui.controls import Place
from regate.dashboard.ui.markup import render
from regate.warehouse.records import RunRef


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
    candidate_name: str = "Candidate",
) -> str:
    """`runs` are the baseline's, newest first, and the candidate's."""
    site = place.view.site
    ids = frozenset([scenario_id, *(old for old, new in aliases.items() if new == scenario_id)])
    enough = USUAL_TRIALS if baseline_name == "Main" else None
    main = read_trials(site, tuple(runs[0][:MOST_RUNS_SEARCHED]), ids, enough)
    candidate = read_trials(site, tuple(runs[1]), ids)
    wanted = place.number("main_trial", 0), place.number("trial", 0)
    names = baseline_name, candidate_name
    pair = trial_pair(scenario_id, main, candidate, change, blamed=blamed, names=names, wanted=wanted)
    return render("trials", place.view, place=place, **pair)
