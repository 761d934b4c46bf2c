"""Commands that read other tools' files: `import` and `scenario`."""

import os

import click

from regate.collector.commands._options import judge_option
from regate.datasets.support.commandline import EXIT_UNSCORED, notice, printable, warehouse_option
from regate.datasets.support.memory import no_garbage_collection


@click.command("import")
@click.argument("file")
@click.option("--branch", metavar="NAME", help="The branch under test. Runs of main form the baseline.")
@click.option("--run-id", metavar="ID", help="The id to store the run under. [default: the file's, or a new one]")
@click.option("--commit", metavar="SHA", help="The commit under test. [default: the file's or the CI job's, or none]")
@click.option("--suite", metavar="NAME|FILE", help="The suite's name or file. [default: regate.toml's, or 'default']")
@click.option("--variant", metavar="NAME", help="A region, language or model with a baseline of its own.")
@click.option(
    "--range",
    "ranges",
    multiple=True,
    metavar="[EVALUATOR=]LOW:HIGH",
    help="The range of one evaluator's scores, or of all. [default: 0:1]",
)
@click.option(
    "--lower-is-better", multiple=True, metavar="EVALUATOR", help="An evaluator whose low scores are good; '*' for all."
)
@click.option(
    "--column",
    "columns",
    multiple=True,
    metavar="FIELD=NAME",
    help="The file's own name for a field. Several score= columns are an evaluator each.",
)
@click.option("--sheet", metavar="NAME", help="A workbook's sheet. [default: the one that has the columns]")
@click.option("--scenario", metavar="ID", help="For traces: the scenario of every session. [default: by its prompts]")
@judge_option
@warehouse_option
@no_garbage_collection()
def import_command(
    file: str,
    ranges: tuple[str, ...],
    lower_is_better: tuple[str, ...],
    columns: tuple[str, ...],
    sheet: str | None,
    location: str,
    **given: str | None,
) -> None:
    """Store results or traces from elsewhere, so that the gate can judge them.

    FILE is recognised by its content (- is standard input): CSV, Excel, JSON or Parquet with scenario_id and score;
    results of promptfoo, Inspect, DeepEval, pydantic-evals, strands-evals or the AgentCore SDK's runner; or traces and
    chat logs, which are scored against a suite. It is stored whole or not at all.

    \b
    Examples:
      collector import main.json --branch main
      collector import scores.csv --range helpfulness=1:5 --lower-is-better toxicity
      collector import ragas.csv --column scenario_id=user_input --column score=faithfulness --column score=recall
      collector import traces.json --suite suite.yaml
    """
    # Arrow reads this when it is imported. Its own allocator keeps hundreds of megabytes that it has freed.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    from regate.collector.importers.columns import parse_columns
    from regate.collector.importers.importing import ImportOptions, advice, import_file, summary
    from regate.collector.importers.scales import parse_scales
    from regate.collector.running.console import missing_baseline
    from regate.warehouse.store import Warehouse

    options = ImportOptions(
        scales=parse_scales(ranges, lower_is_better), columns=parse_columns(columns, sheet), **given
    )
    imported = import_file(file, Warehouse(location), options)
    for message in imported.notices:
        notice(message)
    for line in summary(imported.runs):
        click.echo(printable(line))
    context = click.get_current_context()
    typed = context.get_parameter_source("location") == click.core.ParameterSource.COMMANDLINE
    for message in advice(imported.runs, ["--warehouse", location] if typed else []):
        notice(message)
    newest = max(imported.runs, key=lambda run: run.info.started_at)
    if problem := missing_baseline(newest.info, newest.scores):
        notice(problem)
        raise click.exceptions.Exit(EXIT_UNSCORED)


@click.command("scenario")
@click.argument("file")
@click.option("--session", metavar="ID", help="The session or one of its traces, when the file holds several.")
@click.option("--id", "scenario_id", metavar="ID", help="The scenario's id. [default: the prompt's first words]")
@click.option("--all", "every", is_flag=True, help="A scenario for each session with prompts of its own.")
def scenario_command(file: str, session: str | None, scenario_id: str | None, every: bool) -> None:
    """Turn a recorded trace into a redacted scenario, printed as YAML.

    FILE holds traces or a chat log. The scenario has the session's prompts, its tool sequence, and the
    tools' results as fixtures.

    \b
    Examples:
      collector scenario incident.json --id refund-twice > refund-twice.yaml
      collector scenario chats.jsonl --all > suite.yaml
    """
    from regate.collector.config import load_config
    from regate.collector.importers.trace_scenario import scenarios_from_file

    text, notices = scenarios_from_file(file, session, scenario_id, every, load_config())
    click.echo(text.encode(errors="replace"), nl=False)
    for message in notices:
        notice(message)


COMMANDS = [import_command, scenario_command]
