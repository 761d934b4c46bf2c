"""A verdict with its trials as one file, which needs no server, runs no script and fetches nothing."""

from datetime import UTC, datetime

from regate.analyzer.gate.case import Case
from regate.analyzer.gate.report import Report
from regate.analyzer.reports.html.markup import change_name, environment, stylesheet
from regate.analyzer.reports.html.order import scenarios_in_order, suspected
from regate.analyzer.reports.html.trials import read_trials, trial_pair
from regate.analyzer.reports.phrases import worst_evaluators_first
from regate.analyzer.reports.playback import groups
from regate.warehouse.store import Warehouse

MOST_SCENARIOS = 50  # whose trials are shown
MOST_TRIALS = 20  # of each


def html_report(warehouse: Warehouse, case: Case, report: Report) -> str:
    runs = [run.ref for run in case.pool.runs if run.info.run_id in report.candidate_runs]
    changes = scenarios_in_order(report, case.undiluted().evidence() if runs else None)
    changes = {name: change for name, change in changes.items() if change or name not in report.untouched}
    shown = list(changes)[:MOST_SCENARIOS]
    main = read_trials(warehouse, [run.ref for run in case.history.stored], shown, case.aliases, of_main=True)
    candidate = read_trials(warehouse, runs, shown, case.aliases, of_main=False)
    names = ("Baseline" if report.baseline.chosen_by == "name" else "Main", "Candidate")
    pairs = {
        name: trial_pair(name, main[name], candidate[name], changes[name], blamed=name in report.regressed, names=names)
        for name in shown
        if main[name] or candidate[name]
    }
    templates = environment()

    def part(template: str, /, **values: object) -> str:
        return templates.get_template(f"{template}.html.jinja").render(view=None, report=report, **values)

    return part(
        "page",
        name=change_name(report.code, report.run_id),
        moment=datetime.now(UTC),
        style=stylesheet(),
        changes=changes,
        suspected=suspected(report),
        groups=groups(report.playback, report.regressed, quote=True),
        rows=worst_evaluators_first(report),
        trials={name: part("trials", most_trials=MOST_TRIALS, **pair) for name, pair in pairs.items()},
    )
