"""Reviews of verdicts, and what an approval covers."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from regate.analyzer.gate.report import report_of
from regate.analyzer.reviews.recording import allowed_labels, review_verdict
from regate.warehouse.records import Series
from regate.warehouse.store import Warehouse
from tests.analyzer.gate.driving import (
    analyzer,
    commit,
    gate,
    git,
    import_main,
    import_rows,
    import_run,
    rows_of,
    steady,
)
from tests.s3_server import s3  # noqa: F401

BROKEN = steady(trials=6) | {"s03": [0] * 6}


def done(*arguments):
    result = analyzer(*arguments)
    assert result.exit_code == 0, result.output
    return result.stdout


def refused(*arguments):
    result = analyzer(*arguments)
    assert result.exit_code == 2, result.output
    assert "Traceback" not in result.output
    return result.stderr


def gate_head(run_id, scores, branch="change"):
    import_run(run_id, scores, "--commit", git("rev-parse", "HEAD"), branch=branch)
    return gate("--run", run_id)


@pytest.fixture
def stopped():
    import_main(steady(), "--commit", commit("first"))
    git("checkout", "-q", "-b", "change")
    commit("work")
    report = gate_head("stopped", BROKEN)
    assert report["outcome"] == "fail"
    return report


def test_an_approval_makes_the_gate_pass_and_says_who_gave_it(stopped):
    done("approve", "-m", "The check is too strict", "--author", "ada")
    report = gate()
    assert (report["outcome"], report["next_trials"]) == ("pass", {})
    assert report["reasons"][0] == f"Accepted by ada as a false alarm: {stopped['reasons'][0]}"
    assert [(each["author"], each["reason"]) for each in report["accepted"]] == [("ada", "The check is too strict")]
    assert Warehouse(".regate").find_verdict(stopped["verdict_id"]).outcome == "fail"


def test_it_covers_a_second_run_of_the_same_code(stopped):
    done("approve", "stopped", "-m", "Fine")
    assert gate_head("again", BROKEN)["outcome"] == "pass"


def test_new_code_needs_a_new_approval(stopped):
    done("approve", "-m", "Fine", "--trade-off")
    commit("more work")
    assert gate_head("newer", BROKEN)["outcome"] == "fail"


def test_a_new_finding_needs_a_new_approval(stopped):
    done("approve", "-m", "Fine", "--author", "ada")
    report = gate_head("again", steady(trials=12) | {"s03": [0] * 12, "s07": [0] * 12})
    assert (report["outcome"], report["accepted"]) == ("fail", [])
    assert "The approval by ada does not cover all that was found this time." in report["notes"]


@pytest.mark.parametrize("onto", ["main", "a test merge"])
def test_it_covers_the_merge_commit_after_main_moved(stopped, onto):
    done("approve", "-m", "Fine")
    git("checkout", "-q", "main")
    commit("meanwhile")
    if onto != "main":
        git("checkout", "-q", "--detach")
    git("merge", "-q", "--no-edit", "change")
    assert gate_head("merged", BROKEN, branch="main" if onto == "main" else "queue")["accepted"]


def test_a_merge_commit_that_adds_code_of_its_own_is_new_code(stopped):
    done("approve", "-m", "Fine")
    git("checkout", "-q", "--detach", "main")
    git("merge", "-q", "--no-ff", "--no-commit", "change")
    commit("smuggled")
    assert gate_head("merged", BROKEN)["outcome"] == "fail"


def test_merging_an_approved_branch_into_another_does_not_approve_that_one(stopped):
    done("approve", "-m", "Fine")
    git("checkout", "-q", "-b", "other", "main")
    commit("other work")
    git("merge", "-q", "--no-edit", "change")
    assert gate_head("other", BROKEN)["outcome"] == "fail"


def test_a_later_review_takes_an_approval_back_and_both_are_kept(stopped):
    done("approve", "-m", "Fine")
    assert gate()["outcome"] == "pass"
    done("review", "verdict", "--as", "regression", "-m", "No, it is broken")
    assert gate()["outcome"] == "fail"
    assert [each["label"] for each in json.loads(done("review", "list", "--json"))] == ["regression", "false_alarm"]


def test_an_infrastructure_fault_accepts_nothing(stopped):
    done("review", "verdict", "--as", "infrastructure", "-m", "The sandbox was down")
    assert gate()["outcome"] == "fail"


def test_a_veto_cannot_be_accepted_nor_hidden_by_an_earlier_approval(stopped):
    done("approve", "-m", "Fine")
    rows = rows_of(steady(3), severity="") + rows_of({"s03": [0]}, severity="critical")
    import_rows("vetoed", rows, "--commit", git("rev-parse", "HEAD"))
    assert gate()["outcome"] == "fail"
    assert "veto" in refused("approve", "-m", "Please")


def test_missing_evidence_cannot_be_accepted():
    import_main(steady())
    import_run("outage", steady(score=None) | steady(5))
    assert gate()["outcome"] == "unscored"
    assert "evidence is missing" in refused("approve", "-m", "Please")


def test_without_a_commit_it_covers_only_the_run():
    import_main(steady())
    import_run("one", BROKEN)
    gate()
    done("approve", "-m", "Fine")
    assert gate()["outcome"] == "pass"
    import_run("two", BROKEN)
    assert gate()["outcome"] == "fail"


def test_a_pass_can_only_be_a_miss_or_a_fault():
    import_main(steady())
    import_run("fine", steady())
    verdict = Warehouse(".regate").find_verdict(gate()["verdict_id"])
    assert allowed_labels(report_of(verdict)) == ["infrastructure", "missed"]
    assert "nothing to accept" in refused("approve", "-m", "Fine")
    assert "missed" in done("review", "verdict", "fine", "--as", "missed", "-m", "Totals were wrong")


def test_a_floor_is_no_trade_off():
    import_main(steady())
    done("policy", "set", "--set", "floors.score=0.99")
    import_run("low", BROKEN)
    gate()
    assert "Lower the floor" in refused("approve", "--trade-off", "-m", "Worth it")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-m", " "], "A reason is needed"),
        (["-m", "x", "--author", ""], "An author"),
        (["nope", "-m", "x"], "no verdict"),
    ],
)
def test_a_mistake_gets_a_sentence(stopped, arguments, cause):
    assert cause in refused("approve", *arguments)


def test_reviewers_at_once_lose_nothing(stopped):
    verdict = Warehouse(".regate").find_verdict(stopped["verdict_id"])
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: review_verdict(Warehouse(".regate"), verdict, "regression", f"r{n}", "x"), range(16)))
    assert {review.author for review in Warehouse(".regate").verdict_reviews(Series())} == {f"r{n}" for n in range(16)}


def test_a_verdict_is_reproduced_whatever_was_stored_later(stopped):
    done("approve", "-m", "Fine")
    accepted = gate()
    done("review", "verdict", "--as", "regression", "-m", "No")
    done("policy", "set", "--set", "floors.score=0.99")
    import_main(BROKEN, prefix="later")
    Path(".git").rename("gone")
    assert "Now:    fail" in done("reproduce", stopped["verdict_id"])
    assert "Now:    pass. Accepted by" in done("reproduce", accepted["verdict_id"])


def test_a_verdict_that_its_runs_do_not_give_is_not_reproduced(stopped):
    warehouse = Warehouse(".regate")
    record = warehouse.find_verdict(stopped["verdict_id"])
    forged = record.report | {"outcome": "pass", "findings": []}
    warehouse.store_verdict(record.model_copy(update={"verdict_id": "forged", "report": forged}))
    assert analyzer("reproduce", "forged").exit_code == 1


def test_a_verdict_from_an_earlier_method_says_so_when_it_is_reproduced(stopped):
    warehouse = Warehouse(".regate")
    record = warehouse.find_verdict(stopped["verdict_id"])
    older = {name: value for name, value in record.report.items() if name != "method_version"}
    warehouse.store_verdict(record.model_copy(update={"verdict_id": "older", "report": older}))
    assert "Version 1 of the method gave it" in done("reproduce", "older")
    assert "of the method" not in done("reproduce", stopped["verdict_id"])


def test_an_approval_covers_a_further_run_of_the_same_code():
    Path("regate.toml").write_text('suite = "suite.yaml"\nagent = "clerk:answer"\n')
    scenarios = [{"id": f"s{n}", "prompt": f"question {n}", "required_concepts": ["yes"]} for n in range(6)]
    Path("suite.yaml").write_text(json.dumps({"scenarios": scenarios}))
    Path("clerk.py").write_text(
        "import os\ndef answer(prompt):\n    return 'no' if os.path.exists(prompt[-1]) else 'yes'"
    )
    commit("first")
    git("add", "regate.toml", "suite.yaml", "clerk.py")
    commit("agent")
    for _ in range(4):
        gate("--collect")
    git("checkout", "-q", "-b", "change")
    commit("3")
    stopped = gate("--collect")
    assert stopped["regressed"] == ["s3"]
    done("approve", "-m", "Fine")
    report = gate("--collect")
    assert (report["outcome"], report["candidate_runs"][1:]) == ("pass", stopped["candidate_runs"])


def test_on_s3_an_approval_costs_the_gate_few_requests(s3, monkeypatch):  # noqa: F811
    monkeypatch.setenv("REGATE_WAREHOUSE", s3.location)
    import_main(steady(), "--commit", commit("first"), runs=3)
    commit("work")
    gate_head("stopped", BROKEN)
    assert "name yours" in refused("approve", "-m", "Fine")
    done("approve", "stopped", "-m", "Fine")
    s3.requests.clear()
    assert gate("--run", "stopped")["accepted"]
    # The reviews and their roll, for approvals and for stops; one file; and a listing of trade-offs.
    assert len([request for request in s3.requests if "reviews" in repr(request)]) <= 7
