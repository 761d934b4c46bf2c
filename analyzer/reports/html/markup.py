"""The templates' environment, which escapes all text, and the filters that they use."""

import re
from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache
from importlib.resources import files
from itertools import zip_longest
from typing import Any, Protocol

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context

from regate.analyzer.reports import phrases, playback
from regate.analyzer.reports.html import differences
from regate.analyzer.reports.html.conversation import turns_of
from regate.analyzer.reports.html.differences import clipped
from regate.datasets.support.wording import counted, dollars, listed
from regate.warehouse.records import Code
from regate.warehouse.runs.pass_marks import has_failed, pass_mark

RECENT = timedelta(days=330)  # a date this near needs no year
LONGEST_HEADLINE = 120


class Viewer(Protocol):
    """Whoever looks at a page of the dashboard. A page that is sent as a file has none, and so no links."""

    @property
    def zone(self) -> tzinfo: ...


def environment(*packages: str) -> Environment:
    """With the templates of those packages beside the shared ones."""
    templates = Environment(
        loader=ChoiceLoader([PackageLoader(name) for name in (*packages, __package__)]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.globals |= {"phrases": phrases, "playback": playback, "has_failed": has_failed, "pass_mark": pass_mark}
    templates.filters |= _FILTERS
    return templates


@cache
def stylesheet() -> str:
    return files(__package__).joinpath("style.css").read_text(encoding="utf-8")


def day(moment: datetime, view: Viewer) -> str:
    local = moment.astimezone(view.zone)
    return f"{local.day} {local:%b}" + ("" if abs(datetime.now(UTC) - moment) < RECENT else f" {local.year}")


def day_and_time(moment: datetime, view: Viewer | None) -> str:
    if view is None:
        return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
    return f"{day(moment, view)}, {moment.astimezone(view.zone):%H:%M}"


def signed_points(change: float | None) -> str:
    if change is None:
        return phrases.NOTHING
    return f"{round(change * 100):+d}".replace("-", "\N{MINUS SIGN}") if round(change * 100) else "0"


def change_name(code: Code, fallback: str) -> str:
    """What a person calls the change that a run tested."""
    return " ".join(filter(None, [f"#{code.pull_request}" if code.pull_request else None, code.branch])) or fallback


def headline_parts(headline: str, names: Iterable[str] = ()) -> tuple[str, str, str]:
    """What is set large, the names or figures that a long first sentence ends with, and the other sentences.

    It is never cut inside one of the `names`.
    """
    masked = headline
    for name in sorted((name for name in names if ". " in name or ": " in name), key=len, reverse=True):
        masked = masked.replace(name, "_" * len(name))
    end = len(masked.partition(". ")[0])
    first, rest = headline[:end], headline[end + 2 :]
    if len(first) > LONGEST_HEADLINE and (colon := masked.find(": ", len("Veto: "), end)) > 0:
        return first[:colon], first[colon + 2 :], rest
    return first.removesuffix("."), "", rest


def squeezed(name: str, longest: int = 38) -> str:
    """Long ids tend to share their start, so it is their middle that goes."""
    return name if len(name) <= longest else f"{name[: longest // 4]}…{name[longest // 4 + 1 - longest :]}"


def told_apart(names: Iterable[str], longest: int = 38) -> dict[str, str]:
    """Each name squeezed. Those that would then look alike show the place where they differ instead."""
    alike = defaultdict(set)
    for name in names:
        alike[squeezed(name, longest)].add(name)
    shown = {}
    for short, group in alike.items():
        for name in group:
            shared = max((_shared_start(name, other) for other in group - {name}), default=0)
            start = max(shared - longest // 2, 0)
            shown[name] = "…" * bool(start) + clipped(name[start:], longest - 2) if len(group) > 1 else short
    return shown


def _shared_start(name: str, other: str) -> int:
    return next(place for place, (a, b) in enumerate(zip_longest(name, other)) if a != b)


@pass_context
def _day(context: Context, moment: datetime) -> str:
    return day(moment, context["view"])


@pass_context
def _day_and_time(context: Context, moment: datetime) -> str:
    return day_and_time(moment, context["view"])


_FILTERS: dict[str, Any] = {
    "day": _day,
    "when": _day_and_time,
    "share": phrases.score,
    "points": signed_points,
    "counted": counted,
    "listed": listed,
    "dollars": lambda amount: phrases.NOTHING if amount is None else dollars(amount),
    "clipped": clipped,
    "change_name": change_name,
    "turns": turns_of,
    "arguments": differences.arguments,
    "squeezed": squeezed,
    "told_apart": told_apart,
    "headline_parts": headline_parts,
    "as_text": differences.as_text,
    "setting": lambda value: f"{value * 100:.3g}%" if isinstance(value, float) and value <= 1 else value or "none",
    "number": "{:,.0f}".format,
    "width": lambda share: f"{min(max(share, 0), 1):.1%}",
    "code_spans": lambda text: re.split(r"`([^`]+)`", text),
    "leading_code": lambda text: re.split(r"^`([^`]+)`", text),
}
