"""GitHub's REST API."""

import os
import time
from collections.abc import Iterator
from typing import Any, Self
from urllib.parse import quote

import httpx

from regate.datasets.support.errors import RegateError

TIMEOUT_SECONDS = 15
RETRY_PAUSES_SECONDS = (0.5, 2)
PAGE_SIZE = 100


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

    def runs_on(self, workflow: str, head: str) -> list[dict[str, Any]]:
        """A workflow's newest runs on a pull request's head commit, newest first."""
        path = f"actions/workflows/{quote(workflow, safe='')}/runs?event=pull_request&head_sha={head}"
        return list(self.get(path)["workflow_runs"])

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
