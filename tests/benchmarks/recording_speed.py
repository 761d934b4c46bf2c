"""What recording adds to a model call: the same client with and without taps, taking turns at a loopback server.

The tapped one sends its events as the worker does, to a socket that this process reads.
"""

import json
import os
import socket
import subprocess
import sys
import threading
from statistics import median

from tests.benchmarks.processes import show
from tests.standin.models.server import ModelServer

TARGET_MS = 2
ROUNDS = 200
CLIENT = """
import json, socket, sys, time
from regate.collector.worker import protocol, taps, trials
if sys.argv[1]:
    taps.install()
    channel = socket.socket(fileno=int(sys.argv[1]))
import boto3, httpx2, os
http, bedrock = httpx2.Client(base_url=os.environ["OPENAI_BASE_URL"]), boto3.client("bedrock-runtime")

def chat(text, stream):
    messages = [{"role": "user", "content": text}]
    http.post("/chat/completions", json={"model": "m", "messages": messages, "stream": stream})

def converse(text, stream):
    request = {"modelId": "m", "messages": [{"role": "user", "content": [{"text": text}]}]}
    list(bedrock.converse_stream(**request)["stream"]) if stream else bedrock.converse(**request)

send = lambda kind, fields: channel.sendall(protocol.encoded("event", 1, kind, fields))
with trials.in_flight(trials.RunningTrial("session", None, send)):
    for line in sys.stdin:
        name, size, stream = json.loads(line)
        start = time.thread_time()
        globals()[name]("x" * size, stream)
        print((time.thread_time() - start) * 1000, flush=True)
"""
CASES = {
    "httpx2, a prompt of 4 kB": ("chat", 4_000, False),
    "httpx2, a prompt of 400 kB": ("chat", 400_000, False),
    "httpx2, a stream of 200 events": ("chat", 4_000, True),
    "boto3, a prompt of 4 kB": ("converse", 4_000, False),
    "boto3, a prompt of 400 kB": ("converse", 400_000, False),
    "boto3, a stream of 200 events": ("converse", 4_000, True),
}


def lengthen(api, events=200):
    """Repeat the stream's first piece of text."""
    original = api.events

    def longer(served):
        first, last = original(served)
        return [*first[:2], *[first[1]] * (events - len(first) - len(last)), *first[2:]], last

    api.events = longer


def drain(channel):
    while channel.recv(1 << 20):
        pass


def milliseconds(client, case):
    """Of the calling thread's CPU: a tap waits for nothing, and other programs' load stays out of the figure."""
    print(json.dumps(case), file=client.stdin, flush=True)
    return float(client.stdout.readline())


def main():
    ours, theirs = socket.socketpair()
    threading.Thread(target=drain, args=(ours,), daemon=True).start()
    with ModelServer(lambda request: "Two copies are in stock.") as server:
        for endings, api in server.apis.items():
            if endings[0] in ("/chat/completions", "/converse"):
                lengthen(api)
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "pass_fds": [theirs.fileno()]}
        options["env"] = os.environ | server.environment
        with (
            subprocess.Popen([sys.executable, "-c", CLIENT, ""], **options) as bare,
            subprocess.Popen([sys.executable, "-c", CLIENT, str(theirs.fileno())], **options) as tapped,
        ):
            held = []
            for name, case in CASES.items():
                added = median(milliseconds(tapped, case) - milliseconds(bare, case) for _ in range(ROUNDS))
                held.append(show(f"Recording adds to a call: {name}", added, TARGET_MS, " ms"))
                server.served.clear()
    sys.exit(not all(held))


if __name__ == "__main__":
    main()
