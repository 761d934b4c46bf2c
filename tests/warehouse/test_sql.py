import csv
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from regate.warehouse.commands._shared import print_rows
from regate.warehouse.history import History
from regate.warehouse.records import Code, Score, Series, ToolCall, Trial
from regate.warehouse.runs.tables import trials_table
from regate.warehouse.sql import export
from regate.warehouse.sql.views import VIEWS
from regate.warehouse.store import Warehouse
from tests.warehouse.examples import SERIES, command, overwrite, policy, review, run, score_review, verdict


def rows(warehouse, sql):
    result = command(warehouse, "sql", sql, "--format", "json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def values(warehouse, sql):
    return [tuple(row.values()) for row in rows(warehouse, sql)]


def test_every_view_answers(warehouse):
    warehouse.store_run(*run("main-1", code=Code(branch="main", commit="c" * 40)))
    warehouse.store_run(*run("pr-1", 1, "candidate", {"a": [0, None]}))
    warehouse.store_verdict(verdict("v", "pr-1", 1, "fail", baseline_runs=("main-1",)))
    warehouse.store_review(review("x", "pr-1", 2))
    warehouse.store_review(score_review("y", "pr-1", 3))
    warehouse.store_policy(policy(1, budget=0.05))

    assert values(warehouse, "SELECT run_id, started_at, role, branch, mean, scored FROM runs ORDER BY 1") == [
        ("main-1", "2026-03-01T00:00:00.000000Z", "baseline", "main", 0.75, 4),
        ("pr-1", "2026-03-01T01:00:00.000000Z", "candidate", None, 0, 1),
    ]
    assert values(warehouse, "SELECT role, count(*), count(score) FROM scores GROUP BY 1 ORDER BY 1") == [
        ("baseline", 4, 4),
        ("candidate", 2, 1),
    ]
    assert values(warehouse, "SELECT passed FROM trials WHERE run_id = 'pr-1' ORDER BY trial") == [(False,), (None,)]
    assert values(warehouse, "SELECT name, arguments->>'q', count(*) FROM tool_calls GROUP BY ALL") == [
        ("search", "1", 6)
    ]
    assert values(warehouse, "SELECT outcome, baseline_runs, label FROM verdicts JOIN reviews USING (verdict_id)") == [
        ("fail", ["main-1"], "false_alarm")
    ]
    assert values(warehouse, "SELECT right_score FROM reviews WHERE kind = 'score'") == [(1,)]
    assert values(warehouse, "SELECT version, settings->>'budget' FROM policies") == [(1, "0.05")]


@pytest.mark.parametrize("style", ["csv", "json"])
def test_data_is_whole_in_a_pipe_and_cannot_steer_a_terminal(monkeypatch, capsysbinary, style):
    table, steering = pa.table({"text": ["\x9b2J"]}), "\x9b".encode()
    print_rows(table.to_reader(), style)
    assert steering in capsysbinary.readouterr().out
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    print_rows(table.to_reader(), style)
    assert steering not in capsysbinary.readouterr().out


def test_an_empty_warehouse_has_every_view_and_stays_absent(folder):
    assert [values(folder, f"SELECT count(*) FROM {view}") for view in VIEWS] == [[(0,)]] * len(VIEWS)
    assert {name for (name,) in values(folder, "SHOW TABLES")} == set(VIEWS)
    assert not folder.storage.root.exists()


def test_a_trial_with_several_scores_has_each_call_once(folder):
    calls = (ToolCall(name="find", result=[1]), ToolCall(name="pay", error="declined", turn=1, step=0))
    scores = (Score(evaluator="one", score=1), Score(evaluator="two", score=0))
    folder.store_run(run("r")[0], trials_table([Trial(scenario_id="a", trial=0, tool_calls=calls, scores=scores)]))
    named = pa.table({"scenario_id": ["a"], "trial": [0], "evaluator": ["one"], "tools": [["only_named"]]})
    folder.store_run(run("s")[0], named)
    assert values(folder, "SELECT position, name, result, error, turn FROM tool_calls ORDER BY run_id, 1") == [
        (0, "find", "[1]", None, 0),
        (1, "pay", None, "declined", 1),
        (0, "only_named", None, None, 0),
    ]


def test_views_and_packs_agree(folder):
    folder.store_run(*run("one", 1, scores={"a": [1, 0, 0.7], "b": [1, None]}))
    folder.store_run(*run("two", 2, scores={"a": [0.2, 0], "b": [1, 0]}))
    folder.store_runs([run("part", 3, filtered=True), run("pr", 4, "candidate")])
    crashed = [Score(evaluator="correct", status="agent_failed", score=0)] * 2
    info, *_ = run("crashed", 5)
    folder.store_run(
        info, trials_table([Trial(scenario_id="a", trial=n, scores=(s,)) for n, s in enumerate(crashed)], info)
    )
    folder.store_run(*run("lost", 6, scores={"a": [1, None, None], "b": [None, None]}))
    names = ["run_id", "evaluator", "scenarios", "scored", "mean"]
    packed = History(folder).trend(SERIES).select(names).to_pylist()
    expected = sorted(tuple(row.values()) for row in packed if row["evaluator"])
    assert {row[0] for row in expected} == {"one", "two"}
    assert values(folder, f"SELECT {', '.join(names)} FROM trend ORDER BY ALL") == list(map(pytest.approx, expected))


def test_flakiness_is_disagreement_within_a_run(folder):
    folder.store_run(*run("one", 1, scores={"flaky": [1, 0, 1], "stepped": [1, 1], "once": [1]}))
    folder.store_run(*run("two", 2, scores={"flaky": [1, 1, None], "stepped": [0, 0], "once": [0]}))
    rows = values(folder, "SELECT scenario_id, flakiness FROM flakiness ORDER BY ALL")
    assert rows == [("flaky", 0.5), ("once", None), ("stepped", 0)]


@pytest.mark.parametrize(
    "sql",
    [
        "COPY (SELECT 1) TO 'out.csv'",
        "COPY (PIVOT (SELECT 1 AS a) ON a) TO 'out.csv'",
        "INSTALL httpfs",
        "SELECT 1; SELECT 2",
        "ATTACH 'out.db'",
        "DROP VIEW runs",
        "",
    ],
)
def test_only_one_select_is_run(folder, tmp_path, sql):
    result = command(folder, "sql", sql)
    assert (result.exit_code, "only reads" in result.stderr, list(tmp_path.iterdir())) == (2, True, [])


def test_a_query_changes_nothing_and_may_pivot(folder):
    folder.store_run(*run("r"))
    before = sorted(folder.storage.root.rglob("*"))
    assert rows(folder, "PIVOT (SELECT run_id, scenario_id, score FROM scores) ON scenario_id USING avg(score)") == [
        {"run_id": "r", "a": 0.5, "b": 1}
    ]
    assert sorted(folder.storage.root.rglob("*")) == before


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("SELEC 1", "syntax error"),
        ("FROM score", "The views are scores, trials"),
        ("SELECT scor FROM scores", '"score"'),
        ("SELECT scenario_id::INT FROM scores", "Could not convert"),
        ("FROM sqlite_scan('other.db', 'runs')", "never loads DuckDB's extensions"),
    ],
)
def test_a_mistake_gets_its_cause(folder, sql, cause):
    folder.store_run(*run("r"))
    result = command(folder, "sql", sql)
    assert (result.exit_code, cause in result.stderr, "Traceback" in result.stderr) == (2, True, False)


@pytest.mark.parametrize("view", ["runs", "scores"])
def test_a_damaged_run_stops_the_query(warehouse, view):
    ref = warehouse.store_run(*run("r"))
    overwrite(warehouse, ref.key, b"junk")
    result = command(warehouse, "sql", f"SELECT count(*) FROM {view}")
    assert (result.exit_code, f"{ref.key} is damaged" in result.stderr) == (2, True)


def test_odd_folders_and_names_stay_text(tmp_path):
    warehouse = Warehouse(tmp_path / "it's [1] role=x *?")
    warehouse.store_run(*run("'; --", series=Series(suite="返品")))
    assert values(warehouse, "SELECT DISTINCT run_id, suite, role FROM scores") == [("'; --", "返品", "baseline")]


def test_text_stays_text_in_a_terminal_and_a_spreadsheet(folder):
    sql = "SELECT '=1+1' AS \"@name\", -1 AS n, chr(27) || '[2J' || chr(10) || '[red]x' AS t, ['-a'] AS l, NULL AS z"
    assert list(csv.reader(io.StringIO(command(folder, "sql", sql, "--format", "csv").stdout))) == [
        ["'@name", "n", "t", "l", "z"],
        ["'=1+1", "-1", "\x1b[2J\n[red]x", '["-a"]', ""],
    ]
    assert command(folder, "sql", sql).stdout.splitlines() == [
        "@name   n  t           l       z",
        "-----  --  ----------  ------  -",
        '=1+1   -1  [2J [red]x  ["-a"]',
    ]


def test_json_is_valid_for_any_value(folder):
    sql = "SELECT 'nan'::DOUBLE, 1.5, sum(2), DATE '2026-01-31', false, {'a': [1]}, 'é' AS same, 1 AS same"
    assert values(folder, sql) == [(None, 1.5, 2, "2026-01-31", False, {"a": [1]}, "é", 1)]


def test_trend_prints_a_column_for_each_evaluator(folder):
    folder.store_runs([run("one", 1), run("two", 2, scores={"a": [0]})])
    assert command(folder, "trend").stdout.splitlines() == [
        "run_id  started_at           commit  scored  expected    mean  correct",
        "------  -------------------  ------  ------  --------  ------  -------",
        "one     2026-03-01 01:00:00               4         4  0.7500   0.7500",
        "two     2026-03-01 02:00:00               1         1  0.0000   0.0000",
    ]
    folder.store_run(*run("de", series=Series(variant="de")))
    assert "default (de), default" in command(folder, "trend").stderr
    assert "two" in command(folder, "trend", "--variant", "default", "--last", 1).stdout


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("out.parquet", lambda path: pq.read_table(path).to_pylist()),
        ("out.CSV", lambda path: list(csv.DictReader(io.StringIO(path.read_text("utf-8"))))),
        ("out.json", lambda path: json.loads(path.read_bytes())),
        ("out.jsonl", lambda path: list(map(json.loads, path.read_bytes().splitlines()))),
    ],
)
def test_export_writes_the_chosen_runs_oldest_first(folder, tmp_path, monkeypatch, name, read):
    monkeypatch.setattr(export, "SORTED_AT_ONCE", 1)
    folder.store_runs([run("old", -48), run("z", 1, "candidate", {"é": [1]}), run("y", 2, scores={"b": [0]})])
    result = command(folder, "export", name, "--since", "2026-03-01")
    assert result.stdout == f"Wrote 2 rows of 2 runs to {name}.\n"
    assert [(row["run_id"], row["scenario_id"]) for row in read(tmp_path / name)] == [("z", "é"), ("y", "b")]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["out.xlsx"], "use .parquet"),
        (["no/out.csv"], "no folder no"),
        (["out.csv", "--run", "x"], "no run x"),
        (["out.csv", "--suite", "x"], "nothing was written"),
        (["out.csv", "--since", "last week"], "neither an age"),
    ],
)
def test_a_bad_export_writes_nothing(folder, tmp_path, arguments, cause):
    folder.store_run(*run("r"))
    result = command(folder, "export", *arguments)
    assert (result.exit_code, cause in result.stderr, [path.name for path in tmp_path.iterdir()]) == (
        2,
        True,
        ["folder"],
    )


def test_table_definitions_point_at_the_runs(s3, folder):
    athena, trino = (command(Warehouse(s3.location), "tables", engine).stdout for engine in ("athena", "trino"))
    assert f"LOCATION '{s3.location}/runs/'" in athena
    assert "`tools` array<string>" in athena
    assert '"tools" array(varchar)' in trino
    assert "Athena reads only S3" in command(folder, "tables", "athena").stderr


def test_an_export_that_meets_a_damaged_run_keeps_the_earlier_file(folder, tmp_path):
    ref = folder.store_run(*run("r"))
    assert command(folder, "export", "calls.csv", "--view", "tool_calls").exit_code == 0
    overwrite(folder, ref.key, b"junk")
    result = command(folder, "export", "calls.csv")
    assert (result.exit_code, result.stderr.startswith("Error: "), ref.key in result.stderr) == (2, True, True)
    assert (tmp_path / "calls.csv").read_text("utf-8").count("search") == 4


def test_wide_characters_line_up(folder):
    printed = command(folder, "sql", "FROM (VALUES ('返品', 1), ('a', 22)) AS t(id, n)").stdout
    assert printed.splitlines() == ["id     n", "----  --", "返品   1", "a     22"]
