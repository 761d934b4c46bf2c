"""Runs Streamlit with settings that a user's own cannot loosen, behind a guard that every request passes.

Streamlit checks the Host of WebSockets only, lets any page on localhost connect, and answers a foreign Origin by
asking an outside service for this machine's public address.
"""

import json
import os
import socket
import sys
import threading
import webbrowser
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

import streamlit as st
import uvicorn
from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware import Middleware
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose
from streamlit.web.bootstrap import load_config_options

from regate.dashboard.server.access import Access
from regate.dashboard.site import Site
from regate.dashboard.ui.theme import THEME
from regate.datasets.support.commandline import notice
from regate.datasets.support.errors import RegateError

USUAL_PORT = 8501
HEADERS = {
    # Should any text ever be taken for markup, the browser still fetches nothing from elsewhere.
    "Content-Security-Policy": "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def listen(host: str, port: int | None) -> socket.socket:
    if port is None:
        with suppress(RegateError):
            return listen(host, USUAL_PORT)
    try:
        listener = socket.create_server((host, port or 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise RegateError(f"Cannot listen on {host}, port {port or USUAL_PORT}: {error.strerror}") from None
    # A page is many small messages, the last of which would otherwise wait 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def settings(access: Access, host: str, port: int) -> dict[str, Any]:
    return THEME | {
        "server.address": host,
        "server.port": port,
        "server.baseUrlPath": urlsplit(access.url or "").path.strip("/"),
        "server.allowedHosts": list(access.hosts),
        "server.corsAllowedOrigins": [access.origin] if access.origin else [],
        "server.enableCORS": True,
        "server.enableXsrfProtection": True,
        "server.trustedUserHeaders": json.dumps({access.header: "email"} if access.header else {}),
        "server.enableAgentApi": False,
        "server.enableStaticServing": False,
        "server.maxUploadSize": 1,
        "server.headless": True,  # else it also updates files in the home folder
        "server.showEmailPrompt": False,
        "server.fileWatcherType": "none",
        "browser.gatherUsageStats": False,
        "client.showErrorDetails": "none",
        "client.showErrorLinks": False,
        "client.toolbarMode": "viewer",
        "client.allowedOrigins": [],
        "global.developmentMode": False,
        "logger.hideWelcomeMessage": True,  # printing it looks up the machine's public address
        "logger.level": "warning",
        "logger.enableRich": False,
        "runner.postScriptGC": False,  # a full collection takes longer than most pages
    }


def serve(site: Site, listener: socket.socket, *, open_browser: bool) -> None:
    host, port = listener.getsockname()[:2]
    site.warehouse.series()  # a warehouse that cannot be read is better reported here than on a page
    url = site.access.url or f"http://{f'[{host}]' if ':' in host else host}:{port}"

    def script() -> None:
        from regate.dashboard.app import run

        run(site)

    def warm_up() -> None:
        from regate.dashboard.app import prepare

        prepare(site)

    @asynccontextmanager
    async def started(_: st.App) -> AsyncIterator[None]:
        notice(f"Showing {site.warehouse.location} at {url}\nPress Ctrl-C to stop.")
        threading.Thread(target=warm_up, daemon=True).start()
        if open_browser and not site.access.url and _has_screen():
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
        yield

    load_config_options(settings(site.access, host, port))
    app = st.App(script, lifespan=started, middleware=[Middleware(Guard, access=site.access)])
    # With `proxy_headers` the guard would be shown X-Forwarded-For in place of the real peer.
    server = uvicorn.Server(uvicorn.Config(app, proxy_headers=False, log_level="warning", ws_per_message_deflate=False))
    with suppress(KeyboardInterrupt):
        server.run([listener])


def _has_screen() -> bool:
    """Without one, `webbrowser` would start a text browser in this terminal."""
    return sys.stderr.isatty() and (sys.platform != "linux" or bool({"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ)))


class Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        if scope["type"] == "lifespan" or not (refusal := self._refusal(scope)):
            await self._app(scope, receive, send_with_headers)
        elif scope["type"] == "websocket":
            await WebSocketClose()(scope, receive, send)
        else:
            await PlainTextResponse(refusal, status_code=403)(scope, receive, send)

    def _refusal(self, scope: Scope) -> str | None:
        if scope["type"] == "http" and scope["path"].endswith("/_stcore/health"):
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
        return None
