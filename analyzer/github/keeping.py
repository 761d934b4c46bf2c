"""The history branch as a job sees it, and what may be added to it from a job that ran the agent."""

import os
import tempfile
from pathlib import Path

from regate.analyzer.github.publish import annotate
from regate.analyzer.github.starting import is_change
from regate.collector.ci.github import repository_url
from regate.datasets.support.errors import RegateError
from regate.warehouse.runs import recordings
from regate.warehouse.storage.branch import BRANCH, Branch, visible_files
from regate.warehouse.store import Warehouse

# Main's job stores a candidate too, when a merge touches nothing.
CHANGE_ADDS = ("runs/role=candidate/", "index/candidate/", "runs/role=judging/", "index/judging/", "verdicts/")
MAIN_ADDS = (*CHANGE_ADDS, "runs/role=baseline/", "index/baseline/")
LARGEST_FILE = 100 * 2**20  # that GitHub takes in a push


def open_branch(folder: Path | None = None) -> Branch:
    return Branch.clone(repository_url(), folder or Path(tempfile.mkdtemp(dir=os.environ.get("RUNNER_TEMP"))))


def take_over(branch: Branch, added: Path) -> int:
    """The agent's code could write anything in `added`, so only new files in this event's folders are taken."""
    folders = CHANGE_ADDS if is_change() else MAIN_ADDS
    allowed = (key for key in visible_files(added) if key.startswith(folders) and _fits(key, added / key))
    return sum(branch.create(key, (added / key).read_bytes()) for key in allowed)


def _fits(key: str, path: Path) -> bool:
    """GitHub would refuse the whole push, and a baseline is worth more than its recordings."""
    if path.stat().st_size <= LARGEST_FILE:
        return True
    problem = f"{key} is larger than GitHub allows. A bucket has room: `analyzer init --update --s3`."
    if not key.startswith(recordings.FOLDER):
        raise RegateError(problem)
    annotate("warning", "regate", f"The run is kept without its recordings, so changes get live trials. {problem}")
    return False


def require_kept(branch: Branch, name: str) -> None:
    """The gate's comment names a verdict before the next job has pushed it. A run's id stands for its verdict."""
    if not any(name in (ref.verdict_id, ref.run_id) for ref in Warehouse(branch).all_verdicts()):
        raise RegateError(
            f"The branch {BRANCH} has no verdict {name!r}. Check the id, and that the job `regate keep` of its pull "
            "request has succeeded. Then run this again."
        )


def push(branch: Branch) -> None:
    branch.push(f"Add from {os.environ.get('GITHUB_WORKFLOW')}, run {os.environ.get('GITHUB_RUN_ID')}")
