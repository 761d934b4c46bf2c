"""What a maintainer does, in a real browser."""

import csv
import re
import select
import socket

import pytest
from playwright.sync_api import expect

from regate.warehouse.records import Score, Series, ToolCall, Trial
from tests.dashboard import histories, serving
from tests.dashboard.browsing import SLIP_MS, drawn, go, press
from tests.dashboard.histories import gate, store

pytestmark = pytest.mark.skipif(not serving.CHROMIUM, reason="the browser tests need `chromium` on PATH")


@pytest.fixture(scope="module")
def tab(chromium):
    page = chromium.new_page(viewport={"width": 1280, "height": 1000})
    page.set_default_timeout(1000 * serving.PATIENCE)
    return page


def test_a_link_leads_to_the_cause_of_a_failure_within_two_clicks(tab, server, warehouse):
    report = histories.stopped(warehouse, "cause")
    go(tab, report.link(server))
    expect(tab.get_by_role("heading", level=1)).to_contain_text(report.headline[:30])

    tab.evaluate("window.sameLoad = true")
    tab.get_by_role("link", name=re.compile("^price")).click()
    expect(tab.get_by_role("heading", name="price", exact=True)).to_be_visible()
    expect(tab.locator(".note", has_text="The fee is wrong.")).to_be_visible()
    expect(tab.get_by_text("≠ arguments")).to_be_visible()
    expect(tab.locator("mark")).to_have_text(["1", "9", "3.95", "9.99"])
    expect(tab).to_have_url(re.compile("scenario=price"))
    assert tab.evaluate("window.sameLoad")

    tab.go_back()
    expect(tab.get_by_role("heading", name=report.regressed[0], exact=True)).to_be_visible()


def test_accepting_a_grey_verdict_makes_the_gate_pass(tab, server, warehouse):
    report = histories.grey(warehouse, "grey")
    go(tab, f"{server}/?suite=grey")
    tab.get_by_role("link", name="new-fees").first.click()
    tab.get_by_label("Reason").fill("The fee changed on purpose.")
    press(tab, "Accept")
    expect(tab.get_by_text("Accepted as a false alarm")).to_be_visible()

    again = gate(warehouse, report.run_id)
    assert (again.outcome, again.accepted[0].reason) == ("pass", "The fee changed on purpose.")
    expect(tab.get_by_role("link", name="Gated again since: pass")).to_be_visible()  # with no reload


def test_a_saved_threshold_is_what_the_gate_uses(tab, server, warehouse):
    histories.steady_main(warehouse, "tuning")
    run_id = store(warehouse, "tuning", 50, "same")
    assert gate(warehouse, run_id).outcome == "pass"

    go(tab, f"{server}/thresholds?suite=tuning&evaluator=tone")
    tab.locator('[class*="st-key-url-floors"]').get_by_role("slider").press("End")
    expect(tab.get_by_role("heading", level=1)).to_have_text("This draft flips 11 of 11 past verdicts")
    expect(tab).to_have_url(re.compile("floors.tone=1"))
    tab.get_by_label("Note").fill("Only full marks.")
    press(tab, "Save as version 1")
    expect(tab.get_by_role("heading", level=1)).to_have_text("Version 1 is in force")
    report = gate(warehouse, run_id)
    assert (report.outcome, report.policy_version, report.findings[0].rule) == ("fail", 1, "floor")

    press(tab, "Roll back")
    expect(tab.get_by_role("heading", level=1)).to_have_text("Version 2 is in force")
    assert gate(warehouse, run_id).outcome == "pass"


def test_the_queue_takes_one_key_a_score(tab, server, warehouse):
    histories.steady_main(warehouse, "keys", runs=2)
    tab.goto(f"{server}/judges?suite=keys&tab=queue")
    for done, key in enumerate("ys2"):
        expect(tab.locator('a.item[href*="trial="]').nth(done)).to_have_attribute("aria-current", "true")
        drawn(tab).wait_for_timeout(SLIP_MS)
        tab.keyboard.press(key)
    expect(tab.get_by_text("2 of 12 reviewed")).to_be_visible()
    reviews = warehouse.score_reviews(Series(suite="keys"))
    assert [(review.label, review.right_score) for review in reviews] == [("wrong", 0.25), ("right", 0.75)]


def test_a_click_on_a_chart_opens_the_run(tab, server, warehouse):
    histories.steady_main(warehouse, "chart", runs=4)
    go(tab, f"{server}/?suite=chart")
    point = tab.locator(".js-plotly-plot .point").nth(2)
    for _ in range(60):  # a chart is drawn again once it knows its width, and then forgets the pointer
        point.hover(force=True)
        tab.wait_for_timeout(SLIP_MS)
        if tab.locator(".hovertext", has_text="chart-2").count():
            break
        tab.mouse.move(0, 0)
    point.click(force=True)
    expect(tab).to_have_url(f"{server}/run?suite=chart&run=chart-2")


@pytest.fixture
def outside():
    """A port of the test's own stands for the outside, so that even a fault would send nothing off the machine."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"//127.0.0.1:{listener.getsockname()[1]}"
        assert select.select([listener], [], [], 0)[0] == []


def test_text_stays_text_and_nothing_leaves_the_dashboard(tab, server, warehouse, outside):
    image = f"![x](http:{outside}/a.png) <img src={outside}/b.png> <a href={outside}/c>c</a>"
    name = f"=1+1 {image}"

    def trials(score):
        scores = (Score(evaluator=image, score=score, reason=image, judge=image, repeats=(0, 1)),)
        call = ToolCall(name=image, arguments={image: image}, result=image, error=image)
        texts = {"prompt": image, "response": image, "tags": (image,), "tool_calls": (call,), "scores": scores}
        return [Trial(scenario_id=name, trial=number, **texts) for number in range(3)]

    for number in range(6):
        store(warehouse, "hostile", number, trials=trials(0.9))
    report = gate(warehouse, store(warehouse, "hostile", 50, image, trials=trials(0.0)))
    requests = []
    tab.on("request", lambda request: requests.append(request.url))
    go(tab, report.link(server, name))
    expect(tab.locator(".side .quote", has_text=image).first).to_be_visible()

    with tab.expect_download() as download:
        tab.get_by_role("button", name="CSV").click()
    rows = list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))
    assert [row["scenario"] for row in rows] == [f"'{name}"]

    steps = ["Its story on main", "Scenarios", "Health", "Verdicts", "Runs", "Judges", "Review queue", "Thresholds"]
    for step in [None, *steps]:
        if step:
            before = tab.get_by_role("heading", level=1).first.inner_text()
            tab.get_by_role("link", name=re.compile(f"^{step}")).first.click()
            expect(tab.get_by_role("heading", level=1).first).not_to_have_text(before)
        drawn(tab)
        assert not tab.locator('[data-testid="stException"]').count()
        assert not tab.evaluate(
            "(to) => document.querySelector(`[src*='${to}'], [*|href*='${to}']`)?.outerHTML", outside
        )
    assert len(requests) > 10
    assert [url for url in requests if not url.startswith((f"{server}/", "data:", f"blob:{server}"))] == []
