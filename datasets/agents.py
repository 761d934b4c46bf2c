"""What your own functions receive: an agent gets a Context, and an evaluator gets an Attempt."""

from __future__ import annotations

import asyncio
import inspect
import threading
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from regate.datasets.arguments import differing_arguments
from regate.datasets.support.errors import RegateError

if TYPE_CHECKING:  # the agent's environment may have no pydantic
    from regate.datasets.scenario import Fixture, Prompt, Scenario


class ToolError(Exception):
    """A tool failed because a fixture says so, or it is not on offer in this scenario."""


class Exchange(NamedTuple):
    prompt: Prompt
    response: str


@dataclass
class Context:
    """One trial's session, given to an agent written as `agent(prompt, context)`. It lasts for all the turns."""

    session_id: str = ""
    scenario_id: str = ""
    trial: int = 0
    language: str | None = None
    role: str | None = None
    tools: tuple[str, ...] | None = None  # None: the scenario does not limit them
    fixtures: tuple[Fixture, ...] = ()
    history: list[Exchange] = field(default_factory=list)  # the earlier turns
    state: dict[str, Any] = field(default_factory=dict)  # the agent's own, kept from turn to turn
    calls: list[dict[str, Any]] = field(default_factory=list)  # what call_tool has recorded
    run_state: Any = None  # what the run's hook yielded
    trial_state: Any = None  # what the trial's hook yielded

    def __post_init__(self) -> None:
        self._lock = threading.Lock()
        self._running = 0
        self._step = -1
        self._on_call: Callable[[int, dict[str, Any]], None] = lambda *_: None  # told as a call begins and ends
        self._on_no_fixture: Callable[[str], None] = lambda _: None  # told before a real tool runs

    @classmethod
    def for_trial(cls, scenario: Scenario, trial: int, session_id: str) -> Context:
        pinned = scenario.context
        return cls(session_id, scenario.id, trial, pinned.language, pinned.role, pinned.tools, pinned.fixtures)

    @property
    def turn(self) -> int:
        """The current turn, from 0."""
        return len(self.history)

    def call_tool(self, tool: Callable[..., Any] | str, /, *positional: Any, **arguments: Any) -> Any:
        """Call a tool and record the call. A matching fixture answers in its place. Await it if the tool is async.

        A tool given by name has only fixtures to answer for it.
        """
        if not isinstance(tool, str) and not (callable(tool) and hasattr(tool, "__name__")):
            raise RegateError(f"context.call_tool needs a function or a tool's name, not a {type(tool).__name__}.")
        if positional:
            if isinstance(tool, str):
                raise RegateError(f"context.call_tool needs the names of the arguments of {tool!r}.")
            arguments = {**inspect.signature(tool).bind_partial(*positional).arguments, **arguments}
        if inspect.iscoroutinefunction(tool):
            return self._call_async(tool, arguments)
        name = tool if isinstance(tool, str) else tool.__name__
        with self.recording(name, arguments) as call:
            if self._answer_from_fixture(call):
                return deepcopy(call["result"])  # an agent that changes it must not reach other trials
            if isinstance(tool, str):
                raise ToolError(f"No fixture answers this call to {name}")
            call["result"] = _as_it_is_now(result := tool(**arguments))
            return result

    async def _call_async(self, tool: Callable[..., Awaitable[Any]], arguments: dict[str, Any]) -> Any:
        with self.recording(tool.__name__, arguments) as call:
            await asyncio.sleep(0)  # lets calls gathered with this one begin, even if a fixture answers it at once
            if self._answer_from_fixture(call):
                return deepcopy(call["result"])
            call["result"] = _as_it_is_now(result := await tool(**arguments))
            return result

    def _answer_from_fixture(self, call: dict[str, Any]) -> bool:
        if self.tools is not None and call["name"] not in self.tools:
            raise ToolError(f"The tool {call['name']} is not on offer")
        if (fixture := self.fixture_for(call["name"], call["arguments"])) is None:
            self._on_no_fixture(call["name"])
            return False
        if fixture.error is not None:
            raise ToolError(fixture.error)
        call["result"] = fixture.result
        return True

    def fixture_for(self, tool: str, arguments: Any) -> Fixture | None:
        """The first fixture that matches a call."""
        of_tool = (fixture for fixture in self.fixtures if fixture.tool == tool)
        return next((fixture for fixture in of_tool if not differing_arguments(fixture.arguments, arguments)), None)

    @contextmanager
    def recording(self, name: str, arguments: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """Record a call that is made inside the block, which sets its `result`."""
        with self._lock:
            self._step += not self._running  # calls that overlap in time share a step, and so have no order
            self._running += 1
            call = {"name": name, "arguments": _as_it_is_now(arguments), "turn": self.turn, "step": self._step}
            place = len(self.calls)
            self.calls.append(call)
        self._on_call(place, call)
        try:
            yield call
        except Exception as error:
            call["error"] = str(error) or type(error).__name__
            raise
        finally:
            with self._lock:
                self._running -= 1
            self._on_call(place, call)


def _as_it_is_now(value: Any, depth: int = 32) -> Any:
    """A tool or the agent may go on to change a list or a dict. Other objects are not safe to copy."""
    if depth and type(value) is dict:
        return {key: _as_it_is_now(item, depth - 1) for key, item in value.items()}
    if depth and type(value) is list:
        return [_as_it_is_now(item, depth - 1) for item in value]
    return value


class RecordedCall(Protocol):
    """A tool call, as the warehouse keeps it."""

    @property
    def name(self) -> str: ...
    @property
    def arguments(self) -> Any: ...
    @property
    def result(self) -> Any: ...
    @property
    def error(self) -> str | None: ...
    @property
    def turn(self) -> int: ...
    @property
    def step(self) -> int | None: ...


@dataclass(frozen=True)
class Attempt:
    """What the agent did in one trial."""

    scenario: Scenario
    responses: Sequence[str | None]  # one for each turn that was answered; None: not recorded
    tool_calls: Sequence[RecordedCall] | None = None  # None: not recorded, which is not the same as no call
    trial: int = 0
    session_id: str = ""
    run_state: Any = None  # what the run's hook yielded
    trial_state: Any = None  # what the trial's hook yielded

    @property
    def transcript(self) -> list[Exchange]:
        """The turns that were answered."""
        turns = zip(self.scenario.turns, self.responses, strict=False)
        return [Exchange(turn.input, response or "") for turn, response in turns]

    @property
    def response(self) -> str:
        """The last turn's response."""
        return (self.responses[-1] if self.responses else None) or ""
