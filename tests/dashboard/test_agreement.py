"""A page says what the command says, and a write concerns what was on the page."""

import subprocess
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest

from regate.analyzer.gate.explanation import explain
from regate.analyzer.policy.quarantine import quarantine
from regate.analyzer.policy.versions import pin, save_policy, stored_policy
from regate.analyzer.reports.html.markup import headline_parts
from regate.analyzer.reviews.recording import review_verdict
from regate.analyzer.rules.policy import Policy
from regate.warehouse.records import Code, RunInfo, Scale, Score, Series, Trial
from regate.warehouse.runs.tables import trials_table
from regate.warehouse.upkeep.deletion import delete, plan_deletion
from tests.analyzer.health.test_model import store_history
from tests.dashboard import histories
from tests.dashboard.histories import gate, trial
from tests.dashboard.serving import dashboard, session


def keep(warehouse, suite, number, trials, variant="default", scales=None, **code):
    info = RunInfo(
        run_id=f"{suite}-{number}",
        series=Series(suite=suite, variant=variant),
        role="candidate" if code else "baseline",
        started_at=histories.START + timedelta(hours=number),
        code=Code(**code or {"branch": "main"}),
        scales=scales,
    )
    return warehouse.store_run(info, trials if isinstance(trials, pa.Table) else trials_table(trials, info)).run_id


def whole_suite(failing=()):
    return [trial(name, n, name not in failing) for name in histories.SCENARIOS for n in range(3)]


def judged(judge, count):
    return [
        Trial(scenario_id="a", trial=n, scores=(Score(evaluator="tone", score=1, judge=judge),)) for n in range(count)
    ]


def test_health_links_every_lasting_drop_once(visit, warehouse):
    falls = {f"s{n}": [3] * (10 + 12 * n) + [0] * (80 - 12 * n) for n in range(6)}
    store_history(warehouse, falls | {f"fine{n}": [3] * 90 for n in range(3)}, "steps")
    links = [link for link in visit("?suite=steps").links("run") if "baseline=" in link]
    assert len(links) == len(set(links))
    for first in range(10, 71, 12):
        assert any(f"run=steps{first}&amp;baseline=steps{first - 1}" in link for link in links)


def test_two_runs_are_compared_without_the_others_of_their_commit(visit, warehouse):
    histories.steady_main(warehouse, "pair", runs=3)
    keep(warehouse, "pair", 10, whole_suite(histories.SCENARIOS), branch="x", commit="c" * 40, pull_request=152)
    keep(warehouse, "pair", 11, whole_suite(), branch="x", commit="c" * 40, pull_request=152)
    page = visit("run?suite=pair&run=pair-11&baseline=pair-2")
    assert "✓ Pass" in page.text
    assert {(row["candidate"], row["trials"]) for row in page.download("scenarios")} <= {("1.0", "3"), ("0.75", "3")}
    assert "pooled with pair-10" in visit("run?suite=pair&run=pair-11").text

    gate(warehouse, "pair-11")
    assert len(visit("runs?suite=pair&role=candidate&q=%23152+").links(r"run\?")) == 2
    assert visit("verdicts?suite=pair&q=%23152").links(r"verdict\?")
    assert not visit("verdicts?suite=pair&q=%2315").links(r"verdict\?")


def test_each_of_a_judges_reasons_has_its_own_count():
    def scored(reasons):
        scores = (Score(evaluator="judge", score=float(not reason), reason=reason) for reason in reasons)
        return [Trial(scenario_id="a", trial=n, scores=(score,)) for n, score in enumerate(scores)]

    def counts(reasons):
        return [(each.reason, each.trials) for each in explain("a", scored([None]), scored(reasons)).failures]

    assert counts("xyzxyzxyz") == [("x", 3), ("y", 3), ("z", 3)]
    assert counts("abbcdeff") == [("b", 2), ("f", 2), ("a", 1), ("3 other reasons.", 3)]


def test_a_name_does_not_cut_a_headline():
    assert headline_parts("Dr. No got worse. Rare.", ["Dr. No"]) == ("Dr. No got worse", "", "Rare.")


def test_a_tool_path_counts_a_trial_once_and_by_all_its_scores(visit, warehouse):
    rows = {"scenario_id": ["a"] * 4, "trial": [0, 0, 1, 1], "evaluator": ["x", "y"] * 2, "score": [1.0, 1, 1, 0]}
    keep(warehouse, "some-paths", 0, pa.table(rows | {"tools": [["find"], None, ["find"], None]}))
    [path] = visit("scenario?suite=some-paths&scenario=a").download("paths")
    assert (path["trials"], path["passed"]) == ("2", "1")


def test_a_tag_is_no_text_search_and_the_flakiest_comes_first(visit, warehouse):
    plans = {"refund-text": ("smoke", 1), "half": ("refund", 3), "mostly": ("refunds", 5)}
    for number in range(3):
        trials = [
            trial(name, n, n < passes).model_copy(update={"tags": (tag,)})
            for name, (tag, passes) in plans.items()
            for n in range(6)
        ]
        keep(warehouse, "retagged", number, trials)

    def names(query):
        return [row["scenario"] for row in visit(f"scenarios?suite=retagged&{query}").download("scenarios")]

    [link] = visit("scenario?suite=retagged&scenario=half").links(r"scenarios\?[^\"]*refund")
    assert names(link.partition("&amp;")[2]) == ["half"]
    assert names("q=%23smo+") == ["refund-text"]
    assert (names("")[0], names("state=flaky")[0]) == ("refund-text", "half")
    assert float(visit("scenarios?suite=retagged&q=half").download("scenarios")[0]["flakiness"]) == pytest.approx(0.6)


def test_a_draft_shows_its_flips_in_every_variant(visit, warehouse):
    for number in range(3):
        keep(warehouse, "both", number, whole_suite())
        keep(warehouse, "both", 10 + number, whole_suite(["price", "stock"]), "small")
    page = visit("thresholds?suite=both&floors.correct=0.9")
    assert "This draft flips 3 of 6" in page.text
    assert {row["variant"] for row in page.download("flips")} == {"small"}


def test_rolling_back_keeps_quarantines_and_pins_and_never_undoes_the_unseen(visit, warehouse):
    histories.steady_main(warehouse, "back", runs=2)
    save_policy(warehouse, "back", Policy(churn=0.1), "kit", "Looser.")
    page = visit("thresholds?suite=back")
    quarantine(warehouse, "back", "price", datetime.now(UTC).date() + timedelta(days=3), "kit", "Wavers.")
    pin(warehouse, "back-1", "kit")
    assert "has meanwhile become version 3" in page.press("Roll back").text
    [choice] = [box for box in page.press("Go on from version 3").elements("selectbox") if "roll" in box.label]
    [button] = [button for button in page.elements("button") if button.label == "Roll back"]
    widgets = [{"id": choice.id, "string_value": "To the defaults"}, {"id": button.id, "trigger_value": True}]
    page.open("thresholds?suite=back", widgets)
    policy = stored_policy(warehouse, "back")[0]
    assert (policy.churn, len(policy.quarantines), policy.pinned_runs) == (0, 1, ("back-1",))


@pytest.mark.parametrize(("day", "said"), [("soon", "is no date"), ("2001-01-01", "is past"), ("2999-01-01", "days")])
def test_a_quarantine_with_a_wrong_date_is_refused(visit, warehouse, day, said):
    histories.steady_main(warehouse, "dated", runs=1)
    page = visit("scenario?suite=dated&scenario=price")
    page.press("Quarantine until then", {"Reason": "Wavers.", "Last day": day})
    assert said in page.markup.partition('role="alert"')[2].partition("</div>")[0]
    assert not warehouse.policies("dated")


def test_an_acceptance_says_what_it_still_does_and_an_unseen_review_is_not_overruled(visit, warehouse):
    first = histories.grey(warehouse, "taken")
    second = gate(warehouse, first.run_id)
    page = visit(first.link("")).press("Accept", {"Reason": "Noise."})
    assert f"--run {first.run_id} passes, and a new run does not" in page.text
    review_verdict(warehouse, warehouse.find_verdict(second.verdict_id), "regression", "kit", "Real.")
    assert "kit has just marked this code as a real regression" in page.press("Accept", {"Reason": "Still."}).text
    assert "This no longer counts" in page.text
    assert gate(warehouse, first.run_id).outcome == "review"


def test_a_verdicts_trials_outlive_one_of_mains_runs(visit, warehouse):
    report = histories.stopped(warehouse, "thinned")
    delete(warehouse, plan_deletion(warehouse, ["thinned-3"]))
    text = visit(report.link("", "price")).text
    assert "Deleted since: thinned-3" in text
    assert "About price?" in text


def test_the_queue_serves_todays_judge_on_its_own_scale_and_keeps_a_finished_batch(visit, warehouse):
    scales = {"tone": Scale(low=1, high=10)}
    keep(warehouse, "marks", 0, judged("old", 5), scales=scales)
    keep(warehouse, "marks", 1, judged("new", 2), scales=scales)
    assert "No score" in visit("judges?suite=marks&tab=queue&judge=other").text
    page = visit("judges?suite=marks&tab=queue&judge=tone").press("7").press("Skip")
    [review] = warehouse.score_reviews(Series(suite="marks"))
    assert (review.run_id, review.right_score) == ("marks-1", pytest.approx(2 / 3))
    assert "You skipped 1 score." in page.text
    assert "1 of 2 reviewed" in page.text
    assert "Right" in page.press("Return to the skipped").buttons


def test_the_welcome_page_speaks_of_this_project(tmp_path):
    subprocess.run(["git", "init", "-q", "-b", "master", tmp_path], check=True)
    with dashboard(tmp_path, UV_RUN_RECURSION_DEPTH="1") as url, session(url) as page:
        assert "uv run collector run --branch master" in page.open("").text
