"""A team's own harness, which writes its results to the file that it is given."""

import csv
import json
import sys
from pathlib import Path
from types import SimpleNamespace

import agent
import checks


def trial(prompt):
    try:
        response = agent.answer(prompt)
    except agent.InfrastructureError as error:
        return "", "unscored", error
    except Exception as error:
        return "", "agent_failed", repr(error)
    try:
        return int(checks.correct(SimpleNamespace(response=response))), "scored", ""
    except IndexError as error:
        return "", "error", repr(error)


def main():
    with Path(sys.argv[1]).open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["scenario_id", "evaluator", "score", "status", "error"])
        for scenario in json.loads(Path("suite.json").read_text())["scenarios"]:
            rows.writerows([scenario["id"], "correct", *trial(scenario["prompt"])] for _ in range(int(sys.argv[2])))
