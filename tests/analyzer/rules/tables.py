"""Small tables for `compare`, written as {scenario: [a score for each trial]}."""

from datetime import UTC, datetime, timedelta

import pyarrow as pa

START = datetime(2026, 3, 1, tzinfo=UTC)


def day(number):
    return START + timedelta(days=number)


def rows(scores, run=99, evaluator="correct", **columns):
    """A column's value may be {scenario: value}, which leaves it null for the other scenarios."""
    return [
        {"run_id": f"run{run}", "started_at": day(run), "scenario_id": name, "trial": trial, "evaluator": evaluator}
        | {"score": None if score is None else float(score)}
        | {column: value.get(name) if isinstance(value, dict) else value for column, value in columns.items()}
        for name, trials in scores.items()
        for trial, score in enumerate(trials)
    ]


def table(*parts):
    every = [row for part in parts for row in part]
    return pa.table({name: [row.get(name) for row in every] for name in {key: 0 for row in every for key in row}})


def planned(scores, suite, **columns):
    """As in a pool, each scenario of the suite that has no trial has one row that says it was planned."""
    idle = rows({name: [None] for name in suite if name not in scores}, **columns | {"status": "unscored"})
    return table(rows(scores, **columns), [row | {"trial": -1} for row in idle])


def main_rows(scores, runs=8, first=0, **columns):
    return [row for run in range(first, first + runs) for row in rows(scores, run, **columns)]


def steady(count=20, score=1, trials=3):
    return {f"s{number:02}": [score] * trials for number in range(count)}
