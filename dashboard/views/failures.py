"""What keeps going wrong? What `analyzer failures` says."""

from typing import cast

import streamlit as st

from regate.analyzer.health.failures import LAST_RUNS, CommonCause, FailuresByCause, load_failures
from regate.dashboard.server.access import Visitor
from regate.dashboard.site import View, remembered
from regate.dashboard.ui import controls
from regate.dashboard.ui.controls import Columns, Place, fields
from regate.dashboard.ui.markup import render, show
from regate.dashboard.views import runs
from regate.warehouse.records import Role

PAGE_SIZE = 15
WINDOWS = {str(last): f"Last {last} runs" for last in (LAST_RUNS, 1, 10, 100)} | {"1": "Newest run"}
KINDS = {
    "check": "Failed check",
    "judge": "Reason given",
    "step": "Changed step",
    "tool_error": "Tool error",
    "crash": "Crash",
    "unknown": "Low score",
}
COLUMNS: Columns[CommonCause] = {
    "cause": lambda cause: cause.text,
    **fields("kind", "source", "trials", "first_run"),
    "scenarios": lambda cause: ", ".join(cause.scenarios),
    "wordings": lambda cause: "\n".join(cause.wordings),
}


def page(place: Place, _: Visitor) -> None:
    view, (roles, _counts) = place.view, runs.roles(place.view)
    found = _failures(view, cast(Role, place.one_of("role", roles)), int(place.one_of("last", WINDOWS)))
    more = "One trial may have several causes. Reasons that share most of their words count as one."
    show(
        "title",
        question="What keeps going wrong?",
        answer=found.summary.removesuffix("."),
        more=more if found.causes else "",
    )
    with controls.row():
        controls.chips(place, "role", roles)
        controls.select(place, "last", "Runs to read", WINDOWS, 150)
        causes = controls.sifted(place, "causes", found.causes, COLUMNS)
    if found.causes:
        paging = place.paged(len(causes), PAGE_SIZE)
        st.html(render("failures", view, found=found, causes=paging.of(causes), paging=paging, kinds=KINDS))


@remembered
def _failures(view: View, role: Role, last: int) -> FailuresByCause:
    return load_failures(view.history, view.series, role, last)
