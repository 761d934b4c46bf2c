"""The policy's saved versions, and the way back to one."""

from dataclasses import dataclass

import streamlit as st

from regate.analyzer.policy.versions import Difference, differences, policy_of, roll_back
from regate.analyzer.rules.policy import Policy
from regate.dashboard import lookups
from regate.dashboard.server.access import Visitor
from regate.dashboard.site import View, remembered
from regate.dashboard.ui import controls
from regate.dashboard.ui.controls import Columns, Place
from regate.dashboard.ui.markup import heading, show
from regate.warehouse.decisions.records import PolicyRecord

PAGE_SIZE = 10


@dataclass(frozen=True)
class Version:
    record: PolicyRecord
    changes: list[Difference]  # from the one before


COLUMNS: Columns[Version] = {
    "version": lambda each: each.record.version,
    "created_at": lambda each: each.record.created_at,
    "author": lambda each: each.record.author,
    "note": lambda each: each.record.note,
    "changes": lambda each: "; ".join(map(str, each.changes)),
}


def section(place: Place, visitor: Visitor) -> None:
    view, version = place.view, lookups.policy(place.view)[1]
    if not version:
        return

    def go_back() -> None:
        roll_back(view.warehouse, view.series.suite, st.session_state[f"back-{version}"], visitor.author())
        st.query_params.from_dict(view.address)

    with controls.row(align="center"):
        heading("Versions", "Rolling back saves a new version, so nothing is lost.")
        if visitor.may_review:
            st.selectbox(
                "Version to roll back to",
                range(version - 1, -1, -1),
                format_func=lambda number: f"To version {number}" if number else "To the defaults",
                key=f"back-{version}",
                label_visibility="collapsed",
                width=160,
            )
            st.button("Roll back", on_click=controls.attempt(go_back, "Rolled back."))
        found = controls.sifted(place, "versions", _versions(view), COLUMNS)
    show("versions", view, versions=found, in_force=version, paging=place.paged(len(found), PAGE_SIZE, "versions_page"))


@remembered
def _versions(view: View) -> list[Version]:
    """Newest first."""
    records = view.warehouse.policies(view.series.suite)
    policies = [policy_of(record) for record in records]
    return list(map(Version, records, map(differences, [*policies[1:], Policy()], policies)))
