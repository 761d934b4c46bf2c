"""What a job in GitHub Actions knows of the event that started it."""

import json
import os
import re
from pathlib import Path
from typing import Any

from regate.datasets.support.commandline import notice
from regate.datasets.support.errors import RegateError
from regate.warehouse.records import Code

# On other events, such as issue_comment or workflow_run, GITHUB_REF is the default branch whatever is checked out.
BRANCH_EVENTS = {"push", "merge_group", "schedule", "workflow_dispatch"}
QUEUED_PULL_REQUEST = re.compile(r"refs/heads/gh-readonly-queue/.+/pr-(\d+)-[0-9a-f]+")


def in_github_actions() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def is_debugging() -> bool:
    return os.environ.get("RUNNER_DEBUG") == "1"


def repository_url() -> str:
    return "/".join(os.environ.get(name, "") for name in ("GITHUB_SERVER_URL", "GITHUB_REPOSITORY"))


def workflow_file() -> str:
    """The name of the running workflow's file."""
    found = re.search(r"/\.github/workflows/([^/@]+)@", os.environ.get("GITHUB_WORKFLOW_REF", ""))
    return found[1] if found else ""


def sibling_workflow(kind: str) -> str:
    """NAME-gate.yml and NAME-approve.yml belong together."""
    found = re.fullmatch(r"(.+)-(?:gate|approve)\.yml", workflow_file())
    return f"{found[1] if found else 'regate'}-{kind}.yml"


def github_event() -> dict[str, Any]:
    """The payload of the event that started the job."""
    path = os.environ.get("GITHUB_EVENT_PATH")
    if not path:
        return {}
    try:
        event: dict[str, Any] = json.loads(Path(path).read_bytes())
    except (OSError, ValueError) as error:
        raise RegateError(f"Cannot read the job's event from {path} (GITHUB_EVENT_PATH): {error}") from error
    return event


def code_of_event() -> Code | None:
    """The job's branch, commit and pull request, or None outside GitHub Actions. Trees are left to git."""
    if not in_github_actions():
        return None
    commit = os.environ.get("GITHUB_SHA")
    if pull := github_event().get("pull_request"):
        return Code(
            branch=_source_branch(pull), commit=commit, head_commit=pull["head"]["sha"], pull_request=pull["number"]
        )
    ref = os.environ.get("GITHUB_REF", "")
    if os.environ.get("GITHUB_EVENT_NAME") not in BRANCH_EVENTS or not ref.startswith("refs/heads/"):
        return Code(commit=commit)
    code = Code(branch=ref.removeprefix("refs/heads/"), commit=commit)
    queued = QUEUED_PULL_REQUEST.fullmatch(ref)
    return _with_queued_head(code, int(queued[1])) if queued else code


def is_from_fork(pull: dict[str, Any]) -> bool:
    source = pull["head"].get("repo")  # null once the fork is deleted
    return not source or source["full_name"] != pull["base"]["repo"]["full_name"]


def _source_branch(pull: dict[str, Any]) -> str:
    """A fork's branch is `owner:branch`, which no branch of this repository can be called."""
    head = pull["head"]
    return f"{head.get('label', 'fork').partition(':')[0]}:{head['ref']}" if is_from_fork(pull) else str(head["ref"])


def _with_queued_head(code: Code, number: int) -> Code:
    """A merge queue's payload names no head, and a squashed group does not contain it, so GitHub is asked."""

    from regate.collector.ci.github_api import GitHub, GitHubError  # httpx is slow to import

    try:
        with GitHub() as github:
            head = github.get(f"pulls/{number}")["head"]["sha"]
            tree = github.get(f"git/commits/{head}")["tree"]["sha"]
    except GitHubError as error:
        notice(f"The head of pull request #{number} is unknown, so its approvals may not be found. {error}")
        head = tree = None
    return code.model_copy(update={"pull_request": number, "head_commit": head, "head_tree": tree})
