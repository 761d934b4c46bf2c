"""The warehouse on a git branch, against real repositories."""

import base64
import itertools
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from click.testing import CliRunner

from regate.warehouse.commands import main
from regate.warehouse.history import History
from regate.warehouse.records import Series
from regate.warehouse.storage.branch import BRANCH, Branch
from regate.warehouse.storage.errors import StorageError
from regate.warehouse.store import Warehouse
from regate.warehouse.trends.packs import MOST_SMALL_PACKS
from regate.warehouse.upkeep.checking import check
from tests.actions.repository import git
from tests.warehouse.examples import SERIES, at, ids, review, run, verdict


@pytest.fixture(autouse=True)
def without_pauses(monkeypatch):
    monkeypatch.setattr("regate.warehouse.storage.branch.RETRY_PAUSES_SECONDS", (0, 0))
    monkeypatch.setattr("regate.warehouse.storage.branch.RACE_PAUSE_SECONDS", 0)


@pytest.fixture
def remote(tmp_path):
    git(tmp_path, "init", "--quiet", "--bare", "remote")
    git(tmp_path / "remote", "config", "uploadpack.allowFilter", "true")
    return tmp_path / "remote"


@pytest.fixture
def job(remote, tmp_path):
    numbers = itertools.count()
    return lambda: Warehouse(Branch.clone(remote.as_uri(), tmp_path / f"job{next(numbers)}"))


def filled(job, runs=6):
    warehouse = job()
    for hour in range(runs):
        warehouse.store_run(*run(f"r{hour}", hour))
    warehouse.storage.push("Add")
    return warehouse


def contents_fetched(warehouse):
    kinds = git(f"{warehouse.location}/.branch", "cat-file", "--batch-all-objects", "--batch-check=%(objecttype)")
    return kinds.split().count("blob")


def test_a_job_fetches_only_what_it_reads_and_nothing_to_add_a_run(job):
    filled(job)
    warehouse = Warehouse(job().location)  # as a later step opens it
    refs = list(warehouse.runs(SERIES, "baseline"))
    assert ids(refs) == [f"r{hour}" for hour in reversed(range(6))]
    before = contents_fetched(warehouse)
    assert [each.scores.num_rows for each in warehouse.read_runs(refs[:2], ["score"])] == [4, 4]
    assert (before, contents_fetched(warehouse)) == (0, 2)

    keeper = job()
    assert keeper.storage.create("verdicts/new", b"new")
    keeper.storage.push("Add")
    assert (contents_fetched(keeper), job().storage.get("verdicts/new")) == (1, b"new")


def test_of_two_jobs_both_add_and_neither_replaces(job):
    first, second = job().storage, job().storage
    for name, branch in ("first", first), ("second", second):
        branch.create(f"verdicts/{name}", b"")
        branch.create("verdicts/both", name.encode())
        branch.push(name)
    after = job().storage
    assert (list(after.names("verdicts")), after.get("verdicts/both")) == (["both", "first", "second"], b"first")


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def test_a_job_outlasts_any_number_that_push_before_it_but_not_a_rule(job, remote):
    filled(job, 1)
    winner = f"git update-ref refs/heads/{BRANCH} $(git commit-tree -p {BRANCH} -m Won {BRANCH}^{{tree}})"
    script(remote / "hooks/update", f"[ $(git rev-list --count {BRANCH}) -gt 12 ] || {winner}")
    branch = job().storage
    branch.create("verdicts/late", b"")
    branch.push("Add")
    assert git(remote, "log", "--format=%s", BRANCH).split() == ["Add", *["Won"] * 12, "Add"]

    script(remote / "hooks/update", "echo Changes need a pull request; exit 1")
    branch.create("verdicts/refused", b"")
    with pytest.raises(StorageError, match=r"Check its rules.*need a pull request"):
        branch.push("Add")


def test_a_connection_that_drops_every_other_time_costs_a_job_nothing(job, tmp_path, monkeypatch):
    filled(job, 2)
    dropped = tmp_path / "dropped"
    server = script(
        tmp_path / "server", f'if rm {dropped}; then exec git upload-pack "$@"; fi; touch {dropped}; exit 1'
    )
    for name, value in {"COUNT": "1", "KEY_0": "remote.origin.uploadpack", "VALUE_0": str(server)}.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)
    warehouse = job()
    assert [len(warehouse.read_trials(ref)) for ref in warehouse.all_runs()] == [4, 4]


def test_a_remote_that_cannot_be_read_is_no_empty_history(tmp_path):
    with pytest.raises(StorageError, match="git said"):
        Branch.clone((tmp_path / "absent").as_uri(), tmp_path / "job")


def test_the_jobs_token_goes_to_its_own_server_alone_and_into_no_file(tmp_path, monkeypatch):
    sent = []

    class Refusing(BaseHTTPRequestHandler):
        def do_GET(self):
            sent.append(self.headers["Authorization"])
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("GITHUB_TOKEN", "simulated")
        for name, home in ("own", url), ("other", "https://github.invalid"):
            monkeypatch.setenv("GITHUB_SERVER_URL", home)
            with pytest.raises(StorageError):
                Branch.clone(f"{url}/acme/shop", tmp_path / name)
        server.shutdown()
    assert sent == [f"Basic {base64.b64encode(b'x-access-token:simulated').decode()}"] * 3 + [None] * 3
    assert "extraheader" not in (tmp_path / "own/.branch/config").read_text()


def test_reading_trends_in_a_checkout_leaves_it_ready_to_pull(job, remote):
    warehouse = job()
    for night in range(MOST_SMALL_PACKS):
        warehouse.store_run(*run(f"r{night}", night))
        History(warehouse).pack(SERIES)
    warehouse.store_run(*run("merged", 9))
    warehouse.storage.push("Add")
    git(remote, "worktree", "add", checkout := remote.with_name("checkout"), BRANCH)
    assert History(Warehouse(checkout)).runs(SERIES, "baseline").total == MOST_SMALL_PACKS + 1
    assert git(checkout, "status", "--porcelain") == ""


def trim(remote, hour, *options):
    return CliRunner().invoke(main, ["trim", f"--remote={remote}", f"--older-than={at(hour).isoformat()}", *options])


def test_trimming_leaves_one_sound_commit_with_the_reviewed_runs(job, remote):
    warehouse = filled(job)
    warehouse.store_verdict(verdict("v", "r0"))
    warehouse.store_review(review("w", "r0"))
    warehouse.storage.push("Review")
    tip = git(remote, "rev-parse", BRANCH)
    assert "Would delete 3 runs" in trim(remote, 4, "--dry-run").output
    git(remote, "config", "receive.denyNonFastForwards", "true")
    assert "blocks force pushes" in trim(remote, 4).output
    assert git(remote, "rev-parse", BRANCH) == tip

    git(remote, "config", "receive.denyNonFastForwards", "false")
    assert trim(remote, 4).exit_code == 0
    assert git(remote, "rev-list", "--count", BRANCH) == "1"
    git(remote.parent, "clone", "--quiet", f"--branch={BRANCH}", remote, "copy")
    left = Warehouse(remote.parent / "copy")
    findings = check(left)
    assert (ids(left.all_runs()), findings.damaged, findings.flaws) == (["r5", "r4", "r0"], [], [])


def test_a_suite_that_is_no_longer_run_keeps_one_run_and_blocks_no_trim(job, remote):
    warehouse = filled(job, 3)
    warehouse.store_run(*run("renamed", 9, series=Series(suite="renamed")))
    warehouse.storage.push("Add")
    assert "Choose an earlier date" in trim(remote, 10).output
    assert "Deleted 2 runs" in trim(remote, 5).output
    assert ids(job().all_runs()) == ["renamed", "r2"]


def test_trimming_keeps_only_the_recordings_that_playback_may_still_read(job, remote):
    warehouse = filled(job, 12)
    for hour in range(12, 23):  # an outage, whose runs are no baseline
        warehouse.store_run(*run(f"r{hour}", hour, scores={"a": [None]}))
    for ref in warehouse.all_runs():
        warehouse.store_recordings(ref, {"a": [ref.run_id.encode()]})
    warehouse.storage.push("Record")
    assert "0 runs and 0 verdicts, and the recordings of 2 older runs" in trim(remote, 0).output
    left = job()
    assert [ref.run_id for ref in left.all_runs() if not left.read_recordings([ref])] == ["r1", "r0"]
    assert git(remote, "rev-list", "--objects", BRANCH).count("/recordings/series=default~default/") == 21


def test_trimming_never_loses_what_a_job_has_just_added(job):
    filled(job, 1)
    trimmer, other = job().storage, job().storage
    other.create("verdicts/new", b"")
    other.push("Add")
    with pytest.raises(StorageError, match="as it was"):
        trimmer.replace_history("Trim")
