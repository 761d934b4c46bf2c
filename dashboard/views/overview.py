"""Is main healthy?"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import plotly.graph_objects as go
import streamlit as st

from regate.analyzer.history.model import LEAST_RUNS
from regate.analyzer.history.stories import STATES
from regate.analyzer.reports.html.markup import day
from regate.dashboard import lookups
from regate.dashboard.server.access import Visitor
from regate.dashboard.site import View, remembered
from regate.dashboard.ui import charts, controls, hints
from regate.dashboard.ui.charts import Curve
from regate.dashboard.ui.controls import Paging, Place
from regate.dashboard.ui.markup import heading, message, render, show
from regate.dashboard.views import trends, verdicts
from regate.datasets.support.wording import counted, listed

QUESTION = "Is main healthy?"
WINDOWS = {"60": "Last 60 runs", "20": "Last 20 runs", "200": "Last 200 runs", "all": "All runs"}
MOST_PANELS = 8
MOST_CHANGES = 200  # that are grouped by their commits
COUNTED_VERDICTS = 30
ROOM = 9  # lines beside the chart
COLUMNS = ("run_id", "started_at", "commit", "evaluator", "tag", "scenarios", "expected", "scored", "mean", "noise")


@dataclass(frozen=True)
class Health:
    head: str
    trend: go.Figure | None
    banded: bool
    attention: str
    panels_title: str
    paging: Paging
    panels: go.Figure | None
    flat: str
    costs: go.Figure | None


def page(place: Place, _: Visitor) -> None:
    view = place.view
    if not lookups.main(view).evaluators:
        more = f"{lookups.left_out(view)} {hints.no_baseline()}".strip()
        show("title", question=QUESTION, answer="Main has no runs yet", more=more)
        st.html(_recent(view))
        return
    health = _health(place)
    st.html(health.head)
    chart, attention = st.columns([2.1, 1])
    with chart, st.container(key="card-trend", height="stretch"):
        with controls.row(align="center"):
            heading("Mean score")
            for name, options in _filters(view).items():
                if len(options) > 2:
                    controls.select(place, name, name.capitalize(), options, 150)
            controls.download("trend", COLUMNS, lambda: _rows(place))
        if health.trend:
            charts.plot(health.trend, "Main's mean score, run by run, with its noise band")
            show("trend_key", banded=health.banded)
        else:
            message("In these runs, that evaluator scored no scenario with that tag.")
    attention.html(health.attention)
    if health.panels or health.flat:
        _panels(place, health)
    st.html(_recent(view))
    if health.costs:
        with st.container(key="card-costs"):
            heading("Cost and latency")
            charts.plot(health.costs, "Cost, latency and tokens, run by run")


def _panels(place: Place, health: Health) -> None:
    with st.container(key="card-panels"):
        with controls.row(align="center"):
            heading(health.panels_title, "The largest lasting drop first." if health.paging.pages > 1 else "")
            if len(groupings := _groupings(place.view)) > 1:
                controls.chips(place, "by", groupings, width="content")
        if health.panels:
            charts.plot(health.panels, health.panels_title)
        if health.flat:
            show("small", text=health.flat)
        if health.paging.pages > 1:
            show("pager", paging=health.paging)


@remembered
def _filters(view: View) -> dict[str, dict[str, str]]:
    return {
        "evaluator": {"": "All evaluators"} | {name: name for name in lookups.main(view).evaluators},
        "tag": {"": "All tags"} | {name: name for name in lookups.main(view).tags},
        "last": WINDOWS if len(lookups.main(view).runs) > 20 else {"60": WINDOWS["60"]},
    }


def _groupings(view: View) -> dict[str, str]:
    return {name: f"By {name}" for name in ("evaluator", "tag") if len(_filters(view)[name]) > 2}


def _last(place: Place) -> int | None:
    window = place.one_of("last", _filters(place.view)["last"])
    return None if window == "all" else int(window)


def _chosen(place: Place, name: str) -> str | None:
    return place.one_of(name, _filters(place.view)[name]) or None


def _rows(place: Place) -> Iterable[list[object]]:
    view, evaluator = place.view, _chosen(place, "evaluator")
    rows = view.history.trend(view.series, _last(place), _chosen(place, "tag")).to_pylist()
    return ([row[name] for name in COLUMNS] for row in rows if evaluator in (None, row["evaluator"]))


@remembered
def _health(place: Place) -> Health:
    view, last = place.view, _last(place)
    evaluator, tag = _chosen(place, "evaluator"), _chosen(place, "tag")
    suite, grouping = trends.by_evaluator(view, last, None), place.one_of("by", _groupings(view) or [""])
    chosen = trends.by_evaluator(view, last, tag)
    groups = trends.by_tag(view, last, evaluator) if grouping == "tag" else chosen
    curves, flat = charts.without_flat([curve for name, curve in groups.items() if name] if grouping else [])
    costs, paging = trends.costs(view, last), place.paged(len(curves), MOST_PANELS)
    return Health(
        head=_head(view, suite[None]),
        trend=charts.trend(view, chosen[evaluator]) if evaluator in chosen else None,
        banded=evaluator in chosen and any(low is not None for low in chosen[evaluator].low),
        attention=_attention(view),
        panels_title=f"Each {grouping}",
        paging=paging,
        panels=charts.panels(view, paging.of(curves)) if curves else None,
        flat=flat,
        costs=charts.panels(view, costs) if costs else None,
    )


def _attention(view: View) -> str:
    main, waiting = lookups.main(view), lookups.waiting(view)
    lasting = [decline for decline in main.declines if decline.current]
    past = [change for change in main.changes if not (change.current or change.scenario_id or change.tag)]
    past.sort(key=lambda change: change.first_bad.started_at, reverse=True)
    steps = trends.together([*lasting[:MOST_CHANGES], *past[:MOST_CHANGES]])
    room = ROOM - 2 * min(len(waiting), 4) - 2 * min(max(len(steps), 1), 3)
    stories = [s for s in lookups.stories(view)[: room if room > 1 else 0] if s.rate != 1 or s.state != "steady"]
    named = [(group[0], list(dict.fromkeys(trends.what(main, step) for step in group))) for group in steps]
    early = len(main.runs) < LEAST_RUNS
    return render("attention", view, waiting=waiting, most=3, steps=named, stories=stories, early=early)


def _head(view: View, whole: Curve) -> str:
    answer, more = _answer(view, whole)
    return render(
        "health",
        view,
        question=QUESTION,
        answer=answer,
        more=more,
        whole=whole,
        fallen=any(each.current and not (each.scenario_id or each.tag) for each in lookups.main(view).declines),
        states=Counter(story.state for story in lookups.stories(view)),
        waiting=len(lookups.waiting(view)),
        outcomes=Counter(verdict.outcome for verdict in lookups.recent_verdicts(view)[:COUNTED_VERDICTS]),
    )


def _answer(view: View, whole: Curve) -> tuple[str, str]:
    main, stories = lookups.main(view), lookups.stories(view)
    lasting = [decline for decline in main.declines if decline.current]
    fallen = {decline.scenario_id for decline in lasting}
    states = {
        state: [s.scenario_id for s in stories if s.state == state and s.scenario_id in fallen] for state in STATES
    }
    broken, worse = states["broken"], states["got worse"]
    which = f"{listed(broken, 3)} {'is' if len(broken) == 1 else 'are'} broken. " if broken else ""
    which += f"{listed(worse, 3)} got worse. " if worse else ""
    if vetoed := [story.scenario_id for story in stories if story.vetoed]:
        return "Main trips a veto", f"Its newest run has one in {listed(vetoed, 3)}. {which}{lookups.left_out(view)}"
    if lasting and (fall := lasting[0]).scenario_id is None:
        where = f" on {fall.evaluator}" if len(main.evaluators) > 1 else ""
        where += f" in the tag {fall.tag}" if fall.tag else ""
        points = counted(round(fall.before * 100) - round(fall.after * 100), "point")
        since = day(fall.first_bad.started_at, view)
        return f"Main is down {points}{where} since {since}", which + lookups.left_out(view)
    if lasting:
        what = (
            f"{counted(len(broken), 'scenario')} broke" if broken else f"{counted(len(fallen), 'scenario')} got worse"
        )
        return f"{what} on main", f"{which}The mean hides that. {lookups.left_out(view)}"
    if main.left_out:
        return "Main's newest run is left out", lookups.left_out(view)
    if len(main.runs) < LEAST_RUNS:
        return "Too early to tell", f"Main has {counted(len(main.runs), 'run')}. A trend takes {LEAST_RUNS}."
    calm = f"No lasting drop in the suite, a tag or a scenario, in its {counted(len(main.runs), 'run')}."
    if whole.low and (whole.values[-1] or 0) < (whole.low[-1] or 0):
        return "Main's newest run is unusually low", f"{calm} The next run will show whether it lasts."
    if failing := sum(story.state in ("always failing", "broken") for story in stories):
        return "Main is steady", f"{calm} {counted(failing, 'scenario')} always {'fails' if failing == 1 else 'fail'}."
    return "Main is healthy", calm


@remembered
def _recent(view: View) -> str:
    return verdicts.table(view, lookups.recent_verdicts(view)[:6], title="Recent verdicts")
