"""`version_1/` was written by the first release. Every later one must open it, so it is never written again."""

import json
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest
from click.testing import CliRunner

from regate.analyzer.commands import main as analyzer
from regate.analyzer.gate.report import report_of
from regate.analyzer.policy.versions import stored_policy
from regate.warehouse.history import History
from regate.warehouse.records import Series
from regate.warehouse.store import Warehouse
from tests.warehouse.examples import command, ids, policy

SHOP, GERMAN = Series(suite="shop"), Series(suite="shop", variant="DE")


@pytest.fixture
def old(tmp_path):
    return Warehouse(shutil.copytree(Path(__file__).with_name("version_1"), tmp_path / "old"))


def test_every_file_is_sound_and_indexed(old):
    assert command(old, "check").stdout == "Sound: 4 runs, 1 verdict, 2 reviews and 3 policy versions.\n"


def test_its_runs_are_found_and_read(old):
    assert (old.series(), ids(old.runs(GERMAN, "baseline"))) == ([GERMAN, SHOP], ["Alt/2", "Alt/1"])
    (run,) = old.read_runs([old.find_run("fee-1")], [])
    assert old.runs_of_code(SHOP, run.info.code) == [run.ref]
    assert [(scenario.id, scenario.trials) for scenario in run.outline.scenarios] == [("ireland", 4), ("日本", 4)]

    trial = old.read_trials(run.ref, ["日本"])[0]
    assert (trial.response, trial.tool_calls[0].arguments) == ("Shipping costs 9.95.", {"country": "Japan"})
    assert {score.evaluator: score.score for score in trial.scores} == {
        "required_concepts": 0,
        "expected_trajectory": 1,
    }
    assert History(old).trend(GERMAN, last=2)["mean"].to_pylist() == [0.5, 0.5, 1, 1]
    counts = "SELECT (SELECT count(*) FROM scores) AS scores, (SELECT count(*) FROM tool_calls) AS calls"
    assert json.loads(command(old, "sql", counts, "--format", "json").stdout) == [{"scores": 51, "calls": 24}]


def test_its_verdict_and_reviews_are_read(old):
    (verdict,) = old.verdicts_of_run("fee-1")
    report = report_of(verdict)
    assert (report.outcome, list(report.regressed), report.explanations[0].cause) == ("fail", ["日本"], "answer")
    (review,) = old.reviews_of(SHOP, verdict.code, "fee-1")
    assert old.trade_offs(SHOP, datetime(2026, 1, 1, tzinfo=UTC)) == [review]
    assert [(found.scenario_id, found.right_score) for found in old.score_reviews(GERMAN)] == [("gruß", 0.75)]


def test_its_policies_are_read(old):
    newest, version = stored_policy(old, "shop")
    assert (version, newest.false_stops, list(newest.pinned_runs)) == (3, 0.04, ["main-1"])
    assert [quarantine.scenario_id for quarantine in newest.quarantines] == ["ireland"]


def test_its_approval_still_lets_the_change_pass(old):
    old.store_policy(policy(4, "shop"))  # without the pin and the quarantine, which came after the approval
    result = CliRunner().invoke(analyzer, ["gate", "--run", "fee-1", "--json", "--warehouse", old.location])
    assert (result.exit_code, "The fee was lowered on purpose" in result.stdout) == (0, True)
