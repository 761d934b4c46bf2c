import json
from pathlib import Path

from tests.collector.importers.commands import analyzer, imported, run, write_suite

HEADER = "scenario_id,score,tools,error\n"


def stale(*options, exits=0):
    return run("stale", *options, exits=exits, program=analyzer)


def test_uncovered_and_uncalled_tools_and_scenarios_that_always_fail():
    write_suite(
        {"id": "price", "prompt": "p", "expected_trajectory": ["search", "price_of"]},
        {"id": "refund", "prompt": "p", "required_tools": ["refund"]},
        {"id": "flaky", "prompt": "p", "expected_trajectory": ["search"]},
        {"id": "unrecorded", "prompt": "p", "expected_trajectory": ["stock"]},
    )
    rows = "price,1,search>get_price,\nrefund,0,shop___refund,\nflaky,0,[],\nunrecorded,1,,\nremoved,0,old,\n"
    imported(HEADER + rows * 2, "--branch", "main")
    imported(HEADER + rows + "flaky,1,search,\n", "--branch", "main")
    imported(HEADER + "price,1,price_of>experiment,\n", "--branch", "fix")
    imported(HEADER + "price,0,search,\n", "--branch", "compare", "--variant", "compare-small")
    report = json.loads(stale("--json").stdout)
    assert report["uncovered_tools"] == [{"tool": "get_price", "scenarios": ["price"]}]
    assert report["uncalled_tools"] == [{"tool": "price_of", "scenarios": ["price"]}]
    assert report["always_failing"] == [{"scenario_id": "refund", "evaluator": "score", "trials": 3, "best": 0}]
    assert "get_price: called in price" in stale("--check", exits=1).stdout
    assert json.loads(stale("--json", "--runs", "1").stdout)["always_failing"] == []
    Path("regate.toml").unlink()
    assert json.loads(stale("--json").stdout)["uncalled_tools"] == report["uncalled_tools"]


def test_what_cannot_be_compared_is_said():
    assert "There is no run" in stale(exits=2).stderr
    imported(HEADER + "a,1,,\n")
    assert "record no tool calls" in stale("--check").stdout
    imported(HEADER + "a,1,search,\n")
    assert "no suite is known" in stale("--check").stdout
