import json
import subprocess
from pathlib import Path

import pytest

from regate.collector.ci.git import ancestors, changed_files, describe_code, is_shallow, role_of, tree_of
from regate.warehouse.records import Code
from tests.collector.project import run, stored, write_module, write_suite


def git(*arguments):
    return subprocess.run(["git", *arguments], check=True, capture_output=True, text=True).stdout.strip()


def write(path, text="new"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def commit(path):
    write(path, path)
    git("add", "-A")
    git("commit", "-m", path)
    return git("rev-parse", "HEAD")


@pytest.fixture
def first():
    git("init", "-b", "main")
    return commit("prompts/system.md")


def test_outside_a_repository_nothing_is_known():
    assert describe_code() == Code()
    assert role_of(describe_code()) == "candidate"
    assert role_of(describe_code("main")) == "baseline"


def test_runs_leave_the_checkout_clean(first):
    write_suite()
    agent = write_module("def agent(prompt): return 'hello'") + ":agent"
    head = commit("notes")
    for _ in range(2):
        run(agent)
        info = stored().info
        assert (info.role, info.code.commit, info.code.tree, info.code.dirty) == (
            "baseline",
            head,
            tree_of(head),
            False,
        )


@pytest.mark.parametrize("path", ["prompts/system.md", "prompts/new.md", "helper.py", "tools/new.py", "größe.yaml"])
def test_changed_source_makes_main_a_candidate_and_is_named(first, path):
    write(path)
    code = describe_code()
    assert (code.dirty, role_of(code), role_of(code, branch_given=True)) == (True, "candidate", "baseline")
    assert path.split("/")[0] in changed_files()[0]


@pytest.mark.parametrize(
    "path", ["gate.md", "out.json", "out/x.xml", "prompts/report.md", "prompts/__pycache__/x.pyc", ".env", "uv.lock"]
)
def test_reports_and_caches_leave_it_clean(first, path):
    write(path)
    assert not describe_code().dirty


def test_in_ci_only_edits_of_tracked_files_count(first, monkeypatch):
    monkeypatch.setenv("CI", "true")
    write("generated.py")
    assert not describe_code().dirty
    write("prompts/system.md")
    assert describe_code().dirty


@pytest.mark.parametrize(
    ("code", "main_branch", "role"),
    [
        (Code(branch="master"), None, "baseline"),
        (Code(branch="main"), "trunk", "candidate"),
        (Code(branch="trunk"), "trunk", "baseline"),
        (Code(branch="main", pull_request=1), None, "candidate"),
    ],
)
def test_only_main_makes_a_baseline(code, main_branch, role):
    assert role_of(code, main_branch, branch_given=True) == role


def test_a_job_on_main_that_checks_out_other_code_makes_no_baseline(first, monkeypatch):
    job = {"ACTIONS": "true", "EVENT_NAME": "push", "REF": "refs/heads/main", "SHA": first}
    for name, value in job.items():
        monkeypatch.setenv(f"GITHUB_{name}", value)
    assert role_of(describe_code()) == "baseline"
    commit("other")
    assert role_of(describe_code()) == "candidate"


def test_a_pull_request_has_the_tested_merge_and_its_own_head(first, monkeypatch, tmp_path_factory):
    git("switch", "-c", "topic")
    head = commit("topic")
    git("switch", "main")
    commit("later")
    git("merge", "topic", "--no-edit")
    repository = {"repo": {"full_name": "shop/agent"}}
    pull = {"number": 4, "head": {"sha": head, "ref": "topic", **repository}, "base": repository}
    event = tmp_path_factory.mktemp("job") / "event.json"
    event.write_text(json.dumps({"pull_request": pull}))
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_EVENT_PATH", str(event))
    code = describe_code()
    assert (code.branch, code.pull_request, code.tree, code.head_tree) == ("topic", 4, tree_of("HEAD"), tree_of(head))


def test_ancestry(first, monkeypatch):
    second = commit("second")
    assert (ancestors(second), ancestors("0" * 40), tree_of("--all"), is_shallow()) == (
        [second, first],
        None,
        None,
        False,
    )
    git("clone", "--depth", "1", Path.cwd().as_uri(), "shallow")
    monkeypatch.chdir("shallow")
    assert (ancestors(second), is_shallow()) == ([second], True)
