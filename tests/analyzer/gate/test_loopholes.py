"""Ways in which a change could slip through, or be stopped for nothing, with a real agent in a git repository."""

import re
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from regate.analyzer.rules.policy import Policy, Quarantine
from regate.warehouse.decisions.records import PolicyRecord
from regate.warehouse.store import Warehouse
from tests.analyzer.gate.driving import analyzer, collector, gate, git, import_main, import_rows, rows_of, steady
from tests.analyzer.gate.shop import NAMES, behave, branch, interrupted, open_shop, write_suite


def subjects(report):
    return [subject for finding in report["findings"] for subject in finding["subjects"]]


@pytest.mark.parametrize(("kept", "gone"), ["ab", "ba"])
def test_an_alias_does_not_hide_a_removal(kept, gone):
    open_shop(1)
    branch()
    write_suite([name for name in NAMES if name != gone], **{kept: {"aliases": [gone]}})
    assert subjects(gate("--collect")) == [f"removed:{gone}"]


@pytest.mark.parametrize("prompt", "ab")
def test_nor_does_folding_two_scenarios_into_a_new_one(prompt):
    open_shop(1)
    branch()
    write_suite(["both", *NAMES[2:]], both={"aliases": ["a", "b"], "prompt": prompt})
    assert "removed:a" in subjects(gate("--collect"))


def test_a_run_that_was_resumed_twice_is_one_run():
    open_shop(0)
    for side in ("main", "change"):
        interrupted("c", "--run-id", f"{side}1")
        assert gate()["outcome"] == "unscored"
        interrupted("e", "--resume", f"{side}1", "--run-id", f"{side}2")
        collector("run", "--resume", f"{side}2", "--run-id", f"{side}3")
        assert gate()["outcome"] == "pass"
        branch(f"after-{side}")
    report = gate("--run", "change1")
    assert (report["candidate_runs"], report["trials"], report["baseline"]["runs"]) == (["change3"], 18, ["main3"])


def test_an_interrupted_run_on_main_is_said_to_be_left_out():
    open_shop(1)
    interrupted("c", "--run-id", "cut")
    branch()
    report = gate("--collect")
    assert report["baseline"]["runs"] == ["main0"]
    assert any("Run cut cannot be a baseline: it was interrupted" in note for note in report["notes"])


@pytest.mark.parametrize(("orders", "outcome"), [({}, "pass"), ({"a": "wrong"}, "fail")])
def test_one_collection_makes_up_for_an_outage_of_any_size(orders, outcome):
    open_shop()
    branch()
    behave(**dict.fromkeys(NAMES, "outage") | {"f": None})
    collector("run", "--trials", 20)
    assert gate()["outcome"] == "unscored"
    behave(**orders)
    assert gate("--collect")["outcome"] == outcome


def test_outages_do_not_use_up_the_trials_that_a_suspect_needs():
    open_shop()
    branch()
    behave(**dict.fromkeys(NAMES, "outage"))
    for _ in range(8):
        assert gate("--collect")["outcome"] == "unscored"
    behave(a="wrong")
    assert gate("--collect")["outcome"] == "fail"


def test_a_fixed_number_of_trials_does_not_cut_a_critical_scenario_short():
    open_shop(1, a={"severity": "critical"})
    branch()
    assert gate("--collect", "--trials", 1)["trials"] == 3 + 5


def test_each_night_of_shards_on_one_commit_is_a_run_of_its_own():
    open_shop(0)
    for night, orders in enumerate([{}, {}, {}, dict.fromkeys("ab", "wrong")]):
        behave(**orders)
        for shard in (1, 2):
            collector("run", "--shard", f"{shard}/2", "--run-id", f"night{night}-{shard}")
    report = gate()
    assert (report["outcome"], report["candidate_runs"]) == ("fail", ["night3-2", "night3-1"])
    assert gate("--run", "night1-1")["candidate_runs"] == ["night1-1", "night1-2"]


def test_an_accepted_edit_does_not_excuse_the_next_one():
    open_shop(1)
    branch()
    write_suite(a={"prompt": "a please"})
    assert gate("--collect")["outcome"] == "review"
    assert analyzer("approve", "-m", "Politer", "--author", "ada").exit_code == 0
    git("checkout", "-q", "main")
    git("merge", "-q", "change")
    branch("next")
    assert gate("--collect")["outcome"] == "pass"
    write_suite(a={"prompt": "a please", "required_concepts": ["r", "right"]})
    report = gate("--collect")
    assert (report["outcome"], subjects(report)) == ("review", ["edited:a"])


def test_crashes_are_named_even_where_main_crashes_too():
    open_shop(0)
    behave(a="crash")
    assert "The agent crashed or timed out in 3 of 18 trials." in gate("--collect")["notes"]


def test_a_resumed_collection_goes_on_with_its_plan():
    open_shop()
    branch()
    behave(c="interrupt")
    assert analyzer("gate", "--collect", "--concurrency", 1, "--run-id", "cut").exit_code == 130
    behave(f="wrong")
    report = gate("--collect", "--resume", "cut")
    assert (report["outcome"], report["next_trials"], len(report["candidate_runs"])) == ("fail", {}, 1)


def test_a_quarantine_that_has_ended_does_not_cover_an_older_run():
    now = datetime.now(UTC)
    import_rows("main", rows_of(steady(trials=9), started_at=now - timedelta(days=9)), branch="main")
    ended = Quarantine(scenario_id="s03", reason="Flaky", author="ada", until=(now - timedelta(days=2)).date())
    settings = Policy(quarantines=(ended,)).model_dump(mode="json")
    Warehouse(".regate").store_policy(
        PolicyRecord(suite="default", version=1, created_at=now, author="ada", note="", settings=settings)
    )
    import_rows("old", rows_of(steady() | {"s03": [0] * 9}, started_at=now - timedelta(days=5)))
    assert gate()["outcome"] == "fail"
    assert analyzer("reproduce").exit_code == 0


def test_trials_that_an_import_skips_are_lost():
    import_main(steady(trials=4))
    rows = rows_of(steady(trials=4))
    import_rows("gaps", [row for place, row in enumerate(rows) if place % 8 not in (1, 2)])
    assert gate("--run", "gaps")["outcome"] == "unscored"
    import_rows("ids", [row | {"trial": place} for place, row in enumerate(rows)])
    assert gate("--run", "ids")["outcome"] == "pass"
    import_rows("seeds", [row | {"trial": row["trial"] * 42} for row in rows])
    assert gate("--run", "seeds")["outcome"] == "pass"


def test_a_second_agent_does_not_take_the_history_of_the_first(monkeypatch):
    open_shop()
    git("checkout", "-q", "-b", "second")
    Path("second").mkdir()
    for name in ("regate.toml", "shop.yaml", ".orders.json"):
        shutil.copy(name, "second")
    monkeypatch.setenv("REGATE_WAREHOUSE", str(Path(".regate").resolve()))
    monkeypatch.chdir("second")
    assert "name" in collector("run", exit_code=2).stderr
    assert "variant" in analyzer("gate").stderr
    collector("run", "--variant", "second")
    git("mv", "../regate.toml", "../moved.toml")
    assert gate("--collect")["outcome"] == "pass"


def test_a_stop_that_runs_nothing_names_the_way_out():
    open_shop()
    branch()
    behave(a="wrong")
    gate("--collect")
    [command] = re.findall(r"analyzer (review .*)", analyzer("gate", "--collect").stderr)
    assert analyzer(*command.split(), "--author", "maintainer").exit_code == 0
    behave()
    assert gate("--collect")["outcome"] == "pass"


def test_an_edited_scenario_is_shown_with_its_score():
    open_shop()
    branch()
    write_suite(a={"prompt": "a, reworded"})
    behave(**{"a,": "wrong"})
    assert "a (0% on required_concepts)" in analyzer("gate", "--collect").stdout
