"""Which of main's runs a candidate is compared with."""

import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from regate.analyzer.history.reverted import reverted_runs
from regate.warehouse.records import RunInfo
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
from tests.analyzer.rules.tables import day
from tests.s3_server import s3  # noqa: F401


@pytest.fixture
def forked():
    """Main is A, where 14 of 20 scenarios pass, then B, where 18 do. The branch left at A."""
    first = commit("a")
    import_run("A", steady(score=0) | steady(14), "--commit", first, branch="main")
    git("branch", "change")
    import_run("B", steady(score=0) | steady(18), "--commit", commit("b"), branch="main")
    git("checkout", "-q", "change")
    commit("work")
    return first


def test_a_branch_is_compared_with_the_commit_it_left(forked):
    import_run("candidate", steady(score=0) | steady(14), "--commit", git("rev-parse", "HEAD"))
    report = gate()
    assert report["outcome"] == "pass"
    assert report["baseline"] == {"runs": ["A"], "commit": forked, "chosen_by": "git ancestry"}


def test_its_merge_with_main_is_compared_with_mains_tip(forked):
    git("merge", "-q", "--no-edit", "main")
    import_run("candidate", steady(score=0) | steady(18), "--commit", git("rev-parse", "HEAD"))
    assert gate()["baseline"]["runs"] == ["B", "A"]


def test_a_late_run_of_an_old_commit_is_not_mains_newest():
    old, new = commit("old"), commit("new")
    import_run("new", steady(19), "--commit", new, branch="main")
    import_run("old", steady(20), "--commit", old, branch="main")
    import_run("candidate", steady(19), "--commit", commit("work"))
    report = gate()
    assert (report["outcome"], report["baseline"]["runs"]) == ("pass", ["new", "old"])


def test_a_shallow_clone_names_the_remedy_and_takes_an_explicit_baseline(tmp_path, monkeypatch):
    monkeypatch.setenv("REGATE_WAREHOUSE", str(tmp_path / "warehouse"))
    import_run("main", steady(), "--commit", commit("a"), branch="main")
    git("checkout", "-q", "-b", "change")
    tip = [commit(name) for name in "bcd"][-1]
    git("clone", "-q", "--depth", "1", Path.cwd().as_uri(), "clone")
    os.chdir("clone")
    import_run("candidate", steady(), "--commit", tip)
    report = gate()
    assert report["outcome"] == "unscored"
    assert "fetch-depth: 0" in report["reasons"][0]
    assert "--baseline" in report["reasons"][0]
    assert gate("--baseline", "main")["outcome"] == "pass"


def test_code_that_contains_none_of_mains_runs_is_unscored():
    commit("root")
    git("branch", "change")
    import_run("main", steady(), "--commit", commit("later"), branch="main")
    git("checkout", "-q", "change")
    import_run("candidate", steady(), "--commit", commit("work"))
    report = gate()
    assert (report["outcome"], report["baseline"]["runs"]) == ("unscored", [])


def test_falling_back_on_time_is_said():
    import_main(steady(), "--commit", "a" * 40)
    import_run("candidate", steady(), "--commit", "b" * 40)
    report = gate()
    assert report["baseline"]["chosen_by"] == "time"
    assert any("by time, not by ancestry" in note for note in report["notes"])


def test_a_run_without_a_commit_sees_only_earlier_runs():
    import_main(steady(), runs=1)
    import_run("candidate", steady())
    import_run("later", steady(), branch="main")
    assert gate("--run", "candidate")["baseline"]["runs"] == ["main0"]
    assert gate("--run", "later")["baseline"]["runs"] == ["main0"]


def test_an_outage_on_main_is_no_baseline():
    import_main(steady(), runs=1)
    import_run("outage", steady(score=None) | steady(2), branch="main", exit_code=4)
    import_run("candidate", steady())
    assert gate()["baseline"]["runs"] == ["main0"]
    report = gate("--baseline", "outage")
    assert report["outcome"] == "unscored"
    assert "only 10% of its trials were scored" in report["reasons"][0]


@pytest.mark.parametrize(
    ("labels", "outcome"), [(["infrastructure"], "fail"), (["infrastructure", "regression"], "pass")]
)
def test_nor_is_a_run_that_a_maintainer_put_down_to_one(labels, outcome):
    broken = steady() | {"s03": [0] * 3, "s04": [0] * 3}
    import_main(steady())
    import_run("night", broken, branch="main")
    stopped = gate()["verdict_id"]
    for label in labels:
        assert analyzer("review", "verdict", stopped, "--as", label, "-m", "Because").exit_code == 0
    import_run("candidate", broken)
    assert gate()["outcome"] == outcome


def test_an_import_of_part_of_the_suite_does_not_shrink_it_until_a_second_run_agrees():
    import_run("r1", {"a": [1], "b": [1], "c": [1]}, branch="main")
    import_run("r2", {"a": [1]}, branch="main")
    import_run("candidate", {"a": [1]})
    report = gate()
    assert (report["outcome"], report["baseline"]["runs"]) == ("review", ["r1"])
    import_run("r3", {"a": [1]}, branch="main")
    import_run("next", {"a": [1]})
    assert gate()["outcome"] == "pass"


def test_a_gate_on_s3_makes_few_requests_however_long_the_history(s3, monkeypatch, tmp_path):  # noqa: F811
    monkeypatch.setenv("REGATE_WAREHOUSE", s3.location)
    runs = [row for number in range(60) for row in rows_of(steady(5), run_id=f"main{number}")]
    import_rows(None, runs, "--commit", commit("a"), branch="main")
    import_run("candidate", steady(5) | {"s00": [0, 0, 0]}, "--commit", commit("work"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cold"))
    s3.requests.clear()
    report = gate()
    assert (report["outcome"], len(report["baseline"]["runs"])) == ("fail", 30)
    assert len(s3.requests) <= 45


def test_on_s3_the_run_of_the_checked_out_code_is_gated_and_not_another_jobs(s3, monkeypatch):  # noqa: F811
    monkeypatch.setenv("REGATE_WAREHOUSE", s3.location)
    import_main(steady(), "--commit", commit("a"))
    import_run("mine", steady(score=0), "--commit", commit("work"))
    import_run("theirs", steady(), "--commit", "f" * 40)
    assert gate()["run_id"] == "mine"
    commit("untested")
    result = analyzer("gate")
    assert result.exit_code == 2
    assert "tested commit" in result.stderr


@pytest.mark.parametrize("amid", [None, "README.md", "other.py"])
def test_a_revert_brings_the_level_back_however_short_the_history(amid):
    sound = {name: [1] * 3 for name in steady(8)}
    broken = sound | {"s03": [0] * 3}
    import_run("before", sound, "--commit", commit("sound"), branch="main")
    if amid:
        commit("CHANGELOG.md")
    import_run("bad", broken, "--commit", bad := commit("bad"), branch="main")
    if amid:
        commit(amid)
    git("revert", "--no-edit", bad)
    import_run("after", sound, "--commit", git("rev-parse", "HEAD"), branch="main")
    git("checkout", "-q", "-b", "again")
    import_run("again", broken, "--commit", commit("bad again"))
    report = gate("--run", "again")
    assert (report["baseline"]["runs"], report["regressed"]) == (["after", "before"], ["s03"])


@pytest.mark.parametrize("branch", ["main", "change"])
def test_a_commit_that_reverts_a_fix_is_held_to_the_fix(branch):
    broken = steady(8) | {"s03": [0] * 9}
    import_run("before", broken, "--commit", commit("broken"), branch="main")
    import_run("fixed", steady(8, trials=9), "--commit", commit("fix"), branch="main")
    git("revert", "--no-edit", "HEAD")
    import_run("undone", broken, "--commit", git("rev-parse", "HEAD"), branch=branch)
    assert gate("--run", "undone")["regressed"] == ["s03"]


def test_a_change_that_is_half_taken_back_is_no_revert():
    import_run("before", steady(8), "--commit", commit("sound"), branch="main")
    commit("one.py")
    import_run("both", steady(8), "--commit", commit("two.py"), branch="main")
    git("revert", "--no-edit", "HEAD")
    import_run("after", steady(8), "--commit", git("rev-parse", "HEAD"), branch="main")
    git("checkout", "-q", "-b", "change")
    import_run("change", steady(8), "--commit", commit("three.py"))
    assert gate("--run", "change")["baseline"]["runs"] == ["after", "both", "before"]


def test_a_reverted_trade_off_is_no_longer_accepted():
    sound = {name: [1] * 3 for name in steady(8)}
    broken = sound | {"s03": [0] * 3}
    import_run("before", sound, "--commit", commit("sound"), branch="main")
    git("checkout", "-q", "-b", "cheaper")
    import_run("asked", broken, "--commit", bad := commit("bad"))
    assert analyzer("approve", gate("--run", "asked")["verdict_id"], "--trade-off", "-m", "Cheaper").exit_code == 0
    git("checkout", "-q", "main")
    git("merge", "-q", "cheaper")
    import_run("merged", broken, "--commit", bad, branch="main")
    commit("README.md")
    git("revert", "--no-edit", bad)
    import_run("after", sound, "--commit", git("rev-parse", "HEAD"), branch="main")
    git("checkout", "-q", "-b", "again")
    import_run("again", broken, "--commit", commit("bad again"), branch="again")
    [change] = gate("--run", "again")["scenarios"]
    assert (change["scenario_id"], change["main"], change["main_trials"]) == ("s03", 1, 6)


@pytest.mark.parametrize(
    ("prompts", "models", "reverted"),
    [
        ("aba", "xxx", {1}),
        ("abcca", "xxxxx", {1, 2, 3}),
        ("abba", "xxyy", {1, 2}),
        ("abbbba", "xxxxxx", {1, 2, 3, 4}),
        ("abbbba", "xxyyyy", set()),
        ("aba", "xyy", set()),
        ("abc", "xxx", set()),
    ],
)
def test_what_a_watched_agent_uses_shows_a_revert(prompts, models, reverted):
    uses = ({"file:prompt": prompt, "variable:MODEL": model} for prompt, model in zip(prompts, models, strict=True))
    info = RunInfo(run_id="main", role="baseline", started_at=day(0))
    runs = [SimpleNamespace(info=info, agent_uses=each) for each in uses]
    assert reverted_runs(runs) == reverted
