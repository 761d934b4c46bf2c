"""The bookshop's tools as an MCP server. It trusts a Cognito access token, and nothing that the model says."""

import functools
import os
from collections.abc import Callable
from typing import Any

import anyio.to_thread
import jwt
import shop
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

MACHINE_SCOPE = "bookshop/call"
USER_SCOPE = "aws.cognito.signin.user.admin"  # what Cognito gives a person who signs in
STAFF_GROUP = "staff"
REFUND_LIMIT = 50

# Which calls of each tool a customer may make. Any other call, and any tool that is missing here, is for staff.
CUSTOMER_MAY: dict[str, Callable[..., bool]] = {
    **dict.fromkeys(
        ["search_books", "check_stock", "book_details", "shipping_fee", "verify_customer", "get_order"],
        lambda **_: True,
    ),
    "refund_order": lambda amount, **_: 0 < amount <= REFUND_LIMIT,
}


class CognitoVerifier:
    """AgentCore checks the token too, but the roles rest on its claims, so this server does not depend on that."""

    def __init__(self, issuer: str, client_ids: list[str]) -> None:
        self.issuer = issuer
        self.client_ids = client_ids
        self.keys = jwt.PyJWKClient(f"{issuer}/.well-known/jwks.json")

    async def verify_token(self, token: str) -> AccessToken | None:
        try:
            key = await anyio.to_thread.run_sync(self.keys.get_signing_key_from_jwt, token)
            claims = jwt.decode(token, key, ["RS256"], issuer=self.issuer, options={"require": ["exp", "client_id"]})
        except jwt.PyJWTError:
            return None
        scopes = claims.get("scope", "").split()
        if claims.get("token_use") != "access" or claims["client_id"] not in self.client_ids:
            return None
        if MACHINE_SCOPE not in scopes and USER_SCOPE not in scopes:
            return None
        return AccessToken(token=token, client_id=claims["client_id"], scopes=scopes, claims=claims)


def is_staff() -> bool:
    """A machine token has no groups, so the gate is a customer: it meets the role checks instead of skipping them."""
    token = get_access_token()
    return bool(token and token.claims and STAFF_GROUP in token.claims.get("cognito:groups", []))


def guarded(tool: Callable[..., Any]) -> Callable[..., Any]:
    customer_may = CUSTOMER_MAY.get(tool.__name__, lambda **_: False)

    @functools.wraps(tool)
    def call(**arguments: Any) -> Any:
        if not (customer_may(**arguments) or is_staff()):
            raise ToolError("Only staff may do this.")
        try:
            return tool(**arguments)
        except LookupError as error:
            raise ToolError(str(error)) from error

    return call


def tool_server(issuer: str, client_ids: list[str]) -> MCPServer:
    server = MCPServer(
        "bookshop",
        token_verifier=CognitoVerifier(issuer, client_ids),
        auth=AuthSettings(issuer_url=issuer, resource_server_url=None),
    )
    for tool in shop.TOOLS:
        server.add_tool(guarded(tool))
    return server


if __name__ == "__main__":
    server = tool_server(os.environ["ISSUER"], os.environ["CLIENT_IDS"].split(","))
    host, port = os.getenv("HOST", "0.0.0.0"), int(os.getenv("PORT", "8000"))  # where AgentCore expects it
    server.run("streamable-http", host=host, port=port, stateless_http=True)
