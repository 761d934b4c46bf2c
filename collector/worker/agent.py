"""Loads the agent and plays its trials: a function, sync or async, a class, or a framework's object."""

from __future__ import annotations

import inspect
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from typing import Any

from regate.collector.worker import calls, frameworks, hooks, trials, watching
from regate.collector.worker.calls import Errand, Yielded
from regate.collector.worker.host import given
from regate.collector.worker.loading import load_object, require_callable
from regate.collector.worker.memory import Memory
from regate.collector.worker.parameters import Parameters
from regate.collector.worker.plain import as_json, copied
from regate.collector.worker.scenarios import fixtures_from
from regate.collector.worker.taps.answering import Player
from regate.datasets.agents import Context, Exchange
from regate.datasets.support.errors import RegateError

Ask = Callable[[Any], Awaitable[Any]]  # plays the turn that has this input
# The search for kept prompts costs as much as a playback, in which they would also show as a request that differs.
_PLAYBACKS_SEARCHED = 20


class Loaded:
    """With a `method`, the object is a class, and each trial calls that method of an instance of its own."""

    def __init__(self, target: Any, name: str, method: str | None, is_given: bool) -> None:
        self.target, self.name, self.method = target, name, method
        self.parameters = None if frameworks.is_framework_object(target) else Parameters(target, name)
        self.builds = bool(self.parameters and not self.parameters.takes_input)
        if method and not self.builds:
            raise RegateError(f"The class of {name} needs an argument. Name a function that builds the agent instead.")
        self.memory = Memory(target, name, modules=not is_given)
        self.prompts: dict[str, list[Any]] = {}  # of the trials in flight
        self.played_through = 0  # playbacks


_loaded: dict[str, Loaded] = {}


def load(key: str, reference: str, folders: list[str]) -> dict[str, Any]:
    """`key` names it in later requests, and in `given` if it is handed over."""
    with watching.running(watching.AGENT):
        return _load(key, reference, folders)


def _load(key: str, reference: str, folders: list[str]) -> dict[str, Any]:
    is_given, method = key in given, None
    target = given[key] if is_given else load_object(reference, "agent", folders, to_call=False)
    if not frameworks.is_framework_object(target):
        require_callable(target, reference, "agent")
    owner, _, last = reference.rpartition(".")
    if inspect.isfunction(target) and ":" not in last and "self" in inspect.signature(target).parameters:
        target, method = load_object(owner, "agent", folders), last
    if _is_traced():
        from regate.collector.worker import spans

        spans.install()
    agent = _loaded[key] = Loaded(target, reference, method, is_given)
    module = sys.modules.get(getattr(inspect.unwrap(target), "__module__", ""))
    return {
        "file": getattr(module, "__file__", None),
        "takes_context": bool(agent.parameters and agent.parameters.takes_context),
    }


async def play(
    key: str,
    session_id: str,
    scenario_id: str,
    trial: int,
    prompts: list[Any],
    pinned: dict[str, Any],
    playback: dict[str, Any] | None = None,
    is_open_ended: bool = False,
) -> dict[str, Any]:
    """Each reply but the last goes to the parent as an event, and comes back as its text, for the history.

    With `playback`, its model calls are answered from a recording. If the trial `is_open_ended`, every reply is an
    event, and the parent gives the prompts that follow.
    """
    tools = None if pinned.get("tools") is None else tuple(pinned["tools"])
    fixtures = fixtures_from(pinned.get("fixtures", ()))
    context = Context(session_id, scenario_id, trial, pinned.get("language"), pinned.get("role"), tools, fixtures)
    vars(context).update(hooks.states_of(session_id))
    with watching.running(watching.AGENT):
        return await _Trial(_loaded[key], calls.request.get(), context, pinned).play(prompts, playback, is_open_ended)


class _Trial:
    def __init__(self, agent: Loaded, request: Errand, context: Context, pinned: dict[str, Any]) -> None:
        self._agent, self._request, self._context, self._pinned = agent, request, context, pinned
        self._running = trials.RunningTrial(context.session_id, context, self._report)
        self._captured: Any = None
        self._takes_context = False
        context._on_call = lambda place, call: request.report("tool_call", place=place, call=as_json(call))
        request.last_words = lambda: request.report("ending", **self._ending())

    async def play(self, prompts: list[Any], playback: dict[str, Any] | None, is_open_ended: bool) -> dict[str, Any]:
        agent, session_id = self._agent, self._context.session_id
        if playback is not None:
            self._running.player = Player(**playback, on_end=self._request.cancel_soon)
        agent.memory.expect(session_id)
        agent.prompts[session_id] = prompts
        try:
            with trials.in_flight(self._running):
                reply = await self._converse(prompts, is_open_ended)
        except BaseException:
            self._request.report("ending", **self._ending(), kept_in=self._holder())
            raise
        else:
            agent.played_through += playback is not None
            is_settled = playback is not None and agent.played_through > _PLAYBACKS_SEARCHED
            return {"reply": reply, **self._ending(), "kept_in": None if is_settled else self._holder()}
        finally:
            del agent.prompts[session_id]
            self._request.last_words = None  # through which the trial's session would keep it all alive

    async def _converse(self, prompts: list[Any], is_open_ended: bool) -> dict[str, Any] | None:
        async with AsyncExitStack() as stack:
            if _is_traced():
                from regate.collector.worker import spans

                self._captured = stack.enter_context(spans.capture(self._context.session_id))
            ask = await self._open(stack, prompts[0])
            for prompt in prompts if is_open_ended else prompts[:-1]:
                await self._take_turn(ask, prompt)
            if not is_open_ended:
                return self._reply(await ask(prompts[-1]))
            while prompt := await self._listen():
                await self._take_turn(ask, prompt)
            return None

    async def _take_turn(self, ask: Ask, prompt: Any) -> None:
        response = await self._request.consult("reply", **self._reply(await ask(prompt)))
        self._context.history.append(Exchange(prompt, response))
        self._running.turn += 1

    async def _listen(self) -> Any:
        with self._request.paused():  # the simulated user's time is not the agent's
            return await self._request.consult("listening")

    async def _open(self, stack: AsyncExitStack, first_prompt: Any) -> Ask:
        agent, context = self._agent, self._context
        target, parameters = agent.target, agent.parameters
        takes_pins = bool(parameters and self._takes_pins(target, parameters))
        if parameters and agent.builds:
            target = await self._caller(target, parameters)(first_prompt)
            target = getattr(target, agent.method) if agent.method else target
            parameters = None if frameworks.is_framework_object(target) else _parameters_of_built(target, agent.name)
        with self._request.paused():  # trials that share a Strands agent take turns
            if parameters:
                self._takes_context = parameters.takes_context
                await stack.enter_async_context(
                    frameworks.session_around(target, context, takes_pins or self._takes_pins(target, parameters))
                )
                return self._caller(target, parameters)
            conversation = frameworks.conversation_with(target, context, self._pinned)
            assert conversation is not None
            ask = await stack.enter_async_context(conversation)
        return lambda prompt: calls.awaited(ask(prompt))

    def _takes_pins(self, function: Callable[..., Any], parameters: Parameters) -> bool:
        return parameters.takes_pins or (parameters.takes_context and frameworks.may_read_pins(function, self._context))

    def _caller(self, function: Callable[..., Any], parameters: Parameters) -> Ask:
        def call(prompt: Any) -> Awaitable[Any]:
            positional, named = parameters.arguments(prompt, self._context, self._pinned)
            return calls.call(function, *positional, **named)

        return call

    def _reply(self, answer: Any) -> dict[str, Any]:
        if not isinstance(answer, str) and frameworks.is_framework_object(answer):
            raise RegateError(f"{self._agent.name} returned an agent. A function that builds one takes no prompt.")
        return {"answer": copied(answer), "streamed": isinstance(answer, Yielded | frameworks.Streamed)}

    def _report(self, kind: str, fields: dict[str, Any]) -> None:
        self._request.report(kind, **fields)

    def _holder(self) -> str | None:
        prompts = (prompt for each in self._agent.prompts.values() for prompt in each)
        return frameworks.kept_in(self._running) or self._agent.memory.holder_of(prompts)

    def _ending(self) -> dict[str, Any]:
        ending: dict[str, Any] = {"seconds": self._request.in_calls, "takes_context": self._takes_context}
        if self._captured is None:
            return {**ending, "traced_late": "strands" in sys.modules}
        from regate.collector.worker.spans import span_documents

        # After a timeout the agent's own span is still open, and what it did is read from under that span.
        still_open = span_documents([span for span in self._captured.started if not span.end_time])
        still_open = [document | {"endTimeUnixNano": time.time_ns()} for document in still_open]
        return {**ending, "spans": as_json(self._captured.documents()), "open_spans": as_json(still_open)}


def _parameters_of_built(built: Any, name: str) -> Parameters:
    if callable(built) and (parameters := Parameters(built, name)).takes_input:
        return parameters
    raise RegateError(f"The agent {name} takes no prompt. Write `def agent(prompt)`, or name `module:Class.method`.")


def _is_traced() -> bool:
    return "strands" in sys.modules or "opentelemetry.sdk" in sys.modules
