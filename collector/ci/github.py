"""What a GitHub Actions job knows about the code that it tests, and GitHub's REST API for its repository."""

import json
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import httpx

from regate.datasets.support.commandline import notice
from regate.datasets.support.errors import RegateError
from regate.warehouse.records import Code

TIMEOUT_SECONDS = 15
RETRY_PAUSES_SECONDS = (0.5, 2)
PAGE_SIZE = 100
# On other events, such as issue_comment or workflow_run, GITHUB_REF is the default branch whatever is checked out.
BRANCH_EVENTS = {"push", "merge_group", "schedule", "workflow_dispatch"}
QUEUED_PULL_REQUEST = re.compile(r"refs/heads/gh-readonly-queue/.+/pr-(\d+)-[0-9a-f]+")


class GitHubError(RegateError):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class GitHub:
    """Paths are relative to /repos/OWNER/NAME/."""

    def __init__(self) -> None:
        token = (os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN") or "").strip()
        if not token:
            raise GitHubError("GITHUB_TOKEN is not set. Give the step `env: {GITHUB_TOKEN: ${{ github.token }}}`.")
        if not (token.isascii() and token.isprintable()):  # httpx would quote it in its error
            raise GitHubError("GITHUB_TOKEN holds characters that no token has.")
        api, repository = os.environ.get("GITHUB_API_URL"), os.environ.get("GITHUB_REPOSITORY")
        if not api or not repository:
            raise GitHubError("GITHUB_API_URL and GITHUB_REPOSITORY are not set, as they are in GitHub Actions.")
        self._api = api
        self._client = httpx.Client(
            base_url=f"{api}/repos/{repository}/",
            headers={"Authorization": f"Bearer {token}", "Accept": "application/vnd.github+json"},
            timeout=TIMEOUT_SECONDS,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def get(self, path: str) -> Any:
        return self.send("GET", path)

    def own_login(self) -> str:
        return str(self.get(f"{self._api}/user")["login"])

    def items(self, path: str) -> Iterator[Any]:
        """Every item of a paged list."""
        page = 1
        while True:
            items = self.get(f"{path}?per_page={PAGE_SIZE}&page={page}")
            yield from items
            if len(items) < PAGE_SIZE:
                return
            page += 1

    def send(self, method: str, path: str, body: dict[str, Any] | None = None) -> Any:
        # A POST that failed may have been carried out, and a second one would post twice.
        for pause in () if method == "POST" else RETRY_PAUSES_SECONDS:
            try:
                return self._send_once(method, path, body)
            except GitHubError as error:
                if error.status is not None and error.status < 500:
                    raise
            time.sleep(pause)
        return self._send_once(method, path, body)

    def _send_once(self, method: str, path: str, body: dict[str, Any] | None) -> Any:
        try:
            response = self._client.request(method, path, json=body)
            if not response.is_success:
                status = response.status_code
                raise GitHubError(f"GitHub answered {status} to {method} {path}: {response.text[:200]}", status)
            return response.json() if response.content else None
        except (httpx.HTTPError, ValueError) as error:
            raise GitHubError(f"GitHub gave no usable answer to {method} {path}: {error}") from error


def in_github_actions() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def in_ci() -> bool:
    return os.environ.get("CI", "").lower() not in ("", "0", "false") or in_github_actions()


def log_hides_text() -> bool:
    """Whoever can see the repository can read a job's log. A re-run with debug logging asks for all of it."""
    return in_github_actions() and os.environ.get("RUNNER_DEBUG") != "1"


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


def code_from_ci() -> Code | None:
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

    try:
        with GitHub() as github:
            head = github.get(f"pulls/{number}")["head"]["sha"]
            tree = github.get(f"git/commits/{head}")["tree"]["sha"]
    except GitHubError as error:
        notice(f"The head of pull request #{number} is unknown, so its approvals may not be found. {error}")
        head = tree = None
    return code.model_copy(update={"pull_request": number, "head_commit": head, "head_tree": tree})
