"""Following a change through git: from its branch to the commit that brought it into main.

A squash or a rebase gives a change new commits and, once main has moved on, new trees. Its patch ids stay.
"""

import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from regate.collector.ci.git import checkout_digest, git_output, is_for_people, resolve, tree_of
from regate.collector.ci.hunks import Hunk, hunks_since
from regate.warehouse.decisions.records import VerdictReview
from regate.warehouse.records import Code, Outline, RunInfo, RunRef
from regate.warehouse.storage.keys import digest

MOST_COMMITS = 2000  # of main that are searched for a merge
MOST_PATCHES = 100
# No context lines, so that main's edits nearby leave a patch id alone; and nothing that a user's settings can change.
_PATCH = (
    *("--patch", "--unified=0", "--inter-hunk-context=0", "--no-renames", "--no-color", "--no-ext-diff"),
    *("--no-textconv", "--no-relative", "--full-index", "--diff-algorithm=myers", "--src-prefix=a/", "--dst-prefix=b/"),
)


@dataclass(frozen=True)
class _Commit:
    id: str
    tree: str
    parents: list[str]
    subject: str


class MainLine:
    """Main's commits, as far as the tested code contains them. Git is asked only when there is a question."""

    def __init__(self, tested: RunInfo, runs: Sequence[RunInfo], releases: Sequence[RunRef] = ()) -> None:
        """`runs` are main's, newest first. Without pinned `releases`, merges before the oldest are of no interest."""
        self._tested, self._runs, self.releases = tested, runs, releases

    @cached_property
    def tip(self) -> str | None:
        """A branch's own commits never count, or new code on top of an accepted change would pass for its merge."""
        commit = self._tested.code.commit
        if commit is None or self._tested.role == "baseline":
            return commit and resolve(f"{commit}^{{commit}}")
        return self._shared_with(commit)

    def tested_change(self) -> tuple[str | None, list[Hunk]]:
        """Main's tree without the tested change, and what that changes in it."""
        code = self._tested.code
        is_on_main = self.tip and self.tip.startswith(code.commit or "") and not code.dirty
        base = self.tip and tree_of(f"{self.tip}^" if is_on_main else self.tip)
        return base, hunks_since(base, None if self._is_uncommitted_here else code.commit) if base else []

    def agent_patch(self, outline: Outline | None) -> str | None:
        """A digest of what the tested change edits in the agent's files, whatever else is squashed in with it."""
        tree, hunks = self.tested_change()
        uses, files = outline and outline.agent_uses, {hunk.file for hunk in hunks}
        if uses and "subprocess" not in uses:
            files = {file for file in files if f"file:{file}" in uses}
        else:
            files = {file for file in files if not is_for_people(file, tree or "")}
        return digest(*(part for hunk in hunks if hunk.file in files for part in hunk))[:16] if files else None

    def took_back(self, merge: str) -> bool:
        """Whether main has since undone some of that commit."""
        since = set(hunks_since(merge, self.tip))
        return any(hunk.undone() in since for hunk in hunks_since(f"{merge}^", merge))

    def merge_of(self, review: VerdictReview) -> str | None:
        """The first of main's commits that holds the reviewed change."""
        code = review.code
        commits, trees = {code.commit, code.head_commit}, {code.tree, code.head_tree}
        squashed = f"(#{code.pull_request})"
        for commit in self._commits:
            same = commit.tree in trees or commits.intersection([commit.id, *commit.parents[1:]])
            if (same and not code.dirty) or (code.pull_request and commit.subject.endswith(squashed)):
                return commit.id
        if not review.patches or not self._commits:
            return None
        for patches in (review.patches[:1], review.patches[1:]):
            if patches and all(patch in self._patches for patch in patches):
                last = {self._patches[patch] for patch in patches}
                return next(c.id for c in reversed(self._commits) if c.id in last)
        return None

    def contains(self, commit: str, merge: str) -> bool:
        return git_output("merge-base", "--is-ancestor", "--end-of-options", merge, commit) is not None

    def patches(self) -> tuple[str, ...]:
        """The patch id of all that the tested branch changes, and then of each of its commits."""
        code = self._tested.code
        head = code.head_commit or code.commit
        if head is None or self._tested.role == "baseline" or not (base := self._shared_with(head)):
            return ()
        if code.dirty:  # as it will be once it is committed, perhaps on another branch
            return (*_patch_ids("diff", *_PATCH, base, "--"),) if self._is_uncommitted_here else ()
        whole = _patch_ids("diff", *_PATCH, "--end-of-options", base, head, "--")
        each = _logged_patch_ids("--no-merges", f"--max-count={MOST_PATCHES}", "--end-of-options", f"{base}..{head}")
        return (*whole, *each) if whole else ()

    @cached_property
    def reviewed_code(self) -> Code:
        """A merge of a branch into main that adds nothing of its own is reviewed as that branch, as a test merge is."""
        code = self._tested.code
        if code.dirty or code.commit is None or code.head_commit not in (None, code.commit):
            return code
        parents = (git_output("rev-list", "--parents", "-1", "--end-of-options", code.commit, "--") or "").split()
        if len(parents) != 3:
            return code
        merged, main, head = parents
        if self._tested.role != "baseline" and self._shared_with(main) != main:
            return code
        if git_output("merge-tree", "--write-tree", main, head) != tree_of(merged):
            return code
        return code.model_copy(update={"head_commit": head, "head_tree": tree_of(head)})

    @cached_property
    def _is_uncommitted_here(self) -> bool:
        return self._tested.code.dirty and self._tested.checkout == checkout_digest()

    def _shared_with(self, commit: str) -> str | None:
        if not self._runs:
            return None
        branch, newest = self._runs[0].code.branch, self._runs[0].code.commit
        names = [f"refs/remotes/origin/{branch}", f"refs/heads/{branch}", f"{newest}^{{commit}}"]
        mains = list(filter(None, map(resolve, names)))
        return git_output("merge-base", "--end-of-options", commit, *mains) if mains else None

    @cached_property
    def _range(self) -> list[str]:
        oldest = None if self.releases or not self._runs else self._runs[-1].code.commit
        before = [f"^{found}"] if oldest and (found := resolve(f"{oldest}^{{commit}}")) else []
        return ["--first-parent", f"--max-count={MOST_COMMITS}", "--end-of-options", str(self.tip), *before]

    @cached_property
    def _commits(self) -> list[_Commit]:
        """Oldest first."""
        log = self.tip and git_output("log", "--no-show-signature", "--format=%H %T %P%x09%s", *self._range, "--")
        commits = []
        for line in reversed(log.split("\n") if log else []):
            fields, _, subject = line.partition("\t")
            name, tree, *parents = fields.split()
            commits.append(_Commit(name, tree, parents, subject))
        return commits

    @cached_property
    def _patches(self) -> dict[str, str]:
        return _logged_patch_ids("-m", *self._range)


def _logged_patch_ids(*arguments: str) -> dict[str, str]:
    return _patch_ids("log", "--no-show-signature", "--format=commit %H", *_PATCH, *arguments, "--")


def _patch_ids(*arguments: str) -> dict[str, str]:
    """Each patch id with its commit."""
    with subprocess.Popen(["git", *arguments], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as patches:
        found = subprocess.run(["git", "patch-id", "--stable"], stdin=patches.stdout, capture_output=True, text=True)
    return dict(line.split() for line in found.stdout.splitlines())
