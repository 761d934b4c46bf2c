"""`analyzer compare` and `analyzer failures`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from regate.analyzer.commands._options import json_option, opened, print_json, print_table, report_options, say
from regate.collector.commands._options import suite_options
from regate.datasets.support.commandline import GuardedCommand, notice, warehouse_option
from regate.datasets.support.errors import RegateError
from regate.datasets.support.wording import counted, listed

if TYPE_CHECKING:
    from regate.analyzer.comparing.records import SideBySide
    from regate.analyzer.comparing.sides import NamedSide
    from regate.warehouse.store import Warehouse

MOST_SCENARIOS = 15
MOST_CAUSES = 20
WIDEST_NAMES = 60  # together; past this the sides are numbered


@click.command("compare", cls=GuardedCommand)
@click.argument("names", metavar="RUN RUN...", nargs=-1)
@click.option("--suite", metavar="NAME|FILE", help="The suite of the variants, or with --collect its file.")
@click.option(
    "--within",
    type=click.FloatRange(0.1, 50),
    default=5,
    show_default=True,
    metavar="POINTS",
    help="The loss in quality that still counts as good.",
)
@json_option
@click.option("--collect", is_flag=True, help="First run the suite for each --agent and each value of --env.")
@click.option("--agent", "agents", multiple=True, metavar="AGENT", help="An agent to compare. Repeat it.")
@click.option("--env", "settings", multiple=True, metavar="NAME=VALUE", help="A value to compare. Repeat it.")
@suite_options
@warehouse_option
def compare_command(
    names: tuple[str, ...], suite: str | None, within: float, as_json: bool, collect: bool, location: str, **given: Any
) -> None:
    """Set runs or variants side by side: quality, cost, latency and where they differ.

    RUN is a run's id, or a variant, which stands for its newest run. A+B pools two runs as one side. The comparison
    is not stored, and the exit code is 0 whichever is better.

    \b
    Examples:
      analyzer compare old-prompt new-prompt
      analyzer compare --collect --env MODEL=large --env MODEL=small --trials 5
    """
    from regate.analyzer.comparing.sides import load_sides
    from regate.analyzer.comparing.weighing import set_side_by_side

    warehouse = opened(location)
    for option in compare_command.params:
        if given.get(option.name or "") and not collect:
            raise RegateError(f"{option.opts[0]} only goes with --collect.")
    if collect and names:
        raise RegateError("--collect makes the runs that it compares. Name the suite's file with --suite.")
    sides = _collected(warehouse, suite, **given) if collect else load_sides(warehouse, names, suite)
    result = set_side_by_side(sides, within / 100)
    if as_json:
        print_json(result)
    else:
        _print_comparison(result)


def _collected(
    warehouse: "Warehouse", suite: str | None, agents: Sequence[str], settings: Sequence[str], **given: Any
) -> list["NamedSide"]:
    from regate.analyzer.comparing.collecting import collect_sides, setups
    from regate.analyzer.comparing.sides import load_sides
    from regate.collector.config import load_config
    from regate.collector.running.options import Options

    config, options = load_config(), Options(suite=Path(suite) if suite else None, **given)
    runs = collect_sides(warehouse, config, options, setups(agents, settings, config))
    notice(f"To see this again: analyzer compare {' '.join(runs.values())}\n")
    return [replace(side, name=name) for name, side in zip(runs, load_sides(warehouse, [*runs.values()]), strict=True)]


def _print_comparison(result: "SideBySide") -> None:
    from regate.analyzer.comparing import phrases as words
    from regate.analyzer.reports import phrases

    say(f"{result.suite}: {counted(result.scenarios, 'scenario')}. {words.QUALITY}", "")
    short = {side.name: side.name for side in result.sides}
    if sum(map(len, short)) > WIDEST_NAMES:
        short = {name: f"[{number}]" for number, name in enumerate(short, 1)}
        say(*(f"{number} {name}" for name, number in short.items()), "")
    print_table(["", *short.values()], ([name, *cells] for name, cells in words.figures(result)))
    say("")
    columns = words.columns(result)
    print_table(
        ["Side", "Against", "Quality, points", "", *columns],
        (
            [short[m.second], short[m.first], phrases.points(m.difference), words.STANDINGS[m.standing], *cells]
            for m, *cells in zip(result.matchups, *columns.values(), strict=True)
        ),
    )
    if result.differing:
        say("")
        print_table(
            [*short.values(), "", "Where they differ"],
            (
                [*map("{:.0%} of {:,}".format, row.quality, row.trials), "clear" if row.clear else "", row.scenario_id]
                for row in result.differing[:MOST_SCENARIOS]
            ),
        )
        more = len(result.differing[MOST_SCENARIOS:])
        say(f"And {more:,} more: see --json. {words.DOUBT}" if more else words.DOUBT)
    say("", *result.notes, result.conclusion)


@click.command("failures", cls=GuardedCommand)
@click.option("--last", type=click.IntRange(1), default=30, show_default=True, help="So many of the newest runs.")
@click.option("--candidates", is_flag=True, help="The runs of changes, instead of main's.")
@report_options
def failures_command(
    last: int, candidates: bool, suite: str | None, variant: str | None, as_json: bool, location: str
) -> None:
    """Group failed trials by cause, across scenarios and runs.

    The output quotes judges' reasons and errors.

    \b
    Example:
      analyzer failures --last 10
    """
    from regate.analyzer.health.failures import load_failures
    from regate.analyzer.history.series import chosen_series
    from regate.analyzer.history.set_aside import MainHistory

    warehouse = opened(location)
    series = chosen_series(warehouse, suite, variant)
    found = load_failures(MainHistory(warehouse), series, "candidate" if candidates else "baseline", last)
    if as_json:
        print_json(found)
        return
    say(f"{series}: {found.summary}")
    if found.causes:
        say("")
        print_table(
            ["Trials", "First run", "Scenarios", "Source", "Cause"],
            (
                [f"{c.trials:,}", c.first_run, listed(c.scenarios, 2), c.source, c.text + c.other_wordings]
                for c in found.causes[:MOST_CAUSES]
            ),
        )
    if len(found.causes) > MOST_CAUSES:
        say(f"And {len(found.causes) - MOST_CAUSES:,} more: see --json.")


COMMANDS = [compare_command, failures_command]
