"""A record that holds only some tools' calls counts for the tools that the agent is seen to report in the run."""

from collections.abc import Collection, Iterable

from regate.collector.messages.record import Completeness
from regate.collector.scoring.scorer import UNREPORTED_CALLS, unscored
from regate.datasets.evaluators import OF_CALLS
from regate.datasets.scenario import Scenario
from regate.datasets.support.wording import listed
from regate.datasets.tool_names import PROHIBITIONS, covers, has_wildcard
from regate.warehouse.records import Score, ToolCall, Trial

_ADVICE = (
    "If every call goes through `context.call_tool`, say so by returning `answer, []`. "
    "Otherwise return them as `tool_calls` beside `response`, or the whole conversation, or trace the model's calls."
)
_DOUBTED = "A thread or task that several trials share called a model, so tool calls may be missing from the record."


class ReportedTools:
    """Trials arrive scored as if their records were complete. What is not shown yet is withheld until it is."""

    def __init__(self, earlier: Iterable[Trial] = ()) -> None:
        earlier = list(earlier)
        self._tools = {call.name for trial in earlier for call in trial.tool_calls or ()}
        # A tool seen only in model calls would leave no sign in a turn that made none.
        self._reported = {call.name for trial in earlier if not trial.usage for call in trial.tool_calls or ()}
        self._complete_with_calls = False
        self._held: list[tuple[Trial, Scenario, Completeness, Trial]] = []
        self._trusted: dict[str | None, Trial] = {}  # by session
        self._doubted: set[str] = set()

    def learn(self, calls: Collection[ToolCall], coverage: Completeness, only_asked: Collection[str]) -> None:
        self._tools.update(call.name for call in calls)
        self._reported.update(call.name for call in calls if call.name not in only_asked)
        self._complete_with_calls |= coverage is Completeness.COMPLETE and bool(calls)

    def settle(
        self, trial: Trial, scenario: Scenario, coverage: Completeness, only_asked: Collection[str] = ()
    ) -> list[Trial]:
        """The records to keep now: the earlier ones that this trial settles, and then its own."""
        self._trusted[trial.session_id] = trial
        known = len(self._tools), len(self._reported), self._complete_with_calls
        self.learn(trial.tool_calls or (), coverage, only_asked)
        settled = []
        if known != (len(self._tools), len(self._reported), self._complete_with_calls):
            held, self._held = self._held, []
            settled = [now for old, of, reach, kept in held if (now := self._keep(old, of, reach)) != kept]
        return [*settled, self._keep(trial, scenario, coverage), *self._withdrawn()]

    def doubt(self, sessions: Iterable[str]) -> None:
        """Calls of these trials, which may be settled already, could be in another's record."""
        self._doubted.update(sessions)

    def _withdrawn(self) -> list[Trial]:
        if not (sessions := self._doubted & self._trusted.keys()):
            return []
        self._held = [each for each in self._held if each[0].session_id not in sessions]
        trials = map(self._trusted.pop, sessions)
        return [trial.model_copy(update={"scores": tuple(map(_in_doubt, trial.scores))}) for trial in trials]

    def _keep(self, trial: Trial, scenario: Scenario, coverage: Completeness) -> Trial:
        vouched = coverage is Completeness.TEXT_ONLY and self._complete_with_calls
        if trial.tool_calls is None or vouched or coverage in (Completeness.COMPLETE, Completeness.PARTIAL):
            return trial
        scores = tuple(self._withheld(score, scenario, coverage) or score for score in trial.scores)
        if self._tools and scores == trial.scores:
            return trial
        kept = trial.model_copy(update={"scores": scores, "tool_calls": trial.tool_calls if self._tools else None})
        self._held.append((trial, scenario, coverage, kept))
        return kept

    def _withheld(self, score: Score, scenario: Scenario, coverage: Completeness) -> Score | None:
        name = score.evaluator
        if name not in OF_CALLS or score.status != "scored":
            return None
        if not self._tools:
            return unscored(name, UNREPORTED_CALLS, "The agent showed no tool call in any trial.", score.fingerprint)
        if name not in PROHIBITIONS or score.veto:
            return None
        named = scenario.ever_forbidden if name == "forbidden_tools" else scenario.argument_constraints
        guarded = ["any other tool"] if name == "allowed_tools" else list(named)
        if name != "allowed_tools" and coverage is not Completeness.EXCERPT:
            guarded = self._unreported(guarded)
        summary = f"Nothing shows that a call to {listed(guarded)} would have been recorded." if guarded else None
        return unscored(name, f"{summary} {_ADVICE}", summary, score.fingerprint) if summary else None

    def _unreported(self, guarded: Iterable[str]) -> list[str]:
        return [
            name for name in guarded if has_wildcard(name) or not any(covers(name, tool) for tool in self._reported)
        ]


def _in_doubt(score: Score) -> Score:
    stands = score.evaluator not in OF_CALLS or score.status != "scored" or score.veto
    return score if stands else unscored(score.evaluator, _DOUBTED, _DOUBTED, score.fingerprint)
