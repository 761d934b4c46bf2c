"""Users' set-up and teardown, and the state that lives between the two."""

from __future__ import annotations

import asyncio
import contextvars
import inspect
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from regate.collector.worker import calls, watching
from regate.collector.worker.definitions import definition_of
from regate.collector.worker.loading import load_object
from regate.collector.worker.scenarios import scenario_from
from regate.collector.worker.trials import RunningEvaluator
from regate.datasets.support.errors import RegateError

_ON_OFFER = {"run": (), "trial": ("scenario", "trial", "session_id", "run_state")}

_hooks: dict[str, tuple[Callable[..., Any], list[str]]] = {}  # by scope, with the arguments that it takes
_held: dict[str | None, _Held] = {}  # by session id; the run's is under None


class _Held:
    """A hook that is set up. Both halves run in one task, or on one thread, as what they open often demands."""

    def __init__(self, owner: str, function: Callable[..., Any], arguments: dict[str, Any]) -> None:
        loop = asyncio.get_running_loop()
        self.state: Any = None
        self._owner, self._function, self._arguments = owner, function, arguments
        self._evaluation = RunningEvaluator(lambda *_, **__: None)
        self._half: asyncio.Future[BaseException | None] = loop.create_future()
        self._released: asyncio.Future[calls.Errand] = loop.create_future()
        self._task = loop.create_task(self._hold())

    async def finish_half(self) -> None:
        try:
            error = await self._half
        except asyncio.CancelledError:
            self._task.cancel()
            raise
        if error:
            raise error

    async def release(self) -> None:
        if self._task.done():  # such as by a task group that it holds open
            raise RuntimeError("It was cancelled before its teardown")
        self._half = asyncio.get_running_loop().create_future()
        self._released.set_result(calls.request.get())
        await self.finish_half()

    async def _hold(self) -> None:
        stack, thread = AsyncExitStack(), ThreadPoolExecutor(1)
        try:
            with self._evaluation.running(), watching.running(self._owner):
                self.state = await self._enter(stack, thread)
            self._half.set_result(None)
            calls.request.set(await self._released)
            with self._evaluation.running(), watching.running(self._owner):
                await stack.aclose()
            self._half.set_result(None)
        except BaseException as error:
            if not self._half.done():
                self._half.set_result(error)
        finally:
            thread.shutdown(wait=False)

    async def _enter(self, stack: AsyncExitStack, thread: ThreadPoolExecutor) -> Any:
        context = contextvars.copy_context()

        async def on_thread(function: Callable[..., Any], *arguments: Any) -> Any:
            return await calls.in_thread(partial(context.run, function, *arguments), thread)

        made = await on_thread(partial(self._function, **self._arguments))
        plain = inspect.unwrap(self._function)  # under a `contextmanager`
        if inspect.isasyncgen(made):
            return await stack.enter_async_context(asynccontextmanager(lambda: made)())
        if inspect.isasyncgenfunction(plain):
            return await stack.enter_async_context(made)
        if inspect.isgenerator(made) or inspect.isgeneratorfunction(plain):
            manager = contextmanager(lambda: made)() if inspect.isgenerator(made) else made
            state = await on_thread(manager.__enter__)
            stack.push_async_callback(on_thread, manager.__exit__, None, None, None)
            return state
        return await made if inspect.isawaitable(made) else made


def load(scope: str, reference: str, folders: list[str]) -> dict[str, Any]:
    function = load_object(reference, "hook", list(map(Path, folders)))
    watching.describe_interpreter()
    offered, parameters = _ON_OFFER[scope], inspect.signature(function).parameters
    for name, each in parameters.items():
        if name not in offered and each.default is each.empty and each.kind < each.VAR_POSITIONAL:
            possible = ", ".join(offered) or "none"
            raise RegateError(f"The hook {reference} needs an argument {name!r}. A {scope} hook can take {possible}.")
    _hooks[scope] = function, [name for name in offered if name in parameters]
    return definition_of(function)


async def set_up(owner: str, session_id: str | None = None, scenario: Any = None, trial: int = 0) -> None:
    """Without a session, the run."""
    function, taken = _hooks["run" if session_id is None else "trial"]
    offer = {"scenario": scenario and scenario_from(scenario), "trial": trial, "session_id": session_id}
    offer["run_state"] = _state(None)
    held = _Held(owner, function, {name: offer[name] for name in taken})
    await held.finish_half()
    _held[session_id] = held


async def tear_down(session_id: str | None = None) -> None:
    await _held.pop(session_id).release()


def states_of(session_id: str) -> dict[str, Any]:
    """For a `Context` or an `Attempt`."""
    return {"run_state": _state(None), "trial_state": _state(session_id)}


def _state(key: str | None) -> Any:
    return _held[key].state if key in _held else None
