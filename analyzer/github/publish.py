"""Shows a verdict in GitHub Actions. It adds to the verdict's audience and never changes the verdict."""

import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import click

from regate.analyzer.gate.report import Report
from regate.analyzer.rules.approvals import acceptable
from regate.collector.ci.github import (
    code_of_event,
    github_event,
    in_github_actions,
    is_from_fork,
    repository_url,
    sibling_workflow,
    workflow_file,
)
from regate.datasets.support.commandline import notice
from regate.datasets.support.errors import RegateError
from regate.warehouse.records import Series
from regate.warehouse.storage.keys import digest

if TYPE_CHECKING:
    from regate.collector.ci.github_api import GitHub

COMMENT_LIMIT = 65_536  # characters
MARKER_ROOM = 300  # for the markers and OUTDATED
OUTDATED = "> [!WARNING]\n> The latest job ended in an error, which its log names. This verdict may be out of date.\n\n"
MOST_ANNOTATIONS = 10  # GitHub shows no more of a step's
LONGEST_ANNOTATION = 1000
MOST_REGRESSED = 100  # an output often becomes an environment variable, whose size is limited
_MESSAGE_ESCAPES = {ord("%"): "%25", ord("\r"): "%0D", ord("\n"): "%0A"}
_PROPERTY_ESCAPES = _MESSAGE_ESCAPES | {ord(":"): "%3A", ord(","): "%2C"}


def publish(report: Report, dashboard_url: str | None = None) -> None:
    """Write the annotations, the step's outputs and summary, and the pull request's comment. Elsewhere, nothing."""
    if not in_github_actions():
        return
    from regate.analyzer.reports.markdown import markdown_report

    advice = _how_to_approve(report) or _how_to_record(report)
    text = (
        markdown_report(report, dashboard_url=dashboard_url, limit=COMMENT_LIMIT - MARKER_ROOM - len(advice)) + advice
    )
    _annotate(report)
    with _whatever_happens("step outputs"):
        set_outputs(_outputs(report))
    with _whatever_happens("step summary"):
        append_to("GITHUB_STEP_SUMMARY", text + "\n")
    with _whatever_happens("pull-request comment"):
        _comment(report, text)


@contextmanager
def _whatever_happens(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # no failure to show a verdict may turn it into an error
        annotate("warning", "regate", f"The verdict stands, but the {name} could not be written. {error}")


def _annotate(report: Report) -> None:
    title = f"regate {report.series}: {report.outcome}"
    if report.outcome == "pass":
        annotate("notice", title, report.headline[:LONGEST_ANNOTATION])
        return
    for reason in report.reasons[:MOST_ANNOTATIONS]:
        annotate("error", title, reason[:LONGEST_ANNOTATION])


def _outputs(report: Report) -> dict[str, str]:
    return {
        "outcome": report.outcome,
        "regressed": json.dumps(report.regressed[:MOST_REGRESSED]),
        "verdict-id": report.verdict_id,
        "run-id": report.run_id,
    }


def _comment(report: Report, text: str) -> None:
    job = code_of_event()
    if not job or not job.pull_request:
        return
    from regate.collector.ci.github_api import GitHubError

    try:
        keep_comment(job.pull_request, report.series, text)
    except GitHubError as error:
        if error.status != 403:
            raise
        pull = github_event().get("pull_request")
        cause = "A fork's token is read-only." if pull and is_from_fork(pull) else "It needs `pull-requests: write`."
        raise RegateError(f"{cause} {error}") from error


def _workflow_of_init(report: Report, kind: str) -> str | None:
    """Its file's name, if the verdict is on a pull request and the repository has it."""
    path = Path(os.environ.get("GITHUB_WORKSPACE", ""), ".github/workflows", sibling_workflow(kind))
    return path.name if report.code.pull_request and path.is_file() else None


def _how_to_record(report: Report) -> str:
    """The finding names options, which a workflow's step does not take."""
    workflow = _workflow_of_init(report, "gate")
    lacks_one = not report.baseline.runs and any(finding.rule == "baseline" for finding in report.findings)
    if workflow != workflow_file() or not lacks_one:
        return ""
    return (
        f"\nMain records a baseline when this workflow runs on it: after a push, or by `gh workflow run {workflow}`. "
        "Then push here again. A pull request that adds the workflow itself can have no baseline, "
        "so require this check only once that is merged.\n"
    )


def _how_to_approve(report: Report) -> str:
    workflow = _workflow_of_init(report, "approve")
    if not (workflow and report.outcome != "pass" and all(map(acceptable, report.findings))):
        return ""
    return (
        f"\nTo accept this, a maintainer [runs the approval]({repository_url()}/actions/workflows/{workflow}) "
        f"on verdict `{report.verdict_id}`, or gives a reason to:\n\n"
        f"```sh\ngh workflow run {workflow} -f verdict={report.verdict_id} -f reason=\n```\n"
    )


def annotate(level: Literal["notice", "warning", "error"], title: str, message: str) -> None:
    """The runner reads standard error too, which leaves standard output to `--json`."""
    notice(f"::{level} title={title.translate(_PROPERTY_ESCAPES)}::{message.translate(_MESSAGE_ESCAPES)}")


def append_to(variable: Literal["GITHUB_STEP_SUMMARY", "GITHUB_OUTPUT", "GITHUB_ENV"], text: str) -> None:
    if path := os.environ.get(variable):
        with Path(path).open("a", encoding="utf-8", errors="replace") as file:
            file.write(text)


def set_outputs(outputs: dict[str, str]) -> None:
    end = secrets.token_hex(16)  # no value can hold it, so none can set another output
    append_to("GITHUB_OUTPUT", "".join(f"{name}<<{end}\n{value}\n{end}\n" for name, value in outputs.items()))


@contextmanager
def plain_log() -> Iterator[None]:
    """Meanwhile the runner takes nothing on standard output for a command, whatever an agent wrote."""
    if not in_github_actions():
        yield
        return
    token = secrets.token_hex(16)
    click.echo(f"::stop-commands::{token}")
    try:
        yield
    finally:
        click.echo(f"::{token}::")


def marker(series: Series) -> str:
    return f"<!-- regate {_hash(series.model_dump_json())} -->"


def _workflow_marker() -> str:
    """A job that ends in an error may not have learned its suite's name."""
    return f"<!-- from {_hash(workflow_file())} -->"


def _hash(name: str) -> str:
    """A name could end the HTML comment or hold another's marker."""
    return digest(name)[:16]


def keep_comment(pull_request: int, series: Series, text: str) -> None:
    body = {"body": f"{marker(series)}{_workflow_marker()}\n{text}"}
    from regate.collector.ci.github_api import GitHub  # httpx is slow to import

    with GitHub() as github:
        if comment := next(_own_comments(github, pull_request, marker(series)), None):
            github.send("PATCH", f"issues/comments/{comment['id']}", body)
        else:
            github.send("POST", f"issues/{pull_request}/comments", body)


def mark_outdated() -> None:
    """Else the pull request would go on showing an earlier push's pass."""
    from regate.collector.ci.github_api import GitHub

    with suppress(RegateError):  # the job's own error is the one to report
        if not (pull := github_event().get("pull_request")):
            return
        with GitHub() as github:
            for comment in _own_comments(github, pull["number"], _workflow_marker()):
                markers, _, text = comment["body"].partition("\n")
                body = {"body": f"{markers}\n{OUTDATED}{text.removeprefix(OUTDATED)}"}
                github.send("PATCH", f"issues/comments/{comment['id']}", body)


def _own_comments(github: "GitHub", pull_request: int, marked: str) -> Iterator[dict[str, Any]]:
    for comment in github.items(f"issues/{pull_request}/comments"):
        first_line = (comment.get("body") or "").partition("\n")[0]
        if first_line.startswith("<!-- regate ") and marked in first_line and _is_ours(github, comment):
            yield comment


def _is_ours(github: "GitHub", comment: dict[str, Any]) -> bool:
    """A person who pastes the marker must not be handed a verdict that they can edit afterwards."""
    from regate.collector.ci.github_api import GitHubError

    author = comment["user"] or {}
    if author.get("type") == "Bot":
        return True
    try:
        return bool(author.get("login") == github.own_login())
    except GitHubError as error:
        if error.status == 403:  # the job's own token belongs to no user
            return False
        raise
