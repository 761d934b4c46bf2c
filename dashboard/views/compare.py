"""Which model or prompt should we use? What `analyzer compare` says, with a plot and the trials."""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil, floor, log10

import streamlit as st

from regate.analyzer.comparing import phrases as words
from regate.analyzer.comparing.measuring import renamed
from regate.analyzer.comparing.records import SideBySide, SideFigures
from regate.analyzer.comparing.sides import MOST_SIDES, ROLES, load_sides
from regate.analyzer.comparing.weighing import MARGIN, set_side_by_side
from regate.analyzer.stats.tuning import LEAST_MOVE
from regate.dashboard.server.access import Visitor
from regate.dashboard.site import Site, View, remembered
from regate.dashboard.ui import controls
from regate.dashboard.ui.controls import Place
from regate.dashboard.ui.markup import heading, message, render, show
from regate.dashboard.views.trials import side_by_side
from regate.datasets.support.errors import RegateError
from regate.datasets.support.wording import dollars
from regate.warehouse.records import RunRef
from regate.warehouse.trends.summaries import RunSummary

PAGE_SIZE = 12
MARGINS = (2, 3, 5, 10)
SIDES = [f"side{number}" for number in range(1, MOST_SIDES + 1)]
AXES: dict[str, tuple[str, Callable[[float], str]]] = {
    "cost_usd": ("cost", dollars),
    "tokens": ("tokens", "{:,.0f}".format),
    "latency_ms": ("latency", "{:,.0f} ms".format),
}


@dataclass(frozen=True)
class Plot:
    """Places are shares of the plot's width and height."""

    noun: str
    points: list[tuple[SideFigures, float, float, float, float]]  # across; then quality, and the ends of its interval
    levels: list[tuple[float, str]]
    ticks: list[tuple[float, str]]

    @property
    def labelled(self) -> list[str]:
        """The points with room for a name. The others have their number."""
        return [
            side.name
            for side, x, y, *_ in self.points
            if not any(
                other is not side and abs(y - its_y) < 0.07 and -0.05 < (x - its_x if x > 0.5 else its_x - x) < 0.4
                for other, its_x, its_y, *_ in self.points
            )
        ]


def page(place: Place, _: Visitor) -> None:
    names = tuple(dict.fromkeys(filter(None, map(place.get, SIDES))))
    if len(names) < 2 or place.get("choose"):
        _choose(place, names)
        return
    view, within = place.view, min(max(place.number("within", round(100 * MARGIN)), 1), 50)
    tokens = tuple(view.history.token(series) for series in view.site.series() if series.suite == view.series.suite)
    try:
        result, refs, aliases = _compared(view.site, view.series.suite, names, within, tokens)
    except RegateError as error:
        message(str(error), "bad")
        _choose(place, names)
        return
    axes = {name: noun for name, (noun, _) in AXES.items() if all(getattr(s, name) is not None for s in result.sides)}
    axis = place.one_of("against", axes) if axes else None
    plot = _plot(result, axis) if axis else None
    values = {"result": result, "words": words, "place": place}
    show("compare", view, **values, margins=MARGINS, within=within, plot=plot, axes=axes, axis=axis)
    if not result.differing:
        message(f"No scenario differs by {LEAST_MOVE * 100:.0f} points or more.")
        return
    with controls.row(align="center"):
        heading("Where they differ", f"{words.DOUBT} Choose a score to read its trials.")
        header = ("scenario", "clear", *(f"{name} {what}" for what in ("quality", "trials") for name in names))
        controls.download(
            "differences", header, lambda: ([r.scenario_id, r.clear, *r.quality, *r.trials] for r in result.differing)
        )
    paging = place.paged(len(result.differing), PAGE_SIZE)
    row = next(
        (row for row in result.differing if row.scenario_id == place.get("scenario")), paging.of(result.differing)[0]
    )
    # The best side, beside the chosen one or else the worst.
    ranked = sorted(range(len(names)), key=lambda side: -row.quality[side])
    chosen = place.number("side", 0) - 1
    other = chosen if chosen in ranked[1:] else ranked[-1]
    first, second = sorted([ranked[0], other])
    show("compare_rows", view, result=result, paging=paging, chosen=row, pair=(first, second), least=LEAST_MOVE)
    runs, labels = (refs[first], refs[second]), {"baseline_name": names[first], "candidate_name": names[second]}
    st.html(side_by_side(place, row.scenario_id, runs, aliases, None, blamed=False, **labels))


@remembered
def _compared(
    site: Site, suite: str, names: tuple[str, ...], within: int, _tokens: tuple[str, ...]
) -> tuple[SideBySide, list[list[RunRef]], dict[str, str]]:
    """A variant stands for its newest run, so the answer holds only while the `_tokens` do."""
    sides = load_sides(site.warehouse, names, suite)
    aliases = renamed([run for side in sides for run in side.runs])
    return set_side_by_side(sides, within / 100), [[run.ref for run in side.runs] for side in sides], aliases


def _plot(result: SideBySide, axis: str) -> Plot:
    noun, spell = AXES[axis]
    amounts = [getattr(side, axis) for side in result.sides]
    rough = max(amounts) / 3 or 1
    unit = 10.0 ** floor(log10(rough))
    step = next(unit * times for times in (1, 2, 5, 10) if unit * times >= rough)
    steps = floor(max(amounts) / step) + 1
    lowest = min(floor(10 * min(side.quality.low for side in result.sides)), 9)
    tenths = range(lowest, max(ceil(10 * max(side.quality.high for side in result.sides)), lowest + 1) + 1)

    def height(quality: float) -> float:
        return (10 * quality - tenths[0]) / (len(tenths) - 1)

    return Plot(
        noun,
        [
            (
                side,
                amount / step / steps,
                height(side.quality.estimate),
                height(side.quality.low),
                height(side.quality.high),
            )
            for side, amount in zip(result.sides, amounts, strict=True)
        ],
        [(height(tenth / 10), f"{tenth}0%" if tenth else "0%") for tenth in tenths],
        [(number / steps, spell(number * step)) for number in range(steps + 1)],
    )


def _choose(place: Place, names: tuple[str, ...]) -> None:
    view = place.view

    def link(chosen: list[str], **more: object) -> str:
        return view.link("compare", **dict(zip(SIDES, chosen, strict=False)), **more)

    def toggled(name: str) -> str:
        chosen = [each for each in names if each != name] if name in names else [*names, name]
        return link(chosen, choose=1, q=place.get("q"), page=place.get("page"))

    variants = [series.variant for series in view.site.series() if series.suite == view.series.suite]
    show("compare_choice", view, names=names, variants=variants, link=link, toggled=toggled)
    controls.search(place, "Run, #PR, branch or commit")
    paging, rows = _runs(place, view)
    st.html(render("compare_runs", view, rows=rows, names=names, toggled=toggled, paging=paging, several=variants[1:]))


def _runs(place: Place, view: View) -> tuple[controls.Paging, list[RunSummary]]:
    """Of every variant of the suite, the newest first."""
    folders = [(series, role) for series in view.site.series() if series.suite == view.series.suite for role in ROLES]
    search = place.get("q").strip()
    paging = place.paged(sum(view.history.runs(*folder, limit=0, search=search).total for folder in folders), PAGE_SIZE)
    rows = [row for folder in folders for row in view.history.runs(*folder, limit=paging.end, search=search).items]
    return paging, list(paging.of(sorted(rows, key=lambda row: row.info.started_at, reverse=True)))
