"""Every run, and one run against main or against any other."""

from collections.abc import Iterable
from dataclasses import replace
from typing import cast

import streamlit as st

from regate.analyzer.comparing.sides import with_its_shards
from regate.analyzer.gate.case import load_case
from regate.analyzer.gate.judging import judge_case
from regate.analyzer.reports.html.markup import change_name
from regate.dashboard import lookups
from regate.dashboard.server.access import Visitor
from regate.dashboard.site import View, remembered
from regate.dashboard.ui import controls
from regate.dashboard.ui.controls import Place
from regate.dashboard.ui.markup import render
from regate.dashboard.views import comparison
from regate.dashboard.views.comparison import Comparison
from regate.datasets.support.errors import RegateError
from regate.datasets.support.wording import listed
from regate.warehouse.records import Role

PAGE_SIZE = 20
ROLES = {"baseline": "On main", "candidate": "Candidates"}
FIGURES = ("scenarios", "trials", "expected", "scored", "mean", "vetoes", "crashes", "latency_ms", "latency_p95_ms")


def list_page(place: Place, _: Visitor) -> None:
    st.html(_title(place))
    with controls.row():
        controls.chips(place, "role", *roles(place.view))
        controls.search(place, "Run, #PR, branch or commit")
        controls.download("runs", ("run", "started_at", "branch", "commit", *FIGURES), lambda: _rows(place))
    st.html(_listing(place))


def run_page(place: Place, _: Visitor) -> None:
    if not place.get("run"):
        raise RegateError("This address names no run. Choose one under Runs.")
    head, shown = _judged(place.view, place.get("run"), place.get("baseline"))
    st.html(head)
    comparison.body(place, shown)


@remembered
def _judged(view: View, run_id: str, baseline: str) -> tuple[str, Comparison]:
    """By today's policy. Nothing is stored."""
    run = view.warehouse.find_run(run_id)
    case = load_case(view.warehouse, run, _with_its_shards(view, baseline) if baseline else [])
    if baseline:  # two runs were asked for, so others of the same code stay out
        own = _with_its_shards(view, run_id)
        pool = replace(case.pool, runs=[each for each in case.pool.runs if each.info.run_id in own])
        case = replace(case, pool=pool, earlier_stop=None)
    report = judge_case(view.warehouse, case)
    links = [("Compare with another run", view.link("runs", candidate=run_id))]
    if baseline:
        links += [("Swap sides", view.link("run", run=baseline, baseline=run_id))]
    for stored in view.history.verdicts(view.series, limit=1, run_id=run_id).items:
        links += [(f"Its stored verdict: {stored.outcome}", view.link("verdict", verdict=stored.verdict_id))]
    others = [] if baseline else [name for name in report.candidate_runs if name != run_id]
    pooled = f"pooled with {listed(others, 3)}, as in the gate" if others else ""
    caption = " · ".join(
        filter(None, [change_name(report.code, ""), pooled, "compared just now, which decides nothing"])
    )
    head = render("verdict_head", view, report=report, name=run_id, moment=run.started_at, caption=caption, links=links)
    return head, comparison.compared(report, case, stored=False)


def _with_its_shards(view: View, run_id: str) -> list[str]:
    return [ref.run_id for ref in with_its_shards(view.warehouse, view.warehouse.find_run(run_id))]


def _title(place: Place) -> str:
    if candidate := place.get("candidate"):
        more = "Choose the baseline from either list."
        return render("title", question="Compare two runs", answer=f"Compare {candidate} with…", more=more)
    more = "Open a run to see it against main as it was then, or choose Compare to set it beside any other run."
    return render("title", question="What has been run?", answer="Runs", more=more)


def roles(view: View) -> tuple[dict[str, str], dict[str, int]]:
    counts = lookups.run_counts(view)
    return dict(sorted(ROLES.items(), key=lambda item: not counts[item[0]])), counts


def _role(place: Place) -> Role:
    return cast(Role, place.one_of("role", roles(place.view)[0]))


@remembered
def _listing(place: Place) -> str:
    view, role, search = place.view, _role(place), place.sought()
    paging = place.paged(view.history.runs(view.series, role, limit=0, search=search).total, PAGE_SIZE)
    rows = view.history.runs(view.series, role, paging.start, PAGE_SIZE, search).items
    names = [row.info.run_id for row in rows if role == "candidate"]
    verdicts = {name: view.history.verdicts(view.series, limit=1, run_id=name).items for name in names}
    return render("run_rows", view, rows=rows, verdicts=verdicts, paging=paging, candidate=place.get("candidate"))


def _rows(place: Place) -> Iterable[list[object]]:
    for run in place.view.history.runs(place.view.series, _role(place), limit=None, search=place.sought()).items:
        info = run.info
        yield [info.run_id, info.started_at, info.code.branch, info.code.commit, *(getattr(run, f) for f in FIGURES)]
