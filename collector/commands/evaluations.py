"""Commands that read from AgentCore Evaluations: `dataset`, `evaluations` and `worst`."""

from typing import TYPE_CHECKING

import click

from regate.datasets.support.commandline import notice, printable, warehouse_option

if TYPE_CHECKING:
    from collections.abc import Coroutine
    from typing import Any, TypeVar

    from regate.collector.agentcore.results import Evaluation, JudgedSession
    from regate.collector.agentcore.services import Services
    from regate.collector.config import Config

    T = TypeVar("T")

days_option = click.option(
    "--days", type=click.IntRange(0, 3650), default=7, show_default=True, help="Of an online evaluation, before today."
)


@click.command("dataset")
@click.argument("name")
@click.option("--version", metavar="N", help="A published version. [default: the draft]")
def dataset_command(name: str, version: str | None) -> None:
    """Print a managed dataset of AgentCore as a suite.

    NAME is its name, id or ARN. Commit the file, so that a change to the dataset is reviewed like any other.

    \b
    Example:
      collector dataset bookshop --version 3 > suite.yaml
    """
    import yaml

    from regate.collector.agentcore.datasets import dataset_suite
    from regate.collector.config import load_config

    suite = _run(dataset_suite(_services(name, load_config()), name, version))
    click.echo(yaml.safe_dump(suite, sort_keys=False, allow_unicode=True, width=110).encode(errors="replace"), nl=False)


@click.command("evaluations")
@click.argument("name")
@days_option
@click.option("--rows", is_flag=True, help="Store nothing, and print a batch's scores for `collector import`.")
@warehouse_option
def evaluations_command(name: str, days: int, rows: bool, location: str) -> None:
    """Import the results of an online or a batch evaluation of AgentCore.

    NAME is its name, id or ARN. The scores are stored as production's, apart from main's baseline, and
    `analyzer production` shows their trend. A batch that ran on a dataset's scenarios can be gated through --rows.

    \b
    Examples:
      collector evaluations bookshop_live --days 30
      collector evaluations nightly_batch --rows | collector import - --branch main
    """
    import json

    from regate.collector.config import load_config
    from regate.collector.importers.evaluations import batch_rows, store_production
    from regate.collector.redaction.redactor import Redactor
    from regate.datasets.support.wording import counted
    from regate.warehouse.store import Warehouse

    config = load_config()
    redactor = Redactor(config.secret_variables(), config.sensitive_arguments)
    evaluation, sessions = _run(_judged(name, days, config))
    if rows:
        click.echo("\n".join(map(json.dumps, list(batch_rows(evaluation, sessions, redactor)))))
        return
    stored = store_production(evaluation, sessions, Warehouse(location), redactor)
    news = f"stored {counted(len(stored), 'day')} as production's" if stored else "all were stored already"
    click.echo(printable(f"Read {counted(len(sessions), 'session')} of {evaluation.name}, and {news}."))
    notice(f"Next: analyzer production {evaluation.name}")


@click.command("worst")
@click.argument("name")
@click.option("--count", type=click.IntRange(1, 1000), default=10, show_default=True, help="How many sessions.")
@click.option("--evaluator", metavar="NAME", help="The one to rank by. [default: the mean of all]")
@days_option
def worst_command(name: str, count: int, evaluator: str | None, days: int) -> None:
    """Turn the worst sessions of an online or a batch evaluation into redacted scenarios, printed as YAML.

    \b
    Example:
      collector worst bookshop_live --count 5 > from-production.yaml
    """
    from regate.collector.config import load_config
    from regate.collector.importers.evaluations import traces_of, worst_first
    from regate.collector.importers.trace_scenario import scenarios_from_traces
    from regate.datasets.support.errors import RegateError

    config = load_config()
    evaluation, sessions = _run(_judged(name, days, config))
    if not (worst := worst_first(sessions, evaluator)[:count]):
        raise RegateError(f"No session of {evaluation.name} has a score below full marks.")
    traces = _run(traces_of(evaluation, worst))
    if gone := len(worst) - len(traces.sessions):
        notice(f"CloudWatch Logs has no trace of {gone} of these {len(worst)} sessions.")
    text, notices = scenarios_from_traces(traces, config)
    for message in notices:
        notice(message)
    click.echo(text.encode(errors="replace"), nl=False)


def _services(name: str, config: "Config") -> "Services":
    from regate.collector.agentcore.outputs import region_of
    from regate.collector.agentcore.services import Services

    settings = config.agentcore.overridden(config.agent)
    named = name.split(":")[3] if name.startswith("arn:") and name.count(":") >= 5 else None
    return Services(settings, named or region_of(settings.runtime or "", settings))


async def _judged(name: str, days: int, config: "Config") -> "tuple[Evaluation, list[JudgedSession]]":
    from regate.collector.agentcore.results import find_evaluation
    from regate.collector.importers.suites import find_suite
    from regate.datasets.support.errors import RegateError

    evaluation = await find_evaluation(_services(name, config), name)
    suite = find_suite(None, config).suite
    if not (sessions := await evaluation.sessions(days, [*config.evaluators, *(suite.evaluators if suite else ())])):
        advice = "" if evaluation.is_batch else " Look further back with --days, or check that it is enabled."
        raise RegateError(f"CloudWatch Logs holds no result of {evaluation.name}.{advice}")
    return evaluation, sessions


def _run(work: "Coroutine[Any, Any, T]") -> "T":
    import asyncio

    from regate.collector.failures import InfrastructureError
    from regate.datasets.support.errors import RegateError

    try:
        return asyncio.run(work)
    except InfrastructureError as error:
        raise RegateError(f"AWS could not be read. {error}") from None


COMMANDS = [dataset_command, evaluations_command, worst_command]
