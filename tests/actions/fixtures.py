"""Import these where they are needed, as `from tests.actions.fixtures import github  # noqa: F401`."""

import itertools

import pytest

from tests.actions import openapi
from tests.actions.github import GitHubStandIn
from tests.actions.repository import Repository


@pytest.fixture
def github():
    with GitHubStandIn() as stand_in:
        yield stand_in
    if openapi.DESCRIPTION.exists():
        assert [fault for exchange in stand_in.exchanges for fault in openapi.mismatches(*exchange)] == []


@pytest.fixture
def repository(tmp_path, github, monkeypatch):
    repository = Repository(tmp_path / "shop", github)
    monkeypatch.chdir(repository.folder)
    return repository


@pytest.fixture
def enter_job(tmp_path, repository, monkeypatch):
    """Puts this process in a job of the event, in a fresh checkout. Gives the folder of the runner's files."""
    numbers = itertools.count()

    def enter(event, depth=0):
        folder = tmp_path / f"job-{next(numbers)}"
        monkeypatch.chdir(repository.check_out(event, folder / "workspace", depth))
        given = {"GITHUB_TOKEN": event.token, "REGATE_WAREHOUSE": str(tmp_path / "warehouse")}
        for name, value in (event.variables(repository.github, folder) | given).items():
            monkeypatch.setenv(name, value)
        return folder

    return enter
