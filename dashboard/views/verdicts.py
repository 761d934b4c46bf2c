"""Every verdict, newest first."""

from collections.abc import Iterable, Sequence
from typing import cast

import streamlit as st

from regate.analyzer.rules.approvals import LABELS
from regate.dashboard import lookups
from regate.dashboard.server.access import Visitor
from regate.dashboard.site import View, remembered
from regate.dashboard.ui import controls, hints
from regate.dashboard.ui.controls import Paging, Place
from regate.dashboard.ui.markup import render, show
from regate.datasets.support.wording import counted
from regate.warehouse.decisions.records import Outcome
from regate.warehouse.history import Page
from regate.warehouse.trends.summaries import VerdictSummary

PAGE_SIZE = 20
FILTERS = {
    "all": "All",
    "waiting": "Awaiting review",
    "fail": "Fail",
    "review": "Review",
    "unscored": "Unscored",
    "pass": "Pass",
}
COLUMNS = (
    "verdict",
    "created_at",
    "outcome",
    "pull_request",
    "branch",
    "commit",
    "run",
    "headline",
    "review",
    "author",
)
NONE_YET = f"No verdict yet. `{hints.launcher()}analyzer gate` gives one."


def page(place: Place, _: Visitor) -> None:
    waiting = len(lookups.waiting(place.view))
    answer = f"{counted(waiting, 'change')} {'awaits' if waiting == 1 else 'await'} a decision"
    show("title", question="Why was my change stopped?", answer=answer if waiting else "Nothing awaits review", more="")
    with controls.row():
        controls.chips(place, "show", FILTERS)
        controls.search(place, "#PR, branch, commit, run or reason")
        controls.download("verdicts", COLUMNS, lambda: _rows(place))
    st.html(_listing(place))


def table(
    view: View, rows: Sequence[VerdictSummary], otherwise: str = NONE_YET, paging: Paging | None = None, title: str = ""
) -> str:
    return render(
        "verdict_rows",
        view,
        rows=rows,
        paging=paging,
        title=title,
        otherwise=otherwise,
        reviews=lookups.reviews(view),
        labels=LABELS,
        waiting={verdict.verdict_id for verdict in lookups.waiting(view)},
    )


@remembered
def _listing(place: Place) -> str:
    paging = place.paged(_matching(place, 0, 0).total, PAGE_SIZE)
    otherwise = "No verdict matches." if lookups.recent_verdicts(place.view) else NONE_YET
    return table(place.view, _matching(place, paging.start, PAGE_SIZE).items, otherwise, paging)


def _matching(place: Place, offset: int, limit: int | None) -> Page[VerdictSummary]:
    view, chosen, search = place.view, place.one_of("show", FILTERS), place.sought()
    if chosen != "waiting":
        outcomes = None if chosen == "all" else [cast(Outcome, chosen)]
        return view.history.verdicts(view.series, offset, limit, search, outcomes)
    grey = view.history.verdicts(view.series, 0, lookups.RECENT_VERDICTS, search, ["review"]).items
    found = [verdict for verdict in grey if verdict in lookups.waiting(view)]
    return Page(found[offset:][:limit], len(found))


def _rows(place: Place) -> Iterable[list[object]]:
    reviews = lookups.reviews(place.view)
    for verdict in _matching(place, 0, None).items:
        code, review = verdict.code, reviews.get(verdict.verdict_id)
        what = [verdict.verdict_id, verdict.created_at, verdict.outcome, code.pull_request, code.branch, code.commit]
        yield [*what, verdict.run_id, verdict.headline, review and review.label, review and review.author]
