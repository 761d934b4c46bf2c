"""`analyzer gate`."""

import atexit
import os
from contextlib import ExitStack
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from regate.collector.commands._options import collection_options
from regate.datasets.support.commandline import GuardedCommand, notice, warehouse_option
from regate.datasets.support.errors import RegateError

if TYPE_CHECKING:
    from regate.analyzer.gate.case import Case
    from regate.analyzer.gate.report import Report
    from regate.collector.config import Config
    from regate.collector.running.options import Options
    from regate.warehouse.store import Warehouse

_REPORT_FILE = click.Path(dir_okay=False, path_type=Path)
_LIMITS = {"rounds": "rounds", "max_trials": "mean_trials"}  # option -> setting of the policy


class VerdictExit(click.exceptions.Exit):
    """Tells a command that runs the gate which run was judged."""

    def __init__(self, code: int, run_id: str) -> None:
        super().__init__(code)
        self.run_id = run_id


@click.command("gate", cls=GuardedCommand)
@click.argument("suite_file", metavar="[SUITE]", required=False)
@click.option("--run", metavar="ID", help="The run to judge. [default: that of this checkout]")
@click.option("--baseline", multiple=True, metavar="RUN", help="Compare with this run instead of main's history.")
@click.option("--suite", metavar="NAME|FILE", help="The suite whose run is judged, or with --collect its file.")
@click.option("--json", "as_json", is_flag=True, help="Print the report as one JSON object.")
@click.option("--markdown", type=_REPORT_FILE, help="Also write the report as Markdown.")
@click.option("--junit", type=_REPORT_FILE, help="Also write the report as JUnit XML.")
@click.option("--html", type=_REPORT_FILE, help="Also write it as one page, with its trials. This always quotes them.")
@click.option("--quote", is_flag=True, help="Let Markdown, JUnit and CI logs quote prompts and responses.")
@click.option("--report-only", is_flag=True, help="Exit 0 whatever the outcome.")
@click.option("--collect", is_flag=True, help="Run the suite first, with as many trials as the verdict needs.")
@click.option("--live", is_flag=True, help="With --collect: no playback, so every scenario gets live trials.")
@click.option("--dry-run", is_flag=True, help="With --collect: only play back, and print what is touched and the cost.")
@click.option("--rounds", type=click.IntRange(1, 100), metavar="N", help="With --collect: at most this many rounds.")
@click.option(
    "--max-trials", type=click.IntRange(1, 1000), metavar="N", help="With --collect: at most N a scenario on average."
)
@collection_options
@warehouse_option
def gate_command(
    location: str,
    as_json: bool,
    markdown: Path | None,
    junit: Path | None,
    html: Path | None,
    quote: bool,
    report_only: bool,
    dry_run: bool,
    **choices: Any,
) -> None:
    """Compare a run with main's history and give the verdict.

    Exits 0 for pass, 1 for fail, 3 for review, 4 for unscored and 2 for an error. With --collect, the suite and the
    agent default to regate.toml, and --trials asks for a fixed number instead of as many as are needed.

    \b
    Examples:
      analyzer gate
      analyzer gate --collect --markdown report.md
      analyzer gate --collect --dry-run
      analyzer gate --run new-prompt --baseline old-prompt --json
    """
    from regate.analyzer.gate.judging import judge_case, store_report
    from regate.analyzer.github.publish import publish
    from regate.collector.config import load_config
    from regate.warehouse.storage.errors import StorageError
    from regate.warehouse.store import Warehouse

    # An agent may change the directory.
    markdown, junit, html = (path and path.absolute() for path in (markdown, junit, html))
    _refuse_shared({"--markdown": markdown, "--junit": junit, "--html": html})
    warehouse, config = Warehouse(location), load_config()
    if dry_run:
        if not choices["collect"] or choices["live"] or choices["resume"] or markdown or junit or html:
            raise RegateError("--dry-run goes with --collect, and not with --live, --resume or a report file.")
        return _print_preview(warehouse, config, as_json, quote, choices)
    case = _case(warehouse, config, **choices)
    report = judge_case(warehouse, case)
    if as_json and choices["collect"]:
        atexit.register(os.dup2, 2, 1)  # what the agent's own exit handlers print must not follow the JSON
    # These run last to first, and each runs even if another cannot be written. The command then exits 2.
    with ExitStack() as outputs:
        outputs.callback(publish, report, config.dashboard_url)
        outputs.callback(_print, report, as_json, quote, config.dashboard_url)
        if markdown:
            from regate.analyzer.reports.markdown import markdown_report

            outputs.callback(_write, markdown, markdown_report(report, quote=quote, dashboard_url=config.dashboard_url))
        if junit:
            from regate.analyzer.reports.junit import junit_report

            outputs.callback(_write, junit, junit_report(report, quote=quote))
        if html:
            from regate.analyzer.reports.html.page import html_report

            outputs.callback(lambda: _write(html, html_report(warehouse, case, report)))
        try:
            if report.candidate_runs:
                store_report(warehouse, report)
        except StorageError as error:
            notice(f"The verdict stands, but could not be stored: {error}")
    raise VerdictExit(0 if report_only else report.exit_code, report.run_id)


def _case(
    warehouse: "Warehouse",
    config: "Config",
    *,
    run: str | None,
    baseline: tuple[str, ...],
    suite: str | None,
    suite_file: str | None,
    collect: bool,
    **collecting: Any,
) -> "Case":
    suite = suite or suite_file
    if collect:
        from regate.analyzer.gate.collecting import collect_case

        live = collecting.pop("live")
        options, limits = _to_collect(run, suite, collecting)
        return collect_case(warehouse, config, options, baseline, limits, live=live)

    from regate.analyzer.gate.case import load_case
    from regate.analyzer.gate.choice import run_to_gate

    variant = collecting.pop("variant") or config.variant
    for option in gate_command.params:
        if collecting.get(option.name or ""):
            hint = " To judge a stored run, use --run." if option.name == "run_id" else ""
            raise RegateError(f"{option.opts[0]} only goes with --collect.{hint}")
    if run:
        return load_case(warehouse, warehouse.find_run(run), baseline)
    from regate.collector.importers.suites import find_suite

    named = find_suite(suite, config)
    return load_case(warehouse, run_to_gate(warehouse, config, named.name, variant, named.suite), baseline)


def _to_collect(run: str | None, suite: str | None, collecting: dict[str, Any]) -> "tuple[Options, dict[str, int]]":
    from regate.collector.running.options import Options

    if run:
        raise RegateError("--collect makes a new run, so it cannot go with --run. To name the new one: --run-id.")
    limits = {setting: limit for option, setting in _LIMITS.items() if (limit := collecting.pop(option))}
    return Options(suite=Path(suite) if suite else None, **collecting), limits


def _print_preview(
    warehouse: "Warehouse", config: "Config", as_json: bool, quote: bool, choices: dict[str, Any]
) -> None:
    from regate.analyzer.gate.collecting import preview
    from regate.analyzer.github.publish import plain_log
    from regate.analyzer.reports.playback import preview_lines
    from regate.collector.ci.systems import log_is_shared
    from regate.datasets.support.commandline import printable

    run, baseline, suite, suite_file, *_ = map(
        choices.pop, ("run", "baseline", "suite", "suite_file", "collect", "live")
    )
    options, limits = _to_collect(run, suite or suite_file, choices)
    found = preview(warehouse, config, options, baseline, limits)
    if as_json:
        atexit.register(os.dup2, 2, 1)
        click.echo(found.model_dump_json(indent=2, ensure_ascii=True))
        return
    with plain_log():
        click.echo("\n".join(map(printable, preview_lines(found, quote=quote or not log_is_shared()))))


def _print(report: "Report", as_json: bool, quote: bool, dashboard_url: str | None) -> None:
    if as_json:
        click.echo(report.model_dump_json(indent=2, ensure_ascii=True))
        return
    from regate.analyzer.github.publish import plain_log
    from regate.analyzer.reports.terminal import print_report
    from regate.collector.ci.systems import log_is_shared

    with plain_log():
        print_report(report, quote=quote or not log_is_shared(), dashboard_url=dashboard_url)


def _refuse_shared(files: dict[str, Path | None]) -> None:
    for (one, path), (other, same) in combinations(files.items(), 2):
        if path and path == same:
            raise RegateError(f"{one} and {other} both name {path}.")


def _write(path: Path, content: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content, encoding="utf-8")
    except OSError as error:
        raise RegateError(f"The report {path} could not be written: {error}") from error


COMMANDS = [gate_command]
