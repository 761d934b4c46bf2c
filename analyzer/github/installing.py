"""How a job installs the agent's packages as they are locked, and with which Python."""

import re
import subprocess
from pathlib import Path

from regate.collector.ci.git import git_output
from regate.collector.config import Config, interpreter_for
from regate.datasets.support.errors import RegateError

# Each of these tools runs apart, since the agent's Python may be too old for it.
_TOOL = "uvx --python '>=3.11' --from"
_BY_LOCK = {
    "pdm.lock": f"{_TOOL} 'pdm>=2,<3' pdm export --without-hashes | uv pip install --requirements -",
    "Pipfile.lock": f"{_TOOL} pipenv pipenv requirements --dev | uv pip install --requirements -",
    **{
        name: f"uv pip install --requirements {name}"
        for name in ("pylock.toml", "requirements.lock", "requirements.txt")
    },
}


def is_ignored(path: str | Path) -> bool:
    """By git, so that no job's checkout has it."""
    return bool(git_output("check-ignore", "--", str(path)))


def _in_checkout(path: str | Path) -> bool:
    return Path(path).is_file() and not is_ignored(path)


def install_command(root: Path) -> str | None:
    """A shell command, for the project in the working directory. `root` is its repository's."""
    if (lock := _uv_lock(root)) is not None:
        active = "" if _in_checkout("uv.lock") else " --active"  # else it would fill the workspace's environment
        # The lock may have regate from a path on this machine, which checking it would look for.
        how = "--frozen --no-install-package regate" if b'name = "regate"' in lock else "--locked"
        return f"uv sync {how}{active}"
    pyproject = _pyproject()
    if _in_checkout("poetry.lock"):
        in_place = not Path("src").is_dir() and b"packages" not in pyproject
        return f"{_TOOL} 'poetry>=2,<3' poetry install --no-interaction{' --no-root' if in_place else ''}"
    if _in_checkout("pdm.lock") and b"[build-system]" in pyproject:
        return f"{_BY_LOCK['pdm.lock']} && uv pip install --no-deps --editable ."
    for name, command in _BY_LOCK.items():
        if _in_checkout(name):
            return command
    if b"[build-system]" in pyproject or _in_checkout("setup.py"):
        return "uv pip install --editable ."
    # With only tools' settings in it, uv would try to build the folder as a package.
    declares = re.search(rb"^\s*\[project\]", pyproject, re.MULTILINE)
    return "uv pip install --requirements pyproject.toml" if declares else None


def python_version(config: Config) -> str | None:
    """That of the agent's interpreter, which need not be regate's. None when the project names its own."""
    if _in_checkout(".python-version") or b"requires-python" in _pyproject():
        return None
    python = interpreter_for(config)
    asking = [str(python), "-I", "-S", "-c", "import sys; print(*sys.version_info[:2], sep='.')"]
    try:
        return subprocess.run(asking, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        raise RegateError(f"The agent's Python, {python}, does not start. Make its environment again.") from None


def _uv_lock(root: Path) -> bytes | None:
    """The project's own, or that of a workspace which has it as a member."""
    if _in_checkout("uv.lock"):
        return Path("uv.lock").read_bytes()
    here = Path.cwd().resolve()
    for folder in here.parents:
        if folder.is_relative_to(root) and _in_checkout(folder / "uv.lock"):
            lock, member = (folder / "uv.lock").read_bytes(), here.relative_to(folder).as_posix()
            if any(f'source = {{ {kind} = "{member}" }}'.encode() in lock for kind in ("editable", "virtual")):
                return lock
    return None


def _pyproject() -> bytes:
    return Path("pyproject.toml").read_bytes() if _in_checkout("pyproject.toml") else b""
