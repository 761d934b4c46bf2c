"""Runs a piece of agent code in a tapped process of its own, and gives what each trial was told."""

import os
import pickle
import subprocess
import sys
import textwrap
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from regate.collector.messages.model_calls import take_event

ROOT = Path(__file__).parents[3]
PRELUDE = """
import asyncio, json, os, pickle, queue, subprocess, sys, threading, types
sys.modules["regate"] = types.ModuleType("regate")
sys.modules["regate"].__path__ = [{root!r}]
from regate.collector.worker import taps, trials
taps.install()
_events = open("events", "ab", buffering=0)
URL = {url!r}
CHAT = URL + "/v1/chat/completions"
def sender(name):
    return lambda kind, fields: _events.write(pickle.dumps((name, kind, fields)))
def trial(name="a"):
    return trials.in_flight(trials.RunningTrial(name, None, sender(name)))
def chat(text="hi", **more):
    return dict(model="m", messages=[dict(role="user", content=text)], **more)
def ask(text="hi", url=CHAT):
    import urllib.request
    with urllib.request.urlopen(url, json.dumps(chat(text)).encode()) as response:
        return response.read()
"""


@dataclass
class Told:
    calls: list = field(default_factory=list)
    unplaced: list = field(default_factory=list)


def probe(folder, server, code, python=sys.executable, status=0):
    source = PRELUDE.format(root=str(ROOT), url=server.url) + textwrap.dedent(code)
    (folder / "probed.py").write_text(source)
    environment = os.environ | getattr(server, "environment", {})
    done = subprocess.run(
        [python, "probed.py"], cwd=folder, env=environment, capture_output=True, text=True, timeout=200
    )
    assert done.returncode == status, done.stderr
    told = defaultdict(Told)
    with (folder / "events").open("rb") as events:
        while events.peek(1):
            name, kind, fields = pickle.load(events)
            if kind == "unplaced_call":
                told[name].unplaced.append(fields["url"])
            elif kind != "doubted":
                take_event(told[name].calls, kind, fields)
    return told
