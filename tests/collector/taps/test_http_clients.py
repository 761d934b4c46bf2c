"""Every HTTP client against every way of sending a body: the record equals what the agent got."""

import gzip
import json
import socket
import sys
import threading
import zlib
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import brotli
import pytest

from tests.collector.taps.probe import probe

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

FIRST, REST = b"data: first\n\n", b"data: rest\n\n" * 500
ENCODED = {
    "identity": FIRST + REST,
    "gzip": gzip.compress(FIRST + REST),
    "deflate": zlib.compress(FIRST + REST),
    "br": brotli.compress(FIRST + REST),
    "zstd": zstd.compress(FIRST) + zstd.compress(REST),
}
# Each defines `post(url, each)`, which hands the response to `each` piece by piece until that returns True.
HTTPX = """
import {0}
def post(url, each):
    with {0}.Client() as client, client.stream("POST", url, json=chat(), headers=SECRET) as response:
        any(map(each, response.iter_bytes()))
"""
ASYNC = """
import {0}
async def _post(url, each):
    async with {0}.{1}() as client, client.{2}("POST", url, json=chat(), headers=SECRET) as response:
        async for piece in response.{3}():
            if each(piece):
                break
def post(url, each):
    asyncio.run(_post(url, each))
"""
CLIENTS = {
    "httpx": HTTPX.format("httpx"),
    "httpx2": HTTPX.format("httpx2"),
    "async httpx": ASYNC.format("httpx", "AsyncClient", "stream", "aiter_bytes"),
    "async httpx2": ASYNC.format("httpx2", "AsyncClient", "stream", "aiter_bytes"),
    "aiohttp": ASYNC.format("aiohttp", "ClientSession", "request", "content.iter_any"),
    "requests": """
import requests
def post(url, each):
    with requests.post(url, json=chat(), headers=SECRET, stream=True) as response:
        any(map(each, response.iter_content(None)))
""",
    "urllib": """
import urllib.request
def post(url, each):
    with urllib.request.urlopen(urllib.request.Request(url, json.dumps(chat()).encode(), SECRET)) as response:
        any(map(each, iter(response.read1, b"")))
""",
}
each_client = pytest.mark.parametrize("client", CLIENTS)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        framing, encoding = self.path.split("/")[1:3]
        body = ENCODED[encoding]
        self.close_connection = True
        self.send_response(200)
        self.send_header("Content-Encoding", encoding)
        self.send_header("Set-Cookie", "session=hush")
        if framing == "length":
            self.send_header("Content-Length", len(body))
        elif framing != "close":
            self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        with suppress(ConnectionError):
            if framing in ("length", "close"):
                self.wfile.write(body)
                return
            pieces = [body[:5], body[5:], b""] if framing == "chunked" else [FIRST]
            for piece in pieces:
                self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))
            if framing == "held":  # the rest never comes, so a tap that waited for it would hang
                self.rfile.read(1)

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def run(folder, server, client, code, **options):
    secret = 'SECRET = {"Authorization": "Bearer hush", "X-Gateway-Token": "hush"}\n'
    return probe(folder, server, secret + CLIENTS[client] + code, **options)


@each_client
def test_a_body_is_recorded_as_the_agent_got_it_and_without_credentials(tmp_path, server, client):
    ways = [f"{framing}/{encoding}" for framing in ("length", "chunked", "close") for encoding in ENCODED]
    undecoded = ("gzip", "deflate", "br", "zstd") if client == "urllib" else ("zstd",) * client.endswith("httpx")
    ways = [way for way in ways if not way.endswith(undecoded)]
    code = f"""
for way in {ways}:
    got = []
    with trial(way):
        post(f"{{URL}}/{{way}}/chat/completions?key=hush&api-version=1", got.append)
    assert b"".join(got) == {FIRST + REST}, way
"""
    told = run(tmp_path, server, client, code)
    for way in ways:
        [call] = told[way].calls
        assert (call.status, call.response_body, call.complete, call.error) == (200, FIRST + REST, True, None), way
        assert call.url == f"{server.url}/{way}/chat/completions?api-version=1"
        assert json.loads(call.body)["messages"] == [{"role": "user", "content": "hi"}]
    assert b"hush" not in (tmp_path / "events").read_bytes()


@each_client
def test_a_stream_that_ends_early_keeps_what_arrived(tmp_path, server, client):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        code = f"""
import contextlib
with trial("abandoned"):
    post(URL + "/held/identity/chat/completions", lambda piece: True)
with trial("cut"), contextlib.suppress(Exception):
    post(URL + "/cut/identity/chat/completions", lambda piece: False)
with trial("refused"), contextlib.suppress(Exception):
    post("http://127.0.0.1:{closed.getsockname()[1]}/chat/completions?key=hush", print)
with trial("killed"):
    post(URL + "/held/identity/chat/completions", lambda piece: os.kill(os.getpid(), 9))
"""
        told = run(tmp_path, server, client, code, status=-9)
    seen = {
        name: [(call.status, call.response_body, call.complete, bool(call.error)) for call in each.calls]
        for name, each in told.items()
    }
    assert seen == {
        "abandoned": [(200, FIRST, False, False)],
        "cut": [(200, FIRST, False, True)],
        "refused": [(None, b"", False, True)],
        "killed": [(200, FIRST, False, False)],
    }
    assert b"hush" not in (tmp_path / "events").read_bytes()


def test_the_agents_own_transports_count_each_request_once(tmp_path, model_server):
    model_server.fail(503, times=1)
    code = """
    import httpx, requests

    class Retrying(httpx.HTTPTransport):
        def handle_request(self, request):
            super().handle_request(request).read()
            return super().handle_request(request)

    class Bridge(httpx.BaseTransport):
        def handle_request(self, request):
            return httpx.Response(200, content=requests.post(str(request.url), request.content).content)

    own = httpx.MockTransport(lambda request: httpx.Response(200, text="mine"))
    for name, transport in dict(retrying=Retrying(), bridge=Bridge(), own=own).items():
        with trial(name):
            httpx.Client(transport=transport).post(CHAT, json=chat())
    """
    told = probe(tmp_path, model_server, code)
    assert [call.status for call in told["retrying"].calls] == [503, 200]
    assert [call.complete for call in told["bridge"].calls] == [True]
    assert [call.response_body for call in told["own"].calls] == [b"mine"]
