"""What is stored of a file, a folder or a variable: enough to see a change, and nothing by which to guess a secret."""

import contextlib
import hashlib
import re
import sys
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from pathlib import Path, PurePath

from regate.collector.redaction.files import DOTENV, ONLY_A_SECRET, SETTINGS, variables_in
from regate.collector.redaction.redactor import Redactor
from regate.collector.uses.syntax import canonical, parsed

ABSENT, PRESENT, UNSET, SET = "absent", "present", "unset", "set"

_OF_THE_JOB = re.compile(
    r"(GITHUB|RUNNER|ACTIONS|GITLAB|BUILDKITE|CIRCLE|JENKINS|CODEBUILD|XDG|LC|SSH|PYTEST|UV|REGATE)_.*|CI(_.*)?"
    r"|(OLD)?PWD|TMPDIR|TE?MP|HOME|USERPROFILE|PATH|USER(NAME)?|LOGNAME|HOSTNAME|SHELL|SHLVL|TERM|COLUMNS|LINES|_"
    r"|(NO|FORCE)_COLOR|VIRTUAL_ENV|PYTHON[A-Z]*|(BUILD|JOB|RUN)_(ID|NUMBER|URL)"
    r"|(.*_)?(PORT|TIMEOUT(_(S|MS|SECS?|SECONDS))?)",
    re.IGNORECASE,
)
_PORT = re.compile(r"(://[^/\s]*|localhost|\d+\.\d+\.\d+\.\d+):\d{1,5}(?![\w@])")


def of_file(path: str, content: bytes | None, redactor: Redactor) -> str:
    name = PurePath(path).name
    if content is None:
        return ABSENT
    if name.endswith(".py"):
        return _of_python(content)
    if ONLY_A_SECRET.fullmatch(name):
        return PRESENT
    if DOTENV.fullmatch(name):
        values = variables_in(content)
        kept = sorted(key for key in values if not is_of_the_job(key))
        return _hash("\n".join(f"{key}={of_variable(key, values[key], redactor)}" for key in kept))
    if name.endswith(SETTINGS) and not content.startswith(b"\0"):
        content = redactor.text(content.decode("latin-1").encode("ascii", "backslashreplace").decode()).encode()
    return _hash(content if b"\0" in content else content.replace(b"\r\n", b"\n"))  # git may convert line ends


def of_folder(names: list[str] | None) -> str:
    return ABSENT if names is None else _hash("/".join(names))


def of_variable(name: str, value: str | None, redactor: Redactor) -> str:
    if value is None:
        return UNSET
    if redactor.is_secret_variable(name):
        return SET if value else UNSET  # CI gives an empty value for a secret that it lacks
    return _hash(_PORT.sub(r"\1", redactor.text(value)))


def with_hooks(fingerprints: dict[str, str], hooks: str | None) -> dict[str, str]:
    """Hooks make the world that a trial meets, as fixtures do, so they have a say in every score."""
    return {name: _hash(f"{mark}:{hooks}") for name, mark in fingerprints.items()} if hooks else fingerprints


def is_of_secrets(path: str) -> bool:
    return bool(DOTENV.fullmatch(name := PurePath(path).name) or ONLY_A_SECRET.fullmatch(name))


def is_of_the_job(variable: str) -> bool:
    """Whether it differs from one job or machine to the next without making the code another."""
    return bool(_OF_THE_JOB.fullmatch(variable))


@lru_cache(maxsize=4096)
def _of_python(source: bytes) -> str:
    tree = parsed(source)
    return _hash(canonical(tree) if tree else source)


def _hash(content: str | bytes) -> str:
    return hashlib.sha256(content if isinstance(content, bytes) else content.encode(errors="replace")).hexdigest()[:16]


def installed(path: Sequence[str]) -> dict[str, str]:
    return {name: version for name, (version, _) in _distributions(path).items()}


def providing(modules: Iterable[str], path: Sequence[str]) -> dict[str, str]:
    """The distributions that provide these top-level modules."""
    distributions = _distributions(path)
    wanted = set(modules) - sys.stdlib_module_names - {"regate"}
    found = {_normal(name) for name in wanted} & distributions.keys()
    if others := {name for name in wanted if _normal(name) not in found}:
        found |= {name for name, (_, folder) in distributions.items() if others & _modules_of(folder)}
    return {name: distributions[name][0] for name in found}


def is_installed_from_a_folder(module: str, packages: Path) -> bool:
    return any(
        '"file:' in origin.read_text(errors="replace") and module in _modules_of(origin.parent)
        for origin in packages.glob("*.dist-info/direct_url.json")
    )


def _distributions(path: Sequence[str]) -> dict[str, tuple[str, Path]]:
    found = {}
    for entry in reversed(path):
        for folder in Path(entry).glob("*.dist-info"):
            name, _, version = folder.stem.partition("-")
            found[_normal(name)] = (version, folder)
    return found


@cache
def _modules_of(folder: Path) -> set[str]:
    with contextlib.suppress(OSError):
        return set((folder / "top_level.txt").read_text(errors="replace").split())
    with contextlib.suppress(OSError):
        return set(re.findall(r"\n(\w+)(?:/|\.py,)", "\n" + (folder / "RECORD").read_text(errors="replace")))
    return set()


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()
