"""Storage on a git branch. Names are fetched at once, a file when it is first read, and new files wait in a folder."""

import base64
import os
import random
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from threading import Lock

import pyarrow as pa

from regate.warehouse.storage.errors import MissingFileError, StorageError
from regate.warehouse.storage.folder import CLONE, Folder
from regate.warehouse.storage.interface import WAITING_WORKERS, Entry
from regate.warehouse.storage.keys import digest

BRANCH = "regate-warehouse"
MOST_REFUSALS = 3
RETRY_PAUSES_SECONDS = (0.5, 2)
RACE_PAUSE_SECONDS = 3  # at most, so that the losers do not meet again
_REF, _TIP = f"refs/heads/{BRANCH}", "refs/regate/tip"
_EMPTY = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"  # git's name for a file without content
_AUTHOR = ("-c", "user.name=regate", "-c", "user.email=github-actions[bot]@users.noreply.github.com")


class Branch(Folder):
    """A file that is only on the branch is listed with the size 0. `find` gives its true size."""

    workers = WAITING_WORKERS

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        self._clone = self.root / CLONE
        self._fetched = Folder(self._clone / "files")  # by git's name for the content
        self._wanted: set[str] = set()
        self._lock = Lock()
        self._removed: set[str] = set()
        self._read_names()

    @classmethod
    def clone(cls, remote: str, root: Path) -> "Branch":
        """From then on the folder opens as this branch. A branch that does not exist yet is empty."""
        (root / CLONE).mkdir(parents=True)
        git("init", "--quiet", "--bare", folder=root / CLONE)
        git("--git-dir=.", "remote", "add", "--", "origin", remote, folder=root / CLONE)
        branch = cls(root)
        branch._fetch_names()
        return branch

    def create(self, key: str, data: bytes) -> bool:
        return self._is_free(key) and super().create(key, data)

    def files(self, folder: str) -> Iterator[Entry]:
        for name in self._names(folder):
            key = f"{folder}/{name}"
            if entry := Entry(key, 0) if key in self._blobs else super().find(key):
                yield entry

    def walk(self, folder: str) -> Iterator[Entry]:
        files = {entry.name: entry for entry in self.files(folder)}
        for name in self._names(folder):
            yield from [files[name]] if name in files else self.walk(f"{folder}/{name}")

    def find(self, key: str) -> Entry | None:
        return Entry(key, self._content(key).stat().st_size) if key in self._blobs else super().find(key)

    def get(self, key: str) -> bytes | None:
        return self._content(key).read_bytes() if key in self._blobs else super().get(key)

    def open(self, entry: Entry) -> pa.NativeFile:
        return pa.OSFile(str(self._content(entry.key))) if entry.key in self._blobs else super().open(entry)

    def local_path(self, entry: Entry) -> Path:
        return self._content(entry.key) if entry.key in self._blobs else super().local_path(entry)

    def remove(self, key: str) -> None:
        """The branch loses the file when this object pushes."""
        if self._blobs.pop(key, None):
            self._removed.add(key)
            folder, _, name = key.rpartition("/")
            self._listings[folder].discard(name)
        super().remove(key)

    def stamp(self, folder: str) -> str:
        return digest(*self._names(folder))

    def push(self, message: str) -> None:
        """Add the folder's files to the branch, after whatever others have pushed meanwhile. None is replaced."""
        refusals = 0
        while changes := self._changes():
            commit = self._commit(changes, message, tip := self._tip)
            try:
                self._git("push", "--quiet", "--no-thin", "origin", f"{commit}:{_REF}")
            except StorageError as refusal:
                time.sleep(random.uniform(0, RACE_PAUSE_SECONDS))
                self._fetch_names()
                refusals += self._tip == tip  # else another job won, and however many wait, this one's turn will come
                if refusals == MOST_REFUSALS:
                    raise StorageError(
                        f"The branch {BRANCH} refused the push. Check its rules and run this again. {refusal}"
                    ) from None
            else:
                self._git("update-ref", _TIP, commit)
                self._read_names()
                return

    def replace_history(self, message: str) -> None:
        """Make the branch one commit of what it holds now, unless someone has pushed since it was fetched."""
        self._fetch_contents(self._blobs.values())
        commit = self._commit(self._changes(), message, None)
        try:
            self._git("push", "--quiet", f"--force-with-lease={_REF}:{self._tip}", "origin", f"{commit}:{_REF}")
        except StorageError as refusal:
            raise StorageError(
                f"The branch {BRANCH} is as it was. Either a job has just added to it, so run this again, or a rule "
                f"blocks force pushes. {refusal}"
            ) from None

    def _is_free(self, key: str) -> bool:
        """In git's index, a file would silently take the place of a folder, and a folder that of a file."""
        return not self._listings.get(key) and not any(
            path.as_posix() in self._blobs for path in (Path(key), *Path(key).parents)
        )

    def _changes(self) -> list[str]:
        """As `git update-index --index-info` reads them."""
        new = [key for key in visible_files(self.root) if self._is_free(key)]
        blobs = self._git("hash-object", "-w", "--stdin-paths", given=[str(self.root / key) for key in new]).split()
        gone = [f"0 {'0' * len(_EMPTY)}\t{key}" for key in sorted(self._removed)]
        return gone + [f"100644 {blob}\t{key}" for key, blob in zip(new, blobs, strict=True)]

    def _commit(self, changes: list[str], message: str, parent: str | None) -> str:
        self._git("read-tree", self._tip or "--empty")
        self._git("update-index", "--index-info", given=changes)
        tree = self._git("write-tree", "--missing-ok")
        return self._git(
            *_AUTHOR, "commit-tree", "--no-gpg-sign", tree, "-m", message, *(["-p", parent] if parent else [])
        )

    def _fetch_names(self) -> None:
        if self._ask("ls-remote", "origin", _REF):  # a failure raises, so it is never taken for an empty history
            self._ask("fetch", "--quiet", "--no-tags", "--depth=1", "--filter=blob:none", "origin", f"+{_REF}:{_TIP}")
        self._read_names()

    def _read_names(self) -> None:
        self._tip = self._git("for-each-ref", "--format=%(objectname)", _TIP)
        lines = self._git("ls-tree", "-rz", self._tip).split("\0")[:-1] if self._tip else []
        listed = {key: details.split()[2] for details, _, key in (line.partition("\t") for line in lines)}
        self._removed &= listed.keys()
        self._blobs = {key: blob for key, blob in listed.items() if key not in self._removed}
        self._listings: dict[str, set[str]] = defaultdict(set)
        for key in self._blobs:
            folder = key
            while folder:
                folder, _, name = folder.rpartition("/")
                self._listings[folder].add(name)

    def _names(self, folder: str) -> list[str]:
        return sorted({*super()._names(folder), *self._listings.get(folder, ())})

    def _holds_any(self, folder: str) -> bool:
        return bool(self._listings.get(folder)) or super()._holds_any(folder)

    def _content(self, key: str) -> Path:
        if not (blob := self._blobs.get(key)):
            raise MissingFileError(f"{self.location}/{key}")
        if not self._fetched.find(f"blobs/{blob}"):
            self._fetch_contents([blob])
            data = b"" if blob == _EMPTY else git("--git-dir=.", "cat-file", "blob", blob, folder=self._clone)
            self._fetched.create(f"blobs/{blob}", data)
        return self._fetched.root / "blobs" / blob

    def _fetch_contents(self, blobs: Iterable[str]) -> None:
        """What other threads ask for during one fetch goes into the next, together."""
        mine = set(blobs) - {_EMPTY}
        self._wanted.update(mine)
        with self._lock:
            if mine & (batch := self._wanted.copy()):
                fetch = ("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--filter=blob:none", "--stdin")
                self._ask("-c", "fetch.negotiationAlgorithm=noop", *fetch, "origin", given=sorted(batch))
                self._wanted -= batch

    def _ask(self, *arguments: str, given: Sequence[str] = ()) -> str:
        """One dropped connection must not cost a job its trials."""
        for pause in RETRY_PAUSES_SECONDS:
            with suppress(StorageError):
                return self._git(*arguments, given=given)
            time.sleep(pause)
        return self._git(*arguments, given=given)

    def _git(self, *arguments: str, given: Iterable[str] = ()) -> str:
        command = ("--git-dir=.", "-c", "gc.auto=0", "-c", "maintenance.auto=false", *arguments)
        return os.fsdecode(git(*command, folder=self._clone, given=given)).rstrip("\n")


def visible_files(root: Path) -> list[str]:
    """The keys of a folder's plain files, without any that is hidden, a link or has an unprintable name."""
    found = []
    for folder, inner, names in os.walk(root):
        inner[:] = [name for name in inner if not name.startswith(".")]
        paths = (Path(folder, name) for name in names if not name.startswith("."))
        found += [path.relative_to(root).as_posix() for path in paths if path.is_file() and not path.is_symlink()]
    return sorted(key for key in found if key.isprintable())


def git(*arguments: str, folder: Path | None = None, given: Iterable[str] = ()) -> bytes:
    """Runs git, which in GitHub Actions signs in with the job's token. The token is written to no file."""
    environment = os.environ.copy()
    if (token := os.getenv("GITHUB_TOKEN")) and (server := os.getenv("GITHUB_SERVER_URL")):
        header = f"Authorization: Basic {base64.b64encode(f'x-access-token:{token}'.encode()).decode()}"
        count = int(environment.get("GIT_CONFIG_COUNT") or 0)
        for place, value in enumerate(("", header), count):  # the first drops one that a checkout has left
            environment |= {
                f"GIT_CONFIG_KEY_{place}": f"http.{server}/.extraheader",
                f"GIT_CONFIG_VALUE_{place}": value,
            }
        environment["GIT_CONFIG_COUNT"] = str(count + 2)
    lines = os.fsencode("".join(f"{line}\n" for line in given))
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, env=environment, input=lines, capture_output=True)
    except OSError as error:
        raise StorageError(f"Cannot run git: {error.strerror}.") from None
    if done.returncode:
        raise StorageError(f"git said: {' '.join(done.stderr.decode(errors='replace').split())[:600]}")
    return done.stdout
