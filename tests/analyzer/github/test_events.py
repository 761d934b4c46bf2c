"""With no flags, a job knows what it tests and which of main's runs to compare it with."""

import json
from dataclasses import replace

import pytest

from regate.collector.ci.git import describe_code, role_of
from regate.collector.ci.github import code_of_event
from regate.datasets.support.errors import RegateError
from tests.actions import openapi


def scores(passing):
    return {f"case-{number}": int(number < passing) for number in range(10)}


@pytest.fixture
def feature(repository):
    repository.commit("main", {"agent.py": "1"})
    head = repository.commit("feature", {"prompt.txt": "1"})
    repository.commit("main", {"agent.py": "2"})
    return head


def test_outside_github_actions_there_is_no_job():
    assert code_of_event() is None


@pytest.mark.parametrize("name", ["push", "schedule", "workflow_dispatch"])
def test_main_is_a_baseline(repository, feature, enter_job, name):
    enter_job(repository.on_branch(name))
    code = describe_code()
    assert (role_of(code), code.commit, code.pull_request) == ("baseline", repository.git("rev-parse", "main"), None)


def test_a_pull_request_records_both_the_test_merge_and_its_head(repository, feature, enter_job):
    event = repository.pull_request("feature")
    enter_job(event)
    code = describe_code()
    assert (code.branch, code.commit, code.head_commit, code.pull_request) == ("feature", event.sha, feature, 1)
    assert code.head_tree == repository.git("rev-parse", "feature^{tree}") != code.tree


def test_a_squashing_merge_queue_still_knows_the_head(repository, feature, enter_job):
    repository.pull_request("feature")
    event = repository.merge_group("feature")
    repository.git("branch", "--delete", "--force", "feature")  # as for a fork's branch, the clone lacks the head
    enter_job(event)
    code = describe_code()
    assert (role_of(code), code.commit, code.head_commit, code.pull_request) == ("candidate", event.sha, feature, 1)
    assert code.head_tree == repository.git("rev-parse", f"{feature}^{{tree}}")


def test_a_merge_queue_without_a_token_says_what_it_misses(repository, feature, enter_job, monkeypatch, capsys):
    repository.pull_request("feature")
    enter_job(repository.merge_group("feature"))
    monkeypatch.delenv("GITHUB_TOKEN")
    assert role_of(describe_code()) == "candidate"
    assert "GITHUB_TOKEN is not set" in capsys.readouterr().err


def test_nothing_else_passes_for_main(repository, feature, enter_job):
    from_fork = repository.pull_request("feature", fork_branch="main")
    deleted_fork = repository.pull_request("feature", fork_branch="main")
    deleted_fork.payload["pull_request"]["head"]["repo"] = None
    deleted_fork.payload["action"] = "labeled"  # one for which GitHub describes that null
    on_main = repository.on_branch()
    for event in (
        from_fork,
        deleted_fork,
        repository.pull_request("main", base="feature"),
        replace(on_main, name="pull_request_target", payload=from_fork.payload),
        replace(on_main, ref="refs/tags/main"),
        replace(on_main, name="issue_comment"),
        replace(on_main, name="workflow_run"),
    ):
        enter_job(event)
        assert role_of(describe_code()) == "candidate", event
    enter_job(from_fork)
    assert code_of_event().branch == "stranger:main"


def test_an_unreadable_event_is_an_error_and_not_a_push(repository, feature, enter_job):
    (enter_job(repository.pull_request("feature")) / "event.json").write_text("{")
    with pytest.raises(RegateError, match="GITHUB_EVENT_PATH"):
        code_of_event()


def test_the_baseline_is_the_newest_main_that_the_tested_code_contains(repository, enter_job, record, gate):
    old = repository.commit("main", {"agent.py": "1"})
    enter_job(repository.on_branch())
    record(scores(7))
    repository.commit("feature", {"prompt.txt": "1"})
    new = repository.commit("main", {"agent.py": "2"})
    enter_job(repository.on_branch())
    record(scores(9))

    for event, passing, baseline in (
        (repository.on_branch("push", "feature"), 7, old),
        (repository.pull_request("feature"), 9, new),
        (repository.merge_group("feature"), 9, new),
    ):
        enter_job(event)
        record(scores(passing))
        report = json.loads(gate("--json").stdout)
        assert (report["outcome"], report["baseline"]["commit"]) == ("pass", baseline), event.name


def test_a_shallow_checkout_names_the_remedy_and_never_passes(repository, github, enter_job, record, gate):
    repository.commit("main")
    enter_job(repository.on_branch())
    record(scores(10), "--run-id", "on-main")
    for _ in range(3):
        repository.commit("feature")
    enter_job(repository.pull_request("feature"), depth=1)
    record(scores(10))
    assert gate().exit_code == 4
    assert "fetch-depth: 0" in github.verdicts(1)[0]
    assert "--baseline" in github.verdicts(1)[0]
    assert gate("--baseline", "on-main").exit_code == 0


described = pytest.mark.skipif(not openapi.WEBHOOKS.exists(), reason="needs GitHub's webhooks, which .ci/run fetches")
OF_A_PULL_REQUEST = ["number", "head.sha", "head.ref", "head.label", "head.repo.full_name", "base.repo.full_name"]


@described
@pytest.mark.parametrize("action", ["opened", "synchronize", "reopened", "edited"])
def test_github_always_sends_what_is_read_of_a_pull_request(action):
    read = ["repository.private", *(f"pull_request.{field}" for field in OF_A_PULL_REQUEST)]
    assert [field for field in read if not openapi.is_always_sent(field, "pull_request", action)] == []


@described
def test_github_always_sends_what_is_read_of_other_events():
    assert openapi.is_always_sent("inputs", "workflow_dispatch")
    assert all(openapi.is_always_sent("repository.private", event) for event in ("push", "workflow_dispatch"))
    assert not openapi.is_always_sent("changes.base", "pull_request", "edited")


@described
@pytest.mark.parametrize(
    ("event", "payload", "fault"),
    [
        ("merge_group", {"merge_group": {}}, "no event merge_group"),
        (
            "pull_request",
            {"action": "edited", "pull_request": {"head": {"commit": ""}}},
            "no pull_request.pull_request",
        ),
        ("pull_request", {"action": "synchronize", "pull_request": {"number": "1"}}, "not of type 'integer'"),
        ("push", {"repository": {"private": None}}, "None is not of type"),
    ],
)
def test_the_check_of_payloads_can_fail(event, payload, fault):
    assert fault in openapi.payload_mismatches(event, payload)[0]
