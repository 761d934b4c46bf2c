"""Cognito and Secrets Manager: machine tokens, test accounts, and their expiry."""

import base64
import secrets
import time
from urllib.parse import parse_qs

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa
from starlette.responses import JSONResponse

from tests.standin.faults import Faults
from tests.standin.protocol import ServiceError

CLIENT_ID, CLIENT_SECRET = "machineclient", "machine-secret-0123"


class Identity:
    def __init__(self):
        self.clients = {CLIENT_ID: (CLIENT_SECRET, Faults())}
        self.passwords = {}  # by user name, which is also the user's role
        self.secrets = {}
        self.lifetime = 3600
        self.tokens = {}
        self.key = None

    def sign_tokens(self, issuer, scope):
        """From now on tokens are JWTs with Cognito's claims, for a container that verifies them itself."""
        self.key = rsa.generate_private_key(65537, 2048)
        self.claims = {"iss": issuer, "scope": scope, "client_id": CLIENT_ID, "token_use": "access"}

    def public_keys(self):
        key = jwt.algorithms.RSAAlgorithm.to_jwk(self.key.public_key(), as_dict=True)
        return JSONResponse({"keys": [key | {"kid": "1", "alg": "RS256"}]})

    def issue(self, holder):
        token = f"token-{secrets.token_hex(12)}"
        if self.key:
            claims = self.claims | {"jti": token, "exp": time.time() + self.lifetime}
            token = jwt.encode(claims, self.key, "RS256", headers={"kid": "1"})
        self.tokens[token] = (holder, time.monotonic() + self.lifetime)
        return token

    def holder(self, header, faults):
        token = header.removeprefix("Bearer ")
        holder, expiry = self.tokens.get(token, (None, 0))
        if holder and faults.strikes("token_revoked"):
            self.tokens[token] = (holder, expiry := 0)
        if time.monotonic() >= expiry:
            raise ServiceError(401, "UnauthorizedException", "Token has expired" if holder else "Invalid bearer token")
        return holder

    def grant(self, request, body):
        client, _, secret = base64.b64decode(request.headers["authorization"].split()[1]).decode().partition(":")
        if parse_qs(body.decode()).get("grant_type") != ["client_credentials"]:
            return JSONResponse({"error": "unsupported_grant_type"}, 400)
        expected, faults = self.clients.get(client, (None, None))
        if secret != expected:
            return JSONResponse({"error": "invalid_client"}, 400)
        if faults.strikes("token_endpoint_down"):
            return JSONResponse({"error": "server_error"}, 503)
        token = self.issue("machine")
        return JSONResponse({"access_token": token, "expires_in": self.lifetime, "token_type": "Bearer"})

    async def initiate_auth(self, region, request):
        user, password = (request["AuthParameters"][name] for name in ("USERNAME", "PASSWORD"))
        if self.passwords.get(user) != password:
            raise ServiceError(400, "NotAuthorizedException", "Incorrect username or password.")
        return {"AuthenticationResult": {"AccessToken": self.issue(user), "ExpiresIn": self.lifetime}}

    async def get_secret_value(self, region, request):
        if request["SecretId"] not in self.secrets:
            raise ServiceError(400, "ResourceNotFoundException", "Secrets Manager can't find the specified secret.")
        return {"SecretString": self.secrets[request["SecretId"]]}
