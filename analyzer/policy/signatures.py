"""Who decided, and why: what every review and policy version is kept with."""

import getpass
from contextlib import suppress

from regate.collector.ci.git import git_output
from regate.collector.config import load_config
from regate.collector.redaction.redactor import Redactor
from regate.datasets.support.errors import RegateError

LONGEST_AUTHOR = 200
LONGEST_REASON = 4000


def local_author() -> str:
    """Who is at this machine: git's user, or else the login name."""
    with suppress(KeyError, OSError):
        return git_output("config", "user.name") or getpass.getuser()
    raise RegateError("It is not known who you are. Give your name with --author.")


def checked_author(author: str) -> str:
    return _redactor().name(_checked(" ".join(author.split()), "An author", LONGEST_AUTHOR))


def checked_reason(reason: str) -> str:
    return _redactor().text(_checked(reason.strip(), "A reason", LONGEST_REASON))


def _checked(text: str, what: str, longest: int) -> str:
    if not text:
        raise RegateError(f"{what} is needed: it is kept with the decision, for whoever reads it later.")
    if len(text) > longest:
        raise RegateError(f"{what} may have {longest:,} characters, not {len(text):,}.")
    return text


def _redactor() -> Redactor:
    return Redactor(load_config().secret_variables())
