"""An agent that is a Python function, sync or async, or a Strands agent."""

import sys
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from functools import cache, partial
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from regate.collector.adapters import Agent, Attempt
from regate.collector.agents.parameters import Parameters
from regate.collector.failures import AgentFailedError, InfrastructureError
from regate.collector.messages.record import Coverage, merged
from regate.collector.replies import join_stream, reply_of
from regate.collector.user_code import Clock, OutOfTimeError, Yielded
from regate.collector.values import jsonable
from regate.datasets.agents import Context, Exchange
from regate.datasets.errors import RegateError
from regate.warehouse.commandline import notice
from regate.warehouse.records import ToolCall

if TYPE_CHECKING:
    from regate.collector.agentcore.local import Capture

Ask = Callable[[Attempt, Context], Awaitable[Any]]  # plays the next turn


class FunctionAgent(Agent):
    """Calls `agent(prompt)` or `agent(prompt, context)` for each turn. One that takes no prompt builds the agent."""

    keeps_time = True

    def __init__(self, function: Callable[..., Any], name: str, method: str | None = None) -> None:
        """With a `method`, the function is a class, and each trial calls that method of an instance of its own."""
        self.name = name
        self._function, self._method = function, method
        self._parameters = _parameters_of(function, name)
        self._builds = not self._parameters.takes_input
        if method and not self._builds:
            raise RegateError(f"The class of {name} needs an argument. Name a function that builds the agent instead.")
        self._sessions: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()
        self._kept_agents: Sequence[Any] = ()
        self._say_once = cache(notice)

    @property
    def function(self) -> Callable[..., Any]:
        return self._function

    async def prepare(self) -> None:
        if _is_traced():
            from regate.collector.agentcore import local

            local.install()
        if "strands" in sys.modules and not self._builds:
            from regate.collector.agents.strands import agents_beside

            self._kept_agents = agents_beside(self._function)

    async def invoke(self, attempt: Attempt) -> None:
        context = Context.for_trial(attempt.scenario, attempt.trial, attempt.session_id)
        clock = Clock(attempt.timeout)
        traced = _is_traced()
        attempt.could_show_calls = self._parameters.takes_context
        try:
            await (self._play_traced if traced else self._play)(attempt, context, clock)
        except OutOfTimeError:
            if attempt.state:  # its own retries outlasted the timeout
                raise InfrastructureError(f"Timed out while its model was failing: {attempt.state}") from None
            raise AgentFailedError(f"Timed out after {attempt.timeout:g} s") from None
        finally:
            attempt.latency_ms = clock.spent * 1000
            if not traced and "strands" in sys.modules and not context.calls:
                attempt.trace_problem = "Strands was imported after the trial began. Import it at the module's top."
            elif context.calls:
                made = [ToolCall(**{key: jsonable(value) for key, value in call.items()}) for call in context.calls]
                attempt.tool_calls = merged(made, attempt.tool_calls or ())

    async def _play(self, attempt: Attempt, context: Context, clock: Clock) -> None:
        function, parameters, strands_agents = self._function, self._parameters, self._kept_agents
        if self._builds:
            function = await self._build(attempt, context, clock)
            parameters, strands_agents = _parameters_of(function, self.name), _strands_agents_in(function)
        attempt.could_show_calls |= parameters.takes_context
        ask = _caller(function, parameters, clock)
        if not strands_agents:
            if context.fixtures and not (parameters.takes_fixtures or self._parameters.takes_fixtures):
                self._say_once(f"{self.name} takes no `context`, so fixtures cannot reach it and its own tools run.")
            return await self._converse(attempt, context, ask)
        async with AsyncExitStack() as sessions:
            for agent in strands_agents:
                await sessions.enter_async_context(self._strands_session(agent, context, clock))
            return await self._converse(attempt, context, ask)

    async def _build(self, attempt: Attempt, context: Context, clock: Clock) -> Any:
        if _is_strands_agent(self._function):
            return self._function
        built = await _caller(self._function, self._parameters, clock)(attempt, context)
        built = getattr(built, self._method) if self._method else built
        if not (_is_strands_agent(built) or (callable(built) and Parameters(built, self.name).takes_input)):
            raise RegateError(
                f"The agent {self.name} takes no prompt. Write `def agent(prompt)`, or name `module:Class.method`."
            )
        return built

    async def _converse(self, attempt: Attempt, context: Context, ask: Ask) -> None:
        for turn in attempt.scenario.turns:
            answer = await ask(attempt, context)
            if _is_strands_agent(answer):
                raise RegateError(f"{self.name} returned a Strands agent. A function that builds one takes no prompt.")
            reply = (join_stream if isinstance(answer, Yielded) else reply_of)(answer, prompts=attempt.prompts)
            reply.add_to(attempt)
            context.history.append(Exchange(turn.input, reply.response))

    async def _play_traced(self, attempt: Attempt, context: Context, clock: Clock) -> None:
        from regate.collector.agentcore import local

        with local.capture(attempt.session_id) as captured:
            try:
                await self._play(attempt, context, clock)
            finally:
                _add_trace(attempt, captured)

    def _strands_session(self, agent: Any, context: Context, clock: Clock) -> Any:
        from regate.collector.agents.strands import Sessions

        if agent not in self._sessions:
            self._sessions[agent] = Sessions(agent)
        return self._sessions[agent].open(agent, context, clock)


def _parameters_of(function: Callable[..., Any], name: str) -> Parameters:
    return Parameters((lambda: None) if _is_strands_agent(function) else function, name)


def _strands_agents_in(built: Any) -> list[Any]:
    """The agent itself, or those that its object holds."""
    held = getattr(getattr(built, "__self__", built), "__dict__", {}).values()
    return [built] if _is_strands_agent(built) else list(dict.fromkeys(filter(_is_strands_agent, held)))


def _caller(function: Callable[..., Any], parameters: Parameters, clock: Clock) -> Ask:
    if _is_strands_agent(function):
        from regate.collector.agents.strands import ask

        return partial(clock.call, ask, function)

    def call(attempt: Attempt, context: Context) -> Awaitable[Any]:
        positional, named = parameters.arguments(attempt, context)
        return clock.call(function, *positional, **named)

    return call


def _add_trace(attempt: Attempt, captured: "Capture") -> None:
    from regate.collector.traces.calls import traced_calls
    from regate.collector.traces.in_process import span_documents
    from regate.collector.traces.outages import lasting_outage
    from regate.collector.traces.sessions import read_session

    # After a timeout the agent's own span is still open, and what it did is read from under that span.
    still_open = span_documents([span for span in captured.started if not span.end_time])
    documents = captured.documents() + [document | {"endTimeUnixNano": time.time_ns()} for document in still_open]
    session = read_session(documents)
    attempt.state = lasting_outage(read_session(captured.documents())) if still_open else lasting_outage(session)
    if not session.turns and not session.tool_calls:
        return
    attempt.spans = documents
    calls, coverage = traced_calls(session, attempt.scenario)
    attempt.tool_calls = merged(attempt.tool_calls or (), calls or ())
    if coverage is not Coverage.SOME_TOOLS and attempt.coverage is not Coverage.COMPLETE:
        attempt.coverage = coverage
    if attempt.input_tokens is None:
        attempt.input_tokens, attempt.output_tokens = session.input_tokens, session.output_tokens


def _is_traced() -> bool:
    return "strands" in sys.modules or "opentelemetry.sdk" in sys.modules


def _is_strands_agent(candidate: object) -> bool:
    return isinstance(candidate, getattr(sys.modules.get("strands"), "Agent", ()))
