"""The dark theme, as a browser computes it."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from regate.analyzer.reviews.recording import review_score
from regate.warehouse.records import Score
from tests.analyzer.gate.driving import analyzer
from tests.dashboard import histories, serving
from tests.dashboard.browsing import drawn, go

pytestmark = pytest.mark.skipif(not serving.CHROMIUM, reason="the browser tests need `chromium` on PATH")

CONTRASTS = Path(__file__).with_name("contrast.js").read_text()
READABLE = 4.5  # WCAG's level AA
STILL = "* { transition: none !important; animation: none !important; }"  # so no colour is caught half way


def unreadable(tab):
    contrasts = tab.evaluate(CONTRASTS)
    assert len(contrasts) > 20
    return {text: round(contrast, 1) for text, contrast in contrasts if contrast < READABLE}


def test_all_text_can_be_read(chromium, server, warehouse, tmp_path):
    # A veto in none to all of five trials, so that its mark stands on every shade of the heat map.
    for run in range(6):
        trials = [histories.trial(name, number, True) for name in histories.SCENARIOS for number in range(5)]
        for number in range(run):
            veto = Score(evaluator="correct", score=0, veto=True)
            trials[number] = trials[number].model_copy(update={"scores": (veto,)})
        histories.store(warehouse, "dark-vetoes", run, trials=trials)
    report = histories.grey(warehouse, "dark")
    review_score(warehouse, warehouse.find_run("dark-0"), "price", 0, "tone", "kit", right_score=0.25)
    sent = tmp_path / "verdict.html"
    analyzer("gate", "--run", report.run_id, "--html", sent, "--warehouse", warehouse.location)
    pages = {
        "./?suite=dark": "Mean score",
        "./verdicts?suite=dark": "Why was my change stopped?",
        "./runs?suite=dark": "What has been run?",
        "./compare?suite=dark&side1=dark-0&side2=dark-50": "Where they differ",
        "./scenarios?suite=dark-vetoes": "What is each scenario's story?",
        "./scenario?suite=dark-vetoes&scenario=greet": "Run by run",
        "./failures?suite=dark&role=candidate": "Examples:",
        "./judges?suite=dark": "Against reviews",
        "./judges?suite=dark&tab=queue": "This batch",
        "./thresholds?suite=dark": "Runs stopped",
    }

    with chromium.new_context(color_scheme="dark") as context:
        context.set_default_timeout(1000 * serving.PATIENCE)
        tab = go(context.new_page(), report.link(server))
        tab.add_style_tag(content=STILL)
        expect(tab.locator(".stApp")).to_have_css("color-scheme", "dark")
        found = {"verdict": unreadable(tab)}
        for link, words in pages.items():
            tab.evaluate("(link) => regateOpen(link)", link)
            expect(tab.get_by_text(words).first).to_be_visible()
            found[link] = unreadable(drawn(tab))
        tab.goto(sent.as_uri())
        found["sent"] = unreadable(tab)
    assert {page: texts for page, texts in found.items() if texts} == {}
