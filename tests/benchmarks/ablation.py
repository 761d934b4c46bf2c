"""What each mechanism of the statistics earns: the error rates with it switched off, on the same simulated teams.

    python -m tests.benchmarks.ablation [--teams 1500] [--seed 0] [MECHANISM ...]

A row gives the change in false stops and in regressions stopped, in points, each with its standard error, and the kind
of team that lost most on each. Mechanisms joined by `+` are switched off together.
"""

import argparse
import multiprocessing
import os
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from regate.analyzer.stats import tuning

NEVER = 1e9
# Each mechanism, with the values of its constants that switch it off.
MECHANISMS = {
    "outlying runs": {"OUTLIER": NEVER},
    "steps of the suite": {"STEP_UP": NEVER, "STEP_DOWN": NEVER},
    "scenarios that moved alone": {"OWN_STEP": NEVER},
    "reverts": {"WORTH_A_SEARCH": NEVER},
    "thin records": {"THIN_RECORDS": 0.0},
    "ceilings": {"CEILINGS": {1.0: 1.0}},
    "steady share": {"STEADY_SHARES": {0.0: 1.0}},
    "correlated trials": {"CORRELATIONS": {0.0: 1.0, 1e-6: 1e-9}},
    "run effects": {"RUN_EFFECTS": {0.0: 1.0, 1e-3: 1e-9}},
    "heavy tails of runs": {"TAIL": 200},
    "unclear steps": {"STEP_CHANCE": 1 / NEVER},
    "slides": {"SLIDE_CHANCE": 1 / NEVER},
    "losses": {"LOSS_QUANTILE": 1 / NEVER},
    "lucky marks": {"LUCKY_MARKS": 0.0},
    "trials beyond main's": {"BEYOND_MAIN": NEVER},
    "winsorising": {"WINSOR": 100.0},
    "precision weights": {"MOST_WEIGHT": 1.0},
    "visible drop": {"VISIBLE_DROP": -1.0},
    "second look": {"SECOND_LOOK": 0.0},
}


def stops(constants, count, seed):
    """In a fresh process, since modules bind the constants when they are imported."""
    vars(tuning).update(constants)
    from tests.benchmarks import simulation
    from tests.benchmarks import simulation_teams as teams

    rows = []
    for number in range(count):
        rng = np.random.default_rng([seed, number])
        shape = simulation.random_shape(rng, teams.REGRESSIONS if number % 3 == 0 else [teams.unchanged])
        team = teams.new_team(rng, **shape | {"scenarios": min(shape["scenarios"], 80), "runs": min(shape["runs"], 25)})
        trials = (3, None, 20, None)[number % 4]
        verdict = simulation.fixed_verdict(team, trials) if trials else simulation.adaptive_verdict(team)[0]
        traits = shape["history"].__name__, shape["scoring"].__name__, f"{trials or 'adaptive'} trials"
        rows.append((number % 3 == 0, verdict.outcome != "pass", *traits))
    return rows


def row(name, usual, without):
    moved = np.array([int(after[1]) - before[1] for before, after in zip(usual, without, strict=True)]) * 100.0
    cells = []
    for regression, worst_of in ((False, max), (True, min)):
        kinds = defaultdict(list)
        for change, (worse, _, *traits) in zip(moved, usual, strict=True):
            for trait in ("all", *traits) if worse == regression else ():
                kinds[trait].append(change)
        worst = worst_of(kinds, key=lambda kind, kinds=kinds: np.mean(kinds[kind]))
        cells.append(f"{with_error(kinds['all'])}, {worst} {with_error(kinds[worst])}")
    return f"{name:<27} {cells[0]:<50}{cells[1]}"


def with_error(changes):
    return f"{np.mean(changes):+.1f} ({np.std(changes) / len(changes) ** 0.5:.1f})"


def switched_off(names):
    return {constant: value for name in names.split("+") for constant, value in MECHANISMS[name].items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("mechanisms", nargs="*", default=list(MECHANISMS))
    parser.add_argument("--teams", type=int, default=1500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    given = parser.parse_args()
    with ProcessPoolExecutor(given.processes, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        settings = [{}, *map(switched_off, given.mechanisms)]
        usual, *jobs = (pool.submit(stops, constants, given.teams, given.seed) for constants in settings)
        print(f"{'Without':<28}{'false stops':<50}regressions stopped")
        for name, job in zip(given.mechanisms, jobs, strict=True):
            print(row(name, usual.result(), job.result()), flush=True)
