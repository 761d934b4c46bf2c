"""Main's history is never thinned in silence: not by a lost file, by hidden damage or by half a copy."""

from datetime import timedelta
from itertools import islice

import pytest
from click.testing import CliRunner

from regate.analyzer.commands import main as analyzer
from regate.warehouse.history import History
from regate.warehouse.records import Code
from regate.warehouse.runs import intake
from regate.warehouse.storage.errors import DamagedFileError, LostDecisionError, LostRunError, StorageError
from regate.warehouse.store import Warehouse
from tests.warehouse.examples import SERIES, at, command, ids, overwrite, policy, review, run, score_review, verdict


def fill(warehouse):
    return warehouse.store_runs([run("old", 0), run("middle", 1), run("new", 2), run("pr", 3, "candidate")])


def gate(warehouse):
    return CliRunner().invoke(analyzer, ["gate", "--run", "pr", "--warehouse", warehouse.location])


@pytest.mark.parametrize("lost", [[0], [1], [2], [0, 1, 2]], ids=str)
def test_a_lost_run_of_main_is_named_until_it_is_given_up(folder, lost):
    refs, history = fill(folder), History(folder)
    history.trend(SERIES)
    for number in lost:
        folder.storage.remove(refs[number].key)
    for result in gate(folder), command(folder, "check", "--repair"), command(folder, "trend"):
        assert (result.exit_code, refs[lost[-1]].key in result.output) == (2, True)
    assert (history.runs(SERIES, "baseline").total, len(history.problems())) == (3 - len(lost), len(lost))

    command(folder, "delete", *(f"--run={refs[number].run_id}" for number in lost))
    assert (gate(folder).exit_code != 2, command(folder, "check").exit_code) == (True, 0)
    assert (history.runs(SERIES, "baseline").total, history.problems()) == (3 - len(lost), [])


def test_a_loss_stops_only_those_who_reach_it_and_a_backup_mends_it(warehouse, tmp_path):
    old = fill(warehouse)[0]
    command(warehouse, "copy", tmp_path / "backup")
    warehouse.storage.remove(old.key)
    assert ids(islice(warehouse.runs(SERIES, "baseline"), 2)) == ["new", "middle"]
    with pytest.raises(LostRunError, match="delete --run old"):
        warehouse.all_runs()
    assert command(warehouse, "copy", tmp_path / "other").exit_code == 2

    command(warehouse, "copy", tmp_path / "backup", warehouse.location)
    assert len(warehouse.all_runs()) == 4


def test_importing_a_lost_run_again_mends_it(folder, monkeypatch):
    monkeypatch.setattr(intake, "SHORTEST_CLAIM", timedelta(0))
    folder.storage.remove(fill(folder)[0].key)
    folder.store_run(*run("old"))
    assert (len(folder.all_runs()), command(folder, "check").exit_code) == (4, 0)


def test_a_pinned_run_that_is_lost_can_be_given_up(folder):
    folder.store_policy(policy(1, pinned_runs=["old"]))
    folder.storage.remove(fill(folder)[0].key)
    assert "Deleted old" in command(folder, "delete", "--run", "old").stdout


def test_half_a_copy_gives_no_verdict_until_it_is_finished(folder, s3):
    fill(folder)
    target = Warehouse(s3.location)
    with s3.refusing(lambda request: request.method == "PUT" and "role=" in request.key and "~old~" in request.key):
        assert command(folder, "copy", target.location).exit_code == 2
    with pytest.raises(LostRunError, match="finishes a copy that stopped"):
        list(target.runs(SERIES, "baseline"))
    assert command(folder, "copy", target.location).exit_code == 0
    assert target.all_runs() == folder.all_runs()


def test_a_file_that_was_cut_short_does_not_count_as_copied_or_stored(folder, tmp_path):
    ref, backup = folder.store_run(*run("r")), Warehouse(tmp_path / "backup")
    command(folder, "copy", backup.location)
    overwrite(backup, ref.key, b"PAR1")
    assert f"{backup.location}/{ref.key} is damaged" in command(folder, "copy", backup.location).stderr
    with pytest.raises(DamagedFileError):
        backup.store_run(*run("r"))


def test_a_query_finds_damage_that_came_after_packing(folder):
    ref = fill(folder)[0]
    command(folder, "pack")
    data = folder.storage.get(ref.key)
    overwrite(folder, ref.key, data[:40] + bytes([data[40] ^ 1]) + data[41:])
    assert f"{ref.key} is damaged" in command(folder, "sql", "SELECT sum(score) FROM scores").stderr


def test_one_changed_digit_in_a_policy_is_damage(folder):
    folder.store_policy(policy(1, false_stops=0.04))
    (entry,) = folder.storage.walk("policies/suite=default")
    overwrite(folder, entry.key, folder.storage.get(entry.key).replace(b"0.04", b"0.05"))
    with pytest.raises(DamagedFileError, match="checksum"):
        folder.policy("default")


def remove(warehouse, part):
    for entry in [entry for top in ("reviews", "policies") for entry in warehouse.storage.walk(top)]:
        if part in entry.key:
            warehouse.storage.remove(entry.key)


@pytest.mark.parametrize("recorded", [True, False], ids=["with a roll", "as 0.1.0 wrote it"])
def test_an_older_policy_never_stands_in_for_a_lost_one(warehouse, tmp_path, recorded):
    fill(warehouse)
    warehouse.store_policy(policy(1, churn=0.1))
    warehouse.store_policy(policy(2, churn=0.2))
    if not recorded:
        warehouse.store_verdict(verdict("v", "pr").model_copy(update={"policy_version": 2}))
        remove(warehouse, "/roll/")
    remove(warehouse, "~v2.json")
    copy = Warehouse(tmp_path / "copy")
    for result in gate(warehouse), command(warehouse, "check"), command(warehouse, "copy", copy.location), gate(copy):
        assert (result.exit_code, "delete --suite default --policy 2" in result.output) == (2, True)

    assert command(warehouse, "delete", "--policy", 1).exit_code == 2
    command(warehouse, "delete", "--policy", 2)
    assert (warehouse.policy("default").version, warehouse.policy("default").settings) == (3, {"churn": 0.1})
    assert command(warehouse, "check").exit_code == 0


@pytest.mark.parametrize("remedy", ["restore", "give up"])
@pytest.mark.parametrize("recorded", [True, False], ids=["with a roll", "as 0.1.0 wrote it"])
def test_an_approval_does_not_stand_again_once_its_taking_back_is_lost(warehouse, tmp_path, recorded, remedy):
    warehouse.store_review(review("accepted", "r", 1, "trade_off"))
    warehouse.store_review(review("revoked", "r", 2, "regression"))
    command(warehouse, "copy", tmp_path / "backup")
    if not recorded:
        remove(warehouse, "/roll/")
    remove(warehouse, "~revoked.json")
    with pytest.raises(LostDecisionError):
        warehouse.reviews_of(SERIES, Code(), "r")
    command(warehouse, "check", "--repair")
    with pytest.raises(LostDecisionError, match="delete --review revoked"):
        warehouse.reviews_of(SERIES, Code(), "r")
    with pytest.raises(LostDecisionError):
        warehouse.trade_offs(SERIES, at(0))
    assert (warehouse.reviews_of(SERIES, Code(), "other"), command(warehouse, "check").exit_code) == ([], 2)

    restore = remedy == "restore"
    command(
        warehouse, *(["copy", tmp_path / "backup", warehouse.location] if restore else ["delete", "--review=revoked"])
    )
    assert (len(warehouse.reviews_of(SERIES, Code(), "r")), command(warehouse, "check").exit_code) == (1 + restore, 0)


def test_a_lost_review_of_a_score_is_named(folder):
    folder.store_review(score_review("s"))
    remove(folder, "~s.json")
    assert "The review s is missing" in command(folder, "check").output


@pytest.mark.parametrize("step", [".json", "/roll/"])
def test_a_reviewer_who_died_half_way_loses_nothing(s3, step):
    warehouse = Warehouse(s3.location)
    warehouse.store_review(review("accepted"))
    with s3.refusing(lambda request: request.method == "PUT" and step in request.key), pytest.raises(StorageError):
        warehouse.store_review(review("revoked", hour=1, label="regression"))
    assert len(warehouse.reviews_of(SERIES, Code(), "r")) == 1 + (step == "/roll/")
    assert command(warehouse, "check", "--repair").exit_code == 0


def test_repair_puts_the_decisions_of_an_older_warehouse_on_the_roll(folder):
    folder.store_policy(policy(1))
    remove(folder, "/roll/")
    command(folder, "check", "--repair")
    remove(folder, ".json")
    with pytest.raises(LostDecisionError):
        folder.policy("default")
