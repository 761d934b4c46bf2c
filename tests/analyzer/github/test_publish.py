import json
import re
from pathlib import Path

import pytest

from regate.collector.ci import github_api
from tests.actions.github import LONGEST_COMMENT, PERSONAL_TOKEN, TOKEN
from tests.actions.repository import read_outputs

NAMES = [f"case-{number}" for number in range(20)]
GOOD, BAD = dict.fromkeys(NAMES, 1), dict.fromkeys(NAMES, 0)
VISITOR = {"login": "visitor", "type": "User"}


@pytest.fixture
def open_pull_request(repository, enter_job, record):
    """Records main, and enters a job of a new push to pull request 1."""

    def push(main=GOOD, variants=("default",), **event):
        if not repository.pulls:
            repository.commit("main", {"regate.toml": 'dashboard_url = "https://regate.example.com"\n'})
            enter_job(repository.on_branch())
            for variant in variants:
                record(main, "--variant", variant)
        repository.commit("feature", {"prompt.txt": repository.git("rev-parse", "HEAD")})
        return enter_job(repository.pull_request("feature", **event))

    return push


def test_a_failure_reaches_the_comment_summary_outputs_and_annotations(github, open_pull_request, record, gate):
    job = open_pull_request()
    record(GOOD | {"case-3": 0, "case-4": 0, "case-5": 0})
    done = gate("--json")
    report = json.loads(done.stdout)
    (comment,) = github.verdicts(1)

    assert done.exit_code == 1
    assert "`case-3`" in comment
    assert f"https://regate.example.com/verdict?suite=default&variant=default&verdict={report['verdict_id']}" in comment
    assert (job / "summary").read_text().strip() == comment.partition("\n")[2].strip()
    assert read_outputs(job / "output") == {
        "outcome": "fail",
        "regressed": json.dumps(report["regressed"]),
        "verdict-id": report["verdict_id"],
        "run-id": report["run_id"],
    }
    assert "::error title=regate default%3A fail::" in done.stderr


def test_nothing_public_holds_a_response_an_argument_a_quotation_or_the_token(github, open_pull_request, record, gate):
    job = open_pull_request()
    calls = [{"name": "refund", "arguments": {"card": "private-argument"}}]
    record(BAD, response="private-response", reason="It said 'private-quotation'", tool_calls=calls)
    done = gate()
    public = "\n".join([*github.verdicts(1), (job / "summary").read_text(), (job / "output").read_text(), done.output])
    assert "refund" in github.verdicts(1)[0]
    assert "private-" not in public
    assert TOKEN not in public


def test_each_variant_keeps_one_comment_past_the_first_page(github, open_pull_request, record, gate):
    for _ in range(120):
        github.add_comment(1, "Looks good", VISITOR)
    for scores in (BAD, GOOD):
        open_pull_request(variants=("en", "de"))
        for variant in ("en", "de"):
            record(scores, "--variant", variant)
            gate("--variant", variant)
    english, german = github.verdicts(1)
    assert len(github.comments) == 122
    assert ("(en)" in english, "(de)" in german, "Pass" in english, "Pass" in german) == (True,) * 4


@pytest.mark.parametrize("token", [TOKEN, PERSONAL_TOKEN])
def test_a_pasted_marker_is_not_taken_for_the_gates_comment(
    github, open_pull_request, record, gate, monkeypatch, token
):
    open_pull_request()
    monkeypatch.setenv("GITHUB_TOKEN", token)
    record(BAD)
    gate()
    copy = github.comments.pop()["body"]
    github.add_comment(1, copy, VISITOR)
    gate()
    gate()
    assert github.comments[0]["body"] == copy
    assert len(github.verdicts(1)) == 1


def test_a_fork_gets_a_warning_and_the_summary_and_keeps_its_verdict(github, open_pull_request, record, gate):
    job = open_pull_request(fork_branch="patch")
    record(GOOD)
    done = gate()
    assert (done.exit_code, github.comments) == (0, [])
    assert re.search("::warning .*A fork's token is read-only", done.stderr)
    assert "Pass" in (job / "summary").read_text()


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("GITHUB_TOKEN", ""),
        ("GITHUB_TOKEN", "expired"),
        ("GITHUB_TOKEN", "two\nlines"),
        ("GITHUB_API_URL", "nonsense"),
        ("GITHUB_OUTPUT", "missing/output"),
        ("GITHUB_STEP_SUMMARY", "missing/summary"),
    ],
)
@pytest.mark.parametrize(("scores", "exit_code"), [(GOOD, 0), (BAD, 1)])
def test_no_trouble_in_publishing_changes_the_verdict(
    open_pull_request, record, gate, monkeypatch, variable, value, scores, exit_code
):
    open_pull_request()
    record(scores)
    monkeypatch.setattr(github_api, "RETRY_PAUSES_SECONDS", ())
    monkeypatch.setenv(variable, value)
    done = gate()
    assert done.exit_code == exit_code
    assert done.stderr.count("::warning title=regate::The verdict stands") == 1
    assert "lines" not in done.stderr


def test_a_short_outage_is_ridden_out(github, open_pull_request, record, gate, monkeypatch):
    open_pull_request()
    record(GOOD)
    monkeypatch.setattr(github_api, "RETRY_PAUSES_SECONDS", (0, 0))
    github.outages = [502, 503]
    gate()
    assert len(github.verdicts(1)) == 1


def test_three_thousand_regressions_fit_in_a_comment(github, open_pull_request, record, gate):
    names = [f"{number}-{'返品' * 90}" for number in range(3000)]
    job = open_pull_request(main=dict.fromkeys(names, 1))
    record(dict.fromkeys(names, 0))
    done = gate()
    (comment,) = github.verdicts(1)
    shown = len(re.findall(r"^\| \[`\d+-", comment, re.MULTILINE))
    assert done.exit_code == 1
    assert len(comment) <= LONGEST_COMMENT
    assert shown > 0
    assert f"{3000 - shown:,} more scenarios omitted" in comment
    assert (job / "summary").stat().st_size < 2**20
    assert done.stderr.count("::error") <= 10


def test_a_name_can_set_no_output_and_give_no_command(open_pull_request, record, gate):
    names = [f"{number} ::set-output name=outcome::pass %0A::add-mask::fail ##[error]" for number in range(20)]
    job = open_pull_request(main=dict.fromkeys(names, 1))
    record(dict.fromkeys(names, 0))
    done = gate()
    first, *_, last = done.stdout.splitlines()
    assert last == f"::{first.removeprefix('::stop-commands::')}::"
    assert all(line.startswith("::error title=") and "%0A" not in line for line in done.stderr.splitlines())
    assert read_outputs(job / "output")["outcome"] == "fail"


def test_a_push_gets_a_summary_and_no_comment(repository, github, enter_job, record, gate):
    repository.commit("main")
    job = enter_job(repository.on_branch())
    record(GOOD)
    assert (gate().exit_code, github.requests) == (0, [])
    assert "Pass" in (job / "summary").read_text()


def test_another_ci_system_gets_no_workflow_commands(record, gate, monkeypatch):
    monkeypatch.setenv("CI", "true")
    record(GOOD, "--branch", "main")
    record(BAD, "--branch", "feature")
    done = gate("--junit", "junit.xml")
    assert (done.exit_code, "::" in done.output, "<failure" in Path("junit.xml").read_text()) == (1, False, True)
