"""One scenario, with a trial of one side beside a trial of the other."""

from collections.abc import Mapping, Sequence

from regate.analyzer.reports.html.trials import Found, read_trials, trial_pair
from regate.analyzer.rules.verdict import ScenarioChange
from regate.dashboard.site import Site, remembered
from regate.dashboard.ui.controls import Place
from regate.dashboard.ui.markup import render
from regate.warehouse.records import RunRef


@remembered
def _read(site: Site, runs: tuple[RunRef, ...], name: str, earlier: frozenset[str], *, of_main: bool) -> Found:
    return read_trials(site.warehouse, runs, [name], dict.fromkeys(earlier, name), of_main=of_main)[name]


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
    earlier = frozenset(old for old, new in aliases.items() if new == scenario_id)
    main = _read(site, tuple(runs[0]), scenario_id, earlier, of_main=baseline_name == "Main")
    candidate = _read(site, tuple(runs[1]), scenario_id, earlier, of_main=False)
    wanted = place.number("main_trial", 0), place.number("trial", 0)
    names = baseline_name, candidate_name
    pair = trial_pair(scenario_id, main, candidate, change, blamed=blamed, names=names, wanted=wanted)
    return render("trials", place.view, place=place, **pair)
