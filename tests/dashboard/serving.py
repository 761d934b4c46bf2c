"""A real dashboard process, a real browser, and a client that speaks Streamlit's protocol without one."""

import csv
import html
import os
import re
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from urllib.parse import urlsplit

import httpx
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from websockets.sync.client import connect

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
CHROMIUM_FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
]
DRAWN = """() => window.regateOpen && document.querySelector('[data-test-script-state="notRunning"] .rg')
    && document.querySelector(".st-key-narrow input")?.checked !== innerWidth > 640
    && !document.querySelector('[data-testid="stSkeleton"]')
    && [...document.querySelectorAll('[data-testid="stPlotlyChart"]')].every((c) => c.querySelector(".main-svg"))"""
SIDEWAYS = """[...document.querySelectorAll('html, [data-testid="stMain"], .card')]
    .filter((box) => box.scrollWidth > box.clientWidth + 1).map((box) => box.innerText)"""
PATIENCE = 240  # seconds, which only a failure uses up
# Below the ports that the system hands out, one of which another test could take before the server has it.
_PORTS = count(10_000 + os.getpid() % 1000 * 20)


def free_port():
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", next(_PORTS))) as probe:
            return probe.getsockname()[1]


def get(url, **options):
    return httpx.get(url, trust_env=False, timeout=PATIENCE, **options)


@contextmanager
def dashboard(folder, *arguments, **environment):
    """Gives the address that it prints. `folder` is its working directory and its home."""
    command = [Path(sys.executable).with_name("dashboard"), "--port", "0", "--no-browser", *map(str, arguments)]
    environment = os.environ | {"HOME": str(folder), "XDG_CACHE_HOME": str(folder / "cache")} | environment
    log = folder / "dashboard.log"
    with log.open("w") as output, subprocess.Popen(command, cwd=folder, env=environment, stderr=output) as server:
        try:
            while not (found := re.search(r" at (http\S+)\n", log.read_text())):
                try:
                    server.wait(0.1)
                except subprocess.TimeoutExpired:
                    continue
                raise AssertionError(log.read_text())
            yield found[1]
        finally:
            server.terminate()


@contextmanager
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=CHROMIUM_FLAGS)


@contextmanager
def session(url, headers=None, origin=None, subprotocols=None):
    address = url.replace("http", "ws", 1) + "/_stcore/stream"
    options = {"origin": origin, "subprotocols": subprotocols, "proxy": None, "max_size": None}
    with connect(
        address, additional_headers=headers, open_timeout=PATIENCE, ping_interval=None, **options
    ) as connection:
        yield Session(connection, url)


class Session:
    def __init__(self, connection, url):
        self._socket, self._url = connection, url

    def open(self, link, widgets=(), *, followed=False):
        """`link` is a path and query, with or without the server before it. `followed`: it was clicked."""
        self._link, address, request = link, urlsplit(html.unescape(link)), BackMsg()
        request.rerun_script.page_name = address.path.rpartition("/")[2]
        request.rerun_script.query_string = address.query
        request.rerun_script.is_history_navigation = followed
        for state in widgets:
            request.rerun_script.widget_states.widgets.add(**state)
        self._socket.send(request.SerializeToString())
        self.messages = []
        while not (self.messages and self.messages[-1].HasField("script_finished")):
            self.messages.append(ForwardMsg.FromString(self._socket.recv(timeout=PATIENCE)))
            if self.messages[-1].script_finished == ForwardMsg.FINISHED_EARLY_FOR_RERUN:  # the page is drawn anew
                self.messages = [each for each in self.messages[:-1] if not each.HasField("delta")]
        self._id = next(m.new_session.initialize.session_id for m in self.messages if m.HasField("new_session"))
        assert not self.elements("exception"), f"{link} failed: see the server's log"
        return self

    def press(self, label, typed=None):
        """`typed` gives text fields their values, by label."""
        [button] = [button for button in self.elements("button") if button.label == label]
        texts = [{"id": f.id, "string_value": (typed or {}).get(f.label, "")} for f in self.elements("text_input")]
        return self.open(self._link, [{"id": button.id, "trigger_value": True}, *texts])

    def download(self, name):
        """The rows of the CSV file of that name."""
        [button] = [button for button in self.elements("download_button") if button.id.endswith(f"download-{name}")]
        request, answer = BackMsg(), ForwardMsg()
        request.backend_operation_request.request_id = name
        request.backend_operation_request.session_id = self._id
        request.backend_operation_request.deferred_file.file_id = button.deferred_file_id
        self._socket.send(request.SerializeToString())
        while not answer.HasField("backend_operation_response"):
            answer = ForwardMsg.FromString(self._socket.recv(timeout=PATIENCE))
        file = get(self._url + answer.backend_operation_response.deferred_file.url)
        return list(csv.DictReader(file.raise_for_status().content.decode("utf-8-sig").splitlines()))

    def elements(self, kind):
        found = (message.delta.new_element for message in self.messages)
        return [getattr(element, kind) for element in found if element.WhichOneof("type") == kind]

    @property
    def markup(self):
        return "\n".join(element.body for element in self.elements("html") if "<style>" not in element.body)

    @property
    def text(self):
        return " ".join(html.unescape(re.sub(r"<[^>]+>", "", self.markup)).split())

    @property
    def queries(self):
        """What the browser was told to put in its address bar."""
        return [m.page_info_changed.query_string for m in self.messages if m.HasField("page_info_changed")]

    @property
    def buttons(self):
        return [button.label for button in self.elements("button")]

    def links(self, path=""):
        return re.findall(rf'href="(\./{path}[^"]*)"', self.markup)
