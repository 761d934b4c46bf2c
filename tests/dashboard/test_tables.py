"""Every table can be filtered, paged to its end and downloaded, and every chart can be reached and read."""

import json
from datetime import UTC, datetime

import numpy as np
import pytest

from regate.analyzer.policy.versions import save_policy
from regate.analyzer.rules.policy import Policy
from regate.dashboard.site import View
from regate.dashboard.ui import charts
from regate.warehouse.records import Score, Series, ToolCall, Trial
from tests.dashboard import histories
from tests.dashboard.histories import store


def test_the_oldest_policy_version_is_within_reach(visit, warehouse):
    histories.steady_main(warehouse, "versions", runs=2)
    for number in range(1, 23):
        save_policy(warehouse, "versions", Policy(floors={"tone": number / 100}), "test", f"=Floor {number}.")
    assert "=Floor 1." not in visit("thresholds?suite=versions").text
    assert "=Floor 1. floors.tone none → 1%" in visit("thresholds?suite=versions&versions_page=3").text
    page = visit("thresholds?suite=versions&versions=floor 7")
    assert "In force" not in page.text
    [row] = page.download("versions")
    assert (row["version"], row["note"], row["changes"]) == ("7", "'=Floor 7.", "floors.tone: 0.06 -> 0.07")


def test_the_rarest_tool_path_is_within_reach(visit, warehouse):
    scores = (Score(evaluator="correct", score=1),)
    trials = [Trial(scenario_id="a", trial=n, scores=scores, tool_calls=(ToolCall(name=f"t{n}x"),)) for n in range(14)]
    store(warehouse, "paths", 0, trials=trials)
    texts = [visit(f"scenario?suite=paths&scenario=a&page={page}").text for page in (1, 2)]
    assert all(sum(f"t{n}x" in text for text in texts) == 1 for n in range(14))
    rows = visit("scenario?suite=paths&scenario=a&paths=T13").download("paths")
    assert rows == [{"tools": "t13x", "trials": "1", "passed": "1", "last_run_id": "paths-0"}]


@pytest.mark.parametrize(
    ("link", "name", "column", "expected"),
    [
        ("verdict?q=PRI", "scenarios", "scenario", {"price"}),
        ("verdict?tab=causes&reasons=fee", "reasons", "reason", {"The fee is wrong."}),
        ("verdict?tab=causes&reasons=other", "reasons", "reason", set()),
        ("verdict?tab=evaluators&evaluators=ton", "evaluators", "evaluator", {"tone"}),
        ("judges?judges=ton", "judges", "judge", {"tone"}),
        ("judges?judges=other", "judges", "judge", set()),
        ("?evaluator=tone", "trend", "evaluator", {"tone"}),
        ("?tag=shop", "trend", "tag", {"shop"}),
    ],
)
def test_a_download_holds_what_the_filter_shows(visit, filtered, link, name, column, expected):
    assert {row[column] for row in visit(f"{link}&suite={filtered}").download(name)} == expected


@pytest.fixture(scope="module")
def filtered(warehouse):
    return histories.stopped(warehouse, "filtered").series.suite


def tagged(warehouse):
    """Ten tags, each with an evaluator of its own."""
    for number in range(3):
        trials = [
            Trial(scenario_id=f"s{n}", trial=0, tags=(f"tag{n}",), scores=(Score(evaluator=f"e{n}", score=0.5),))
            for n in range(10)
        ]
        store(warehouse, "tagged", number, trials=trials)


def test_every_tag_has_its_chart(visit, warehouse):
    tagged(warehouse)
    layouts = [json.loads(visit(f"?suite=tagged&by=tag&page={n}").elements("plotly_chart")[1].spec) for n in (1, 2)]
    titles = [title["text"] for spec in layouts for title in spec["layout"]["annotations"]]
    assert titles == [f"<b>tag{n}</b>" for n in range(10)]


def test_filters_that_match_nothing_show_no_other_curve(visit, warehouse):
    tagged(warehouse)
    assert "scored no scenario with that tag" in visit("?suite=tagged&evaluator=e1&tag=tag2").text
    assert "scored no scenario with that tag" not in visit("?suite=tagged&evaluator=e2&tag=tag2").text


def test_a_small_chart_always_labels_two_values():
    view, points = View(None, Series(suite="any"), ""), [charts.Point(name, datetime.now(UTC), None) for name in "ab"]
    for values in np.random.default_rng(0).random((300, 2)).tolist():
        axis = charts.panels(view, [charts.Curve("any", points, values)]).to_dict()["layout"]["yaxis"]
        low, high = (edge / axis["dtick"] for edge in axis["range"])
        assert 2 <= np.floor(high) - np.ceil(low) + 1 <= 6, values


def test_a_link_has_the_last_word_over_what_was_typed_just_before(visit, filtered):
    def typed(page, text):
        return [{"id": page.elements("text_input")[0].id, "string_value": text}]

    here, link = f"runs?suite={filtered}", f"suite={filtered}&role=candidate"
    page = visit(here)
    assert page.open(f"runs?{link}", typed(page, "x"), followed=True).queries == []  # both arrive together
    assert "filtered-50" in page.text
    assert page.open(here, typed(page, "y")).queries == [f"suite={filtered}&role=candidate&q=y"]
    assert page.open(f"runs?{link}", followed=True).queries == [link]  # that answer may still be on its way


def test_a_browser_that_lags_behind_a_link_does_not_undo_its_draft(visit, filtered):
    def churn(page):
        return next(slider for slider in page.elements("slider") if slider.label == "Churn")

    page, draft = visit(f"thresholds?suite={filtered}"), f"thresholds?suite={filtered}&churn=0.1"
    lagging = [{"id": churn(page).id, "double_array_value": {"data": [0]}}]
    assert churn(page.open(draft, lagging, followed=True)).default == [10]
    assert page.open(draft, lagging).queries == []
    assert "This draft flips" in page.text
    assert page.open(f"runs?suite={filtered}", followed=True).open(f"runs?suite={filtered}", lagging).queries == []
