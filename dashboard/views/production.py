"""How is production doing? What `analyzer production` says."""

from collections.abc import Iterable
from dataclasses import astuple, fields, replace
from datetime import UTC, date, datetime, time, timedelta

import streamlit as st

from regate.analyzer.health.production import Day, ProductionTrend, production_trend
from regate.analyzer.reports.declines import sentence_by_days
from regate.dashboard.server.access import Visitor
from regate.dashboard.site import View, remembered
from regate.dashboard.ui import charts, controls, hints
from regate.dashboard.ui.controls import Place
from regate.dashboard.ui.markup import heading, message, show
from regate.datasets.support.wording import counted, listed
from regate.warehouse.records import Series

QUESTION = "How is production doing?"
WINDOWS = {str(days): f"Last {days} days" for days in (30, 7, 90, 365)}
COLUMNS = ("evaluation", "region", "evaluator", *(field.name for field in fields(Day)))
KEY = "Each point is a day's mean, in UTC. The band is its 95% interval, and the dotted line the level without noise."

Trends = dict[Series, dict[str, ProductionTrend]]


def page(place: Place, _: Visitor) -> None:
    site = place.view.site
    if not (stored := site.production()):
        more = f"Import some with `{hints.launcher()}collector evaluations NAME`."
        show("title", question=QUESTION, answer="There are no scores of production", more=more)
        return
    since = datetime.now(UTC).date() - timedelta(int(place.one_of("days", WINDOWS)))
    trends = {series: _trend(View(site, series, site.history.token(series)), since) for series in stored}
    more = "Its sessions differ from day to day, so it is not set against main, and no verdict rests on it."
    show("title", question=QUESTION, answer=_answer(trends, since), more=more)
    with controls.row():
        controls.select(place, "days", "Days", WINDOWS, 160)
        controls.download("production", COLUMNS, lambda: _rows(trends))
    for number, (series, by_evaluator) in enumerate(trends.items()):
        with st.container(key=f"card-production-{number}"):
            heading(str(series), KEY if by_evaluator else f"No session was judged since {since}.")
            _evaluation(place.view, by_evaluator)


def _evaluation(view: View, by_evaluator: dict[str, ProductionTrend]) -> None:
    for decline in (decline for trend in by_evaluator.values() for decline in trend.declines):
        message(sentence_by_days(decline), "warn" if decline.current else "plain")
    if curves := [curve for name, trend in by_evaluator.items() if (curve := _curve(name, trend)).points]:
        charts.plot(charts.panels(replace(view, zone=UTC), curves), "Each evaluator's mean in production, day by day")
    for name, trend in by_evaluator.items():
        if unscored := sum(day.unscored for day in trend.days):
            show("small", text=f"{name} left {counted(unscored, 'session')} unscored.")
        if len({day.judge for day in trend.days if day.sessions}) > 1:
            show("small", text=f"{name} was edited in these days. Drops are looked for only since then.")


@remembered
def _trend(view: View, since: date) -> dict[str, ProductionTrend]:
    return production_trend(view.warehouse, view.series, since)


def _answer(trends: Trends, since: date) -> str:
    each = [trend for by_evaluator in trends.values() for trend in by_evaluator.values()]
    if fallen := sorted({decline.evaluator for trend in each for decline in trend.declines if decline.current}):
        return f"Production is down on {listed(fallen, 3)}"
    scored = any(day.sessions for trend in each for day in trend.days)
    return "No lasting drop was found" if scored else f"No score since {since}"


def _curve(evaluator: str, trend: ProductionTrend) -> charts.Curve:
    days = [day for day in trend.days if day.sessions]
    places = {day.day: place for place, day in enumerate(days)}
    return charts.Curve(
        evaluator,
        [
            charts.Point(str(day.day), datetime.combine(day.day, time(), UTC), None, sessions=day.sessions)
            for day in days
        ],
        [day.mean for day in days],
        low=[day.low for day in days],
        level=[day.level for day in days],
        high=[day.high for day in days],
        steps=[
            (first, decline.after - decline.before)
            for decline in trend.declines
            if (first := places.get(decline.first_bad.started_at.date()))
        ],
    )


def _rows(trends: Trends) -> Iterable[list[object]]:
    for series, by_evaluator in trends.items():
        for evaluator, trend in by_evaluator.items():
            yield from ([series.suite, series.variant, evaluator, *astuple(day)] for day in trend.days)
