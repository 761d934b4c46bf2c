"""Commands for CI workflows: `init`, `rerun` and `promotable`."""

from pathlib import Path
from typing import Any

import click

from regate.datasets.support.commandline import printable, warehouse_option


@click.command("init")
@click.option(
    "--agent",
    metavar="module:function|URL|agentcore",
    help="The agent to gate. Without it, a small function is written for you to connect yours to.",
)
@click.option("--suite", metavar="FILE", help="Your suite, or where to put the starter.  [default: evals/suite.yaml]")
@click.option("--s3", is_flag=True, help="Keep the history in S3, not on a branch. AgentCore always does.")
@click.option(
    "--releases-into",
    metavar="BRANCH",
    help="Gate release/* branches into this branch on AgentCore, and promote the gated image. "
    "With a local --agent, every other pull request is gated on that.",
)
@click.option("--agent-folder", metavar="DIR", help="AgentCore: has the Dockerfile.  [default: agent]")
@click.option("--cdk-folder", metavar="DIR", help="AgentCore: has the cdk.json.  [default: .]")
@click.option("--secret", "secrets", multiple=True, metavar="NAME", help="One that the agent needs. May be repeated.")
@click.option("--update", is_flag=True, help="Write the workflows anew, keeping their choices and their secrets.")
@click.option(
    "--source",
    metavar="git+URL@COMMIT|WHEEL",
    help="Where the workflows install regate from. By default, where this copy came from.",
)
def init_command(**choices: Any) -> None:
    """Write regate.toml, a starter suite and GitHub workflows. Only --update overwrites anything.

    Run it in the folder that has the agent's dependencies, which need not be the repository's root.

    \b
    Examples:
      analyzer init --agent shop.agent:answer --secret OPENAI_API_KEY
      analyzer init --agent agentcore
      analyzer init --agent agentcore --releases-into staging
      analyzer init --agent agent.app:app --releases-into staging
    """
    from regate.analyzer.github.project import describe_projects
    from regate.analyzer.github.scaffold import (
        next_steps,
        outdated_files,
        render_files,
        why_not_applied,
        workflow_path,
        write_new,
    )

    projects = describe_projects(**choices)
    files = {path: text for project in reversed(projects) for path, text in render_files(project).items()}
    if outdated := not choices["update"] and Path(workflow_path(projects[0], "baseline")).is_file():
        files = {path: text for path, text in files.items() if not path.endswith(".yml") or Path(path).exists()}
        click.echo("The workflows are those of an earlier release. --update brings them up to date.")
    for old in (old for project in projects for old in outdated_files(project) if choices["update"]):
        old.unlink()
        if old.as_posix() not in files:
            click.echo(printable(f"Removed {old}, whose work the gate's workflow now does"))
    for path, text in files.items():
        click.echo(printable(f"Wrote {path}" if write_new(Path(path), text) else f"Kept  {path}, which was there"))
    if choices["update"]:
        click.echo("\nSteps that you had added are gone. `git diff` shows them, to put back.")
    if not outdated and (why := why_not_applied(projects[0], files)):
        click.echo(printable(f"\n{why}"))
    for project in projects:
        click.echo(printable(f"\n{next_steps(project)}"), nl=False)


@click.command("rerun")
@click.argument("verdict")
@click.option("--workflow", default="regate-gate.yml", show_default=True, metavar="FILE", help="The gate's workflow.")
@warehouse_option
def rerun_command(verdict: str, workflow: str, location: str) -> None:
    """In GitHub Actions, repeat the failed gate of a verdict's pull request.

    It follows `analyzer approve`, and needs GITHUB_TOKEN with `actions: write` and `pull-requests: read`.

    \b
    Example:
      analyzer rerun 20270102-113247-9f3c1a7e
    """
    from regate.analyzer.github.rerun import rerun_gate
    from regate.analyzer.reviews.verdicts import chosen_verdict
    from regate.warehouse.store import Warehouse

    click.echo(printable(rerun_gate(chosen_verdict(Warehouse(location), verdict), workflow)))


@click.command("promotable")
@click.argument("image")
@click.option("--variant", "variants", multiple=True, metavar="NAME", help="Also require a verdict in this variant.")
@warehouse_option
def promotable_command(image: str, variants: tuple[str, ...], location: str) -> None:
    """Exit 0 if the newest verdicts on an image all pass, and 1 otherwise.

    The suite of regate.toml must be among them.

    \b
    Example:
      analyzer promotable "$IMAGES@sha256:$DIGEST" --variant us-east-1 --variant eu-west-1
    """
    from regate.analyzer.reviews.promotion import objections, verdicts_on
    from regate.collector.config import load_config
    from regate.datasets.reading.loading import load_suite
    from regate.warehouse.store import Warehouse

    config = load_config()
    verdicts = verdicts_on(Warehouse(location), image)
    if against := objections(verdicts, load_suite(config.suite).name if config.suite else None, variants):
        click.echo(printable("\n".join([f"Refused: {image}", *against])))
        raise click.exceptions.Exit(1)
    for verdict in verdicts:
        click.echo(printable(f"{verdict.series} passed ({verdict.verdict_id})."))


COMMANDS = [init_command, rerun_command, promotable_command]
