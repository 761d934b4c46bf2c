"""Waiting for the traces of all open sessions at once, until each is whole or its deadline has passed."""

import asyncio
import contextlib
import json
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from regate.collector.agentcore.logs import SESSIONS_A_QUERY, TraceLogs
from regate.collector.agentcore.telemetry import Delays, Telemetry
from regate.collector.config import AgentCoreSettings
from regate.collector.failures import InfrastructureError
from regate.collector.traces.completeness import Certainty
from regate.collector.traces.spans import is_event_record, is_span, mapping
from regate.datasets.support.errors import RegateError

POLLS_WITHOUT_GROUPS = 3

Assess = Callable[[Telemetry], Certainty | None]  # None: something is known to be missing


@dataclass(eq=False)
class _Wait:
    telemetry: Telemetry
    assess: Assess
    settled: asyncio.Future[bool]
    certainty: Certainty | None = None


class TraceWatcher:
    def __init__(self, logs: TraceLogs, settings: AgentCoreSettings) -> None:
        self._logs, self.deadline, self._delays = logs, settings.trace_timeout, Delays(settings)
        self._waits: list[_Wait] = []
        self._sessions = 0  # since polling last began
        self._polling: asyncio.Task[None] | None = None
        self._polls_without_groups = 0

    async def wait(self, telemetry: Telemetry, assess: Assess) -> bool:
        """Whether it settled before the deadline. The less certain it is, the longer it must stay as it is."""
        if self._polling is None or self._polling.done():
            self._sessions, self._polling = 0, asyncio.create_task(self._keep_polling())
        self._sessions += 1
        self._waits.append(wait := _Wait(telemetry, assess, asyncio.get_running_loop().create_future()))
        return await wait.settled

    async def close(self) -> None:
        if self._polling:
            self._polling.cancel()
            await asyncio.wait([self._polling])

    def _open(self) -> list[_Wait]:
        self._waits = [wait for wait in self._waits if not wait.settled.done()]
        return list(self._waits)

    async def _keep_polling(self) -> None:
        asked = time.monotonic()
        try:
            while waits := self._open():
                await asyncio.sleep(asked + self._pause(waits, asked) - time.monotonic())
                asked, waits = time.monotonic(), self._open()
                batches = [waits[start : start + SESSIONS_A_QUERY] for start in range(0, len(waits), SESSIONS_A_QUERY)]
                await asyncio.gather(*(self._poll(batch, asked) for batch in batches))
                self._check_groups(waits)
                for wait in waits:
                    self._settle(wait, asked)
        except Exception as error:
            for wait in self._open():
                wait.settled.set_exception(error)

    def _pause(self, waits: list[_Wait], now: float) -> float:
        delays = self._delays
        if unfinished := [wait.telemetry for wait in waits if self._settles(wait) is None]:
            pause = delays.pause(unfinished, self._sessions, now)
        else:
            pause = max(self._settles(wait) or now for wait in waits) - now
        next_deadline = min(wait.telemetry.ended for wait in waits) + self.deadline - now
        return max(delays.interval / 2, min(pause, delays.longest_pause, next_deadline))

    def _settles(self, wait: _Wait) -> float | None:
        """The moment from which a poll that finds nothing new ends the wait."""
        age = None if wait.certainty is None else self._delays.settled_at(wait.telemetry, wait.certainty)
        return None if age is None else wait.telemetry.ended + age

    def _settle(self, wait: _Wait, asked: float) -> None:
        if wait.settled.done():
            return
        moment = None if wait.telemetry.trouble else self._settles(wait)
        if moment is not None and asked >= moment:
            wait.settled.set_result(True)
        elif asked >= wait.telemetry.ended + self.deadline:
            wait.settled.set_result(False)

    def _check_groups(self, waits: list[_Wait]) -> None:
        rows = [row for wait in waits for row in wait.telemetry.rows.values()] if self._logs.absent else []
        problem = self._logs.problem(split=any(map(is_event_record, rows)) and not any(map(is_span, rows)))
        self._polls_without_groups = self._polls_without_groups + 1 if problem else 0
        if self._polls_without_groups >= POLLS_WITHOUT_GROUPS:
            raise RegateError(problem)

    async def _poll(self, waits: list[_Wait], asked: float) -> None:
        sessions = {wait.telemetry.session_id: wait.telemetry for wait in waits}
        failed = [session_id for session_id, telemetry in sessions.items() if telemetry.failed]
        try:
            rows = await self._logs.fetch(list(sessions), failed, min(each.began for each in sessions.values()))
        except InfrastructureError as error:
            for telemetry in sessions.values():
                telemetry.trouble = str(error)
            return
        arrived = _by_session(rows)
        for wait in waits:
            telemetry, was_unfinished_at = wait.telemetry, wait.telemetry.polled_at
            telemetry.add(arrived[telemetry.session_id], asked)
            self._delays.note_rows(telemetry)
            before, wait.certainty = wait.certainty, wait.assess(telemetry)
            if before is None and wait.certainty is not None and not telemetry.failed:
                self._delays.note_whole(was_unfinished_at)
                self._logs.forget_absent()


def _by_session(rows: list[str]) -> defaultdict[str, dict[str, dict[str, Any]]]:
    found: defaultdict[str, dict[str, dict[str, Any]]] = defaultdict(dict)
    for row in rows:
        with contextlib.suppress(ValueError, RecursionError):  # a row that CloudWatch cut leaves its trace incomplete
            document = dict(mapping(json.loads(row)))
            session_id = mapping(document.get("attributes")).get("session.id") or document.get("sessionId")
            found[str(session_id)][row] = document
    return found
