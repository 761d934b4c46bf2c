"""How a job installs the agent's packages as they are locked, and with which Python."""

import subprocess
from pathlib import Path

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


def install_command(root: Path) -> str | None:
    """A shell command, for the project in the working directory. `root` is its repository's."""
    if (lock := _uv_lock(root)) is not None:
        active = "" if Path("uv.lock").is_file() else " --active"  # else it would fill the workspace's environment
        # The lock may have regate from a path on this machine, which checking it would look for.
        how = "--frozen --no-install-package regate" if b'name = "regate"' in lock else "--locked"
        return f"uv sync {how}{active}"
    if Path("poetry.lock").is_file():
        in_place = not Path("src").is_dir() and b"packages" not in _pyproject()
        return f"{_TOOL} 'poetry>=2,<3' poetry install --no-interaction{' --no-root' if in_place else ''}"
    if Path("pdm.lock").is_file() and b"[build-system]" in _pyproject():
        return f"{_BY_LOCK['pdm.lock']} && uv pip install --no-deps --editable ."
    for name, command in _BY_LOCK.items():
        if Path(name).is_file():
            return command
    if b"[build-system]" in _pyproject() or Path("setup.py").is_file():
        return "uv pip install --editable ."
    return "uv pip install --requirements pyproject.toml" if _pyproject() else None


def python_version(config: Config) -> str | None:
    """That of the agent's interpreter, which need not be regate's. None when the project names its own."""
    if Path(".python-version").is_file() or b"requires-python" in _pyproject():
        return None
    python = interpreter_for(config)
    asking = [str(python), "-I", "-S", "-c", "import sys; print(*sys.version_info[:2], sep='.')"]
    try:
        return subprocess.run(asking, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        raise RegateError(f"The agent's Python, {python}, does not start. Make its environment again.") from None


def _uv_lock(root: Path) -> bytes | None:
    """The project's own, or that of a workspace which has it as a member."""
    if Path("uv.lock").is_file():
        return Path("uv.lock").read_bytes()
    here = Path.cwd().resolve()
    for folder in here.parents:
        if folder.is_relative_to(root) and (folder / "uv.lock").is_file():
            lock, member = (folder / "uv.lock").read_bytes(), here.relative_to(folder).as_posix()
            if any(f'source = {{ {kind} = "{member}" }}'.encode() in lock for kind in ("editable", "virtual")):
                return lock
    return None


def _pyproject() -> bytes:
    return Path("pyproject.toml").read_bytes() if Path("pyproject.toml").is_file() else b""
