"""Repeating the gate's failed job on a pull request, once its verdict has been approved."""

import time

from regate.collector.ci.github_api import GitHub
from regate.datasets.support.errors import RegateError
from regate.warehouse.decisions.records import VerdictRecord

WAIT_SECONDS = 600
POLL_SECONDS = 10


def rerun_gate(verdict: VerdictRecord, workflow: str) -> str:
    """Says what was done. `workflow` is the file name of the gate's."""
    if not (number := verdict.code.pull_request):
        return f"Verdict {verdict.verdict_id} is about no pull request, so there is no job to repeat."
    with GitHub() as github:
        head = github.get(f"pulls/{number}")["head"]["sha"]
        if verdict.code.head_tree != github.get(f"git/commits/{head}")["tree"]["sha"]:
            raise RegateError(
                f"Pull request #{number} has changed since verdict {verdict.verdict_id}, and an approval covers only "
                f"the code that was judged. Wait for the gate's comment on {head[:7]}."
            )
        run = _failed_run(github, workflow, head)
        if run is None:
            return f"Pull request #{number} has no failed run of {workflow} to repeat."
        github.send("POST", f"actions/runs/{run}/rerun-failed-jobs")
    return f"The gate is running again on pull request #{number}."


def _failed_run(github: GitHub, workflow: str, head: str) -> int | None:
    """GitHub repeats only a finished run, and the gate comments while its teardown is still to come."""
    deadline = time.monotonic() + WAIT_SECONDS
    while (runs := github.runs_on(workflow, head)) and runs[0]["status"] != "completed":
        if time.monotonic() > deadline:
            raise RegateError(f"{workflow} is still running on {head[:7]}. Run it again once it has finished.")
        time.sleep(POLL_SECONDS)
    return runs[0]["id"] if runs and runs[0]["conclusion"] != "success" else None
