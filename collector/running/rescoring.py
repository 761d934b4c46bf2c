"""Main's stored transcripts, scored with a new or edited measure, so that a change can be compared like with like."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import islice

from regate.collector.adapters.interface import LiveTrial
from regate.collector.redaction.redactor import REDACTED
from regate.collector.running.runner import Runner
from regate.collector.running.stored_trials import ToScore, crashed, score_again, store_judging
from regate.datasets.suite import Suite
from regate.warehouse.records import Outline, PlannedScenario, Trial
from regate.warehouse.store import StoredRun, Warehouse

RUNS = 10  # of main's newest, that exact checks and plain functions score again
JUDGED_RUNS = 3  # and judges, which cost money
MOST_EARLIER = 200  # stored judgings that are searched for the same work

Wanted = dict[str, set[str]]  # evaluators, by today's scenario id


class Rescorer:
    def __init__(
        self, warehouse: Warehouse, suite: Suite, outline: Outline, runner: Runner, ids: Iterable[str]
    ) -> None:
        self._warehouse, self._runner, self._outline, chosen = warehouse, runner, outline, set(ids)
        self._scenarios = {
            name: each for each in suite.scenarios if each.id in chosen for name in (each.id, *each.aliases)
        }
        self._planned = {planned.id: planned for planned in outline.scenarios}
        self._judges = {each.name for each in suite.evaluators if each.judge}
        # With hooks, a function may look at a state that is long gone.
        self._of_state = {each.name for each in suite.evaluators if each.function and outline.hooks}

    async def rescore(self, main: Sequence[Sequence[StoredRun]]) -> list[str]:
        """`main` is newest first. Gives the ids of the runs that hold the new scores. Main's own never change."""
        lacking = [
            (age, run, wanted)
            for age, shards in enumerate(main[:RUNS])
            for run in shards
            if (wanted := self._lacking(run))
        ]
        earlier, found = self._earlier([run for _, run, _ in lacking]), []
        for age, run, wanted in lacking:
            left = wanted
            for judged in (each for each in earlier if each.info.derived_from == run.info.run_id):
                held = self._held_by(judged)
                if held and all(names <= left.get(name, set()) for name, names in held.items()):
                    left = _without(left, held)
                    found.append(judged.info.run_id)
            if age >= JUDGED_RUNS:
                left = _without(left, dict.fromkeys(left, self._judges))
            if left and (run_id := await self._score(run, left)):
                found.append(run_id)
        return found

    def _lacking(self, run: StoredRun) -> Wanted:
        if run.outline is None or run.outline.hooks != self._outline.hooks:
            return {}
        wanted = {}
        for then in run.outline.scenarios:
            if then.trials and (scenario := self._scenarios.get(then.id)):
                now = self._planned[scenario.id]
                names = {name for name, mark in now.evaluators.items() if then.evaluators.get(name) != mark}
                if (names := names - self._of_state) and _asked_alike(then, now):
                    wanted[scenario.id] = names
        return wanted

    def _earlier(self, runs: list[StoredRun]) -> list[StoredRun]:
        commits = {run.ref.commit for run in runs}
        refs = islice(self._warehouse.runs(runs[0].ref.series, "judging"), MOST_EARLIER) if runs else ()
        return self._warehouse.read_runs([ref for ref in refs if ref.commit in commits], [])

    def _held_by(self, judged: StoredRun) -> Wanted:
        """Nothing, unless all that it holds was scored as it would be now."""
        scenarios = judged.outline.scenarios if judged.outline and judged.info.complete else ()
        alike = (
            each.id in self._planned and each.evaluators.items() <= self._planned[each.id].evaluators.items()
            for each in scenarios
        )
        return {each.id: set(each.evaluators) for each in scenarios} if all(alike) else {}

    async def _score(self, run: StoredRun, wanted: Wanted) -> str | None:
        names = {name for name, scenario in self._scenarios.items() if scenario.id in wanted}
        work, scored = self._replies(self._warehouse.read_trials(run.ref, names), wanted), list[Trial]()
        started, runner = datetime.now(UTC), self._runner
        await score_again(runner.scorer, runner.spending, work, scored.append)
        if not scored:
            return None
        lost = any(score.outage for trial in scored for score in trial.scores) or runner.spending.stopped
        fields = {"started_at": started, "complete": not lost, "cost_usd": None, "agent_cost_usd": None}
        held = (
            PlannedScenario(
                id=name, trials=0, evaluators={each: self._planned[name].evaluators[each] for each in names}
            )
            for name, names in wanted.items()
        )
        outline = Outline(scenarios=tuple(held))
        return store_judging(self._warehouse, run.info, map(runner.redactor.trial, scored), fields, outline).run_id

    def _replies(self, trials: list[Trial], wanted: Wanted) -> Iterator[ToScore]:
        """A crash counts, as it would in the candidate. A redacted answer is not the one that the agent gave."""
        for trial in trials:
            if crashed(trial) or (trial.response is not None and not trial.error and REDACTED not in trial.response):
                scenario = self._scenarios[trial.scenario_id]
                renamed = trial.model_copy(update={"scenario_id": scenario.id})
                yield ToScore(renamed, LiveTrial.of_stored(scenario, trial), wanted[scenario.id])


def _without(wanted: Wanted, others: Wanted) -> Wanted:
    return {name: left for name, names in wanted.items() if (left := names - others.get(name, set()))}


def _asked_alike(then: PlannedScenario, now: PlannedScenario) -> bool:
    """Whether the agent was given the same turns and context. Each fingerprint covers those too."""
    return then.given == now.given if then.given else bool(then.evaluators.items() & now.evaluators.items())
