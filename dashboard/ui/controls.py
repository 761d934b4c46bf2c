"""Controls whose value lives in the URL, so that every filter can be linked to and Back undoes it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, TypeVar
from urllib.parse import parse_qsl

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from regate.dashboard.site import View
from regate.dashboard.ui.markup import render
from regate.warehouse.sql.formats import csv_text

Item = TypeVar("Item")
Columns = dict[str, Callable[[Item], Any]]  # of a download: each heading, and how to get its cell

FEW_ROWS = 5  # which need no filter


@dataclass(frozen=True)
class Place:
    """The page that is open, with its query. A link made from it keeps the other filters."""

    view: View
    path: str
    query: tuple[tuple[str, str], ...] = ()

    def get(self, name: str, default: str = "") -> str:
        return dict(self.query).get(name, default)

    def sought(self, name: str = "q") -> str:
        """What was typed in a filter, as it is compared."""
        return self.get(name).strip().casefold()

    def number(self, name: str, default: int) -> int:
        given = self.get(name)
        return int(given) if given.isdecimal() and len(given) < 10 else default

    def one_of(self, name: str, options: Iterable[str]) -> str:
        """The first option, unless the URL names another."""
        known = list(options)
        return self.get(name) if self.get(name) in known else known[0]

    def link(self, **changes: object) -> str:
        return self.view.link(self.path, **dict(self.query) | changes)

    def paged(self, total: int, size: int, name: str = "page") -> "Paging":
        return Paging(self, total, size, min(max(self.number(name, 1), 1), max(-(-total // size), 1)), name)


@dataclass(frozen=True)
class Paging:
    place: Place
    total: int
    size: int
    page: int  # from 1
    name: str = "page"  # of its parameter

    @property
    def start(self) -> int:
        return (self.page - 1) * self.size

    @property
    def end(self) -> int:
        return min(self.start + self.size, self.total)

    @property
    def pages(self) -> int:
        return -(-self.total // self.size)

    def of(self, items: Sequence[Item]) -> Sequence[Item]:
        return items[self.start : self.end]

    def link(self, page: int) -> str:
        return self.place.link(**{self.name: page})


def row(key: str | None = None, *, align: Any = "bottom") -> Any:
    return st.container(horizontal=True, vertical_alignment=align, key=key)


def search(place: Place, hint: str, width: Any = 280, name: str = "q") -> None:
    st.text_input(
        hint,
        place.get(name),
        placeholder=hint,
        type="search",
        live=True,
        label_visibility="collapsed",
        width=width,
        **bound(place, name, place.get(name)),
    )


def select(place: Place, name: str, label: str, options: Mapping[str, str], width: Any = 220) -> str:
    """`options` gives each value its wording, which stays plain text."""
    value = place.one_of(name, options)
    st.selectbox(
        label,
        list(options),
        list(options).index(value),
        format_func=options.__getitem__,
        label_visibility="collapsed",
        width=width,
        **bound(place, name, value),
    )
    return value


def chips(
    place: Place,
    name: str,
    options: Mapping[str, str],
    counts: Mapping[str, int] | None = None,
    *,
    tabs: bool = False,
    width: Any = "stretch",
) -> str:
    chosen = place.one_of(name, options)
    links = {value: place.link(**{name: value, "page": None}) for value in options}
    st.html(render("chips", options=options, links=links, chosen=chosen, counts=counts or {}, tabs=tabs), width=width)
    return chosen


def download(name: str, header: Sequence[str], rows: Callable[[], Iterable[Sequence[Any]]]) -> None:
    """The file is made only when someone asks for it. Its byte-order mark tells a spreadsheet that it is UTF-8."""
    st.download_button(
        "CSV",
        lambda: csv_text(header, rows()).encode("utf-8-sig"),
        f"{name}.csv",
        "text/csv",
        key=f"download-{name}",
        icon=":material/download:",
        on_click="ignore",
    )


def fields(*names: str) -> Columns[Any]:
    return {name: attrgetter(name) for name in names}


def sifted(place: Place, name: str, items: Sequence[Item], columns: Columns[Item]) -> list[Item]:
    """A table's filter and download, both called `name`. Gives the items whose text holds what was typed."""
    wanted = place.sought(name)

    def cells(item: Item) -> list[Any]:
        return [column(item) for column in columns.values()]

    found = [i for i in items if not wanted or any(isinstance(c, str) and wanted in c.casefold() for c in cells(i))]
    if wanted or len(items) > FEW_ROWS:
        search(place, f"Filter the {name}", 190, name)
    if items:
        download(name, list(columns), lambda: map(cells, found))
    return found


def asked() -> dict[str, str]:
    """This run's query. `st.query_params` is the whole session's, and a run that is being stopped may still set it."""
    run = get_script_run_ctx()
    pairs = parse_qsl(run.query_string if run else "")
    query = {name: value for name, value in pairs if name.lower() not in ("embed", "embed_options")}  # Streamlit's own
    if _follows_link() and st.session_state.pop("url-written", False):
        st.query_params.from_dict(query)  # what `go` last sent may reach the browser after the link was opened
    return query


def go(place: Place, **changes: object) -> None:
    """Called back from the page as it was drawn. A link that was followed since then has the last word."""
    if not _follows_link():
        query = place.view.address | dict(place.query) | changes
        st.session_state["url-written"] = True
        st.query_params.from_dict({name: str(value) for name, value in query.items() if value not in (None, "")})


def bound(place: Place, name: str, value: object, spell: Callable[[Any], str] = str) -> dict[str, Any]:
    """The arguments that tie a widget, whose default is `value`, to a parameter of the URL.

    A browser that lags behind a link keeps sending the widgets of the page before, and Streamlit takes each for a
    change. So the last value of each is kept here, and a new value in the URL gets a widget with a new key.
    """
    values = st.session_state.setdefault("url-values", {}).setdefault(name, [value])
    if values[-1] != value:
        values.append(value)
    number = len(values) - 1
    key = f"url-{name}-{number}"

    def changed() -> None:
        if (chosen := st.session_state.get(key, values[number])) != values[number]:
            values[number] = chosen
            go(place, **{name: spell(chosen), "page": None})

    return {"key": key, "on_change": changed}


def _follows_link() -> bool:
    return bool((run := get_script_run_ctx()) and run.is_history_navigation)
