"""Policy versions, pins and quarantines."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

from regate.analyzer import Policy
from regate.analyzer.policy.quarantine import quarantine
from regate.analyzer.policy.versions import save_policy
from regate.warehouse.storage.errors import ConflictError
from regate.warehouse.store import Warehouse
from tests.analyzer.gate.driving import collector, gate, import_main, import_rows, import_run, rows_of, steady
from tests.analyzer.reviews.test_approvals import BROKEN, done, refused

TODAY = datetime.now(UTC).date()


def settings():
    return json.loads(done("policy", "show", "--json"))["settings"]


@pytest.fixture
def main():
    import_main(steady())


def test_export_edit_set_compare_and_roll_back(main):
    import_run("change", steady() | {"s00": [1, 1, 0]})
    done("policy", "export", "policy.yaml")
    file = Path("policy.yaml")
    file.write_text(file.read_text().replace("\nfloors: {}", "\nfloors:\n  score: 0.99"))
    assert "floors.score: none -> 0.99" in done("policy", "set", file, "-m", "Stricter")
    report = gate()
    assert (report["outcome"], report["policy_version"]) == ("fail", 1)
    done("policy", "rollback", 0)
    assert "floors.score: 0.99 -> none" in done("policy", "diff")
    assert "no difference" in done("policy", "diff", 0, 2)
    assert [record["note"] for record in json.loads(done("policy", "history", "--json"))] == [
        "Back to version 0.",
        "Stricter",
    ]
    assert gate()["policy_version"] == 2
    assert "Now:    fail" in done("reproduce", report["verdict_id"])


@pytest.mark.parametrize("name", ["policy.yaml", "policy.json"])
def test_an_exported_policy_reads_back_the_same(main, name):
    done("quarantine", "add", "s01", "-m", "größe: no")
    done("policy", "pin", "main0")
    done("policy", "export", name)
    assert "Nothing to save" in refused("policy", "set", name)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("churn: 0.1\nfalse_stop: 0.1", "policy.yaml, line 2, false_stop: Unknown key 'false_stop'. Did you mean"),
        ("false_stops: 5", "line 1, false_stops"),
        ("false_stops: 5%", "Expected a number"),
        ("grey_zone: true", "Expected a number, not true"),
        ("floors:\n  scroe: 0.5", "no evaluator 'scroe'. Did you mean 'score'?"),
        ("tag_floors: {refunds: 0.5}", "no tag 'refunds'"),
        ("pinned_runs: [nope]", "no run nope"),
        ("churn: 0.1\nchurn: 0.2", "line 2"),
        ("quarantines: [{scenario_id: s01, reason: x, author: a, until: 01/02/2030}]", "a date such as 2030-01-31"),
        ("", "A policy is settings with values"),
        ("quarantines: [{scenario_id: s01, reason: x, author: a, until: 2999-01-01}]", "at most 90 days"),
    ],
)
def test_a_faulty_file_is_refused_with_its_cause(main, text, cause):
    Path("policy.yaml").write_text(text)
    assert cause in refused("policy", "set", "policy.yaml")
    assert Warehouse(".regate").policies("default") == []


def test_a_file_leaves_the_quarantines_and_pins_that_it_does_not_mention(main):
    done("quarantine", "add", "s01", "-m", "Flaky")
    done("policy", "pin", "main0")
    Path("policy.yaml").write_text("churn: 0.1\nfloors:\npinned_runs:\n")
    done("policy", "set", "policy.yaml")
    assert (settings()["churn"], len(settings()["quarantines"]), settings()["pinned_runs"]) == (0.1, 1, [])


def test_a_setting_without_a_value_goes_back_to_its_default(main):
    done("policy", "set", "--set", "churn=0.1", "--set", "floors.score=0.5")
    done("policy", "set", "--set", "churn=", "--set", "floors.score=")
    assert settings() == Policy().model_dump(mode="json")


def test_an_unknown_version_is_an_error_and_not_the_defaults(main):
    assert "no version 3" in refused("policy", "rollback", 3)


def test_saving_over_an_unseen_version_is_refused(main):
    warehouse = Warehouse(".regate")
    save_policy(warehouse, "default", Policy(churn=0.1), "ada", "First", based_on=0)
    with pytest.raises(ConflictError):
        save_policy(warehouse, "default", Policy(churn=0.2), "bo", "Second", based_on=0)


def test_maintainers_at_once_lose_no_quarantine(main):
    names = list(steady(6))
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda name: quarantine(Warehouse(".regate"), "default", name, TODAY, "ada", "Flaky"), names))
    assert sorted(entry["scenario_id"] for entry in settings()["quarantines"]) == names


def test_a_pinned_release_shows_what_main_has_lost_since():
    import_run("release", steady(trials=10), branch="main")
    slid = {name: [1, 0] * 3 for name in steady()}
    import_main(slid, runs=8)
    import_run("change", slid)
    assert gate()["outcome"] == "pass"
    done("policy", "pin", "release")
    report = gate()
    assert (report["outcome"], "pinned release" in report["reasons"][0]) == ("review", True)
    done("reproduce")
    done("policy", "unpin", "release")
    assert gate()["outcome"] == "pass"
    assert json.loads(done("backtest", "--version", 1, "--json"))["runs"][0]["replayed"] == "review"


def test_an_outage_cannot_be_pinned(main):
    import_run("outage", steady(score=None) | steady(5), branch="main", exit_code=4)
    assert "cannot be a baseline" in refused("policy", "pin", "outage")


def test_a_scenario_in_quarantine_shows_but_stops_nothing_until_its_last_day(main):
    import_run("today", BROKEN)
    done("quarantine", "add", "s03", "--days", 2, "-m", "Flaky")
    report = gate()
    assert report["outcome"] == "pass"
    assert "s03" in report["scenario_ids"]
    assert any("quarantine" in note and "s03" in note for note in report["notes"])
    import_rows("later", rows_of(BROKEN, started_at=f"{TODAY + timedelta(days=2)}T00:00:01Z"))
    assert gate("--run", "later")["outcome"] == "fail"
    done("quarantine", "lift", "s03")
    assert gate("--run", "today")["outcome"] == "fail"


def test_a_critical_scenario_cannot_be_put_in_quarantine():
    import_rows("main", rows_of(steady(3), severity="critical"), branch="main")
    assert "no quarantine lifts a veto" in refused("quarantine", "add", "s01", "-m", "Flaky")


def test_only_a_scenario_that_comes_and_goes_is_suggested():
    rng, rows = np.random.default_rng(0), []
    for run in range(24):
        rates = {"steady": 1, "flaky": 0.55, "never": 0, "broke": run < 14, "just_broke": run < 22, "critical": 0.55}
        rates |= {"flaky_then_broke": 0.6 * (run < 20), "mended": 1 if run > 10 else 0.5}
        for name, rate in rates.items():
            trials = {name: (rng.random(3) < rate).astype(int)}
            rows += rows_of(trials, run_id=f"r{run}", severity="critical" if name == "critical" else "")
    import_history(rows)
    listed = json.loads(done("quarantine", "list", "--json"))
    assert [each["scenario_id"] for each in listed["suggestions"]] == ["flaky"]
    done("quarantine", "add", "flaky", "-m", "Flaky")
    assert json.loads(done("quarantine", "list", "--json"))["suggestions"] == []


def import_history(rows):
    Path("history.jsonl").write_text("\n".join(json.dumps(row, default=int) for row in rows))
    collector("import", "history.jsonl", "--branch", "main")
