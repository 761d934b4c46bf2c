"""The tap for httpx and httpx2, which the OpenAI, Anthropic and Google clients use."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Iterator
from typing import Any

from regate.collector.worker.taps.answering import RecordedResponse
from regate.collector.worker.taps.calls import Fallback, Headers, TappedCall, begin
from regate.collector.worker.taps.patching import around, around_async

_SECONDS_AWAITED = 0.005


def _tap(httpx: Any) -> None:
    class Stream(_Stream, httpx.SyncByteStream): ...  # type: ignore[misc]

    class AsyncStream(_AsyncStream, httpx.AsyncByteStream): ...  # type: ignore[misc]

    class Recorded(_Recorded, httpx.SyncByteStream, httpx.AsyncByteStream): ...  # type: ignore[misc]

    def recorded(call: TappedCall | None) -> Any:
        given = call and call.recorded
        return given and httpx.Response(given.status, headers=given.headers, stream=Recorded(given))

    @around(httpx.HTTPTransport, "handle_request")
    def handle(original: Any, transport: Any, request: Any) -> Any:
        call = begin(*_described(request))
        try:
            return _follow(call, recorded(call) or original(transport, request), Stream)
        except BaseException as error:
            if call:
                call.fail(error)
            raise

    @around_async(httpx.AsyncHTTPTransport, "handle_async_request")
    async def handle_async(original: Any, transport: Any, request: Any) -> Any:
        call = begin(*_described(request))
        try:
            await _give_way(call)
            return _follow(call, recorded(call) or await original(transport, request), AsyncStream)
        except BaseException as error:
            if call:
                call.fail(error)
            raise

    @around(httpx.Client, "_send_single_request")
    def send(original: Any, client: Any, request: Any) -> Any:
        with Fallback(*_described(request)) as fallback:
            response = original(client, request)
        return _follow(fallback.begin(), response, Stream)

    @around_async(httpx.AsyncClient, "_send_single_request")
    async def send_async(original: Any, client: Any, request: Any) -> Any:
        with Fallback(*_described(request)) as fallback:
            response = await original(client, request)
        return _follow(fallback.begin(), response, AsyncStream)


async def _give_way(call: TappedCall | None) -> None:
    """Other trials run while one awaits its model, or state that they share by mistake would play back unharmed."""
    if call and call.recorded:
        await asyncio.sleep(_SECONDS_AWAITED)


def _described(request: Any) -> tuple[str, str, Headers, bytes]:
    # A redirected request has its body only as a stream of bytes in memory.
    body = getattr(request, "_content", None) or getattr(request.stream, "_stream", None)
    # A recording answers at once, so a shorter patience shows only as a setting.
    headers = [*request.headers.items(), ("timeout", str(request.extensions.get("timeout", {}).get("read")))]
    return request.method, str(request.url), headers, body if isinstance(body, bytes) else b""


def _follow(call: TappedCall | None, response: Any, stream: type[_Wrapper]) -> Any:
    if call:
        in_memory = hasattr(response, "_content")
        call.respond(response.status_code, response.headers.items(), decoded=in_memory)
        if in_memory:
            call.receive(response.content)
            call.exhausted()
        else:
            response.stream = stream(response.stream, call)
    return response


class _Recorded:
    def __init__(self, response: RecordedResponse) -> None:
        self._pieces = response.pieces()

    def __iter__(self) -> Iterator[bytes]:
        yield from self._pieces

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for piece in self._pieces:
            yield piece


class _Wrapper:
    def __init__(self, stream: Any, call: TappedCall) -> None:
        self._inner, self._call = stream, call

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)


class _Stream(_Wrapper):
    def __iter__(self) -> Iterator[bytes]:
        try:
            for data in self._inner:
                self._call.receive(data)
                yield data
        except Exception as error:
            self._call.fail(error)
            raise
        self._call.exhausted()

    def close(self) -> None:
        self._call.end(complete=False)
        self._inner.close()


class _AsyncStream(_Wrapper):
    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for data in self._inner:
                self._call.receive(data)
                yield data
        except Exception as error:
            self._call.fail(error)
            raise
        self._call.exhausted()

    async def aclose(self) -> None:
        self._call.end(complete=False)
        await self._inner.aclose()


TAPS = {"httpx": _tap, "httpx2": _tap}
