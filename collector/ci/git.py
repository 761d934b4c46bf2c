"""Which code is under test, from git and from the CI job."""

import hashlib
import os
import re
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

from regate.collector.ci.systems import code_from_ci, in_ci
from regate.warehouse.records import Code, Role

_MAIN_BRANCHES = ("main", "master")
_SOURCE_SUFFIXES = (".py", ".js", ".ts", ".yaml", ".yml", ".toml", ".jinja", ".j2", ".prompt")
_PROSE = (".md", ".rst")
_FOR_PEOPLE = re.compile(r"(README|CHANGELOG|CONTRIBUTING|LICEN[CS]E|NOTICE|AUTHORS)([-_.][\w-]+)*", re.IGNORECASE)
_TWO_HASHES = re.compile(r"^([0-9a-f]{40,64} [0-9a-f]{40,64})$", re.MULTILINE)
_CHANGED_FILE = re.compile(r"^:\d+ \d+ (\w+) (\w+) \w+\t(.*)", re.MULTILINE)
_CACHE = re.compile(r"(^|/)(__pycache__/|[^/]+\.egg-info/)|\.pyc$")
_OUTPUT = re.compile(r"(^|/)(\.|(report|junit|verdict|gate|result)[^/]*(/|\.(md|json|html|txt))$)|\.(log|xml)$")


def describe_code(branch: str | None = None, ignore: Iterable[str | Path] = ()) -> Code:
    """The checkout in the working directory. `branch` overrides its branch; changes under `ignore` leave it clean."""
    job = code_from_ci()
    found = (git_output("rev-parse", "HEAD", "HEAD^{tree}", "--abbrev-ref", "HEAD") or "").splitlines()
    if len(found) != 3:
        return (job or Code()).model_copy(update={"branch": branch} if branch else {})
    commit, tree, checked_out = found
    if job is None:
        job = Code(branch=None if checked_out == "HEAD" else checked_out)
    elif job.commit != commit and job.pull_request is None:
        job = Code()  # the workflow checked out something else, so the job's branch says nothing of it
    head = job.head_commit or (job.pull_request and resolve("HEAD^2")) or commit
    return Code(
        branch=branch or job.branch,
        commit=commit,
        tree=tree,
        dirty=bool(changed_files(ignore)),
        head_commit=head,
        head_tree=tree if head == commit else job.head_tree or tree_of(head),
        pull_request=job.pull_request,
    )


def role_of(code: Code, main_branch: str | None = None, *, branch_given: bool = False) -> Role:
    """Only main's own code makes a baseline. Naming the branch vouches for a checkout with changes."""
    on_main = is_main(code.branch, main_branch) and code.pull_request is None
    return "baseline" if on_main and (branch_given or not code.dirty) else "candidate"


def is_main(branch: str | None, main_branch: str | None = None) -> bool:
    return branch in ((main_branch,) if main_branch else _MAIN_BRANCHES)


def default_branch_of_checkout() -> str:
    if remote := git_output("symbolic-ref", "--short", "refs/remotes/origin/HEAD"):
        return remote.removeprefix("origin/")
    branches = (git_output("branch", "--format=%(refname:short)") or "").split()
    usual = (branch for branch in branches if is_main(branch))
    return next(usual, None) or _first_branch() or git_output("branch", "--show-current") or "main"


def _first_branch() -> str | None:
    """A repository that was not cloned has no origin/HEAD. The branch that it began with is then its default."""
    began = git_output("log", "--walk-reflogs", "--branches", "--grep-reflog=^commit (initial)", "--format=%gd")
    return began.splitlines()[-1].rpartition("@{")[0] if began else None


def tree_of(commit: str) -> str | None:
    """None when this clone lacks the commit."""
    return resolve(f"{commit}^{{tree}}")


def ancestors(commit: str) -> list[str] | None:
    """The commit and all that it contains, children before parents. None when this clone lacks it."""
    commits = git_output("rev-list", "--date-order", "--end-of-options", commit, "--")
    return None if commits is None else commits.split()


def is_shallow() -> bool:
    return git_output("rev-parse", "--is-shallow-repository") == "true"


def checkout_digest(ignore: Iterable[str | Path] = ()) -> str | None:
    """Equal for checkouts whose tracked files are equal. None outside a git repository with a commit."""
    found = (git_output("rev-parse", "--show-toplevel", "HEAD^{tree}") or "").splitlines()
    if len(found) != 2:
        return None
    root, state = Path(found[0]), hashlib.sha256(found[1].encode())
    for path in _differing(root, ignore, untracked=False):
        state.update(os.fsencode(path) + _state_of(root / path))
    return state.hexdigest()[:16]


def _state_of(path: Path) -> bytes:
    if not path.is_dir():
        return path.read_bytes() if path.is_file() else b""
    of_submodule = (
        git_output("-C", str(path), *asked) for asked in (["rev-parse", "HEAD"], ["diff-index", "-p", "HEAD"])
    )
    return os.fsencode("".join(filter(None, of_submodule)))


def changed_files(ignore: Iterable[str | Path] = ()) -> list[str]:
    """What makes the checkout differ from its commit: any edit of a tracked file, and new files that look like source.

    A CI job starts from the commit alone, so there every new file is the job's own output.
    """
    return _differing(Path(git_output("rev-parse", "--show-toplevel") or "."), ignore, untracked=not in_ci())


def untracked_files() -> set[str]:
    """Those that git does not ignore, from the repository's root. Hidden files, such as .env, and logs stay out."""
    listing = git_output("ls-files", "-z", "--others", "--exclude-standard", "--full-name", ":/")
    return {path for path in (listing or "").split("\0") if path and not _OUTPUT.search(path)}


def files_between(tree: str, other: str) -> list[str] | None:
    """None when this clone lacks one of the trees."""
    listing = git_output("diff-tree", "-r", "-z", "--name-only", "--end-of-options", tree, other)
    return None if listing is None else list(filter(None, listing.split("\0")))


def changes_between(trees: Sequence[tuple[str, str]]) -> list[dict[str, tuple[str, str]]]:
    """For each pair, the files that differ, with their two blobs."""
    diffs = diffs_of(trees, "-c", "core.quotePath=off", "diff-tree", "--stdin", "-r")
    return [{path: (before, after) for before, after, path in _CHANGED_FILE.findall(diff)} for diff in diffs]


def diffs_of(trees: Sequence[tuple[str, str]], *diff_tree: str) -> list[str]:
    """What one `diff-tree --stdin` says of each pair. Nothing where this clone lacks one of the trees."""
    asked = [" ".join(pair) for pair in trees]
    given = "".join(f"{line}\n" for line in dict.fromkeys(asked) if _TWO_HASHES.fullmatch(line))
    _, *parts = _TWO_HASHES.split(git_output(*diff_tree, given=given) or "")
    found = dict(zip(parts[::2], parts[1::2], strict=True))
    return [found.get(line, "") for line in asked]


def is_for_people(path: str, tree: str) -> bool:
    """A README and its like, or prose that no other kind of file names, by its own name or by its folder's."""
    file = PurePosixPath(path)
    if _FOR_PEOPLE.fullmatch(file.name) and file.suffix in ("", ".txt", *_PROSE):
        return True
    if file.suffix not in _PROSE:
        return False
    patterns = [f"-e{name}" for name in (file.stem, *file.parts[:-1], f"*{file.suffix}")]
    skipped = [f":(top,exclude)*{suffix}" for suffix in _PROSE]
    return git_output("grep", "--quiet", "--fixed-strings", *patterns, tree, "--", ":/", *skipped) is None


def _differing(root: Path, ignore: Iterable[str | Path], *, untracked: bool) -> list[str]:
    status = git_output(
        "status", "--porcelain", "-z", "--no-renames", f"--untracked-files={'normal' if untracked else 'no'}"
    )
    if status is None:
        return ["."]  # not known to be clean
    ignored = [Path(path).resolve() for path in ignore]
    entries = [(entry[:2], entry[3:]) for entry in status.split("\0") if entry]
    return [
        path
        for state, path in entries
        if not _CACHE.search(path)
        and not any((root / path).is_relative_to(folder) for folder in ignored)
        and (state != "??" or _looks_like_source(root, path))
    ]


def _looks_like_source(root: Path, path: str) -> bool:
    if _OUTPUT.search(path):
        return False
    beside_tracked_files = len(PurePosixPath(path).parts) > 1
    return beside_tracked_files or path.endswith(_SOURCE_SUFFIXES) or any((root / path).glob("*.py"))


def resolve(revision: str) -> str | None:
    """Its full hash, or None."""
    return git_output("rev-parse", "--verify", "--quiet", "--end-of-options", revision)


def git_output(*arguments: str, given: str = "") -> str | None:
    try:
        done = subprocess.run(["git", "--no-optional-locks", *arguments], capture_output=True, input=given.encode())
    except FileNotFoundError:
        return None
    return os.fsdecode(done.stdout).rstrip("\n") if done.returncode == 0 else None
