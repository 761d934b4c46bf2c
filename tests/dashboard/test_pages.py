"""What each page says, read from a running dashboard without a browser."""

import json
import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest
from click.testing import CliRunner

from regate.analyzer.commands import main as analyzer
from regate.analyzer.demo import gate_played_back
from regate.analyzer.gate.judging import store_report
from regate.analyzer.history.changes import LevelChange
from regate.analyzer.policy.quarantine import quarantine
from regate.analyzer.policy.versions import save_policy, stored_policy
from regate.analyzer.rules.policy import Policy
from regate.warehouse.records import Code, RunInfo, Score, Series, Shard, Trial
from regate.warehouse.runs.tables import new_id, trials_table
from regate.warehouse.store import Warehouse
from tests.analyzer.health.test_model import store_history
from tests.dashboard import histories
from tests.dashboard.histories import gate, store
from tests.dashboard.serving import dashboard, session
from tests.s3_server import s3  # noqa: F401

PAGES = [
    "",
    "verdicts",
    "verdict",
    "runs",
    "scenarios",
    "compare",
    "failures",
    "judges",
    "judges?tab=queue",
    "thresholds",
]


def every_page(visit, suite):
    return {page: visit(f"{page}{'&' if '?' in page else '?'}suite={suite}").text for page in PAGES}


def test_a_comments_link_opens_that_verdict_and_scenario(visit, warehouse):
    report = histories.stopped(warehouse, "linked")
    gate(warehouse, store(warehouse, "linked", 60, "later"))
    text = visit(report.link("", "price")).text
    assert report.headline[:30] in text
    assert f"{report.verdict_id}, policy defaults" in visit(report.link("") + "&tab=details").text
    assert "On correct: 100% of 30 trials before, 0% of 3 trials now." in text
    assert "About price?" in text


def test_like_failures_of_several_scenarios_are_one_reason(visit, warehouse):
    report = histories.stopped(warehouse, "grouped")
    text = visit(report.link("") + "&tab=causes").text
    assert f"The fee is wrong. correct 6 {', '.join(report.regressed)}" in text


def test_a_verdict_on_a_removed_scenario_opens_on_it(visit, warehouse):
    histories.steady_main(warehouse, "removal", runs=3)
    report = gate(warehouse, store(warehouse, "removal", 50, "fewer", scenarios=("greet", "price", "stock")))
    text = visit(report.link("")).text
    assert "Changed in the suite refund missing Not blamed greet" in text
    assert "About refund?" in text


def test_scenarios_that_the_headline_does_not_count_are_set_apart(visit, warehouse):
    report = histories.stopped(warehouse, "suspects")
    [finding], (first, second) = report.findings, report.regressed
    assert "Suspected too" not in visit(report.link("")).text
    narrower = {"verdict_id": new_id(), "findings": [replace(finding, subjects=(f"regression:{first}",))]}
    store_report(warehouse, report := report.model_copy(update=narrower))
    assert f"Suspected too {second}" in visit(report.link("")).text


def test_a_new_scenario_shows_its_score_and_no_link_to_a_story_that_it_lacks(visit, warehouse):
    histories.steady_main(warehouse, "added", runs=3)
    report = gate(
        warehouse, store(warehouse, "added", 50, "more", {"wrap": 3}, scenarios=(*histories.SCENARIOS, "wrap"))
    )
    assert "New: wrap 0% of 3 trials." in visit(report.link("")).text
    assert visit(report.link("", "price")).links(r"scenario\?")
    assert not visit(report.link("", "wrap")).links(r"scenario\?")


def test_a_trade_off_shows_what_was_lost_and_gained(visit, warehouse):
    for number in range(10):
        store(warehouse, "traded", number, failures={"stock": 3})
    trials = [histories.trial(name, n, name != "price") for name in histories.SCENARIOS for n in range(8)]
    text = visit(gate(warehouse, store(warehouse, "traded", 50, "bullets", trials=trials)).link("")).text
    assert re.search(r"▼ 1 lost ▲ 1 clearly gained price ?\N{MINUS SIGN}100 .*stock ?\+100", text)
    assert "Clearly gained stock" in text


def test_a_candidate_is_listed_with_its_verdict(visit, warehouse):
    histories.stopped(warehouse, "listed")
    store(warehouse, "listed", 60, "later")
    text = visit("runs?suite=listed&role=candidate").text
    assert "listed-60 not gated later" in text
    assert "listed-50 ✕ Fail new-fees" in text


def test_a_healthy_main_still_names_what_fails_now_and_then(visit, warehouse):
    for number in range(10):
        store(warehouse, "calm", number, failures={"stock": number == 4})
    listed = visit("?suite=calm").text.partition("Scenarios that fail now and then")[2]
    assert "stock" in listed
    assert "97% pass" in listed
    assert "price" not in listed


def test_a_draft_is_not_credited_with_what_an_earlier_version_flipped(visit, warehouse):
    histories.steady_main(warehouse, "credit", runs=3)
    gate(warehouse, store(warehouse, "credit", 50, "same"))
    save_policy(warehouse, "credit", Policy(floors={"tone": 1}), "test", "Only full marks.")
    assert [row["run"] for row in visit("thresholds?suite=credit").download("flips")] == ["credit-50"]
    assert "This draft flips 0 of 4" in visit("thresholds?suite=credit&churn=0.01").text
    undone = visit("thresholds?suite=credit&floors.tone=0")
    assert "This draft flips 4 of 4" in undone.text
    assert "0 instead of 4" in undone.text
    assert {row["before"] for row in undone.download("flips")} == {"fail"}
    assert undone.elements("selectbox")[0].options[0] == "Evaluator: tone"  # whose slider has just moved


def test_a_step_on_main_is_told_with_its_runs(visit, warehouse):
    for number in range(16):
        store(warehouse, "step", number, failures={"price": 3 * (number >= 10), "stock": number % 3})
    health = visit("?suite=step")
    before, after = map(int, re.search(r"▼ (\d+)% → (\d+)%", health.text).groups())
    assert f"Main is down {before - after} points on correct since" in health.text
    assert 22 <= before - after <= 28
    assert "Last good step-9, first bad step-10" in health.text
    assert "price is broken." in health.text
    assert "usually" not in health.text  # of the new level, it would say that all is as ever
    assert "1 broken, 1 flaky, of 4 scenarios" in visit("scenarios?suite=step").text
    assert visit("scenarios?suite=step&state=flaky").links(r"scenario\?") == [
        "./scenario?suite=step&amp;scenario=stock"
    ]
    story = visit("scenario?suite=step&scenario=price")
    assert "0 of 18 trials passed in main's last 6 runs. Before the change, 100% did." in story.text
    [both_runs] = [link for link in story.links("run") if "baseline" in link]
    assert "against step-9" in visit(both_runs).text


def store_random_history(warehouse, seed):
    """Graded or not, with drops in the suite, a tag or some scenarios, and with scenarios that were added later."""
    rng, suite = np.random.default_rng(seed), f"random{seed}-"
    runs, names = int(rng.integers(8, 90)), [f"s{number}" for number in range(rng.integers(2, 12))]
    rates = np.tile(rng.choice([1, 0.95, 0.6], len(names)), (runs, 1))
    tagged = rng.random(len(names)) < 0.4
    for _ in range(seed % 4):
        start, end = sorted(rng.integers(1, 2 * runs, 2) // [2, 1])
        chosen = [rng.random(len(names)) < 0.3, np.ones_like(tagged), tagged][rng.integers(3)]
        rates[start:end, chosen] *= rng.choice([0, 0.5, 0.8])
    graded = np.clip(rng.normal(rates[..., None], 0.1, (*rates.shape, 3)), 0, 1)
    cells = (graded if seed % 3 == 0 else rng.binomial(3, rates)).swapaxes(0, 1).tolist()
    added = int(rng.integers(runs)) if seed % 2 else 0
    cells[-1][:added] = [None] * added
    tags = {name: ("orders",) for name, has in zip(names, tagged, strict=True) if has}
    store_history(warehouse, dict(zip(names, cells, strict=True)), suite, tags)
    return suite, names


@pytest.mark.parametrize("seed", range(16))
def test_the_pages_name_the_drops_and_commits_that_drift_does(visit, warehouse, seed):
    suite, names = store_random_history(warehouse, seed)
    drift = CliRunner().invoke(analyzer, ["drift", "--suite", suite, "--json", "--warehouse", warehouse.location])
    lasting = [decline for decline in json.loads(drift.stdout)["declines"] if decline["current"]]
    health = visit(f"?suite={suite}").text
    assert bool(re.search(r"Main is down|(broke|got worse) on main", health)) == bool(lasting) == drift.exit_code
    shown = re.findall(r"▼ \d+% → \d+%((?:(?![▼▲]).)*)", health.partition("Where main changed")[2], re.DOTALL)
    commits = [re.search(r"(?:Last good|Slid from) (\d{7})", each)[1] for each in shown if "recovered" not in each]
    assert set(commits) <= {decline["last_good"]["commit"][:7] for decline in lasting}
    heads = [decline for decline in lasting if decline["last_good"]["commit"][:7] in commits]
    for decline in lasting:  # drops that may have begun at one commit share a line
        assert any(LevelChange(**decline).overlaps(LevelChange(**head)) for head in heads)
    by_age = sorted(lasting, key=lambda decline: decline["first_bad"]["commit"])  # a page tells the latest
    fallen = {decline["scenario_id"]: decline["first_bad"]["commit"][:7] for decline in by_age}
    for name in names[:4]:
        story = visit(f"scenario?suite={suite}&scenario={name}").text
        assert bool(re.search("✕ Broken|▼ Got worse", story)) == (name in fallen)
        assert name not in fallen or f"and {fallen[name]}" in story


def test_a_sharded_run_is_compared_whole(visit, warehouse):
    for number, (commit, index, name) in enumerate([("aa", 1, "x"), ("aa", 2, "y"), ("bb", 1, "x"), ("bb", 2, "y")]):
        where = {"code": Code(branch="main", commit=commit * 20), "shard": Shard(index=index, count=2)}
        time = histories.START + timedelta(hours=number)
        info = RunInfo(run_id=f"part-{number}", series=Series(suite="parts"), role="baseline", started_at=time, **where)
        warehouse.store_run(info, trials_table([histories.trial(name, 0, passes=True)], info))
    text = visit("run?suite=parts&run=part-3&baseline=part-1").text
    assert "✓ Pass" in text
    assert "2 trials of 2 scenarios" in text


def test_one_run_of_main_is_too_few_to_say_where_it_changed(visit, warehouse):
    store(warehouse, "young", 0)
    assert "Where main changed Too few runs to tell." in visit("?suite=young").text


def test_a_verdict_shows_only_the_trials_of_main_that_it_counted(visit, warehouse):
    for number in range(12):
        store(warehouse, "mended", number, failures={"price": 3} if number < 9 else None)
    gate(warehouse, store(warehouse, "mended", 50, "change", {"price": 3}))
    text = visit("verdict?suite=mended&scenario=price").text
    assert "100% of 9 trials before" in text
    assert "9 of 9 recent trials fine" in text


def test_the_remainder_of_a_verdicts_reasons_comes_last_however_large(visit, warehouse):
    histories.steady_main(warehouse, "wordy")
    trials = [histories.trial(name, n, passes=True) for name in ("greet", "refund", "stock") for n in range(3)]
    for number, word in enumerate("abcdefg"):
        score = Score(evaluator="correct", score=0, reason=f"It says {word}.")
        trials.append(Trial(scenario_id="price", trial=number, scores=(score,)))
    gate(warehouse, store(warehouse, "wordy", 50, "change", trials=trials))
    rows = visit("verdict?suite=wordy&tab=causes").download("reasons")
    assert [row["trials"] for row in rows] == ["1", "1", "1", "4"]
    assert rows[-1]["reason"].startswith("Rarer reasons")


def test_a_run_that_lost_scores_says_so_beside_its_mean(visit, warehouse):
    lost = Trial(scenario_id="stock", trial=0, scores=(Score(evaluator="correct", status="unscored"),))
    store(warehouse, "patchy", 0, trials=[histories.trial("price", 0, passes=True), lost])
    assert "2 of 3 scored" in visit("compare?suite=patchy").text


def test_an_outage_on_main_is_a_gap_and_no_fall(visit, warehouse):
    histories.steady_main(warehouse, "outage", runs=8)
    lost = [Trial(scenario_id=name, trial=0, scores=(Score(evaluator="correct", status="unscored"),)) for name in "ab"]
    store(warehouse, "outage", 8, trials=[histories.trial("price", 0, passes=False), *lost])
    text = visit("?suite=outage").text
    assert "Main's newest run is left out" in text
    assert "only 50% of its trials were scored" in text
    assert "Nowhere" in text


def test_a_veto_on_main_is_never_called_healthy(visit, warehouse):
    vetoed = Trial(scenario_id="refund", trial=0, scores=(Score(evaluator="correct", score=0, veto=True),))
    for number in range(4):
        store(warehouse, "unsafe", number, trials=[vetoed])
    assert "Main trips a veto" in visit("?suite=unsafe").text


def test_a_flaky_scenario_is_quarantined_and_released(visit, warehouse):
    for number in range(9):
        store(warehouse, "flaky", number, failures={"stock": number % 3})
    page = visit("scenario?suite=flaky&scenario=stock")
    assert "A reason is needed" in page.press("Quarantine until then").text
    assert "In quarantine until" in page.press("Quarantine until then", {"Reason": "It wavers."}).text
    assert [entry.reason for entry in stored_policy(warehouse, "flaky")[0].quarantines] == ["It wavers."]
    page.press("Lift the quarantine")
    assert stored_policy(warehouse, "flaky")[0].quarantines == ()


def test_a_veto_offers_no_way_to_accept_it(visit, warehouse):
    histories.steady_main(warehouse, "veto", runs=2)
    vetoed = Trial(scenario_id="refund", trial=0, scores=(Score(evaluator="correct", score=0, veto=True),))
    page = visit(gate(warehouse, store(warehouse, "veto", 50, "risky", trials=[vetoed])).link(""))
    assert page.buttons == ["Reject", "Outage"]
    assert "no review can accept" in page.text


def test_a_rejection_takes_a_verdict_off_the_waiting_list(visit, warehouse):
    report = histories.grey(warehouse, "rejected")
    assert "1 change awaits a decision" in visit("verdicts?suite=rejected").text
    visit(report.link("")).press("Reject", {"Reason": "The fee is wrong."})
    assert "Nothing awaits review" in visit("verdicts?suite=rejected").text
    assert gate(warehouse, report.run_id).outcome == "review"


def test_a_draft_is_not_saved_over_a_version_that_its_author_has_not_seen(server, warehouse):
    histories.steady_main(warehouse, "race", runs=2)
    with session(server) as first, session(server) as second:
        first.open("thresholds?suite=race&churn=0.1")
        second.open("thresholds?suite=race&grey_zone=0.5").press("Save as version 1", {"Note": "Narrower."})
        assert "has meanwhile become version 1" in first.press("Save as version 1", {"Note": "Looser."}).text
    assert [record.note for record in warehouse.policies("race")] == ["Narrower."]


def test_lists_are_paged_and_the_oldest_run_is_within_reach(visit, warehouse):
    histories.steady_main(warehouse, "long", runs=45)
    first = visit("runs?suite=long")
    assert len(first.links(r"run\?")) == 20
    assert "long-44" in first.text
    assert "long-0 " in visit("runs?suite=long&page=999").text
    assert len(visit("runs?suite=long&q=LONG-4").links(r"run\?")) == 6
    assert "5 runs on main" in visit("scenarios?suite=long&back=40").text


def test_bare_scores_fill_every_page(visit, warehouse):
    for number, branch in enumerate(["main", "change"]):
        role, code = "baseline" if branch == "main" else "candidate", Code(branch=branch)
        info = RunInfo(
            run_id=f"bare-{number}", series=Series(suite="bare"), role=role, code=code, started_at=histories.START
        )
        scores = {
            "scenario_id": ["a", "b"],
            "trial": [0, 0],
            "evaluator": ["score"] * 2,
            "score": [1.0, None if number else 0.0],
        }
        warehouse.store_run(info, pa.table(scores))
    gate(warehouse, "bare-1")
    texts = every_page(visit, "bare")
    assert "Too early to tell" in texts[""]
    assert "These runs hold scores only" in texts["verdict"]
    assert "did not record tool calls" in visit("scenario?suite=bare&scenario=a").text


def test_candidates_without_any_baseline_fill_every_page(visit, warehouse):
    gate(warehouse, store(warehouse, "alone", 0, "first"))
    texts = every_page(visit, "alone")
    assert "Main has no runs yet" in texts[""]
    assert "has no trial of it" in texts["verdict"]


def test_a_verdict_outlives_its_runs(visit, warehouse, home):
    report = histories.stopped(warehouse, "deleted")
    (home / ".regate" / warehouse.find_run(report.run_id).key).unlink()
    text = visit(report.link("")).text
    assert report.headline[:30] in text
    assert "trials cannot be shown" in text


def test_a_damaged_file_is_named(visit, warehouse, home):
    histories.steady_main(warehouse, "damaged", runs=3)
    (home / ".regate" / warehouse.find_run("damaged-1").key).write_bytes(b"not Parquet")
    assert "damaged-1" in visit("?suite=damaged").text.partition("cannot be read")[2]


@pytest.mark.parametrize(
    ("link", "said"),
    [
        ("?suite=nowhere", "has no run of the suite nowhere"),
        ("verdict?suite=wrong&verdict=x", "has no verdict x"),
        ("run?suite=wrong&run=x", "There is no run x"),
        ("run?suite=wrong", "names no run"),
        ("run?suite=wrong&run=wrong-1&scenario=x", "has no scenario x"),
        ("scenario?suite=wrong&scenario=prise", "Did you mean 'price'?"),
        ("thresholds?suite=wrong&churn=much", "churn"),
        ("thresholds?suite=wrong&floors.tone=nan", "floors"),
        ("judges?suite=wrong&tab=queue&run=wrong-1&scenario=x", "has no scenario"),
        ("runs?suite=wrong&page=-1&role=x&path=x&self=x", "wrong-1"),
        ("?suite=wrong&last=x&tag=x&evaluator=x&by=x", "Is main healthy?"),
    ],
)
def test_a_wrong_address_gets_a_sentence(visit, warehouse, link, said):
    histories.steady_main(warehouse, "wrong", runs=2)
    assert said in visit(link).text


def test_a_bucket_goes_from_empty_to_reviewed(s3, tmp_path):  # noqa: F811
    with dashboard(tmp_path, "--warehouse", s3.location) as url, session(url) as page:
        assert f"export REGATE_WAREHOUSE={s3.location}" in page.open("").text
        assert "collector import old.csv --branch main" in page.text
        warehouse = Warehouse(s3.location)
        report = histories.grey(warehouse, "shop")
        assert "Main is healthy" in every_page(page.open, "shop")[""]

        with s3.refusing(lambda request: request.method == "PUT"):
            assert "denied" in page.open(report.link("")).press("Accept", {"Reason": "Noise."}).text.lower()
        assert "Accepted as a false alarm" in page.press("Accept", {"Reason": "Noise."}).text
        assert gate(warehouse, report.run_id).outcome == "pass"


def test_a_verdict_says_what_the_change_touches(visit, warehouse):
    [report] = gate_played_back(warehouse, ["dearer_to_japan"])
    difference = "shipping_fee returned 21.95, where main got 12.95."
    text = visit(report.link("")).text
    assert "1 of 12 scenarios touched. Only those had live trials" in text
    assert f"First difference from main: {difference}" in text
    assert f"{difference} shipping-several-books" in visit(report.link("") + "&tab=touched").text
    assert "price is untouched" in visit(report.link("", "price")).text


def test_a_partial_score_says_which_pass_mark_it_is_held_to(visit, warehouse):
    scores = (
        Score(evaluator="tools", score=0.67, reason="F1 is below threshold 1."),
        Score(evaluator="tone", score=0.67, judge="simulated", reason="Good enough."),
    )
    store(warehouse, "partly", 0, trials=[Trial(scenario_id="price", trial=0, scores=scores)])
    text = visit("run?suite=partly&run=partly-0").text
    assert "67% F1 is below threshold 1. Meets regate's pass mark of 50%." in text
    assert "✕ 67% Good enough. Under regate's pass mark of 75%." in text


def test_a_quarantined_scenario_is_not_called_new(visit, warehouse):
    histories.steady_main(warehouse, "resting", runs=3)
    quarantine(warehouse, "resting", "price", (datetime.now(UTC) + timedelta(7)).date(), "kit", "It is flaky.")
    run_id = store(warehouse, "resting", 50, "more", scenarios=(*histories.SCENARIOS, "wrap"))
    text = visit(gate(warehouse, run_id).link("", "price")).text
    assert "price tone not compared: 75%" in text
    assert "wrap tone new → 75%" in text
