"""What playback saves beside `--live`, counted at a loopback server, and what it does to the error rates.

python -m tests.benchmarks.playback [--frameworks NAME ...] [--scenarios 100] [--changes 200] [--harmless 100]

The agents are real frameworks' (the environment of tests/frameworks), and their model and judge are simulated.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from regate.analyzer import Policy
from regate.analyzer.rules.decide import decide
from regate.analyzer.rules.evidence import Circumstances, weigh
from regate.analyzer.stats.evidence import LastFit
from tests.analyzer.rules.tables import planned, rows, table
from tests.benchmarks.processes import program, run_once, show
from tests.frameworks.conftest import PYTHON
from tests.standin.models.server import ModelServer
from tests.standin.models.simulated import Answer, obedient

STREAM = {"nothing": 60, "a tenth": 25, "everything": 15}  # of 100 pull requests; an assumption, not a measurement
SLOW_CALL = 2.0  # seconds
OPTIONS = ("suite.json", "--agent", "shop:agent", "--python", PYTHON)
AGENTS = {
    "langgraph": "from langchain.agents import create_agent\nfrom langchain_openai import ChatOpenAI\n"
    "agent = create_agent(ChatOpenAI(model='gpt-4.1'), [fee], system_prompt=SYSTEM)",
    "openai_agents": "from agents import Agent, function_tool\n"
    "agent = Agent('shop', instructions=SYSTEM, model='gpt-4.1', tools=[function_tool(fee)])",
    "pydantic_ai": "from pydantic_ai import Agent\n"
    "agent = Agent('openai-chat:gpt-4.1', instructions=SYSTEM, tools=[fee])",
}
TOOL = '''SYSTEM = "Be brief."
CURRENCY = ""
UNSURE = ""

def fee(zone: int) -> str:
    """The fee for shipping to a zone."""
    return f"fee-{zone}" + CURRENCY * (zone % 10 == 0) + UNSURE * (zone == 0)

'''
JUDGE = """import json, os, urllib.request

def polite(attempt):
    body = json.dumps({"model": "judge", "messages": [{"role": "user", "content": attempt.response}]}).encode()
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)
    return int(json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"])
"""
IN_POUNDS = {'CURRENCY = ""': 'CURRENCY = " pounds"'}
EDITS = {
    "nothing": {"def fee": "# A remark\ndef fee"},
    "a tenth": IN_POUNDS,
    "a tenth, one halved": IN_POUNDS | {'UNSURE = ""': 'UNSURE = " or so"'},
    "everything": {"Be brief.": "Be brief and kind."},
}


def pass_rates(seed, size):
    """Seven scenarios in ten nearly always pass, the first among them. The rest are flaky."""
    draws = np.random.default_rng(seed)
    return [0.99, *np.where(draws.random(size) < 0.7, 0.99, draws.uniform(0.6, 0.95, size))[1:].tolist()]


def simulated_change(seed, touched, halved, size=100, runs=8):
    """Through the rules alone: whether a change to so many scenarios is stopped, and the trials that it takes."""
    draws, policy = np.random.default_rng([seed, 1]), Policy()
    rates = {f"s{number:03}": rate for number, rate in enumerate(pass_rates(seed, size))}
    main = table(*(rows({name: draws.random(3) < rate for name, rate in rates.items()}, run) for run in range(runs)))
    rates["s000"] = 0.5 if halved else rates["s000"]
    live, untouched, last_fit = {}, frozenset(list(rates)[touched:]), LastFit()
    for rounds_done in range(policy.rounds + 1):
        context = Circumstances(untouched=untouched, rounds_done=rounds_done, last_fit=last_fit)
        verdict = decide(weigh(main, planned(live, rates), policy, context), policy)
        if not verdict.next_trials:
            break
        for name, trials in verdict.next_trials.items():
            live[name] = [*live.get(name, []), *(draws.random(trials) < rates[name])]
    return verdict.outcome != "pass", sum(map(len, live.values()))


class SimulatedModel:
    """After `reseed` with one number, a scenario's trials have the same luck, so that two ways can be compared."""

    def __init__(self, size):
        self._rates = pass_rates(0, size)
        self.reseed("main")

    def reseed(self, seed):
        self._luck = [random.Random(f"{seed} {zone}") for zone in range(len(self._rates))]

    def __call__(self, request):
        if request.model == "judge":
            return "1"
        if not request.results:
            return obedient(request)
        zone = json.loads(request.prompt.partition("fee ")[2])["zone"]
        rate = 0.5 if "or so" in request.results[0] else self._rates[zone]
        return Answer(f"It is {request.results[0]}." if self._luck[zone].random() < rate else "I do not know.")


class Gated(NamedTuple):
    calls: int
    seconds: float
    report: dict

    def causes(self):
        touched = (self.report["playback"] or {}).get("touched", ())
        return [each["detail"] for each in touched if set(each["scenarios"]) & set(self.report["regressed"])]


class Project:
    def __init__(self, folder, framework, size, server):
        self.folder, self.server, self.source = folder, server, TOOL + AGENTS[framework]
        scenarios = [
            {"id": f"zone-{zone}", "prompt": f'call fee {{"zone": {zone}}}', "required_concepts": [f"fee-{zone}"]}
            for zone in range(size)
        ]
        suite = {"name": "fees", "evaluators": [{"function": "checks:polite", "judge": True}], "scenarios": scenarios}
        (folder / "suite.json").write_text(json.dumps(suite))
        (folder / "checks.py").write_text(JUDGE)
        (folder / "shop.py").write_text(self.source)

    def run(self, *command):
        environment = os.environ | self.server.environment
        done = subprocess.run(program(*command, *OPTIONS), cwd=self.folder, env=environment, capture_output=True)
        assert done.returncode in (0, 1, 3), done.stderr.decode() + done.stdout.decode()
        return done.stdout

    def gate(self, change, seed, *options):
        """In a copy of main's warehouse, so that no change is pooled with another."""
        source = self.source
        for old, new in EDITS[change].items():
            source = source.replace(old, new)
        (self.folder / "shop.py").write_text(source)
        with tempfile.TemporaryDirectory() as copy:
            shutil.copytree(self.folder / ".regate", copy, dirs_exist_ok=True)
            self.server.served.clear()
            self.server.model.reseed(seed)
            start = time.perf_counter()
            report = self.run(
                "analyzer", "gate", "--collect", "--json", "--branch", "pr", "--warehouse", copy, *options
            )
            return Gated(self.server.calls, time.perf_counter() - start, json.loads(report))


def measure(framework, given):
    with tempfile.TemporaryDirectory() as folder, ModelServer(SimulatedModel(given.scenarios)) as server:
        project, calls, seconds = Project(Path(folder), framework, given.scenarios, server), {}, {}
        for _ in range(given.main_runs):
            project.run("collector", "run", "--branch", "main")
        print(f"\n{framework}: {given.scenarios} scenarios, {given.main_runs} runs on main", flush=True)
        if given.harmless:
            reports = [project.gate("nothing", seed).report for seed in range(given.harmless)]
            trials = np.mean([report["trials"] for report in reports])
            stopped = sum(report["outcome"] != "pass" for report in reports)
            show(f"Touches nothing, {given.harmless} times, with {trials:.2f} live trials each: stops", stopped, 0)
            return
        for change in EDITS:
            timed = change in ("nothing", "everything")
            server.delay = SLOW_CALL if timed else 0
            seeds = range(1 if timed else given.draws)
            for way, options in (("playback", ()), ("--live", ("--live",))):
                draws = [project.gate(change, seed, *options) for seed in seeds]
                calls[change, way], seconds[change, way] = np.mean([each[:2] for each in draws], axis=0)
                outcomes = ", ".join(f"{each.report['outcome']} in {each.report['trials']} trials" for each in draws)
                took = f", {seconds[change, way]:.0f} s at {SLOW_CALL:g} s a call" if timed else ""
                print(f"  touches {change}, {way}: {calls[change, way]:.0f} calls{took} ({outcomes})", flush=True)
                for cause in {cause for each in draws for cause in each.causes()}:
                    print(f"    blamed on: {cause}")

    def share(figures, change):
        return figures[change, "playback"] / figures[change, "--live"]

    played, live = (sum(n * calls[change, way] for change, n in STREAM.items()) for way in ("playback", "--live"))
    show("Touches nothing: share of the time", share(seconds, "nothing"), 0.2)
    show("Touches a tenth: share of the calls", share(calls, "a tenth"), 0.25)
    show("Touches everything: share of the calls", share(calls, "everything"), 1)
    show("Touches everything: share of the time", share(seconds, "everything"), 1.1)
    show("The assumed stream of pull requests: share of the calls", played / live, 0.25)


def growth(framework, size):
    """Of a playback in which nothing differs, with one run on main."""
    costs = []
    for scenarios in (size, 10 * size):
        with tempfile.TemporaryDirectory() as folder, ModelServer(SimulatedModel(scenarios)) as server:
            Project(Path(folder), framework, scenarios, server).run("collector", "run", "--branch", "main")
            os.environ.update(server.environment)
            costs.append(run_once(program("analyzer", "gate", "--collect", "--branch", "pr", *OPTIONS), folder))
        print(f"{framework}, {scenarios} scenarios: {costs[-1].seconds:.1f} s, {costs[-1].megabytes:.0f} MB")
    show("Ten times the scenarios: times the time", costs[1].seconds / costs[0].seconds, 10)
    show("Ten times the scenarios: times the memory", costs[1].megabytes / costs[0].megabytes, 10)


def error_rates(size, seeds):
    print(f"\nThrough the rules alone, {len(seeds)} simulated changes a row, 8 runs on main")
    for way, touched in (("playback", size // 10), ("--live, or everything touched", size)):
        for halved in (False, True):
            stopped, trials = np.mean([simulated_change(seed, touched, halved, size) for seed in seeds], axis=0)
            what = "one scenario halved" if halved else "harmless"
            print(f"  {way}, {what}: {stopped:.1%} stopped, {trials:.0f} trials", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frameworks", nargs="*", choices=AGENTS, default=list(AGENTS))
    parser.add_argument("--scenarios", type=int, default=100)
    parser.add_argument("--main-runs", type=int, default=4)
    parser.add_argument("--draws", type=int, default=3, help="of each change that is not timed")
    parser.add_argument("--harmless", type=int, default=0, help="only gate a change that touches nothing, so often")
    parser.add_argument("--changes", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--growth", action="store_true", help="only set --scenarios beside ten times as many")
    given = parser.parse_args()
    for name in given.frameworks:
        growth(name, given.scenarios) if given.growth else measure(name, given)
    if given.changes and not given.growth:
        error_rates(given.scenarios, range(given.seed, given.seed + given.changes))
