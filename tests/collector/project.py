"""A user's project in the working directory, and `collector run` on it."""

import json
import subprocess
import sys
import textwrap
import time
import uuid
from pathlib import Path

from click.testing import CliRunner

from regate.collector.commands.running import run_command
from regate.warehouse.store import Warehouse

GREETING = {"id": "greet", "prompt": "hi", "required_concepts": ["hello"]}
COLLECTOR = str(Path(sys.executable).with_name("collector"))


def write_module(source):
    """Returns its name, which no other test's module has."""
    name = f"module_{uuid.uuid4().hex}"
    Path(f"{name}.py").write_text(textwrap.dedent(source), encoding="utf-8")
    return name


def write_suite(*scenarios, **fields):
    Path("suite.json").write_text(json.dumps({"scenarios": scenarios or [GREETING], **fields}), encoding="utf-8")


def numbered(count, **fields):
    return [{**GREETING, "id": f"s{number}", "prompt": str(number), **fields} for number in range(count)]


def invoke(*arguments):
    return CliRunner().invoke(run_command, [str(argument) for argument in arguments], catch_exceptions=False)


def run(agent, *arguments, exit_code=0):
    result = invoke("suite.json", "--agent", agent, *arguments)
    assert result.exit_code == exit_code, result.output
    return result


def run_source(source, *arguments, exit_code=0):
    """Run the suite against the `agent` that the source defines."""
    return run(f"{write_module(source)}:agent", *arguments, exit_code=exit_code)


def start(agent, *arguments, **options):
    command_line = [COLLECTOR, "run", "suite.json", "--agent", agent, *map(str, arguments)]
    return subprocess.Popen(command_line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)


def wait_for(path):
    deadline = time.monotonic() + 60
    while not Path(path).exists():
        assert time.monotonic() < deadline, f"{path} never appeared"
        time.sleep(0.02)


def stored(run_id=None):
    """The newest run, or that one."""
    warehouse = Warehouse(".regate")
    return warehouse.read_runs([warehouse.find_run(run_id) if run_id else warehouse.latest_run()], ["score"])[0]


def trials(run_id=None):
    return Warehouse(".regate").read_trials(stored(run_id).ref)


def scores(evaluator=None):
    return [score for trial in trials() for score in trial.scores if evaluator in (None, score.evaluator)]


def nothing_stored():
    return Warehouse(".regate").latest_run() is None
