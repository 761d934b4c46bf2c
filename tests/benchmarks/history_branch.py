"""The bytes that a job fetches from a history branch of 30 and of 1,000 runs of 100 scenarios."""

import os
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np

from regate.analyzer.gate.case import load_case
from regate.analyzer.health.drift import drift_report
from regate.warehouse.history import History
from regate.warehouse.records import Code, RunInfo, Score, Trial
from regate.warehouse.runs.tables import trials_table
from regate.warehouse.storage.branch import Branch
from regate.warehouse.store import Warehouse
from tests.actions.repository import git
from tests.warehouse.examples import SERIES, at

RANDOM = np.random.default_rng(0)


def simulated_runs(count=8):
    """The responses are random digits, so that a run has about the 130 kB of a real one."""
    return [
        trials_table(
            Trial(
                scenario_id=f"s{scenario}",
                trial=trial,
                response=RANDOM.bytes(400).hex(),
                scores=(Score(evaluator="correct", score=float(RANDOM.random() < 0.9)),),
            )
            for scenario in range(100)
            for trial in range(3)
        )
        for _ in range(count)
    ]


def fetched(branch):
    """Objects that the job made itself are loose, and fetched ones are in packs."""
    return sum(path.stat().st_size for path in branch.root.glob(".branch/objects/pack/*.pack")) / 1e6


def measure(folder, sizes=(30, 1000)):
    git(folder, "init", "--quiet", "--bare", "remote")
    for setting in ("uploadpack.allowFilter", "true"), ("core.compression", "1"), ("pack.window", "0"):
        git(folder / "remote", "config", *setting)  # without deltas, since these runs share their responses
    tables, stored = simulated_runs(), 0

    def job():
        return Branch.clone((folder / "remote").as_uri(), Path(tempfile.mkdtemp(dir=folder)))

    for size in sizes:
        writer = Warehouse(job())
        for n in range(stored, size):
            info = RunInfo(run_id=f"r{n}", role="baseline", started_at=at(n), code=Code(commit=os.urandom(20).hex()))
            writer.store_run(info, tables[RANDOM.integers(len(tables))])
        History(writer).pack(SERIES)
        git(writer.storage.root / ".branch", "config", "pack.window", "0")
        git(writer.storage.root / ".branch", "config", "core.compression", "0")
        writer.storage.push("Add")
        shutil.rmtree(writer.location)
        stored = size

        gate, keep, night = job(), job(), job()
        warehouse = Warehouse(gate)
        candidate = RunInfo(run_id="change", role="candidate", started_at=at(size))
        load_case(warehouse, warehouse.store_run(candidate, tables[0]), ()).verdict()
        keep.create(f"verdicts/{size}", b"new")
        keep.push("Add")
        drift_report(Warehouse(night), SERIES)
        print(f"{size:5} runs: gate {fetched(gate):.2f} MB, keep {fetched(keep):.2f} MB, drift {fetched(night):.2f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, chdir(name):
        os.environ["XDG_CACHE_HOME"] = name
        measure(Path(name))
