"""What should the thresholds be?"""

from typing import Any, NamedTuple

import plotly.graph_objects as go
import streamlit as st

from regate.analyzer.calibration.backtest import REAL, STOPS
from regate.analyzer.calibration.replay import USUAL_RUNS, PastRun
from regate.analyzer.policy.versions import differences, save_policy
from regate.analyzer.rules.approvals import LABELS
from regate.analyzer.rules.policy import Policy
from regate.dashboard import lookups
from regate.dashboard.server.access import Visitor
from regate.dashboard.site import View, remembered
from regate.dashboard.ui import charts, controls, theme, writes
from regate.dashboard.ui.controls import Columns, Place
from regate.dashboard.ui.markup import heading, render, show
from regate.dashboard.views import drafts, replays, versions
from regate.dashboard.views.replays import ReplayView
from regate.datasets.support.wording import counted, listed
from regate.warehouse.decisions.records import Outcome

QUESTION = "What should the thresholds be?"
WINDOWS = {str(runs): f"Last {runs} runs" for runs in (USUAL_RUNS, 100)}
BUDGETS = (0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5)
PAGE_SIZE = 8


class Flip(NamedTuple):
    view: View  # of its variant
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
    "variant": lambda flip: flip.view.series.variant,
}


def page(place: Place, visitor: Visitor) -> None:
    view, (current, version), draft = place.view, lookups.policy(place.view), drafts.draft(place)
    wanted = int(place.one_of("last", WINDOWS))
    variants = replays.of_every_variant(view, wanted)
    own, head = variants[0], st.container()
    dials, results = st.columns([1, 2.3])
    with dials, st.container(key="card-dials"):
        drafts.dials(place)
    with results:
        with st.spinner("Replaying past runs…"):
            replayed, flips = sum(len(each.tried(draft).runs) for each in variants), _flips(place, variants)
        with st.container(key="card-draft"):
            if draft != current:
                _save(place, draft, visitor)
            elif own.calibrated:
                st.html(_proposal(view, own))
            else:
                show("small", text="Working out the calibrated proposal…")
            if not visitor.may_review:
                show("small", text=writes.VIEW_ONLY)
        st.html(_figures(place, own))
        if curve := _curve(place, own):
            with st.container(key="card-curve"):
                heading("Catches against false stops", "Each point is another budget. Click one to try it.")
                charts.plot(curve, "The share of regressions caught against the share of harmless changes stopped")
        with controls.row(align="center"):
            heading("Verdicts that this draft flips" if draft != current else "Verdicts that would differ today")
            if sum(lookups.run_counts(view).values()) > min(map(int, WINDOWS)):
                controls.select(place, "last", "Runs to replay", WINDOWS, 150)
            found = controls.sifted(place, "flips", flips, COLUMNS)
        words = {"labels": LABELS, "real": REAL, "stops": STOPS, "drafted": draft != current, "several": variants[1:]}
        show("flips", view, flips=found, paging=place.paged(len(found), PAGE_SIZE), **words)
    in_force = f"Version {version} is in force" if version else "The defaults are in force"
    flipped = f"This draft flips {len(flips)} of {counted(replayed, 'past verdict')}"
    with head:
        show(
            "title", question=QUESTION, answer=in_force if draft == current else flipped, more=_scope(variants, wanted)
        )
        versions.news(view)
    versions.section(place, visitor)
    replays.advance(view, wanted, variants, [current, *_budgets(draft)])


def _scope(variants: tuple[ReplayView, ...], wanted: int) -> str:
    said = []
    if variants[1:]:
        names = [each.view.series.variant for each in variants]
        said.append(f"The policy governs {listed(names)}. Flips are of them all, and the other figures of {names[0]}.")
    if (last := min(each.last for each in variants)) < wanted:
        said.append(f"These figures are of the last {last} runs; the earlier ones are being replayed.")
    elif not all(each.weighed for each in variants):
        said.append("What has just arrived is being replayed, and is not yet in these figures.")
    return " ".join(said)


@remembered
def _proposal(view: View, replayed: ReplayView) -> str:
    proposal = replayed.proposal()
    return render("proposal", proposal=proposal, link=drafts.link(view, proposal.policy))


@remembered
def _figures(place: Place, replayed: ReplayView) -> str:
    policies = lookups.policy(place.view)[0], drafts.draft(place)
    current, draft = map(replayed.tried, policies)
    return render("backtest", current=current, draft=draft, drafted=policies[0] != policies[1])


@remembered
def _flips(place: Place, variants: tuple[ReplayView, ...]) -> list[Flip]:
    """A draft is held against the policy in force, so that it is not credited with what earlier versions changed."""
    current, draft = lookups.policy(place.view)[0], drafts.draft(place)
    flips = []
    for each in variants:
        in_force = {run.run_id: outcome for run, outcome in each.tried(current).runs}
        flips += [
            Flip(each.view, run, run.outcome if draft == current else in_force.get(run.run_id, run.outcome), outcome)
            for run, outcome in each.tried(draft).runs
        ]
    return sorted((flip for flip in flips if flip.before != flip.after), key=lambda f: f.run.started_at, reverse=True)


def _budgets(draft: Policy) -> list[Policy]:
    return [draft.model_copy(update={"false_stops": share}) for share in sorted({*BUDGETS, draft.false_stops})]


@remembered
def _curve(place: Place, replayed: ReplayView) -> go.Figure | None:
    draft, current = drafts.draft(place), lookups.policy(place.view)[0]

    def trace(policies: list[Policy], **look: Any) -> dict[str, Any]:
        tried = [replayed.tried(policy) for policy in policies]
        return look | {
            "type": "scatter",
            "x": [each.false_stops and each.false_stops.estimate for each in tried],
            "y": [each.misses and 1 - each.misses.estimate for each in tried],
            "hovertext": [f"Budget {policy.false_stops * 100:g}%" for policy in policies],
            "hovertemplate": "%{hovertext}: catches %{y:.0%}, stops %{x:.0%} falsely<extra></extra>",
            "customdata": [place.link(false_stops=f"{policy.false_stops:g}") for policy in policies],
            "cliponaxis": False,
        }

    traces = [
        trace(_budgets(draft), mode="lines+markers", line={"color": theme.LINE, "width": 1.6}, marker={"size": 6})
    ]
    points = set(zip(traces[0]["x"], traces[0]["y"], strict=True))
    if len(points) < 2 or any(None in point for point in points):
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
    view, current, version = place.view, lookups.policy(place.view)[0], versions.seen(place.view)
    show("draft", changes=differences(current, draft), reset=view.link("thresholds"))
    if not visitor.may_review:
        return

    def save() -> None:
        author, note = visitor.author(), st.session_state["note"]
        save_policy(view.warehouse, view.series.suite, draft, author, note, based_on=version)

    with st.form("save", border=False), controls.row():
        st.text_input("Note", key="note", placeholder="Why? It is kept with the version.", label_visibility="collapsed")
        done = f"Saved. The gate now uses version {version + 1}."
        saved = writes.attempt(save, done, lambda: controls.go(Place(view, place.path)))
        st.form_submit_button(f"Save as version {version + 1}", type="primary", on_click=saved)
