"""Calls to AWS: within a service's rate limit, tried again when it pushes back, and with errors as sentences."""

import asyncio
import json
import os
import random
import re
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from functools import cache
from typing import Any, TypeVar

import boto3
import botocore.loaders
import botocore.session
from botocore import exceptions, xform_name
from botocore.config import Config

from regate.collector.config import AgentCoreSettings
from regate.collector.failures import OUTAGE_STATUSES, InfrastructureError
from regate.collector.worker.threads import in_thread
from regate.datasets.support.errors import RegateError

LONGEST_PAUSE = 30  # in first pauses
T = TypeVar("T")

CONTROL, DATA, LOGS = "bedrock-agentcore-control", "bedrock-agentcore", "logs"
UNKNOWN_MEMBERS = "UnknownMembers"  # added to a runtime's description
MOST_CONNECTIONS = 200  # the quota of 20 evaluations a second, at 10 seconds each
READ_TIMEOUTS = {DATA: 330}  # a code-based evaluator may take 300 seconds
PASSING_CODES = ("Throttling", "LimitExceeded", "TooManyRequests", "RetryableConflict", "ServiceUnavailable")
DENIED_CODES = ("AccessDenied", "UnauthorizedException")
CREDENTIAL_CODES = ("ExpiredToken", "UnrecognizedClient", "InvalidClientTokenId", "InvalidSignature", "SignatureDoes")
CONNECTION_ERRORS = (exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError)


class Pace:
    """A token bucket that holds `burst` seconds' worth."""

    def __init__(self, per_second: float, burst: float = 0.25) -> None:
        self._per_second, self._burst = per_second, burst
        self._paid_until = 0.0
        self._queue = asyncio.Lock()

    def spend(self, amount: float) -> None:
        """Count what was used without asking, such as the tokens that a judge reports afterwards."""
        self._paid_until = max(self._paid_until, time.monotonic()) + amount / self._per_second

    async def take(self, amount: float = 1) -> None:
        async with self._queue:
            while (wait := self._paid_until - self._burst - time.monotonic()) > 0:
                await asyncio.sleep(wait)
            self.spend(amount)


async def tries(settings: AgentCoreSettings) -> AsyncIterator[int]:
    """The number of each attempt, from 0, after a jittered pause that doubles."""
    for number in range(settings.attempts):
        if number:
            await asyncio.sleep(settings.retry_delay * min(2 ** (number - 1), LONGEST_PAUSE) * random.uniform(0.5, 1))
        yield number


class RefusedError(RegateError):
    """AWS turned a request down, and would do so again."""

    def __init__(self, text: str, code: str) -> None:
        super().__init__(text)
        self.code = code


class QuotaError(InfrastructureError):
    """A quota that will hardly be raised by trying again."""


def service_error(action: str, subject: str, status: int, code: str, message: str) -> Exception:
    """What to raise when AWS answered an IAM `action` on a `subject` with an error."""
    said = f"{code or status}: {message}"
    if status in OUTAGE_STATUSES or code.startswith(PASSING_CODES):
        return (QuotaError if status == 402 else InfrastructureError)(f"{action} failed with {said}")
    if code.startswith(CREDENTIAL_CODES):
        return RefusedError(f"AWS did not accept the credentials. Renew them, or sign in again. It said {said}", code)
    if status in (401, 403) or code.startswith(DENIED_CODES):
        return RefusedError(f"Access denied: allow {action} on {subject}. AWS said {said}", code)
    return RefusedError(f"{action} failed on {subject} with {said}", code)


@cache
def _models() -> botocore.loaders.Loader:
    """Shared, since reading a service's model takes longer than all else in making a client."""
    return botocore.loaders.create_loader()


def _note_unknown_members(http_response: Any, parsed: dict[str, Any], model: Any, **_: Any) -> None:
    """botocore leaves out of a reply whatever is newer than its own model of the service."""
    if http_response.status_code < 300:
        parsed[UNKNOWN_MEMBERS] = sorted(set(_unknown_members(model.output_shape, json.loads(http_response.content))))


def _unknown_members(shape: Any, value: Any, place: str = "") -> Iterator[str]:
    if shape.type_name == "structure" and not shape.is_document_type and isinstance(value, dict):
        for name, item in value.items():
            if name in shape.members:
                yield from _unknown_members(shape.members[name], item, f"{place}{name}.")
            elif item not in (None, [], {}):
                yield place + name
    elif shape.type_name == "list" and isinstance(value, list):
        for item in value:
            yield from _unknown_members(shape.member, item, place)
    elif shape.type_name == "map" and isinstance(value, dict):
        for item in value.values():
            yield from _unknown_members(shape.value, item, place)


class Services:
    """The AWS clients of one region."""

    def __init__(self, settings: AgentCoreSettings, region: str | None = None) -> None:
        self.settings = settings
        core = botocore.session.get_session()
        core.register_component("data_loader", _models())
        core.register(f"after-call.{CONTROL}.GetAgentRuntime", _note_unknown_members)  # type: ignore[arg-type]
        try:
            self._session = boto3.Session(botocore_session=core)
            self.region = region or settings.region or os.getenv("AWS_REGION") or self._session.region_name
        except exceptions.BotoCoreError as error:
            raise RegateError(f"The AWS configuration cannot be used: {error}") from None
        if not self.region:
            raise RegateError("No AWS region is set. Give `region` under [agentcore] in regate.toml, or AWS_REGION.")
        if not re.fullmatch(r"[a-z]+(-[a-z]+)+-\d+", self.region):
            raise RegateError(f"{self.region!r} is not an AWS region. Write it as in us-east-1.")
        self._clients: dict[str, Any] = {}
        self._making = threading.Lock()

    def client(self, service: str) -> Any:
        config = Config(
            retries={"total_max_attempts": 1},
            connect_timeout=10,
            read_timeout=READ_TIMEOUTS.get(service, 60),
            max_pool_connections=MOST_CONNECTIONS,
            parameter_validation=service != DATA,  # it would walk through every span, for each evaluator
        )
        with self._making:
            if service not in self._clients:
                self._clients[service] = self._session.client(service, self.region, config=config)  # type: ignore[call-overload]
            return self._clients[service]

    def credentials(self) -> Any:
        """Blocks while they are fetched or renewed."""
        if (found := self._session.get_credentials()) is None:
            raise exceptions.NoCredentialsError
        return found.get_frozen_credentials()

    async def blocking(self, action: str, subject: str, function: Callable[[], T]) -> T:
        try:
            return await in_thread(function)
        except exceptions.ClientError as error:
            told, status = error.response.get("Error", {}), error.response["ResponseMetadata"]["HTTPStatusCode"]
            raise service_error(action, subject, status, told.get("Code", ""), told.get("Message", "")) from None
        except CONNECTION_ERRORS as error:
            raise InfrastructureError(f"{action} failed: {error}") from None
        except exceptions.NoCredentialsError:
            raise RegateError("No AWS credentials were found. Sign in, or set AWS_PROFILE.") from None
        except exceptions.BotoCoreError as error:
            raise RegateError(f"{action} could not be called on {subject}: {error}") from None

    async def call_once(self, service: str, operation: str, subject: str, **parameters: Any) -> dict[str, Any]:
        action = f"{service.removesuffix('-control')}:{operation}"
        reply: dict[str, Any] = await self.blocking(
            action, subject, lambda: getattr(self.client(service), xform_name(operation))(**parameters)
        )
        return reply

    async def call(self, service: str, operation: str, subject: str, **parameters: Any) -> dict[str, Any]:
        return await self.retrying(lambda: self.call_once(service, operation, subject, **parameters))

    async def retrying(self, work: Callable[[], Awaitable[T]]) -> T:
        async for _ in tries(self.settings):
            try:
                return await work()
            except InfrastructureError as error:
                last = error
        raise last

    async def listing(
        self, operation: str, key: str, subject: str, service: str = CONTROL, **parameters: Any
    ) -> list[dict[str, Any]]:
        """Every page of a listing."""
        found: list[dict[str, Any]] = []
        parameters |= {} if service == LOGS else {"maxResults": 100}
        while True:
            page = await self.call(service, operation, subject, **parameters)
            found += page.get(key, ())
            if not page.get("nextToken"):
                return found
            parameters["nextToken"] = page["nextToken"]
