"""Ways to a model that no tap can read: websockets, gRPC and other processes. Each makes a record incomplete."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
import sys
import weakref
from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

from regate.collector.worker import trials
from regate.collector.worker.taps import placing
from regate.collector.worker.taps.calls import unseen
from regate.collector.worker.taps.patching import around
from regate.collector.worker.taps.recognising import is_model_socket, names_model_api, public_url

_CLIENTS = (
    "openai", "anthropic", "litellm", "google.genai", "google.adk", "vertexai", "strands", "pydantic_ai", "langchain",
    "langchain_openai", "langchain_anthropic", "langchain_aws", "langchain_google_genai", "ollama", "mistralai",
    "cohere", "groq", "claude_agent_sdk",
)  # fmt: skip
_USES_CLIENT = re.compile(
    rf"""(\b(import|from)\s+|require\()['"@]*({"|".join(map(re.escape, _CLIENTS))})\b"""
    r"|from google import genai|from agents import|bedrock-runtime"
)
_PROGRAMS = frozenset({"claude", "codex", "gemini", "ollama", "llm", "aider", "openai", "opencode", "llama-cli"})
_LAUNCHERS = frozenset({"env", "exec", "npx", "uvx", "uv", "run", "-y", "sh", "bash", "-c", "&&", "||", "|", ";"})
_GRPC = re.compile(r"GenerateContent|Predict|GenerateText|GenerateMessage|xai_api\.Chat")
_PROCESS = "another process may call a model"

_lasting: list[tuple[Callable[[], bool], str, str]] = []
"""What a later trial could use too: whether it is still there, its address and the reason."""


def install() -> None:
    trials.on_start.append(_tell)

    @around(subprocess.Popen, "__init__")
    def popen(original: Any, process: Any, args: Any, *rest: Any, **kwargs: Any) -> None:
        args = args if isinstance(args, (str, bytes, os.PathLike)) else list(args)
        original(process, args, *rest, **kwargs)
        if program := _model_program(args, kwargs.get("cwd")):
            _opened(lambda: process.returncode is None, program, _PROCESS)

    @around(os, "system")
    def system(original: Any, command: Any) -> Any:
        if program := _model_program(command, None):
            unseen(program, _PROCESS)
        return original(command)

    if hasattr(os, "fork"):
        around(os, "fork")(_running_own_code)


def _opened(is_open: Callable[[], bool], url: str, reason: str) -> None:
    """Any trial may use it for as long as it is open, whichever opened it."""
    if trials.evaluating.get() is None or placing.owner() is None:
        _lasting.append((is_open, url, reason))
        for trial in trials.running():
            trial.report("unplaced_call", url=url, reason=reason)


def _tell(trial: trials.RunningTrial) -> None:
    for entry in list(_lasting):
        is_open, url, reason = entry
        if is_open():
            trial.report("unplaced_call", url=url, reason=reason)
        else:
            with suppress(ValueError):  # another thread was first
                _lasting.remove(entry)


def untapped(module: str) -> None:
    _opened(lambda: True, module, "regate cannot see into this version of the library")


def _model_program(command: Any, folder: Any) -> str | None:
    """The program's name, if it may call a model. Its arguments may hold a key, so they are never reported."""
    words = [os.fsdecode(word) for word in (command if isinstance(command, list) else [command])]
    line = " ".join(words)
    try:
        words += shlex.split(line)
    except ValueError:
        words += line.split()
    words = [word for word in words if not re.match(r"\w+=", word) and not re.search(r"\s", Path(word).name)]
    if not words:
        return None
    names = [Path(word).name for word in words]
    programs = {name for before, name in zip(["exec", *names], names, strict=False) if before in _LAUNCHERS}
    modules = [word.replace(".", "/") + ".py" for flag, word in pairwise(words) if flag == "-m"]
    texts = [line, *(_script(Path(os.fsdecode(folder or "."), word)) for word in {*words, *modules})]
    if programs & _PROGRAMS or any(_USES_CLIENT.search(text) or names_model_api(text) for text in texts):
        return names[0]
    return None


def _script(path: Path) -> str:
    if path.suffix not in (".py", ".js", ".mjs", ".cjs", ".ts", ".sh"):
        return ""
    try:
        return path.read_text(errors="replace") if path.is_file() else ""
    except OSError:
        return ""


def _running_own_code(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The other process runs the agent's code, with whatever client that has."""
    if any(name in sys.modules for name in (*_CLIENTS, "botocore")):
        unseen("python", _PROCESS)
    return original(*args, **kwargs)


def _tap_processes(kind: str, *methods: str) -> Callable[[Any], None]:
    def tap(module: Any) -> None:
        for method in methods:
            around(getattr(module, kind), method)(_handing_over)

    return tap


def _handing_over(original: Any, pool: Any, /, *args: Any, **kwargs: Any) -> Any:
    pools = sys.modules.get("multiprocessing.pool")
    if isinstance(pool, getattr(pools, "ThreadPool", ())):
        if args:
            args = (placing.carried(args[0]), *args[1:])
        return original(pool, *args, **kwargs)
    return _running_own_code(original, pool, *args, **kwargs)


def socket_opened(url: str, holder: object) -> None:
    if is_model_socket(url):
        held = weakref.ref(holder)
        _opened(lambda: held() is not None, public_url(url), "regate cannot read a model's websocket")


def _tap_websockets(module: Any) -> None:
    @around(module, "parse_uri")
    def parse_uri(original: Any, uri: str) -> Any:
        parsed = original(uri)  # which the connection keeps
        socket_opened(uri, parsed)
        return parsed


def _tap_websocket_client(module: Any) -> None:
    @around(module.WebSocket, "connect")
    def connect(original: Any, socket: Any, url: str, **options: Any) -> Any:
        socket_opened(url, socket)
        return original(socket, url, **options)


def _tap_grpc(module: Any) -> None:
    def calling(original: Any, stub: Any, /, *args: Any, **kwargs: Any) -> Any:
        if _GRPC.search(method := os.fsdecode(stub._method)):
            unseen(f"grpc:{method}", "regate cannot read a model's gRPC API")
        return original(stub, *args, **kwargs)

    for name, kind in vars(module).items():
        if name.endswith("MultiCallable") and isinstance(kind, type):
            for method in vars(kind).keys() & {"__call__", "with_call", "future"}:
                around(kind, method)(calling)


TAPS = {
    "websockets.uri": _tap_websockets,
    "websocket._core": _tap_websocket_client,
    "grpc._channel": _tap_grpc,
    "grpc.aio._channel": _tap_grpc,
    "multiprocessing.process": _tap_processes("BaseProcess", "start"),
    "multiprocessing.pool": _tap_processes("Pool", "apply_async", "_map_async", "imap", "imap_unordered"),
    "multiprocessing.queues": _tap_processes("Queue", "put"),
    "concurrent.futures.process": _tap_processes("ProcessPoolExecutor", "submit"),
}
