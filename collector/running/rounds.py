"""One run in the making: its trials, over one round or several, and their way into the warehouse."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime

import pyarrow as pa

from regate.collector.ci.git import untracked_files
from regate.collector.ci.systems import in_ci
from regate.collector.failures import InfrastructureError
from regate.collector.playback.differences import Played
from regate.collector.playback.recorder import Recorder
from regate.collector.running.console import prints_diverted, progress
from regate.collector.running.experiments import why_an_experiment
from regate.collector.running.interrupts import InterruptibleLoop
from regate.collector.running.journal import Journal, Saved
from regate.collector.running.playing import Deck, Packed, run_before
from regate.collector.running.rescoring import Rescorer
from regate.collector.running.runner import Runner
from regate.collector.scoring.reported_tools import ReportedTools
from regate.collector.scoring.scorer import after_failed_teardown, unscored
from regate.datasets.suite import Suite
from regate.datasets.support.commandline import notice
from regate.datasets.support.errors import RegateError
from regate.datasets.support.wording import counted, listed
from regate.warehouse.records import Outline, RunInfo, RunRef, Score, Trial
from regate.warehouse.runs.tables import trials_table
from regate.warehouse.store import StoredRun, Warehouse


class Collection:
    """Made by `open_collection`. It sends each trial to a journal at once, and to the warehouse in `store`."""

    def __init__(
        self,
        warehouse: Warehouse,
        suite: Suite,
        saved: Saved,
        runner: Runner,
        loop: InterruptibleLoop,
        *,
        scenario_ids: list[str],
        trials: int,
        quiet: bool,
        vouched: bool,
        stateless: bool,
    ) -> None:
        """`vouched` says that the user named the branch, whatever the state of the checkout."""
        self._vouched, self._stateless = vouched, stateless
        self.suite = suite
        self.scenario_ids = scenario_ids  # those that the filter and the shard leave
        self.trials = trials  # of each scenario in a plain run
        self.stored: RunRef | None = None
        self._warehouse, self._saved, self._runner, self._loop, self._quiet = warehouse, saved, runner, loop, quiet
        self._planned = {scenario.id: scenario.trials for scenario in saved.outline.scenarios}
        runner.spending.resume(saved.info, saved.trials.values())
        self._journal = Journal(warehouse.location, saved.info.run_id)
        self._unjournalled = list(saved.trials.values())  # those of the run that this one resumes
        runner.reported = ReportedTools(saved.trials.values())
        self._stored_before = 0 if self._journal.path.exists() else len(saved.trials)
        self._deck = Deck(
            runner, Recorder(runner.scorer, runner.redactor, saved.info.configuration or "", suite.volatile)
        )
        if self.can_play_back and saved.info.role == "baseline":
            runner.on_scored = self._deck.record
        self._note_uses()

    @property
    def info(self) -> RunInfo:
        return self._saved.info

    @property
    def outline(self) -> Outline:
        return self._saved.outline

    @property
    def stopped_by_budget(self) -> bool:
        return self._runner.spending.stopped

    @property
    def can_play_back(self) -> bool:
        """Only a worker can answer the agent's model calls, and only another process can forget a playback."""
        worker = self._runner.agent.worker
        return worker is not None and (self._stateless or not worker.in_process)

    def play_back(self, refs: Sequence[RunRef], scenario_ids: Iterable[str] | None = None) -> dict[str, Played]:
        """Play the recordings of that run of main, given as its shards, for these or all chosen scenarios."""
        wanted = set(self.scenario_ids if scenario_ids is None else scenario_ids)
        scenarios = [scenario for scenario in self.suite.scenarios if scenario.id in wanted]
        recordings = self._warehouse.read_recordings(refs) if self.can_play_back else {}
        with prints_diverted(self._runner.redactor):
            try:
                return self._loop.run(self._deck.play(scenarios, recordings))
            finally:
                self._note_uses()

    def rescore(self, main: Sequence[Sequence[StoredRun]]) -> None:
        """Score main's newest runs with whichever of this run's evaluators they lack, without running the agent."""
        if self._runner.outage:
            return
        rescorer = Rescorer(self._warehouse, self.suite, self.outline, self._runner, self.scenario_ids)
        with prints_diverted(self._runner.redactor):
            run_ids = self._loop.run(rescorer.rescore(main))
        self._saved.outline = self.outline.model_copy(update={"rescored": tuple(run_ids)})

    def finished_trials(self) -> list[Trial]:
        return self._saved.finished_trials()

    def full_plan(self) -> dict[str, int]:
        """What a plain run asks for. A resumed one has its plan already."""
        return {} if any(self._planned.values()) else dict.fromkeys(self.scenario_ids, self.trials)

    def run(self, plan: Mapping[str, int]) -> None:
        """Run that many more trials of each chosen scenario, and any that a resumed run still lacks."""
        self._extend_plan({id_: plan[id_] for id_ in self.scenario_ids if plan.get(id_, 0) > 0})
        # Every scenario's first trial before any second, so that a run cut short covers the most.
        wanted = [
            (scenario, number)
            for number in range(max(self._planned.values()))
            for scenario in self.suite.scenarios
            if number < self._planned[scenario.id] and (scenario.id, number) not in self._saved.trials
        ]
        if not wanted:
            return
        self._write_plan()
        label = "Running" if self.info.rounds == 1 else f"Round {self.info.rounds}"
        if not self._quiet:
            scenarios = counted(len({scenario.id for scenario, _ in wanted}), "scenario")
            notice(f"{label}: {counted(len(wanted), 'trial')} of {scenarios}, as run {self.info.run_id}")
        with progress(len(wanted), label, quiet=self._quiet) as advance, prints_diverted(self._runner.redactor):

            def finished(trial: Trial) -> None:
                if self._loop.signal is None:  # Ctrl-C also kills an agent's child processes, which is not its fault
                    self._record([trial])
                    advance(trial)

            try:
                self._loop.run(self._runner.run(wanted, finished))
            finally:
                self._note_uses()
                self._journal.write(self.outline)
                self._record(self._runner.redactor.with_hindsight(self._saved.trials.values()))
            self._verify(filter(None, (self._saved.trials.get((scenario.id, number)) for scenario, number in wanted)))

    def note_stop(self) -> None:
        """The gate has decided on the trials so far."""
        self._update(stopped_after=self.info.stopped_after or dict(self._planned))

    def note(self, **changes: object) -> None:
        """Sets fields of the run's info or of its outline, which the journal gets with the next trials."""
        of_outline = {name: changes.pop(name) for name in list(changes) if name in Outline.model_fields}
        self._saved.outline = self.outline.model_copy(update=of_outline)
        self._update(**changes)

    def table(self) -> pa.Table:
        """Every trial so far."""
        return trials_table(self.finished_trials(), self.info)

    def record(self) -> RunRef:
        """Run the whole plan and store it, with no gate to follow."""
        self.run(self.full_plan())
        self._note_experiment()
        return self.store()

    def store(self, *, complete: bool = True) -> RunRef:
        """Store all rounds as one run. If that fails, the journal keeps them."""
        if self.info.finished_at is None:
            if complete:
                self._carry_recordings_over()
                self._tear_down()
            self._update(
                complete=complete and len(self._saved.trials) == sum(self._planned.values()),
                finished_at=max(datetime.now(UTC), self.info.started_at),
                **self._runner.spending.totals(),
            )
            self._update(unpriced_models=tuple(map(self._runner.redactor.text, self.info.unpriced_models)))
            self._note_untracked()
            self._note_model_calls()
            self._write_plan()
        if self.stored is None:
            self.stored = store_saved(self._warehouse, self._saved, self._journal)
            self._store_recordings(self.stored)
        return self.stored

    def keep(self, *, interrupted: bool) -> str | None:
        """After an interrupt or an error, store what finished as an incomplete run. Returns what to tell the user."""
        if self.stored or (self.info.finished_at and not interrupted):  # a store that failed has said what to do
            return None
        if len(self._saved.trials) == self._stored_before:
            self._journal.remove()
            return None
        try:
            self.store(complete=False)
        except RegateError as error:
            return str(error)
        if self.info.complete:
            return f"Stored the whole run {self.info.run_id}."
        return (
            f"Stored {len(self._saved.trials):,} of {counted(sum(self._planned.values()), 'trial')} as the incomplete "
            f"run {self.info.run_id}. To finish it, repeat the command with --resume {shlex.quote(self.info.run_id)}"
        )

    def close(self) -> None:
        self._journal.close()

    def _recordings(self) -> Packed:
        is_mains = self.info.role == "baseline" and not self.info.filtered and not self.stopped_by_budget
        return self._deck.recordings(self.finished_trials()) if is_mains else {}

    def _carry_recordings_over(self) -> None:
        if not (own := self._recordings()):
            return
        try:
            earlier = self._warehouse.read_recordings(run_before(self._warehouse, self.info))
            with prints_diverted(self._runner.redactor):
                self._loop.run(self._deck.carry_over(self.suite.scenarios, own, earlier))
        except RegateError as error:  # which must not cost the trials that were paid for
            notice(self._runner.redactor.text(f"Earlier recordings were not all carried over: {error}"))
        self._note_uses()

    def _store_recordings(self, ref: RunRef) -> None:
        try:
            if self.info.complete and (recordings := self._recordings()):
                self._warehouse.store_recordings(ref, recordings)
        except (RegateError, OSError) as error:
            notice(f"The run's recordings were not stored, so every scenario will count as touched: {error}")

    def _extend_plan(self, more: Mapping[str, int]) -> None:
        if not more:
            return
        self._update(rounds=self.info.rounds + any(self._planned.values()))
        self._planned |= {id_: self._planned[id_] + count for id_, count in more.items()}
        scenarios = (each.model_copy(update={"trials": self._planned[each.id]}) for each in self.outline.scenarios)
        self._saved.outline = self.outline.model_copy(update={"scenarios": tuple(scenarios)})

    def _note_uses(self) -> None:
        """The first value of each key holds, which in a resumed run is that of its first part."""
        if self._runner.uses:
            shared = tuple(sorted({*self.outline.shared_files, *self._runner.scorer.shared_files}))
            uses = self._runner.uses.so_far(self.outline.agent_uses or {}, shared)
            self._saved.outline = self.outline.model_copy(update={"agent_uses": uses, "shared_files": shared})

    def _note_model_calls(self) -> None:
        trials = self._saved.trials.values() if self._runner.uses else ()
        answered = {trial.scenario_id: False for trial in trials if trial.error is None}
        called = {trial.scenario_id: True for trial in trials if trial.usage}
        self.note(calls_model=answered | called if called or self.info.role != "baseline" else {})

    def _note_untracked(self) -> None:
        """A file that the agent read and git lacks makes it another agent than the commit's. In CI the job made it."""
        info, used = self.info, self.outline.agent_uses
        if not used or info.checkout is None or info.code.dirty or in_ci():
            return
        if files := sorted(name for name in untracked_files() if f"file:{name}" in used):
            code = info.code.model_copy(update={"dirty": True})
            self._update(code=code, role=info.role if self._vouched else "candidate")
            if not self._vouched:
                notice(f"The agent read files that git lacks ({listed(files, 3)}): this run is no baseline.")

    def _note_experiment(self) -> None:
        """In CI, the settings are main's own."""
        info = self.info
        if info.role != "baseline" or info.checkout is None or not self.outline.agent_uses or self._vouched or in_ci():
            return
        if why := why_an_experiment(self._warehouse, info, self.outline.agent_uses, self.table()):
            self._update(role="candidate")
            notice(why)

    def _write_plan(self) -> None:
        self._journal.write(self.info, self.outline, *self._unjournalled)
        self._unjournalled = []

    def _record(self, trials: list[Trial]) -> None:
        self._journal.write(*trials)
        self._saved.add(trials)

    def _verify(self, trials: Iterable[Trial]) -> None:
        if self._runner.outage:
            return
        try:
            self._loop.run(self._runner.agent.verify())
        except (RegateError, InfrastructureError) as error:
            reason = self._runner.redactor.text(str(error))
            self._record([_without_evidence(trial, reason, error) for trial in trials])
            if isinstance(error, RegateError):
                raise

    def _tear_down(self) -> None:
        """A teardown that fails leaves no trial that `--resume` could make a pass of."""
        try:
            self._loop.run(self._runner.scorer.hooks.finish())
        except RegateError as error:
            safe = RegateError(self._runner.redactor.text(str(error)))
            trials = self._saved.trials.values()
            self._record(
                [each.model_copy(update={"scores": after_failed_teardown(each.scores, safe)}) for each in trials]
            )
            raise

    def _update(self, **changes: object) -> None:
        self._saved.info = self.info.model_copy(update=changes)


def store_saved(warehouse: Warehouse, saved: Saved, journal: Journal) -> RunRef:
    try:
        ref = warehouse.store_run(saved.info, trials_table(saved.finished_trials()), saved.outline)
    except (RegateError, OSError) as error:
        journal.close()
        command = shlex.join(["collector", "run", "--resume", saved.info.run_id, "--warehouse", warehouse.location])
        retry = f"The trials are kept in {journal.path}. To store them: {command}"
        raise RegateError(f"{error}\n{retry}" if journal.works else str(error)) from None
    journal.remove()
    return ref


def _without_evidence(trial: Trial, reason: str, error: Exception) -> Trial:
    def lost(score: Score) -> Score:
        # An outage that came afterwards does not explain a veto, a crash or an earlier loss.
        stands = score.veto or score.status == "agent_failed" or (score.status == "unscored" and not score.outage)
        summary = "The agent could not be verified."
        return unscored(score.evaluator, reason, summary, score.fingerprint, None if stands else error)

    scores = map(lost, trial.scores)
    return trial.model_copy(update={"error": reason, "scores": tuple(scores)})
