"""The frame round every page: who is looking, which suite, the bar at the top, and the watch for new runs."""

import shlex
from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from regate.analyzer.reports.html.markup import stylesheet
from regate.dashboard import lookups
from regate.dashboard.server.access import Visitor
from regate.dashboard.site import Site, View, fitting, remembered
from regate.dashboard.ui import controls, hints, writes
from regate.dashboard.ui.controls import Place
from regate.dashboard.ui.markup import asset, message, render, show
from regate.dashboard.views import (
    compare,
    failures,
    judges,
    overview,
    production,
    runs,
    scenario,
    scenarios,
    thresholds,
    verdict,
    verdicts,
)
from regate.datasets.support.errors import RegateError
from regate.warehouse.records import DEFAULT_VARIANT, Series

WATCH_SECONDS = 5
SIGN_IN_TROUBLES = {
    "unreachable": "The sign-in provider did not answer. Try again; the dashboard's log has the details.",
    "denied": "You are not signed in, because consent was denied at the provider.",
    "failed": "The provider did not complete the sign-in. Try again; the dashboard's log has the details.",
}
SECTIONS = {
    "": "Health",
    "verdicts": "Verdicts",
    "runs": "Runs",
    "compare": "Compare",
    "scenarios": "Scenarios",
    "failures": "Failures",
    "judges": "Judges",
    "thresholds": "Thresholds",
    "production": "Production",
}
PAGES: dict[str, tuple[str, Callable[[Place, Visitor], None]]] = {
    "": ("Health", overview.page),
    "verdicts": ("Verdicts", verdicts.page),
    "verdict": ("Verdicts", verdict.page),
    "runs": ("Runs", runs.list_page),
    "run": ("Runs", runs.run_page),
    "scenarios": ("Scenarios", scenarios.page),
    "scenario": ("Scenarios", scenario.page),
    "compare": ("Compare", compare.page),
    "failures": ("Failures", failures.page),
    "judges": ("Judges", judges.page),
    "thresholds": ("Thresholds", thresholds.page),
    "production": ("Production", production.page),
}


def run(site: Site) -> None:
    pages = [
        st.Page(_nothing, title=f"{section} · regate", url_path=path or None, default=not path)
        for path, (section, _) in PAGES.items()
    ]
    path = st.navigation(pages, position="hidden").url_path
    st.set_page_config(layout="wide", page_icon=_icon())
    visitor = site.access.visitor(st.user.to_dict())
    unseen = st.container(key="unseen")
    unseen.html(_head(site.access.login, visitor.signed_in), unsafe_allow_javascript=True)
    query = controls.asked()
    if not visitor.may_view:
        _keep_out(site, visitor, query.get("sign_in", ""))
        return
    try:
        _frame(site, path, query, visitor, unseen)
    except RegateError as error:
        message(str(error), "bad")


def _frame(site: Site, path: str, query: dict[str, str], visitor: Visitor, unseen: DeltaGenerator) -> None:
    suite, variant = query.pop("suite", None), query.pop("variant", None)
    stored = site.series(suite, variant)
    found = fitting(stored, suite, variant)
    series = min(found or stored, key=lambda series: series.variant != DEFAULT_VARIANT, default=None)
    narrow = unseen.checkbox("Narrow screen", key="narrow")  # which input.js keeps
    view = View(site, series, site.history.token(series), _zone(st.context.timezone), narrow) if series else None
    with unseen:
        _watch(site, view, path, _state(site, stored, view, path), visitor)
    _bar(site, view, path, stored, visitor)
    if path == "production" or found:  # production is of no suite, and there may be none yet
        _page(Place(view or View(site, Series(), "", narrow=narrow), path, tuple(sorted(query.items()))), visitor)
    elif not view:
        _welcome(site)
    else:
        wanted = Series(suite=suite or view.series.suite, variant=variant or DEFAULT_VARIANT)
        message(f"{site.warehouse.location} has no run of the suite {wanted}.", "bad")


def prepare(site: Site) -> None:
    """While the browser starts. What goes wrong here will go wrong again on the page, which reports it."""
    with suppress(RegateError):
        for series in site.series()[:1]:
            view = View(site, series, site.history.token(series))
            lookups.stories(view)
            lookups.waiting(view)


def _nothing() -> None:
    """Streamlit only tells which path is open; `run` draws the page."""


def _page(place: Place, visitor: Visitor) -> None:
    view, path = place.view, place.path
    writes.arrive((view.series, path), place.query)
    notices = st.container(key="notices")
    with notices:
        writes.show_problem()
    with st.container(key=f"page-{path}"):
        PAGES[path][1](place, visitor)
    if problems := view.history.problems(view.series):
        with notices:
            message(f"{len(problems)} of the files cannot be read, and are left out here. {problems[0]}", "warn")


def _zone(name: str | None) -> tzinfo:
    with suppress(ZoneInfoNotFoundError, ValueError, OSError):
        return ZoneInfo(name or "UTC")
    return UTC


@st.fragment(run_every=WATCH_SECONDS)
def _watch(site: Site, view: View | None, path: str, drawn: object, visitor: Visitor) -> None:
    if visitor.has_left():
        st.rerun()
    with suppress(RegateError):  # the page stays as it is while the warehouse is away
        if _state(site, site.series(), view, path) != drawn or (view and site.history.token(view.series) != view.token):
            st.rerun()


def _state(site: Site, stored: list[Series], view: View | None, path: str) -> object:
    """What the page shows beyond its view's own series."""
    live = site.production()
    variants = [series for series in stored if view and series.suite == view.series.suite and series != view.series]
    others = live if path == "production" else variants if path in ("compare", "thresholds") else []
    return stored, live, [site.history.token(series) for series in others]


def _bar(site: Site, view: View | None, path: str, stored: list[Series], visitor: Visitor) -> None:
    with controls.row("bar", align="center"):
        st.html(_links(view, PAGES[path][0], live=visitor.may_view and bool(site.production())))
        if view and len(stored) > 1:
            section = next(key for key, name in SECTIONS.items() if name == PAGES[path][0])
            others = [View(site, series, "") for series in stored]
            st.html(render("suites", view, others=others, path=section), width="content")
        elif view:
            st.html(render("small", text=str(view.series)), width="content")
        if visitor.name:
            st.html(render("small", text=visitor.name), width="content")
        if visitor.signed_in:
            st.button("Sign out", type="tertiary", on_click=_sign_out, args=(site,))
    if site.demo:
        show("demo", view, played=[View(site, series, "") for series in stored if series.variant != DEFAULT_VARIANT])


def _sign_out(site: Site) -> None:
    site.access.sign_outs.end(st.user.to_dict())
    st.logout()


@remembered
def _links(view: View | None, section: str, *, live: bool) -> str:
    sections = {path: name for path, name in SECTIONS.items() if (live if path == "production" else view)}
    waiting = len(lookups.waiting(view)) if view else 0
    return render("bar", view, sections=sections, section=section, waiting=waiting, icon=_icon())


def _keep_out(site: Site, visitor: Visitor, sign_in: str) -> None:
    _bar(site, None, "", [], visitor)
    if visitor.name:
        more = f"{visitor.name} is not on its list of viewers, or the provider has not verified that address."
        show("title", question="No access", answer="You may not view this dashboard", more=more)
    elif site.access.login and not visitor.signed_in:
        show("title", question="Welcome", answer="Sign in to see the runs", more="")
        if trouble := SIGN_IN_TROUBLES.get(sign_in):
            message(trouble, "bad")
        st.button("Sign in", type="primary", on_click=st.login)
    else:
        more = "The provider or the proxy sent no e-mail address."
        show("title", question="No access", answer="It is not known who you are", more=more)


def _welcome(site: Site) -> None:
    location = site.warehouse.location
    setting = None if site.is_default else shlex.quote(location)
    show("empty", location=location, setting=setting, branch=hints.main_branch())


@cache
def _head(login: bool, signed_in: bool) -> str:
    script = asset("links.js") + asset("input.js")
    script += asset("return.js").replace("SIGNED_IN", str(signed_in).lower()) if login else ""
    return f"<div><style>{stylesheet()}</style><script>{script}</script></div>"


@cache
def _icon() -> str:
    return f"data:image/svg+xml;base64,{b64encode(asset('icon.svg').encode()).decode()}"
