"""A simulated model. What it is told can give it a fault, written as `kind@scenario`."""

import json
import random


class RefusedError(Exception):
    """Holds the provider's status."""


def answer(prompt, told, folder):
    scenario, weather = prompt.split()[0], weather_in(folder)
    luck = random.Random(f"{weather['seed']} {scenario} {_count_call(folder, scenario)}")
    if not weather["key_is_valid"]:
        raise RefusedError(401)
    if luck.random() < weather["outage"]:
        raise RefusedError(503)
    unlucky = scenario.startswith("flaky") and luck.random() < 0.3
    return faulty(scenario, told, weather) or ("answer: bad" if unlucky else "answer: good")


def faulty(scenario, told, weather):
    words = told.split()
    if f"garble@{scenario}" in words:
        return "???"
    wrong = f"wrong@{scenario}" in words or (f"slip@{scenario}" in words and weather["unlucky"])
    return "answer: bad" if wrong else None


def weather_in(folder):
    return json.loads((folder / "weather.json").read_text())


def _count_call(folder, name):
    """Counted in a file, so that the noise is the same however trials are spread over threads and processes."""
    with (folder / f"{name}.calls").open("ab", buffering=0) as calls:
        calls.write(b".")
        return calls.tell()
