"""Bearer tokens for a runtime behind OAuth: a machine's, or that of the test account for a scenario's role."""

import asyncio
import json
import math
import os
import re
import time
from collections.abc import Awaitable, Callable
from functools import partial

import httpx

from regate.collector.agentcore.outputs import resolve
from regate.collector.agentcore.services import Services
from regate.collector.config import OAuthSettings, RoleSettings
from regate.collector.failures import OUTAGE_STATUSES, InfrastructureError, describe
from regate.collector.redaction.redactor import Redactor
from regate.datasets.support.errors import RegateError
from regate.datasets.support.validation import did_you_mean

RENEW_AFTER = 0.8  # of a token's lifetime
DEFAULT_LIFETIME = 3600
SAFE_URL = re.compile(r"(https://[\w.-]+|http://(127\.0\.0\.1|localhost))(:\d{1,5})?(/\S*)?")


class Account:
    """One caller's token, renewed before it expires and when it is rejected."""

    def __init__(self, table: str, fetch: Callable[[], Awaitable[tuple[str, float]]], redactor: Redactor) -> None:
        self.table = table
        self.accepted = False  # whether the runtime has ever taken one of its tokens
        self._fetch, self._redactor = fetch, redactor
        self._token, self._renew_at = "", 0.0
        self._rejected: set[str] = set()
        self._renewing = asyncio.Lock()

    async def token(self) -> str:
        async with self._renewing:
            if time.monotonic() >= self._renew_at:
                asked = time.monotonic()
                self._token, lifetime = await self._fetch()
                self._renew_at = asked + lifetime * RENEW_AFTER
                self._redactor.add(self._token)
                if self._token in self._rejected:
                    raise RegateError(f"The runtime rejects the token of {self.table}. It is wrong, or has expired.")
            return self._token

    def expire(self, token: str) -> None:
        if token == self._token:
            self._renew_at = 0

    def rejected(self, token: str, said: str) -> Exception:
        """A token may have been revoked, but when a second one fails before any worked, the settings are wrong."""
        self._rejected.add(token)
        self.expire(token)
        if self.accepted or len(self._rejected) == 1:
            return InfrastructureError(f"The runtime rejected a token: {said}")
        return RegateError(
            f"The runtime rejects the tokens of {self.table}: {said}\n"
            "Check that its authorizer allows this client and scope."
        )


class Accounts:
    def __init__(self, services: Services, http: httpx.AsyncClient, redactor: Redactor) -> None:
        self._services, self._http, self._redactor = services, http, redactor
        self._reached = False
        oauth = services.settings.oauth
        self.machine = Account("[agentcore.oauth]", partial(self._grant, oauth), redactor) if oauth else None
        self.roles = {
            name: Account(f"[agentcore.roles.{name}]", partial(self._sign_in, role), redactor)
            for name, role in services.settings.roles.items()
        }

    def for_role(self, role: str | None) -> Account:
        if role and self.roles:
            if role not in self.roles:
                raise RegateError(
                    f"The role {role!r} has no test account, and a machine's token would skip the role checks. "
                    f"Add [agentcore.roles.{role}] to regate.toml.{did_you_mean(role, list(self.roles))}"
                )
            return self.roles[role]
        if not self.machine:
            raise RegateError(
                "The runtime takes OAuth tokens. Add [agentcore.oauth] to regate.toml, with its `token_url`."
            )
        return self.machine

    async def _grant(self, oauth: OAuthSettings) -> tuple[str, float]:
        url, client = self._resolved(oauth.token_url), self._resolved(oauth.client_id)
        if not SAFE_URL.fullmatch(url):
            raise RegateError(
                f"`token_url` must be a whole https:// address, since the client secret is sent to it: {url}"
            )
        secret = await self._secret(oauth.client_secret_env, oauth.client_secret_id, "client_secret")
        form = {"grant_type": "client_credentials"} | ({"scope": self._resolved(oauth.scope)} if oauth.scope else {})
        try:
            response = await self._http.post(url, data=form, auth=(client, secret), timeout=30)
        except httpx.TransportError as error:
            if isinstance(error, httpx.ConnectError) and not self._reached:
                raise RegateError(f"Cannot connect to {url}: {describe(error)}. Check `token_url`.") from None
            raise InfrastructureError(f"{url} could not be reached: {describe(error)}") from None
        self._reached = True
        if response.status_code in OUTAGE_STATUSES:
            raise InfrastructureError(f"{url} answered {response.status_code}")
        try:
            granted = response.json()
            return granted["access_token"], float(granted.get("expires_in", DEFAULT_LIFETIME))
        except (ValueError, KeyError, TypeError):
            raise RegateError(
                f"{url} gave no token, but {response.status_code} {self._redactor.text(response.text)[:200]}\n"
                "Check `client_id`, `scope` and the client secret under [agentcore.oauth]."
            ) from None

    async def _sign_in(self, role: RoleSettings) -> tuple[str, float]:
        if role.token_env:
            return (await self._secret(role.token_env, None, "")).removeprefix("Bearer "), math.inf
        user = self._resolved(role.username or "")
        password = await self._secret(role.password_env, role.password_secret_id, "password")
        signed_in = await self._services.call_once(
            "cognito-idp",
            "InitiateAuth",
            f"the test account {user}",
            AuthFlow="USER_PASSWORD_AUTH",
            ClientId=self._resolved(role.client_id or ""),
            AuthParameters={"USERNAME": user, "PASSWORD": password},
        )
        if not (result := signed_in.get("AuthenticationResult")):
            challenge = signed_in.get("ChallengeName")
            raise RegateError(
                f"Cognito asks {user} for {challenge}. A test account needs a permanent password, no MFA."
            )
        return result["AccessToken"], result["ExpiresIn"]

    async def _secret(self, variable: str | None, secret_id: str | None, key: str) -> str:
        """From the environment, or from Secrets Manager, where it is the whole secret or under `key` in its JSON."""
        if secret_id:
            name = self._resolved(secret_id)
            stored = await self._services.call_once("secretsmanager", "GetSecretValue", name, SecretId=name)
            secret = stored.get("SecretString", "")
            if secret.startswith("{") and f'"{key}"' in secret:
                secret = json.loads(secret)[key]
        elif not (secret := os.getenv(variable or "", "").strip()):
            raise RegateError(
                f"The environment variable {variable}, which [agentcore] in regate.toml needs, is not set."
            )
        self._redactor.add(secret)
        return str(secret)

    def _resolved(self, value: str) -> str:
        return resolve(value, self._services.settings)
