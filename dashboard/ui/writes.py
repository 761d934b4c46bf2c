"""A write happens once, and concerns what the person was looking at."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import streamlit as st

from regate.dashboard.ui.markup import message
from regate.datasets.support.errors import RegateError

Seen = TypeVar("Seen")

VIEW_ONLY = "You may view, but not change anything: that takes a place on the dashboard's `--reviewer` list."


@dataclass
class Visit:
    """One stay on one page, in one tab. Streamlit may run a second click beside the first, hence the lock."""

    page: object = None
    query: object = None
    writes: int = 0
    problem: str | None = None
    seen: dict[str, Any] = field(default_factory=dict)
    lock: threading.Lock = field(default_factory=threading.Lock)


def visit() -> Visit:
    current: Visit = st.session_state.setdefault("visit", Visit())
    return current


def arrive(page: object, query: object) -> None:
    current = visit()
    if (current.page, current.query) != (page, query):
        current.query, current.problem = query, None
    if current.page != page:
        current.page, current.seen = page, {}


def catch_up(name: str, value: object) -> None:
    """The visitor says that they have seen its new value."""
    visit().seen[name], visit().problem = value, None


def as_first_seen(name: str, value: Seen) -> Seen:
    """The value when the visitor came to this page or last wrote. A refresh does not change it."""
    seen: Seen = visit().seen.setdefault(name, value)
    return seen


def attempt(
    write: Callable[[], object], done: str | None = None, then: Callable[[], object] | None = None
) -> Callable[[], None]:
    """A button's callback. It runs before the page does, so the page shows its result.

    Any call of Streamlit may be cut short by the next click, so whatever follows the write belongs in `then`.
    """
    current = visit()
    writes = current.writes

    def callback() -> None:
        with current.lock:
            if current.writes != writes:
                return  # a second click on a page that has already written
            try:
                write()
            except RegateError as error:
                current.problem = str(error)
                st.toast("Nothing was stored. The top of the page says why.", icon=":material/block:")
                return
            current.writes, current.seen, current.problem = writes + 1, {}, None
        if then:
            then()
        if done:
            st.toast(done, icon=":material/check:")

    return callback


def show_problem() -> None:
    """It outlasts a refresh, which might otherwise take it away unread."""
    if problem := visit().problem:
        message(problem, "bad")
