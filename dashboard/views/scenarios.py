"""Every scenario on main, run by run."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import streamlit as st
from markupsafe import Markup

from regate.analyzer.health.stories import STATES, Stories, Story
from regate.dashboard import lookups
from regate.dashboard.server.access import Visitor
from regate.dashboard.site import View, remembered
from regate.dashboard.ui import controls
from regate.dashboard.ui.controls import Place
from regate.dashboard.ui.markup import day, render, show
from regate.datasets.support.wording import counted

PAGE_SIZE = 25
QUESTION = "What is each scenario's story?"
COLUMNS = ("scenario", "state", "since_run", "since_commit", "passed", "scored", "rate_before", "quarantined")
NO_BASELINE = "Record one with `collector run --branch main` or `collector import FILE --branch main`."


@dataclass(frozen=True)
class Strips:
    """Draws a scenario's row of the heat map. A page has a thousand cells, so each run's words are escaped once."""

    stories: Stories
    runs: list[dict[str, Any]]
    links: list[Markup]
    labels: list[Markup]

    @classmethod
    def of(cls, view: View, stories: Stories) -> "Strips":
        runs = stories.runs.to_pylist()
        links = [Markup.escape(view.link("run", run=run["run_id"])) for run in runs]
        labels = [Markup.escape(f"{day(run['started_at'], view)}, {run['run_id']}") for run in runs]
        return cls(stories, runs, links, labels)

    def cells(self, story: Story) -> Iterable[tuple[Markup, Markup, int, int, int, int]]:
        grids = (self.stories.expected, self.stories.scored, self.stories.passed, self.stories.vetoes)
        expected, scored, passed, vetoes = (grid[story.row].tolist() for grid in grids)
        return zip(self.links, self.labels, expected, scored, passed, vetoes, strict=True)


def page(place: Place, _: Visitor) -> None:
    view = place.view
    if not lookups.evaluators(view):
        show("title", question=QUESTION, answer="Main has no runs yet", more=NO_BASELINE)
        return
    counts: Counter[str] = Counter(story.state for story in _stories(place).stories)
    show("title", question=QUESTION, answer=summary(counts), more="")
    with controls.row():
        states = {"all": "All"} | {state: state.capitalize() for state in STATES if counts[state]}
        controls.chips(place, "state", states, {"all": counts.total(), **counts})
        if len(lookups.evaluators(view)) > 1:
            controls.select(place, "evaluator", "Evaluator", _evaluators(view), 190)
        controls.search(place, "Scenario or tag", 190)
        controls.download("scenarios", COLUMNS, lambda: _rows(place))
    st.html(_heat_map(place))


def summary(counts: Counter[str]) -> str:
    parts = [f"{counts[state]:,} {state}" for state in STATES if counts[state] and state != "steady"]
    if not parts:
        return f"{'All ' if counts.total() > 1 else ''}{counted(counts.total(), 'scenario')} steady"
    return f"{', '.join(parts)}, of {counted(counts.total(), 'scenario')}"


def quarantined(view: View) -> frozenset[str]:
    return lookups.policy(view)[0].quarantined(datetime.now(UTC).date())


def _evaluators(view: View) -> dict[str, str]:
    return {"": "All evaluators"} | {name: name for name in lookups.evaluators(view)}


def _stories(place: Place) -> Stories:
    evaluator = place.one_of("evaluator", _evaluators(place.view)) or None
    return lookups.stories(place.view, evaluator, _offset(place))


def _offset(place: Place) -> int:
    return min(place.number("back", 0), max(lookups.main_runs(place.view) - 1, 0))


def _matching(place: Place) -> list[Story]:
    stories, wanted = _stories(place).stories, place.get("q").casefold()
    tags = {name: scenario.tags for name, scenario in lookups.planned(place.view).items()}
    state = place.one_of("state", ["all", *(story.state for story in stories)])
    return [
        story
        for story in stories
        if state in ("all", story.state)
        and (wanted in story.scenario_id.casefold() or wanted in map(str.casefold, tags.get(story.scenario_id, ())))
    ]


@remembered
def _heat_map(place: Place) -> str:
    view, stories, offset = place.view, _matching(place), _offset(place)
    older = offset + lookups.STORY_RUNS
    return render(
        "heat_map",
        view,
        paging=place.paged(len(stories), PAGE_SIZE),
        stories=stories,
        strips=Strips.of(view, _stories(place)),
        quarantined=quarantined(view),
        older=older < lookups.main_runs(view) and place.link(back=older),
        newer=offset and place.link(back=max(offset - lookups.STORY_RUNS, 0) or None),
    )


def _rows(place: Place) -> Iterable[list[object]]:
    runs, held = _stories(place).runs.to_pylist(), quarantined(place.view)
    for story in _matching(place):
        since = runs[story.since] if story.since else {}
        figures = [story.passed, story.scored, story.before, story.scenario_id in held]
        yield [story.scenario_id, story.state, since.get("run_id"), since.get("commit"), *figures]
