"""The warehouse that this process shows, and one moment of one suite in it."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, tzinfo
from functools import lru_cache
from typing import ParamSpec, TypeVar, cast
from urllib.parse import urlencode

from regate.analyzer.history.set_aside import MainHistory
from regate.dashboard.server.access import Access
from regate.warehouse.records import DEFAULT_VARIANT, Role, Series
from regate.warehouse.store import Warehouse

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

MOST_REMEMBERED = 16
SERIES_SECONDS = 4


class Site:
    def __init__(self, warehouse: Warehouse, access: Access, *, demo: bool = False) -> None:
        self.warehouse, self.access, self.demo = warehouse, access, demo
        self.history = MainHistory(warehouse)
        self.is_default = warehouse.location == Warehouse(".regate").location
        self._listed: dict[Role | None, tuple[float, list[Series]]] = {}

    def series(self, suite: str | None = None, variant: str | None = None) -> list[Series]:
        """On S3 listing them is too slow for every click, so it is done now and then, or to find the one named."""
        if not fitting(self._listed.get(None, (0, []))[1], suite, variant):
            self._listed = {}
        return self._list(None)

    def production(self) -> list[Series]:
        return self._list("production")

    def _list(self, role: Role | None) -> list[Series]:
        listed = self._listed.get(role)
        if not listed or time.monotonic() - listed[0] > SERIES_SECONDS:
            listed = self._listed[role] = time.monotonic(), self.warehouse.series(role)
        return listed[1]


def fitting(stored: list[Series], suite: str | None, variant: str | None) -> list[Series]:
    return [series for series in stored if suite in (None, series.suite) and variant in (None, series.variant)]


@dataclass(frozen=True)
class View:
    """Equal views show the same, so whatever is worked out from one can be remembered under it."""

    site: Site
    series: Series
    token: str  # changes with the series' runs, verdicts, reviews and policies
    zone: tzinfo = UTC
    narrow: bool = False  # the screen is a phone's

    @property
    def warehouse(self) -> Warehouse:
        return self.site.warehouse

    @property
    def history(self) -> MainHistory:
        return self.site.history

    @property
    def address(self) -> dict[str, str]:
        variant = {} if self.series.variant == DEFAULT_VARIANT else {"variant": self.series.variant}
        return {"suite": self.series.suite, **variant}

    def link(self, path: str, /, **query: object) -> str:
        """Relative, so that it holds under a proxy's path too."""
        given = {name: value for name, value in query.items() if value is not None and value != ""}
        return f"./{path}?{urlencode(self.address | given)}"


def remembered(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """All visitors share the answers, so they must neither be changed nor depend on who asks."""
    return cast(Callable[Arguments, Result], lru_cache(MOST_REMEMBERED)(function))
