"""Commands on the state of main: `drift`, `power` and `stale`."""

from typing import TYPE_CHECKING

import click

from regate.analyzer.commands import _options as options
from regate.datasets.support.commandline import GuardedCommand, notice, printable, warehouse_option

if TYPE_CHECKING:
    from regate.analyzer.health.drift import DriftReport
    from regate.analyzer.health.power import PowerReport

MOST_SHOWN = 15
MOST_VETOES = 20
SHORT_HISTORY = 10  # runs


@click.command("drift", cls=GuardedCommand)
@click.option("--last", type=click.IntRange(4), metavar="N", help="Read only main's newest N runs. [default: all]")
@click.option("--notify", is_flag=True, help="Tell of each drop once, by REGATE_DRIFT_WEBHOOK or an issue, and exit 0.")
@options.report_options
def drift_command(
    last: int | None, notify: bool, suite: str | None, variant: str | None, as_json: bool, location: str
) -> None:
    """Find where main itself got worse, by a step or a slow slide.

    It names the last good and the first bad commit, and exits 1 while main has not recovered.

    \b
    Examples:
      analyzer drift
      analyzer drift --last 300 --json
    """
    from regate.analyzer.health.drift import drift_report
    from regate.analyzer.history.series import chosen_series

    warehouse = options.opened(location)
    report = drift_report(warehouse, chosen_series(warehouse, suite, variant), last)
    if as_json:
        options.print_json(dict(report) | {"declined": report.declined})
    else:
        _print(report)
    if notify:
        from regate.analyzer.github.telling import tell_of_drops
        from regate.analyzer.history.set_aside import MainHistory

        for line in tell_of_drops(MainHistory(warehouse, share=False), report.series, last):
            notice(line)
    raise click.exceptions.Exit(int(report.declined and not notify))


def _print(report: "DriftReport") -> None:
    from regate.analyzer.history.model import LEAST_RUNS
    from regate.analyzer.reports.declines import sentence
    from regate.datasets.support.wording import counted, listed

    runs = f"main's {counted(report.runs, 'run')} of {report.series}"
    if report.runs < LEAST_RUNS:
        options.say(f"Too little history to look for drift: {runs}, and it takes {LEAST_RUNS}.")
    elif report.declined:
        options.say(f"Main has got worse. In {runs}:")
    else:
        options.say(f"Main has recovered from what fell in {runs}:" if report.declines else f"No drift in {runs}.")
    for decline in report.declines[:MOST_SHOWN]:
        options.say("", sentence(decline), f"  last good  {decline.last_good}", f"  first bad  {decline.first_bad}")
        if decline.is_uncertain:
            options.say(f"  or any run from {decline.earliest} to {decline.latest}")
    if len(report.declines) > MOST_SHOWN:
        options.say("", f"And {len(report.declines) - MOST_SHOWN:,} more: see --json.")
    if report.outlier_runs:
        options.say("", f"Left out, being far from the runs on both sides: {listed(report.outlier_runs)}.")


@click.command("power", cls=GuardedCommand)
@click.option(
    "--trials",
    type=click.IntRange(1, 40),
    multiple=True,
    metavar="N",
    help="Trials a scenario to try; repeat it for several. [default: 1, 2, 3, 5 and 10]",
)
@options.report_options
@options.long_computation()
def power_command(
    trials: tuple[int, ...], suite: str | None, variant: str | None, as_json: bool, location: str
) -> None:
    """Show what the suite can detect, and what more trials would buy.

    It plants regressions in trials drawn from main's own history and counts how many the gate stops. It also shows how
    often each critical scenario would veto unchanged code.

    \b
    Examples:
      analyzer power
      analyzer power --trials 3 --trials 20 --json
    """
    from regate.analyzer.health.power import power_report
    from regate.analyzer.history.series import chosen_series

    warehouse = options.opened(location)
    report = power_report(warehouse, chosen_series(warehouse, suite, variant), trials)
    if as_json:
        return options.print_json(report)
    _print_detections(report)
    return _print_vetoes(report)


def _print_detections(report: "PowerReport") -> None:
    from regate.datasets.support.wording import counted, listed

    found = report.detections
    options.say(
        f"{report.series}: {counted(report.scenarios, 'scenario')}, from {counted(report.runs, 'run')} of main", ""
    )
    options.print_table(
        ["Regressions stopped", *(counted(each.trials, "trial") for each in found)],
        [
            ["One steady scenario always fails", *(f"{each.one_broken:.0%}" for each in found)],
            ["One steady scenario fails half the time", *(f"{each.one_halved:.0%}" for each in found)],
            ["The whole suite loses 5 points", *(f"{each.all_five_points:.0%}" for each in found)],
        ],
    )
    options.say(f"Each share is of up to {report.attempts} simulated runs, and may be off by 10 points.", "")
    options.print_table(
        ["Drop in the mean caught 4 times in 5, in points", *(counted(each.trials, "trial") for each in found)],
        [[name, *(f"{each.detectable[name] * 100:.1f}" for each in found)] for name in found[0].detectable],
    )
    usual = min(found, key=lambda each: abs(each.trials - report.full_trials))
    if usual.unguarded:
        scenarios = f"{counted(len(usual.unguarded), 'scenario')} could fail every trial without a stop"
        options.say("", f"With {counted(usual.trials, 'trial')}, {scenarios}: {listed(usual.unguarded)}.")
    if report.runs < SHORT_HISTORY:
        options.say("", "Main's history is short: more runs of main will raise these figures too.")


def _print_vetoes(report: "PowerReport") -> None:
    from regate.datasets.support.wording import counted

    if not report.vetoes:
        return options.say("", "No scenario is critical, and none tripped a veto on main.")
    options.say("")
    options.print_table(
        ["Scenario", "Vetoed on main", f"Vetoes unchanged code, in {counted(report.full_trials, 'trial')} (95%)"],
        [
            [
                risk.scenario_id + ("" if risk.critical else " (a guard)"),
                f"{risk.vetoes:,} of {counted(risk.trials, 'trial')}",
                f"{risk.chance.estimate:.0%} ({risk.chance.low:.0%} to {risk.chance.high:.0%})",
            ]
            for risk in report.vetoes[:MOST_VETOES]
        ],
    )
    if len(report.vetoes) > MOST_VETOES:
        options.say(f"And {len(report.vetoes) - MOST_VETOES:,} more: see --json.")
    return options.say(
        f"Together they would veto {report.any_veto:.0%} of unchanged runs, on top of the false-stop budget."
    )


@click.command("stale")
@click.option(
    "--suite", metavar="NAME|FILE", help="The suite's name or file. [default: regate.toml's, or the latest run's]"
)
@click.option("--variant", metavar="NAME", help="The variant. [default: the latest that main has run]")
@click.option("--runs", type=click.IntRange(1, 1000), default=30, show_default=True, help="Main's latest runs to read.")
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@click.option("--check", is_flag=True, help="Exit 1 when the suite is stale.")
@warehouse_option
def stale_command(suite: str | None, variant: str | None, runs: int, as_json: bool, check: bool, location: str) -> None:
    """Show where the suite has fallen behind the agent.

    It lists the tools that the agent calls and no scenario expects, the expected tools that are never called, and the
    scenarios that always fail.

    \b
    Example:
      analyzer stale --suite suite.yaml --runs 10
    """
    from regate.analyzer.health.stale import find_stale, staleness_text
    from regate.analyzer.history.series import latest_series
    from regate.collector.config import load_config
    from regate.collector.importers.suites import find_suite
    from regate.warehouse.store import Warehouse

    warehouse, config = Warehouse(location), load_config()
    name, known, _ = find_suite(suite, config)
    report = find_stale(warehouse, latest_series(warehouse, name, variant or config.variant), known, runs)
    click.echo(report.model_dump_json(indent=2) if as_json else printable(staleness_text(report)))
    if check and report.is_stale:
        raise click.exceptions.Exit(1)


COMMANDS = [drift_command, power_command, stale_command]
