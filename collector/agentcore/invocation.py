"""Requests to a runtime, each sent exactly once, and a first one so that no trial pays for a cold start.

boto3 cannot send a bearer token, nor be cancelled, so httpx sends both kinds of request and botocore signs.
"""

import asyncio
import json
import re
import uuid
from collections.abc import Mapping
from functools import partial
from typing import Any
from urllib.parse import quote

import httpx
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest

from regate.collector.adapters.interface import LiveTrial
from regate.collector.adapters.payloads import payload_for
from regate.collector.agentcore.headers import USER_HEADER, Headers
from regate.collector.agentcore.runtimes import Deployment
from regate.collector.agentcore.services import DATA, service_error, tries
from regate.collector.agentcore.tokens import Account
from regate.collector.config import AgentCoreSettings
from regate.collector.failures import AgentFailedError, InfrastructureError, describe
from regate.datasets.suite import Scenario, Turn
from regate.datasets.support.commandline import notice
from regate.datasets.support.errors import RegateError

ACTION = "bedrock-agentcore:InvokeAgentRuntime"
STOP_ACTION = "bedrock-agentcore:StopRuntimeSession"
SESSION_HEADER = "X-Amzn-Bedrock-AgentCore-Runtime-Session-Id"
FAILED_STARTS = 12  # what the warm-up and the first trial use up between them
START_FAILURE = re.compile(r"starting the runtime|initialization time|health check", re.IGNORECASE)
_TOKEN_REFUSALS = (401, 403)
MCP_GREETING = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "initialize",
    "params": {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "regate", "version": "1"}},
}


class ContainerError(AgentFailedError):
    """A 424: the container failed, and AgentCore does not pass on why."""

    @property
    def status(self) -> int | None:
        found = re.search(r"Received error \((\d{3})\)", str(self))
        return int(found[1]) if found else None


class StartError(InfrastructureError):
    """The container did not come up, so the agent never saw the turn."""


def new_session_id() -> str:
    """Within what both the request (33 characters or more) and the reply (100 at most) allow, and safe in a query."""
    return f"regate-{uuid.uuid4().hex}"


class Invoker:
    def __init__(self, deployment: Deployment, http: httpx.AsyncClient) -> None:
        self._services, self._http = deployment.runtime.services, http
        self._arn = deployment.description["agentRuntimeArn"]
        host = self._services.client(DATA).meta.endpoint_url.rstrip("/")
        self._url = f"{host}/runtimes/{quote(self._arn, safe='')}/{{}}?qualifier={deployment.runtime.endpoint}"
        self.open_sessions: dict[str, Account | None] = {}  # each with its caller
        self._has_started, self._failed_starts = False, 0

    @property
    def never_starts(self) -> bool:
        """A container that has come up once is not broken, and a few failed starts may be the platform's."""
        return not self._has_started and self._failed_starts >= FAILED_STARTS

    async def request(
        self, session_id: str, payload: Any, account: Account | None, extra: Mapping[str, str]
    ) -> httpx.Request:
        request = await self._signed("invocations", session_id, payload, account, extra)
        self.open_sessions[session_id] = account
        return request

    async def stop(self, session_id: str, account: Account | None) -> None:
        """A token is renewed once, but not held to be rejected: one that may not stop a session can still invoke."""
        signed = partial(
            self._signed, "stopruntimesession", session_id, {"clientToken": str(uuid.uuid4())}, account, {}
        )
        response = await self._exchange(await signed())
        if account and response.status_code in _TOKEN_REFUSALS:
            account.expire(_token_of(response))
            response = await self._exchange(await signed())
        if not response.is_success and response.status_code != 404:  # it never began, or has ended
            raise self._error(STOP_ACTION, response)

    async def _signed(
        self, path: str, session_id: str, payload: Any, account: Account | None, extra: Mapping[str, str]
    ) -> httpx.Request:
        url, body = self._url.format(path), json.dumps(payload).encode()
        headers = {
            **extra,
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            SESSION_HEADER: session_id,
        }
        if account:
            headers["Authorization"] = f"Bearer {await account.token()}"
        else:
            credentials = await self._services.blocking(ACTION, self._arn, self._services.credentials)
            signed = AWSRequest("POST", url, headers, body)
            SigV4Auth(credentials, DATA, self._services.region).add_auth(signed)
            headers = dict(signed.headers.items())
        return self._http.build_request("POST", url, headers=headers, content=body)

    async def _exchange(self, request: httpx.Request) -> httpx.Response:
        try:
            return await self._http.send(request)
        except httpx.RequestError as error:
            raise InfrastructureError(f"The connection to the runtime failed: {describe(error)}") from None

    async def send(self, request: httpx.Request, account: Account | None) -> httpx.Response:
        response = await self._exchange(request)
        if account and response.status_code in _TOKEN_REFUSALS:
            raise account.rejected(_token_of(response), _message(response))
        if account and (response.is_success or response.status_code == 424):
            account.accepted = True
        if response.is_success:
            self._has_started = True
            return response
        message = _message(response)
        if response.status_code == 424 and START_FAILURE.search(message):
            self._failed_starts += 1
            raise StartError(message)
        if response.status_code == 424:
            self._has_started = True
            raise ContainerError(message)
        raise self._error(f"{ACTION} and {ACTION}ForUser" if USER_HEADER in request.headers else ACTION, response)

    def _error(self, action: str, response: httpx.Response) -> Exception:
        code = response.headers.get("x-amzn-ErrorType", "").partition(":")[0]
        return service_error(action, self._arn, response.status_code, code, _message(response))


def _token_of(response: httpx.Response) -> str:
    return response.request.headers["Authorization"].removeprefix("Bearer ")


def _message(response: httpx.Response) -> str:
    try:
        body = response.json()
        return str(body.get("message") or body["Message"])
    except (ValueError, KeyError, AttributeError):
        return response.text[:500] or response.reason_phrase


async def warm_agent(
    invoker: Invoker, headers: Headers, account: Account | None, settings: AgentCoreSettings, timeout: float
) -> None:
    """An agent that fails may be the regression under test, so the run goes on."""
    greeting = LiveTrial(Scenario(id="warm-up", turns=(Turn(input="Hello"),)), 0, new_session_id())
    await _greet(
        invoker, payload_for(greeting, settings.payload), account, settings, timeout, headers.for_trial(greeting)
    )


async def warm_server(server: Deployment, invoker: Invoker, account: Account | None, timeout: float) -> None:
    try:
        if not await _greet(invoker, MCP_GREETING, account, server.runtime.services.settings, timeout, {}):
            notice(f"{server.runtime} is READY, but does not answer.")
    except RegateError as error:  # only the agent has to be allowed to call it
        notice(f"{server.runtime} was not warmed. {error}")


async def _greet(
    invoker: Invoker,
    payload: Any,
    account: Account | None,
    settings: AgentCoreSettings,
    timeout: float,
    extra: Mapping[str, str],
) -> bool:
    """Whether the container answered, even with an error."""
    async for _ in tries(settings):
        try:
            request = await invoker.request(new_session_id(), payload, account, extra)
            await asyncio.wait_for(invoker.send(request, account), timeout)
        except InfrastructureError:
            continue
        except AgentFailedError:
            return True
        except TimeoutError:
            return False
        return True
    return False
