"""Makes recordings of trials, and says which of them are no evidence."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from regate.collector.adapters.interface import LiveTrial
from regate.collector.messages.model_calls import ModelCall
from regate.collector.messages.record import Completeness
from regate.collector.messages.responses import read_exchanges
from regate.collector.playback.recording import TrialRecording
from regate.collector.playback.secrecy import holds_secret
from regate.collector.redaction.redactor import REDACTED, Redactor
from regate.collector.scoring.scorer import Scorer, digest
from regate.datasets.suite import Scenario
from regate.warehouse.records import Score, Trial

MOST_RECORDINGS = 10  # of a scenario
ALTERED = "redaction would alter its recording"


@dataclass(frozen=True)
class Recorder:
    scorer: Scorer
    redactor: Redactor
    configuration: str  # the run's
    volatile: Sequence[str]

    def setup(self, scenario: Scenario) -> str:
        return digest(self.configuration, scenario.severity)

    def recording(self, attempt: LiveTrial, scores: Iterable[Score], sensitive: set[str]) -> TrialRecording:
        """Fit to store. `sensitive` are the values of the trial's sensitive arguments."""
        scenario, scores = attempt.scenario, list(scores)
        paid = {score.evaluator for score in scores if score.judge or score.evaluator in attempt.judge_calls}
        paid |= self.scorer.fingerprints(scenario).keys() - {score.evaluator for score in scores}
        calls, problem = _replayable(attempt)
        if problem:
            return TrialRecording(problem)
        # A user's function may look at more than the reply, so it is played back too,
        # or a changed side effect would go unseen.
        for score in scores:
            if (made := attempt.judge_calls.get(score.evaluator)) and self.scorer.is_function(score.evaluator):
                if score.repeats or not all(
                    call.settings is not None and call.status and not call.error for call in made
                ):
                    return TrialRecording(f"`{score.evaluator}` made model calls that cannot be played back")
                paid.remove(score.evaluator)
        if watcher := next((name for name in sorted(paid) if self.scorer.reads_state(name)), None):
            return TrialRecording(f"`{watcher}` reads the trial's state, and cannot be played back")
        recording = replace(
            TrialRecording.of(attempt, calls, [score for score in scores if score.evaluator not in paid]),
            measure=self.scorer.fingerprints(scenario),
            setup=self.setup(scenario),
            volatile=list(self.volatile),
        )
        if any(call.request["body"] is None for call in recording.all_calls):
            return TrialRecording("a request to its model could not be read")
        return TrialRecording(ALTERED) if holds_secret(recording, self.redactor, sensitive) else recording


def flaw_of(trial: Trial) -> str | None:
    """Why the trial, as it is stored in the end, is no evidence that its scenario is sound."""
    if trial.error or any(score.status in ("agent_failed", "unscored") for score in trial.scores):
        return "it crashed or was not scored"
    if any(score.veto for score in trial.scores):
        return "it had a veto"
    return ALTERED if REDACTED in (trial.prompt or "") else None  # a later trial may have shown it to be sensitive


def _replayable(attempt: LiveTrial) -> tuple[list[ModelCall], str | None]:
    """The calls to keep, or why they will not do. One whose connection failed is left out if it was made again."""
    if attempt.unplaced_calls or attempt.coverage is Completeness.PARTIAL:
        return [], "its record is incomplete"
    exchanges, calls = read_exchanges(attempt.model_calls), []
    for exchange in exchanges:
        call = exchange.call
        if call.error and any(
            each.finished and each.follows(exchange) and each.call.body == call.body for each in exchanges
        ):
            continue
        is_whole = call.complete or exchange.finished or (call.status is not None and not exchange.accepted)
        if call.error or not is_whole or not exchange.readable:
            return [], "a response of its model broke off or could not be read"
        if call.settings is None:
            return [], "it reached its model through a transport of its own"
        calls.append(call)
    heard = {exchange.call.turn for exchange in exchanges if exchange.finished}
    if not heard.issuperset(range(len(attempt.scenario.turns))):
        return [], "a turn of it called no model" if heard else "it called no model"
    return calls, None
