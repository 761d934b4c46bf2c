"""One issue or one message for each drop of main."""

import json
import tempfile
import threading
from dataclasses import replace
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from regate.analyzer.commands import main
from regate.analyzer.github.telling import tell_of_drops
from regate.analyzer.health.drops import ToldDrops, untold_drops
from regate.analyzer.history.model import load_main
from regate.analyzer.rules.policy import Policy
from regate.datasets.support.errors import RegateError
from regate.warehouse.history import History
from regate.warehouse.records import Series
from regate.warehouse.storage.branch import Branch
from regate.warehouse.store import Warehouse
from regate.warehouse.upkeep.copying import copy
from tests.actions import openapi
from tests.actions.github import REPOSITORY, SERVER
from tests.analyzer.health.test_model import STEADY, store_history
from tests.s3_server import s3  # noqa: F401
from tests.warehouse.examples import SERIES, run

ONE_DROP = {name: [3] * 12 + [0] * 8 for name in "abc"} | {name: [3] * 20 for name in STEADY}


def notify():
    return CliRunner().invoke(main, ["drift", "--notify", "--warehouse=warehouse"])


@pytest.fixture
def webhook(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.messages.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            if server.meanwhile:
                server.meanwhile.pop()()
            self.send_response(server.status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.messages, server.status = [], 200
        server.meanwhile = []  # what happens before a message is answered
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("REGATE_DRIFT_WEBHOOK", f"http://127.0.0.1:{server.server_port}/hidden-path")
        yield server
        server.shutdown()


def test_a_drop_gets_one_issue_with_its_commits(repository, github, enter_job):
    repository.commit("main")
    enter_job(repository.on_branch("schedule"))
    store_history(Warehouse("warehouse"), ONE_DROP)
    github.outages = [410]  # issues are turned off
    assert "no issue could be opened" in notify().output
    assert [notify().exit_code, notify().exit_code] == [0, 0]
    (issue,) = github.issues
    assert issue["title"].startswith("Main has got worse since 0000012")
    assert f"/acme/shop/compare/0000011{'a' * 33}...0000012" in issue["body"]


def test_a_drop_is_not_told_again_from_a_copy_of_the_warehouse(webhook):
    store_history(Warehouse("earlier"), ONE_DROP)
    assert CliRunner().invoke(main, ["drift", "--notify", "--warehouse=earlier"]).exit_code == 0
    copy(Warehouse("earlier"), Warehouse("warehouse"))
    assert (notify().exit_code, len(webhook.messages)) == (0, 1)


def test_a_webhook_gets_one_message_and_its_address_is_never_shown(webhook):
    store_history(Warehouse("warehouse"), ONE_DROP)
    webhook.status = 500
    done = notify()
    assert (done.exit_code, "hidden-path" in done.output) == (2, False)
    webhook.status, webhook.messages = 200, []
    assert [notify().exit_code, notify().exit_code] == [0, 0]
    (message,) = webhook.messages
    assert "git log 0000011" in message["text"]
    assert {"a", "b", "c"} <= {decline["scenario_id"] for decline in message["drop"]["declines"]}


@pytest.fixture(params=["folder", "s3", "branch"])
def job(request, tmp_path):
    """Each call opens one history with a drop. What it gives then tells of it."""
    if request.param != "branch":
        location = request.getfixturevalue("s3").location if request.param == "s3" else "warehouse"
        store_history(Warehouse(location), ONE_DROP)
        return lambda: tell_of_drops(History(Warehouse(location)), SERIES)
    remote = request.getfixturevalue("repository").folder.as_uri()
    request.getfixturevalue("monkeypatch").setattr("regate.warehouse.storage.branch.RACE_PAUSE_SECONDS", 0)
    store_history(Warehouse(first := Branch.clone(remote, tmp_path / "first")), ONE_DROP)
    first.push("Add")

    def open_branch():
        branch = Branch.clone(remote, Path(tempfile.mkdtemp(dir=tmp_path)))
        return tell_of_drops(History(Warehouse(branch)), SERIES, share=lambda: branch.push("Tell"))

    return open_branch


def test_jobs_that_overlap_tell_of_a_drop_once(webhook, job):
    first, early, late, said = job(), job(), job(), []
    webhook.meanwhile = [lambda: said.extend([*early, *job()])]
    assert "Sent to the webhook" in " ".join(first)
    assert ["Another job is telling" in line for line in said] == [True, True]
    assert "Sent" not in " ".join(late)  # on a branch, it still has the names from before
    assert (list(job()), len(webhook.messages)) == ([], 1)


def test_a_job_that_fails_to_tell_gives_up_its_turn(webhook, job):
    webhook.status = 500
    with pytest.raises(RegateError, match="answered 500"):
        list(job())
    webhook.status = 200
    assert "Sent to the webhook" in " ".join(job())


def test_a_job_that_died_in_its_turn_holds_up_no_later_night(webhook, monkeypatch):
    store_history(warehouse := Warehouse("warehouse"), ONE_DROP)
    monkeypatch.setattr("regate.analyzer.health.drops.LONGEST_TURN", -timedelta(hours=1))
    with ToldDrops(warehouse, SERIES).turn(load_main(History(warehouse), SERIES, Policy())) as drops:
        assert (len(drops), notify().exit_code, len(webhook.messages)) == (1, 0, 1)


def test_a_damaged_run_of_one_suite_hides_no_drop_of_another(repository, github, enter_job):
    repository.commit("main")
    enter_job(repository.on_branch("schedule"))
    store_history(warehouse := Warehouse("warehouse"), ONE_DROP)
    Path("warehouse", warehouse.store_run(*run("other", series=Series(suite="another"))).key).write_text("junk")
    done = CliRunner().invoke(main, ["ci", "drift", "--warehouse=warehouse"])
    assert (done.exit_code, "is damaged" in done.stderr, len(github.issues)) == (2, True, 1)


@pytest.mark.parametrize("seed", range(3))
def test_night_after_night_two_noisy_drops_are_told_once_each(seed):
    rng, nights = np.random.default_rng(seed), np.arange(44)
    ends = [16] * 6 + [32] * 6 + [99] * 12
    records = {f"s{n}": rng.binomial(3, np.where(nights < end, 0.9, 0.25)).tolist() for n, end in enumerate(ends)}
    store_history(warehouse := Warehouse("warehouse"), records)
    whole, told = load_main(History(warehouse), Series(suite="default"), Policy()), []
    for night in range(12, 45, 2):
        grids = {name: _first_runs(grid, night) for name, grid in whole.grids.items()}
        told += untold_drops(replace(whole, runs=whole.runs[:night], read=whole.read[:night], grids=grids), told)
    began = [int(drop.declines[0].first_bad.run_id.removeprefix("default")) for drop in told]
    assert began == [pytest.approx(16, abs=3), pytest.approx(32, abs=3)]


def _first_runs(grid, count):
    arrays = {name: value[:count] for name, value in vars(grid).items() if getattr(value, "ndim", 0) == 2}
    return replace(grid, **arrays)


@pytest.mark.skipif(
    not openapi.DESCRIPTION.exists(), reason="needs GitHub's OpenAPI description, which .ci/run fetches"
)
@pytest.mark.parametrize(
    ("exchange", "fault"),
    [
        (("POST", "/repos/a/b/issue", {}, 201, {}), "no operation"),
        (("POST", "/repos/a/b/issues", {"body": ""}, 201, {}), "'title' is a required"),
        (("POST", "/repos/a/b/issues", {"title": ""}, 200, {}), "no status 200"),
        (("GET", "/repos/a/b/issues/1/comments?size=1", None, 200, []), "no parameter size"),
        (("GET", "/repos/a/b/pulls/1", None, 200, {"head": {"commit": ""}}), "no reply.head.commit"),
    ],
)
def test_the_check_against_githubs_description_can_fail(exchange, fault):
    assert fault in openapi.mismatches(*exchange)[0]


def test_the_nightly_job_tells_once_and_keeps_its_note_on_the_branch(
    repository, github, enter_job, monkeypatch, tmp_path
):
    repository.commit("main")
    store_history(Warehouse(tmp_path / "added"), ONE_DROP)
    for name, value in {"COUNT": "1", "KEY_0": f"url.{repository.folder.as_uri()}.insteadOf"}.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)
    monkeypatch.setenv("GIT_CONFIG_VALUE_0", f"{SERVER}/{REPOSITORY}")
    for event, issues in ("push", 0), ("schedule", 1), ("schedule", 1):
        monkeypatch.setenv("RUNNER_TEMP", str(enter_job(repository.on_branch(event))))
        done = CliRunner().invoke(main, ["ci", "keep", str(tmp_path / "added")])
        assert (done.exit_code, len(github.issues)) == (0, issues), done.output
    turns = repository.git("log", "--format=%h", "regate-warehouse", "--", "*/turns/*").split()
    assert len(turns) == 2  # its start was pushed before its end
    assert "packs" in repository.git("ls-tree", "--name-only", "regate-warehouse").split()
