"""The one way that text reaches a page: through a template, which escapes it.

Streamlit reads most of its own labels and messages as Markdown, so they are given fixed words only.
"""

from functools import cache
from importlib.resources import files
from typing import Any

import streamlit as st

from regate.analyzer.reports.html.markup import environment
from regate.dashboard.site import View
from regate.dashboard.ui.hints import launcher

_templates = environment("regate.dashboard")
_templates.globals["launcher"] = launcher


def render(template: str, view: View | None = None, /, **values: Any) -> str:
    return _templates.get_template(f"{template}.html.jinja").render(view=view, **values)


def show(template: str, view: View | None = None, /, **values: Any) -> None:
    st.html(render(template, view, **values))


def message(text: str, tone: str = "plain") -> None:
    show("message", text=text, tone=tone)


def heading(title: str, hint: str = "") -> None:
    show("heading", title=title, hint=hint)


@cache
def asset(name: str) -> str:
    return files("regate.dashboard.ui").joinpath(name).read_text(encoding="utf-8")
