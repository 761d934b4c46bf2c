"""A git repository as GitHub hosts it, and the events that its changes start."""

import json
import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from tests.actions import openapi
from tests.actions.github import READ_ONLY_TOKEN, REPOSITORY, SERVER, TOKEN


def git(folder, *arguments):
    return subprocess.run(["git", "-C", folder, *arguments], check=True, capture_output=True, text=True).stdout.strip()


@dataclass
class Event:
    name: str
    ref: str
    sha: str
    branch: str  # what a workflow's `branches` filter sees
    payload: dict = field(default_factory=dict)
    from_fork: bool = False
    actor: str = "maintainer"

    @property
    def token(self):
        return READ_ONLY_TOKEN if self.from_fork else TOKEN

    def variables(self, github, folder):
        """What the runner sets for a step, with its files in `folder`."""
        if openapi.WEBHOOKS.exists():
            assert openapi.payload_mismatches(self.name, self.payload) == []
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "event.json").write_text(json.dumps(self.payload))
        return {
            "CI": "true",
            "GITHUB_ACTIONS": "true",
            "GITHUB_API_URL": github.url,
            "GITHUB_SERVER_URL": SERVER,
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_TRIGGERING_ACTOR": "maintainer",
            "GITHUB_ACTOR": self.actor,
            "GITHUB_ENV": str(folder / "env"),
            "GITHUB_EVENT_NAME": self.name,
            "GITHUB_EVENT_PATH": str(folder / "event.json"),
            "GITHUB_REF": self.ref,
            "GITHUB_SHA": self.sha,
            "GITHUB_OUTPUT": str(folder / "output"),
            "GITHUB_STEP_SUMMARY": str(folder / "summary"),
        }


def read_outputs(path):
    text = Path(path).read_text() if Path(path).exists() else ""
    found = re.finditer(r"^([\w-]+)(?:=([^\n]*)|<<(\w+)\n(.*?)\n\3)$", text, re.MULTILINE | re.DOTALL)
    return {entry[1]: entry[4] if entry[3] else entry[2] for entry in found}


class Repository:
    def __init__(self, folder, github):
        self.folder, self.github = folder, github
        self.pulls = {}
        self.private = True
        folder.mkdir(exist_ok=True)
        self.git("init", "--quiet", "--initial-branch=main")
        self.git("config", "uploadpack.allowFilter", "true")
        self.git("config", "uploadpack.allowAnySHA1InWant", "true")

    def git(self, *arguments):
        return git(self.folder, *arguments)

    def commit(self, branch, files=None, start="main"):
        """Commit the files, and whatever else is in the folder, to a branch that is made if need be."""
        if self.git("branch", "--list"):
            self.git(
                "checkout", "--quiet", *([branch] if self.git("branch", "--list", branch) else ["-b", branch, start])
            )
        for name, text in (files or {}).items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", f"Change {branch}")
        return self.git("rev-parse", "HEAD")

    def read(self, name, branch="main"):
        return self.git("show", f"{branch}:{name}") + "\n"

    def on_branch(self, name="push", branch="main", **payload):
        return Event(name, f"refs/heads/{branch}", self.git("rev-parse", branch), branch, payload)

    def pull_request(self, branch, base="main", fork_branch=None):
        """Open or update the branch's pull request. With `fork_branch`, it comes from that branch of a fork."""
        number = self.pulls.setdefault(branch, len(self.pulls) + 1)
        head = self.github.heads[number] = self.git("rev-parse", branch)
        self.github.trees[head] = self.git("rev-parse", f"{head}^{{tree}}")
        merge = self._merged(base, head, base, head)
        self.git("update-ref", f"refs/pull/{number}/merge", merge)
        owner, name = ("stranger", fork_branch) if fork_branch else ("acme", branch)
        pull = {
            "number": number,
            "title": "$(touch title-reached-a-shell)",
            "head": {"sha": head, "ref": name, "label": f"{owner}:{name}", "repo": {"full_name": f"{owner}/shop"}},
            "base": {"sha": self.git("rev-parse", base), "ref": base, "repo": {"full_name": REPOSITORY}},
        }
        return Event(
            "pull_request",
            f"refs/pull/{number}/merge",
            merge,
            base,
            {"action": "synchronize", "pull_request": pull},
            bool(fork_branch),
        )

    def merge_group(self, branch, base="main"):
        """A queue that squashes, so its commit does not contain the pull request's head."""
        base_sha = self.git("rev-parse", base)
        ref = f"refs/heads/gh-readonly-queue/{base}/pr-{self.pulls[branch]}-{base_sha}"
        commit = self._merged(base, branch, base)
        self.git("update-ref", ref, commit)
        group = {"head_sha": commit, "head_ref": ref, "base_sha": base_sha, "base_ref": f"refs/heads/{base}"}
        return Event("merge_group", ref, commit, base, {"action": "checks_requested", "merge_group": group})

    def merge(self, branch, base="main"):
        self.git("checkout", "--quiet", base)
        self.git("merge", "--quiet", "--no-ff", "--no-edit", branch)
        return self.on_branch("push", base)

    def check_out(self, event, folder, depth=0):
        """As actions/checkout does: the event's commit, and with depth 0 every branch too."""
        folder.mkdir(parents=True, exist_ok=True)
        git(folder, "init", "--quiet")
        wanted = [f"--depth={depth}"] if depth else ["+refs/heads/*:refs/remotes/origin/*"]
        git(folder, "-c", "protocol.version=2", "fetch", "--quiet", self.folder.as_uri(), *wanted, event.sha)
        branch = ["-B", event.ref.removeprefix("refs/heads/")] if event.ref.startswith("refs/heads/") else []
        git(folder, "checkout", "--quiet", *branch, event.sha)
        return folder

    def _merged(self, base, head, *parents):
        tree = self.git("merge-tree", "--write-tree", base, head)
        return self.git(
            "commit-tree", tree, *(f"-p{self.git('rev-parse', parent)}" for parent in parents), "-m", "Merge"
        )
