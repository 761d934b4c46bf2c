"""`analyzer compare --collect`: one suite, run for each of several agents, models or prompts."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import product

from regate.analyzer.comparing.sides import MOST_SIDES
from regate.collector.config import Config, is_agentcore
from regate.collector.redaction.redactor import Redactor
from regate.collector.running.collection import Options, open_collection
from regate.collector.running.console import summary
from regate.datasets.support.commandline import notice
from regate.datasets.support.errors import RegateError
from regate.datasets.support.wording import listed
from regate.warehouse.records import Code
from regate.warehouse.runs.baselines import budget_stop
from regate.warehouse.storage.keys import LIMITS
from regate.warehouse.store import Warehouse

BRANCH = "comparison"
LONGEST_LABEL = 40


@dataclass(frozen=True)
class Setup:
    name: str
    agent: str | None
    variables: Mapping[str, str]


def setups(agents: Sequence[str], settings: Sequence[str], config: Config) -> list[Setup]:
    """Every combination of an agent and a value of each variable. Each is named by what sets it apart."""
    values: dict[str, list[str]] = defaultdict(list)
    for setting in settings:
        name, equals, value = setting.partition("=")
        if not (equals and name.isidentifier()):
            raise RegateError("--env takes NAME=VALUE, such as MODEL=gpt-5-mini.")
        values[name].append(value)
    for agent in (agents or [config.agent or ""]) if values else []:
        if "://" in agent or is_agentcore(agent):
            raise RegateError("--env cannot reach an agent that runs elsewhere. Give an --agent for each deployment.")
    axes: list[Sequence[str]] = [agents or [""], *values.values()]
    if any(len(set(axis)) < len(axis) for axis in axes):
        raise RegateError("The same --agent or --env is given twice.")
    names = [_labels(name, axis, config) for name, axis in zip(["agent", *values], axes, strict=True)]
    found = [
        Setup(
            name=" ".join(labels[value] for labels, value in zip(names, chosen, strict=True) if len(labels) > 1),
            agent=chosen[0] or None,
            variables=dict(zip(values, chosen[1:], strict=True)),
        )
        for chosen in product(*axes)
    ]
    if not 2 <= len(found) <= MOST_SIDES:
        raise RegateError(
            f"--collect compares from 2 to {MOST_SIDES} setups, and this makes {len(found)}. "
            "Repeat --agent or --env, as in --env MODEL=large --env MODEL=small."
        )
    return found


def _labels(name: str, values: Sequence[str], config: Config) -> dict[str, str]:
    """The values themselves, unless one is long or a secret: a name is stored and shown."""

    def is_fit(value: str) -> bool:
        with _environment({name: value}):
            shown = Redactor(config.secret_variables(), config.sensitive_arguments).text(value)
        return shown == value and value.isprintable() and 0 < len(value.strip()) <= LONGEST_LABEL

    short = [value.rpartition("/" if "/" in value or name != "agent" else ":")[2] for value in values]
    short = short if len(set(short)) == len(short) else list(values)
    if all(map(is_fit, short)) and all(len(value) > LONGEST_LABEL or is_fit(value) for value in values):
        return dict(zip(values, short, strict=True))
    return {value: f"{name}-{number}" for number, value in enumerate(values, 1)}


def collect_sides(warehouse: Warehouse, config: Config, options: Options, each: Sequence[Setup]) -> dict[str, str]:
    """Gives each setup's run. It is a candidate of a variant of its own and of no commit, so no gate rests on it."""
    runs = {}
    for number, setup in enumerate(each, 1):
        notice(f"{setup.name}:")
        own = replace(options, agent=setup.agent, variant=_variant(setup, number), code=Code(branch=BRANCH))
        with _environment(setup.variables), open_collection(warehouse, config, own) as collection:
            collection.run(collection.full_plan())
            collection.store()
        notice(summary(collection.info, collection.finished_trials()))
        if budget_stop(collection.info):
            notice("It stopped at the budget, which each setup has to itself.")
        used = collection.outline.agent_uses
        if used and (unread := [name for name in setup.variables if f"variable:{name}" not in used]):
            notice(f"The agent was not seen to read {listed(unread)}. If it does not, the setups are all the same.")
        runs[setup.name] = collection.info.run_id
    return runs


def _variant(setup: Setup, number: int) -> str:
    name = f"compare-{setup.name}".replace(" ", "-")
    return name if len(name.encode()) <= LIMITS["variant"] else f"compare-{number}"


@contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
