"""A verdict with its trials as one file, which needs no server, runs no script and fetches nothing."""

from datetime import UTC, datetime

from regate.analyzer.gate.case import Case
from regate.analyzer.gate.judging import USUAL_TRIALS
from regate.analyzer.gate.report import Report
from regate.analyzer.reports.html.markup import change_name, environment, stylesheet
from regate.analyzer.reports.html.trials import MOST_RUNS_SEARCHED, Found, trial_pair
from regate.analyzer.reports.playback import groups
from regate.analyzer.rules.changes import worst_first
from regate.analyzer.rules.verdict import ScenarioChange
from regate.warehouse.store import StoredRun, Warehouse

MOST_SCENARIOS = 50  # whose trials are shown
MOST_TRIALS = 20  # of each


def html_report(warehouse: Warehouse, case: Case, report: Report) -> str:
    runs = [run for run in case.pool.runs if run.info.run_id in report.candidate_runs]
    changes = worst_first(case.undiluted().evidence(), report.regressed) if runs else {}
    moved = [*report.account.lost, *report.account.gained] if report.account else []
    changes |= {change.scenario_id: change for change in (*moved, *report.scenarios)}
    telling = [*report.regressed, *(change.scenario_id for change in (*moved, *report.new_scores))]
    tried = [name for name, change in changes.items() if change or name not in report.untouched]
    shown = list(dict.fromkeys([*telling, *tried]))[:MOST_SCENARIOS]
    main = _trials(warehouse, case.history.stored[:MOST_RUNS_SEARCHED], shown, case, USUAL_TRIALS)
    candidate = _trials(warehouse, runs, shown, case)
    names = ("Baseline" if report.baseline.chosen_by == "name" else "Main", "Candidate")
    pairs = {
        name: trial_pair(
            name, main[name], candidate[name], changes.get(name), blamed=name in report.regressed, names=names
        )
        for name in shown
        if main[name] or candidate[name]
    }
    rows = sorted(report.evaluators, key=lambda row: row.change.estimate if row.change else 0)
    templates = environment()

    def part(template: str, /, **values: object) -> str:
        return templates.get_template(f"{template}.html.jinja").render(view=None, report=report, **values)

    name = change_name(report.code, report.run_id)
    listed: dict[str, ScenarioChange | None] = {name: changes.get(name) for name in (*shown, *changes)}
    return part(
        "page",
        name=name,
        style=stylesheet(),
        head=part("verdict_head", name=name, moment=datetime.now(UTC), caption=str(report.series), links=[]),
        changes=listed,
        touched=groups(report.playback, report.regressed, quote=True),
        trials={name: part("trials", most_trials=MOST_TRIALS, **pair) for name, pair in pairs.items()},
        evaluators=part(
            "evaluators", rows=rows, span=3 * max([0.1, *(abs(row.change.estimate) for row in rows if row.change)])
        ),
        details=part("details", stored=True),
    )


def _trials(
    warehouse: Warehouse, runs: list[StoredRun], names: list[str], case: Case, enough: int | None = None
) -> dict[str, Found]:
    found: dict[str, Found] = {name: [] for name in names}
    for run in runs:
        wanted = {name for name, trials in found.items() if not enough or len(trials) < enough}
        wanted |= {old for old, new in case.aliases.items() if new in wanted}
        for trial in sorted(
            warehouse.read_trials(run.ref, wanted, spans=False) if wanted else [], key=lambda t: t.trial
        ):
            name = trial.scenario_id if trial.scenario_id in found else case.aliases[trial.scenario_id]
            found[name].append((run.info.run_id, trial))
    return found
