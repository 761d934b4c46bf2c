"""S3 on loopback, with a log of requests and a way to refuse some: moto's, or with TEST_S3=seaweedfs a real server.

Import the fixture where it is needed: `from tests.s3_server import s3  # noqa: F401`.
"""

import functools
import io
import itertools
import logging
import os
import threading
from collections.abc import Callable
from contextlib import contextmanager, nullcontext
from typing import NamedTuple
from urllib.parse import parse_qs

import boto3
import botocore.session
import pytest

from tests.seaweedfs import SeaweedFS


class Request(NamedTuple):
    method: str  # GET, PUT, DELETE, HEAD, or LIST
    key: str  # within the bucket; for a LIST, its prefix


class S3Server:
    def __init__(self):
        from moto.server import create_backend_app
        from werkzeug.serving import make_server

        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self.requests: list[Request] = []
        self.refuse: Callable[[Request], tuple[int, str] | None] = lambda request: None
        if os.getenv("TEST_S3") == "seaweedfs":
            self._app, self._lock = SeaweedFS(), nullcontext()
        else:
            self._app = create_backend_app("s3")
            self._lock = threading.Lock()  # S3 decides a conditional PUT atomically, and moto does not
        self._buckets = itertools.count()
        self._server = make_server("127.0.0.1", 0, self._answer, threaded=True)
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        self.endpoint = f"http://127.0.0.1:{self._server.server_port}"
        self.client = boto3.Session("testing", "testing", region_name="us-east-1").client(
            "s3", endpoint_url=self.endpoint
        )

    def new_warehouse(self):
        """Make an empty bucket, and point `location` at a prefix in it."""
        self.refuse = lambda request: None
        self.bucket, self.prefix = f"bucket-{next(self._buckets)}", "team/regate"
        self.client.create_bucket(Bucket=self.bucket)
        self.location = f"s3://{self.bucket}/{self.prefix}"
        self.requests.clear()
        return self.location

    @contextmanager
    def refusing(self, chosen: Callable[[Request], bool], status=403, code="AccessDenied"):
        self.refuse = lambda request: (status, code) if chosen(request) else None
        try:
            yield
        finally:
            self.refuse = lambda request: None

    def _answer(self, environ, start_response):
        length = int(environ.get("CONTENT_LENGTH") or 0)
        body = environ["wsgi.input"].read(length)
        environ["wsgi.input"] = io.BytesIO(body)
        query = parse_qs(environ["QUERY_STRING"])
        request = Request(environ["REQUEST_METHOD"], environ["PATH_INFO"].lstrip("/").partition("/")[2])
        if "list-type" in query:
            request = Request("LIST", query.get("prefix", [""])[0])
        self.requests.append(request)
        # Like S3, store nothing of an upload that was cut short.
        if refusal := (400, "IncompleteBody") if len(body) < length else self.refuse(request):
            status, code = refusal
            start_response(f"{status} {code}", [("Content-Type", "application/xml")])
            return [f"<Error><Code>{code}</Code><Message>Refused by the test</Message></Error>".encode()]
        with self._lock:
            return list(self._app(environ, start_response))


shared_server = functools.cache(S3Server)
shared_loader = functools.cache(botocore.session.create_loader)  # or each client would parse S3's description anew


@pytest.fixture
def s3(monkeypatch):
    """An empty warehouse at `s3.location`. Child processes reach it too."""
    server = shared_server()
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", server.endpoint)
    monkeypatch.setattr(botocore.session, "create_loader", shared_loader)
    server.new_warehouse()
    return server
