"""Keeps the recordings of a run of main, and plays main's recordings back to the agent."""

import asyncio
import os
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import count, islice

from regate.collector.adapters.interface import LiveTrial
from regate.collector.failures import describe
from regate.collector.playback.differences import FirstDifference, Played, in_outcome, in_requests, plainly
from regate.collector.playback.recorder import MOST_RECORDINGS, Recorder, flaw_of
from regate.collector.playback.recording import TrialRecording
from regate.collector.running.runner import Runner, Scored, calls_in
from regate.collector.worker.taps.matching import SESSION
from regate.datasets.suite import Scenario
from regate.warehouse.records import RunInfo, RunRef, Score, ToolCall, Trial
from regate.warehouse.runs.baselines import why_no_baseline, with_shards_joined
from regate.warehouse.store import Warehouse

Packed = Mapping[str, Sequence[bytes]]  # recordings by scenario id
NOT_RECORDED = plainly("no_recording", "Main has no recording of the scenario.")
_RUNS_SEARCHED = 200  # for the newest whole run of main, shards included


class Deck:
    def __init__(self, runner: Runner, recorder: Recorder) -> None:
        self._runner, self._recorder = runner, recorder
        # With one beginning, as a round's have: the worker looks for each beginning in all that the agent holds.
        self._sessions = map(f"{os.urandom(16).hex()}-{{}}".format, count())
        self._made: dict[tuple[str, int], bytes] = {}
        self._carried: dict[str, list[bytes]] = defaultdict(list)
        self._cut_short = False  # the agent took that for a failed call, so its circuit breaker may now be open

    def record(self, attempt: LiveTrial, scores: Iterable[Score]) -> None:
        if attempt.trial < MOST_RECORDINGS and (attempt.model_calls or attempt.unplaced_calls):
            recording = self._recorder.recording(attempt, scores, self._sensitive(attempt))
            self._made[attempt.scenario.id, attempt.trial] = recording.packed()

    def recordings(self, trials: Iterable[Trial]) -> Packed:
        """Of these trials as they are stored, and those carried over. Nothing if the agent calls no model."""
        found: dict[str, list[bytes]] = defaultdict(list)
        recorded = {scenario_id for scenario_id, _ in self._made}
        for trial in trials if self._made else ():
            made, flaw = self._made.get((trial.scenario_id, trial.trial)), flaw_of(trial)
            if trial.usage and not (made or flaw) and trial.scenario_id in recorded:
                continue  # it was run before the run was resumed, and the later ones serve
            if flaw or trial.trial < MOST_RECORDINGS:
                lacking = "it was run before the run was resumed" if trial.usage else "it called no model"
                found[trial.scenario_id].append(made if made and not flaw else TrialRecording(flaw or lacking).packed())
        for id_, made_now in found.items():
            if (carried := self._carried.get(id_)) and not any(
                TrialRecording.unpacked(each).problem for each in made_now
            ):
                made_now += carried
        return found

    async def play(self, scenarios: Sequence[Scenario], mains: Packed) -> dict[str, Played]:
        results = {}

        async def play(scenario: Scenario) -> None:
            results[scenario.id] = await self._played(scenario, mains.get(scenario.id, ()))

        await self._each(scenarios, play)
        if self._cut_short:
            await self._runner.start_afresh()
        return {scenario.id: results[scenario.id] for scenario in scenarios}

    async def carry_over(self, scenarios: Sequence[Scenario], own: Packed, earlier: Packed) -> None:
        """Fill up each scenario with those of the earlier recordings that the agent reproduces."""

        async def fill(scenario: Scenario) -> None:
            made = list(map(TrialRecording.unpacked, own.get(scenario.id, ())))
            if not made or any(each.problem for each in made):
                return
            usable = [
                each
                for each in map(TrialRecording.unpacked, earlier.get(scenario.id, ()))
                if not self._bars(scenario, each)
            ]
            for recording in _most_varied(usable, made)[: max(0, MOST_RECORDINGS - len(made))]:
                (attempt, _, scores), difference = await self._play(scenario, recording)
                if difference is None:  # recorded anew, so that today's secrets and marks apply
                    again = self._recorder.recording(attempt, scores, self._sensitive(attempt))
                    self._carried[scenario.id] += [] if again.problem else [again.packed()]

        await self._each(scenarios, fill)

    async def _each(self, scenarios: Sequence[Scenario], work: Callable[[Scenario], Awaitable[None]]) -> None:
        waiting = iter(scenarios)

        async def serve() -> None:
            for scenario in waiting:
                await work(scenario)

        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(min(self._runner.concurrency, len(scenarios))):
                    group.create_task(serve())
        except BaseExceptionGroup as errors:
            raise errors.exceptions[0] from None

    async def _played(self, scenario: Scenario, packed: Sequence[bytes]) -> Played:
        recordings = list(map(TrialRecording.unpacked, packed))
        if not recordings:
            return Played(0, NOT_RECORDED)
        if bar := next(filter(None, (self._bars(scenario, each) for each in recordings)), None):
            return Played(0, bar)
        for number, recording in enumerate(recordings):
            _, difference = await self._play(scenario, recording)
            if difference:
                return Played(number, difference)
        return Played(len(recordings))

    def _bars(self, scenario: Scenario, recording: TrialRecording) -> FirstDifference | None:
        """Why playing it would prove nothing."""
        if recording.problem:
            return plainly("no_recording", f"One of main's trials cannot be played back: {recording.problem}.")
        if recording.measure != self._recorder.scorer.fingerprints(scenario):
            return plainly("scenario", "The scenario, or what scores it, changed.")
        if recording.setup != self._recorder.setup(scenario):
            return plainly("scenario", "The agent's name or timeout, or the scenario's severity, changed.")
        return None

    async def _play(self, scenario: Scenario, main: TrialRecording) -> tuple[Scored, FirstDifference | None]:
        volatile, runner = main.marks(self._recorder.volatile), self._runner
        # A simulated user's model is asked only about the answers. If one of those differs, the scenario is touched.
        session_id = next(self._sessions)
        played = scenario.as_played([prompt.replace(SESSION, session_id) for prompt in main.prompts])
        # With its own trial number, since an agent or a hook may draw a seed from it.
        cued = LiveTrial(played, main.trial, session_id, runner.timeout, playback=main.cue(volatile))
        scored = attempt, failure, scores = await runner.play_back(cued)
        now = TrialRecording.of(attempt, attempt.model_calls, scores)
        hide = partial(runner.redactor.value, also=self._sensitive(attempt))
        difference = in_requests(now, main, volatile, hide)
        if difference is None and (
            attempt.unplaced_calls or any(call.settings is None for call in attempt.model_calls)
        ):
            difference = plainly("calls", "The agent may call a model in a way that cannot be played back.")
        if difference is None and failure:
            summary = "The agent failed on main's responses."
            difference = FirstDifference("failure", summary, f"{summary[:-1]}: {hide(describe(failure))}")
        self._cut_short |= difference is not None
        difference = difference or in_outcome(now, main, volatile, hide)
        if difference and difference.subject:
            difference = replace(difference, subject=runner.redactor.name(difference.subject))
        return scored, difference

    def _sensitive(self, attempt: LiveTrial) -> set[str]:
        calls: list[ToolCall] = [*(attempt.tool_calls or ()), *calls_in(attempt.scenario)]
        return self._runner.redactor.sensitive_in_trial(attempt.scenario.id, calls)


def run_before(warehouse: Warehouse, info: RunInfo) -> list[RunRef]:
    """The shards of main's newest whole run."""
    refs = islice(warehouse.runs(info.series, "baseline"), _RUNS_SEARCHED)
    runs = (run for ref in refs for run in warehouse.read_runs([ref], ["scenario_id", "trial", "status", "score"]))
    fit = (run for run in runs if not why_no_baseline(run.info, run.scores))
    return [run.ref for run in next(with_shards_joined(fit), [])]


def _most_varied(recordings: Sequence[TrialRecording], kept: Sequence[TrialRecording]) -> list[TrialRecording]:
    """Those first that take a path through the tools which none before them takes."""
    paths = {each.path for each in kept}
    rare, common = list[TrialRecording](), list[TrialRecording]()
    for recording in recordings:
        (common if recording.path in paths else rare).append(recording)
        paths.add(recording.path)
    return rare + common
