"""An agent behind an HTTP endpoint: a POST of JSON for each turn."""

import asyncio
import json
import os
import time

import httpx

from regate.collector.adapters.interface import Agent, LiveTrial
from regate.collector.adapters.payloads import payload_for
from regate.collector.adapters.replies import read_reply
from regate.collector.config import CONFIG_FILE, HttpSettings
from regate.collector.failures import (
    OUTAGE_STATUSES,
    AgentFailedError,
    InfrastructureError,
    UnscoredError,
    describe,
    reported_failure,
)
from regate.collector.redaction.redactor import Redactor
from regate.datasets.support.errors import RegateError

MOST_REPLY_BYTES = 100_000_000
STARTUP_SECONDS = 5.0  # a server that the job has only just started gets this long to listen
_LONGEST_ERROR = 20_000
# The second is what a BedrockAgentCoreApp on this machine reads.
_SESSION_HEADERS = ("X-Session-Id", "X-Amzn-Bedrock-AgentCore-Runtime-Session-Id")
_MISCONFIGURED = {
    401: f"Name the variable that holds the token as `token_env` or in `headers_env`, under [http] in {CONFIG_FILE}.",
    403: "The credentials that it was sent, if any, are not allowed to call it.",
    404: "Check the URL's path.",
    405: "The URL must accept POST.",
    407: "A proxy wants credentials.",
}


class HttpAgent(Agent):
    keeps_time = True

    def __init__(self, url: str, settings: HttpSettings, redactor: Redactor) -> None:
        try:
            self._url = httpx.URL(url)
        except httpx.InvalidURL as error:
            raise RegateError(f"The agent's URL is not valid: {error}") from None
        self.name = str(self._url.copy_with(userinfo=b"", query=None, fragment=None))
        self.configuration = json.dumps([str(self._url), settings.payload, settings.response], sort_keys=True)
        for secret in (self._url.password, *(value for value in self._url.params.values() if len(value) >= 12)):
            redactor.add(secret)
        self._settings, self._redactor = settings, redactor
        self._headers = _headers(settings)
        self._tls = httpx.create_ssl_context()  # slow to make, so the trials' clients share it
        self._reached = self._answered = False
        self._refusal: str | None = None

    async def invoke(self, attempt: LiveTrial) -> None:
        headers = self._headers | dict.fromkeys(_SESSION_HEADERS, attempt.session_id)
        give_up = time.monotonic() + STARTUP_SECONDS
        # A client of its own, so that cookies last for one trial.
        connect = httpx.Timeout(None, connect=min(10, attempt.timeout / 2))
        async with httpx.AsyncClient(headers=headers, verify=self._tls, timeout=connect) as client:
            while True:
                try:
                    return await self._play(client, attempt)
                except httpx.TransportError as error:
                    if self._reached or not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
                        # The change itself may have brought the server down.
                        raise UnscoredError(f"The connection to {self.name} failed: {describe(error)}") from None
                    if time.monotonic() > give_up:
                        raise RegateError(f"Cannot reach the agent at {self.name}: {describe(error)}") from None
                await asyncio.sleep(0.25)

    async def verify(self) -> None:
        if self._refusal and not self._answered:
            raise RegateError(
                f"{self.name} refused every request ({self._refusal}). Set `payload` under [http] in {CONFIG_FILE}."
            )

    async def _play(self, client: httpx.AsyncClient, attempt: LiveTrial) -> None:
        attempt.latency_ms = 0.0
        while await attempt.goes_on():
            started = time.monotonic()
            try:
                async with asyncio.timeout(attempt.timeout - attempt.latency_ms / 1000):
                    await self._turn(client, attempt)
            except TimeoutError:
                raise AgentFailedError(f"Timed out after {attempt.timeout:g} s") from None
            finally:
                attempt.latency_ms += (time.monotonic() - started) * 1000

    async def _turn(self, client: httpx.AsyncClient, attempt: LiveTrial) -> None:
        body = bytearray()
        async with client.stream("POST", self._url, json=payload_for(attempt, self._settings.payload)) as response:
            self._reached = True
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > MOST_REPLY_BYTES:
                    raise AgentFailedError(f"The reply is over {MOST_REPLY_BYTES // 1_000_000} MB")
        if not response.is_success:
            raise self._failure(response, body.decode(errors="replace"))
        self._answered = True
        kind = response.headers.get("content-type", "")
        asked = attempt.prompts, attempt.scenario.response_fields
        read_reply(bytes(body), kind, self._settings.response, response.encoding, *asked).add_to(attempt)

    def _failure(self, response: httpx.Response, body: str) -> Exception:
        status = response.status_code
        if response.is_redirect:
            return RegateError(f"{self.name} redirects to {response.headers.get('location')}. Give that URL instead.")
        if status in _MISCONFIGURED:
            return RegateError(f"{self.name} answered HTTP {status}. {_MISCONFIGURED[status]}")
        # Redacted first, since half a secret would not be recognised.
        text = f"HTTP {status}: {self._redactor.text(body.strip())[:_LONGEST_ERROR]}".removesuffix(": ")
        if status in (400, 415, 422):
            self._refusal = text
        if status == 402:  # a provider's bill, passed on
            return InfrastructureError(text)
        failure = reported_failure(text)
        # 500 is the agent's own crash. A gateway's error may hide one, unless the body names an outage.
        if status != 500 and status in OUTAGE_STATUSES and isinstance(failure, AgentFailedError):
            return UnscoredError(text)
        return failure


def _headers(settings: HttpSettings) -> dict[str, str]:
    headers = {header: _secret(variable) for header, variable in settings.headers_env.items()}
    return headers | ({"Authorization": f"Bearer {_secret(settings.token_env)}"} if settings.token_env else {})


def _secret(variable: str) -> str:
    value = os.environ.get(variable, "").strip()
    if not value:
        raise RegateError(f"The environment variable {variable}, which {CONFIG_FILE} names under [http], is not set.")
    if not (value.isascii() and value.isprintable()):
        raise RegateError(f"The environment variable {variable} holds characters that a header cannot carry.")
    return value
