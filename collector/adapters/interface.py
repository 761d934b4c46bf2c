"""What the collector asks of an agent and of an evaluator, whatever stands behind them.

Every method runs on the collection's event loop and must not block it: see `threads.in_thread`. Any may raise

- `AgentFailedError`: the agent crashed, and the trial fails;
- `UnscoredError`: the trial, or that one score, is unscored, and the loss stays with the change;
- `InfrastructureError`: the same for an outage, which is forgotten; from `verify` the round, from `prepare` the run;
- `RegateError`: the configuration is wrong, so the run stops at once and keeps its finished trials.
"""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

from regate.collector.config import DEFAULT_TIMEOUT
from regate.collector.messages.model_calls import ModelCall
from regate.collector.messages.record import Completeness
from regate.warehouse.records import Score, ToolCall, Trial, Usage

if TYPE_CHECKING:
    from regate.collector.adapters.workers import Worker
    from regate.collector.failures import AgentFailedError, UnscoredError
    from regate.datasets.suite import Scenario


@dataclass(frozen=True)
class Cue:
    """What a playback needs of its recording."""

    # The arguments of a `Player`, given the session id and an evaluator's name, or None for the agent.
    for_worker: Callable[[str, str | None], dict[str, Any]]
    evaluators: Collection[str]  # those that are run


@dataclass(slots=True)
class LiveTrial:
    """One trial as it happens. An agent fills it in as it goes, so that what came before a crash is kept."""

    scenario: Scenario
    trial: int
    session_id: str  # fresh; an agent that retries puts in another
    timeout: float = DEFAULT_TIMEOUT  # seconds for all its turns
    responses: list[str] = field(default_factory=list)  # one for each finished turn
    tool_calls: list[ToolCall] | None = None  # None: not recorded
    coverage: Completeness = Completeness.COMPLETE  # of `tool_calls`; each reply can only lower it
    could_show_calls: bool = False  # it had a way to show calls, so that showing none may mean it made none
    latency_ms: float | None = None  # the time in `invoke`, unless the agent sets it
    input_tokens: int | None = None
    output_tokens: int | None = None
    model_calls: list[ModelCall] = field(default_factory=list)
    unplaced_calls: int = 0  # model calls made while it ran that could be placed in no trial
    unplaced_reason: str | None = None  # of the first
    doubted: Collection[str] = ()  # sessions of trials that had ended, and whose calls it turned out it may hold
    only_asked: frozenset[str] = frozenset()  # the tools whose calls nothing but the model calls showed
    usage: tuple[Usage, ...] | None = None  # by model
    traced_usage: list[Usage] = field(default_factory=list)  # of each model call in its trace
    cost_usd: float | None = None  # only from an agent that knows better than the price list
    judge_fees: dict[str, float] = field(default_factory=dict)  # US dollars by evaluator, beside its `judge_calls`
    judge_calls: dict[str, list[ModelCall]] = field(default_factory=dict)  # by evaluator
    spans: list[dict[str, Any]] | None = None
    trace_problem: str | None = None  # why there are no tool calls or spans; what needs them is unscored with it
    state_key: str | None = None  # by which the worker knows its hooks' state
    playback: Cue | None = None  # set when it is no trial, but plays a recording back
    state: Any = None  # the agent's own, from `invoke` to `observe`
    speak: Callable[[LiveTrial], Awaitable[str | None]] | None = None  # for its simulated user; None ends the trial
    simulated_turns: int = 0  # that have been added to `scenario` in reply to the agent
    user_calls: list[ModelCall] = field(default_factory=list)  # of the model that plays the user
    user_failure: UnscoredError | None = None

    async def goes_on(self) -> bool:
        """Whether there is a turn to answer. A simulated user adds theirs to this trial's own copy of the scenario."""
        if self.speak and len(self.responses) == len(self.scenario.turns) and (message := await self.speak(self)):
            self.scenario = self.scenario.continued([message])
            self.simulated_turns += bool(self.responses)
        return len(self.responses) < len(self.scenario.turns)

    @property
    def opening(self) -> Scenario:
        """What a fresh session of this trial begins with."""
        turns = self.scenario.turns
        return self.scenario.model_copy(update={"turns": turns[: len(turns) - self.simulated_turns]})

    @property
    def prompts(self) -> list[Any]:
        """Those of the turns so far, the last being the one that is to be answered."""
        return [turn.input for turn in self.scenario.turns[: len(self.responses) + 1]]

    @classmethod
    def of_stored(cls, scenario: Scenario, trial: Trial) -> Self:
        """A stored trial, to be scored again."""
        return cls(
            scenario.as_played(trial.prompts or [trial.prompt or ""]),
            trial.trial,
            trial.session_id or "",
            responses=list(trial.responses or ([] if trial.response is None else [trial.response])),
            tool_calls=None if trial.tool_calls is None else list(trial.tool_calls),
            spans=json.loads(trial.spans) if trial.spans else None,
        )


class Agent(ABC):
    """The agent under test. `prepare` may fill in the attributes, which are recorded with the run."""

    name: str
    version: str | None = None
    image: str | None = None
    variant: str | None = None  # unless the user names one
    fees_usd: float | None = None  # an estimate for all its trials so far, beside their model calls
    keeps_time: bool = False  # whether `invoke` enforces the timeout itself, as one that retries must
    configuration: str = ""  # which agent, and how it is set up (else its name); only equal ones are pooled
    worker: Worker | None = None  # where it runs, if it is Python
    concurrency: int = 8  # trials at once, unless the user says

    async def prepare(self) -> None:  # noqa: B027
        """Once, before any trial: wait until it is ready, and refuse what is misconfigured."""

    @abstractmethod
    async def invoke(self, attempt: LiveTrial) -> None:
        """Play every turn. It holds one of the agent's slots, and is cancelled at the timeout."""

    async def observe(self, attempt: LiveTrial, failure: AgentFailedError | None) -> None:  # noqa: B027
        """Wait for the trace, holding no slot and keeping its own deadline.

        It also follows a crash or a timeout, and may then raise `UnscoredError` to take the blame off the agent.
        """

    async def verify(self) -> None:  # noqa: B027
        """After each round: raise `RegateError` if the agent has changed, which leaves the round's trials unscored."""

    async def close(self) -> None:  # noqa: B027
        """Always, at the end."""


class EvaluatorAdapter(ABC):
    """A judge, or a user's function. The collector adds the fingerprint and the veto, and repeats a vetoing judge."""

    name: str
    judge: str | None = None  # its identity; None when the same trial always gets the same score
    configuration: str = ""  # what defines it outside the suite; part of its scores' fingerprint
    needs_spans: bool = False

    async def prepare(self) -> None:  # noqa: B027
        """Once, before any trial. It may fill in the attributes."""

    @abstractmethod
    async def score(self, attempt: LiveTrial) -> Score:
        """Judge a trial in which the agent did not fail. Many calls are in flight at once."""

    async def close(self) -> None:  # noqa: B027
        """Always, at the end."""
