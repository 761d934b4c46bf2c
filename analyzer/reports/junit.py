"""The report as JUnit XML: one test for the verdict, and one for each scenario."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from regate.analyzer.gate.report import Explanation, Report
from regate.analyzer.reports import phrases, playback
from regate.analyzer.rules.verdict import Finding, ScenarioChange
from regate.datasets.support.commandline import printable


def junit_report(report: Report, *, quote: bool = False) -> str:
    """A test fails only where the gate stops the change, so that the file and the exit code agree."""
    name = printable(str(report.series))
    suite = Element("testsuite", name=name)
    verdict = SubElement(suite, "testcase", classname=name, name="verdict")
    summary = "\n".join([*report.reasons, *(f"{label}: {text}" for label, text in phrases.provenance(report))])
    if report.playback:
        lines = playback.plain_lines(report.playback, report.regressed, quote=quote)
        summary = "\n".join([summary, playback.headline(report.playback, report.untouched), *lines])
    if report.outcome == "pass":
        SubElement(verdict, "system-out").text = printable(summary)
    else:
        _problem(verdict, report.outcome, report.headline, summary)

    stops = [] if report.outcome == "pass" else report.findings
    blamed: dict[str, Finding] = {scenario: found for found in reversed(stops) for scenario in found.scenarios}
    details = {pair[0].scenario_id: _details(*pair, quote) for pair in phrases.worst_scenarios(report)}
    played = {name: f"Touched: {why}" for name, why in playback.first_differences(report, quote=quote).items()}
    played |= dict.fromkeys(report.untouched, "Untouched: playback found no difference from main.")
    for scenario_id in dict.fromkeys([*report.scenario_ids, *blamed]):
        case = SubElement(suite, "testcase", classname=f"{name}.scenarios", name=printable(scenario_id))
        if found := blamed.get(scenario_id):
            _problem(case, found.outcome, found.message, details.get(scenario_id, ""))
        if scenario_id in played:
            SubElement(case, "system-out").text = printable(played[scenario_id])

    counts = {"tests": "testcase", "failures": "testcase/failure", "errors": "testcase/error"}
    suite.attrib |= {attribute: str(len(suite.findall(path))) for attribute, path in counts.items()}
    root = Element("testsuites", suite.attrib | {"name": "regate"})
    root.append(suite)
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _problem(case: Element, outcome: str, message: str, details: str) -> None:
    tag = "error" if outcome == "unscored" else "failure"
    SubElement(case, tag, type=outcome, message=printable(message)).text = printable(details)


def _details(change: ScenarioChange, explanation: Explanation | None, quote: bool) -> str:
    lines = [f"{change.evaluator}: {phrases.records(change)}"]
    if explanation:
        lines += [phrases.CAUSES[explanation.cause]] if explanation.cause else []
        lines += [f"{f.evaluator}: {text}" for f, text in phrases.failure_lines(change, explanation, quote=quote)]
        lines += [f"{label}: {phrases.tool_path(path)}" for label, path in phrases.tool_lines(explanation)]
    return "\n".join(lines)
