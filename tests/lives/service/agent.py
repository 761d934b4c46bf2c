"""A simulated agent. Its code, its prompts or its model's name can give it a fault, written as `kind@scenario`."""

import json
import os
import random
from pathlib import Path

from regate.collector import InfrastructureError

HABITS = ""
HERE = Path(__file__).parent
JOB = HERE.parents[1]  # outside the repository
REVISION = 0


def answer(prompt):
    scenario = prompt.split()[0]
    weather = json.loads((JOB / "weather.json").read_text())
    luck = random.Random(f"{weather['seed']} {scenario} {_count_call(scenario)}")
    if not os.environ["SIMULATED_MODEL_KEY"]:
        raise ValueError("The key is empty")
    if luck.random() < weather["outage"]:
        raise InfrastructureError("The simulated provider is overloaded")
    prompts = [path.read_text() for path in sorted(HERE.glob("prompts/*.txt"))]
    told = " ".join([HABITS, os.environ["SIMULATED_MODEL"], *prompts]).split()
    if f"crash@{scenario}" in told or scenario in weather["backend_down"]:
        raise RuntimeError("The order could not be read")
    if f"garble@{scenario}" in told:
        return "???"
    wrong = f"wrong@{scenario}" in told or (f"slip@{scenario}" in told and weather["unlucky"])
    return "answer: bad" if wrong or (scenario.startswith("flaky") and luck.random() < 0.3) else "answer: good"


def _count_call(scenario):
    """Counted in a file, so that the noise is the same however trials are spread over threads and processes."""
    with (JOB / f"{scenario}.calls").open("ab", buffering=0) as calls:
        calls.write(b".")
        return calls.tell()
