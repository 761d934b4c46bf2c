"""`collector run`."""

from pathlib import Path
from typing import Any

import click

from regate.collector.commands._options import collection_options
from regate.warehouse.commandline import EXIT_UNSCORED, GuardedCommand, notice, printable, warehouse_option


@click.command("run", cls=GuardedCommand)
@click.argument("suite", required=False, type=click.Path(path_type=Path))
@collection_options
@warehouse_option
def command(location: str, **given: Any) -> None:
    """Run a suite against an agent, score each trial and store the run.

    SUITE and the options default to regate.toml. The run's id is printed on standard output. Low scores do not change
    the exit code: `analyzer gate` gives the verdict. It is 4 when nothing at all could be scored,
    or when a run of main is unfit to be a baseline.

    \b
    Examples:
      collector run suite.yaml --agent my_agent:answer
      collector run suite.yaml --agent http://localhost:8080/invocations --trials 5
    """
    from regate.collector.collection import Options, open_collection, store_kept
    from regate.collector.config import load_config
    from regate.collector.console import missing_baseline, summary
    from regate.warehouse.store import Warehouse
    from regate.warehouse.tables import trials_table

    warehouse, options = Warehouse(location), Options(**given)
    if options.resume and (kept := store_kept(warehouse, options.resume)):
        info, trials = kept.info, kept.finished_trials()
    else:
        with open_collection(warehouse, load_config(), options) as collection:
            collection.run(collection.full_plan())
            collection.store()
        info, trials = collection.info, collection.finished_trials()
    notice(summary(info, trials))
    click.echo(printable(info.run_id))
    if all(score.score is None for trial in trials for score in trial.scores):
        notice("Nothing could be scored, so this run is no evidence.")
        raise click.exceptions.Exit(EXIT_UNSCORED)
    if info.role == "baseline" and (problem := missing_baseline(info, trials_table(trials))):
        notice(problem)
        raise click.exceptions.Exit(EXIT_UNSCORED)
