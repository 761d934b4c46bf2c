import pyarrow as pa
import pytest

from regate.warehouse.history import History
from regate.warehouse.records import Code, RunInfo, Score, Shard, Trial
from regate.warehouse.runs import files
from regate.warehouse.runs.tables import trials_table
from regate.warehouse.store import Warehouse
from regate.warehouse.trends import packs, sources
from regate.warehouse.trends.timeline import CELL_SCHEMA, COST_SCHEMA, TREND_SCHEMA
from regate.warehouse.trends.tool_paths import PathTaken
from tests.warehouse.examples import SERIES, at, overwrite, policy, review, run, score_review, verdict


def pack_keys(warehouse):
    return [entry.key for entry in warehouse.storage.walk("packs")]


def means(history, **options):
    rows = history.trend(SERIES, **options).to_pylist()
    return [(row["run_id"], row["mean"]) for row in rows if row["evaluator"] == "correct"]


@pytest.fixture
def varied(folder):
    def trial(scenario, number, tags, *scores):
        return Trial(scenario_id=scenario, trial=number, tags=tags, latency_ms=100, input_tokens=7, scores=scores)

    unscored, skipped = Score(evaluator="tone", status="unscored"), Score(evaluator="tone", status="not_applicable")
    crash = Score(evaluator="correct", status="agent_failed", score=0, cause="crash", veto=True)
    right, kind = Score(evaluator="correct", score=1), Score(evaluator="tone", score=0.4, judge_tokens=5)
    trials = [
        trial("a", 0, ("shop",), right, kind),
        trial("a", 1, ("shop",), right, unscored),
        trial("a", 2, ("shop",), crash, skipped),
        trial("b", 0, (), right),
    ]
    folder.store_run(RunInfo(run_id="r", role="baseline", started_at=at(0), cost_usd=0.5), trials_table(trials))
    return History(folder)


def test_a_summary_counts_only_evidence_and_each_trial_once(varied):
    (summary,) = varied.runs(SERIES, "baseline").items
    assert summary.ref == varied.warehouse.latest_run()
    assert (summary.scenarios, summary.trials, summary.crashes, summary.vetoes) == (2, 4, 1, 1)
    assert (summary.scored, summary.expected, summary.input_tokens, summary.judge_tokens) == (5, 6, 28, 5)
    assert summary.mean == pytest.approx(((2 / 3 + 0.4) / 2 + 1) / 2)
    assert varied.costs(SERIES).select(["cost_usd", "latency_ms"]).to_pylist() == [{"cost_usd": 0.5, "latency_ms": 100}]


def test_scenarios_weigh_the_same_however_many_trials_they_had(varied):
    assert means(varied) == [("r", pytest.approx((2 / 3 + 1) / 2))]
    assert means(varied, tag="shop") == [("r", pytest.approx(2 / 3))]
    tags = varied.tag_trend(SERIES, evaluator="correct").to_pydict()
    assert tags["tag"] == [None, "shop"]
    assert tags["noise"][1] == pytest.approx(1 / 3)


def test_a_trial_passes_only_on_every_evaluator(varied):
    cells = {row["scenario_id"]: row for row in varied.cells(SERIES).to_pylist()}
    assert (cells["a"]["passed"], cells["a"]["scored"], cells["a"]["cause"]) == (1, 3, "crash")
    assert set(varied.scenario(SERIES, ["a"])["evaluator"].to_pylist()) == {None, "correct", "tone"}


@pytest.mark.parametrize("filled", [True, False])
def test_tables_have_their_schemas(folder, filled):
    if filled:
        folder.store_run(*run("r"))
    history = History(folder)
    tables = [history.trend(SERIES), history.cells(SERIES), history.costs(SERIES)]
    assert [table.schema for table in tables] == [TREND_SCHEMA, CELL_SCHEMA, COST_SCHEMA]
    assert (history.runs(SERIES, "baseline", search="R").total, history.verdicts(SERIES).total) == (filled, 0)


def test_a_tool_path_counts_its_scored_trials(folder):
    folder.store_run(*run("one", 1, scores={"flaky": [1, 0, 1], "stepped": [1, 1], "once": [1]}))
    folder.store_run(*run("two", 2, scores={"flaky": [1, 1, None], "stepped": [0, 0], "once": [0]}))
    assert History(folder).tool_paths(SERIES, ["flaky"]) == [PathTaken(("search",), 5, 4, "two")]


def test_the_trend_joins_shards_and_leaves_out_partial_runs(folder):
    def shard(run_id, hour, commit, index, scores):
        return run(run_id, hour, scores=scores, code=Code(commit=commit), shard=Shard(index=index, count=2), cost_usd=1)

    folder.store_runs(
        [
            run("whole", 0),
            shard("first", 1, "c1", 1, {"a": [0, 0]}),
            shard("second", 2, "c1", 2, {"b": [1, 1], "c": [1, 1], "d": [1, 1]}),
            shard("alone", 3, "c2", 1, {"a": [0]}),
            run("filtered", 4, filtered=True),
            run("interrupted", 5, complete=False),
        ]
    )
    history = History(folder)
    assert means(history) == [("whole", 0.75), ("second", 0.75)]
    assert history.costs(SERIES)["cost_usd"].to_pylist() == [None, 2]
    assert history.cells(SERIES, last=1)["run_id"].to_pylist() == ["second"] * 4
    assert history.cells(SERIES, last=1, offset=1)["run_id"].to_pylist() == ["whole"] * 2


def test_pages_reach_the_oldest_run_and_verdict(folder, monkeypatch):
    monkeypatch.setattr(sources, "MOST_SCORES", 70)
    folder.store_runs([run(f"r{hour}", hour, scores={"a": [hour / 100]}) for hour in range(90)])
    for hour, outcome in enumerate(["fail", "pass", "review"]):
        folder.store_verdict(verdict(f"v{hour}", f"r{hour}", hour, outcome))
    history = History(folder)

    page = history.runs(SERIES, "baseline", offset=88, limit=10)
    assert ([summary.info.run_id for summary in page.items], page.total) == (["r1", "r0"], 90)
    assert history.cells(SERIES, last=None)["mean"].to_pylist() == [hour / 100 for hour in range(90)]
    assert [v.verdict_id for v in history.verdicts(SERIES, outcomes=["fail", "review"]).items] == ["v2", "v0"]
    assert folder.read_verdict(history.verdicts(SERIES, run_id="r1").items[0].ref) == verdict("v1", "r1", 1)


def test_new_runs_appear_and_packs_stay_few(warehouse):
    history = History(warehouse)
    for hour in range(7):
        warehouse.store_run(*run(f"r{hour}", hour))
        assert len(means(history)) == hour + 1
    assert len(pack_keys(warehouse)) <= packs.MOST_SMALL_PACKS
    assert means(History(warehouse), last=2) == [("r5", 0.75), ("r6", 0.75)]


def test_the_token_changes_with_every_kind_of_record(warehouse):
    history = History(warehouse)
    tokens = [history.token(SERIES)]
    for store, record in [
        (warehouse.store_run, run("r", role="candidate")),
        (warehouse.store_verdict, [verdict("v", "r")]),
        (warehouse.store_review, [review("x")]),
        (warehouse.store_review, [score_review("y")]),
        (warehouse.store_policy, [policy(1)]),
    ]:
        store(*record)
        tokens.append(history.token(SERIES))
    assert len(set(tokens)) == 6
    history.pack(SERIES)
    assert history.token(SERIES) == tokens[-1]
    assert (history.verdict_reviews(SERIES), history.score_reviews(SERIES)) == ([review("x")], [score_review("y")])


def test_a_packed_trend_reads_no_run(s3, monkeypatch, tmp_path):
    warehouse = Warehouse(s3.location)
    warehouse.store_runs([run(f"r{hour}", hour) for hour in range(5)])
    History(warehouse).pack(SERIES)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cold"))
    s3.requests.clear()
    assert len(means(History(Warehouse(s3.location)))) == 5
    assert [request.key.split("/")[2] for request in s3.requests if request.method == "GET"] == ["packs"]


def test_a_reader_who_cannot_write_packs_in_the_cache(s3):
    warehouse = Warehouse(s3.location)
    warehouse.store_run(*run("r"))
    with s3.refusing(lambda request: request.method in ("PUT", "DELETE")):
        assert means(History(warehouse)) == [("r", 0.75)]
        s3.requests.clear()
        assert means(History(warehouse)) == [("r", 0.75)]
    assert {request.method for request in s3.requests} == {"LIST"}
    assert pack_keys(warehouse) == []


def test_a_damaged_pack_is_made_again(folder):
    folder.store_run(*run("r"))
    History(folder).pack(SERIES)
    overwrite(folder, pack_keys(folder)[0], b"junk")
    history = History(folder)
    assert (means(history), history.problems(SERIES), len(pack_keys(folder))) == ([("r", 0.75)], [], 1)


def test_a_damaged_run_is_reported_beside_the_rest(folder):
    broken, _ = folder.store_runs([run("broken"), run("sound", 1)])
    overwrite(folder, broken.key, b"junk")
    history = History(folder)
    assert means(history) == [("sound", 0.75)]
    assert [broken.key in str(problem) for problem in history.problems(SERIES)] == [True]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda table: table.slice(0, 0),
        lambda table: table.drop_columns("score").append_column("score", [["high"] * 4]),
        lambda table: table.drop_columns("scenario_id").append_column("scenario_id", pa.nulls(4, pa.string())),
    ],
    ids=["no rows", "wrong type", "no ids"],
)
def test_a_file_that_only_looks_like_a_run_does_not_stop_the_rest(folder, monkeypatch, spoil):
    folder.store_run(*run("sound", role="candidate"))
    honest = files._file_table
    monkeypatch.setattr(files, "_file_table", lambda *given: spoil(honest(*given)))
    folder.store_run(*run("odd", role="candidate"))
    history = History(folder)
    assert (history.runs(SERIES, "candidate").total, len(history.problems())) == (1, 1)


def test_a_score_that_is_no_number_is_no_evidence(folder):
    folder.store_run(*run("r", scores={"a": [1, float("nan"), float("inf")]}))
    assert means(History(folder)) == [("r", 1)]
