"""When users' hooks run. Their state lives in a process of the worker, and goes with it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from regate.collector.adapters.interface import LiveTrial
from regate.collector.adapters.processes import Process
from regate.collector.adapters.workers import Worker
from regate.collector.config import Config
from regate.collector.failures import AgentFailedError, Failure, InfrastructureError, UnscoredError
from regate.collector.uses.measure import Measure
from regate.datasets.support.errors import RegateError


@dataclass
class HookFailures:
    set_up: UnscoredError | None = None
    teardown: UnscoredError | None = None


class Hooks:
    """The run is set up in one process at a time, since its hook may hold a port or a database."""

    def __init__(self, worker: Worker, config: Config, measures: dict[str, Measure]) -> None:
        """`measures` has the scopes that have a hook: `run`, `trial` or both."""
        self.measures = measures
        self._worker, self._config = worker, config
        self._process: Process | None = None  # where the run is set up
        self._trials = 0  # that rely on it
        self._vacant = asyncio.Event()
        self._admission = asyncio.Lock()

    @asynccontextmanager
    async def around(self, attempt: LiveTrial) -> AsyncIterator[HookFailures]:
        """Within a lease. After a failed set-up the trial must not run."""
        failures = HookFailures()
        if not self.measures:
            yield failures
            return
        process = await self._worker.leased_process()
        process.holds_hooks = True
        attempt.state_key = key = attempt.session_id
        async with self._in_run(process, failures):
            if failures.set_up or "trial" not in self.measures:
                yield failures
                return
            trial = {"session_id": key, "scenario": attempt.scenario.model_dump(), "trial": attempt.trial}
            failures.set_up = await self._ask("trial", "set_up", owner=self.measures["trial"].owner, **trial)
            try:
                yield failures
            finally:
                if not failures.set_up and not process.ending:
                    failures.teardown = await self._ask("trial", "tear_down", session_id=key)

    async def finish(self) -> None:
        """Tear the run down. A later trial sets it up again."""
        process, self._process = self._process, None
        if process and not process.ending:
            try:
                await self._worker.ask_of(process, "tear_down", seconds=self._config.timeout)
            except (AgentFailedError, UnscoredError) as failure:
                raise RegateError(self._text("run", "tear_down", failure)) from None

    @asynccontextmanager
    async def _in_run(self, process: Process, failures: HookFailures) -> AsyncIterator[None]:
        if "run" not in self.measures:
            yield
            return
        async with self._admission:
            if process is not self._process:
                while self._trials:
                    self._vacant.clear()
                    await self._vacant.wait()
                await self.finish()
                failures.set_up = await self._ask("run", "set_up", owner=self.measures["run"].owner)
                if failures.set_up and not isinstance(failures.set_up, InfrastructureError):
                    raise RegateError(str(failures.set_up))
                self._process = None if failures.set_up else process
            self._trials += 1
        try:
            yield
        finally:
            try:
                if self._trials == 1 and (process.is_tainted or not self._worker.reuses):  # it is about to be closed
                    await self.finish()
            finally:
                self._trials -= 1
                self._vacant.set()

    async def _ask(self, scope: str, operation: str, **fields: Any) -> UnscoredError | None:
        try:
            await self._worker.ask(operation, seconds=self._config.timeout, **fields)
        except (AgentFailedError, UnscoredError) as failure:
            kind = InfrastructureError if isinstance(failure, InfrastructureError) else UnscoredError
            return kind(self._text(scope, operation, failure))
        self.measures[scope].refuse_the_unforeseen()
        return None

    def _text(self, scope: str, operation: str, failure: Failure) -> str:
        half = "set-up" if operation == "set_up" else "teardown"
        return f"The hook {getattr(self._config.hooks, scope)} failed in its {half}: {failure}"
