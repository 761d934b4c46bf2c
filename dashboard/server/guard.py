"""What every request passes before it reaches Streamlit.

Streamlit checks the Host of WebSockets only, lets any page on localhost connect, answers a foreign Origin by asking an
outside service for this machine's public address, and gives a download to whoever has its address.
"""

import json
from typing import Any
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose
from streamlit.auth_util import get_cookie_with_chunks
from streamlit.web.server.server_util import get_cookie_secret
from streamlit.web.server.starlette.starlette_app_utils import decode_signed_value
from streamlit.web.server.starlette.starlette_server_config import USER_COOKIE_NAME

from regate.dashboard.server.access import CALLBACK, Access

HEADERS = {
    # Should any text ever be taken for markup, the browser still fetches nothing from elsewhere.
    "Content-Security-Policy": "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access
        self._base = urlsplit(access.url or "").path

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_amended(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(HEADERS)
                if trouble := self._sign_in_trouble(scope, message):
                    message["status"], headers["Location"] = 302, f"{self._base}/?sign_in={trouble}"
            await send(message)

        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
        elif not (refusal := self._refusal(scope)):
            if self._access.login and self._path(scope) == "/auth/logout" and (claims := self._claims(scope)):
                self._access.sign_outs.end(claims)
            await self._app(scope, receive, send_amended)
        elif scope["type"] == "websocket":
            await WebSocketClose()(scope, receive, send)
        else:
            await PlainTextResponse(refusal, status_code=403)(scope, receive, send)

    def _refusal(self, scope: Scope) -> str | None:
        if scope["type"] == "http" and self._path(scope) == "/_stcore/health":
            return None  # a load balancer asks by IP address, and learns only "ok"
        headers = Headers(scope=scope)
        host, origin = headers.get("host", ""), headers.get("origin")
        if not self._access.admits(scope["client"][0]):
            return "This dashboard answers only through its proxy."
        if self._access.header and len(headers.getlist(self._access.header)) > 1:
            return "The proxy must replace the header that names the person, not add to it."
        try:
            if urlsplit(f"//{host}").hostname not in self._access.hosts:
                return "This dashboard is not served under that host name."
            if origin is not None and origin != self._access.origin and urlsplit(origin).netloc != host:
                return "This dashboard does not answer other sites."
        except ValueError:
            return "The Host or the Origin of this request is no address."
        if self._path(scope).startswith("/media/") and not self._access.visitor(self._claims(scope)).may_view:
            return "Sign in to download this."
        return None

    def _path(self, scope: Scope) -> str:
        return str(scope["path"]).removeprefix(self._base)

    def _claims(self, scope: Scope) -> dict[str, Any]:
        request = HTTPConnection(scope)
        if not self._access.login:
            return {"email": request.headers.get(self._access.header or "")}

        def cookie(name: str) -> bytes | None:
            signed = request.cookies.get(name)
            return decode_signed_value(get_cookie_secret(), name, signed.encode("latin-1")) if signed else None

        return dict(json.loads(get_cookie_with_chunks(cookie, USER_COOKIE_NAME) or "{}"))

    def _sign_in_trouble(self, scope: Scope, response: Message) -> str | None:
        """Streamlit answers these with a bare error, or with the first page and no word."""
        if not self._access.login:
            return None
        if self._path(scope) == "/auth/login" and response["status"] >= 400:
            return "unreachable"
        if self._path(scope) != CALLBACK:
            return None
        if error := HTTPConnection(scope).query_params.get("error"):
            return "denied" if error == "access_denied" else "failed"
        cookies = Headers(raw=response["headers"]).getlist("set-cookie")
        signed_in = any(each.startswith(f"{USER_COOKIE_NAME}=") and "Max-Age=0" not in each for each in cookies)
        return None if signed_in else "failed"
