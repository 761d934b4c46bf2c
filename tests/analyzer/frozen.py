"""Verdicts on seeded, simulated teams. After a change of the method that is meant: python -m tests.analyzer.frozen"""

import json
from pathlib import Path

import numpy as np

from regate.analyzer import Policy, compare
from tests.benchmarks import simulation_teams as teams
from tests.benchmarks.simulation import random_shape

FILE = Path(__file__).with_name("frozen.jsonl")
TEAMS = 320
POLICIES = [Policy(), Policy(), Policy(churn=0.08), Policy(false_stops=0.02, floors={"check-00000": 0.6})]


def verdict_of(number):
    rng = np.random.default_rng([7, number])
    shape = random_shape(rng, teams.REGRESSIONS if number % 3 else [teams.unchanged])
    team = teams.new_team(rng, **shape | {"scenarios": min(shape["scenarios"], 80), "runs": min(shape["runs"], 25)})
    runs, size = team.history.shape[:2]
    candidate = team.draw(np.arange(size).repeat(3)).reshape(1, size, 3, -1)
    verdict = compare(teams.runs_table(team.history), teams.runs_table(candidate, runs), POLICIES[number % 4])
    return {
        "outcome": verdict.outcome,
        "first": verdict.regressed[:1],
        "p_value": round(verdict.p_value, 3),
        "further_trials": sum(verdict.next_trials.values()),
    }


if __name__ == "__main__":
    FILE.write_text("".join(f"{json.dumps(verdict_of(number))}\n" for number in range(TEAMS)), "utf-8")
