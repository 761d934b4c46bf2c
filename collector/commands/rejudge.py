"""`collector rejudge`."""

from pathlib import Path

import click

from regate.warehouse.commandline import EXIT_UNSCORED, GuardedCommand, notice, printable, warehouse_option


@click.command("rejudge", cls=GuardedCommand)
@click.argument("run_id", metavar="[RUN]", required=False)
@click.option("--suite", type=click.Path(path_type=Path), help="The suite's file. [default: from regate.toml]")
@click.option(
    "--evaluator",
    "judges",
    multiple=True,
    metavar="NAME",
    help="One of the suite's, an AgentCore id or module:function. [default: the suite's judges]",
)
@click.option("--times", type=click.IntRange(1, 100), default=3, show_default=True, help="Judgings of each trial.")
@click.option("--scenario", "scenarios", multiple=True, metavar="PATTERN", help="Only scenarios whose id matches.")
@warehouse_option
def command(
    run_id: str | None,
    suite: Path | None,
    judges: tuple[str, ...],
    times: int,
    scenarios: tuple[str, ...],
    location: str,
) -> None:
    """Judge a stored run's trials again, without running the agent.

    It shows how steady a judge is, or what a new one would say. RUN is the latest run by default. The judgings are
    stored as a run of their own, which no verdict rests on, and its id is printed.

    \b
    Examples:
      collector rejudge --times 5
      collector rejudge --evaluator Builtin.Faithfulness --times 1
    """
    from regate.collector.config import load_config
    from regate.collector.console import summary
    from regate.collector.options import Options
    from regate.collector.rejudging import rejudge
    from regate.datasets.errors import RegateError
    from regate.warehouse.store import Warehouse

    warehouse = Warehouse(location)
    run = warehouse.find_run(run_id) if run_id else warehouse.latest_run()
    if run is None:
        raise RegateError(f"{warehouse.location} holds no run yet. Make one with `collector run`.")
    info, trials = rejudge(warehouse, load_config(), run, Options(suite=suite, scenarios=scenarios), judges, times)
    notice(summary(info, trials))
    scores = [score for trial in trials for score in trial.scores]
    if repeated := [score.repeats for score in scores if score.repeats]:
        differing = sum(len(set(repeats)) > 1 for repeats in repeated)
        notice(f"The judgings of one trial differ in {differing:,} of {len(repeated):,} scores.")
    click.echo(printable(info.run_id))
    if all(score.score is None for score in scores):
        raise click.exceptions.Exit(EXIT_UNSCORED)
