"""The tap for http.client, through which botocore, requests, urllib3 and urllib.request all send."""

from __future__ import annotations

import io
from dataclasses import dataclass, field
from typing import Any

from regate.collector.worker.taps import placing
from regate.collector.worker.taps.calls import Fallback, TappedCall, as_bytes, begin
from regate.collector.worker.taps.decoding import Dechunker
from regate.collector.worker.taps.patching import around
from regate.collector.worker.taps.recognising import RequestKind, kind_of

_LARGEST_BODY = 64 * 2**20  # more than any provider takes: an upload


@dataclass
class _Request:
    method: str
    url: str
    sent: bytearray = field(default_factory=bytearray)
    is_held: bool = False  # nothing goes out until it is known whether a recording answers it

    def begin(self, timeout: object) -> TappedCall | None:
        head, _, body = bytes(self.sent).partition(b"\r\n\r\n")
        lines = (line.partition(":") for line in head.decode("latin-1").split("\r\n")[1:])
        headers = {name.lower(): value.strip() for name, _, value in lines}
        headers["timeout"] = str(timeout if isinstance(timeout, (int, float)) else None)
        if headers.get("transfer-encoding") == "chunked":
            try:
                body = Dechunker().feed(body)
            except ValueError:
                body = b""
        return begin(self.method, self.url, headers.items(), body)


class _Unconnected:
    """Stands for the socket of a request that is held, and then holds the recorded response."""

    def __init__(self, response: bytes = b"") -> None:
        self._response = response

    def makefile(self, *_: Any) -> Any:
        return io.BufferedReader(io.BytesIO(self._response))

    def settimeout(self, seconds: object) -> None: ...

    def close(self) -> None: ...


def _let_go(connection: Any, request: _Request, send: Any) -> None:
    request.is_held = False
    if isinstance(connection.sock, _Unconnected):
        connection.sock = None
    send(connection, bytes(request.sent))


def _tap(client: Any) -> None:
    _tap_receiving(client, client.HTTPConnection.send)

    @around(client.HTTPConnection, "putrequest")
    def putrequest(original: Any, connection: Any, method: str, url: str, *args: Any, **kwargs: Any) -> Any:
        original(connection, method, url, *args, **kwargs)
        is_held = method.upper() == "POST" and bool(placing.players())
        connection._regate_request = _Request(method, _absolute(connection, url), is_held=is_held)

    @around(client.HTTPConnection, "send")
    def send(original: Any, connection: Any, data: Any) -> Any:
        # Taken off meanwhile: the first send connects, which may send a request of its own to a proxy.
        request = vars(connection).pop("_regate_request", None)
        try:
            if request and request.is_held and _is_upload(request, data):
                _let_go(connection, request, original)
            if request and request.method.upper() == "POST" and len(request.sent) < _LARGEST_BODY:
                request.sent += as_bytes(data)
            if request and request.is_held:
                connection.sock = connection.sock or _Unconnected()
                return None
            return original(connection, data)
        finally:
            connection._regate_request = request


def _tap_receiving(client: Any, send: Any) -> None:
    @around(client.HTTPConnection, "getresponse")
    def getresponse(original: Any, connection: Any) -> Any:
        request = vars(connection).pop("_regate_request", None)
        call = request and request.begin(connection.timeout)
        if call and call.recorded:
            if connection.sock:
                connection.sock.close()
            connection.sock = _Unconnected(call.recorded.on_the_wire())
        elif request and request.is_held:
            _let_go(connection, request, send)
        if not call:
            return original(connection)
        try:
            response = original(connection)
        except BaseException as error:
            call.fail(error)
            raise
        call.respond(response.status, response.getheaders())
        response.fp = response.fp and io.BufferedReader(_Reader(response.fp, call, response.chunked), 2**16)
        return response


def _is_upload(request: _Request, data: Any) -> bool:
    """A file, a huge body, or one whose sender waits for the server's leave cannot be held."""
    if not isinstance(data, (bytes, bytearray, memoryview)) or len(request.sent) >= _LARGEST_BODY:
        return True
    return not request.sent and b"\r\nexpect: 100" in bytes(data).lower()


def _absolute(connection: Any, target: str) -> str:
    if not target.startswith("/"):
        return target
    host, port = connection.host, connection.port
    if getattr(connection, "_tunnel_host", None):
        host, port = connection._tunnel_host, connection._tunnel_port
    scheme = "https" if connection.default_port == 443 else "http"
    host = f"[{host}]" if ":" in host and not host.startswith("[") else host
    return f"{scheme}://{host}{'' if port in (None, connection.default_port) else f':{port}'}{target}"


class _Reader(io.RawIOBase):
    """Stands for the socket, below the response, because urllib3 reads chunks from there by itself."""

    def __init__(self, file: Any, call: TappedCall, chunked: bool) -> None:
        self._file, self._call = file, call
        self._chunks = Dechunker() if chunked else None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file.raw, name)

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return int(self._file.fileno())

    def readinto(self, buffer: Any) -> int:
        try:
            data = self._file.read1(len(buffer))
        except Exception as error:
            self._call.fail(error)
            raise
        self._take(data)
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._call.end(complete=False)
        self._file.close()
        super().close()

    def _take(self, data: bytes) -> None:
        try:
            self._call.receive(self._chunks.feed(data) if self._chunks else data)
        except ValueError as error:  # a broken chunk, which the client is about to find too
            self._call.fail(error)
        if self._chunks and not self._chunks.ended:
            if not data:
                self._call.fail(ConnectionResetError())
        elif self._chunks or not data:
            self._call.exhausted()


def _tap_urllib3(pools: Any) -> None:
    @around(pools.HTTPConnectionPool, "_make_request")
    def make_request(original: Any, pool: Any, conn: Any, method: str, url: str, *args: Any, **kwargs: Any) -> Any:
        headers = [
            (str(name), value) for name, value in (kwargs.get("headers") or {}).items() if isinstance(value, str)
        ]
        address, body = _absolute(conn, url), as_bytes(kwargs.get("body"))
        conn._regate_unsent = bool(placing.players()) and kind_of(method, address, body) is not RequestKind.OTHER
        with Fallback(method, address, headers, body):
            return original(pool, conn, method, url, *args, **kwargs)

    @around(pools.HTTPSConnectionPool, "_validate_conn")
    def connect_early(original: Any, pool: Any, conn: Any) -> Any:
        return None if getattr(conn, "_regate_unsent", False) else original(pool, conn)


def _tap_urllib(urllib: Any) -> None:
    @around(urllib.AbstractHTTPHandler, "do_open")
    def do_open(original: Any, handler: Any, http_class: Any, req: Any, **kwargs: Any) -> Any:
        with Fallback(req.get_method(), req.full_url, req.header_items(), as_bytes(req.data)):
            return original(handler, http_class, req, **kwargs)


TAPS = {"http.client": _tap, "urllib3.connectionpool": _tap_urllib3, "urllib.request": _tap_urllib}
