"""Scores for the responses in a file: from the suite's model judges or, if the file has none, from the whole suite."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from regate.collector.adapters.interface import LiveTrial
from regate.collector.config import Config, HookSettings
from regate.collector.failures import AgentFailedError, Failure, InfrastructureError, UnscoredError
from regate.collector.money.spending import Spending
from regate.collector.redaction.redactor import REDACTED, Redactor
from regate.collector.running.console import prints_diverted
from regate.collector.running.stored_trials import TRIALS_AT_ONCE, crashed
from regate.collector.scoring.scorer import Scorer, unscored
from regate.datasets.suite import Scenario, Suite
from regate.datasets.support.errors import RegateError
from regate.warehouse.records import Outline, Score, Trial
from regate.warehouse.runs.tables import table_trials, trials_table

_HIDDEN = "A part of the response was redacted before it could be checked."


@dataclass
class RowJudge:
    suite: Suite
    config: Config
    folder: Path
    redactor: Redactor
    stand_in: str | None  # the evaluator that holds the place of scores, in a file that has none

    def __post_init__(self) -> None:
        if not self.stand_in:
            judges = tuple(each for each in self.suite.evaluators if each.model)
            self.suite = self.suite.model_copy(update={"evaluators": judges})
        self.config = self.config.model_copy(update={"hooks": HookSettings()})  # no agent runs
        self._known = {name: each for each in self.suite.scenarios for name in (each.id, *each.aliases)}
        self._spending = Spending(self.config)

    def judged(
        self, table: pa.Table, outline: Outline | None, stored: Sequence[Trial]
    ) -> tuple[pa.Table, Outline | None]:
        """One run. `stored` is that run as an earlier import left it, whose judgings are not paid for again."""
        trials = table_trials(table)
        if self.stand_in and (strangers := {trial.scenario_id for trial in trials} - self._known.keys()):
            raise RegateError(
                f"The file has no scores, and the suite {self.suite.name!r} no scenario {min(strangers)!r} by which "
                "to score its responses."
            )
        if self.stand_in:
            chosen = tuple({trial.scenario_id: self._known[trial.scenario_id] for trial in trials}.values())
            self.suite.model_copy(update={"scenarios": chosen}).check_runnable()
        with prints_diverted(self.redactor):
            added = asyncio.run(self._add_scores(trials, stored))
        if self._spending.stopped:
            raise RegateError("The budget was spent before every response was judged, so nothing was stored.")
        if outline:
            plans = [
                plan.model_copy(
                    update={
                        "evaluators": {name: each for name, each in plan.evaluators.items() if name != self.stand_in}
                        | added.get(plan.id, {})
                    }
                )
                for plan in outline.scenarios
            ]
            outline = outline.model_copy(update={"scenarios": tuple(plans)})
        return trials_table(trials), outline

    async def _add_scores(self, trials: list[Trial], stored: Sequence[Trial]) -> dict[str, dict[str, str]]:
        """In place. Gives the fingerprints of what each scenario gained."""
        own = {score.evaluator for trial in trials for score in trial.scores}
        earlier = {(t.scenario_id, t.trial, s.evaluator, s.fingerprint): s for t in stored for s in t.scores}
        waiting, added = iter(enumerate(trials[:])), dict[str, dict[str, str]]()

        async def worker() -> None:
            for place, trial in waiting:
                if not (scenario := self._known.get(trial.scenario_id)) or not self._spending.allows_another():
                    continue
                wanted = added[trial.scenario_id] = {
                    name: fingerprint
                    for name, fingerprint in scorer.fingerprints(scenario).items()
                    if name not in own and (self.stand_in or name in declared)
                }
                scores = [s for each in wanted.items() if (s := earlier.get((trial.scenario_id, trial.trial, *each)))]
                if len(scores) < len(wanted):
                    scores = await self._score(scorer, scenario, trial, list(wanted))
                kept = [score for score in trial.scores if score.evaluator != self.stand_in]
                trials[place] = trial.model_copy(update={"scores": (*kept, *scores)})

        declared = {each.name for each in self.suite.evaluators}
        async with Scorer(self.suite, self.config, folders=[self.folder], redactor=self.redactor) as scorer:
            try:
                async with asyncio.TaskGroup() as workers:
                    for _ in range(max(TRIALS_AT_ONCE, self.config.concurrency or 0)):
                        workers.create_task(worker())
            except ExceptionGroup as errors:
                raise errors.exceptions[0] from None
        self._spending.refuse_unknown()
        return added

    async def _score(self, scorer: Scorer, scenario: Scenario, trial: Trial, names: list[str]) -> list[Score]:
        attempt = LiveTrial.of_stored(scenario, trial)
        scored = trial.model_copy(update={"scores": await scorer.score(attempt, _failure(trial), only=names)})
        return [
            unscored(score.evaluator, _HIDDEN, _HIDDEN, score.fingerprint)
            if score.evaluator == "forbidden_terms" and score.score == 1 and REDACTED in (trial.response or "")
            else score
            for score in self.redactor.trial(self._spending.charge(scored, attempt)).scores
        ]


def _failure(trial: Trial) -> Failure | None:
    if crashed(trial):
        return AgentFailedError(trial.error or "The agent failed.")
    if any(score.outage for score in trial.scores) and not trial.response:
        return InfrastructureError(trial.error or "A service was unavailable.")
    if trial.response is None or (trial.error and not trial.response):
        return UnscoredError(trial.error or "The file gives no response.")
    return None
