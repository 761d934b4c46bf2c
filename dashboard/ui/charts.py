"""Plotly figures of figures over runs. Runs are spaced evenly, since imported ones may share a moment."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from html import escape
from typing import Any
from urllib.parse import quote_plus

import plotly.graph_objects as go
import streamlit as st

from regate.analyzer.reports.html.differences import clipped
from regate.analyzer.reports.html.markup import day, day_and_time, squeezed
from regate.dashboard.site import View
from regate.dashboard.ui import theme
from regate.datasets.support.wording import counted, listed

Values = Sequence[float | None]

MOST_MARKERS = 120
_PANEL_HEIGHT, _PANEL_TOP, _PANEL_FOOT = 160, 34, 26
_LONGEST_TICK = 12  # characters, of which three fit under a small chart
_CONFIG = {"displayModeBar": False, "scrollZoom": False}


@dataclass(frozen=True)
class Point:
    run_id: str
    started_at: datetime
    commit: str | None
    scored: int | None = None  # this and the next: where the figure is a mean of scores
    expected: int | None = None
    sessions: int | None = None  # where it is a day of production, which has no page to open


@dataclass(frozen=True)
class Curve:
    title: str
    points: Sequence[Point]
    values: Values
    form: str = ".0%"  # of a value, in d3's notation
    low: Values = ()  # this and the next two: the level and its noise band
    level: Values = ()
    high: Values = ()
    steps: Sequence[tuple[int, float]] = ()  # the first run at a new level, and the change
    scenario_id: str | None = None  # which a click on a run opens


class _Finished(go.Figure):  # type: ignore[misc]
    """Plotly would check every property and copy them on each rerun, which takes longer than the rest of a page."""

    def __init__(self, spec: dict[str, Any]) -> None:
        super().__init__(layout={"template": {}})
        self._spec = spec

    def to_dict(self) -> dict[str, Any]:
        return self._spec


def points(rows: Iterable[Mapping[str, Any]]) -> list[Point]:
    return [Point(**{name: row[name] for name in Point.__match_args__ if name in row}) for row in rows]


def plot(figure: go.Figure, description: str) -> None:
    st.plotly_chart(figure, config=_CONFIG, alt=description)


def plain(text: str) -> str:
    """Plotly reads a few HTML tags, links among them."""
    return escape(text, quote=False)


def figure(traces: list[dict[str, Any]], height: int, **layout: Any) -> go.Figure:
    base = {"height": height, "showlegend": False, "dragmode": False, "margin": {"l": 0, "r": 8, "t": 8, "b": 0}}
    clear = {"paper_bgcolor": "rgba(0,0,0,0)", "plot_bgcolor": "rgba(0,0,0,0)", "template": {"layout": {}}}
    return _Finished({"data": traces, "layout": base | clear | layout})


def trend(view: View, curve: Curve, height: int = 290) -> go.Figure:
    labels = [_step_label(curve, index, change, short=view.narrow) for index, change in curve.steps]
    return figure(
        _traces(view, curve, "", markers=len(curve.points) <= MOST_MARKERS),
        height,
        xaxis=_run_axis(view, curve, 3 if view.narrow else 7),
        yaxis=_value_axis(curve, 7),
        shapes=_step_lines(curve, ""),
        annotations=labels[-8:],
        margin={"l": 0, "r": 8, "t": 26 if labels else 8, "b": 0},
        hovermode="x",
    )


def without_flat(curves: Sequence[Curve]) -> tuple[list[Curve], str]:
    """A line that never leaves the top needs no chart, so those are named in a sentence instead."""
    flat = [curve.title for curve in curves if set(curve.values) == {1}]
    sentence = f"At 100% in every run: {listed(flat, 12)}." if flat else ""
    return [curve for curve in curves if curve.title not in flat], sentence


def panels(view: View, curves: Sequence[Curve]) -> go.Figure:
    """Small charts in a grid, as one figure: a browser draws that far faster than several."""
    columns = len(curves) if len(curves) <= 4 else 3 if len(curves) in (5, 6, 9) else 4
    columns, gutter = (1, 0.11) if view.narrow else (columns, 0.032)
    height = _PANEL_HEIGHT * -(-len(curves) // columns)
    traces, shapes, titles, axes = [], [], [], {}
    for number, curve in enumerate(curves):
        row, column = divmod(number, columns)
        name = str(number + 1) if number else ""
        left, top = column / columns, 1 - (row * _PANEL_HEIGHT + _PANEL_TOP) / height
        across = [left + gutter, left + 1 / columns - (0.02 if column < columns - 1 else 0)]
        up = [max(1 - ((row + 1) * _PANEL_HEIGHT - _PANEL_FOOT) / height, 0), top]
        traces += _traces(view, curve, name, markers=len(curve.points) < 3)
        shapes += _step_lines(curve, name)
        axes[f"xaxis{name}"] = _run_axis(view, curve, 3) | {"domain": across, "anchor": f"y{name}"}
        axes[f"yaxis{name}"] = _value_axis(curve, 4) | {"domain": up, "anchor": f"x{name}"}
        place = {"x": left, "y": top, "xref": "paper", "yref": "paper", "xanchor": "left", "yanchor": "bottom"}
        titles.append(place | {"text": f"<b>{plain(clipped(curve.title, 36))}</b>", "showarrow": False, "yshift": 6})
    margin = {"l": 6, "r": 8, "t": 0, "b": 0}
    return figure(traces, height, shapes=shapes, annotations=titles, hovermode="x", margin=margin, **axes)


def _traces(view: View, curve: Curve, axis: str, *, markers: bool) -> list[dict[str, Any]]:
    on = {"type": "scatter", "xaxis": f"x{axis}", "yaxis": f"y{axis}"}
    backdrop = on | {"mode": "lines", "hoverinfo": "skip", "line": {"width": 0, "shape": "hvh"}}
    link = view.link("run", scenario=curve.scenario_id)
    runs = on | {
        "y": list(curve.values),
        "mode": "lines+markers" if markers else "lines",
        "line": {"color": theme.LINE, "width": 1.6},
        "marker": {"size": 5},
        "text": [_run_label(view, point) for point in curve.points],
        "customdata": ["" if point.sessions else f"{link}&run={quote_plus(point.run_id)}" for point in curve.points],
        "hovertemplate": f"<b>%{{y:{curve.form.replace('.0%', '.1%')}}}</b><br>%{{text}}<extra></extra>",
    }
    if not curve.level:
        return [runs]
    under = [
        (index, value)
        for index, (value, low) in enumerate(zip(curve.values, curve.low, strict=True))
        if value is not None and low is not None and value < low
    ]
    marker = {"symbol": "triangle-down", "size": 10 if markers else 7, "color": theme.BAD}
    return [
        backdrop | {"y": list(curve.low)},
        backdrop | {"y": list(curve.high), "fill": "tonexty", "fillcolor": theme.BAND},
        backdrop | {"y": list(curve.level), "line": {"width": 1, "dash": "dot", "shape": "hvh", "color": theme.LINE}},
        runs,
        backdrop | {"x": [i for i, _ in under], "y": [v for _, v in under], "mode": "markers", "marker": marker},
    ]


def _run_label(view: View, point: Point) -> str:
    if point.sessions:
        return f"{day(point.started_at, view)} · {counted(point.sessions, 'session')}"
    label = plain(f"{day_and_time(point.started_at, view)} · {point.commit[:7] if point.commit else point.run_id}")
    return label if point.scored is None else f"{label}<br>{point.scored:,} of {point.expected:,} scored"


def _run_axis(view: View, curve: Curve, ticks: int) -> dict[str, Any]:
    last = len(curve.points) - 1
    every = -(-len(curve.points) // ticks)
    places = list(range(every // 2, last + 1, every))
    runs = [curve.points[place] for place in places]
    wordings = (
        [day(run.started_at, view) for run in runs],
        [day_and_time(run.started_at, view) for run in runs],
        [plain(squeezed(run.run_id, 20 if ticks > 3 else _LONGEST_TICK)) for run in runs],
    )
    names = next((names for names in wordings if len(set(names)) == len(names)), wordings[0])
    if ticks == 3 and max(map(len, names)) > _LONGEST_TICK:
        return _run_axis(view, curve, 2)
    look = {"showgrid": False, "zeroline": False, "fixedrange": True, "tickangle": 0, "tickfont": {"size": 11}}
    return look | {"tickvals": places, "ticktext": names, "range": [-0.5, last + 0.5]}


def _value_axis(curve: Curve, ticks: int) -> dict[str, Any]:
    known = [value for value in (*curve.values, *curve.low, *curve.high) if value is not None]
    axis = {"tickformat": curve.form, "fixedrange": True, "gridcolor": theme.GRID, "tickfont": {"size": 11}}
    if curve.form != ".0%":
        return axis | {"rangemode": "tozero", "zeroline": False, "nticks": ticks}
    # At least twelve points tall, so that noise does not look like a cliff.
    least, most = min(known, default=0), max(known, default=1)
    span = min(max(most - least + 0.04, 0.12), 1)
    bottom = min(max((least + most - span) / 2, 0), 1 - span)
    # Left to itself, Plotly may label a small chart with one value, which gives no scale.
    every = next(step for step in (0.02, 0.05, 0.1, 0.2, 0.25, 0.5) if span / step < ticks)
    return axis | {"range": [bottom - 0.04 * span, bottom + 1.04 * span], "zeroline": False, "dtick": every}


def _step_lines(curve: Curve, axis: str) -> list[dict[str, Any]]:
    return [
        {"type": "line", "xref": f"x{axis}", "yref": f"y{axis} domain", "x0": index - 0.5, "x1": index - 0.5}
        | {"y0": 0, "y1": 1, "line": {"color": theme.BAD if change < 0 else theme.QUIET, "width": 1.2, "dash": "dash"}}
        for index, change in curve.steps
    ]


def _step_label(curve: Curve, index: int, change: float, *, short: bool) -> dict[str, Any]:
    commit = curve.points[index].commit
    crowded = sum(abs(other - index) < len(curve.points) / 6 for other, _ in curve.steps) > 1
    where = f" points at {plain(commit[:7])}" if commit and not (crowded or short) else ""
    return {
        "text": f"{'▼' if change < 0 else '▲'} {abs(change) * 100:.0f}{where}",
        "font": {"size": 12},
        "x": index - 0.5,
        "y": 1,
        "yref": "y domain",
        "yanchor": "bottom",
        "showarrow": False,
    }
