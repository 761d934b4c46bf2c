"""`analyzer demo`."""

import os
import shlex
import sys

import click

from regate.datasets.support.commandline import GuardedCommand

CHANGES = {
    "reworded": "A harmless change: the agent words its answers differently",
    "wrong_fee": "A harmful change: one shipping fee is wrong, yet the mean stays high",
    "drops_fact": "A harmful change: an answer leaves out a key fact",
    "wrong_tool": "A harmful change: the agent calls the wrong tool",
    "swapped_calls": "A harmful change: two calls come in the wrong order",
    "tool_removed": "A harmful change: a tool was taken away",
    "forbidden_call": "A harmful change: the agent calls a forbidden tool",
}
PLAYED_BACK = {
    "refactored": "Playback, for an agent that calls a simulated model: a change that the model never sees",
    "dearer_to_japan": "Playback: a change to one tool's data",
}
QUERY = "select scenario_id, round(avg(score), 2) as mean from scores group by 1 order by 2 limit 5"


@click.command("demo", cls=GuardedCommand)
@click.option("--change", type=click.Choice([*CHANGES, *PLAYED_BACK]), help="Gate just this change of the agent.")
@click.option(
    "--warehouse", "location", metavar="DIR", help="A new folder for the demo's runs. [default: .regate-demo]"
)
def demo_command(change: str | None, location: str | None) -> None:
    """See the whole job on a simulated agent, with no account or network.

    Records a history of main, then gates a harmless change and a harmful one, and two more with playback. Its runs are
    kept apart from yours.

    \b
    Examples:
      analyzer demo
      analyzer demo --change swapped_calls
    """
    from regate.analyzer.demo import MAIN_RUNS, demo_warehouse, gate_change, gate_played_back, record_main
    from regate.analyzer.reports.terminal import print_report

    warehouse = demo_warehouse(location)
    folder = shlex.quote(min(warehouse.location, os.path.relpath(warehouse.location), key=len))
    _heading(f"Recording {MAIN_RUNS} runs of a simulated bookshop agent on main, in {folder}")
    record_main(warehouse)
    names = [change] if change else ["reworded", "wrong_fee", *PLAYED_BACK]
    for name in filter(CHANGES.__contains__, names):
        _heading(f"\n{CHANGES[name]}\n")
        print_report(gate_change(warehouse, name))
    if played := [name for name in names if name in PLAYED_BACK]:
        for name, report in zip(played, gate_played_back(warehouse, played), strict=True):
            _heading(f"\n{PLAYED_BACK[name]}\n")
            print_report(report)

    run = "uv run " if "UV" in os.environ and sys.prefix != sys.base_prefix else ""
    _heading("\nTry next\n")
    for line, purpose in [
        (f"dashboard --warehouse {folder}", "See these verdicts, trial by trial"),
        ("analyzer demo --change swapped_calls", "Break the agent in another way"),
        (f'warehouse sql --warehouse {folder} "{QUERY}"', "Query the runs"),
        ("analyzer init", "Set up your own agent, in its repository"),
    ]:
        click.echo(f"  {click.style(f'# {purpose}', dim=True)}\n  {run}{line}")


def _heading(text: str) -> None:
    click.secho(text, bold=True)


COMMANDS = [demo_command]
