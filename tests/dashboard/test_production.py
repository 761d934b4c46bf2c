"""The Production page presents what `analyzer production` computes."""

import json
from datetime import UTC, datetime, timedelta

import plotly.io

from regate.warehouse.records import RunInfo, Score, Series, Trial
from regate.warehouse.runs.tables import trials_table
from tests.analyzer.gate.driving import analyzer
from tests.dashboard import histories


def test_it_appears_with_its_scores_and_says_what_the_command_does(visit, warehouse):
    histories.steady_main(warehouse, "beside", runs=1)
    assert not visit("?suite=beside").links("production")
    assert "There are no scores of production" in visit("production?suite=beside").text

    for day in range(20):
        scores = [(Score(evaluator="goal", score=float(n < (36 if day < 12 else 20))),) for n in range(40)]
        trials = [Trial(scenario_id=f"{day}-{n}", trial=0, scores=each) for n, each in enumerate(scores)]
        when = datetime.now(UTC).replace(hour=12) - timedelta(22 - day)
        info = RunInfo(run_id=f"live-{day}", series=Series(suite="live"), role="production", started_at=when)
        warehouse.store_run(info, trials_table(trials, info))
    visit("?suite=unknown")  # which has the dashboard list the warehouse anew
    [link] = visit("?suite=beside").links("production")
    page, command = visit(link), ["production", "--warehouse", warehouse.location]
    assert "Production is down on goal" in page.text
    assert analyzer(*command).stdout.splitlines()[-1].strip() in page.text
    days = json.loads(analyzer(*command, "--json").stdout)["days"]
    assert [(row["day"], float(row["low"])) for row in page.download("production")] == [
        (day["day"], day["low"]) for day in days
    ]
    [chart] = page.elements("plotly_chart")
    assert [day["mean"] for day in days] in [list(trace.y) for trace in plotly.io.from_json(chart.spec).data]
