"""A loopback server that speaks each provider's API on behalf of a simulated model.

with ModelServer(lambda request: Answer("Hello")) as server:
    subprocess.run(command, env=os.environ | server.environment)
    assert server.calls == 1
"""

import json
import socket
import threading
from contextlib import suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.standin.models.anthropic import Messages
from tests.standin.models.bedrock import Converse, InvokeModel
from tests.standin.models.gemini import GenerateContent
from tests.standin.models.openai import Chat, Responses
from tests.standin.models.simulated import Answer, Served, Use, answer_tool, obedient

KEY = "simulated-key-0123456789abcdef"
_BYTES_PER_TOKEN = 4


class ModelServer:
    def __init__(self, model=obedient, delay=0.0):
        self.model = model  # from a Request to an Answer or a text
        self.delay = delay  # seconds before every response
        self.served = []  # every request, in order of arrival
        self.closing = threading.Event()
        self._faults = []
        self._lock = threading.Lock()
        self.apis = {
            ("/chat/completions",): Chat(),
            ("/responses",): Responses(),
            ("/messages",): Messages(),
            ("/converse", "/converse-stream"): Converse(),
            ("/invoke", "/invoke-with-response-stream"): InvokeModel(),
            (":generateContent", ":streamGenerateContent"): GenerateContent(),
        }

    def __enter__(self):
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.models = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._http.shutdown()
        self._http.server_close()

    @property
    def environment(self):
        """Points each SDK here with dummy credentials, and turns the frameworks' telemetry off."""
        return {
            "OPENAI_BASE_URL": f"{self.url}/v1",
            **dict.fromkeys(
                ("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"), self.url
            ),
            **dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GOOGLE_API_KEY", "AWS_SECRET_ACCESS_KEY"), KEY),
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "OPENAI_AGENTS_DISABLE_TRACING": "1",
            "LANGSMITH_TRACING": "false",
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            "DO_NOT_TRACK": "1",
        }

    @property
    def requests(self):
        return [served.request for served in self.served]

    @property
    def calls(self):
        """How many it answered without an error."""
        return sum(served.answer.status == 200 for served in self.served)

    @property
    def input_tokens(self):
        return sum(served.input_tokens for served in self.served if served.answer.status == 200)

    @property
    def output_tokens(self):
        return sum(served.output_tokens for served in self.served if served.answer.status == 200)

    def fail(self, status, times=float("inf"), when=lambda request: True, **how):
        """Answer the next requests that fit `when` with an error. `how` holds other fields of an Answer."""
        self._faults.append([times, when, Answer(status=status, **how)])

    def answer(self, request, size):
        with self._lock:
            fault = next((fault for fault in self._faults if fault[0] > 0 and fault[1](request)), None)
            if fault:
                fault[0] -= 1
        answer = fault[2] if fault else self.model(request)
        answer = Answer(answer) if isinstance(answer, str) else answer
        if answer.data is not None:
            tool = None if request.schema else answer_tool(request)
            answer = (
                replace(answer, calls=[(tool, answer.data)]) if tool else replace(answer, text=json.dumps(answer.data))
            )
        with self._lock:
            number = len(self.served) + 1
            uses = [Use(name, given, f"call_{number}_{index}") for index, (name, given) in enumerate(answer.calls)]
            served = Served(
                number,
                request,
                replace(answer, calls=uses),
                size // _BYTES_PER_TOKEN + answer.cached_tokens + answer.cache_write_tokens,
                len(answer.text + json.dumps(answer.calls)) // _BYTES_PER_TOKEN + 2 + answer.reasoning_tokens,
            )
            self.served.append(served)
        return served


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def server_bind(self):
        """Without the base class's look-up of the host's name."""
        self.socket.bind(self.server_address)
        self.server_port = self.socket.getsockname()[1]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def handle(self):
        with suppress(ConnectionError):  # the client gave up
            super().handle()

    def finish(self):
        with suppress(ConnectionError):
            super().finish()

    def do_POST(self):
        models, path, body = self.server.models, self.path.partition("?")[0], self._body()
        api = next((api for endings, api in models.apis.items() if path.endswith(endings)), None)
        if api is None:
            return self._json(404, {}, {"error": {"message": f"No API is at {path}."}})
        request = api.read(path, json.loads(body))
        request.headers = {name.lower(): value for name, value in self.headers.items()}
        served = models.answer(request, len(body))
        answer = served.answer
        if delay := models.delay + answer.delay:
            models.closing.wait(delay)
        if answer.status != 200 and not (answer.mid_stream and request.stream):
            headers, error = api.error(answer)
            return self._json(answer.status, headers | {"retry-after-ms": "1"}, error)
        if not request.stream:
            return self._json(200, {}, api.whole(served), answer.cut)
        first, last = api.events(served)
        last = [] if answer.cut else [api.error_event(served)] if answer.status != 200 else last
        self._head(200, {"Content-Type": api.stream_type, "Transfer-Encoding": "chunked"})
        for event in (*first, *last):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(event), event))
        return self._hang_up() if answer.cut else self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_):
        pass

    def _body(self):
        if "Content-Length" in self.headers or "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def _json(self, status, headers, value, cut=False):
        body = json.dumps(value).encode()
        self._head(status, headers | {"Content-Type": "application/json", "Content-Length": len(body)})
        self.wfile.write(body[: len(body) // 2] if cut else body)
        if cut:
            self._hang_up()

    def _head(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _hang_up(self):
        self.wfile.flush()
        self.connection.shutdown(socket.SHUT_WR)
        self.close_connection = True
