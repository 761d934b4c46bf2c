"""A change as the lines that it replaces, by which it is known wherever in a file it is made or taken back."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from regate.collector.ci.git import diffs_of, git_output

_WITHOUT_LARGE_FILES = ("-c", "core.bigFileThreshold=1m", "-c", "core.quotePath=off")
_LINES = ("--patch", "--unified=0", "--no-prefix", "--no-renames")


class Hunk(NamedTuple):
    file: str
    removed: str
    added: str

    def undone(self) -> "Hunk":
        return Hunk(self.file, self.added, self.removed)


def hunks_since(base: str, code: str | None) -> list[Hunk]:
    """From one commit or tree to another, or with None to the working tree."""
    command = ["diff-tree", "-r"] if code else ["diff-index"]
    sides = filter(None, [base, code])
    return _hunks(git_output(*_WITHOUT_LARGE_FILES, *command, *_LINES, "--end-of-options", *sides, "--") or "")


def hunks_between(trees: Sequence[tuple[str, str]], files: Iterable[str]) -> list[list[Hunk]]:
    """For each pair, in those files."""
    paths = (f":(top,literal){file}" for file in sorted(files))
    return list(
        map(_hunks, diffs_of(trees, *_WITHOUT_LARGE_FILES, "diff-tree", "--stdin", "-r", *_LINES, "--", *paths))
    )


def _hunks(patch: str) -> list[Hunk]:
    found = []
    for of_file in re.split(r"^diff --git ", patch, flags=re.MULTILINE)[1:]:
        twice = of_file.partition("\n")[0]
        for hunk in re.split(r"^@@ .*\n", of_file, flags=re.MULTILINE)[1:]:
            lines = [line.rstrip() for line in hunk.split("\n") if line[1:].strip()]
            removed, added = ("\n".join(line[1:] for line in lines if line[0] == sign) for sign in "-+")
            if removed != added:
                found.append(Hunk(twice[: len(twice) // 2], removed, added))
    return found
