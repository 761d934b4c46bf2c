"""Writers in processes of their own. They are forked from this one, so that each costs no start-up.

Run as `python -m tests.warehouse.writers JOB LOCATION`. It prints what the job gives, as JSON.
"""

import itertools
import json
import multiprocessing
import os
import random
import resource
import sys
import time

from regate.datasets.support.errors import RegateError
from regate.warehouse.storage.errors import ConflictError
from regate.warehouse.store import Warehouse
from tests.warehouse.examples import run

ROWS = 100
FORK = multiprocessing.get_context("fork")


def hundred_rows(run_id, hour=0, score=1):
    return run(run_id, hour, scores={"a": [score] * ROWS})


def at_once(warehouse, runs):
    """How each writer ended: 0 stored, 3 refused."""
    start = FORK.Barrier(len(runs))

    def write(stored):
        start.wait()
        try:
            warehouse.store_runs(stored)
        except ConflictError:
            sys.exit(3)

    writers = [FORK.Process(target=write, args=[stored]) for stored in runs]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    return [writer.exitcode for writer in writers]


def distinct(warehouse):
    return at_once(warehouse, [[hundred_rows(f"r{number}")] for number in range(16)])


def rivals(warehouse):
    return at_once(warehouse, [[hundred_rows("r", number, number / 10)] for number in range(8)])


def twins(warehouse):
    return at_once(warehouse, [[hundred_rows(name, number) for name in "abc"] for number in range(8)])


def killed(warehouse):
    """Each writer stores lone runs or pairs until it is killed. Gives the ids that were reported stored."""
    moments, acknowledged = random.Random(0), []
    _, scores, _ = hundred_rows("any")

    def write(writer, report):
        os.write(report, b"\n")
        for turn in itertools.count():
            names = [f"{writer}-{turn}-{part}" for part in (["lone"], ["left", "right"])[writer % 2]]
            warehouse.store_runs([(run(name)[0], scores, None) for name in names])
            os.write(report, " ".join([*names, ""]).encode())

    for writer in range(100):
        reports, report = os.pipe()
        process = FORK.Process(target=write, args=[writer, report])
        process.start()
        os.close(report)
        with os.fdopen(reports) as lines:
            lines.readline()
            time.sleep(moments.uniform(0, 0.15 if warehouse.storage.has_roles else 0.03))
            process.kill()
            process.join()
            acknowledged += lines.read().split()
    return acknowledged


def out_of_space(warehouse):
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
    try:
        warehouse.store_run(*hundred_rows("r"))
    except RegateError as error:
        return str(error)


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](Warehouse(sys.argv[2]))))
