"""What regate asks of the CI system that it runs in. Another system gets a module beside `github`, and a line here."""

import os

from regate.collector.ci import github
from regate.warehouse.records import Code


def in_ci() -> bool:
    return os.environ.get("CI", "").lower() not in ("", "0", "false") or github.in_github_actions()


def is_scheduled() -> bool:
    """Whether a clock started the job, as it does the nightly run."""
    return "schedule" in (os.environ.get("GITHUB_EVENT_NAME"), os.environ.get("CI_PIPELINE_SOURCE"))


def code_from_ci() -> Code | None:
    """The branch, commit and pull request that the job was started for."""
    return github.code_of_event()


def log_is_shared() -> bool:
    """Whether everyone who can see the repository can read what is printed."""
    return github.in_github_actions()


def log_hides_text() -> bool:
    """A re-run with debug logging asks for all of it."""
    return log_is_shared() and not github.is_debugging()
