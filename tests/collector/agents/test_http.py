"""HTTP agents, against a server on loopback."""

import json
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.collector.project import GREETING, nothing_stored, numbered, run, scores, stored, trials, write_suite


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        payload = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.headers, payload))
        status, content_type, body = self.server.answer(payload)
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Set-Cookie", f"session={self.headers['X-Session-Id']}")
        self.end_headers()
        for piece in [body] if isinstance(body, str) else body:
            self.wfile.write(piece.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}/invocations"
        server.answer = lambda payload: (200, "application/json", '{"response": "hello"}')
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_each_trial_has_a_session_and_cookies_of_its_own_and_gets_the_pinned_context(server):
    write_suite({"id": "talk", "turns": ["one", "two"], "context": {"role": "clerk"}, "required_concepts": ["hello"]})
    run(server.url, "--trials", 2, "--concurrency", 1)
    first, second = (trial.session_id for trial in trials())
    assert [(payload, headers["Cookie"]) for headers, payload in server.requests] == [
        ({"prompt": prompt, "session_id": session, "context": {"role": "clerk"}}, cookie)
        for session in (first, second)
        for prompt, cookie in (("one", None), ("two", f"session={session}"))
    ]


def test_a_template_shapes_the_request_and_a_path_finds_the_answer(server):
    write_suite({"id": "talk", "turns": ['say "{role}"', "two"], "required_concepts": ["hello"]})
    Path("regate.toml").write_text("[http]\nresponse = 'data.0'\npayload = {q = 'Q: {prompt}', chat = '{messages}'}")
    server.answer = lambda payload: (200, "application/json", '{"data": ["hello"], "text": "no"}')
    run(server.url, "--trials", 1)
    assert server.requests[0][1]["q"] == 'Q: say "{role}"'
    assert [message["content"] for message in server.requests[1][1]["chat"]] == ['say "{role}"', "hello", "two"]


def test_a_misspelt_placeholder_is_refused(server):
    write_suite()
    Path("regate.toml").write_text("[http]\npayload = {q = '{promt}'}")
    assert "Did you mean 'prompt'?" in run(server.url, exit_code=2).stderr
    assert not server.requests


def test_a_streamed_reply_is_joined(server):
    write_suite()
    server.answer = lambda payload: (200, "text/event-stream", ['data: "hel"\n', '\ndata: "lo"\n\n'])
    run(server.url)
    assert {trial.response for trial in trials()} == {"hello"}


@pytest.mark.parametrize(
    ("status", "content_type", "body", "expected"),
    [
        (500, "text/plain", "KeyError: 'fee'", "agent_failed"),
        (400, "text/plain", "cannot parse this", "agent_failed"),
        (200, "text/event-stream", 'data: "hello"\n\ndata: {"error": "boom"}\n\n', "agent_failed"),
        (500, "application/json", '{"error": "An error occurred (ThrottlingException)"}', "unscored"),
        (429, "text/plain", "hello", "unscored"),
        (503, "text/plain", "", "unscored"),
    ],
)
def test_a_crash_is_told_from_an_outage(server, status, content_type, body, expected):
    write_suite(*numbered(2))
    server.answer = lambda payload: (status, content_type, body) if payload["prompt"] == "0" else (200, "", "hello")
    run(server.url, "--trials", 1)
    assert [score.status for score in scores()] == [expected, "scored"]


def test_a_stream_that_never_ends_times_out(server):
    def trickle():
        while True:
            yield 'data: "hello"\n\n'
            time.sleep(0.02)

    write_suite()
    server.answer = lambda payload: (200, "text/event-stream", trickle())
    run(server.url, "--timeout", 0.5)
    assert {trial.error for trial in trials()} == {"Timed out after 0.5 s"}


@pytest.mark.parametrize("status", [401, 403, 404, 405, 307])
def test_a_wrong_url_or_token_stops_the_run(server, status):
    write_suite(*numbered(50))
    server.answer = lambda payload: (status, "text/plain", "")
    assert server.url in run(server.url, "--concurrency", 2, exit_code=2).stderr
    assert len(server.requests) <= 2
    assert nothing_stored()


def test_a_payload_that_is_always_refused_is_no_low_score(server):
    write_suite()
    server.answer = lambda payload: (422, "text/plain", "field required: query")
    assert "Set `payload`" in run(server.url, exit_code=2).stderr
    assert {score.status for score in scores()} == {"unscored"}
    assert not stored().info.complete


def test_an_agent_that_is_not_listening_is_an_error(monkeypatch):
    monkeypatch.setattr("regate.collector.agents.http.STARTUP_SECONDS", 0.1)
    write_suite()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert "Cannot reach the agent" in run(f"http://127.0.0.1:{closed.getsockname()[1]}", exit_code=2).stderr
    assert nothing_stored()


def test_a_key_that_is_sent_and_echoed_is_neither_stored_nor_printed(server, monkeypatch):
    write_suite(GREETING)
    Path("regate.toml").write_text("[http]\ntoken_env = 'SHOP'\nheaders_env = {X-Api-Key = 'SHOP'}")
    assert "SHOP" in run(server.url, exit_code=2).stderr
    monkeypatch.setenv("SHOP", "fake-key-123")
    server.answer = lambda payload: (500, "text/plain", "bad key fake-key-123 with code-in-the-query")
    result = run(f"{server.url}?code=code-in-the-query")
    headers, _ = server.requests[0]
    assert (headers["Authorization"], headers["X-Api-Key"]) == ("Bearer fake-key-123", "fake-key-123")
    everything = repr([result.output, trials(), stored().info])
    assert "bad key [redacted] with [redacted]" in everything
    assert "fake-key-123" not in everything
    assert "code-in-the-query" not in everything


@pytest.mark.parametrize(
    ("status", "body", "outage"),
    [(429, "", True), (502, "", False), (504, "upstream timed out", False), (503, "openai.RateLimitError", True)],
)
def test_the_agents_own_gateway_error_is_no_outage(server, status, body, outage):
    write_suite()
    server.answer = lambda payload: (status, "text/plain", body)
    run(server.url, exit_code=4)
    assert {(score.status, score.outage) for score in scores()} == {("unscored", outage)}
