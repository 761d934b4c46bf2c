"""Where users' code runs: which interpreter, and which process of it a trial gets.

Trials share one process. One that is lost, or in which a call timed out, is replaced, and the innocent trials that
went down with it are run again, each in a process that it has to itself.
"""

import asyncio
import sys
from collections import Counter
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from regate.collector.adapters.processes import Ending, OnEvent, Process
from regate.collector.config import Config, interpreter_for
from regate.collector.failures import AgentFailedError, TimedOutError, failure_from
from regate.collector.redaction.redactor import Redactor
from regate.collector.uses.seen import Watched
from regate.datasets.support.errors import RegateError

_MOST_PROCESSES_APART = 8  # each holds all that the agent imports
_LEAST_SECONDS_TO_LOAD = 600


class DisplacedError(BaseException):
    """The trial has to be run again apart. No `Exception`, since whoever catches those would take it for a failure."""

    def __init__(self, ending: Ending | None = None, *, is_evidence: bool = True) -> None:
        self.ending = ending
        self.is_evidence = is_evidence  # whether what it did so far was its own doing


@dataclass(eq=False, slots=True)
class Lease:
    """One trial's claim on a process."""

    apart: bool
    process: Process | None = None
    knows_of_end: bool = False
    ended_process: bool = False  # it crashed or hung


class Worker:
    """`in_process` is for functions given as objects, which no other process could be handed."""

    def __init__(self, config: Config, redactor: Redactor, *, in_process: bool = False) -> None:
        self.in_process = in_process
        # For the events of `calls.announce`, by kind.
        self.listeners: dict[str, Callable[..., None]] = {"variable": redactor.add_variable, "key": redactor.add_key}
        self.keeps_apart = False  # from now on no two trials are in one process at once
        self.reuses = True  # whether a process serves more than one trial
        self._config, self.redactor = config, redactor
        self._watched: Watched | None = None
        self._preparations: list[tuple[str, dict[str, Any]]] = []
        self._prepared: dict[Process, int] = {}  # every live process, with how many preparations it has had
        self._preparing: dict[Process, asyncio.Lock] = {}
        self._shared: Process | None = None
        self._idle: list[Process] = []
        self._leases: Counter[Process] = Counter()
        self._served: Counter[Process] = Counter()
        self._room_apart = asyncio.Semaphore(_MOST_PROCESSES_APART)
        self._lease: ContextVar[Lease | None] = ContextVar("lease", default=None)

    @property
    def python(self) -> Path:
        return Path(sys.executable) if self.in_process else interpreter_for(self._config)

    def start(self) -> Process:
        """The shared process. It starts by itself when it is needed, but can be started early."""
        if self._shared is None or self._shared.ending or self._shared.is_tainted:
            self._shared = self._new_process()
        return self._shared

    async def prepare(self, operation: str, /, **fields: Any) -> Any:
        """Ask now, and again of every process that follows."""
        process = self.start()
        await self._make_ready(process)
        result = await self._prepare_in(process, operation, fields)
        self._preparations.append((operation, fields))
        self._prepared[process] += 1
        return result

    async def watch(self, watched: Watched) -> None:
        """Before any of users' code is loaded: have what it uses reported."""

        def note(user: Sequence[Any] | None, what: str, name: str, value: Any) -> None:
            if what == "file" and value:
                self.redactor.add_file(name, value)
            watched.note(user, what, name, value)

        if self._watched is not watched:
            self._watched, self.listeners["used"] = watched, note
            await self.prepare("watch", root=watched.root, skipped=watched.skipped)

    async def ask(
        self, operation: str, /, *, seconds: float | None = None, on_event: OnEvent | None = None, **fields: Any
    ) -> Any:
        """Raises `RegateError` or a `Failure`, and within a lease `DisplacedError`."""
        if lease := self._lease.get():
            return await self._ask(lease, operation, fields, seconds, on_event)
        try:
            async with self.lease() as lease:
                return await self._ask(lease, operation, fields, seconds, on_event)
        except DisplacedError:
            async with self.lease(apart=True) as lease:
                return await self._ask(lease, operation, fields, seconds, on_event)

    @asynccontextmanager
    async def lease(self, *, apart: bool = False) -> AsyncIterator[Lease]:
        """All that is asked within goes to one process, for as long as that lives."""
        lease = Lease(apart or self.keeps_apart)
        if lease.apart:
            await self._room_apart.acquire()
        token = self._lease.set(lease)
        try:
            yield lease
        finally:
            self._lease.reset(token)
            try:
                await self._release(lease)
            finally:
                if lease.apart:
                    self._room_apart.release()

    def is_apart(self) -> bool:
        """Whether the trial that asks has its process to itself for as long as it runs."""
        lease = self._lease.get()
        return bool(lease and lease.apart)

    def had_company(self) -> bool:
        """Whether another trial has been in the process of the one that asks."""
        lease = self._lease.get()
        return bool(lease and lease.process and self._served[lease.process] > 1)

    def has_lost_process(self) -> bool:
        """Whether the process that the asking trial ran in has ended, so that its next request would get another."""
        lease = self._lease.get()
        return bool(lease and lease.process and lease.process.ending and lease.knows_of_end)

    async def leased_process(self) -> Process:
        """Where the asking trial's requests go."""
        lease = self._lease.get()
        assert lease
        return lease.process or await self._assign(lease)

    async def ask_of(self, process: Process, operation: str, /, *, seconds: float) -> None:
        """Of that very process, on behalf of no trial."""
        kind, value = await process.ask(self, operation, {}, seconds, None)
        if kind == "error":
            raise _error_from(value)
        if kind != "result":
            raise AgentFailedError(value if kind == "timeout" else value.text)

    async def close(self) -> None:
        await asyncio.gather(*map(self._close, list(self._prepared)))

    async def _ask(
        self, lease: Lease, operation: str, fields: dict[str, Any], seconds: float | None, on_event: OnEvent | None
    ) -> Any:
        process = lease.process
        if process is None or (process.ending and lease.knows_of_end):
            process = await self._assign(lease)
        if self._prepared.get(process, 0) <= len(self._preparations):
            await self._make_ready(process)
        process.show_output()
        kind, value = await process.ask(lease, operation, fields, seconds, on_event)
        if kind == "result":
            return value
        if kind == "timeout":
            lease.knows_of_end = lease.ended_process = True
            raise TimedOutError(value)
        if kind == "ended":
            lease.knows_of_end = True
            if value.culprit is lease or lease.apart:
                lease.ended_process = True
                raise AgentFailedError(value.text)
            self.keeps_apart |= bool(value.suspects)  # so that the next crash has a culprit
            raise DisplacedError(value if lease in value.suspects else None)
        if value.get("exhausted"):  # of threads, memory or files, which the whole process shares
            process.is_tainted = True
            if self._served[process] > 1 and not lease.apart:
                raise DisplacedError
        raise _error_from(value)

    async def _assign(self, lease: Lease) -> Process:
        earlier, shared = lease.process, self._shared
        self._idle = [process for process in self._idle if not process.ending]
        if not lease.apart:
            process = self.start()
        else:
            process = self._idle.pop() if self._idle and self.reuses else self._new_process()
        lease.process, lease.knows_of_end = process, False
        self._leases[process] += 1
        self._served[process] += 1
        if earlier:
            self._leases[earlier] -= 1
        for old in {earlier, shared} - {self._shared}:
            if old and not self._leases[old]:
                await self._close(old)
        return process

    async def _release(self, lease: Lease) -> None:
        if not (process := lease.process):
            return
        self._leases[process] -= 1
        is_sound = not (process.ending or process.is_tainted)
        if lease.apart and is_sound and self.reuses:
            self._idle.append(process)
        elif (lease.apart or not is_sound) and not self._leases[process]:
            await self._close(process)

    def _new_process(self) -> Process:
        process = Process(None if self.in_process else self.python, self.redactor, self.listeners)
        self._prepared[process], self._preparing[process] = 0, asyncio.Lock()
        return process

    async def _make_ready(self, process: Process) -> None:
        if process.ending:
            return
        async with self._preparing[process]:
            if self._prepared.get(process) == 0:
                await process.connect()
                is_own = not self.in_process and str(self.python) == sys.executable
                await self._prepare_in(process, "start", {"path": sys.path if is_own else []})
                self._prepared[process] = 1
            while not process.ending and self._prepared[process] <= len(self._preparations):
                await self._prepare_in(process, *self._preparations[self._prepared[process] - 1])
                self._prepared[process] += 1

    async def _prepare_in(self, process: Process, operation: str, fields: dict[str, Any]) -> Any:
        seconds = max(self._config.timeout, _LEAST_SECONDS_TO_LOAD)
        try:
            kind, value = await process.ask(self, operation, fields, seconds, None)
        except asyncio.CancelledError:
            process.end(Ending("The worker was closed"))
            raise
        if kind == "result":
            return value
        if kind == "error":
            raise _error_from(value)
        what = "start a worker" if operation == "start" else f"load {fields.get('reference', 'your code')}"
        raise RegateError(f"Cannot {what} with {self.python}. {value if kind == 'timeout' else value.text}.")

    async def _close(self, process: Process) -> None:
        await process.close()
        for table in (self._prepared, self._preparing, self._leases, self._served):
            table.pop(process, None)


def _error_from(data: dict[str, Any]) -> Exception:
    if "refusal" in data:
        return RegateError(data["refusal"])
    failure = failure_from(data)
    vars(failure)["raised"] = data  # for the caller that stops the run on some of them
    return failure
