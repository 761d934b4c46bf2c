"""One trial's tool set and fixtures, as a framework asks for them, and the refusal when they cannot be applied."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import deepcopy
from difflib import SequenceMatcher
from functools import cached_property
from types import FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn
from weakref import WeakKeyDictionary

from regate.collector.failures import AgentFailedError
from regate.collector.worker import trials
from regate.collector.worker.frameworks.holdings import Holdings, holdings_of
from regate.collector.worker.taps import placing
from regate.datasets.agents import ToolError
from regate.datasets.support.errors import RegateError

if TYPE_CHECKING:
    from regate.collector.worker.frameworks.interface import Framework
    from regate.datasets.agents import Context

_sessions: WeakKeyDictionary[trials.RunningTrial, AgentSession] = WeakKeyDictionary()
_ALIKE = 0.85  # as `refund` and `refunds` are
_REMEDY = "Name the framework's agent or a function that builds it, or take `context` and use `context.call_tool`."
_NO_TRIAL = (
    "The agent used its framework in a thread or task that belongs to no trial, so the scenario's tool set and "
    "fixtures cannot be applied. Do a trial's work in threads and tasks that the trial starts."
)


class Answer(NamedTuple):
    """What a call gets in place of the tool's work."""

    result: Any = None
    error: str | None = None


class AgentSession:
    def __init__(self, agent: object, context: Context, frameworks: Sequence[Framework], applies_pins: bool) -> None:
        self.context = context
        self.applies_pins = applies_pins
        """The agent is handed the pins, so they may be meant for tools that no framework knows."""
        self.is_pinned = bool(context.fixtures) or context.tools is not None
        self.payload_context: dict[str, Any] = {}
        """The scenario's context as a payload carries it."""
        self._agent, self._frameworks = agent, frameworks
        self._seen: set[str] = set()
        self._refusal: Exception | None = None
        self.kept_in: str | None = None
        """What this trial found to hold another's conversation."""
        if context.fixtures:
            context._on_no_fixture = self._refuse_misspelling

    @cached_property
    def holdings(self) -> Holdings:
        return holdings_of(self._agent)

    def offer(self, names: Iterable[str], hosted: Iterable[str] = ()) -> set[str]:
        """Those that the model may be offered. `hosted` are the tools whose calls regate cannot answer."""
        self.raise_refusal()
        names, hosted = set(names), set(hosted)
        self._seen |= names
        allowed = {name for name in names | hosted if self.allows(name)}
        if hosted & allowed:  # the model's call may itself run one
            for fixture in self.context.fixtures:
                if fixture.tool in hosted and not self._has(fixture.tool) and not self.applies_pins:
                    self.refuse(
                        f"Scenario {self.context.scenario_id!r} has a fixture for {fixture.tool}, a hosted or built-in "
                        "tool, whose calls regate cannot answer. Leave the tool out with `tools`, or drop the fixture."
                    )
            self.require_fixtures()
        return allowed

    def answer(self, name: str, arguments: Any, recorded: bool = False) -> Answer | None:
        """None: the real tool is to run."""
        self.raise_refusal()
        self._seen.add(name)
        if not self.allows(name):
            return Answer(error=f"The tool {name} is not on offer")
        if (fixture := self.context.fixture_for(name, arguments)) is None:
            self.require_fixtures()
            self._refuse_misspelling(name)
            return None
        # The tool's own `call_tool` would have recorded the call.
        if self.applies_pins and not recorded and isinstance(arguments, dict):
            with suppress(ToolError):
                self.context.call_tool(name, **arguments)
        return Answer(deepcopy(fixture.result), fixture.error)

    def require_fixtures(self) -> None:
        """A misspelt fixture would let the real tool run."""
        if not self.applies_pins and (unknown := self._unknown_fixtures()):
            tools = ", ".join(sorted(self._seen | self._held)) or "none"
            self.refuse(
                f"Scenario {self.context.scenario_id!r} has a fixture for {unknown}, which is no tool of the agent "
                f"that a fixture can answer for. Those are: {tools}."
            )

    def _refuse_misspelling(self, called: str) -> None:
        """An agent that applies its own pins lists no tools, so only a name that its code lacks can be suspected."""
        for fixture in self.context.fixtures:
            name = fixture.tool
            if name == called or SequenceMatcher(None, name.lower(), called.lower()).ratio() < _ALIKE:
                continue
            in_code = self.holdings.words.union(each.__name__ for each in self.holdings.of(FunctionType))
            if name not in in_code and not self._has(name):
                self.refuse(
                    f"Scenario {self.context.scenario_id!r} has a fixture for {name}, which the agent's code never "
                    f"names, and the real {called} was about to run. Correct the fixture's name."
                )

    def require_reach(self) -> None:
        """A plain function may call anything, so what is pinned must be among its frameworks' tools beforehand."""
        if self.applies_pins or not self.is_pinned:
            return
        scenario = f"Scenario {self.context.scenario_id!r}"
        if unknown := self._unknown_fixtures():
            self.refuse(
                f"{scenario} has a fixture for {unknown}, which cannot be applied: the agent does not read it, and "
                f"holds no framework's tool of that name. {_REMEDY}"
            )
        tools = self.context.tools
        if tools is not None and not (self._held.intersection(tools) if tools else self._held):
            self.refuse(
                f"{scenario} has a tool set, which cannot be applied: the agent does not read it, and holds no "
                f"framework's tool that it could apply to. {_REMEDY}"
            )

    def refuse(self, message: str) -> NoReturn:
        """Frameworks hand a tool's exception to the model and go on, so this one is kept and raised at every step."""
        self._refusal = self._refusal or RegateError(message)
        raise self._refusal

    def keep_apart(self, holder: str) -> NoReturn:
        """End the trial before it reads another's conversation. The parent repeats it in a process of its own."""
        self.kept_in = holder
        self._refusal = self._refusal or AgentFailedError(f"The agent keeps another trial's conversation in {holder}")
        raise self._refusal

    def raise_refusal(self) -> None:
        if self._refusal:
            raise self._refusal from None

    def allows(self, name: str) -> bool:
        tools = self.context.tools
        if tools is None or name in tools:
            return True
        return self.applies_pins and bool(tools) and not any(map(self._has, tools))

    def _unknown_fixtures(self) -> str:
        return ", ".join(sorted({fixture.tool for fixture in self.context.fixtures if not self._has(fixture.tool)}))

    def _has(self, tool: str) -> bool:
        return tool in self._seen or tool in self._held

    @cached_property
    def _held(self) -> set[str]:
        return {name for framework in self._frameworks for name in framework.tool_names(self)}


@contextmanager
def opened(session: AgentSession) -> Iterator[None]:
    trial = trials.current.get()
    assert trial is not None
    _sessions[trial] = session
    try:
        yield
        session.require_fixtures()
    finally:
        session.raise_refusal()  # whatever the agent made of it


def kept_in(trial: trials.RunningTrial) -> str | None:
    session = _sessions.get(trial)
    return session.kept_in if session else None


def current() -> AgentSession | None:
    """That of the trial that the calling code works for."""
    owner = placing.owner()
    return _sessions.get(owner) if isinstance(owner, trials.RunningTrial) else None


def pinned() -> AgentSession | None:
    """The current session, if its scenario has a tool set or fixtures. Raises where that cannot be told."""
    if placing.owner() is not None:
        session = current()
        return session if session and session.is_pinned else None
    running, inherited = trials.running(), trials.current.get()
    candidates = (_sessions.get(trial) for trial in (*running, inherited) if trial)
    if not (affected := [session for session in candidates if session and session.is_pinned]):
        return None
    if inherited is None or inherited in running:  # what an ended trial left behind is no reason to stop the others
        for session in affected:
            with suppress(RegateError, AgentFailedError):
                session.refuse(_NO_TRIAL)
    raise RegateError(_NO_TRIAL)
