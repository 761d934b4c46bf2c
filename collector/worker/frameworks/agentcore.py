"""A BedrockAgentCoreApp, which is sent each turn as AgentCore Runtime would send it, but without a socket."""

from __future__ import annotations

import asyncio
import json
import math
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any
from weakref import WeakKeyDictionary

from anyio import to_thread
from bedrock_agentcore.runtime.app import BedrockAgentCoreApp

from regate.collector.failures import AgentFailedError
from regate.collector.worker.frameworks.interface import Ask, Framework, Streamed
from regate.collector.worker.frameworks.sessions import AgentSession
from regate.collector.worker.parameters import payload_of
from regate.datasets.arguments import decoded

_SESSION_HEADER = b"x-amzn-bedrock-agentcore-runtime-session-id"


class AgentCore(Framework):
    name = "Bedrock AgentCore"
    agents = (BedrockAgentCoreApp,)

    def __init__(self) -> None:
        self._started: WeakKeyDictionary[Any, asyncio.Future[Any]] = WeakKeyDictionary()
        self._lifespans = AsyncExitStack()  # they last as long as the process, as on AgentCore

    @asynccontextmanager
    async def conversation(self, agent: Any, session: AgentSession) -> AsyncIterator[Ask]:
        if "main" not in agent.handlers:
            session.refuse("The BedrockAgentCoreApp has no entrypoint. Mark a function with `@app.entrypoint`.")
        # The payload carries the pins, and an entrypoint that never names them cannot be applying them.
        needed = "fixtures" if session.context.fixtures else "tools"
        session.applies_pins = session.is_pinned and needed in session.holdings.words
        session.require_reach()
        if agent not in self._started:
            _make_room(agent)
            starting = self._lifespans.enter_async_context(agent.router.lifespan_context(agent))
            self._started[agent] = asyncio.ensure_future(starting)
        state = await asyncio.shield(self._started[agent])

        async def ask(prompt: Any) -> Any:
            name = session.context.session_id
            return await _post(agent, payload_of(prompt, name, session.payload_context), name, dict(state or {}))

        yield ask


def _make_room(app: Any) -> None:
    """On AgentCore each session has a machine to itself. Here they would queue for the app's own loop and few threads.

    The worker's loop has threads enough, and does not count the time for which one trial blocks another.
    """
    loop = asyncio.get_running_loop()
    app._ensure_worker_loop = lambda: loop
    app._async_gen_to_sync_gen = lambda events, _context: events
    to_thread.current_default_thread_limiter().total_tokens = math.inf


async def _post(app: Any, payload: Any, session_id: str, state: dict[str, Any]) -> Any:
    requests: asyncio.Queue[Any] = asyncio.Queue()  # once it is empty, the client is still listening
    requests.put_nowait({"type": "http.request", "body": json.dumps(payload).encode()})
    sent: list[Any] = []

    async def send(message: Any) -> None:
        sent.append(message)

    scope = {
        "type": "http",
        "asgi": {"version": "3.0"},
        "http_version": "1.1",
        "scheme": "http",
        "state": state,
        "method": "POST",
        "path": "/invocations",
        "query_string": b"",
        "server": ("localhost", 8080),
        "headers": [(b"content-type", b"application/json"), (_SESSION_HEADER, session_id.encode())],
    }
    await app(scope, requests.get, send)
    start, body = sent[0], b"".join(message.get("body", b"") for message in sent[1:]).decode(errors="replace")
    if start["status"] >= 300:
        raise AgentFailedError(f"HTTP {start['status']}: {body}")
    if b"event-stream" in dict(start["headers"]).get(b"content-type", b""):
        return Streamed(decoded(line[5:].strip()) for line in body.split("\n") if line.startswith("data:"))
    return decoded(body) if body else ""


FRAMEWORK = AgentCore()
