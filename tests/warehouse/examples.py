"""Small records for tests of the warehouse."""

from datetime import UTC, datetime, timedelta

from click.testing import CliRunner

from regate.warehouse.commands import main
from regate.warehouse.decisions.records import PolicyRecord, ScoreReview, VerdictRecord, VerdictReview
from regate.warehouse.records import Code, RunInfo, Score, Series, ToolCall, Trial
from regate.warehouse.runs.tables import trials_table

START = datetime(2026, 3, 1, tzinfo=UTC)
SERIES = Series()


def at(hour):
    return START + timedelta(hours=hour)


def trials(scores=None, **fields):
    """`scores` maps each scenario to its trials' scores on the evaluator `correct`. None is unscored."""
    return [
        Trial(
            scenario_id=scenario,
            trial=number,
            **{"response": f"About {scenario}.", "tool_calls": (ToolCall(name="search", arguments={"q": 1}),)} | fields,
            scores=(Score(evaluator="correct", score=score, status="unscored" if score is None else "scored"),),
        )
        for scenario, values in (scores or {"a": [1, 0], "b": [1, 1]}).items()
        for number, score in enumerate(values)
    ]


def run(run_id, hour=0, role="baseline", scores=None, **fields):
    return RunInfo(run_id=run_id, role=role, started_at=at(hour), **fields), trials_table(trials(scores)), None


def verdict(verdict_id, run_id, hour=0, outcome="pass", **fields):
    defaults = {"series": SERIES, "candidate_runs": (run_id,), "baseline_runs": (), "code": Code(), "report": {}}
    return VerdictRecord(
        verdict_id=verdict_id,
        run_id=run_id,
        created_at=at(hour),
        outcome=outcome,
        policy_version=0,
        headline=f"It is a {outcome}.",
        **defaults | fields,
    )


def review(review_id, run_id="r", hour=0, label="false_alarm", **fields):
    defaults = {"series": SERIES, "code": Code(), "verdict_id": "v", "author": "maintainer", "reason": "Noise."}
    return VerdictReview(review_id=review_id, run_id=run_id, created_at=at(hour), label=label, **defaults | fields)


def score_review(review_id, run_id="r", hour=0):
    return ScoreReview(
        review_id=review_id,
        series=SERIES,
        created_at=at(hour),
        author="maintainer",
        reason="The answer is right.",
        label="wrong",
        run_id=run_id,
        scenario_id="a",
        trial=1,
        evaluator="correct",
        judged=0,
        right_score=1,
    )


def policy(version, suite="default", **settings):
    return PolicyRecord(suite=suite, version=version, created_at=START, author="maintainer", note="", settings=settings)


def ids(refs):
    return [ref.run_id for ref in refs]


def overwrite(warehouse, key, data):
    warehouse.storage.remove(key)
    warehouse.storage.create(key, data)


def command(warehouse, *arguments):
    return CliRunner().invoke(main, [*map(str, arguments), "--warehouse", warehouse.location])
