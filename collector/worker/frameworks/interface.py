"""What regate needs to know of a framework."""

from __future__ import annotations

import json
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from regate.collector.worker.frameworks.sessions import AgentSession

Ask = Callable[[Any], Awaitable[Any]]  # from a turn's input to the reply


class Streamed(list[Any]):
    """A reply that came as events."""


class Framework:
    name: str
    agents: tuple[type, ...] = ()
    """The classes of the objects that can be named as the agent."""
    always_intercepts = False

    def conversation(self, agent: Any, session: AgentSession) -> AbstractAsyncContextManager[Ask]:
        raise NotImplementedError

    def intercept(self) -> None:
        """Make the framework consult the calling trial's session as it offers and runs tools.

        Its classes are changed, not the agent, which concurrent trials share. That reaches sub-agents too, and agents
        that are built inside a tool.
        """

    def tool_names(self, session: AgentSession) -> Iterable[str]:
        """The tools, among what the agent holds, whose calls `intercept` sees."""
        return ()

    @asynccontextmanager
    async def isolated(self, session: AgentSession) -> AsyncIterator[None]:
        """Keep what the agent's objects remember of one trial from the others."""
        yield


def text_of(value: Any) -> str:
    """Text as it is, and anything else as JSON."""
    if isinstance(value, str):
        return value
    from pydantic_core import to_jsonable_python  # every one of the frameworks depends on it

    return json.dumps(to_jsonable_python(value, fallback=str), ensure_ascii=False)
