"""A git repository with a suite and an agent that does in each scenario what a file tells it."""

import json
import os
import signal
import time
from pathlib import Path

import yaml

from regate.collector.failures import InfrastructureError
from tests.analyzer.gate.driving import collector, commit, git

NAMES = tuple("abcdef")
_ORDERS = Path(".orders.json")  # untracked, so that the agent can behave differently on one tree


def agent(prompt, context):
    order = json.loads(_ORDERS.read_text()).get(prompt.split()[0])
    if order == "outage":
        raise InfrastructureError("503 from the model")
    if order == "crash":
        raise KeyError("price")
    if order == "interrupt":
        os.kill(os.getppid(), signal.SIGINT)  # the command, of which this is the worker
        time.sleep(0.2)
    return order or "right"


def judge(attempt):
    if attempt.response == "right, judge down":
        raise InfrastructureError("429 from the judge")
    if attempt.response == "right, judge exits":
        os._exit(1)
    return None if "no tool" in attempt.response else "rude" not in attempt.response


def behave(**orders):
    _ORDERS.write_text(json.dumps(orders))


def write_suite(names=NAMES, evaluators=(), **changes):
    """Each change is a scenario's id with the keys to set."""
    scenarios = [{"id": n, "prompt": n, "required_concepts": ["right"]} | changes.get(n, {}) for n in names]
    judges = [{"name": name, "function": f"{__name__}:judge"} for name in evaluators]
    Path("shop.yaml").write_text(yaml.safe_dump({"evaluators": judges, "scenarios": scenarios}))
    git("add", "shop.yaml")
    git("commit", "-q", "--allow-empty", "-m", "Edit the suite")


def open_shop(runs=3, **suite):
    Path("regate.toml").write_text(f'suite = "shop.yaml"\nagent = "{__name__}:agent"\n')
    commit("start")
    git("add", "regate.toml")
    write_suite(**suite)
    behave()
    for number in range(runs):
        collector("run", "--run-id", f"main{number}")


def branch(name="change"):
    git("checkout", "-q", "-b", name, "main")
    return commit(f"{name}.txt")


def interrupted(scenario, *options):
    behave(**{scenario: "interrupt"})
    collector("run", "--concurrency", 1, *options, exit_code=130)
    behave()
