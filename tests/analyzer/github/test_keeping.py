"""What the job that can write takes from the job that ran the agent."""

import os

import pytest

from regate.analyzer.github.keeping import LARGEST_FILE, take_over
from regate.datasets.support.errors import RegateError
from regate.warehouse.runs.recordings import recordings_key
from regate.warehouse.storage.branch import Branch
from regate.warehouse.store import Warehouse
from tests.warehouse.examples import ids, run


def test_a_file_too_large_for_github_costs_a_run_only_if_it_is_the_run(repository, tmp_path, capsys):
    added = Warehouse(folder := tmp_path / "added")
    added.store_recordings(ref := added.store_run(*run("main")), {"a": [b"calls"]})
    os.truncate(folder / recordings_key(ref), LARGEST_FILE + 1)
    take_over(branch := Branch.clone(repository.folder.as_uri(), tmp_path / "job"), folder)
    assert (ids(Warehouse(branch).all_runs()), branch.find(recordings_key(ref))) == (["main"], None)
    assert "::warning title=regate::The run is kept without its recordings" in capsys.readouterr().err

    os.truncate(folder / ref.key, LARGEST_FILE + 1)
    with pytest.raises(RegateError, match="--s3"):
        take_over(branch, folder)
