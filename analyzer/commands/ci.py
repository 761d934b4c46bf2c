"""`analyzer ci`: the steps of the workflows that `analyzer init` writes."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from regate.datasets.support.commandline import EXIT_UNSCORED, GuardedGroup, printable, warehouse_option
from regate.datasets.support.errors import RegateError
from regate.datasets.support.locations import WAREHOUSE_VARIABLE

if TYPE_CHECKING:
    from regate.warehouse.store import Warehouse

_FOLDER = click.Path(file_okay=False, path_type=Path)
s3_option = click.option("--s3", is_flag=True, help=f"The history is in {WAREHOUSE_VARIABLE}, not on a branch.")


@click.group("ci", cls=GuardedGroup)
def ci_command() -> None:
    """The steps of the workflows that `analyzer init` writes. They run in GitHub Actions."""


@contextmanager
def _step(s3: bool = False, *, gating: bool = False) -> Iterator[None]:
    """An error also goes on the job's page, where nobody has to open the log for it."""
    from regate.analyzer.github.publish import annotate, mark_outdated
    from regate.collector.ci.github import in_github_actions

    if not in_github_actions():
        raise RegateError("This is a step of a workflow that `analyzer init` writes, and runs only in GitHub Actions.")
    try:
        if s3 and not os.environ.get(WAREHOUSE_VARIABLE):
            raise RegateError(f"Set the repository variable {WAREHOUSE_VARIABLE} to s3://BUCKET/PREFIX.")
        yield
    except RegateError as error:
        annotate("error", "regate", str(error))
        if gating:
            mark_outdated()
        raise click.exceptions.Exit(2) from None


def _run(command: click.Command, *arguments: str) -> None:
    """Without the command's own guard, so that its errors reach `_step`."""
    parent = click.get_current_context()
    with command.make_context(command.name, list(arguments), parent) as context:
        click.Command.invoke(command, context)


@ci_command.command("start")
@s3_option
@click.option("--releases", is_flag=True, help="Accept pull requests only from release/* branches.")
def start_command(s3: bool, releases: bool) -> None:
    """Refuse a fork, then fetch the code's ancestry and the names on the history branch.

    The step's output `skip` is true when there is nothing for the later steps to do.
    """
    from regate.analyzer.github import starting
    from regate.analyzer.github.keeping import open_branch
    from regate.analyzer.github.publish import append_to, set_outputs
    from regate.collector.config import load_config

    with _step(s3, gating=True):
        try:
            starting.check_source(load_config(), releases=releases)
        except RegateError:
            set_outputs({"skip": "true"})  # so there is no stack to delete
            raise
        if starting.repeats_a_pass():
            set_outputs({"skip": "true"})
            click.echo("Only the title or the description was edited, so the last run's pass stands.")
            return
        starting.fetch_ancestry()
        if not s3:
            starting.check_consent()
            branch = open_branch(Path(os.environ["RUNNER_TEMP"], "warehouse"))
            append_to("GITHUB_ENV", f"{WAREHOUSE_VARIABLE}={branch.location}\n")


@ci_command.command("unchanged")
@click.option("--agent-folder", type=_FOLDER, required=True, help="The image's build context.")
@click.option("--cdk-folder", type=_FOLDER, required=True, help="Has the cdk.json.")
@click.option("--cdk", default="npx aws-cdk", show_default=True, metavar="COMMAND", help="Runs the CDK's CLI.")
@warehouse_option
def unchanged_command(agent_folder: Path, cdk_folder: Path, cdk: str, location: str) -> None:
    """Set the output `skip` if the images, the stack and the suite are those of main's newest run."""
    from regate.analyzer.github.deployment import run_that_covers
    from regate.analyzer.github.publish import append_to, set_outputs
    from regate.analyzer.github.starting import is_routine_check
    from regate.collector.config import load_config
    from regate.warehouse.store import Warehouse

    with _step(gating=True):
        if is_routine_check():
            return
        if run := run_that_covers(Warehouse(location), load_config(), agent_folder, cdk_folder, cdk):
            words = f"The images, the stack and the suite are those of main's run {run.run_id}, so nothing is deployed."
            click.echo(printable(words))
            append_to("GITHUB_STEP_SUMMARY", words + "\n")
            set_outputs({"skip": "true"})


@ci_command.command("gate")
@click.option("--live", is_flag=True, help="On main, record a whole run for every push.")
def gate_step_command(live: bool) -> None:
    """Check that the secrets are set and the checkout is unedited, then gate the change or record main.

    Main's job fails only if it could not record. Where responses may be shown, it writes $RUNNER_TEMP/regate.html.
    """
    from regate.analyzer.commands.gate import VerdictExit, gate_command
    from regate.analyzer.github import starting
    from regate.collector.commands.running import run_command
    from regate.collector.config import load_config

    location = os.environ.get(WAREHOUSE_VARIABLE, "")
    # Whoever can read a history branch can read the responses anyway.
    may_quote = starting.has_agreed_to_publish() or not location.startswith("s3://")
    with _step(gating=True):
        starting.check_secrets(load_config())
        starting.check_unchanged(location)
        if starting.is_change():
            _run(gate_command, "--collect", *[f"--html={os.environ['RUNNER_TEMP']}/regate.html"] * may_quote)
        elif live or starting.is_routine_check():
            _run(run_command)
        else:
            try:
                _run(gate_command, "--collect")
            except VerdictExit as end:  # what is merged cannot be stopped, and a lasting drop gets its issue
                _require_baseline(end.run_id)


def _require_baseline(run_id: str) -> None:
    from regate.analyzer.github.publish import annotate
    from regate.collector.running.console import missing_baseline
    from regate.warehouse.store import named_warehouse

    warehouse = named_warehouse(None)
    [run] = warehouse.read_runs([warehouse.find_run(run_id)], ["scenario_id", "trial", "status", "score", "error"])
    if why := missing_baseline(run.info, run.scores):
        annotate("error", "regate", why)
        raise click.exceptions.Exit(EXIT_UNSCORED)


@ci_command.command("keep")
@click.argument("added", type=_FOLDER)
def keep_command(added: Path) -> None:
    """Push what the gate's job ADDED to the history branch. Nightly and by hand, also tell of main's new drops."""
    from regate.analyzer.github import keeping
    from regate.analyzer.github.starting import is_routine_check
    from regate.datasets.support.wording import counted
    from regate.warehouse.store import Warehouse

    with _step():
        branch = keeping.open_branch()
        taken = keeping.take_over(branch, added)
        keeping.push(branch)
        click.echo(f"Kept {counted(taken, 'new file')}.")
        if is_routine_check():
            try:
                _tell_of_drops(Warehouse(branch), lambda: keeping.push(branch))
            finally:  # the packs that spare tomorrow's job the runs
                keeping.push(branch)


@ci_command.command("drift")
@warehouse_option
def drift_step_command(location: str) -> None:
    """Tell of main's new drops, in every suite and variant."""
    from regate.warehouse.store import Warehouse

    with _step(s3=True):
        _tell_of_drops(Warehouse(location))


def _tell_of_drops(warehouse: "Warehouse", share: Callable[[], None] = lambda: None) -> None:
    """One suite's trouble must not hide another's drop."""
    from regate.analyzer.github.telling import tell_of_drops
    from regate.analyzer.history.set_aside import MainHistory

    problems = []
    for series in warehouse.series("baseline"):
        try:
            for line in [*tell_of_drops(MainHistory(warehouse), series, share=share)] or [f"No new drop in {series}."]:
                click.echo(printable(line))
        except RegateError as error:
            problems.append(str(error))
    if problems:
        raise RegateError("\n".join(problems))


@ci_command.command("approve")
@s3_option
def approve_step_command(s3: bool) -> None:
    """Record the approval that the workflow's inputs describe, and repeat the gate of its pull request."""
    from regate.analyzer.commands.reviews import approve_command
    from regate.analyzer.commands.workflows import rerun_command
    from regate.analyzer.github import keeping
    from regate.collector.ci.github import github_event, sibling_workflow

    with _step(s3):
        inputs, branch = github_event()["inputs"], None if s3 else keeping.open_branch()
        verdict = inputs["verdict"].strip()
        if branch:
            keeping.require_kept(branch, verdict)
        target = [*([f"--warehouse={branch.location}"] if branch else []), "--", verdict]
        trade_off = ["--trade-off"] * (inputs.get("trade-off") in (True, "true"))
        author = os.environ["GITHUB_TRIGGERING_ACTOR"]
        _run(approve_command, "--author", author, "-m", inputs["reason"], *trade_off, *target)
        if branch:
            keeping.push(branch)
        _run(rerun_command, f"--workflow={sibling_workflow('gate')}", *target)


COMMANDS = [ci_command]
