import subprocess
import sys
from itertools import islice

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from regate.datasets.support.errors import RegateError
from regate.warehouse.records import Code, Outline, PlannedScenario, Series
from regate.warehouse.runs import indexes
from regate.warehouse.storage import keys
from regate.warehouse.storage.errors import ConflictError, DamagedFileError, NewerFormatError, UnknownRunError
from regate.warehouse.store import Warehouse
from tests.warehouse.examples import SERIES, ids, overwrite, run, trials


def test_a_run_comes_back_as_it_was_stored(warehouse):
    info, scores, _ = run("first", code=Code(branch="main", commit="0123456789abcdef"))
    outline = Outline(scenarios=(PlannedScenario(id="a", trials=2, evaluators={"correct": "f1"}),))
    ref = warehouse.store_run(info, scores, outline)

    assert ref == warehouse.find_run("first") == warehouse.latest_run()
    assert ref.commit == "0123456789ab"
    (stored,) = warehouse.read_runs([ref], ["score", "run_id"])
    assert (stored.info, stored.outline) == (info, outline)
    assert stored.scores.to_pydict() == {"score": [1, 0, 1, 1], "run_id": ["first"] * 4}
    assert warehouse.read_trials(ref) == trials()
    assert warehouse.read_trials(ref, ["b"]) == trials({"b": [1, 1]})


def test_columns_can_be_missing_or_of_another_type(folder):
    scores = pa.table({"scenario_id": pa.array(["a"]).dictionary_encode(), "trial": [0], "evaluator": ["e"]})
    ref = folder.store_run(run("r")[0], scores)
    (stored,) = folder.read_runs([ref], ["scenario_id", "trial", "tools"], dictionary=True)
    assert stored.scores.to_pylist() == [{"scenario_id": "a", "trial": 0, "tools": None}]
    assert stored.scores.schema.types[:2] == [pa.dictionary(pa.int32(), pa.string()), pa.int32()]


def test_every_column_that_holds_something_is_compressed(folder):
    file = pq.read_metadata(folder.storage.root / folder.store_run(*run("r")).key).row_group(0)
    codecs = {file.column(n).path_in_schema.split(".")[0]: file.column(n).compression for n in range(file.num_columns)}
    assert {codecs[name] for name in ("response", "tools", "score")} == {"ZSTD"}


def test_reading_creates_nothing(tmp_path):
    warehouse = Warehouse(tmp_path / "none")
    assert (warehouse.series(), warehouse.latest_run(), warehouse.policy("default")) == ([], None, None)
    with pytest.raises(UnknownRunError, match="no runs yet"):
        warehouse.find_run("r")
    assert not (tmp_path / "none").exists()


def test_a_new_folder_leaves_the_git_tree_clean(folder, tmp_path):
    subprocess.run(["git", "init", "-q"], check=True)
    folder.store_run(*run("r"))
    assert subprocess.check_output(["git", "status", "--porcelain"]) == b""


def test_runs_are_listed_newest_first_by_series_and_role(warehouse):
    german = Series(variant="de")
    for stored in run("b", 2), run("a", 1), run("pr", 3, "candidate"), run("de", 4, series=german):
        warehouse.store_run(*stored)
    warehouse.store_run(*run("again", 5, "judging"))

    assert ids(warehouse.runs(SERIES, "baseline")) == ["b", "a"]
    assert warehouse.series() == [german, SERIES]
    assert ids([warehouse.latest_run(), warehouse.latest_run(SERIES)]) == ["de", "pr"]
    assert ids(warehouse.all_runs()) == ["again", "de", "pr", "b", "a"]


def test_the_same_run_is_stored_once_and_another_is_refused(warehouse):
    ref = warehouse.store_run(*run("r"))
    assert warehouse.store_run(*run("r")) == warehouse.store_run(*run("r", hour=1)) == ref
    for other in run("r", scores={"a": [0]}), run("r", role="candidate"), run("r", series=Series(suite="x")):
        with pytest.raises(ConflictError, match="different run is already stored under the id r"):
            warehouse.store_run(*other)
    assert warehouse.all_runs() == [ref]


def test_several_runs_are_stored_whole_or_not_at_all(warehouse):
    warehouse.store_run(*run("taken"))
    with pytest.raises(ConflictError):
        warehouse.store_runs([run("x", 1), run("y", 2), run("taken", 3, scores={"a": [0]})])
    assert ids(warehouse.all_runs()) == ["taken"]

    batch = [run("x", 1, scores={"c": [1]}), run("y", 2, "candidate"), run("taken")]
    assert warehouse.store_runs(batch) == warehouse.store_runs(batch)
    assert ids(warehouse.all_runs()) == ["y", "x", "taken"]


def test_the_pool_is_the_clean_candidates_of_one_tree(warehouse):
    codes = {
        "one": Code(commit="c1", tree="t"),
        "two": Code(commit="c2", tree="t"),
        "dirty": Code(commit="c1", tree="t", dirty=True),
        "other": Code(commit="c3", tree="u"),
        "imported": Code(commit="c9"),
        "unknown": Code(),
    }
    for hour, (run_id, code) in enumerate(codes.items()):
        warehouse.store_run(*run(run_id, hour, "candidate", code=code))
    warehouse.store_run(*run("main", code=codes["one"]))

    pools = {run_id: ids(warehouse.runs_of_code(SERIES, code)) for run_id, code in codes.items()}
    assert pools["one"] == pools["two"] == ["two", "one"]
    assert (pools["imported"], pools["dirty"], pools["unknown"]) == (["imported"], [], [])


def test_names_stay_text(warehouse):
    names = ["../../up", "a/b", "Run", "run", "返品-größe", "con.", "a~b", "_x", "it's; --", "%2F", "*", "é" * 24]
    for hour, name in enumerate(names):
        warehouse.store_run(*run(name, hour, series=Series(suite=name, variant=name), code=Code(commit=name)))
    assert [warehouse.find_run(name).series.suite for name in names] == names
    stored = [ref.key.lower() for ref in warehouse.all_runs()]
    assert len({key.rpartition("/")[0] for key in stored}) == len(names)
    assert all(key.count("/") == 3 for key in stored)


def test_the_longest_names_fit_a_file_system(folder):
    series, code = Series(suite="É" * 50, variant="É" * 24), Code(commit="A" * 40)
    folder.store_runs([run(letter * 100, 0, "candidate", series=series, code=code) for letter in "AB"])
    with pytest.raises(RegateError, match="too long: 101 bytes"):
        folder.store_run(*run("A" * 101))


@pytest.mark.parametrize(
    ("scores", "cause"),
    [
        (run("r")[1].slice(0, 0), "has no scores"),
        (run("r")[1].drop_columns("trial"), "without trial"),
        (run("r")[1].append_column("extra", [[1] * 4]), "cannot hold: extra"),
    ],
)
def test_a_table_that_is_no_run_is_refused(folder, scores, cause):
    with pytest.raises(RegateError, match=cause):
        folder.store_run(run("r")[0], scores)
    assert not folder.storage.root.exists()


@pytest.mark.parametrize("location", ["", "gs://bucket/x", "s3:/bucket", "s3://"])
def test_a_location_that_is_neither_folder_nor_bucket_is_refused(location):
    with pytest.raises(RegateError, match="s3://BUCKET/PREFIX"):
        Warehouse(location)


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-9], lambda data: data[:40] + bytes([data[40] ^ 1]) + data[41:]],
    ids=["emptied", "cut", "one bit"],
)
def test_a_damaged_run_is_named_and_not_skipped(warehouse, damage):
    broken = warehouse.store_run(*run("broken"))
    warehouse.store_run(*run("sound", 1))
    overwrite(warehouse, broken.key, damage(warehouse.storage.get(broken.key)))
    with pytest.raises(DamagedFileError, match=broken.key):
        warehouse.read_runs(islice(warehouse.runs(SERIES, "baseline"), 30), ["score"])


def test_a_run_under_another_runs_name_is_damaged(folder):
    ref = folder.store_run(*run("pr", role="candidate"))
    folder.storage.create(ref.key.replace("candidate", "baseline"), folder.storage.get(ref.key))
    with pytest.raises(DamagedFileError, match="another run than its name says"):
        folder.read_runs(folder.runs(SERIES, "baseline"), [])


def test_a_renamed_baseline_is_named_but_clutter_is_not(folder):
    ref = folder.store_run(*run("r"))
    for clutter in ".DS_Store", "Thumbs.db", "._" + ref.key.rpartition("/")[2]:
        folder.storage.create(f"{keys.run_folder(SERIES, 'baseline')}/{clutter}", b"x")
    assert folder.all_runs() == [ref]
    folder.storage.create(ref.key.replace(".parquet", " copy.parquet"), b"x")
    with pytest.raises(DamagedFileError, match=r"copy\.parquet"):
        folder.all_runs()


def test_a_newer_format_asks_for_an_upgrade(warehouse):
    ref = warehouse.store_run(*run("r"))
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table({"new": [1]}, metadata={"regate.format_version": "99"}), sink)
    overwrite(warehouse, ref.key, sink.getvalue().to_pybytes())
    with pytest.raises(NewerFormatError, match=r"format version 99.*Upgrade regate"):
        warehouse.read_runs([warehouse.latest_run()], ["score"])


def test_a_run_is_found_without_its_claim(folder):
    ref = folder.store_run(*run("r"))
    folder.storage.remove(indexes.claim_key("baseline", "r", 0))
    assert folder.find_run("r") == ref


def test_storing_and_reading_import_nothing_heavy(folder):
    script = f"""
import sys
from regate.warehouse.records import *
from regate.warehouse.store import Warehouse
from regate.warehouse.runs.tables import trials_table
warehouse = Warehouse({folder.location!r})
scores = trials_table([Trial(scenario_id="a", trial=0, scores=[Score(evaluator="e")])])
for _ in range(2):
    ref = warehouse.store_run(RunInfo(run_id="r", role="baseline", started_at=_ * 1000), scores)
warehouse.read_runs([ref], ["score", "evaluator"], ["a"], dictionary=True)
warehouse.read_trials(ref)
print(*{{"pandas", "duckdb", "boto3"}} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
