"""Scoring stored trials again, without running the agent. The scores go into a run of their own."""

import asyncio
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from statistics import median_low
from typing import NamedTuple

from regate.collector.adapters.interface import LiveTrial
from regate.collector.failures import AgentFailedError
from regate.collector.money.spending import Spending
from regate.collector.scoring.scorer import Scorer
from regate.warehouse.records import Outline, RunInfo, Score, Trial
from regate.warehouse.runs.tables import new_id, trials_table
from regate.warehouse.store import Warehouse

TRIALS_AT_ONCE = 32


class ToScore(NamedTuple):
    trial: Trial
    attempt: LiveTrial  # the same trial, as evaluators see it
    evaluators: Collection[str]


async def score_again(
    scorer: Scorer, spending: Spending, work: Iterable[ToScore], finished: Callable[[Trial], None], times: int = 1
) -> None:
    """While the budget lasts. A score is the median of its judgings, and `finished` gets trials not yet redacted."""
    waiting = iter(work)

    async def worker() -> None:
        for trial, attempt, names in waiting:
            if not spending.allows_another():
                return
            crash = AgentFailedError(trial.error or "") if crashed(trial) else None
            rounds = await asyncio.gather(*(scorer.score(attempt, crash, only=names) for _ in range(times)))
            again = trial.model_copy(update={"scores": tuple(map(_merged, zip(*rounds, strict=True))), "spans": None})
            finished(spending.charge(again, attempt, stored=True))

    await asyncio.gather(*(worker() for _ in range(TRIALS_AT_ONCE)))


def store_judging(
    warehouse: Warehouse,
    origin: RunInfo,
    trials: Iterable[Trial],
    fields: Mapping[str, object],
    outline: Outline | None = None,
) -> RunInfo:
    """`fields` are those of `RunInfo` in which it differs from the run that the trials came from."""
    own = {"run_id": new_id(), "role": "judging", "derived_from": origin.run_id, "finished_at": datetime.now(UTC)}
    info = origin.model_copy(update={**own, **fields})
    if ordered := sorted(trials, key=lambda trial: (trial.scenario_id, trial.trial)):
        warehouse.store_run(info, trials_table(ordered, info), outline)
    return info


def crashed(trial: Trial) -> bool:
    return any(score.status == "agent_failed" for score in trial.scores)


def _merged(judgings: Sequence[Score]) -> Score:
    scored = [(judging, judging.score) for judging in judgings if judging.score is not None]
    if not scored:
        return judgings[0]
    middle = median_low(score for _, score in scored)
    values = tuple(value for judging, score in scored for value in judging.repeats or (score,))
    tokens = sum(judging.judge_tokens or 0 for judging in judgings) or None
    chosen = next(judging for judging, score in scored if score == middle)
    return chosen.model_copy(update={"repeats": values if len(values) > 1 else (), "judge_tokens": tokens})
