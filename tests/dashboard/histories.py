"""Small histories, each in a suite of its own, so that tests can share a warehouse and a server."""

import json
from datetime import UTC, datetime, timedelta

from click.testing import CliRunner

from regate.analyzer.commands import main as analyzer
from regate.analyzer.gate.report import Report
from regate.analyzer.policy.versions import save_policy
from regate.analyzer.rules.policy import Policy
from regate.warehouse.records import Code, RunInfo, Score, Series, ToolCall, Trial
from regate.warehouse.runs.tables import trials_table

START = datetime.now(UTC) - timedelta(days=30)
SCENARIOS = ("greet", "price", "refund", "stock")


def trial(name, number, passes):
    call = ToolCall(name="look_up", arguments={"item": name, "copies": 1 if passes else 9})
    scores = (
        Score(evaluator="correct", score=float(passes), reason=None if passes else "The fee is wrong."),
        Score(evaluator="tone", score=0.75, judge="simulated", reason="Polite."),
    )
    response = f"The fee is {'3.95' if passes else '9.99'} for this one."
    texts = {"prompt": f"About {name}?", "response": response, "tool_calls": (call,)}
    return Trial(scenario_id=name, trial=number, tags=("shop",), latency_ms=900, scores=scores, **texts)


def store(warehouse, suite, number, branch="main", failures=None, trials=None, scenarios=SCENARIOS):
    """`failures` says how many of a scenario's three trials fail. Gives the run's id."""
    info = RunInfo(
        run_id=f"{suite}-{number}",
        series=Series(suite=suite),
        role="baseline" if branch == "main" else "candidate",
        started_at=START + timedelta(hours=number),
        code=Code(branch=branch),
    )
    made = [trial(name, n, n >= (failures or {}).get(name, 0)) for name in scenarios for n in range(3)]
    return warehouse.store_run(info, trials_table(trials or made, info)).run_id


def steady_main(warehouse, suite, runs=10):
    for number in range(runs):
        store(warehouse, suite, number)


def gate(warehouse, run_id):
    result = CliRunner().invoke(analyzer, ["gate", "--run", run_id, "--json", "--warehouse", warehouse.location])
    report = Report.model_validate(json.loads(result.stdout))
    assert result.exit_code == report.exit_code
    return report


def stopped(warehouse, suite):
    """Two scenarios break; `price` is the second of them."""
    steady_main(warehouse, suite)
    report = gate(warehouse, store(warehouse, suite, 50, "new-fees", {"greet": 3, "price": 3}))
    assert (report.outcome, sorted(report.regressed)) == ("fail", ["greet", "price"])
    return report


def grey(warehouse, suite):
    """With the whole budget in the grey zone, no regression fails by itself."""
    steady_main(warehouse, suite)
    save_policy(warehouse, suite, Policy(grey_zone=1), "test", "Everything goes to review.")
    report = gate(warehouse, store(warehouse, suite, 50, "new-fees", {"price": 3}))
    assert report.outcome == "review"
    return report
