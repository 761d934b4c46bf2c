"""Spark, given the definitions that `warehouse tables spark` prints, answers as DuckDB does on the same files.

Needs Java 17 or later: `uv run --group spark pytest tests/spark`.
"""

import json
import random

import pytest
from pyspark.sql import SparkSession

from regate.warehouse.records import RunInfo, Score, Series, Shard, ToolCall, Trial
from regate.warehouse.runs.tables import trials_table
from regate.warehouse.store import Warehouse
from tests.warehouse.examples import at, command

COLUMNS = {
    "trend": "suite, variant, run_id, {time}(started_at), evaluator, coalesce(shard, ''), scenarios, scored, mean",
    "flakiness": "suite, variant, scenario_id, evaluator, runs, scored, passed, mean, flakiness",
    "scores": "run_id, scenario_id, trial, evaluator, role, tags, tools, response, veto, score",
}


def seeded_run(number):
    draw = random.Random(number)

    def score(evaluator, value):
        return Score(evaluator=evaluator, **{"status": "unscored"} if draw.random() < 0.1 else {"score": value})

    trials = [
        Trial(
            scenario_id=scenario,
            trial=trial,
            tags=("shop",),
            response="Größe 42",
            tool_calls=(ToolCall(name="search"),),
            scores=(score("exact", draw.random() < 0.7), score("judge", draw.random())),
        )
        for scenario, trials in {"返品": 3, "007": 3, "once": 1}.items()
        for trial in range(trials)
    ]
    info = RunInfo(
        run_id=f"Run {number}",
        series=[Series(), Series(suite="Shop/EU", variant="de")][number % 2],
        role="candidate" if number % 5 == 0 else "baseline",
        started_at=at(number),
        filtered=number == 3,
        complete=number != 4,
        shard=Shard(index=1, count=2) if number == 6 else None,
    )
    return info, trials_table(trials), None


@pytest.fixture(scope="module")
def engines(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spark")
    warehouse = Warehouse(folder / "warehouse")
    warehouse.store_runs(map(seeded_run, range(24)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        settings = {
            "spark.ui.enabled": False,
            "spark.sql.shuffle.partitions": 2,
            "spark.sql.warehouse.dir": folder / "own",
        }
        spark = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
    with spark:
        for statement in command(warehouse, "tables", "spark").stdout.split(";\n")[:-1]:
            spark.sql(statement)
        yield spark, warehouse


@pytest.mark.parametrize(("view", "rows"), [("trend", 17 * 2), ("flakiness", 2 * 3 * 2), ("scores", 24 * 7 * 2)])
def test_spark_and_duckdb_agree(engines, view, rows):
    spark, warehouse = engines
    select = f"SELECT {COLUMNS[view]} FROM {{table}} ORDER BY 1, 2, 3, 4, 5"
    from_spark = spark.sql(select.format(time="unix_micros", table=f"regate.{view}")).collect()
    printed = command(warehouse, "sql", select.format(time="epoch_us", table=view), "--format", "json").stdout
    from_duckdb = [row.values() for row in json.loads(printed)]

    assert len(from_duckdb) == rows
    assert list(map(list, from_spark)) == [
        [pytest.approx(value) if isinstance(value, float) else value for value in row] for row in from_duckdb
    ]
