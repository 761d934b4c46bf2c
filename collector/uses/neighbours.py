"""Keeps two agents of one repository from sharing a history because their suites have one name."""

from pathlib import Path

from regate.collector.config import CONFIG_FILE, Config
from regate.datasets.support.errors import RegateError
from regate.warehouse.store import StoredRun


def repository_root(config: Config) -> Path:
    """Outside a git repository, the folder of regate.toml."""
    folder = config.folder.resolve()
    return next((each for each in (folder, *folder.parents) if (each / ".git").exists()), folder)


def folder_in_repository(config: Config) -> str:
    return config.folder.resolve().relative_to(repository_root(config)).as_posix()


def refuse_a_neighbours(run: StoredRun, config: Config) -> None:
    """A project that has moved has left no regate.toml behind, and keeps its history."""
    folder = run.outline.folder if run.outline else None
    if folder in (None, folder_in_repository(config)) or not (config.folder / CONFIG_FILE).is_file():
        return
    if (repository_root(config) / (theirs := Path(folder or "", CONFIG_FILE))).is_file():
        raise RegateError(
            f"The history of {run.info.series} is that of the agent in {theirs.as_posix()}. Give this suite a `name` "
            f"of its own, or set `variant` in {config.folder / CONFIG_FILE}."
        )
