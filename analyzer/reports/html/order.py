"""The order in which a verdict's scenarios are listed."""

from regate.analyzer.gate.report import Report
from regate.analyzer.rules.changes import worst_first
from regate.analyzer.rules.evidence import Evidence
from regate.analyzer.rules.verdict import ScenarioChange


def scenarios_in_order(report: Report, evidence: Evidence | None) -> dict[str, ScenarioChange | None]:
    """The blamed, the weakened, the other clear moves, the new, and then the rest by their change.

    Where the report has figures for a scenario, those are shown, so that page and comment always agree.
    """
    moved = [*report.account.lost, *report.account.gained] if report.account else []
    changes = worst_first(evidence, report.regressed) if evidence else {}
    changes |= {change.scenario_id: change for change in (*report.new_scores, *moved, *report.scenarios)}
    telling = (*report.regressed, *weakened(report), *(change.scenario_id for change in (*moved, *report.new_scores)))
    return {name: changes.get(name) for name in (*telling, *changes)}


def suspected(report: Report) -> set[str]:
    """Blamed, but not so surely that the verdict's sentence counts them."""
    named = {subject.name for finding in report.findings for subject in finding.subjects}
    return set(report.regressed) - named if named & set(report.regressed) else set()


def weakened(report: Report) -> list[str]:
    """The scenarios that the change removed, edited or demoted."""
    return [name for finding in report.findings if finding.rule == "weakened" for name in finding.scenarios]
