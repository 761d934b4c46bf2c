"""The report for a terminal or a CI log."""

from collections.abc import Iterator

import click
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from regate.analyzer.gate.report import Explanation, Report
from regate.analyzer.reports import phrases, playback
from regate.analyzer.rules.verdict import EvaluatorChange, ScenarioChange
from regate.datasets.support.commandline import printable
from regate.datasets.support.wording import counted
from regate.warehouse.decisions.records import Outcome

COLOURS: dict[Outcome, str] = {"pass": "green", "fail": "red", "review": "yellow", "unscored": "magenta"}
MOST_REASONS = 8
MOST_SCENARIOS = 8
LOG_WIDTH = 120


def print_report(report: Report, *, quote: bool = True, dashboard_url: str | None = None) -> None:
    console = Console(highlight=False)
    console.width = min(console.width, LOG_WIDTH) if console.is_terminal else LOG_WIDTH
    with console.capture() as captured:
        for block in _blocks(report, quote, dashboard_url):
            console.print(block)
    click.echo("\n".join(line.rstrip() for line in captured.get().splitlines()), color=console.is_terminal)


def _blocks(report: Report, quote: bool, dashboard_url: str | None) -> Iterator[RenderableType]:
    colour = COLOURS[report.outcome]
    yield Text.assemble(
        (f" {report.outcome.upper()} ", f"bold reverse {colour}"),
        _plain(f" {report.series}: {phrases.title(report)}", "bold"),
    )
    hidden = len(report.reasons) - MOST_REASONS
    more = [f"And {counted(hidden, 'more reason')}."] if hidden > 0 else []
    yield _bullets(report.reasons[:MOST_REASONS] + more + phrases.errors(report, quote=quote))

    worst = phrases.worst_scenarios(report)[:MOST_SCENARIOS]
    for change, explanation in worst:
        yield ""
        yield from _scenario(change, explanation, colour, quote)
    if len(report.regressed) > len(worst) > 0:
        yield _plain(f"\nAnd {counted(len(report.regressed) - len(worst), 'more suspect')}: see --json.", "dim")

    if report.playback:
        yield ""
        yield _plain(playback.headline(report.playback, report.untouched) + playback.scope(report), "bold")
        yield from map(_plain, playback.plain_lines(report.playback, report.regressed, quote=quote))

    moving, steady = phrases.evaluators(report)
    if moving or steady:
        yield ""
        yield from [_evaluators(report, moving)] if moving else []
        yield from [_plain(key, "dim")] if moving and (key := phrases.reliability_key(report)) else []
        yield from [_plain(steady, "dim")] if steady else []
    if remarks := phrases.remarks(report):
        yield ""
        yield _bullets(remarks)
    yield ""
    link = [("Dashboard", report.link(dashboard_url))] if dashboard_url else []
    accept = [("To accept", f"analyzer approve {report.verdict_id} -m REASON")] if report.outcome == "review" else []
    yield _pairs([(label, _plain(text, "dim")) for label, text in phrases.provenance(report) + link + accept])


def _scenario(
    change: ScenarioChange, explanation: Explanation | None, colour: str, quote: bool
) -> Iterator[RenderableType]:
    cause = phrases.CAUSES[explanation.cause] if explanation and explanation.cause else ""
    yield Text.assemble(_plain(change.scenario_id, "bold"), "  ", (cause, colour))
    rows = [(change.evaluator, _plain(phrases.records(change)))]
    if explanation:
        for failure, text in phrases.failure_lines(change, explanation, quote=quote):
            label = "why" if failure.evaluator == change.evaluator else failure.evaluator
            rows.append((label, _plain(text) + _plain(f" ({phrases.failure_label(failure)})", "dim")))
        for label, path in phrases.tool_lines(explanation):
            rows.append((label, _plain(phrases.tool_path(path), "cyan") + _plain(f" ({phrases.taken(path)})", "dim")))
    yield _indented(_pairs(rows))


def _evaluators(report: Report, changes: list[EvaluatorChange]) -> Table:
    table = Table(box=None, pad_edge=False, header_style="bold")
    name, *others = phrases.evaluator_header(report)
    table.add_column(name, overflow="fold")
    for header in others:
        table.add_column(header, justify="right")
    for change in changes:
        worse = change.change and change.change.high < 0
        cells = [change.evaluator, *phrases.evaluator_cells(report, change)]
        table.add_row(*map(_plain, cells), style="red" if worse else "")
    return table


def _pairs(rows: list[tuple[str, Text]]) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(overflow="fold", max_width=30)
    grid.add_column(overflow="fold")
    for label, text in rows:
        grid.add_row(_plain(label, "dim"), text)
    return grid


def _bullets(lines: list[str]) -> Table:
    grid = Table.grid(padding=(0, 1))
    grid.add_column()
    grid.add_column(overflow="fold")
    for line in lines:
        grid.add_row(_plain("-", "dim"), _plain(line))
    return grid


def _indented(block: RenderableType) -> Padding:
    return Padding(block, (0, 0, 0, 2), expand=False)


def _plain(text: str, style: str = "") -> Text:
    """A `Text` is never read as markup."""
    return Text(printable(text), style)
