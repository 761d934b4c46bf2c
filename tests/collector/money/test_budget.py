import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from regate.analyzer.commands import main as analyzer
from regate.collector.commands import main as collector
from regate.warehouse.store import Warehouse
from tests.collector.project import numbered, run, stored, trials, write_module, write_suite

PRICES = '[prices]\n"*" = { input = 100, output = 0 }\n'


def agent(tokens=1000):
    """At PRICES, a thousand tokens cost ten cents."""
    reply = {"response": "hello", "usage": {"input_tokens": tokens, "output_tokens": 1}}
    return write_module(f"def agent(prompt):\n    return {reply}") + ":agent"


def gate(*options):
    done = CliRunner().invoke(analyzer, ["gate", *options], catch_exceptions=False)
    return done.exit_code, " ".join(done.output.split())


def collect(reference, *options):
    return gate("--collect", "--suite", "suite.json", "--agent", reference, "--branch", "change", *options)


def limit_cost():
    suite = stored().info.series.suite
    setting = ["policy", "set", "--suite", suite, "--set=max_rises.cost_usd=0.2", "--author=me"]
    assert CliRunner().invoke(analyzer, setting).exit_code == 0


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_suite(*numbered(4))
    Path("regate.toml").write_text(PRICES)


def test_trials_and_the_run_have_their_cost():
    assert "Cost: $1.20 for the agent." in run(agent()).stderr
    assert [trial.cost_usd for trial in trials()] == pytest.approx([0.1] * 12)
    assert (stored().info.cost_usd, stored().info.judge_cost_usd) == (pytest.approx(1.2), 0)


def test_a_run_stops_at_its_budget_and_can_be_finished():
    options = [reference := agent(), "--branch", "main", "--concurrency", 1]
    assert "stopped at its budget of $0.30" in run(*options, "--budget", 0.3, exit_code=4).stderr
    assert (len(trials()), stored().info.complete) == (3, False)
    assert "cannot be a baseline: it stopped at its budget" in collect(reference)[1]
    run(*options, "--budget", 0.5, "--resume", "last", exit_code=4)
    assert len(trials()) == 5
    run(*options, "--budget", 2, "--resume", "last")
    info = stored().info
    assert (info.complete, info.spent_budget_usd, info.cost_usd) == (True, None, pytest.approx(1.2))


def test_a_gate_that_its_budget_stopped_is_unscored_even_after_a_pass():
    run(reference := agent(), "--branch", "main")
    assert collect(reference, "--budget", "100")[0] == 0
    code, report = collect(reference, "--budget", "0.1", "--concurrency", "1")
    assert (code, "stopped at its budget of $0.10" in report, len(trials())) == (4, True, 1)
    assert gate("--run", stored().info.run_id)[0] == 4


def test_a_budget_refuses_an_unknown_price_and_keeps_what_was_paid_for():
    Path("regate.toml").write_text("budget = 5")
    assert "under [prices]" in run(agent(), "--concurrency", 2, exit_code=2).stderr
    assert (len(trials()), stored().info.complete, stored().info.cost_usd) == (2, False, None)


def test_a_clear_rise_is_mentioned_and_stops_only_past_a_limit():
    run(agent(), "--branch", "main")
    assert "rose" not in collect(agent(1020))[1]
    code, report = collect(agent(2000))
    assert (code, "from $0.10 a trial to $0.20; the policy sets no limit" in report) == (0, True)
    assert "tokens rose by 100%" in report
    limit_cost()
    code, report = gate("--run", stored().info.run_id)
    assert (code, "from $0.10 a trial to $0.20" in report) == (3, True)


@pytest.mark.parametrize(("prices", "code"), [(PRICES.replace("100", "50"), 3), ("", 4)])
def test_a_change_cannot_get_round_the_limit_by_editing_prices(prices, code):
    run(agent(), "--branch", "main")
    limit_cost()
    Path("regate.toml").write_text(prices)
    assert collect(agent(2000))[0] == code


@pytest.mark.parametrize(("last", "total"), [(0.5, 0.75), (None, None)])
def test_an_import_carries_its_costs(last, total):
    rows = [("a", "x", 0.25), ("a", "y", 0.25), ("b", "x", last), ("b", "y", last)]
    lines = (json.dumps({"scenario_id": s, "evaluator": e, "score": 1, "cost_usd": cost}) for s, e, cost in rows)
    Path("results.jsonl").write_text("\n".join(lines))
    assert CliRunner().invoke(collector, ["import", "results.jsonl"], catch_exceptions=False).exit_code == 0
    assert stored().info.cost_usd == total
    assert [trial.cost_usd for trial in Warehouse(".regate").read_trials(stored().ref)] == [0.25, last]
