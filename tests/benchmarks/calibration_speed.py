"""The processor time of `backtest`, `calibrate` and `power`, and of the judges' figures on a long and a short history.

uv run python -m tests.benchmarks.calibration_speed [--only commands|judges]
"""

import argparse
import resource
import subprocess
import tempfile
import time
from functools import partial

import numpy as np

from regate.analyzer import Policy
from regate.analyzer.calibration.backtest import backtest
from regate.analyzer.calibration.replay import Replay
from regate.analyzer.judges.queue import review_queue
from regate.analyzer.judges.reliability import assess_judges
from regate.warehouse.store import Warehouse
from tests.benchmarks.calibration_judges import JUDGES, store_judged
from tests.benchmarks.calibration_teams import SERIES, Team, store, usual_agent
from tests.benchmarks.processes import FLOOR, program
from tests.benchmarks.simulation_teams import panel, pass_fail

SCENARIOS, MAIN_RUNS = 100, 30
HISTORIES = {  # runs, scenarios, scoring, and the changes between two runs of main
    "500 runs of 100 scenarios, main unchanged": (500, SCENARIOS, pass_fail, 500),
    "500 runs of 100 scenarios, every fourth on main": (500, SCENARIOS, pass_fail, 3),
    "100 runs of 1,000 scenarios and 3 evaluators, every fourth on main": (100, 1000, panel, 3),
}


def seconds(work, times=9):
    """The median processor time, with that of child processes."""

    def now():
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    taken = []
    for _ in range(times):
        start = now()
        work()
        taken.append(now() - start)
    return float(np.median(taken))


def store_history(rng, warehouse, runs, scenarios, scoring, between):
    team = Team(rng, usual_agent(rng, scenarios), churn=0.06, trials=3, main_runs=MAIN_RUNS, scoring=scoring)
    team.store_main(warehouse)
    while team.runs < runs:
        team.work(warehouse, reviews=runs, most_runs=min(between, runs - team.runs))
        if team.runs < runs:
            team.runs += 1
            store(warehouse, team.runs, team.table(0, team.agent, team.evenly(3)), "baseline")


def commands(rng, warehouse):
    run = partial(subprocess.run, check=True, capture_output=True)
    floor = seconds(partial(run, FLOOR), 5)
    print(f"The floor: {floor:.2f} s")
    for number, (name, shape) in enumerate(HISTORIES.items()):
        own = Warehouse(f"{warehouse.location}/{number}")
        store_history(rng, own, *shape)
        print(name)
        for command in ("backtest", "calibrate", "power"):
            taken = seconds(partial(run, program("analyzer", command, "--warehouse", own.location)), 3)
            print(f"  {command}: {taken:.1f} s, {taken / floor:.1f} times the floor")
        replay = Replay(own, SERIES)
        further = seconds(partial(backtest, replay, Policy(churn=0.06)))
        print(f"  a further backtest in the same process: {further * 1e3:.0f} ms", flush=True)


def judges(rng, warehouse):
    rates, taken = usual_agent(rng, SCENARIOS).rates, []
    for first, runs in ((0, 30), (30, 1970)):
        store_judged(rng, warehouse, JUDGES["slips now and then"], rates, runs, checked=True, times=3, first=first)
        taken.append([seconds(lambda work=work: work(warehouse, SERIES)) for work in (assess_judges, review_queue)])
    for name, short, long in zip(("The judges' figures", "The queue"), *taken, strict=True):
        print(f"{name}: {short * 1e3:.0f} ms on 30 runs, and {long / short:.2f} times that on 2,000.")


def main():
    parts = {part.__name__: part for part in (commands, judges)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    for name in [only] if only else parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](np.random.default_rng(0), Warehouse(folder))


if __name__ == "__main__":
    main()
