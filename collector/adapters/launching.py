"""Starts a worker's process. It imports little, so that a command can do that before its own slow imports."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from regate.collector.config import Config, interpreter_for, is_agentcore
from regate.datasets.support.errors import RegateError

_BOOTSTRAP = Path(__file__).parents[1] / "worker" / "bootstrap.py"
_early: dict[Path, "Launched"] = {}


class Launched:
    """It runs none of users' code until it is asked to."""

    def __init__(self, python: Path) -> None:
        self.channel, theirs = socket.socketpair()
        lifeline, self._lifeline = os.pipe()
        self.crash_log = tempfile.TemporaryFile()  # noqa: SIM115
        passed = (theirs.fileno(), lifeline, self.crash_log.fileno())
        # As if its environment were active, so that the programs that the agent starts are its own too.
        path = os.environ.get("PATH", os.defpath)
        path = path if str(python) == sys.executable else f"{python.parent}{os.pathsep}{path}"
        try:
            self.process = subprocess.Popen(
                [python, "-u", _BOOTSTRAP, *map(str, passed)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env={**os.environ, "PATH": path, "PYTHONIOENCODING": "utf-8:backslashreplace"},
                pass_fds=passed,
                start_new_session=True,  # Ctrl-C is the parent's to handle, and one signal ends all that it starts
            )
        except OSError as error:
            raise RegateError(f"Cannot start the agent's Python, {python}: {error.strerror}.") from None
        finally:
            theirs.close()
            os.close(lifeline)

    def kill(self) -> None:
        """With all that it started."""
        is_running = self.process.poll() is None
        for group in _groups_under(self.process.pid) if is_running else [self.process.pid]:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(group, signal.SIGKILL)
        self.process.wait()
        os.close(self._lifeline)
        self.crash_log.close()


def launch(python: Path) -> Launched:
    return _early.pop(python, None) or Launched(python)


@contextmanager
def launched_early(config: Config, agent: str | None, python: str | None) -> Iterator[None]:
    """Have the first worker ready, if the agent will need one. The arguments are the command's options."""
    agent = agent or config.agent
    if agent and "://" not in agent and not is_agentcore(agent):
        with suppress(RegateError):  # it is raised again if the worker is really needed
            found = interpreter_for(config.model_copy(update={"python": Path(python)}) if python else config)
            _early[found] = Launched(found)
    try:
        yield
    finally:
        while _early:
            _, unused = _early.popitem()
            with unused.channel, unused.process:
                unused.kill()


def _groups_under(leader: int) -> set[int]:
    """Its own process group, and where /proc tells, those that its descendants have made, as MCP's client does."""
    children = defaultdict(list)
    for status in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, ValueError):
            parent, group = map(int, (status / "stat").read_bytes().rpartition(b")")[2].split()[1:3])
            children[parent].append((int(status.name), group))
    found = [(leader, leader)]
    for process, _ in found:  # which grows
        found += children.pop(process, [])
    return {process for process, group in found if process == group}
