"""Stopping sessions that are over, which would otherwise idle, and be billed, until the runtime's own timeout."""

import asyncio

from regate.collector.agentcore.invocation import Invoker
from regate.collector.agentcore.services import Pace, tries
from regate.collector.agentcore.tokens import Account
from regate.collector.config import AgentCoreSettings
from regate.collector.failures import InfrastructureError
from regate.datasets.support.commandline import notice
from regate.datasets.support.errors import RegateError
from regate.datasets.support.wording import counted

LAST_WAIT = 10  # seconds that the end of a run waits, beside what the rate limit takes


class Stopper:
    """It works beside the trials, and its failures never touch a score."""

    def __init__(self, settings: AgentCoreSettings) -> None:
        self._settings, self._pace = settings, Pace(settings.sessions_per_second)
        self._stopping: set[asyncio.Task[None]] = set()
        self._refusal: str | None = None
        self._left = 0

    def stop(self, invoker: Invoker, *session_ids: str) -> None:
        for session_id in session_ids:
            if self._settings.stop_sessions and session_id in invoker.open_sessions:
                self._left += 1
                task = asyncio.create_task(self._stop(invoker, session_id, invoker.open_sessions.pop(session_id)))
                self._stopping.add(task)
                task.add_done_callback(self._stopping.discard)

    async def _stop(self, invoker: Invoker, session_id: str, account: Account | None) -> None:
        async for _ in tries(self._settings):
            if not self._refusal:
                await self._pace.take()
            if self._refusal:
                return
            try:
                await invoker.stop(session_id, account)
            except InfrastructureError:
                continue
            except RegateError as error:
                self._refusal = str(error)
            else:
                self._left -= 1
            return

    async def close(self, invokers: list[Invoker]) -> None:
        for invoker in invokers:
            self.stop(invoker, *invoker.open_sessions)
        if self._stopping:
            patience = LAST_WAIT + len(self._stopping) / self._settings.sessions_per_second
            for task in (await asyncio.wait(self._stopping, timeout=patience))[1]:
                task.cancel()
        if self._left:
            left = f"{counted(self._left, 'session')} could not be stopped, and will idle until the runtime's timeout."
            notice(f"{left} {self._refusal or ''}".strip())
