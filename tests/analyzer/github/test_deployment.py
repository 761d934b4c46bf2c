"""Which changes need no deployment. The CDK's CLI is simulated: its template is the file stack.json."""

import json
from pathlib import Path

import pytest

from regate.analyzer.github.deployment import run_that_covers
from regate.collector.ci.git import describe_code
from regate.collector.config import load_config
from regate.warehouse.records import Series
from regate.warehouse.store import Warehouse
from tests.warehouse.examples import run, verdict

CDK = """sh -c 'for out; do :; done; cp stack.json "$out/stack.template.json"' cdk"""
SUITE = {"name": "shop", "scenarios": [{"id": "a", "prompt": "Hello", "required_concepts": ["help"]}]}
SETTINGS = 'suite = "suite.json"\nagent = "agentcore"\n'
FILES = {"regate.toml": SETTINGS, "suite.json": json.dumps(SUITE), "agent/app.py": "", "stack.json": "{}"}
SERIES = Series(suite="shop", variant="eu-west-1")


@pytest.fixture
def covered(repository, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_REGION", "eu-west-1")

    def covered(change, main=None, outcome="pass", **fields):
        repository.commit("main", FILES | (main or {}))
        warehouse = Warehouse(tmp_path / "warehouse")
        warehouse.store_run(*run("r", series=SERIES, code=describe_code(), **fields))
        warehouse.store_verdict(verdict("v", "r", outcome=outcome, series=SERIES))
        repository.commit("change", change)
        return run_that_covers(warehouse, load_config(), Path("agent"), Path(), CDK) is not None

    return covered


@pytest.mark.parametrize("change", [{}, {"README.md": "Hello"}, {"suite.json": json.dumps(SUITE, indent=2)}])
def test_what_alters_no_image_stack_or_suite_is_covered(covered, change):
    assert covered(change)


@pytest.mark.parametrize(
    "change",
    [
        {"agent/README.md": "Hello"},
        {"stack.json": '{"model": "other"}'},
        {"suite.json": json.dumps(SUITE).replace("help", "assist")},
        {"regate.toml": SETTINGS + "trials = 1\n"},
        {".github/workflows/regate-gate.yml": ""},
    ],
)
def test_anything_else_is_deployed(covered, change):
    assert not covered(change)


@pytest.mark.parametrize(
    "main", [{"outcome": "fail"}, {"complete": False}, {"main": {"regate.toml": SETTINGS + '[hooks]\nrun = "a:b"\n'}}]
)
def test_so_is_any_change_when_mains_run_is_in_doubt_or_python_may_read_it(covered, main):
    assert not covered({"README.md": "Hello"}, **main)
