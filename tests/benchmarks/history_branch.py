"""The bytes that each job fetches from a history branch of 30 and of 1,000 runs of 100 scenarios.

Each of main's runs has a verdict and recordings, and every tenth verdict is a stop. It exits 1 if a gate job fetches
over 1.5 times as much from the long branch, or a job that only adds fetches any file.
"""

import os
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pyarrow as pa

from regate.analyzer.gate.case import load_case
from regate.analyzer.gate.judging import judge_case, store_report
from regate.analyzer.health.drift import drift_report
from regate.analyzer.reviews.recording import approve
from regate.analyzer.reviews.verdicts import chosen_verdict
from regate.collector.running.playing import run_before
from regate.warehouse.history import History
from regate.warehouse.records import Code, RunInfo, Score, Trial
from regate.warehouse.runs.tables import trials_table
from regate.warehouse.storage.branch import Branch
from regate.warehouse.store import Warehouse
from tests.actions.repository import git
from tests.warehouse.examples import SERIES, at

RANDOM = np.random.default_rng(0)
TARGET = 1.5
RECORDED = 300 * 2000  # bytes of one run's model calls


def simulated_runs():
    """The responses are random digits, so that a run has about the 130 kB of a real one."""
    scores = (Score(evaluator="correct", score=1),)
    table = trials_table(
        Trial(scenario_id=f"s{scenario}", trial=trial, response=RANDOM.bytes(400).hex(), scores=scores)
        for scenario in range(100)
        for trial in range(3)
    )
    place = table.column_names.index("score")
    while True:
        yield table.set_column(place, table.field(place), pa.array(1.0 * (RANDOM.random(len(table)) < 0.9)))


def run_of(role, number):
    code = Code(commit=RANDOM.bytes(20).hex(), branch="main" if role == "baseline" else "change")
    return RunInfo(
        run_id=f"{at(number):%Y%m%d-%H%M%S}-{RANDOM.bytes(4).hex()}", role=role, started_at=at(number), code=code
    )


def add_history(warehouse, numbers, tables):
    """No job reads the recordings of any run but the newest, so only those have their size."""
    for number in numbers:
        ref = warehouse.store_run(run_of("baseline", number), next(tables))
        warehouse.store_recordings(ref, {"s0": [RANDOM.bytes(RECORDED if number == numbers[-1] else 8)]})
    report = judge_case(warehouse, load_case(warehouse, ref))
    for number, ref in enumerate(warehouse.runs(SERIES, "baseline")):
        if number < len(numbers):
            own = {"verdict_id": ref.run_id[:-8] + RANDOM.bytes(4).hex(), "run_id": ref.run_id}
            outcome = "pass" if number % 10 else "fail"
            store_report(warehouse, report.model_copy(update=own | {"outcome": outcome}), ref.started_at)
    History(warehouse).pack(SERIES)


def gate(warehouse, table, number):
    case = load_case(warehouse, warehouse.store_run(run_of("candidate", number), table))
    warehouse.read_recordings(run.ref for run in case.history.runs[0])
    judge_case(warehouse, case)


def nightly_gate(warehouse, table, number):
    warehouse.read_recordings(run_before(warehouse, info := run_of("baseline", number)))
    warehouse.store_run(info, table)


def keep(warehouse, _, number):
    warehouse.storage.create(f"verdicts/{number}", b"new")
    warehouse.storage.push("Add")


def nightly_keep(warehouse, *_):
    drift_report(warehouse, SERIES)


def approval(warehouse, *_):
    newest_stop = next(ref for ref in warehouse.verdicts(SERIES) if ref.outcome == "fail")
    approve(warehouse, chosen_verdict(warehouse, newest_stop.verdict_id), "maintainer", "Luck", trade_off=False)


JOBS = gate, nightly_gate, keep, nightly_keep, approval


def fetched(branch, work, *given):
    """Megabytes, and whether any file is among them. What the job made itself is loose, and the rest is in packs."""
    packs = branch.root / ".branch/objects/pack"
    names = set(packs.glob("*.pack"))
    work(Warehouse(branch), *given)
    every = set(packs.glob("*.pack"))
    return sum(path.stat().st_size for path in every) / 1e6, every != names


def measure(folder, sizes=(30, 1000)):
    git(folder, "init", "--quiet", "--bare", "remote")
    for setting in ("uploadpack.allowFilter", "true"), ("core.compression", "1"), ("pack.window", "0"):
        git(folder / "remote", "config", *setting)  # without deltas, since these runs share their responses
    tables, stored, sizes_fetched = simulated_runs(), 0, []

    def job():
        return Branch.clone((folder / "remote").as_uri(), Path(tempfile.mkdtemp(dir=folder)))

    for size in sizes:
        writer = Warehouse(job())
        add_history(writer, range(stored, size), tables)
        git(writer.storage.root / ".branch", "config", "pack.window", "0")
        git(writer.storage.root / ".branch", "config", "core.compression", "1")
        writer.storage.push("Add")
        shutil.rmtree(writer.location)
        stored = size

        sizes_fetched.append({work.__name__: fetched(job(), work, next(tables), size) for work in JOBS})
    print(f"{'MB':<16}", *(f"{size:>6,} runs" for size in sizes), sep="")
    short, long = sizes_fetched
    for name in short:
        print(f"{name:<16}{short[name][0]:11.2f}{long[name][0]:11.2f}  {long[name][0] / short[name][0]:.2f} times")
    return all(long[name][0] <= TARGET * short[name][0] for name in ("gate", "nightly_gate")) and not long["keep"][1]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, chdir(name):
        os.environ["XDG_CACHE_HOME"] = name
        sys.exit(not measure(Path(name)))
