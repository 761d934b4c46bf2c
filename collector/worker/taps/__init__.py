"""Taps see each request to a model provider, and its response, where the HTTP client sends it."""

from __future__ import annotations

import functools

from regate.collector.worker.taps import aiohttp_client, http_client, httpx_client, placing, unreadable
from regate.collector.worker.taps.patching import when_imported


@functools.cache
def install() -> None:
    """Call before users' code is imported. A library is tapped when the agent imports it, and never imported here."""
    placing.install()
    unreadable.install()
    for module, tap in {**httpx_client.TAPS, **http_client.TAPS, **aiohttp_client.TAPS, **unreadable.TAPS}.items():
        when_imported(module, tap, unreadable.untapped)
