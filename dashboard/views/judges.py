"""Can I trust this judge?"""

import shlex

import streamlit as st

from regate.analyzer.judges.contest import Tryout, latest_tryouts
from regate.analyzer.judges.noise import Noise
from regate.analyzer.judges.reliability import Assessment, JudgeReport, assess_judges
from regate.dashboard.server.access import Visitor
from regate.dashboard.site import View, remembered
from regate.dashboard.ui import controls
from regate.dashboard.ui.controls import Columns, Place, fields
from regate.dashboard.ui.markup import heading, render, show
from regate.dashboard.views import queue
from regate.datasets.support.wording import counted, listed

QUESTION = "Can I trust this judge?"
TABS = {"reliability": "Reliability", "queue": "Review queue"}
STANDINGS = ("weak", "doubtful", "unknown", "good")
PAGE_SIZE = 8
MOST_CASES = 20
JUDGE_COLUMNS: Columns[JudgeReport] = {
    "judge": lambda judge: judge.name,
    **fields("identity", "standing", "scores"),
    "flips": lambda judge: judge.repeats and judge.repeats.flips and judge.repeats.flips.estimate,
    "reviews": lambda judge: judge.agreement and judge.agreement.reviews,
    "agrees_with_reviews": lambda judge: judge.agreement and judge.agreement.exact and judge.agreement.exact.estimate,
    "kappa": lambda judge: judge.agreement and judge.agreement.kappa,
    "differs_from_checks": lambda judge: judge.exact_checks and judge.exact_checks.rate.estimate,
}
NOISE_COLUMNS: Columns[Noise] = {
    "scenario": lambda row: row.scenario_id,
    "trials_judged_again": lambda row: row.trials,
    "agent_variance": lambda row: row.agent,
    "judge_variance": lambda row: row.judge,
    **fields("judge_share", "flips", "mean"),
}
NO_JUDGE = "Exact checks give a trial the same score every time. Set `judge` in regate.toml to have a model judge."


def page(place: Place, visitor: Visitor) -> None:
    if place.one_of("tab", TABS) == "queue":
        only = f"Only the scores of {place.get('judge')}." if place.get("judge") else ""
        show("title", question=QUESTION, answer="Is this score right?", more=only)
        controls.chips(Place(place.view, place.path, (("tab", "queue"),)), "tab", TABS, tabs=True)
        queue.page(place, visitor)
        return
    judges = _judges(place.view)
    if not judges:
        show("title", question=QUESTION, answer="No judge has scored these runs", more=NO_JUDGE)
        return
    show("title", question=QUESTION, answer=_answer(list(judges.values())), more="")
    with controls.row():
        controls.chips(place, "tab", TABS, tabs=True)
        found = controls.sifted(place, "judges", list(judges.values()), JUDGE_COLUMNS)
    judge = judges[place.one_of("judge", [each.name for each in found] or judges)]
    show("judges", place.view, place=place, judges=found, chosen=judge)
    if (tryout := _tryouts(place.view).get(judge.name)) or judge.agreement:
        command = shlex.join(["analyzer", "tryout", judge.name, "--judge", "PROVIDER:MODEL"])
        show("tryout", place.view, tryout=tryout, command=command, most_cases=MOST_CASES)
    noise, agreement = st.columns([1.6, 1])
    with noise:
        with controls.row(align="center"):
            heading("Whose noise is it?")
            rows = controls.sifted(place, "scenarios", judge.scenarios, NOISE_COLUMNS)
        widest = max((row.judge + (row.agent or 0) for row in judge.scenarios), default=0)
        show("noise", place.view, judge=judge, rows=rows, paging=place.paged(len(rows), PAGE_SIZE), widest=widest or 1)
    agreement.html(render("confusion", place.view, judge=judge))


@remembered
def _assessment(view: View) -> Assessment:
    return assess_judges(view.warehouse, view.series)


@remembered
def _tryouts(view: View) -> dict[str, Tryout]:
    return latest_tryouts(view.warehouse, view.series)


def _judges(view: View) -> dict[str, JudgeReport]:
    return {judge.name: judge for judge in sorted(_assessment(view).judges, key=lambda j: STANDINGS.index(j.standing))}


def _answer(judges: list[JudgeReport]) -> str:
    worst = judges[0].standing
    names = [f"“{judge.name}”" for judge in judges if judge.standing == worst]
    if worst == "unknown":
        return f"Too few reviews yet to vouch for {listed(names, 3)}"
    if worst == "good" and len(names) > 2:
        return f"All {counted(len(names), 'judge')} agree with your reviews"
    return f"The judge {names[0]} is {worst}" if len(names) == 1 else f"The judges {listed(names, 3)} are {worst}"
