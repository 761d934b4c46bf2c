"""AgentCore's own evaluations: production's scores as runs of their own, its worst sessions, and a batch as rows."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from itertools import groupby
from statistics import fmean
from typing import Any

from regate.collector.agentcore.logs import SESSIONS_A_QUERY, TraceLogs
from regate.collector.agentcore.results import Evaluation, JudgedSession
from regate.collector.importers.trace_files import TraceFile, read_traces
from regate.collector.redaction.redactor import Redactor
from regate.datasets.support.errors import RegateError
from regate.datasets.support.validation import did_you_mean
from regate.warehouse.records import RunInfo, Series, Trial
from regate.warehouse.runs.tables import trials_table
from regate.warehouse.store import Warehouse

SDK_SESSION = re.compile(r"(?P<scenario>.+)-[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
LONGEST_SESSION = 8 * 3600  # seconds


def store_production(
    evaluation: Evaluation, sessions: list[JudgedSession], warehouse: Warehouse, redactor: Redactor
) -> list[RunInfo]:
    """A run for each day, with a session in a scenario's place. Gives those that were not stored yet.

    The judges' explanations are left out: they quote customers, and a pull request can read the warehouse.
    """
    series, runs = Series(suite=evaluation.name, variant=evaluation.services.region), []
    for _, of_day in groupby(sessions, lambda session: session.started_at.date()):
        day = list(of_day)
        trials = [
            Trial(
                scenario_id=hashlib.sha256(session.id.encode()).hexdigest()[:16],  # an id may name its user
                trial=0,
                scores=tuple(score.model_copy(update={"reason": None}) for score in session.scores),
            )
            for session in day
        ]
        content = series.model_dump_json() + "".join(trial.model_dump_json() for trial in trials)
        info = RunInfo(
            run_id=f"production-{hashlib.sha256(content.encode()).hexdigest()[:16]}",
            series=series,
            role="production",
            started_at=day[0].started_at,
            imported_at=datetime.now(UTC),
            source="agentcore-batch" if evaluation.is_batch else "agentcore-online",
        )
        if not warehouse.has_run(info.run_id):
            runs.append((redactor.run(info), trials_table(trials), None))
    if runs:
        warehouse.store_runs(runs)
    return [info for info, _, _ in runs]


def batch_rows(evaluation: Evaluation, sessions: list[JudgedSession], redactor: Redactor) -> Iterator[dict[str, Any]]:
    """For `collector import`, which applies each evaluator's range and direction itself."""
    if not evaluation.is_batch:
        raise RegateError(f"{evaluation.name} judges production's sessions, which are no trials of a suite.")
    if (total := evaluation.counts.get("totalNumberOfSessions", 0)) > len(sessions):
        raise RegateError(f"{evaluation.name} has results for only {len(sessions)} of its {total} sessions.")
    if unnamed := [session.id for session in sessions if not SDK_SESSION.fullmatch(session.id)]:
        raise RegateError(
            f"The session {unnamed[0]} names no scenario. Its id must be SCENARIO-UUID, as the SDK's runners make it."
        )
    trials: Counter[str] = Counter()
    for session in sessions:
        scenario = SDK_SESSION.sub(r"\g<scenario>", session.id)
        for score in session.scores:
            row = {"scenario_id": scenario, "trial": trials[scenario], "evaluator": score.evaluator}
            reason = redactor.text(score.reason or score.summary or "")
            yield row | {"status": score.status, "score": score.raw_score, "reason": reason}
        trials[scenario] += 1


def worst_first(sessions: list[JudgedSession], evaluator: str | None) -> list[JudgedSession]:
    """Those without full marks, by the mean of their scores, and the newest first among equals."""
    names = sorted({score.evaluator for session in sessions for score in session.scores})
    if evaluator and evaluator not in names:
        hint = did_you_mean(evaluator, names) or f" There are: {', '.join(names)}."
        raise RegateError(f"No session was judged by {evaluator!r}.{hint}")
    means = {
        session: fmean(scores)
        for session in reversed(sessions)
        if (scores := [s.score for s in session.scores if s.score is not None and evaluator in (None, s.evaluator)])
    }
    return sorted((session for session in means if means[session] < 1), key=means.__getitem__)


async def traces_of(evaluation: Evaluation, sessions: list[JudgedSession]) -> TraceFile:
    """In the order given."""
    logs, rows = TraceLogs(evaluation.services, await evaluation.trace_groups()), []
    for start in range(0, len(sessions), SESSIONS_A_QUERY):
        some = sessions[start : start + SESSIONS_A_QUERY]
        since = min(session.started_at for session in some).timestamp() - LONGEST_SESSION
        if evaluation.is_batch:  # its events may carry the time of the judging, long after the sessions
            since -= 30 * 86400
        rows += await logs.fetch([session.id for session in some], [], since)
    traces = read_traces(f"CloudWatch Logs ({', '.join(logs.groups)})", [{"message": row} for row in rows])
    if traces is None:
        raise RegateError(
            f"No trace of these sessions is in {' or '.join(logs.groups)}. Their retention may have ended."
        )
    order = {session.id: place for place, session in enumerate(sessions)}
    return replace(traces, sessions=sorted(traces.sessions, key=lambda session: order.get(session.id or "", 0)))
