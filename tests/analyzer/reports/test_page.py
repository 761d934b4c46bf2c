"""The page that is sent, and the conversation in it."""

import re
from pathlib import Path

import pytest

from regate.analyzer.reports.html.conversation import turns_of
from regate.analyzer.reports.html.differences import aligned
from regate.warehouse.records import Score, ToolCall, Trial
from regate.warehouse.store import Warehouse
from tests.analyzer.gate.driving import analyzer
from tests.dashboard.histories import store
from tests.dashboard.serving import CHROMIUM, SIDEWAYS, browser

MARKUP = '<img src="http://127.0.0.1:1/x"><script>document.title="ran"</script>'


def talk(name, number, fee):
    prompts = ("Hello.\n\nI want a book.", f"And shipping? {MARKUP}")
    calls = (ToolCall(name="find"), ToolCall(name="fee", arguments={"to": MARKUP}, result={"fee": fee}, turn=1))
    replies = ("Here it is.", f"It costs {fee}. {MARKUP}")
    texts = {"prompt": "\n\n".join(prompts), "prompts": prompts, "response": replies[-1], "responses": replies}
    score = Score(evaluator="correct", score=float(fee < 20), reason=MARKUP)
    return Trial(scenario_id=name, trial=number, tool_calls=calls, scores=(score,), **texts)


@pytest.fixture
def page():
    for run in range(7):
        fees = {MARKUP: 21.95 if run == 6 else 12.95, "other": 12.95}
        trials = [talk(name, number, fee) for name, fee in fees.items() for number in range(5)]
        run_id = store(Warehouse(".regate"), "shop", run, "change" if run == 6 else "main", trials=trials)
    assert analyzer("gate", "--run", run_id, "--html", "out/verdict.html").exit_code == 1
    return Path("out/verdict.html").absolute()


def test_it_shows_the_conversation_and_holds_no_markup_of_others(page):
    html = page.read_text("utf-8")
    assert not re.search(r"<(img|script|link)|href=\"(?!#)|url\(", html)
    assert re.search(r"Turn 1.*I want a book.*find.*Here it is.*Turn 2.*<mark>12.95.*≠ result.*<mark>21.95", html, re.S)


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
def test_it_fetches_nothing_and_fits_a_phone(page):
    with browser() as chromium:
        tab, fetched = chromium.new_page(viewport={"width": 390, "height": 800}), []
        tab.on("request", lambda request: fetched.append(request.url))
        tab.goto(page.as_uri())
        assert fetched == [page.as_uri()]
        assert MARKUP in tab.inner_text("section")
        assert tab.evaluate(SIDEWAYS) == []


def test_a_conversation_that_crashed_ends_at_its_turn():
    trial = Trial(scenario_id="a", trial=0, prompts=("1", "2", "3"), responses=("one",), response="one", error="Boom")
    assert [(turn.prompt, turn.response) for turn in turns_of(trial)] == [("1", "one"), ("2", None)]


def test_a_difference_far_into_a_value_is_shown():
    old, new = (ToolCall(name="a", arguments={"text": "word " * 900 + end}, result="x" * 5000 + end) for end in "YZ")
    [step] = aligned([old], [new])
    for words in (step.marked_arguments(1)["text"], step.marked_result(1)):
        assert any(differs and "Z" in text for text, differs in words)
