import json
import re
import subprocess
import sys
from contextlib import suppress
from datetime import timedelta
from itertools import count
from pathlib import Path

import pytest

from regate.warehouse.runs import intake
from regate.warehouse.storage.errors import StorageError
from regate.warehouse.store import Warehouse
from regate.warehouse.upkeep.checking import check
from tests.warehouse.examples import ids, run
from tests.warehouse.writers import ROWS

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the writers are forked")


def writers(job, warehouse):
    command = [sys.executable, "-m", "tests.warehouse.writers", job, warehouse.location]
    return json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[2]))


def row_counts(warehouse):
    return {found.ref.run_id: found.scores.num_rows for found in warehouse.read_runs(warehouse.all_runs(), ["score"])}


def test_sixteen_writers_at_once_store_every_run_in_a_new_warehouse(warehouse):
    assert writers("distinct", warehouse) == [0] * 16
    assert row_counts(warehouse) == {f"r{number}": ROWS for number in range(16)}


def test_of_different_runs_under_one_id_exactly_one_is_stored(warehouse):
    endings = writers("rivals", warehouse)
    assert sorted(endings) == [0] + [3] * 7
    assert warehouse.read_trials(*warehouse.all_runs())[0].scores[0].score == endings.index(0) / 10


def test_one_file_imported_by_many_at_once_is_stored_once(warehouse):
    assert writers("twins", warehouse) == [0] * 8
    assert sorted(ids(warehouse.all_runs())) == ["a", "b", "c"]


def test_a_hundred_killed_writers_leave_no_partial_run_or_import(warehouse):
    acknowledged = writers("killed", warehouse)
    stored = row_counts(warehouse)
    assert set(stored.values()) == {ROWS}
    assert set(acknowledged) <= set(stored)
    left, right = ({name.removesuffix(side) for name in stored if name.endswith(side)} for side in ("left", "right"))
    assert left == right
    assert check(warehouse).damaged == []


class Killed(BaseException):
    pass


@pytest.mark.parametrize("roles", [["baseline"], ["baseline"] * 2, ["candidate", "baseline", "judging"]], ids="+".join)
def test_a_kill_at_any_step_leaves_all_runs_or_none_and_frees_their_ids(tmp_path, monkeypatch, roles):
    monkeypatch.setattr(intake, "SHORTEST_CLAIM", timedelta(0))
    names, endings = [f"r{number}" for number in range(len(roles))], set()
    for steps in count():
        dying, allowed = Warehouse(tmp_path / str(steps)), iter(range(steps))
        for method in "create", "remove":
            monkeypatch.setattr(dying.storage, method, until_killed(getattr(dying.storage, method), allowed))
        with suppress(Killed):
            dying.store_runs([run(name, 0, role) for name, role in zip(names, roles, strict=True)])
            break

        warehouse = Warehouse(dying.location)
        stored = sorted(ids(warehouse.all_runs()))
        assert stored == list(filter(warehouse.has_run, names))
        endings.add(len(stored))
        if not stored:
            warehouse.store_runs([run(name, 1, role, {"b": [0]}) for name, role in zip(names, roles, strict=True)])
        assert len(list(warehouse.storage.root.rglob("*.parquet"))) == len(warehouse.all_runs()) == len(names)
        assert check(warehouse).damaged == []
    assert endings == {0, len(names)}


def until_killed(write, allowed):
    def step(*arguments):
        if next(allowed, None) is None:
            raise Killed
        return write(*arguments)

    return step


def test_a_writer_too_slow_for_its_claim_gives_way(folder, monkeypatch):
    monkeypatch.setattr(intake, "SHORTEST_CLAIM", timedelta(0))
    create, other = folder.storage.create, Warehouse(folder.location)

    def overtaken(key, data):
        if key.endswith(".parquet"):
            other.store_run(*run("r", 1, scores={"fast": [1]}))
        return create(key, data)

    monkeypatch.setattr(folder.storage, "create", overtaken)
    with pytest.raises(StorageError, match="Another writer took the run id r"):
        folder.store_run(*run("r"))
    assert row_counts(other) == {"r": 1}
    assert other.has_run("r")


def test_a_full_disk_is_named_and_leaves_nothing(folder):
    assert writers("out_of_space", folder) == f"Cannot write to the warehouse {folder.location}: File too large."
    assert [path.name for path in folder.storage.root.rglob("*") if path.is_file()] == [".gitignore"]


def test_a_file_in_the_place_of_the_folder_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StorageError, match="file: Not a directory"):
        Warehouse(tmp_path / "file").store_run(*run("r"))


@pytest.mark.parametrize("names", [["a"], ["a", "b", "c"]], ids=["run", "import"])
def test_an_outage_in_mid_store_is_named_and_a_retry_works(s3, monkeypatch, names):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    warehouse, runs = Warehouse(s3.location), [run(name) for name in names]
    outage = s3.refusing(
        lambda request: request.method == "PUT" and re.search(f"~{names[-1]}~.*parquet", request.key), 503, "SlowDown"
    )
    with outage, pytest.raises(StorageError, match="S3 answered SlowDown"):
        warehouse.store_runs(runs)
    assert [*warehouse.storage.walk("runs"), *warehouse.storage.walk("index")] == []
    assert warehouse.store_runs(runs) == warehouse.all_runs()
