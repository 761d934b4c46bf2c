"""Commands as they are typed in the project where the dashboard was started."""

import os
from contextlib import suppress
from functools import cache

from regate.collector.ci.git import default_branch_of_checkout, is_main
from regate.collector.config import load_config
from regate.datasets.support.errors import RegateError


def launcher() -> str:
    """Whoever started the dashboard through uv has the other commands only through uv."""
    return "uv run " if "UV_RUN_RECURSION_DEPTH" in os.environ else ""


@cache
def main_branch() -> str:
    with suppress(RegateError):
        if named := load_config().main_branch:
            return named
    return branch if is_main(branch := default_branch_of_checkout()) else "main"


def no_baseline() -> str:
    collector, branch = f"{launcher()}collector", f"--branch {main_branch()}"
    return f"Record one with `{collector} run {branch}` or `{collector} import FILE {branch}`."
