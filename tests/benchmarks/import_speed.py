"""`collector import` of a million rows beside DuckDB's own copy of the same CSV to Parquet, as whole processes."""

import sys
import tempfile

import duckdb

from tests.benchmarks.processes import program, run_once, show, side_by_side

ROWS = 1_000_000
TARGET = 4
SCORES = """'scenario-' || i // 50 AS scenario_id, i // 5 % 10 AS trial, 'evaluator-' || i % 5 AS evaluator,
    hash(i) % 101 / 100 AS score"""
TEXT = """if(hash(i) % 200 = 0, 'The judge timed out', NULL) AS error, 'billing' AS tags,
    ['search', 'search,answer', 'search,stock,answer'][(hash(i // 5) % 3 + 1)::INTEGER] AS tools,
    'Order ' || hash(i // 5) % 100000 || ' ships on Monday and costs ' || i // 5 % 90 || ' euros in all.' AS response,
    'The answer names ' || hash(i) % 7 || ' of the facts about order ' || hash(i // 5) % 100000 || '.' AS reason"""
CALLS = """to_json([{'name': 'search', 'arguments': {'order': hash(i // 5) % 100000, 'fields': 'date and price'}},
    {'name': 'answer', 'arguments': {'order': i // 5, 'fields': 'all'}}]) AS tool_calls"""
FILES = {
    "scores alone": SCORES,
    "continuous scores and latencies": SCORES.replace("% 101 / 100", "/ 2 ** 64")
    + ", hash(i) % 99991 / 7 AS latency_ms",
    "responses, reasons and tool names": f"{SCORES}, {TEXT}",
    "those and tool calls with arguments": f"{SCORES}, {TEXT}, {CALLS}",
}

OWN_TEXTS = """repeat(md5(i::VARCHAR) || ' the order ships ', 8) AS response,
    'The answer names ' || md5(i::VARCHAR) || ' of the facts.' AS reason,
    to_json([{'name': 'search', 'arguments': {'q': md5(i::VARCHAR)}, 'result': repeat(md5((i + 1)::VARCHAR) || ' ', 6)},
    {'name': 'answer', 'arguments': {'q': i::VARCHAR}, 'result': 'ok'}]) AS tool_calls"""
ROWS_WITH_OWN_TEXTS = 450_000
MOST_MEGABYTES = 600


def memory_holds(file):
    with tempfile.TemporaryDirectory() as folder:
        rows = f"SELECT {SCORES}, {OWN_TEXTS} FROM range({ROWS_WITH_OWN_TEXTS}) AS numbers(i)"
        duckdb.sql(f"COPY ({rows}) TO '{folder}/{file}'")
        cost = run_once(program("collector", "import", file), folder)
    return show(f"{file} with an answer and calls of its own in each row", cost.megabytes, MOST_MEGABYTES, "MB")


def main():
    held = []
    for name, columns in FILES.items():
        with tempfile.TemporaryDirectory() as folder:
            duckdb.sql(f"COPY (SELECT {columns} FROM range({ROWS}) AS numbers(i)) TO '{folder}/scores.csv'")
            copy = "import duckdb; duckdb.sql(\"COPY (FROM 'scores.csv') TO 'copy.parquet'\")"
            commands = {"copy": [sys.executable, "-c", copy], "import": program("collector", "import", "scores.csv")}
            costs = side_by_side(commands, repeats=3, folder=folder)
        ours, theirs = costs["import"], costs["copy"]
        work = f"{name} ({ours.seconds:.2f} s, {ours.megabytes:.0f} MB; DuckDB {theirs.seconds:.2f} s)"
        held.append(show(work, ours.seconds / theirs.seconds, TARGET, "x"))
    held += map(memory_holds, ("long.csv", "long.jsonl", "long.parquet"))
    sys.exit(not all(held))


if __name__ == "__main__":
    main()
