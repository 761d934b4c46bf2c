"""Commands that work with the agent or its judges: `run`, `rejudge`, `doctor` and `swap`."""

from pathlib import Path
from typing import Any

import click

from regate.collector.commands._options import collection_options, judge_option, python_option
from regate.datasets.support.commandline import (
    EXIT_ERROR,
    EXIT_UNSCORED,
    GuardedCommand,
    notice,
    printable,
    warehouse_option,
)

MARKS = {"ok": ("ok  ", "green"), "warning": ("note", "yellow"), "problem": ("FAIL", "red")}


@click.command("run", cls=GuardedCommand)
@click.argument("suite", required=False, type=click.Path(path_type=Path))
@collection_options
@warehouse_option
def run_command(location: str, **given: Any) -> None:
    """Run a suite against an agent, score each trial and store the run.

    SUITE and the options default to regate.toml. The run's id is printed on standard output. Low scores do not change
    the exit code: `analyzer gate` gives the verdict. It is 4 when nothing at all could be scored,
    when the budget stopped the run, or when a run of main is unfit to be a baseline.

    \b
    Examples:
      collector run suite.yaml --agent my_agent:answer
      collector run suite.yaml --agent http://localhost:8080/invocations --trials 5
    """
    from regate.collector.adapters.launching import launched_early
    from regate.collector.config import load_config

    if not given["resume"]:  # which may have only to store a run
        click.get_current_context().with_resource(launched_early(load_config(), given["agent"], given["python"]))

    from regate.collector.running.collection import Options, open_collection, store_kept
    from regate.collector.running.console import missing_baseline, summary
    from regate.warehouse.runs.baselines import budget_stop
    from regate.warehouse.runs.tables import trials_table
    from regate.warehouse.store import Warehouse

    warehouse, options = Warehouse(location), Options(**given)
    if options.resume and (kept := store_kept(warehouse, options.resume)):
        info, trials = kept.info, kept.finished_trials()
    else:
        with open_collection(warehouse, load_config(), options) as collection:
            collection.record()
        info, trials = collection.info, collection.finished_trials()
    notice(summary(info, trials))
    click.echo(printable(info.run_id))
    if stop := budget_stop(info):
        notice(stop)
        raise click.exceptions.Exit(EXIT_UNSCORED)
    if all(score.score is None for trial in trials for score in trial.scores):
        notice("Nothing could be scored, so this run is no evidence.")
        raise click.exceptions.Exit(EXIT_UNSCORED)
    if info.role == "baseline" and (problem := missing_baseline(info, trials_table(trials))):
        notice(problem)
        raise click.exceptions.Exit(EXIT_UNSCORED)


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
@judge_option
@warehouse_option
def rejudge_command(
    run_id: str | None,
    suite: Path | None,
    judges: tuple[str, ...],
    judge: str | None,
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
    from regate.collector.running.console import summary
    from regate.collector.running.options import Options
    from regate.collector.running.rejudging import rejudge
    from regate.datasets.support.errors import RegateError
    from regate.warehouse.store import Warehouse

    warehouse = Warehouse(location)
    run = warehouse.find_run(run_id) if run_id else warehouse.latest_run()
    if run is None:
        raise RegateError(f"{warehouse.location} holds no run yet. Make one with `collector run`.")
    options = Options(suite=suite, scenarios=scenarios, judge=judge)
    info, trials = rejudge(warehouse, load_config(), run, options, judges, times)
    notice(summary(info, trials))
    scores = [score for trial in trials for score in trial.scores]
    if repeated := [score.repeats for score in scores if score.repeats]:
        differing = sum(len(set(repeats)) > 1 for repeats in repeated)
        notice(f"The judgings of one trial differ in {differing:,} of {len(repeated):,} scores.")
    click.echo(printable(info.run_id))
    if info.spent_budget_usd:
        notice("The budget in regate.toml is spent, so some trials were not judged again.")
    if info.spent_budget_usd or all(score.score is None for score in scores):
        raise click.exceptions.Exit(EXIT_UNSCORED)


@click.command("doctor", cls=GuardedCommand)
@click.argument("suite", required=False, type=click.Path(path_type=Path))
@click.option("--agent", metavar="AGENT", help="As for `collector run`. [default: from regate.toml]")
@click.option("--evaluator", "evaluators", multiple=True, metavar="NAME", help="One more evaluator.")
@python_option
@judge_option
@warehouse_option
def doctor_command(
    suite: Path | None,
    agent: str | None,
    evaluators: tuple[str, ...],
    python: str | None,
    judge: str | None,
    location: str,
) -> None:
    """Check what a run needs, before any money is spent.

    It checks the suite, the warehouse, the agent and the evaluators, and for AgentCore the credentials, runtimes,
    tokens and log groups. No agent and no judge is called. The exit code is 2 when a check fails.

    \b
    Example:
      collector doctor suite.yaml --agent agentcore:bookshop
    """
    import asyncio

    from regate.collector.config import load_config
    from regate.collector.doctor import Doctor
    from regate.collector.running.options import Options

    findings = asyncio.run(
        Doctor(load_config(), Options(suite=suite, agent=agent, evaluators=evaluators, python=python, judge=judge)).run(
            location
        )
    )
    width = max(len(finding.subject) for finding in findings)
    for state, subject, text in findings:
        mark, colour = MARKS[state]
        lines = printable(f"{subject:<{width}}  {text}").replace("\n", "\n" + " " * (width + 8))
        click.echo(f"{click.style(mark, fg=colour)}  {lines}")
    if any(finding.state == "problem" for finding in findings):
        raise click.exceptions.Exit(EXIT_ERROR)


@click.command("swap", cls=GuardedCommand)
@click.argument("image")
@click.option(
    "--agent", metavar="agentcore:RUNTIME", help="A name, ARN or CDK outputs file. [default: from regate.toml]"
)
def swap_command(image: str, agent: str | None) -> None:
    """Put a container image into an AgentCore runtime, keeping its other settings.

    It waits until the runtime serves the image, and prints the new version.

    \b
    Example:
      collector swap "$REPOSITORY@$DIGEST" --agent agentcore:bookshop_rc
    """
    import asyncio

    from regate.collector.agentcore.runtimes import swap_image
    from regate.collector.config import is_agentcore, load_config

    if agent and not is_agentcore(agent):
        raise click.BadParameter(f"Write it as agentcore:{agent}.", param_hint="--agent")
    config = load_config()
    deployment = asyncio.run(swap_image(config.agentcore.overridden(agent or config.agent), image))
    notice(f"{deployment.runtime} serves {deployment.image} as version {deployment.version}.")
    click.echo(deployment.version)


COMMANDS = [run_command, rejudge_command, doctor_command, swap_command]
