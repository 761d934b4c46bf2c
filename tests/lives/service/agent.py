"""A simulated agent. Its code, its prompts or its model's name can give it a fault, written as `kind@scenario`."""

import json
import os
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import model

from regate.collector import InfrastructureError

HABITS = ""  # the model never sees these, so they touch only the scenarios that they name
HERE = Path(__file__).parent
JOB = HERE.parents[1]  # outside the repository
REVISION = 0


def answer(prompt):
    scenario, weather = prompt.split()[0], model.weather_in(JOB)
    if not os.environ["SIMULATED_MODEL_KEY"]:
        raise ValueError("The key is empty")
    prompts = [path.read_text() for path in sorted(HERE.glob("prompts/*.txt"))]
    told = " ".join([os.environ["SIMULATED_MODEL"], *prompts])
    try:
        reply = _ask(prompt, told) if "SIMULATED_MODEL_URL" in os.environ else model.answer(prompt, told, JOB)
    except model.RefusedError as refusal:
        raise InfrastructureError(f"The simulated provider answered {refusal}") from None
    if f"crash@{scenario}" in f"{HABITS} {told}".split() or scenario in weather["backend_down"]:
        raise RuntimeError("The order could not be read")
    return model.faulty(scenario, HABITS, weather) or reply


def _ask(prompt, told):
    messages = [{"role": "system", "content": told}, {"role": "user", "content": prompt}]
    connection = HTTPConnection(urlsplit(os.environ["SIMULATED_MODEL_URL"]).netloc)
    try:
        connection.request("POST", "/v1/chat/completions", json.dumps({"model": "simulated", "messages": messages}))
        response = connection.getresponse()
        body = json.load(response)
    finally:
        connection.close()
    if response.status != 200:
        raise model.RefusedError(response.status)
    return body["choices"][0]["message"]["content"]
