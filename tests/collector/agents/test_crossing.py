"""What crosses between the worker and its parent, and what the worker may need."""

import ast
import datetime
import enum
import pickle
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import pytest
from pydantic import BaseModel

from regate import collector
from regate.collector.adapters.replies import reply_of
from regate.collector.worker.plain import ATTRIBUTES, copied
from regate.collector.worker.protocol import encoded, take_messages

COLLECTOR = Path(collector.__file__).parent


class Role(str, enum.Enum):  # noqa: UP042
    AI = "assistant"


class Order(BaseModel):
    number: int
    due: datetime.date


class Pair(NamedTuple):
    answer: str
    tool_calls: list[Any]


@dataclass
class Result:
    new_items: list[Any]

    @property
    def final_output(self):
        return Order(number=1, due="2030-01-31")


class Run:
    output = "done"

    def new_messages(self):
        return [SimpleNamespace(parts=[SimpleNamespace(part_kind="tool-call", tool_name="refund", args={"id": 1})])]


@pytest.mark.parametrize(
    "reply",
    [
        Order(number=1, due="2030-01-31"),
        Pair("done", ["refund"]),
        ("done", [{"name": "ship", "arguments": {"order": Order(number=1, due="2030-01-31")}}]),
        Result([SimpleNamespace(raw_item=SimpleNamespace(type="function_call", name="refund", arguments="{}"))]),
        Run(),
        {"messages": [SimpleNamespace(role=Role.AI, content="done", usage_metadata={"input_tokens": 3})]},
    ],
)
def test_a_reply_reads_the_same_after_crossing(reply):
    [(crossed,)] = take_messages(bytearray(encoded(copied(reply))))
    assert reply_of(crossed, prompts=["hi"]) == reply_of(reply, prompts=["hi"])


def test_every_attribute_that_replies_are_read_by_crosses():
    of_messages = ("bodies", "parts", "pieces", "record", "spoken", "streams")
    readers = ["adapters/replies", *(f"messages/{name}" for name in of_messages)]
    paths = {
        argument.value
        for reader in readers
        for node in ast.walk(ast.parse((COLLECTOR / f"{reader}.py").read_text()))
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("value_at", "first_at")
        for argument in node.args
        if isinstance(argument, ast.Constant)
    }
    assert {key for path in paths for key in path.split(".") if key.isidentifier()} - ATTRIBUTES == set()


def test_a_message_cannot_make_its_reader_run_code():
    body = pickle.dumps((Path("anything"),))
    with pytest.raises(pickle.UnpicklingError, match="no plain data"):
        list(take_messages(bytearray(len(body).to_bytes(8, "big") + body)))


def test_the_worker_needs_only_the_standard_library_and_the_syntax_of_python_3_10():
    script = f"""
import ast, runpy, sys
runpy.run_path({str(COLLECTOR / "worker/bootstrap.py")!r}, run_name="__mp_main__")
from regate.collector.worker import host
for name in host.OPERATIONS:
    host._operation(name)
for name, module in list(sys.modules.items()):
    if name.startswith("regate."):
        ast.parse(open(module.__file__, encoding="utf-8").read(), feature_version=(3, 10))
"""
    subprocess.run([sys.executable, "-I", "-S", "-c", script], check=True)
