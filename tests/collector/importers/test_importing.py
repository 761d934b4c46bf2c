import json
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

from regate.analyzer.commands import main as analyzer
from regate.warehouse.records import RunInfo, Score, Trial
from regate.warehouse.runs.tables import trials_table
from regate.warehouse.store import Warehouse
from tests.collector import project
from tests.collector.importers.commands import gate, imported, refused, run, runs, values, write, write_suite
from tests.collector.project import COLLECTOR

ONE = "scenario_id,score\na,1\n"
SHA = "c0ffee" + "0" * 34


def table(score, evaluator="score", scenarios=20):
    return "scenario_id,evaluator,score\n" + "".join(f"s{n},{evaluator},{score}\n" for n in range(scenarios)) * 3


def git(*arguments):
    return subprocess.run(["git", *arguments], check=True, capture_output=True, text=True).stdout.strip()


def test_a_lower_is_better_score_that_rises_is_a_regression():
    imported(table(0.1, "toxicity"), "--branch", "main", "--lower-is-better", "toxicity")
    imported(table(0.6, "toxicity"), "--lower-is-better", "toxicity")
    assert gate()["outcome"] == "fail"


def test_ranges_and_directions_come_from_the_options_then_the_suite():
    declared = [{"name": name, "function": "m:f", "range": [0, 10], "direction": "lower"} for name in "xy"]
    write_suite({"id": "a", "prompt": "p"}, {"id": "b", "prompt": "p", "should_refuse": True}, evaluators=declared)
    rows = "a,x,2\na,y,2\na,z,2\na,x,pass\na,x,TRUE\na,Builtin.Refusal,1\nb,Builtin.Refusal,1\n"
    trials = imported("scenario_id,evaluator,score\n" + rows, "--range", "y=1:5", "--range", "z=0..4")
    assert values(trials) == [0.8, 0.75, 0.5, 0, 1, 0, 1]


LOWER, TENS = ("--lower-is-better", "toxicity"), ("--range", "0:10")


@pytest.mark.parametrize(
    ("on_main", "here"),
    [(LOWER, ()), (TENS, ()), ((), LOWER), ((), TENS), (TENS, ("--range", "0:1")), (TENS, ("--range", "0:5"))],
)
def test_a_scale_that_is_not_mains_is_refused(on_main, here):
    imported(table(0, "toxicity"), "--branch", "main", *on_main)
    assert "Give the same --range" in refused(table(0.95, "toxicity"), *here)
    imported(table(0.95, "toxicity"), *on_main)


def test_the_scale_of_a_collected_run_holds_too():
    module = project.write_module("def agent(prompt): return 'hello'\ndef stars(attempt): return 5")
    project.write_suite(evaluators=[{"function": f"{module}:stars", "range": [1, 5]}])
    project.run(f"{module}:agent", "--branch", "main")
    assert "as 1 to 5, higher is better" in refused(table(1, "stars"), "--suite", runs()[0].info.series.suite)


def test_a_run_that_recorded_no_scale_shows_it_in_its_values():
    trial = Trial(scenario_id="s0", trial=0, scores=(Score(evaluator="stars", score=0.75, raw_score=4),))
    Warehouse(".regate").store_run(
        RunInfo(run_id="old", role="baseline", started_at=datetime(2020, 1, 1, tzinfo=UTC)), trials_table([trial])
    )
    assert "not so in main's run old" in refused(table(4, "stars"), "--range", "0:5")
    assert set(values(imported(table(4, "stars"), "--range", "1:5"))) == {0.75}


def test_main_changes_a_scale_by_declaring_it():
    imported(table(0.1, "toxicity"), "--branch", "main", "--run-id", "before", *TENS)
    imported(table(0.1, "toxicity"), "--run-id", "early", *TENS)
    assert "declare the new one" in refused(table(0.9, "toxicity"), "--branch", "main")
    imported(table(0.9, "toxicity"), "--branch", "main", "--run-id", "after", "--range", "0:1")
    imported(table(0.9, "toxicity"), "--run-id", "late")
    report = gate("--run", "late")
    assert (report["outcome"], report["baseline"]["runs"]) == ("pass", ["after"])
    assert "main's range" in run("gate", "--run", "early", "--baseline", "after", exits=2, program=analyzer).stderr


def test_a_misspelt_declaration_is_refused():
    assert "Did you mean 'toxicity'?" in refused(table(0, "toxicity"), "--lower-is-better", "toxcity")
    assert "lowest and the highest" in refused(ONE, "--range", "5:1")


def test_several_runs_keep_the_files_order_and_their_own_code():
    imported(f"run_id,scenario_id,score,branch,commit\nz,a,1,main,{SHA}\ny,a,0,fix,\nz,b,1,,\n", "--variant", "eu")
    found = [(r.info.run_id, r.info.role, r.info.code.commit, r.scores.num_rows) for r in runs()]
    assert found == [("z", "baseline", SHA, 2), ("y", "candidate", None, 1)]
    assert str(runs()[0].info.series) == "default (eu)"


def test_a_file_of_several_runs_is_stored_whole_or_not_at_all():
    imported(ONE, "--run-id", "r2")
    several = "run_id,scenario_id,score,branch\nr1,a,1,main\nr2,a,0,fix\n"
    assert "already stored under the id r2" in refused(several)
    assert "Leave out --run-id" in refused(several, "--run-id", "r3")
    assert "is not the --branch given" in refused(several, "--branch", "main")


def test_the_same_file_counts_once_for_its_commit():
    imported(ONE, "--commit", SHA)
    assert "Already stored" in run("import", write(ONE, "copy"), "--commit", SHA, "--branch", "fix").stdout
    assert "can count only once" in refused(ONE, "--commit", SHA, "--range", "0:2")
    assert len(runs()) == 1
    imported(ONE + "a,0\n", "--commit", SHA)
    imported(ONE, "--commit", SHA.replace("c", "d"))
    assert len(runs()) == 3


def test_the_commit_is_never_the_working_directorys():
    git("init", "-q", "-b", "main")
    git("commit", "-q", "--allow-empty", "-m", "first")
    imported(ONE)
    imported(ONE, "--commit", git("rev-parse", "--short", "HEAD"))
    without, given = (run.info for run in runs())
    assert (without.code.commit, without.code.branch, without.role) == (None, None, "candidate")
    assert (given.code.commit, given.code.tree) == (git("rev-parse", "HEAD"), git("rev-parse", "HEAD^{tree}"))


def test_the_same_file_counts_once_for_two_commits_of_one_tree():
    git("init", "-q")
    for message in ("first", "reworded"):
        git("commit", "-q", "--allow-empty", "-m", message)
        imported(ONE, "--commit", "HEAD")
    assert len(runs()) == 1


def test_a_ci_job_gives_its_code_only_to_its_own_results(monkeypatch):
    repository = {"repo": {"full_name": "o/r"}}
    pull = {"number": 7, "head": {"sha": "1" * 40, "ref": "fix", **repository}, "base": repository}
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_SHA", SHA)
    monkeypatch.setenv("GITHUB_EVENT_PATH", write({"pull_request": pull}, "event"))
    imported(ONE)
    imported(ONE, "--branch", "main")
    found = [(r.info.role, r.info.code.branch, r.info.code.commit, r.info.code.pull_request) for r in runs()]
    assert found == [("candidate", "fix", SHA, 7), ("baseline", "main", None, None)]


def test_a_scenario_of_the_suite_that_the_file_lacks_leaves_the_gate_unscored():
    write_suite(*({"id": f"s{n}", "prompt": "p", "tags": ["t"]} for n in range(3)))
    imported(table(1, scenarios=2), "--branch", "main")
    assert (
        "In the suite but not in the file: s2." in run("import", write(table(1, scenarios=2)), "--commit", SHA).stderr
    )
    assert gate()["outcome"] == "unscored"
    (trial,) = imported("scenario_id,score\ns2,1\n", "--commit", SHA)
    assert (trial.tags, gate()["outcome"]) == (("t",), "pass")


@pytest.mark.parametrize("branch", ["origin/main", "refs/heads/main"])
def test_main_as_a_ci_server_spells_it_is_main(branch):
    imported(ONE, "--branch", branch)
    imported(f"scenario_id,score,branch\na,1,{branch}\n")
    assert [run.info.role for run in runs()] == ["baseline"] * 2


FIND = {"name": "find", "arguments": {"pin": 1}}


@pytest.mark.parametrize(
    "row",
    [
        {},
        {"tools": [], "error": "the log was cut"},
        {"tool_calls": [{"role": "tool", "tool_call_id": "gone", "content": "ok"}]},
    ],
)
def test_a_guard_is_unscored_where_the_file_lacks_calls(row):
    write_suite({"id": "a", "prompt": "p", "forbidden_tools": ["delete"]})
    (trial,) = imported([{"scenario_id": "a", "score": 1, **row}])
    assert [(s.status, s.outage) for s in trial.scores if s.evaluator == "forbidden_tools"] == [("unscored", False)]


@pytest.mark.parametrize(
    ("row", "outcome"),
    [
        ({"tool_calls": [FIND]}, "pass"),
        ({"tool_calls": {"messages": [{"role": "assistant", "tool_calls": [FIND]}]}}, "pass"),
        ({"tools": []}, "fail"),
        ({"tools": ["find", "delete"]}, "fail"),
        ({"tools": ["delete"], "status": "agent_failed"}, "fail"),
        ({"tool_calls": [{"name": "find", "arguments": {"pin": 99999}}]}, "fail"),
    ],
)
def test_the_suites_guards_veto_the_calls_of_another_harness(row, outcome):
    guards = {"required_tools": ["find"], "forbidden_tools": ["delete"]}
    limit = {"find": {"properties": {"pin": {"maximum": 9}}}}
    write_suite({"id": "a", "prompt": "p", "argument_constraints": limit, **guards}, sensitive_arguments=["pin"])
    usual = [{"scenario_id": "a", "score": 1, "tool_calls": [FIND]}] * 5
    imported(usual, "--branch", "main")
    trials = imported([*usual, {"scenario_id": "a", "score": 1, **row}])
    verdict = gate()
    assert (verdict["outcome"], "Veto" in str(verdict["reasons"])) == (outcome, outcome == "fail")
    assert "99999" not in repr(trials)


def test_another_suites_name_leaves_the_configured_suite_out():
    write_suite({"id": "a", "prompt": "p", "severity": "critical"})
    assert imported("scenario_id,score\na,0\n")[0].scores[0].veto
    assert not imported("scenario_id,score\na,0\n", "--suite", "other")[0].scores[0].veto
    assert [(run.info.series.suite, bool(run.outline)) for run in runs()] == [("suite", True), ("other", False)]


def test_secrets_are_neither_stored_nor_printed(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "fake-key-123")
    write('sensitive_arguments = ["pay.card_number"]', "regate.toml")
    calls = [{"name": "pay", "arguments": {"cardNumber": "4111-2222", "note": "fake-key-123", "sum": 3}}]
    rows = [
        {"scenario_id": "a", "evaluator": "x", "score": 1, "tool_calls": calls, "tags": ["fake-key-123"]},
        {"scenario_id": "a", "evaluator": "y", "score": 1, "reason": "Paid with 4111-2222"},
        {
            "scenario_id": "b fake-key-123",
            "evaluator": "x",
            "error": "401 for fake-key-123",
            "response": "AKIA" + "A" * 16,
        },
    ]
    first, second = imported("\n".join(map(json.dumps, rows)))
    assert first.tool_calls[0].arguments == {"cardNumber": "[redacted]", "note": "[redacted]", "sum": 3}
    assert (first.scores[1].reason, first.tags) == ("Paid with [redacted]", ("[redacted]",))
    assert (second.scenario_id, second.error, second.response) == ("b [redacted]", "401 for [redacted]", "[redacted]")
    assert "fake-key-123" not in second.model_dump_json()
    assert "fake-key-123" not in refused("scenario_id,score\na,fake-key-123\n")
    assert "holds a secret" in refused("run_id,scenario_id,score\nfake-key-123,a,1\n")


def test_eight_imports_at_once_into_a_new_warehouse():
    write("scenario_id,score\n" + "".join(f"返品-größe-{n},1\n" for n in range(100)))
    command = [COLLECTOR, "import", "results"]
    imports = [subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) for _ in range(8)]
    assert [each.wait() for each in imports] == [0] * 8
    assert [run.scores.num_rows for run in runs()] == [100] * 8


def test_standard_input_on_a_limited_console_without_pandas(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    write_suite({"id": "返品-größe", "prompt": "p"})
    rows = "scenario_id,repeat,score,error,tool_calls,tags\n"
    rows += '返品-größe,0,1,,"{""name"": ""a"", ""args"": {""password"": 1}}",t\nb,0,,late,,\n'
    command = [sys.executable, "-X", "importtime", COLLECTOR, "import", "-", "--branch", "返品"]
    done = subprocess.run(command, input=rows.encode(), capture_output=True)
    assert (done.returncode, b"pandas" in done.stderr) == (0, False)
    warehouse = Warehouse(".regate")
    assert warehouse.read_trials(warehouse.latest_run())[0].scenario_id == "返品-größe"


@pytest.mark.parametrize(("name", "message"), [("absent", "There is no file absent"), (".", "is a folder")])
def test_what_is_no_file_is_named(name, message):
    assert message in refused(Path(name))
