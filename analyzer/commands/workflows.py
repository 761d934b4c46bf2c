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
    help="AgentCore: gate only release/* branches into this branch, and promote the gated image.",
)
@click.option(
    "--agent-folder", default="agent", show_default=True, metavar="DIR", help="AgentCore: has the Dockerfile."
)
@click.option("--cdk-folder", default=".", show_default=True, metavar="DIR", help="AgentCore: has the cdk.json.")
@click.option(
    "--source",
    metavar="git+URL@COMMIT|WHEEL",
    help="Where the workflows install regate from. By default, where this copy came from.",
)
def init_command(**choices: Any) -> None:
    """Write regate.toml, a starter suite and GitHub workflows. Nothing is overwritten.

    Run it in the folder that has the agent's dependencies, which need not be the repository's root.

    \b
    Examples:
      analyzer init --agent shop.agent:answer
      analyzer init --agent agentcore
      analyzer init --agent agentcore --releases-into staging
    """
    from regate.analyzer.github.project import describe_project
    from regate.analyzer.github.scaffold import next_steps, render_files, write_new

    project = describe_project(**choices)
    for path, text in render_files(project).items():
        click.echo(printable(f"Wrote {path}" if write_new(Path(path), text) else f"Kept  {path}, which was there"))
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
