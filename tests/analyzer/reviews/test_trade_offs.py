"""Later changes are not blamed for a trade-off that was accepted and merged."""

import shutil
from pathlib import Path

import pytest

from tests.analyzer.gate.driving import commit, gate, git, import_main, import_rows, import_run, rows_of, steady
from tests.analyzer.reviews.test_approvals import BROKEN, done, gate_head

PROMPT = [f"line {number}\n" for number in range(8)]


def edit_prompt(line, text):
    lines = Path("prompt").read_text().splitlines(keepends=True)
    lines[line] = f"{text}\n"
    Path("prompt").write_text("".join(lines))
    git("commit", "-q", "-am", text)


def accept(scores):
    """Then main moves on, in the same file, and is run again."""
    commit("prompt")
    Path("prompt").write_text("".join(PROMPT))
    git("commit", "-q", "-am", "prompt")
    import_main(steady(), "--commit", git("rev-parse", "HEAD"))
    git("checkout", "-q", "-b", "cheaper")
    edit_prompt(1, "shorter")
    edit_prompt(2, "shorter still")
    assert gate_head("accepted", scores)["outcome"] != "pass"
    done("approve", "--trade-off", "-m", "Half the cost", "--author", "ada")
    git("checkout", "-q", "main")
    edit_prompt(4, "meanwhile")
    import_run("moved", steady(), "--commit", git("rev-parse", "HEAD"), branch="main")


def merge(how="squash"):
    if how == "merge":
        git("merge", "-q", "--no-edit", "cheaper")
    elif how == "squash":
        git("merge", "-q", "--squash", "cheaper")
        git("commit", "-q", "-m", "Cheaper")
    else:
        git("cherry-pick", "main..cheaper")
    git("branch", "-D", "cheaper")
    git("clone", "-q", "--no-local", ".", "fresh")  # which lacks the branch's own commits
    shutil.rmtree(".git")
    Path("fresh/.git").rename(".git")
    shutil.rmtree("fresh")


def later_change(name, scores):
    git("checkout", "-q", "-b", name, "main")
    commit(name)
    return gate_head(name, scores)


@pytest.mark.parametrize("how", ["merge", "squash", "rebase"])
def test_neither_main_nor_a_later_change_is_blamed(how):
    accept(BROKEN)
    merge(how)
    merged = git("rev-parse", "HEAD")
    before_main_ran = later_change("early", BROKEN)
    assert before_main_ran["outcome"] == "pass"
    assert "s03 is compared only with runs since the trade-off that ada accepted." in before_main_ran["notes"]
    import_run("merged", BROKEN, "--commit", merged, branch="main")
    assert gate("--run", "merged")["outcome"] == "pass"
    report = later_change("late", BROKEN)
    assert (report["outcome"], list(report["history_since"])) == ("pass", ["s03"])
    assert "Now:    pass" in done("reproduce", report["verdict_id"])
    assert later_change("harmful", BROKEN | {"s09": [0] * 6})["regressed"] == ["s09"]


def test_until_it_is_merged_it_excuses_nobody():
    accept(BROKEN)
    report = later_change("other", BROKEN)
    assert (report["outcome"], report["history_since"]) == ("fail", {})


def test_a_scenario_that_main_mends_is_guarded_again():
    accept(BROKEN)
    merge()
    import_main(steady(), "--commit", commit("mended"), prefix="mended")
    assert later_change("harmful", BROKEN)["regressed"] == ["s03"]


def test_a_trade_off_that_was_reverted_cannot_be_applied_again_unasked():
    accept(BROKEN)
    merge()
    import_run("merged", BROKEN, "--commit", git("rev-parse", "HEAD"), branch="main")
    git("revert", "--no-edit", "HEAD")
    import_run("reverted", steady(), "--commit", git("rev-parse", "HEAD"), branch="main")
    report = later_change("again", BROKEN)
    assert (report["outcome"], report["regressed"], report["history_since"]) == ("fail", ["s03"], {})


def test_nor_can_one_that_was_reverted_before_main_ran():
    accept(BROKEN)
    merge()
    git("revert", "--no-edit", "HEAD")
    assert later_change("again", BROKEN)["regressed"] == ["s03"]


def test_until_main_has_run_the_accepted_level_is_the_bar():
    half = steady(trials=12) | {"s03": [1, 0] * 6}
    accept(half)
    merge()
    assert later_change("harmless", half)["outcome"] == "pass"
    report = later_change("harmful", steady(trials=16) | {"s03": [0] * 16})
    assert (report["regressed"], report["stand_ins"]) == (["s03"], {"accepted": ["s03"]})
    assert f"Now:    {report['outcome']}" in done("reproduce", report["verdict_id"])


def test_a_trade_off_that_was_taken_back_excuses_nobody():
    accept(BROKEN)
    done("review", "verdict", "accepted", "--as", "regression", "-m", "Not worth it")
    merge()
    assert later_change("other", BROKEN)["outcome"] == "fail"


def test_after_a_drop_of_the_whole_suite_a_further_drop_is_still_stopped():
    lower = {name: [1] * 6 + [0] * 2 for name in steady()}
    accept(lower)
    merge()
    assert later_change("harmless", lower)["outcome"] == "pass"
    assert later_change("harmful", {name: [1] + [0] * 7 for name in steady()})["outcome"] == "fail"


def test_a_removed_scenario_is_not_held_against_the_next_change_but_a_second_is():
    accept(steady(19))
    merge()
    assert later_change("next", steady(19))["reasons"][0].startswith("Accepted by ada as a trade-off")
    assert later_change("greedy", steady(18))["outcome"] == "review"


def test_a_pinned_release_does_not_bring_it_up_again(monkeypatch):
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2020-01-01T00:00:00Z")  # a commit's date says little of its merge
    accept(BROKEN)
    merge()
    done("policy", "pin", "main0")
    done("policy", "set", "--set", "baseline_runs=3")
    import_main(BROKEN, "--commit", commit("later"), prefix="later")
    worse = steady(trials=12) | {"s03": [0] * 12}
    assert later_change("next", worse)["outcome"] == "pass"


def test_a_release_from_after_the_merge_still_guards_the_scenario():
    accept(BROKEN)
    merge()
    git("checkout", "-q", "main")
    import_run("release", steady(trials=12), "--commit", commit("mended"), branch="main")
    done("policy", "pin", "release")
    done("policy", "set", "--set", "baseline_runs=3")
    import_main(BROKEN, "--commit", commit("later"), prefix="later", runs=3)
    assert "pinned release" in later_change("next", steady(trials=12) | {"s03": [0] * 12})["reasons"][0]


def test_without_commits_mains_own_scores_show_the_merge():
    import_main(steady(), runs=20)
    import_run("accepted", BROKEN)
    gate()
    done("approve", "--trade-off", "-m", "Half the cost")
    import_main(steady(), runs=2, prefix="unmerged")
    import_run("other", BROKEN)
    assert gate()["outcome"] == "fail"
    import_run("merged", steady() | {"s03": [0] * 3}, branch="main")
    import_run("later", BROKEN)
    report = gate()
    assert (report["outcome"], list(report["history_since"])) == ("pass", ["s03"])


def test_an_accepted_rise_in_cost_is_not_held_against_later_changes():
    def gate_costing(run_id, tokens, branch):
        rows = [row | {"input_tokens": tokens + row["trial"]} for row in rows_of(steady())]
        import_rows(run_id, rows, "--commit", git("rev-parse", "HEAD"), branch=branch)
        return gate("--run", run_id)["outcome"]

    commit("first")
    for number in range(8):
        gate_costing(f"main{number}", 100, "main")
    done("policy", "set", "--set", "max_rises.tokens=0.2")
    git("checkout", "-q", "-b", "cheaper")
    commit("longer")
    assert gate_costing("accepted", 200, "cheaper") == "review"
    done("approve", "--trade-off", "-m", "Better answers")
    git("checkout", "-q", "main")
    merge()
    assert [gate_costing(f"merged{number}", 200, "main") for number in range(4)] == ["pass"] * 4
    git("checkout", "-q", "-b", "next")
    commit("next")
    assert gate_costing("next", 200, "next") == "pass"
    commit("dearer")
    assert gate_costing("dearer", 300, "next") == "review"
