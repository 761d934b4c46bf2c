import json
import random
from itertools import islice

import pyarrow as pa
import pytest
from botocore.exceptions import ResponseStreamingError
from botocore.response import StreamingBody
from click.testing import CliRunner

from regate.analyzer.commands import main as analyzer
from regate.analyzer.gate import choice
from regate.collector.config import Config
from regate.datasets.support.errors import RegateError
from regate.warehouse.records import Code, Series
from regate.warehouse.runs import files, indexes
from regate.warehouse.storage import bucket, keys
from regate.warehouse.storage.errors import ConflictError, DamagedFileError, StorageError
from regate.warehouse.store import Warehouse
from tests.warehouse.examples import SERIES, command, ids, policy, review, run, verdict

PULL_REQUEST_WRITES = ("runs/role=candidate/", "index/candidate/", "verdicts/")


@pytest.fixture
def cold(s3, monkeypatch, tmp_path_factory):
    """Opens the warehouse as a new machine would."""

    def open_cold():
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cold")))
        s3.requests.clear()
        return Warehouse(s3.location)

    return open_cold


def as_pull_request(s3):
    def forbidden(request):
        key = request.key.removeprefix(f"{s3.prefix}/")
        if request.method == "DELETE":
            return not (key.startswith(PULL_REQUEST_WRITES[0]) and "/.pending-" in key)
        return request.method == "PUT" and not key.startswith(PULL_REQUEST_WRITES)

    return s3.refusing(forbidden)


def test_listings_are_paged_and_lazy(s3, cold, monkeypatch):
    monkeypatch.setattr(bucket, "FIRST_PAGE", 3)
    cold().store_runs([run(f"r{hour}", hour) for hour in range(8)])
    assert ids(islice(cold().runs(SERIES, "baseline"), 3)) == ["r7", "r6", "r5"]
    assert sum("role=" in request.key for request in s3.requests) == 1
    assert ids(cold().runs(SERIES, "baseline"))[-1] == "r0"
    assert sum("role=" in request.key for request in s3.requests) == 2


def test_a_gate_with_a_cold_cache_makes_at_most_45_requests_however_many_suites_there_are(s3, cold, monkeypatch):
    monkeypatch.setattr(bucket, "FIRST_PAGE", 32)  # so that the history is longer than a page
    warehouse, code = cold(), Code(commit="c" * 40, tree="t")
    passing, failing = ({f"s{number}": [score] * 3 for number in range(5)} for score in (1, 0))
    warehouse.store_runs([run(f"r{hour}", hour, scores=passing) for hour in range(35)])
    warehouse.store_run(*run("pr", 99, "candidate", failing, code=code))
    warehouse.store_runs([run(name, 50, series=Series(suite=name)) for name in "wxyz"])
    warehouse.store_policy(policy(1))
    warehouse.store_review(review("x", "pr", 100, code=code))

    def gate():
        report = json.loads(CliRunner().invoke(analyzer, ["gate", "--json", "--warehouse", s3.location]).stdout)
        assert (report["outcome"], len(report["baseline"]["runs"])) == ("fail", 30)

    cold()
    gate()
    assert len(s3.requests) <= 45
    s3.requests.clear()
    gate()
    assert [request for request in s3.requests if request.method == "GET" and "role=baseline" in request.key] == []


def test_the_gate_finds_the_checked_out_codes_run_among_later_ones_in_a_few_requests(s3, cold, monkeypatch):
    mine, theirs, warehouse = Code(commit="a" * 40, tree="t"), Code(commit="b" * 40), cold()
    monkeypatch.setattr(choice, "describe_code", lambda ignore: mine)
    monkeypatch.setattr(choice, "checkout_digest", lambda ignore: "mine")
    warehouse.store_run(*run("de", 0, code=mine, series=Series(variant="de")))
    warehouse.store_run(*run("mine", 1, "candidate", code=mine))
    for name in "xyz":
        warehouse.store_run(*run(name, 2, "candidate", code=theirs, series=Series(suite=name)))

    def chosen(suite, variant=None):
        return choice.run_to_gate(cold(), Config(), suite, variant).run_id

    assert chosen("default") == "mine"
    assert len(s3.requests) <= 4
    assert (chosen(None), chosen(None, "de")) == ("mine", "de")
    with pytest.raises(RegateError, match="tested commit aaaaaaa"):
        chosen("x")
    warehouse.storage.remove(warehouse.store_run(*run("killed", 3, "candidate", code=mine)).key)
    assert chosen(None) == "mine"


@pytest.fixture
def large_run(cold, monkeypatch):
    """A run of several blocks, nearly all of it responses."""
    for module in bucket, files:
        monkeypatch.setattr(module, "BLOCK_BYTES", 100_000)
    responses = [random.Random(number).randbytes(5000).hex() for number in range(100)]
    scores = {"scenario_id": ["a"] * 100, "trial": range(100), "evaluator": ["e"] * 100, "response": responses}
    return cold().store_run(run("large")[0], pa.table(scores)), responses


def test_a_large_run_is_fetched_by_column(s3, cold, large_run):
    ref, responses = large_run
    warehouse = cold()
    assert warehouse.read_runs([ref], ["trial", "tool_calls"])[0].scores.num_rows == 100
    assert len(s3.requests) == 1
    assert warehouse.read_runs([ref], ["response"])[0].scores["response"].to_pylist() == responses
    assert len(s3.requests) == ref.size // 100_000 + 1


def test_damage_inside_a_large_run_is_found(s3, cold, large_run):
    ref, _ = large_run
    data = bytearray(cold().storage.get(ref.key))
    data[200_000] ^= 1
    s3.client.put_object(Bucket=s3.bucket, Key=f"{s3.prefix}/{ref.key}", Body=data)
    with pytest.raises(DamagedFileError, match=ref.key):
        cold().read_runs([ref], ["response"])


def test_a_damaged_cache_is_fetched_again_and_is_private(cold):
    warehouse = cold()
    ref = warehouse.store_run(*run("r"))
    warehouse.read_trials(ref)
    (cached,) = warehouse.storage.cache_root.glob("files/*/*/*")
    cached.write_bytes(b"junk")
    assert len(warehouse.read_trials(ref)) == 4
    assert (warehouse.storage.cache_root / "files").stat().st_mode & 0o077 == 0


def test_a_cache_that_cannot_be_written_only_costs_requests(s3, monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    warehouse = Warehouse(s3.location)
    assert len(warehouse.read_trials(warehouse.store_run(*run("r")))) == 4


def test_a_pull_requests_role_can_do_its_job_and_no_more(s3, cold):
    warehouse = cold()
    with as_pull_request(s3):
        warehouse.store_run(*run("one", 1, "candidate", code=Code(tree="t")))
        warehouse.store_runs([run("two", 2, "candidate"), run("three", 3, "candidate")])
        warehouse.store_verdict(verdict("v", "one"))
        for store, record in [
            (warehouse.store_run, run("main")),
            (warehouse.store_review, [review("x")]),
            (warehouse.store_policy, [policy(1)]),
        ]:
            with pytest.raises(StorageError, match=r"access was denied\. The role needs s3:PutObject"):
                store(*record)
    assert ids(warehouse.all_runs()) == ["three", "two", "one"]


def test_a_candidate_cannot_block_or_shadow_a_baseline(s3, cold):
    warehouse = cold()
    with as_pull_request(s3):
        warehouse.store_run(*run("next", 9, "candidate", {"a": [0]}))
        warehouse.storage.create(indexes.claim_key("candidate", "after", 0), b"junk")
        warehouse.storage.create(f"{keys.run_folder(SERIES, 'candidate')}/junk.parquet", b"junk")
    baselines = warehouse.store_runs([run("next", 1), run("after", 2)])
    assert [warehouse.find_run("next"), warehouse.find_run("after")] == baselines
    assert len(warehouse.all_runs()) == 3
    with pytest.raises(ConflictError):
        warehouse.store_run(*run("after", 3, "candidate"))


def test_a_put_that_met_another_is_tried_again(s3, cold):
    warehouse = cold()
    with s3.refusing(
        lambda request: s3.requests.count(request) == 1 and request.method == "PUT", 409, "ConditionalRequestConflict"
    ):
        warehouse.store_run(*run("r"))
    assert ids(warehouse.all_runs()) == ["r"]


def test_a_put_that_arrived_but_lost_its_answer_is_no_conflict(cold, monkeypatch):
    warehouse = cold()
    create = warehouse.storage.create
    monkeypatch.setattr(warehouse.storage, "create", lambda key, data: create(key, data) and create(key, data))
    refs = warehouse.store_runs([run("a", 2), run("b", 1, "candidate")])
    warehouse.store_policy(policy(1))
    assert (cold().all_runs(), cold().policy("default")) == (refs, policy(1))


def test_a_download_that_breaks_off_is_tried_again(cold, monkeypatch):
    ref, read, breaks = cold().store_run(*run("r")), StreamingBody.read, [ResponseStreamingError(error="reset")]

    def breaking(body, amt=None):
        if breaks:
            raise breaks.pop()
        return read(body, amt)

    monkeypatch.setattr(StreamingBody, "read", breaking)
    assert (len(cold().read_trials(ref)), breaks) == (4, [])


def test_a_deleted_id_can_be_used_again_in_a_versioned_bucket(s3, cold):
    s3.client.put_bucket_versioning(Bucket=s3.bucket, VersioningConfiguration={"Status": "Enabled"})
    cold().store_run(*run("r"))
    assert "versioned bucket" in command(cold(), "delete", "--run", "r").stderr
    assert [cold().store_run(*run("r", scores={"other": [1]}))] == cold().all_runs()


def test_a_directory_bucket_is_refused():
    with pytest.raises(RegateError, match="lists in no order"):
        Warehouse("s3://evals--usw2-az1--x-s3/regate")


def test_a_missing_bucket_or_missing_credentials_are_named(s3, monkeypatch):
    with pytest.raises(StorageError, match="s3://absent/x: the bucket does not exist"):
        Warehouse("s3://absent/x/").latest_run()
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(StorageError, match="no AWS credentials were found"):
        Warehouse(s3.location).series()
    monkeypatch.setenv("AWS_PROFILE", "typo")
    with pytest.raises(StorageError, match="typo"):
        Warehouse(s3.location)


def test_prefixes_of_one_bucket_are_separate_warehouses(s3):
    for prefix in "", "/a", "/a b+é/":
        warehouse = Warehouse(f"s3://{s3.bucket}{prefix}")
        warehouse.store_run(*run("r", scores={prefix: [1]}))
        assert [trial.scenario_id for trial in warehouse.read_trials(*warehouse.all_runs())] == [prefix]
