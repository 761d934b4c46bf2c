"""SeaweedFS as a second S3 server, on loopback and with its telemetry off. It needs `weed` on the PATH."""

import atexit
import http.client
import json
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

PORTS = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
IDENTITY = {
    "name": "test",
    "credentials": [{"accessKey": "testing", "secretKey": "testing"}],
    "actions": ["Admin", "Read", "Write", "List"],
}


class SeaweedFS:
    """A WSGI app that passes each request on as it was signed."""

    def __init__(self):
        folder = Path(tempfile.mkdtemp(prefix="weed-"))
        (folder / "s3.json").write_text(json.dumps({"identities": [IDENTITY]}))
        with ExitStack() as held:
            ports = {
                name: held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for name in PORTS
            }
        self.port = ports["s3.port"]
        options = ports | {
            "dir": folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 64,
            "volume.max": 5000,  # each bucket takes some
            "filer.localSocket": folder / "filer.sock",
            "s3": "true",
            "s3.config": folder / "s3.json",
            "s3.localSocket": folder / "s3.sock",
            "s3.port.iceberg": 0,
        }
        with (folder / "log").open("w") as log:
            command = ["weed", "server", *(f"-{name}={value}" for name, value in options.items())]
            process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        atexit.register(lambda: (process.kill(), process.wait(), shutil.rmtree(folder, ignore_errors=True)))
        deadline = time.monotonic() + 120
        while not self._takes_writes():
            assert process.poll() is None, (folder / "log").read_text()
            assert time.monotonic() < deadline, (folder / "log").read_text()
            time.sleep(0.3)

    def _takes_writes(self):
        once = Config(retries={"total_max_attempts": 1})
        client = boto3.Session("testing", "testing", region_name="us-east-1").client(
            "s3", endpoint_url=f"http://127.0.0.1:{self.port}", config=once
        )
        try:
            client.create_bucket(Bucket=(bucket := f"ready-{time.monotonic_ns()}"))
            return client.put_object(Bucket=bucket, Key="ready", Body=b"yes")
        except (BotoCoreError, ClientError):
            return False

    def __call__(self, environ, start_response):
        names = (name for name in environ if name.startswith(("HTTP_", "CONTENT_")) and name != "HTTP_EXPECT")
        headers = {name.removeprefix("HTTP_").replace("_", "-"): environ[name] for name in names}
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request(environ["REQUEST_METHOD"], environ["RAW_URI"], environ["wsgi.input"].read(), headers)
            reply = connection.getresponse()
            kept = [
                (name, value)
                for name, value in reply.getheaders()
                if name not in ("Transfer-Encoding", "Date", "Server")
            ]
            start_response(f"{reply.status} {reply.reason}", kept)
            return [reply.read()]
