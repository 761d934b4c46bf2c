"""A page says what the command says, and a write concerns what was on the page."""

import json
import subprocess
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from click.testing import CliRunner

from regate.analyzer.gate.explanation import explain
from regate.analyzer.policy.quarantine import quarantine
from regate.analyzer.policy.versions import pin, save_policy, stored_policy
from regate.analyzer.reports.html.markup import headline_parts
from regate.analyzer.reviews.recording import review_verdict
from regate.analyzer.rules.policy import Policy
from regate.collector.commands import main as collector
from regate.warehouse.records import Code, RunInfo, Scale, Score, Series, Trial
from regate.warehouse.runs.tables import trials_table
from regate.warehouse.upkeep.deletion import delete, plan_deletion
from tests.analyzer.gate.driving import analyzer
from tests.analyzer.health.test_model import store_history
from tests.benchmarks.calibration_teams import Team, usual_agent
from tests.benchmarks.calibration_teams import store as store_simulated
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


def fall(before, after, at, runs=30):
    return [before] * at + [after] * (runs - at)


def fine(count, runs=30):
    return {f"fine{n}": [3] * runs for n in range(count)}


SLIDE = {f"s{n}": [[min(1.2 - run / 100, 0.95) + n / 500] * 3 for run in range(50)] for n in range(10)}


@pytest.mark.parametrize(
    ("suite", "records", "answer"),
    [
        ("tag", {f"pay{n}": fall(3, [1, 0], 20) for n in range(3)} | fine(297), "down 50 points in the tag payments"),
        ("third", {"a": fall(3, 1, 20)} | fine(99), "a got worse."),
        ("graded", {"a": fall(3, [0.55] * 3, 20)} | fine(59), "Scenarios to look at a▼ Got worse"),
        ("early", {f"s{n}": fall(3, [1, 1, 1, 0, 0], 25, 90) for n in range(8)}, "down 40 points since"),
        ("old", {"a": fall(3, 0, 12, 55)} | fine(59, 55), "a is broken."),
        ("slide", SLIDE, "Main is down"),
        ("harder", fine(20) | {f"hard{n}": fall(None, 1, 20) for n in range(4)}, "Main is healthy"),
    ],
    ids=lambda value: value if isinstance(value, str) and " " not in value else "",
)
def test_health_says_what_drift_says_and_links_its_runs(visit, warehouse, suite, records, answer):
    store_history(warehouse, records, suite, {f"pay{n}": ("payments",) for n in range(3)})
    drift = json.loads(analyzer("drift", "--suite", suite, "--json", "--warehouse", warehouse.location).stdout)
    page = visit(f"?suite={suite}")
    assert answer in page.text
    assert bool(drift["declines"]) == ("Nowhere" not in page.text) == (suite != "harder")
    for first in drift["declines"][:1]:
        good, bad = first["last_good"], first["first_bad"]
        assert good["commit"][:7] in page.text
        assert f"run={bad['run_id']}&amp;baseline={good['run_id']}" in page.markup
    if "a" in records:
        story = visit(f"scenario?suite={suite}&scenario=a").text
        assert f"between {good['commit'][:7]} and {bad['commit'][:7]}" in story
        assert "needs a fix" in story


def test_a_break_is_not_dated_by_a_slighter_fall_on_another_evaluator(visit, warehouse):
    for number in range(30):
        scores = Score(evaluator="x", score=float(number < 10)), Score(evaluator="y", score=1 - 0.3 * (number >= 20))
        keep(warehouse, "twofold", number, [Trial(scenario_id="a", trial=n, scores=scores) for n in range(3)])
    assert "between twofold-9 and twofold-10" in visit("scenario?suite=twofold&scenario=a").text


def test_a_partial_import_takes_away_no_page_and_no_quarantine(visit, warehouse):
    for number, size in enumerate([20] * 6 + [5]):
        Path("run.csv").write_text("scenario_id,score\n" + "".join(f"s{n},1\n" * 3 for n in range(size)))
        names = ["--suite", "partial", "--run-id", f"partial{number}", "--warehouse", warehouse.location]
        assert CliRunner().invoke(collector, ["import", "run.csv", "--branch", "main", *names]).exit_code == 0
    quarantine(warehouse, "partial", "s19", datetime.now(UTC).date() + timedelta(days=3), "kit", "Wavers.")
    assert "All 20 scenarios steady Run partial6 is no baseline" in visit("scenarios?suite=partial").text
    page = visit("scenario?suite=partial&scenario=s19")
    assert "18 of 18 trials passed" in page.text
    assert page.buttons == ["Lift the quarantine"]


def test_thresholds_proposes_what_calibrate_does_from_reviews_that_lie_far_back(visit, warehouse):
    rng = np.random.default_rng(3)
    team = Team(rng, usual_agent(rng, 20), churn=0.15, trials=8, main_runs=8)
    team.store_main(warehouse)
    stops = 0
    while stops < 15:
        verdict, report = team.open_pull_request(warehouse, team.harmless())
        if report.outcome != "pass":
            review_verdict(warehouse, verdict, "false_alarm", "simulated reviewer", "Simulated.")
            stops += 1
    for number in range(team.runs + 1, team.runs + 102):
        store_simulated(warehouse, number, team.main[0].slice(0, 3), "candidate")
    command = analyzer("calibrate", "--suite", "simulated", "--json", "--warehouse", warehouse.location)
    while "Working out" in (page := visit("thresholds?suite=simulated")).text:
        time.sleep(0.3)
    churn = json.loads(command.stdout)["policy"]["churn"]
    assert churn > 0
    assert any(f"churn={churn:g}" in link for link in page.links("thresholds"))


def test_every_trial_can_be_opened_and_a_changed_prompt_shows_on_both_sides(visit, warehouse):
    histories.steady_main(warehouse, "many", runs=2)
    reworded = [trial("price", n, n > 0).model_copy(update={"prompt": "About cost?"}) for n in range(70)]
    page = visit(f"run?suite=many&run={keep(warehouse, 'many', 9, reworded, branch='x')}&scenario=price")
    assert 'aria-label="Candidate: trial 70"' in page.markup
    assert "About price? ≠ prompt About cost?" in page.text


def test_a_new_evaluators_figure_is_downloaded_and_a_search_ends_with_the_choice_of_a_run(visit, warehouse):
    histories.steady_main(warehouse, "newer", runs=2)
    extra = Score(evaluator="brevity", score=0.5)
    trials = [each.model_copy(update={"scores": (*each.scores, extra)}) for each in whole_suite()]
    page = visit(f"run?suite=newer&run={keep(warehouse, 'newer', 9, trials, branch='x')}&tab=evaluators")
    assert {row["evaluator"]: row["candidate"] for row in page.download("evaluators")}["brevity"] == "0.5"
    assert visit("runs?suite=newer&q=newer-1").links(r"runs\?[^\"]*candidate=") == [
        "./runs?suite=newer&amp;candidate=newer-1"
    ]


def test_an_outage_neither_revives_an_acceptance_nor_cancels_one(visit, warehouse):
    first = histories.grey(warehouse, "revived")
    second = gate(warehouse, first.run_id)
    page = visit(first.link("")).press("Accept", {"Reason": "Noise."}).press("Outage", {"Reason": "Slow."})
    assert gate(warehouse, first.run_id).outcome == "pass"
    assert "analyzer gate --run revived-50 passes" in page.text
    visit(second.link("")).press("Reject", {"Reason": "Real."}).press("Outage", {"Reason": "Slow."})
    assert gate(warehouse, first.run_id).outcome == "review"
