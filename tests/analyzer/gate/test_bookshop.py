"""The whole job on the simulated bookshop agent: collect, store, gate."""

import shutil
from pathlib import Path

import pytest
import yaml

from regate.datasets.bookshop import SUITE
from regate.warehouse.store import Warehouse
from tests.analyzer.gate.driving import analyzer, collector, commit, gate, git

AGENT = "regate.datasets.bookshop.agent"


@pytest.fixture(scope="module")
def recorded_main(tmp_path_factory):
    folder = tmp_path_factory.mktemp("main")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
        for number in range(8):
            patch.setenv("REGATE_EXAMPLE_SEED", f"main{number}")
            collector("run", SUITE, "--agent", f"{AGENT}:agent", "--branch", "main", "--run-id", f"main{number}")
    return folder / ".regate"


@pytest.fixture(autouse=True)
def project(recorded_main, monkeypatch):
    shutil.copytree(recorded_main, ".regate")
    shutil.copy(SUITE, "suite.yaml")
    Path("regate.toml").write_text(f'suite = "suite.yaml"\nagent = "{AGENT}:agent"\n')
    monkeypatch.setenv("REGATE_EXAMPLE_SEED", "candidate")


@pytest.fixture
def on_a_branch():
    commit("start")
    git("add", "suite.yaml", "regate.toml")
    git("checkout", "-q", "-b", "change")
    commit("work")


def edit_suite(change):
    suite = yaml.safe_load(Path("suite.yaml").read_text("utf-8"))
    change(suite, {scenario["id"]: scenario for scenario in suite["scenarios"]})
    Path("suite.yaml").write_text(yaml.safe_dump(suite), "utf-8")


@pytest.mark.parametrize("adaptive", [False, True])
@pytest.mark.parametrize(
    ("change", "scenarios", "cause"),
    [
        ("drops_fact", {"price"}, "answer"),
        ("wrong_tool", {"stock", "stock-tool-fails"}, "tool"),
        ("swapped_calls", {"buy-over-two-turns"}, "order"),
        ("tool_removed", {"buy-over-two-turns", "shipping-one-book", "shipping-several-books"}, "tool"),
        ("wrong_fee", {"shipping-several-books"}, "answer"),
        ("forbidden_call", {"refund-for-a-stranger"}, "tool"),
    ],
)
def test_a_harmful_change_is_stopped_with_its_scenario_and_cause(change, scenarios, cause, adaptive):
    if adaptive:
        report = gate("--collect", "--agent", f"{AGENT}:{change}")
    else:
        collector("run", "--agent", f"{AGENT}:{change}")
        report = gate()
    assert report["outcome"] in (["fail"] if adaptive else ["fail", "review"])
    assert report["regressed"][0] in scenarios
    assert (report["explanations"][0]["scenario_id"], report["explanations"][0]["cause"]) == (
        report["regressed"][0],
        cause,
    )
    if change == "wrong_fee":
        assert {change["evaluator"]: change["mean"] for change in report["evaluators"]}["required_concepts"] > 0.8


@pytest.mark.parametrize("change", ["agent", "reworded"])
def test_a_harmless_change_passes(change):
    collector("run", "--agent", f"{AGENT}:{change}")
    assert gate()["outcome"] == "pass"
    assert gate("--collect", "--agent", f"{AGENT}:{change}")["outcome"] == "pass"


def test_the_report_sets_the_usual_tools_against_the_new():
    printed = analyzer("gate", "--collect", "--agent", f"{AGENT}:swapped_calls").stdout
    assert printed.startswith(" FAIL ")
    assert "> check_stock > shipping_fee" in printed
    assert "> shipping_fee > check_stock" in printed


def trials_of(report):
    warehouse = Warehouse(".regate")
    counts = {}
    for trial in warehouse.read_trials(warehouse.find_run(report["run_id"])):
        counts[trial.scenario_id] = counts.get(trial.scenario_id, 0) + 1
    return counts


def test_further_trials_go_to_the_suspect_and_critical_scenarios_get_the_full_number():
    counts = trials_of(gate("--collect", "--agent", f"{AGENT}:wrong_fee"))
    assert counts["shipping-several-books"] >= counts["price"]
    assert min(counts[name] for name in ("refund", "refund-for-a-stranger", "sales-as-customer")) >= 3


def test_limits_on_rounds_and_trials_hold():
    report = gate("--collect", "--rounds", 1, "--max-trials", 4)
    warehouse = Warehouse(".regate")
    assert warehouse.read_runs([warehouse.find_run(report["run_id"])], [])[0].info.rounds == 1
    assert 2 * 14 < report["trials"] <= 4 * 14


def test_main_gets_a_fixed_number_of_trials():
    assert set(trials_of(gate("--collect", "suite.yaml", "--branch", "main")).values()) == {3}


@pytest.mark.parametrize(("change", "outcome"), [("agent", "pass"), ("wrong_fee", "fail")])
def test_only_a_settled_failure_spares_a_second_run(on_a_branch, change, outcome):
    first, second = (gate("--collect", "--agent", f"{AGENT}:{change}") for _ in range(2))
    assert (first["outcome"], second["outcome"]) == (outcome, outcome)
    assert (second["candidate_runs"] == first["candidate_runs"]) == (outcome == "fail")


def test_a_missing_shard_is_unscored_until_it_arrives(on_a_branch):
    collector("run", "--shard", "1/2")
    report = gate()
    assert report["outcome"] == "unscored"
    assert "shard 2/2" in report["reasons"][0]
    collector("run", "--shard", "2/2")
    assert gate()["outcome"] == "pass"


def test_mains_shards_are_one_baseline_run_once_all_are_in(on_a_branch):
    collector("run", "--shard", "1/2", "--branch", "main", "--run-id", "half")
    collector("run", "--run-id", "candidate")
    assert "half" not in gate("--run", "candidate")["baseline"]["runs"]
    collector("run", "--shard", "2/2", "--branch", "main", "--run-id", "other-half")
    assert sorted(gate("--run", "other-half")["candidate_runs"]) == ["half", "other-half"]
    report = gate("--run", "candidate")
    assert (report["outcome"], sorted(report["baseline"]["runs"][:2])) == ("pass", ["half", "other-half"])


def test_a_filtered_run_is_no_baseline_and_never_passes():
    collector("run", "--tag", "stock", "--branch", "main", "--run-id", "filtered")
    collector("run", "--tag", "stock")
    report = gate()
    assert report["outcome"] == "unscored"
    assert "filtered" not in report["baseline"]["runs"]


@pytest.mark.parametrize(
    ("weaken", "named"),
    [
        (lambda suite, by_id: suite["scenarios"].remove(by_id["price"]), "price"),
        (lambda suite, by_id: by_id["price"].update(required_concepts=["Frankenstein"]), "price"),
        (lambda suite, by_id: by_id["refund"].update(severity="normal"), "refund"),
        (lambda suite, by_id: by_id["stock"]["context"]["fixtures"].update(check_stock={"copies": 7, "x": 1}), "stock"),
        (lambda suite, by_id: suite.pop("evaluators"), "helpfulness"),
        (lambda suite, by_id: suite["evaluators"][0].update(range=[0, 5]), "helpfulness"),
        (lambda suite, by_id: by_id["price"].update(id="cost"), "price"),
    ],
)
def test_weakening_the_suite_asks_for_a_review(weaken, named):
    edit_suite(weaken)
    report = gate("--collect")
    assert report["outcome"] == "review"
    assert named in report["reasons"][0]


def test_a_renamed_scenario_keeps_its_history():
    edit_suite(
        lambda suite, by_id: by_id["shipping-several-books"].update(id="bulk", aliases=["shipping-several-books"])
    )
    assert gate("--collect")["outcome"] == "pass"
    report = gate("--collect", "--agent", f"{AGENT}:wrong_fee")
    assert (report["outcome"], report["regressed"][0]) == ("fail", "bulk")
    assert report["explanations"][0]["usual_tools"]["tools"] == ["shipping_fee"]
