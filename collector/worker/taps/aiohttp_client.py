"""The tap for aiohttp, which aiobotocore and LiteLLM use, and Google's client where it is installed."""

from __future__ import annotations

import asyncio
import socket
import weakref
from contextvars import ContextVar
from typing import Any

from regate.collector.worker.taps import placing, unreadable
from regate.collector.worker.taps.calls import Fallback, TappedCall, as_bytes, begin
from regate.collector.worker.taps.patching import around, around_async

_decompressing: ContextVar[bool] = ContextVar("regate_decompressing", default=True)
_reading: dict[int, TappedCall] = {}
"""By the id of a response's reader, which takes no attributes. An entry goes when the response does."""


def _tap(aiohttp: Any) -> None:
    _tap_reader(aiohttp.StreamReader)
    around(aiohttp.ClientResponse, "close")(_closing)
    around(aiohttp.ClientResponse, "release")(_closing)

    @around_async(aiohttp.ClientSession, "_request")
    async def request(original: Any, session: Any, method: str, str_or_url: Any, **kwargs: Any) -> Any:
        decompresses = kwargs.get("auto_decompress")
        token = _decompressing.set(session.auto_decompress if decompresses is None else decompresses)
        try:
            with Fallback(method, str(session._build_url(str_or_url)), (), as_bytes(kwargs.get("data"))):
                return await original(session, method, str_or_url, **kwargs)
        finally:
            _decompressing.reset(token)

    @around_async(aiohttp.BaseConnector, "connect")
    async def connect(original: Any, connector: Any, req: Any, *args: Any, **kwargs: Any) -> Any:
        call = _begin(req) if placing.players() else None
        if not (call and call.recorded):
            return await original(connector, req, *args, **kwargs)
        req._regate_call = call
        loop, response, (near, far) = asyncio.get_running_loop(), call.recorded.on_the_wire(), socket.socketpair()
        await loop.create_connection(lambda: _Answering(response), sock=far)
        _, protocol = await loop.create_connection(connector._factory, sock=near)
        return aiohttp.connector.Connection(connector, req.connection_key, protocol, loop)

    @around_async(aiohttp.ClientRequest, "send")
    async def send(original: Any, request: Any, conn: Any) -> Any:
        if request.headers.get("upgrade", "").lower() == "websocket":
            unreadable.socket_opened(str(request.url), conn.protocol)
        response = await original(request, conn)
        response._regate_call = getattr(request, "_regate_call", None) or _begin(request)
        return response

    @around_async(aiohttp.ClientResponse, "start")
    async def start(original: Any, response: Any, connection: Any) -> Any:
        call = getattr(response, "_regate_call", None)
        try:
            started = await original(response, connection)
        except BaseException as error:
            if call:
                call.fail(error)
            raise
        if call:
            _follow(call, response)
        return started


def _begin(request: Any) -> TappedCall | None:
    body = getattr(request.body, "_value", request.body)
    body = body.getvalue() if hasattr(body, "getvalue") else body
    return begin(request.method, str(request.url), request.headers.items(), as_bytes(body))


class _Answering(asyncio.Protocol):
    """The far end of a pair of sockets, in the provider's place."""

    def __init__(self, response: bytes) -> None:
        self._response = response

    def connection_made(self, transport: Any) -> None:
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        response, self._response = self._response, b""
        self._transport.write(response)


def _follow(call: TappedCall, response: Any) -> None:
    reader = response.content
    call.respond(response.status, response.headers.items(), decoded=_decompressing.get())
    call.receive(b"".join(getattr(reader, "_buffer", ())))  # what came with the headers
    if reader.exception():
        call.fail(reader.exception())
    elif reader.is_eof():
        call.exhausted()
    else:
        _reading[id(reader)] = call
        weakref.finalize(response, _forget, reader)


def _forget(reader: Any) -> None:
    del _reading[id(reader)]


def _tap_reader(kind: Any) -> None:
    @around(kind, "feed_data")
    def feed_data(original: Any, reader: Any, data: bytes, *args: Any, **kwargs: Any) -> Any:
        if call := _reading.get(id(reader)):
            call.receive(bytes(data))
        return original(reader, data, *args, **kwargs)

    @around(kind, "feed_eof")
    def feed_eof(original: Any, reader: Any) -> Any:
        if call := _reading.get(id(reader)):
            call.exhausted()
        return original(reader)

    @around(kind, "set_exception")
    def set_exception(original: Any, reader: Any, exc: BaseException, *args: Any, **kwargs: Any) -> Any:
        if call := _reading.get(id(reader)):
            call.fail(exc)
        return original(reader, exc, *args, **kwargs)


def _closing(original: Any, response: Any) -> Any:
    if call := getattr(response, "_regate_call", None):
        call.end(complete=False)
    return original(response)


TAPS = {"aiohttp": _tap}
