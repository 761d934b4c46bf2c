"""What should the thresholds be?"""

from typing import Any, NamedTuple

import plotly.graph_objects as go
import streamlit as st

from regate.analyzer.calibration.backtest import REAL, STOPS
from regate.analyzer.calibration.replay import PastRun
from regate.analyzer.policy.versions import differences, save_policy
from regate.analyzer.rules.approvals import LABELS
from regate.analyzer.rules.policy import Policy
from regate.dashboard import lookups
from regate.dashboard.server.access import Visitor
from regate.dashboard.site import View, remembered
from regate.dashboard.ui import charts, controls, theme
from regate.dashboard.ui.controls import Columns, Place
from regate.dashboard.ui.markup import heading, render, show
from regate.dashboard.views import drafts, replays, versions
from regate.dashboard.views.replays import Stage
from regate.datasets.support.wording import counted
from regate.warehouse.decisions.records import Outcome

QUESTION = "What should the thresholds be?"
WINDOWS = {"100": "Last 100 runs", "500": "Last 500 runs"}
BUDGETS = (0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5)
PAGE_SIZE = 8


class Flip(NamedTuple):
    run: PastRun
    before: Outcome
    after: Outcome


COLUMNS: Columns[Flip] = {
    "run": lambda flip: flip.run.run_id,
    "verdict": lambda flip: flip.run.verdict_id,
    "started_at": lambda flip: flip.run.started_at,
    "branch": lambda flip: flip.run.branch,
    "before": lambda flip: flip.before,
    "after": lambda flip: flip.after,
    "review": lambda flip: flip.run.label,
}


def page(place: Place, visitor: Visitor) -> None:
    view, (current, version), draft = place.view, lookups.policy(place.view), drafts.draft(place)
    head = st.container()
    dials, results = st.columns([1, 2.3])
    with dials, st.container(key="card-dials"):
        drafts.dials(place)
    with results:
        wanted = int(place.one_of("last", WINDOWS))
        stage = replays.stage(view, wanted)
        last = wanted if stage >= Stage.WEIGHED else replays.FIRST_RUNS
        with st.spinner("Replaying past runs…"):
            tried, flips = replays.tried(view, last, draft), _flips(place, last)
        with st.container(key="card-draft"):
            if draft != current:
                _save(place, draft, visitor)
            elif stage < Stage.CALIBRATED:
                show("small", text="Working out the calibrated proposal…")
            else:
                st.html(_proposal(view, last))
        st.html(_figures(place, last))
        if curve := _curve(place, last):
            with st.container(key="card-curve"):
                heading("Catches against false stops", "Each point is another budget. Click one to try it.")
                charts.plot(curve, "The share of regressions caught against the share of harmless changes stopped")
        with controls.row(align="center"):
            heading("Verdicts that this draft flips" if draft != current else "Verdicts that would differ today")
            if sum(lookups.run_counts(view).values()) > int(min(WINDOWS)):
                controls.select(place, "last", "Runs to replay", WINDOWS, 150)
            found = controls.sifted(place, "flips", flips, COLUMNS)
        words = {"labels": LABELS, "real": REAL, "stops": STOPS, "drafted": draft != current}
        show("flips", view, flips=found, paging=place.paged(len(found), PAGE_SIZE), **words)
    in_force = f"Version {version} is in force" if version else "The defaults are in force"
    flipped = f"This draft flips {len(flips)} of {counted(len(tried.runs), 'past verdict')}"
    more = f"These figures are of the last {last} runs; the last {wanted} are being replayed." if last < wanted else ""
    head.html(render("title", question=QUESTION, answer=in_force if draft == current else flipped, more=more))
    versions.section(place, visitor)
    if stage < Stage.CALIBRATED:
        replays.advance(view, wanted, stage)


@remembered
def _proposal(view: View, last: int) -> str:
    proposal = replays.proposal(view, last)
    return render("proposal", proposal=proposal, link=drafts.link(view, proposal.policy))


@remembered
def _figures(place: Place, last: int) -> str:
    policies = lookups.policy(place.view)[0], drafts.draft(place)
    current, draft = (replays.tried(place.view, last, policy) for policy in policies)
    return render("backtest", current=current, draft=draft, drafted=policies[0] != policies[1])


@remembered
def _flips(place: Place, last: int) -> list[Flip]:
    """A draft is held against the policy in force, so that it is not credited with what earlier versions changed."""
    current, draft = lookups.policy(place.view)[0], drafts.draft(place)
    in_force = {run.run_id: outcome for run, outcome in replays.tried(place.view, last, current).runs}
    flips = (
        Flip(run, run.outcome if draft == current else in_force.get(run.run_id, run.outcome), outcome)
        for run, outcome in replays.tried(place.view, last, draft).runs
    )
    return [flip for flip in flips if flip.before != flip.after]


@remembered
def _curve(place: Place, last: int) -> go.Figure | None:
    view, draft, current = place.view, drafts.draft(place), lookups.policy(place.view)[0]

    def trace(policies: list[Policy], **look: Any) -> dict[str, Any]:
        tried = [replays.tried(view, last, policy) for policy in policies]
        return look | {
            "type": "scatter",
            "x": [each.false_stops and each.false_stops.estimate for each in tried],
            "y": [each.misses and 1 - each.misses.estimate for each in tried],
            "hovertext": [f"Budget {policy.false_stops * 100:g}%" for policy in policies],
            "hovertemplate": "%{hovertext}: catches %{y:.0%}, stops %{x:.0%} falsely<extra></extra>",
            "customdata": [place.link(false_stops=f"{policy.false_stops:g}") for policy in policies],
            "cliponaxis": False,
        }

    budgets = [draft.model_copy(update={"false_stops": share}) for share in sorted({*BUDGETS, draft.false_stops})]
    traces = [trace(budgets, mode="lines+markers", line={"color": theme.LINE, "width": 1.6}, marker={"size": 6})]
    if None in (*traces[0]["x"], *traces[0]["y"]):
        return None
    ring = {"symbol": "circle-open", "size": 15, "color": theme.QUIET, "line": {"width": 2}}
    traces += [trace([current], mode="markers+text", marker=ring, text=["In force"], textposition="bottom right")]
    if draft != current:
        diamond = {"symbol": "diamond", "size": 12, "color": theme.WARN}
        traces += [trace([draft], mode="markers+text", marker=diamond, text=["Draft"], textposition="top center")]
    axis = {"tickformat": ".0%", "gridcolor": theme.GRID, "fixedrange": True, "zeroline": False}
    widest, lowest = max(x for t in traces for x in t["x"]), min(y for t in traces for y in t["y"])
    return charts.figure(
        traces,
        240,
        xaxis=axis | {"title": {"text": "Harmless changes stopped"}, "range": [-0.01, max(widest, 0.1) + 0.03]},
        yaxis=axis | {"title": {"text": "Regressions caught"}, "range": [max(lowest - 0.12, -0.03), 1.03]},
        margin={"l": 0, "r": 8, "t": 14, "b": 0},
    )


def _save(place: Place, draft: Policy, visitor: Visitor) -> None:
    view, (current, version) = place.view, lookups.policy(place.view)
    show("draft", changes=differences(current, draft), reset=view.link("thresholds"))
    if not visitor.may_review:
        return

    def save() -> None:
        author, note = visitor.author(), st.session_state["note"]
        save_policy(view.warehouse, view.series.suite, draft, author, note, based_on=version)
        st.query_params.from_dict(view.address)

    with st.form("save", border=False), controls.row():
        st.text_input("Note", key="note", placeholder="Why? It is kept with the version.", label_visibility="collapsed")
        saved = controls.attempt(save, f"Saved. The gate now uses version {version + 1}.")
        st.form_submit_button(f"Save as version {version + 1}", type="primary", on_click=saved)
