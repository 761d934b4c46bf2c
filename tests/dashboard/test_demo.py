import re
import time

import plotly.graph_objects as go
import plotly.io
import pytest

from regate.analyzer.policy.versions import stored_policy
from regate.dashboard.demo.building import FOLDER, demo_warehouse
from regate.dashboard.demo.story import NAME
from regate.datasets.support.errors import RegateError
from regate.warehouse.records import Series
from regate.warehouse.store import Warehouse
from tests.dashboard.histories import gate, steady_main
from tests.dashboard.serving import dashboard, session


def test_the_demo_shows_everything_and_takes_decisions(tmp_path):
    with dashboard(tmp_path, "--demo", REGATE_WAREHOUSE=str(tmp_path / "real")) as url, session(url) as page:
        warehouse = Warehouse(tmp_path / FOLDER)
        series = Series(suite=NAME)
        assert {verdict.outcome for verdict in warehouse.verdicts(series)} == {"pass", "fail", "review", "unscored"}
        assert {review.author for review in warehouse.verdict_reviews(series)} == {"simulated reviewer"}
        assert "simulated" in page.open("").text
        assert "Main is down" in page.text
        [playback] = [link for link in page.links("verdict") if "tab=touched" in link]
        assert "shipping_fee returned something else" in page.open(playback).text
        assert re.search(r"2 broken, \d flaky, 1 always failing", page.open("scenarios").text)
        assert "The judge “tone” is" in page.open("judges").text

        for link in ["?by=tag", "scenario?scenario=order-status", "judges?tab=queue", "thresholds?churn=0.1"]:
            for chart in page.open(link).elements("plotly_chart"):
                assert isinstance(plotly.io.from_json(chart.spec), go.Figure)  # which checks every property
        while "Working out" in page.open("thresholds").text:
            time.sleep(0.5)
        [proposal] = [link for link in page.links("thresholds") if "floors" in link]
        page.open(proposal).press("Save as version 4", {"Note": "As proposed."})
        assert stored_policy(warehouse, series.suite)[0].floors

        for outcome in ("fail", "unscored", "pass", "review"):
            link = next(each for each in page.open(f"verdicts?show={outcome}").links(r"verdict\?") if each != playback)
            for tab in ("scenarios", "causes", "evaluators", "details"):
                page.open(f"{link}&tab={tab}")
        page.press("Accept", {"Reason": "Trying it."})
        assert gate(warehouse, warehouse.verdict_reviews(series)[0].run_id).outcome == "pass"

    assert demo_warehouse(None).all_runs() == warehouse.all_runs()  # it is built once
    assert not (tmp_path / "real").exists()


def test_the_demo_keeps_out_of_a_warehouse_in_use():
    steady_main(Warehouse("mine"), "shop", runs=1)
    with pytest.raises(RegateError, match="holds other files"):
        demo_warehouse("mine")
