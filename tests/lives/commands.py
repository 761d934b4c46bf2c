"""Runs each command in a fork of this process, which has imported everything and itself runs none."""

import atexit
import gc
import importlib
import os
import pkgutil
import signal
import sys
import tempfile
import traceback
from contextlib import suppress
from typing import NamedTuple

PROGRAMS = {name: f"regate.{name}.commands" for name in ("analyzer", "collector", "warehouse")} | {"harness": "harness"}
SECONDS_FOR_A_COMMAND = 120
CRASHED = 70


class Done(NamedTuple):
    code: int
    output: str
    errors: str


def warm_up():
    """Imports would take most of a life's time. Call it in a fresh process, since a fork loses other threads."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    for name in ("regate.datasets", "regate.warehouse", "regate.collector", "regate.analyzer"):
        for module in pkgutil.walk_packages(importlib.import_module(name).__path__, f"{name}."):
            if not module.name.endswith("__main__"):
                with suppress(ImportError):  # of an optional library
                    importlib.import_module(module.name)
    gc.freeze()


def run(words, folder, environment):
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        if not (child := os.fork()):
            leave, code = os._exit, CRASHED
            try:
                os.dup2(output.fileno(), 1)
                os.dup2(errors.fileno(), 2)
                code = _become(words, folder, environment)
            finally:
                leave(code)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        output.seek(0)
        errors.seek(0)
        return Done(code, output.read(), errors.read())


def _become(words, folder, environment):
    signal.alarm(SECONDS_FOR_A_COMMAND)
    atexit._clear()
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    sys.argv, sys.dont_write_bytecode = list(words), True
    if words[0] == "harness":
        sys.path.insert(0, str(folder))
    try:
        importlib.import_module(PROGRAMS[words[0]]).main()
    except SystemExit as ending:
        return ending.code or 0
    except Exception:
        traceback.print_exc()
        return CRASHED
    finally:
        atexit._run_exitfuncs()
        sys.stdout.flush()
        sys.stderr.flush()
    return 0
