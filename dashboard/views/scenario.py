"""What is this scenario's story?"""

from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Any

import plotly.graph_objects as go
import streamlit as st

from regate.analyzer.history.stories import RECENT_RUNS, Story
from regate.analyzer.policy.quarantine import lift, quarantine
from regate.analyzer.policy.versions import stored_policy
from regate.analyzer.reports.html.markup import day
from regate.analyzer.rules.policy import Policy, Quarantine
from regate.dashboard import lookups
from regate.dashboard.server.access import Visitor
from regate.dashboard.site import View, remembered
from regate.dashboard.ui import charts, controls, writes
from regate.dashboard.ui.controls import Columns, Place, fields
from regate.dashboard.ui.markup import heading, message, render, show
from regate.dashboard.views.scenarios import Strips
from regate.datasets.support.errors import RegateError
from regate.datasets.support.validation import did_you_mean
from regate.datasets.support.wording import counted
from regate.warehouse.trends.tool_paths import PathTaken

PATH_RUNS = 20
PAGE_SIZE = 10
MOST_PANELS = 12
PATH_COLUMNS: Columns[PathTaken] = {
    "tools": lambda path: " > ".join(path.tools),
    **fields("trials", "passed", "last_run_id"),
}
USUAL_QUARANTINE = timedelta(days=14)
ADVICE = {
    "flaky": "It would still run and show, but only a veto in it could stop a change.",
    "got worse": "It got worse at one point and stayed so, which needs a fix. A quarantine would only hide that.",
    "fell with others": "It may have fallen with the rest of its tag or suite: see Health before you hide it.",
    "broken": "It is broken rather than flaky, so it needs a fix. A quarantine would only hide that.",
}


@dataclass(frozen=True)
class Told:
    story: Story
    head: str
    strip: str
    figure: go.Figure | None
    flat: str
    paths: list[PathTaken]


def page(place: Place, visitor: Visitor) -> None:
    view, name = place.view, place.get("scenario")
    if name in lookups.main(view).quarantined and name not in lookups.main(view).scenarios:
        message(f"Main's newest run has no scenario {name!r}, but it is still in quarantine.")
        with st.container(key="card-quarantine"):
            _quarantine(view, name, None, visitor)
        return
    told = _tell(view, name)
    head, side = st.columns([1.75, 1], gap="large")
    head.html(told.head)
    with side, st.container(key="card-quarantine"):
        _quarantine(view, name, _state(view, told.story), visitor)
    st.html(told.strip)
    _paths(place, told.paths)
    with st.container(key="card-evaluators"):
        heading("Score on each evaluator", "Click a run to read its trials." if told.figure else "")
        if told.figure:
            charts.plot(told.figure, "The scenario's score on each evaluator, run by run")
        if told.flat:
            show("small", text=told.flat)


def _paths(place: Place, paths: list[PathTaken]) -> None:
    runs = counted(min(PATH_RUNS, len(lookups.main(place.view).runs)), "run")
    hint = f"In main's last {runs}." if paths else "These runs did not record tool calls."
    with controls.row(align="center"):
        heading("The tool paths it takes", hint)
        found = controls.sifted(place, "paths", paths, PATH_COLUMNS)
    if paths:
        total = sum(path.trials for path in paths)
        show("tool_paths", place.view, paths=found, total=total, paging=place.paged(len(found), PAGE_SIZE))


@remembered
def _tell(view: View, name: str) -> Told:
    stories = lookups.stories(view)
    story = next((story for story in stories if story.scenario_id == name), None)
    if story is None:
        hint = did_you_mean(name, [story.scenario_id for story in stories])
        raise RegateError(f"Main's newest run has no scenario {name!r}, so it has no story yet.{hint}")
    planned, strips = lookups.main(view).scenarios.get(name), Strips.of(view)
    names = [name, *(planned.aliases if planned else ())]
    rows = view.history.scenario(view.series, names, RECENT_RUNS).to_pylist()
    latest = view.warehouse.read_trials(view.warehouse.find_run(rows[-1]["run_id"]), names, spans=False)
    head = render(
        "scenario_head",
        view,
        story=story,
        sentence=_sentence(view, story),
        trial=latest[0] if latest else None,
        earlier_names=names[1:],
        edited=_last_edit(rows),
    )
    curves, flat = charts.without_flat(_curves(name, rows))
    return Told(
        story,
        head,
        render("scenario_strip", view, story=story, strips=strips),
        charts.panels(view, curves[:MOST_PANELS]) if curves else None,
        flat,
        view.history.tool_paths(view.series, names, PATH_RUNS),
    )


def _sentence(view: View, story: Story) -> str:
    record = f"{story.passed:,} of {counted(story.scored, 'trial')} passed"
    recent = f"{record} in main's last {counted(len(story.rates), 'run')}."
    if (change := story.change) is None:
        return recent
    since = day(change.first_bad.started_at, view)
    moved = f"Its {change.evaluator} went from {change.before:.0%} to {change.after:.0%} on {since}."
    return f"{moved} {recent} Before the change, {story.before:.0%} did."


def _last_edit(rows: list[dict[str, Any]]) -> dict[str, Any] | None:
    """The first run after the scenario or one of its evaluators was last edited."""
    marks: dict[str, str] = {}
    edit = None
    for row in (row for row in rows if row["fingerprint"]):
        if marks.get(row["evaluator"], row["fingerprint"]) != row["fingerprint"]:
            edit = row
        marks[row["evaluator"]] = row["fingerprint"]
    return edit


def _curves(name: str, rows: list[dict[str, Any]]) -> list[charts.Curve]:
    by_evaluator = defaultdict(list)
    for row in rows:
        if row["evaluator"] is not None:
            by_evaluator[row["evaluator"]].append(row)
    return [
        charts.Curve(evaluator, charts.points(own), [row["mean"] for row in own], scenario_id=name)
        for evaluator, own in sorted(by_evaluator.items())
    ]


def _state(view: View, story: Story) -> str:
    """One scenario's few trials may not show a fall that its tag's do."""
    planned = lookups.main(view).scenarios.get(story.scenario_id)
    groups = (None, *(planned.tags if planned else ()))
    fell = any(fall.current and not fall.scenario_id and fall.tag in groups for fall in lookups.main(view).declines)
    return "fell with others" if fell and story.state == "flaky" else story.state


def _entry(policy: Policy, name: str) -> Quarantine | None:
    today = datetime.now(UTC).date()
    return next((entry for entry in policy.quarantines if entry.scenario_id == name and entry.until >= today), None)


def _quarantine(view: View, name: str, state: str | None, visitor: Visitor) -> None:
    suite, held = view.series.suite, _entry(lookups.policy(view)[0], name)
    planned = lookups.main(view).scenarios.get(name)
    critical = planned is not None and planned.severity == "critical"
    advice = "A critical scenario cannot be quarantined." if critical else ADVICE.get(state or "")
    show("quarantine", view, held=held, advice=advice or "It is not flaky, so it needs none.")
    if not visitor.may_review:
        show("small", text=writes.VIEW_ONLY)
    if critical or not visitor.may_review:
        return
    seen, offered = writes.as_first_seen(f"quarantine-{name}", (held, state == "flaky"))
    usual, visit = datetime.now(UTC).date() + USUAL_QUARANTINE, writes.visit()

    def author() -> str:
        if _entry(stored_policy(view.warehouse, suite)[0], name) != seen:
            visit.seen = {}
            raise RegateError(f"Nothing was stored: someone has just changed the quarantine of {name}.")
        return visitor.author()

    if seen:
        release = writes.attempt(lambda: lift(view.warehouse, suite, name, author()), "The quarantine is lifted.")
        st.button("Lift the quarantine", f"lift-{name}", on_click=release)
        return

    def confine() -> None:
        typed, reason = st.session_state[f"until-{name}"].strip(), st.session_state[f"why-{name}"]
        quarantine(view.warehouse, suite, name, _date(typed, usual), author(), reason)

    fold = st.container() if offered else st.expander("Quarantine it anyway", type="compact")
    with fold, st.form(f"quarantine-{name}", border=False):
        hidden: Any = {"label_visibility": "collapsed"}
        st.text_input("Reason", key=f"why-{name}", placeholder="Why? It is kept with your name.", **hidden)
        with controls.row():
            # Streamlit's date field would send its default in place of a date that it rejects.
            st.text_input("Last day", str(usual), key=f"until-{name}", placeholder=str(usual), width=130, **hidden)
            st.form_submit_button("Quarantine until then", on_click=writes.attempt(confine, "It is in quarantine."))


def _date(typed: str, usual: date) -> date:
    try:
        return date.fromisoformat(typed.replace("/", "-")) if typed else usual
    except ValueError:
        raise RegateError(f"Nothing was stored: {typed!r} is no date. Write the last day like {usual}.") from None
