"""The options that `collector run` and `analyzer gate --collect` share. Their names are the fields of `Options`."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

import click

from regate.collector.limits import MOST_CONCURRENCY, MOST_SECONDS, MOST_TRIALS

Command = TypeVar("Command", bound=Callable[..., Any])


def _shard(_context: click.Context, _parameter: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    from regate.warehouse.records import Shard

    found = re.fullmatch(r"\s*(\d{1,6})\s*/\s*(\d{1,6})\s*", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise click.BadParameter(f"{text!r} is not I/N with I from 1 to N, such as 2/4.")
    return Shard(index=int(found[1]), count=int(found[2])) if int(found[2]) > 1 else None


def _seconds(_context: click.Context, _parameter: click.Parameter, seconds: float | None) -> float | None:
    if seconds is not None and not 0 < seconds <= MOST_SECONDS:
        raise click.BadParameter(f"{seconds:g} is not a number of seconds above 0 and up to {MOST_SECONDS}.")
    return seconds


def _dollars(_context: click.Context, _parameter: click.Parameter, amount: float | None) -> float | None:
    if amount is not None and not 0 < amount < float("inf"):
        raise click.BadParameter(f"{amount:g} is not a number of US dollars above 0.")
    return amount


def checked_model(_context: click.Context, _parameter: click.Parameter, name: str | None) -> str | None:
    if name is None:
        return None
    from regate.datasets.simulated_user import model_name

    try:
        return model_name(name)
    except ValueError as error:
        raise click.BadParameter(f"{error}.") from None


judge_option = click.option(
    "--judge",
    callback=checked_model,
    metavar="PROVIDER:MODEL",
    help="The model that judges assertions and rubrics, at openai, anthropic or bedrock.",
)
python_option = click.option(
    "--python", metavar="PATH", help="The agent's interpreter. [default: that of VIRTUAL_ENV or .venv, else regate's]"
)
_OPTIONS = [
    click.option("--agent", metavar="AGENT", help="module:function, file.py:function, a URL, or agentcore:RUNTIME."),
    python_option,
    judge_option,
    click.option(
        "--trials", type=click.IntRange(1, MOST_TRIALS), metavar="N", help="Trials of each scenario. [default: 3]"
    ),
    click.option(
        "--branch", metavar="NAME", help="The branch under test. Runs of main form the baseline. [default: from git]"
    ),
    click.option("--run-id", metavar="ID", help="The id to store the run under. [default: a new one]"),
    click.option("--variant", metavar="NAME", help="A region, language or model with a baseline of its own."),
    click.option(
        "--evaluator",
        "evaluators",
        multiple=True,
        metavar="NAME",
        help="One more evaluator: reference, groundedness, module:function or an AgentCore id.",
    ),
    click.option(
        "--scenario",
        "scenarios",
        multiple=True,
        metavar="PATTERN",
        help="Only scenarios whose id matches, as in 'refund*'.",
    ),
    click.option("--tag", "tags", multiple=True, metavar="TAG", help="Only scenarios with this tag."),
    click.option("--shard", callback=_shard, metavar="I/N", help="Only this job's share of the scenarios."),
    click.option(
        "--concurrency", type=click.IntRange(1, MOST_CONCURRENCY), metavar="N", help="Trials at once. [default: 8]"
    ),
    click.option(
        "--timeout",
        type=float,
        callback=_seconds,
        metavar="SECONDS",
        help="The longest a trial may take. [default: 120]",
    ),
    click.option(
        "--budget", type=float, callback=_dollars, metavar="DOLLARS", help="Start no further trial once this is spent."
    ),
    click.option(
        "--resume", metavar="ID|last", help="Finish a run that was interrupted, killed or could not be stored."
    ),
]


def collection_options(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def suite_options(command: Command) -> Command:
    """Those that say how to run the suite, but not with which agent or as which run."""
    command = collection_options(command)
    of_one_run = {"agent", "branch", "run_id", "variant", "shard", "resume"}
    options: list[click.Parameter] = vars(command)["__click_params__"]
    options[:] = [option for option in options if option.name not in of_one_run]
    return command
