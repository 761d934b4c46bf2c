"""The policy's saved versions, and the way back to one."""

from dataclasses import dataclass

import streamlit as st

from regate.analyzer.policy.versions import Difference, differences, policy_of, roll_back
from regate.analyzer.rules.policy import Policy
from regate.dashboard import lookups
from regate.dashboard.server.access import Visitor
from regate.dashboard.site import View, remembered
from regate.dashboard.ui import controls, writes
from regate.dashboard.ui.controls import Columns, Place
from regate.dashboard.ui.markup import heading, message, show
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


def seen(view: View) -> int:
    """The version that the visitor has been looking at, on which whatever they save is based."""
    return writes.as_first_seen("policy", lookups.policy(view)[1])


def news(view: View) -> None:
    """What others have saved since. Nothing can be saved over it until the visitor has said that they saw it."""
    for each in reversed(_versions(view)):
        if each.record.version > seen(view):
            changes = "; ".join(map(str, each.changes))
            message(f"{each.record.author} has meanwhile saved version {each.record.version}: {changes}.", "warn")
    if (version := lookups.policy(view)[1]) != seen(view):
        st.button(f"Go on from version {version}", on_click=writes.catch_up, args=("policy", version))


def section(place: Place, visitor: Visitor) -> None:
    view, version = place.view, seen(place.view)
    if not lookups.policy(view)[1]:
        return

    def go_back() -> None:
        wanted = st.session_state.get(f"back-{version}", version - 1)
        roll_back(view.warehouse, view.series.suite, wanted, visitor.author(), based_on=version)

    with controls.row(align="center"):
        heading("Versions", "Rolling back saves a new version with the earlier thresholds. Quarantines and pins stay.")
        if visitor.may_review and version:
            st.selectbox(
                "Version to roll back to",
                range(version - 1, -1, -1),
                format_func=lambda number: f"To version {number}" if number else "To the defaults",
                key=f"back-{version}",
                label_visibility="collapsed",
                width=160,
            )
            back = writes.attempt(go_back, "Rolled back.", lambda: controls.go(Place(view, place.path)))
            st.button("Roll back", f"roll-back-{version}", on_click=back)
        found = controls.sifted(place, "versions", _versions(view), COLUMNS)
    paging = place.paged(len(found), PAGE_SIZE, "versions_page")
    show("versions", view, versions=found, in_force=lookups.policy(view)[1], paging=paging)


@remembered
def _versions(view: View) -> list[Version]:
    """Newest first."""
    records = view.warehouse.policies(view.series.suite)
    policies = [policy_of(record) for record in records]
    return list(map(Version, records, map(differences, [*policies[1:], Policy()], policies)))
