"""A draft of the policy. It is the policy in force with the URL's settings over it, so a draft can be linked to."""

from dataclasses import dataclass

import streamlit as st

from regate.analyzer.policy.versions import differences
from regate.analyzer.rules.policy import Policy
from regate.dashboard import lookups
from regate.dashboard.site import View, remembered
from regate.dashboard.ui import controls
from regate.dashboard.ui.controls import Place
from regate.datasets.support.validation import validated


@dataclass(frozen=True)
class Dial:
    label: str
    help: str
    least: float  # this and the next two: percent
    most: float
    step: float = 1.0


DIALS = {
    "false_stops": Dial("False-stop budget", "The share of harmless changes that may be stopped.", 0.5, 50, 0.5),
    "grey_zone": Dial("Grey zone", "The share of those stops that go to review rather than fail.", 0, 100, 5),
    "churn": Dial("Churn", "How far harmless changes move a scenario up or down.", 0, 40),
}
NAMED_DIALS = {
    "min_drops": Dial("Smallest drop that matters", "On this evaluator, a smaller one stops nothing.", 0, 100),
    "floors": Dial("Floor", "The least mean score on this evaluator. At 0 there is none.", 0, 100),
    "tag_floors": Dial("Floor of the tag", "The least mean score of its scenarios, on each evaluator.", 0, 100),
}


@remembered
def draft(place: Place) -> Policy:
    settings = lookups.policy(place.view)[0].model_dump()
    for parameter, value in place.query:
        setting, _, name = parameter.partition(".")
        if parameter in DIALS:
            settings[parameter] = value
        elif setting in NAMED_DIALS and name:
            settings[setting] = {key: each for key, each in (settings[setting] | {name: value}).items() if each != "0"}
    return validated(Policy, settings, "The draft in this address")


def link(view: View, policy: Policy, **more: object) -> str:
    changes = differences(lookups.policy(view)[0], policy)
    return view.link("thresholds", **{change.setting: f"{change.after or 0:g}" for change in changes}, **more)


def dials(place: Place) -> None:
    view, policy = place.view, draft(place)
    for setting, dial in DIALS.items():
        _slider(place, setting, dial, getattr(policy, setting))
    named = {
        "evaluator": (lookups.main(view).evaluators, ["min_drops", "floors"]),
        "tag": (lookups.main(view).tags, ["tag_floors"]),
    }
    for kind, (known, settings) in named.items():
        if names := [*_with_a_setting(place, settings), *known]:
            options = {name: f"{kind.capitalize()}: {name}" for name in names}
            name = controls.select(place, kind, kind.capitalize(), options, "stretch")
            for setting in settings:
                _slider(place, f"{setting}.{name}", NAMED_DIALS[setting], getattr(policy, setting).get(name, 0))


def _with_a_setting(place: Place, settings: list[str]) -> list[str]:
    """Those in the address come first, even at 0, so that the one shown stays while its slider moves."""
    parts = (parameter.partition(".") for parameter, _ in place.query)
    drafted = [name for setting, _, name in parts if setting in settings and name]
    return [*drafted, *(name for setting in settings for name in getattr(lookups.policy(place.view)[0], setting))]


def _slider(place: Place, parameter: str, dial: Dial, share: float) -> None:
    least, most = float(dial.least), float(dial.most)
    percent = min(max(round(share * 100.0, 2), least), most)
    bound = controls.bound(place, parameter, percent, lambda moved: f"{moved / 100:g}")
    st.slider(dial.label, least, most, percent, float(dial.step), format="%g%%", help=dial.help, **bound)
