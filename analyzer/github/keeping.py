"""The history branch as a job sees it, and what may be added to it from a job that ran the agent."""

import os
import tempfile
from pathlib import Path

from regate.analyzer.github.starting import is_change
from regate.collector.ci.github import repository_url
from regate.warehouse.storage.branch import Branch, visible_files

# Main's job stores a candidate too, when a merge touches nothing.
CHANGE_ADDS = ("runs/role=candidate/", "index/candidate/", "runs/role=judging/", "index/judging/", "verdicts/")
MAIN_ADDS = (*CHANGE_ADDS, "runs/role=baseline/", "index/baseline/")


def open_branch(folder: Path | None = None) -> Branch:
    return Branch.clone(repository_url(), folder or Path(tempfile.mkdtemp(dir=os.environ.get("RUNNER_TEMP"))))


def take_over(branch: Branch, added: Path) -> int:
    """The agent's code could write anything in `added`, so only new files in this event's folders are taken."""
    folders = CHANGE_ADDS if is_change() else MAIN_ADDS
    allowed = (key for key in visible_files(added) if key.startswith(folders))
    return sum(branch.create(key, (added / key).read_bytes()) for key in allowed)


def push(branch: Branch) -> None:
    branch.push(f"Add from {os.environ.get('GITHUB_WORKFLOW')}, run {os.environ.get('GITHUB_RUN_ID')}")
