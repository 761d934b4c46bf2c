"""An agent that is a Python function, sync or async, or a Strands agent."""

import inspect
import sys
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from copy import deepcopy
from functools import cache, partial
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from regate.collector.adapters.interface import Agent, LiveTrial
from regate.collector.adapters.payloads import messages_for, payload_for
from regate.collector.adapters.replies import join_stream, reply_of
from regate.collector.adapters.user_code import Clock, OutOfTimeError, Yielded
from regate.collector.failures import AgentFailedError, InfrastructureError
from regate.collector.messages.record import Completeness, merged
from regate.collector.messages.values import jsonable
from regate.datasets.agents import Context, Exchange
from regate.datasets.support.commandline import notice
from regate.datasets.support.errors import RegateError
from regate.warehouse.records import ToolCall

if TYPE_CHECKING:
    from regate.collector.traces.in_process import Capture

Ask = Callable[[LiveTrial, Context], Awaitable[Any]]  # plays the next turn
_OF_THE_SESSION = {
    **{name: name for name in ("context", "session_id", "history", "language", "role", "tools", "fixtures")},
    **dict.fromkeys(("thread_id", "conversation_id", "chat_id", "user_id"), "session_id"),
    **dict.fromkeys(("chat_history", "conversation_history"), "history"),
    "ctx": "context",
}
_WHOLE_INPUTS = ("payload", "messages")
# An optional first parameter with another name is an option of a function that builds the agent.
_INPUTS = (*_WHOLE_INPUTS, "prompt", "message", "question", "query", "input", "text")


class Parameters:
    def __init__(self, function: Callable[..., Any], agent: str) -> None:
        self._positional: list[str] = []
        self._named: dict[str, str] = {}
        for index, parameter in enumerate(inspect.signature(function).parameters.values()):
            if (what := _meaning(parameter, index, agent)) is None:
                continue
            if len(self._positional) == index and parameter.kind != parameter.KEYWORD_ONLY:
                self._positional.append(what)
            else:
                self._named[parameter.name] = what
        given = {*self._positional, *self._named.values()}
        self.takes_input = not given.isdisjoint(("prompt", *_WHOLE_INPUTS))
        self.takes_context = "context" in given
        self.takes_fixtures = not given.isdisjoint(("context", "fixtures", "payload"))

    def arguments(self, attempt: LiveTrial, context: Context) -> tuple[list[Any], dict[str, Any]]:
        """Positional and named, for the attempt's next turn."""
        positional = [_value(what, attempt, context) for what in self._positional]
        return positional, {name: _value(what, attempt, context) for name, what in self._named.items()}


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
            from regate.collector.traces import in_process

            in_process.install()
        if "strands" in sys.modules and not self._builds:
            from regate.collector.agents.strands import agents_beside

            self._kept_agents = agents_beside(self._function)

    async def invoke(self, attempt: LiveTrial) -> None:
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

    async def _play(self, attempt: LiveTrial, context: Context, clock: Clock) -> None:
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

    async def _build(self, attempt: LiveTrial, context: Context, clock: Clock) -> Any:
        if _is_strands_agent(self._function):
            return self._function
        built = await _caller(self._function, self._parameters, clock)(attempt, context)
        built = getattr(built, self._method) if self._method else built
        if not (_is_strands_agent(built) or (callable(built) and Parameters(built, self.name).takes_input)):
            raise RegateError(
                f"The agent {self.name} takes no prompt. Write `def agent(prompt)`, or name `module:Class.method`."
            )
        return built

    async def _converse(self, attempt: LiveTrial, context: Context, ask: Ask) -> None:
        for turn in attempt.scenario.turns:
            answer = await ask(attempt, context)
            if _is_strands_agent(answer):
                raise RegateError(f"{self.name} returned a Strands agent. A function that builds one takes no prompt.")
            reply = (join_stream if isinstance(answer, Yielded) else reply_of)(answer, prompts=attempt.prompts)
            reply.add_to(attempt)
            context.history.append(Exchange(turn.input, reply.response))

    async def _play_traced(self, attempt: LiveTrial, context: Context, clock: Clock) -> None:
        from regate.collector.traces import in_process

        with in_process.capture(attempt.session_id) as captured:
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

    def call(attempt: LiveTrial, context: Context) -> Awaitable[Any]:
        positional, named = parameters.arguments(attempt, context)
        return clock.call(function, *positional, **named)

    return call


def _add_trace(attempt: LiveTrial, captured: "Capture") -> None:
    from regate.collector.traces.in_process import span_documents
    from regate.collector.traces.sessions import lasting_outage, read_session, traced_calls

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
    if coverage is not Completeness.SOME_TOOLS and attempt.coverage is not Completeness.COMPLETE:
        attempt.coverage = coverage
    if attempt.input_tokens is None:
        attempt.input_tokens, attempt.output_tokens = session.input_tokens, session.output_tokens


def _is_traced() -> bool:
    return "strands" in sys.modules or "opentelemetry.sdk" in sys.modules


def _is_strands_agent(candidate: object) -> bool:
    return isinstance(candidate, getattr(sys.modules.get("strands"), "Agent", ()))


def _meaning(parameter: inspect.Parameter, index: int, agent: str) -> str | None:
    name, kind = parameter.name, parameter.kind
    if kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
        return "prompt" if index == 0 and kind == parameter.VAR_POSITIONAL else None
    required = parameter.default is parameter.empty
    if name in _OF_THE_SESSION and (required or parameter.default is None):
        return _OF_THE_SESSION[name]
    if index == 0 and (required or name in _INPUTS):
        return name if name in _WHOLE_INPUTS else "prompt"
    if required and index > 1:
        raise RegateError(
            f"The agent {agent} needs an argument {name!r}. "
            "Write it as `def agent(prompt)` or `def agent(prompt, context)`."
        )
    return "context" if required else None


def _value(what: str, attempt: LiveTrial, context: Context) -> Any:
    """An input is copied, since the scenario's own serves every trial."""
    if what == "prompt":
        prompt = attempt.scenario.turns[context.turn].input
        return prompt if isinstance(prompt, str) else deepcopy(prompt)
    if what in _WHOLE_INPUTS:
        return deepcopy(payload_for(attempt) if what == "payload" else messages_for(attempt))
    return context if what == "context" else getattr(context, what)
