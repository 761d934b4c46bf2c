"""Two people at once, hasty hands, a phone, and signing in, in a real browser."""

import csv
import re
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from regate.analyzer.policy.versions import save_policy
from regate.analyzer.reviews.recording import review_score, review_verdict
from regate.analyzer.rules.policy import Policy
from regate.warehouse.records import Series
from regate.warehouse.store import Warehouse
from tests.dashboard import histories, provider, serving
from tests.dashboard.browsing import alert, double_click, drawn, go, hammer, press
from tests.dashboard.serving import dashboard, free_port, get
from tests.dashboard.test_safety import PEOPLE
from tests.s3_server import s3  # noqa: F401

pytestmark = pytest.mark.skipif(not serving.CHROMIUM, reason="the browser tests need `chromium` on PATH")


@pytest.fixture
def person(chromium):
    """Opens a browser of one's own. The provider's page asks for a stylesheet elsewhere, which it does not get."""
    with ExitStack() as contexts:

        def opened(**options):
            context = contexts.enter_context(chromium.new_context(**options))
            context.route(re.compile(r"^https?://(?!127\.0\.0\.1:)"), lambda route: route.abort())
            context.set_default_timeout(1000 * serving.PATIENCE)
            return context.new_page()

        yield opened


def test_a_colleagues_review_takes_neither_the_card_nor_the_note_and_quick_keys_count_once(person, server, warehouse):
    histories.steady_main(warehouse, "shared", runs=2)
    tab, series = go(person(), f"{server}/judges?suite=shared&tab=queue"), Series(suite="shared")
    card = tab.locator('a.item[href*="trial="][aria-current]')
    link = card.get_attribute("href")
    run, scenario, trial = re.search(r"run=(.+)&scenario=(.+)&trial=(\d)", link).groups()
    tab.get_by_label("Note").press_sequentially("Too ")
    review_score(warehouse, warehouse.find_run(run), scenario, int(trial), "tone", "kit", "Fine by me.")
    expect(tab.get_by_text("Fine by me.")).to_be_visible()
    tab.keyboard.type("easy, 1 says")
    assert card.get_attribute("href") == link

    tab.keyboard.press("Enter")
    expect(tab.get_by_label("Note")).not_to_be_focused()
    hammer(drawn(tab), "2", 10)
    expect(card).not_to_have_attribute("href", link)
    drawn(tab)
    stored = [(review.reason, review.right_score) for review in warehouse.score_reviews(series)]
    assert stored == [("Too easy, 1 says", 0.25), ("Fine by me.", 0.75)]


def test_a_reason_outlasts_a_colleagues_review_and_a_double_click_stores_it_once(person, server, warehouse):
    report = histories.grey(warehouse, "twice")
    tab = go(person(), report.link(server))
    tab.get_by_label("Reason").press_sequentially("The fee changed")
    review_verdict(warehouse, warehouse.find_verdict(report.verdict_id), "regression", "kit", "Looks real.")
    expect(tab.get_by_text("Looks real.")).to_be_visible()
    tab.keyboard.type(" on purpose.")
    double_click(tab, "Accept")
    expect(tab.get_by_text("Accepted as a false alarm")).to_be_visible()
    reasons = [review.reason for review in warehouse.verdict_reviews(report.series)]
    assert reasons == ["The fee changed on purpose.", "Looks real."]


def test_a_refresh_does_not_let_a_draft_undo_a_colleagues_policy(person, server, warehouse):
    histories.steady_main(warehouse, "undo", runs=2)
    tab = go(person(), f"{server}/thresholds?suite=undo&churn=0.1")
    tab.get_by_label("Note").fill("Looser.")
    save_policy(warehouse, "undo", Policy(churn=0.2), "kit", "Much looser.")
    expect(tab.get_by_text("kit has meanwhile saved version 1")).to_be_visible()
    press(tab, "Save as version 1")
    expect(alert(tab)).to_contain_text("has meanwhile become version 1")
    press(tab, "Go on from version 1")
    press(tab, "Save as version 2")
    expect(tab.get_by_role("heading", level=1)).to_have_text("Version 2 is in force")

    double_click(tab, "Roll back")
    expect(tab.get_by_role("heading", level=1)).to_have_text("Version 3 is in force")
    assert [record.note for record in warehouse.policies("undo")] == ["Back to version 1.", "Looser.", "Much looser."]
    expect(tab).to_have_url(f"{server}/thresholds?suite=undo")


def test_a_phone_shows_what_was_tapped_and_downloads_what_was_typed(person, server, warehouse):
    histories.steady_main(warehouse, "another", runs=1)
    report = histories.stopped(warehouse, "phone")
    tab = go(person(viewport={"width": 390, "height": 700}), report.link(server))
    tab.get_by_role("link", name=re.compile("^stock")).click()
    expect(tab.get_by_role("heading", name="stock", exact=True)).to_be_in_viewport()
    drawn(tab).get_by_label("Choose a suite").click()
    menu = tab.locator(".menu .card").bounding_box()
    assert 0 <= menu["x"] < menu["x"] + menu["width"] <= 390

    tab.get_by_label("Choose a suite").click()
    with tab.expect_download() as download:
        tab.get_by_placeholder("Find a scenario").fill("pri ")
        tab.get_by_role("button", name="CSV").click()
    rows = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert [row["scenario"] for row in rows] == ["price"]


def test_no_table_scrolls_sideways_on_a_phone(person, server, warehouse):
    names = [f"turn_on_both_the_kitchen_light_and_the_living_room_lights_please_{n}" for n in range(2)]
    for number, (branch, failures) in enumerate([("main", 0)] * 6 + [("dimmer", 3)]):
        run_id = histories.store(warehouse, "fit", number, branch, dict.fromkeys(names, failures), scenarios=names)
    verdict = histories.gate(warehouse, run_id).link(server)
    tab = go(person(viewport={"width": 390, "height": 700}), verdict)
    pages = {
        f"{verdict}&tab=evaluators": "Each evaluator",
        f"{verdict}&tab=details": "Candidate runs",
        f"{server}/compare?suite=fit&side1=fit-0&side2=fit-6": "Where they differ",
        f"{server}/failures?suite=fit&role=candidate": "Examples:",
    }
    for link, words in pages.items():
        tab.evaluate("(link) => regateOpen(link)", link)
        expect(tab.get_by_text(words)).to_be_visible()
        assert drawn(tab).evaluate(serving.SIDEWAYS) == []


@pytest.mark.skipif(not provider.OIDC, reason="this needs `uv sync --project tests/oidc`")
def test_signing_in_and_out_with_a_provider(person, tmp_path):
    warehouse, port, provider_port = Warehouse(tmp_path / ".regate"), free_port(), free_port()
    report = histories.grey(warehouse, "shop")
    provider.write_secrets(tmp_path, port, provider_port)

    def sign_in(name, answer="Authorize"):
        press(tab, "Sign in")
        tab.get_by_placeholder("sub").fill(name)
        tab.get_by_role("button", name=answer, exact=True).click()

    with dashboard(tmp_path, "--login", "--port", port, *PEOPLE, NO_PROXY="127.0.0.1") as url:
        tab = go(person(), report.link(url))
        press(tab, "Sign in")
        expect(alert(tab)).to_contain_text("provider did not answer")
        with provider.provider(provider_port):
            sign_in("lead", "Deny")
            expect(alert(tab)).to_contain_text("consent was denied")
            sign_in("lead")
            expect(tab.get_by_role("heading", level=1)).to_contain_text(report.headline[:20])
            with tab.expect_download() as download:
                drawn(tab).get_by_role("button", name="CSV").click()
            cookies = {cookie["name"]: cookie["value"] for cookie in tab.context.cookies()}

            def is_refused(**given):
                return get(download.value.url, **given).status_code == 403  # the file itself is kept for seconds only

            assert (is_refused(cookies=cookies), is_refused()) == (False, True)
            tab.get_by_label("Reason").fill("Noise.")
            press(tab, "Accept")
            expect(tab.get_by_text("Accepted as a false alarm")).to_be_visible()

            header = {"Cookie": "; ".join(f"{name}={value}" for name, value in cookies.items())}
            with serving.session(url, header, url, ["streamlit", cookies["_streamlit_xsrf"]]) as other_tab:
                assert "Reject" in other_tab.open(report.link("")).buttons
                press(tab, "Sign out")
                tab.wait_for_url(f"http://127.0.0.1:{provider_port}/**")
                assert "Sign in to see" in other_tab.press("Reject", {"Reason": "Too late."}).text
            assert is_refused(cookies=cookies)

            go(tab, url)
            sign_in("nameless")
            expect(tab.get_by_role("heading", level=1)).to_have_text("It is not known who you are")
            expect(tab.get_by_role("button", name="Sign out")).to_be_visible()
    assert [review.author for review in warehouse.verdict_reviews(report.series)] == ["lead@example.com"]


@pytest.mark.skipif(not provider.NGINX, reason="this needs `nginx`")
def test_behind_nginx_a_bucket_refuses_a_review_and_then_takes_it(person, s3, tmp_path):  # noqa: F811
    warehouse, port, inner = Warehouse(s3.location), free_port(), free_port()
    report = histories.grey(warehouse, "shop")
    options = ["--proxy", "127.0.0.1", "--url", f"http://127.0.0.1:{port}/regate", "--port", inner, *PEOPLE]
    with dashboard(tmp_path, "--warehouse", s3.location, *options) as url, provider.nginx(tmp_path, port, inner):
        assert get(f"http://127.0.0.1:{inner}/regate/_stcore/health").text == "ok"
        tab = go(person(http_credentials={"username": "lead@example.com", "password": "testing"}), report.link(url))
        tab.get_by_label("Reason").fill("Noise.")
        with s3.refusing(lambda request: request.method == "PUT"):
            press(tab, "Accept")
            expect(alert(tab)).to_contain_text(re.compile("denied", re.IGNORECASE))
        press(tab, "Accept")
        expect(tab.get_by_text("Accepted as a false alarm")).to_be_visible()
        with tab.expect_download() as download:
            drawn(tab).get_by_role("button", name="CSV").click()
        assert "price" in download.value.path().read_text("utf-8-sig")
    [accepted] = histories.gate(warehouse, report.run_id).accepted
    assert (accepted.author, accepted.reason) == ("lead@example.com", "Noise.")
