"""Every scenario on main, run by run."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import streamlit as st
from markupsafe import Markup

from regate.analyzer.history.grids import Grid, grids_of_cells
from regate.analyzer.history.stories import RECENT_RUNS, STATES, Story
from regate.analyzer.reports.html.markup import day
from regate.dashboard import lookups
from regate.dashboard.server.access import Visitor
from regate.dashboard.site import View, remembered
from regate.dashboard.ui import controls, hints
from regate.dashboard.ui.controls import Place
from regate.dashboard.ui.markup import render, show
from regate.dashboard.views import trends
from regate.datasets.support.wording import counted, listed
from regate.warehouse.records import RunInfo, renames

PAGE_SIZE = 25
QUESTION = "What is each scenario's story?"
COLUMNS = (
    "scenario",
    "state",
    "since_run",
    "since_commit",
    "passed",
    "scored",
    "rate_before",
    "quarantined",
    "flakiness",
)
ORDERS = {"urgent": "Most urgent first", "flaky": "Flakiest first"}


@dataclass(frozen=True)
class Strips:
    """Draws a scenario's row of the heat map. A page has a thousand cells, so each run's words are escaped once."""

    grid: Grid | None  # None if the evaluator scored nothing in these runs
    runs: list[RunInfo]
    links: list[Markup]
    labels: list[Markup]

    @classmethod
    def of(cls, view: View, evaluator: str | None = None, offset: int = 0) -> "Strips":
        main = lookups.main(view)
        runs = main.runs[: len(main.runs) - offset][-RECENT_RUNS:]
        cells = view.history.cells(view.series, RECENT_RUNS, evaluator, offset)
        grids = grids_of_cells(cells, [run.run_id for run in runs], renames(main.scenarios.values()))
        links = [Markup.escape(view.link("run", run=run.run_id)) for run in runs]
        labels = [Markup.escape(f"{day(run.started_at, view)}, {run.run_id}") for run in runs]
        return cls(grids.get(evaluator), runs, links, labels)

    def cells(self, story: Story) -> Iterable[tuple[Markup, Markup, int, int, int, int]]:
        if self.grid is None or (column := self.grid.places.get(story.scenario_id)) is None:
            return []
        counts = (self.grid.expected, self.grid.scored, self.grid.passed, self.grid.vetoes)
        expected, scored, passed, vetoes = (each[:, column].astype(int).tolist() for each in counts)
        return zip(self.links, self.labels, expected, scored, passed, vetoes, strict=True)


def page(place: Place, _: Visitor) -> None:
    view = place.view
    if not lookups.main(view).evaluators:
        show("title", question=QUESTION, answer="Main has no runs yet", more=hints.no_baseline())
        return
    counts: Counter[str] = Counter(story.state for story in _stories(place))
    show("title", question=QUESTION, answer=_summary(counts), more=_beyond_scenarios(place))
    with controls.row():
        states = {"all": "All"} | {state: state.capitalize() for state in STATES if counts[state]}
        controls.chips(place, "state", states, {"all": counts.total(), **counts})
        if len(lookups.main(view).evaluators) > 1:
            controls.select(place, "evaluator", "Evaluator", _evaluators(view), 150)
        if tags := lookups.main(view).tags:
            controls.select(place, "tag", "Tag", {"": "All tags"} | {tag: f"#{tag}" for tag in tags}, 120)
        if _flakiness(place):
            controls.select(place, "order", "Order", _orders(place), 170)
        controls.search(place, "Scenario or tag", 160)
        controls.download("scenarios", COLUMNS, lambda: _rows(place))
    st.html(_heat_map(place))


def _summary(counts: Counter[str]) -> str:
    parts = [f"{counts[state]:,} {state}" for state in STATES if counts[state] and state != "steady"]
    if not parts:
        return f"{'All ' if counts.total() > 1 else ''}{counted(counts.total(), 'scenario')} steady"
    return f"{', '.join(parts)}, of {counted(counts.total(), 'scenario')}"


def _beyond_scenarios(place: Place) -> str:
    """What no single row shows."""
    main = lookups.main(place.view)
    lasting = (fall for fall in main.declines if fall.current and not fall.scenario_id)
    falls = [f"{trends.what(main, fall)} from {fall.before:.0%} to {fall.after:.0%}" for fall in lasting]
    said = f"Taken together they have fallen: {listed(falls, 3)}. See Health. " if falls else ""
    return said + lookups.left_out(place.view)


def _orders(place: Place) -> dict[str, str]:
    return dict(reversed(ORDERS.items())) if place.get("state") == "flaky" else ORDERS


def _flakiness(place: Place) -> dict[str, float]:
    return lookups.main(place.view).flakiness(_evaluator(place))


def _evaluators(view: View) -> dict[str, str]:
    return {"": "All evaluators"} | {name: name for name in lookups.main(view).evaluators}


def _evaluator(place: Place) -> str | None:
    return place.one_of("evaluator", _evaluators(place.view)) or None


def _stories(place: Place) -> list[Story]:
    return lookups.stories(place.view, _evaluator(place))


def _offset(place: Place) -> int:
    return min(place.number("back", 0), max(len(lookups.main(place.view).runs) - 1, 0))


def _matching(place: Place) -> list[Story]:
    main, stories, wanted = lookups.main(place.view), _stories(place), place.sought()
    state = place.one_of("state", ["all", *(story.state for story in stories)])
    tag = place.one_of("tag", ["", *main.tags])

    def fits(name: str) -> bool:
        tags = main.scenarios[name].tags if name in main.scenarios else ()
        named = wanted in name.casefold() or any(wanted in f"#{each}".casefold() for each in tags)
        return named and tag in ("", *tags)

    found = [story for story in stories if state in ("all", story.state) and fits(story.scenario_id)]
    if place.one_of("order", _orders(place)) == "flaky":
        flakiness = _flakiness(place)
        found.sort(key=lambda story: -flakiness.get(story.scenario_id, -1))
    return found


@remembered
def _heat_map(place: Place) -> str:
    view, stories, offset = place.view, _matching(place), _offset(place)
    older = offset + RECENT_RUNS
    return render(
        "heat_map",
        view,
        paging=place.paged(len(stories), PAGE_SIZE),
        stories=stories,
        strips=Strips.of(view, _evaluator(place), offset),
        flakiness=_flakiness(place),
        quarantined=lookups.main(view).quarantined,
        older=older < len(lookups.main(view).runs) and place.link(back=older),
        newer=offset and place.link(back=max(offset - RECENT_RUNS, 0) or None),
    )


def _rows(place: Place) -> Iterable[list[object]]:
    held, flakiness = lookups.main(place.view).quarantined, _flakiness(place)
    for story in _matching(place):
        since = [story.change.first_bad.run_id, story.change.first_bad.commit] if story.change else [None, None]
        yield [
            story.scenario_id,
            story.state,
            *since,
            story.passed,
            story.scored,
            story.before,
            story.scenario_id in held,
            flakiness.get(story.scenario_id),
        ]
