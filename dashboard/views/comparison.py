"""A candidate against its baseline, whether a stored verdict or two runs that someone picked."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import streamlit as st

from regate.analyzer.gate.case import Case
from regate.analyzer.gate.explanation import OTHER_REASONS
from regate.analyzer.gate.report import Report
from regate.analyzer.health.likeness import without_answer
from regate.analyzer.reports import phrases, playback
from regate.analyzer.reports.html.order import scenarios_in_order, suspected, weakened
from regate.analyzer.rules.verdict import EvaluatorChange, ScenarioChange
from regate.dashboard.site import remembered
from regate.dashboard.ui import controls
from regate.dashboard.ui.controls import Columns, Place, fields
from regate.dashboard.ui.markup import heading, message, render, show
from regate.dashboard.views.trials import side_by_side
from regate.warehouse.records import RunRef

PAGE_SIZE = 15
REMAINDER = "Rarer reasons, which each scenario's trials show."
COLUMNS = ("scenario", "regressed", "evaluator", "main", "main_trials", "candidate", "trials", "change", "low", "high")
CAUSE_COLUMNS: Columns["Cause"] = {
    "reason": lambda cause: cause.text,
    **fields("evaluator", "veto", "trials"),
    "scenarios": lambda cause: ", ".join(cause.scenarios),
}
EVALUATOR_COLUMNS: Columns[EvaluatorChange] = {
    **fields("evaluator", "main"),
    "candidate": lambda row: row.mean if row.candidate is None else row.candidate,
    "change": lambda row: row.change and row.change.estimate,
    "low": lambda row: row.change and row.change.low,
    "high": lambda row: row.change and row.change.high,
    **fields("scored", "planned"),
}


@dataclass(frozen=True, eq=False)
class Comparison:
    report: Report
    changes: dict[str, ScenarioChange | None]  # worst first
    baseline: tuple[RunRef, ...] = ()
    candidate: tuple[RunRef, ...] = ()  # empty when its runs can no longer be read
    aliases: Mapping[str, str] = field(default_factory=dict)
    stored: bool = True


@dataclass
class Cause:
    evaluator: str
    text: str | None
    veto: bool = False
    trials: int = 0
    scenarios: list[str] = field(default_factory=list)


def compared(report: Report, case: Case, *, stored: bool) -> Comparison:
    changes = scenarios_in_order(report, case.evidence())
    baseline, candidate = (tuple(run.ref for run in runs) for runs in (case.history.stored, case.pool.runs))
    return Comparison(report, changes, baseline, candidate, case.pool.aliases, stored)


def body(place: Place, comparison: Comparison) -> None:
    report, causes = comparison.report, _causes(comparison)
    tabs = {
        "scenarios": "Scenarios",
        "touched": "Touched",
        "causes": "Failure reasons",
        "evaluators": "Evaluators",
        "details": "Details",
    }
    touched = playback.groups(report.playback, report.regressed, quote=True)
    if not causes:
        del tabs["causes"]
    if not touched:
        del tabs["touched"]
    counts = {
        "scenarios": len(comparison.changes),
        "touched": sum(len(group.scenarios) for group in touched),
        "causes": len(causes),
        "evaluators": len(report.evaluators),
    }
    tab = controls.chips(place, "tab", tabs, counts, tabs=True)
    if tab == "scenarios":
        _scenarios(place, comparison)
    elif tab == "touched":
        heading("What the change touches", "Scenarios, grouped by where their playback first differed from main.")
        show("touched", place.view, place=place, groups=touched, report=report)
    elif tab == "causes":
        with controls.row(align="center"):
            heading("What went wrong", "The failures of the blamed scenarios, grouped by reason.")
            groups = controls.sifted(place, "reasons", causes, CAUSE_COLUMNS)
        show("causes", place=place, groups=groups, regressed=len(report.regressed), explained=len(report.explanations))
    elif tab == "evaluators":
        _evaluators(place, report)
    else:
        show("details", place.view, report=report, stored=comparison.stored)


def _evaluators(place: Place, report: Report) -> None:
    with controls.row(align="center"):
        heading("Each evaluator", "The largest drop first.")
        rows = controls.sifted(place, "evaluators", phrases.worst_evaluators_first(report), EVALUATOR_COLUMNS)
    show("evaluators", report=report, rows=rows)


def _scenarios(place: Place, comparison: Comparison) -> None:
    listing, detail = st.columns([1, 2.7])
    with listing:
        with controls.row():
            controls.search(place, "Find a scenario", "stretch")
            controls.download("scenarios", COLUMNS, lambda: _rows(place, comparison))
        chosen, html = _listing(place, comparison)
        st.html(html)
    with detail:
        if chosen not in comparison.changes:
            message(f"This run has no scenario {chosen}." if chosen else "No scenario matches.")
        elif chosen in comparison.report.untouched and comparison.changes[chosen] is None:
            message(f"{chosen} is untouched: the change did what main did with each of its recordings.")
        elif comparison.candidate:
            if why := playback.first_differences(comparison.report, quote=True).get(chosen):
                show("first_difference", why=why)
            st.html(_detail(place, comparison, chosen))


@remembered
def _listing(place: Place, comparison: Comparison) -> tuple[str, str]:
    names, chosen = _matching(place, comparison), place.get("scenario")
    if chosen in names and not place.get("page"):
        paging = controls.Paging(place, len(names), PAGE_SIZE, names.index(chosen) // PAGE_SIZE + 1)
    else:
        paging = place.paged(len(names), PAGE_SIZE)
    chosen = chosen or next(iter(paging.of(names)), "")
    report = comparison.report
    return chosen, render(
        "changes",
        paging=paging,
        names=names,
        changes=comparison.changes,
        chosen=chosen,
        several=len(report.evaluators) > 1,
        regressed=set(report.regressed),
        suspected=suspected(report),
        weakened=set(weakened(report)),
        gained={change.scenario_id for change in report.account.gained} if report.account else (),
        new=set(report.new_scenarios),
        untouched=set(report.untouched),
        explanations={explanation.scenario_id: explanation for explanation in report.explanations},
    )


@remembered
def _detail(place: Place, comparison: Comparison, scenario_id: str) -> str:
    return side_by_side(
        place,
        scenario_id,
        (comparison.baseline, comparison.candidate),
        comparison.aliases,
        comparison.changes[scenario_id],
        blamed=scenario_id in comparison.report.regressed,
        baseline_name="Baseline" if comparison.report.baseline.chosen_by == "name" else "Main",
    )


@remembered
def _causes(comparison: Comparison) -> list[Cause]:
    """Failures of all the regressed scenarios, with like ones together."""
    causes: dict[tuple[str, str | None], Cause] = {}
    for explanation in comparison.report.explanations:
        change = comparison.changes.get(explanation.scenario_id)
        blamed = ("agent", change and change.evaluator)
        for failure in (f for f in explanation.failures if f.veto or f.summary or f.evaluator in blamed):
            text = phrases.failure_text(failure, quote=not failure.summary)
            if text and not failure.summary:
                text = REMAINDER if text.endswith(OTHER_REASONS) else without_answer(text)
            cause = causes.setdefault((failure.evaluator, text), Cause(failure.evaluator, text))
            cause.veto |= failure.veto
            cause.trials += failure.trials
            if explanation.scenario_id not in cause.scenarios:
                cause.scenarios.append(explanation.scenario_id)
    return sorted(causes.values(), key=lambda cause: (not cause.veto, cause.text == REMAINDER, -cause.trials))


def _matching(place: Place, comparison: Comparison) -> list[str]:
    wanted = place.sought()
    return [name for name in comparison.changes if wanted in name.casefold()]


def _rows(place: Place, comparison: Comparison) -> Iterable[list[object]]:
    regressed = set(comparison.report.regressed)
    for name in _matching(place, comparison):
        c = comparison.changes[name]
        figures = [c.evaluator, c.main, c.main_trials, c.candidate, c.candidate_trials] if c else [None] * 5
        change = [c.change.estimate, c.change.low, c.change.high] if c and c.change else [None] * 3
        yield [name, name in regressed, *figures, *change]
