import os
from datetime import timedelta

import pyarrow.parquet as pq
import pytest

from regate.warehouse.history import History
from regate.warehouse.records import Code
from regate.warehouse.runs import indexes, intake
from regate.warehouse.storage import keys
from regate.warehouse.store import Warehouse
from regate.warehouse.upkeep import checking
from tests.warehouse.examples import SERIES, command, ids, overwrite, policy, review, run, score_review, verdict

CODE = Code(commit="c", tree="t")


def fill(warehouse):
    warehouse.store_runs([run("main-1", 1), run("main-2", 2)])
    warehouse.store_run(*run("pr", 3, "candidate", code=CODE))
    warehouse.store_verdict(verdict("v", "pr", 3, "fail", baseline_runs=("main-2",)))
    warehouse.store_review(review("x", "pr", 4, code=CODE, label="trade_off"))
    warehouse.store_review(score_review("y", "pr", 5))
    warehouse.store_policy(policy(1))


def stored_keys(warehouse, *folders):
    return [entry.key for folder in folders for entry in warehouse.storage.walk(folder)]


def test_check_counts_what_is_sound(warehouse):
    fill(warehouse)
    result = command(warehouse, "check")
    assert (result.exit_code, result.stdout) == (0, "Sound: 3 runs, 1 verdict, 2 reviews and 1 policy version.\n")


def test_check_names_every_damaged_file_even_with_a_sound_copy_cached(s3):
    warehouse = Warehouse(s3.location)
    fill(warehouse)
    command(warehouse, "sql", "FROM scores, verdicts, reviews, policies")
    broken = list(filter(keys.is_record, stored_keys(warehouse, *keys.RECORDS)))
    for key in broken:
        data = warehouse.storage.get(key)
        s3.client.put_object(Bucket=s3.bucket, Key=f"{s3.prefix}/{key}", Body=data[:10] + b"?" + data[11:])
    result = command(warehouse, "check")
    assert (result.exit_code, [f"{key} is damaged" in result.stdout for key in broken]) == (2, [True] * 7)


def test_check_notes_a_candidate_that_has_vanished(folder, monkeypatch):
    monkeypatch.setattr(intake, "SHORTEST_CLAIM", timedelta(seconds=-1))
    fill(folder)
    folder.storage.remove(key := folder.find_run("pr").key)
    assert f"{key} was announced and is not there" in command(folder, "check").stdout


@pytest.mark.parametrize("arguments", [["check"], ["pack"], ["copy", "other"], ["delete", "--run", "r"]])
def test_a_mistyped_location_is_not_an_empty_warehouse(folder, arguments):
    result = command(folder, *arguments)
    assert (result.exit_code, "Nothing is stored in" in result.stderr) == (2, True)


def test_repair_rebuilds_the_indexes(folder):
    fill(folder)
    for key in stored_keys(folder, "index", "reviews/series=default~default/timeline"):
        folder.storage.remove(key)
    folder.storage.create(indexes.claim_key("baseline", "main-1", 0), b"")
    assert command(folder, "check", "--repair").stdout.count("Repaired") == 4
    assert (ids(folder.runs_of_code(SERIES, CODE)), folder.has_run("main-1")) == (["pr"], True)
    assert len(folder.trade_offs(SERIES, folder.find_run("pr").started_at)) == 1


def test_repair_clears_what_killed_writers_left_only_once_it_is_old(folder, monkeypatch):
    fill(folder)
    for unfinished in folder.store_runs([run("x", 7, "candidate"), run("y", 8, "judging")]):
        folder.storage.create(keys.pending_key(unfinished.key), b"")
    folder.storage.create(temporary := "verdicts/.tmp-1", b"half")
    assert "hides 2 runs" in command(folder, "check", "--repair").stdout
    assert len(stored_keys(folder, "runs")) == 7

    monkeypatch.setattr(checking, "ABANDONED", timedelta(minutes=-1))
    os.utime(folder.storage.root / temporary, (0, 0))
    command(folder, "check", "--repair")
    assert len(stored_keys(folder, "runs")) == 3
    assert command(folder, "check").stdout == "Sound: 3 runs, 1 verdict, 2 reviews and 1 policy version.\n"


def test_a_copy_there_and_back_is_the_same_warehouse(folder, s3, tmp_path):
    fill(folder)
    assert "Copied 3 runs, 1 verdict, 2 reviews and 1 policy version" in command(folder, "copy", s3.location).stdout
    assert "Already there: 7." in command(folder, "copy", s3.location).stdout
    command(folder, "copy", s3.location, "back")

    back, folders = Warehouse(tmp_path / "back"), (*keys.RECORDS, "index")
    assert stored_keys(back, *folders) == stored_keys(folder, *folders)
    assert all(back.storage.get(key) == folder.storage.get(key) for key in stored_keys(folder, *keys.RECORDS))


def test_a_copy_names_what_it_cannot_take_and_takes_the_rest(folder, tmp_path):
    fill(folder)
    overwrite(folder, folder.find_run("main-2").key, b"junk")
    target = Warehouse(tmp_path / "target")
    target.store_run(*run("main-1", scores={"other": [1]}))
    target.store_policy(policy(1, budget=0.5))

    result = command(folder, "copy", target.location)
    assert (result.exit_code, result.stderr.count("differs"), result.stderr.count("damaged")) == (2, 2, 1)
    assert command(target, "delete", "--run", "main-2").exit_code == 0  # which the destination knows that it lacks
    assert (ids(target.all_runs()), target.policy("default")) == (["pr", "main-1"], policy(1, budget=0.5))


def test_a_copy_does_not_replace_a_policy_that_went_its_own_way(folder, tmp_path):
    team = Warehouse(tmp_path / "team")
    team.store_policy(policy(1, budget=0.01))
    for stored in policy(1), policy(2), policy(1, "other"):
        folder.store_policy(stored)
    assert "v2.json follows a version that differs" in command(folder, "copy", team.location).stderr
    assert team.all_policies() == [policy(1, budget=0.01), policy(1, "other")]


def test_deleting_by_age_keeps_reviewed_and_pinned_runs(warehouse):
    fill(warehouse)
    warehouse.store_runs([run("release", 0), run("unreviewed", 6, "candidate"), run("recent", 48)])
    warehouse.store_verdict(verdict("w", "unreviewed", 6))
    warehouse.store_policy(policy(2, pinned_runs=["release"]))
    before = stored_keys(warehouse, *keys.RECORDS, "index", "packs")

    assert command(warehouse, "delete", "--older-than", "2026-03-02", "--dry-run").stdout.splitlines() == [
        "Would delete main-1: baseline of default, 2026-03-01",
        "Would delete unreviewed: candidate of default, 2026-03-01",
        "Would keep release: pinned",
        "Would keep main-2: baseline of a reviewed verdict",
        "Would keep pr: reviewed",
        "Would delete 2 runs and 1 verdict.",
    ]
    assert stored_keys(warehouse, *keys.RECORDS, "index", "packs") == before

    command(warehouse, "delete", "--older-than", "2026-03-02")
    assert ids(warehouse.all_runs()) == ["recent", "pr", "main-2", "release"]
    assert [ref.verdict_id for ref in warehouse.all_verdicts()] == ["v"]
    assert "Kept pr: reviewed" in command(warehouse, "delete", "--run", "pr", "--run", "main-2").stdout
    assert ids(warehouse.all_runs()) == ["recent", "pr", "release"]


def traces_of(text, *folders):
    """Every file in the folders that holds the text, Parquet being read as tables."""
    files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    read = {
        True: lambda path: str(pq.ParquetFile(path).read().to_pylist()),
        False: lambda path: path.read_text("utf-8"),
    }
    return [path for path in files if text in path.name + read[path.read_bytes().startswith(b"PAR1")](path)]


def test_a_deleted_run_leaves_packs_caches_and_indexes(warehouse):
    warehouse.store_runs([run("leaky", 0, "candidate", {"secret": [1]}, code=CODE), run("other", 1, "candidate")])
    warehouse.store_verdict(verdict("v", "leaky"))
    warehouse.storage.create("packs/v0/runs/of-another-release.parquet", b"secret")
    command(warehouse, "sql", "FROM scores, verdicts")
    History(warehouse, share=False).runs(SERIES, "candidate")
    assert traces_of("secret", warehouse.storage.cache_root)

    assert command(warehouse, "delete", "--run", "leaky").exit_code == 0
    assert traces_of("secret", warehouse.storage.cache_root) == traces_of("leaky", warehouse.storage.cache_root) == []
    assert [key for key in stored_keys(warehouse, "runs", "index", "verdicts") if "leaky" in key] == []
    assert (len(stored_keys(warehouse, "index")), len(stored_keys(warehouse, "packs"))) == (2, 1)
    assert History(warehouse).runs(SERIES, "candidate").total == 1
    warehouse.store_run(*run("leaky", 2))


def test_another_machine_drops_a_deleted_run_when_it_next_looks(s3, monkeypatch, tmp_path):
    admin = Warehouse(s3.location)
    admin.store_runs([run("leaky", 0, scores={"secret": [1]}), run("other", 1)])
    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("XDG_CACHE_HOME", str(tmp_path / "elsewhere"))
        History(Warehouse(s3.location)).trend(SERIES)
    assert traces_of("secret", tmp_path / "elsewhere")

    command(admin, "delete", "--run", "leaky")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "elsewhere"))
    History(Warehouse(s3.location)).trend(SERIES)
    assert traces_of("secret", tmp_path / "elsewhere") == []


def test_deleting_all_of_mains_runs_is_announced(folder):
    folder.store_run(*run("r"))
    assert "leaves main no run" in command(folder, "delete", "--older-than", "1d", "--dry-run").stderr


def test_an_unreadable_verdict_stops_a_deletion_since_it_may_protect_a_run(folder):
    fill(folder)
    overwrite(folder, folder.all_verdicts()[0].key, b"junk")
    assert (command(folder, "delete", "--older-than", "1d").exit_code, len(folder.all_runs())) == (2, 3)


@pytest.mark.parametrize(
    "arguments",
    [[], ["--run", "main-1", "--run", "typo"], ["--older-than", "6"], ["--older-than", "1d", "--suite", "typo"]],
)
def test_a_doubtful_deletion_deletes_nothing(folder, arguments):
    fill(folder)
    assert (command(folder, "delete", *arguments).exit_code, len(folder.all_runs())) == (2, 3)


def test_pack_shares_what_a_reader_packed_for_itself_or_says_why_not(s3):
    warehouse = Warehouse(s3.location)
    fill(warehouse)
    with s3.refusing(lambda request: request.method == "PUT"):
        assert "needs s3:PutObject" in command(warehouse, "pack").stderr
    assert command(warehouse, "pack").stdout == "default: 4 runs and verdicts are packed.\n"
    assert len(stored_keys(warehouse, "packs")) == 3
