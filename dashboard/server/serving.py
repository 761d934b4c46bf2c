"""Runs Streamlit with settings that a user's own cannot loosen, behind a guard that every request passes."""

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
from starlette.middleware import Middleware
from streamlit.web.bootstrap import load_config_options

from regate.dashboard.server.access import Access
from regate.dashboard.server.guard import Guard
from regate.dashboard.site import Site
from regate.dashboard.ui.theme import THEME
from regate.datasets.support.commandline import notice
from regate.datasets.support.errors import RegateError

USUAL_PORT = 8501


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
