"""Compare and Failures present what their commands compute."""

import json

from tests.analyzer.gate.driving import analyzer
from tests.dashboard.histories import steady_main, store


def test_runs_are_chosen_and_compared_as_the_command_does(visit, warehouse):
    steady_main(warehouse, "models", 1)
    store(warehouse, "models", 1, "small", {"price": 3, "refund": 2})
    page = visit("compare?suite=models")
    for chosen in ("side1=models-0", "side2=models-1"):
        page = visit(next(link for link in page.links("compare") if chosen in link))
    page = visit(next(link for link in page.links("compare") if "side2" in link and "choose" not in link))
    found = json.loads(analyzer("compare", "models-0", "models-1", "--json", "--warehouse", warehouse.location).stdout)
    assert found["conclusion"] in page.text
    assert "Quality against latency" in page.text
    assert "The fee is 9.99" in page.text
    assert [row["scenario"] for row in page.download("differences")] == ["price", "refund"]
    assert "There is no run <b>" in visit("compare?suite=models&side1=models-0&side2=%3Cb%3E").text


def test_failures_are_grouped_by_cause(visit, warehouse):
    steady_main(warehouse, "causes", 2)
    store(warehouse, "causes", 2, failures={"price": 3, "refund": 2})
    page = visit("failures?suite=causes")
    assert "5 failed trials in 3 runs, with 1 cause" in page.text
    [row] = page.download("causes")
    assert (row["cause"], row["first_run"], row["scenarios"]) == ("The fee is wrong.", "causes-2", "price, refund")
