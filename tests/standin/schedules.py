"""Runs under seeded schedules of faults, each checked against the same agent's run without any."""

import asyncio
from collections import Counter
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

import pyarrow as pa

from regate.analyzer import compare
from regate.collector.agentcore.agent import AgentCoreAgent
from regate.collector.config import Config
from regate.collector.failures import InfrastructureError
from regate.collector.redaction.redactor import Redactor
from regate.collector.running.runner import Runner
from regate.collector.scoring.scorer import Scorer
from regate.datasets.suite import Suite
from regate.datasets.support.errors import RegateError
from regate.warehouse.records import RunInfo
from regate.warehouse.runs.tables import trials_table
from tests.standin.faults import Faults
from tests.standin.identity import CLIENT_SECRET
from tests.standin.project import QUICK, suite_of
from tests.standin.shop import Shop

HEALTHY = Shop()
SHOPS = (HEALTHY, Shop(without=frozenset({"shipping_fee"})), HEALTHY, Shop(crashes_on="Norway"))
SUITE = Suite.model_validate(
    suite_of("shipping", "two-turns", evaluators=["Builtin.Correctness", "Builtin.ToolSelectionAccuracy"])
)
TRIALS = 2
SETTINGS = QUICK | {"poll_interval": 0.1, "trace_timeout": 3, "attempts": 4}
HANG_SECONDS = 90
STOPS = {InfrastructureError: "control_throttled", RegateError: "token_revoked"}  # how a fault may end a run


@dataclass
class Tally:
    wrong: list[str] = field(default_factory=list)
    scores: Counter = field(default_factory=Counter)
    outcomes: Counter = field(default_factory=Counter)
    struck: Counter = field(default_factory=Counter)


async def collect(aws, name, shop, faults, seed=0):
    """The seed also picks the authentication, the telemetry mode and the kind of reply."""
    oauth, unified, streaming = (bool(seed >> bit & 1) for bit in (2, 3, 4))
    runtime = aws.add_runtime(
        name, shop=replace(shop, streaming=streaming), faults=faults, oauth=oauth, unified=unified
    )
    aws.identity.clients[name] = (CLIENT_SECRET, faults)
    aws.identity.secrets["client"] = CLIENT_SECRET
    client = {"token_url": aws.token_url, "client_id": name, "client_secret_id": "client"}
    config = Config(agentcore=SETTINGS | {"oauth": client} | ({} if faults.rates else {"trace_timeout": HANG_SECONDS}))
    redactor, trials = Redactor(), []
    agent = AgentCoreAgent(f"agentcore:{runtime.arn}", config, redactor)
    try:
        await agent.prepare()
        async with Scorer(SUITE, config, agent) as scorer:
            plan = [(scenario, number) for scenario in SUITE.scenarios for number in range(TRIALS)]
            await Runner(agent, scorer, redactor, 8, HANG_SECONDS).run(plan, trials.append)
        await agent.verify()
    finally:
        await agent.close()
    return runtime, list({(t.scenario_id, t.trial): t for t in trials}.values())  # a later record replaces an earlier


def _table(trials, day):
    started = datetime(2027, 1, 1, tzinfo=UTC) + timedelta(days=day)
    return trials_table(trials, RunInfo(run_id=str(day), role="baseline", started_at=started))


def _results(trials):
    return {(t.scenario_id, t.trial, s.evaluator): (s.status, s.score, s.veto) for t in trials for s in t.scores}


async def play(aws, seeds, at_once=8):
    truth = {shop: (await collect(aws, f"true{n}", shop, Faults()))[1] for n, shop in enumerate(dict.fromkeys(SHOPS))}
    history = pa.concat_tables(_table(truth[HEALTHY], day) for day in range(15))
    tally, slots = Tally(), asyncio.Semaphore(at_once)

    async def one(seed):
        shop, faults = SHOPS[seed % len(SHOPS)], Faults.schedule(seed)
        try:
            async with slots, asyncio.timeout(HANG_SECONDS):
                runtime, trials = await collect(aws, f"seed{seed}", shop, faults, seed)
        except TimeoutError:
            problems = ["it hung"]
        except tuple(STOPS) as error:
            tally.outcomes["an outage run" if isinstance(error, InfrastructureError) else "stopped with an error"] += 1
            problems = [] if faults.struck[STOPS.get(type(error))] else [f"it stopped: {error}"]
        else:
            outcome = str(compare(history, _table(trials, 99)).outcome)
            tally.outcomes[f"{'healthy' if shop == HEALTHY else 'broken'} agent: {outcome}"] += 1
            tally.scores.update(score.status for trial in trials for score in trial.scores)
            problems = list(_problems(runtime, _results(trials), _results(truth[shop])))
            if outcome != "unscored" and (outcome == "pass") != (shop == HEALTHY):
                problems.append(f"the verdict was {outcome}")
        tally.struck += faults.struck
        tally.wrong += [f"seed {seed} {faults.rates}: {problem}" for problem in problems]

    await asyncio.gather(*map(one, seeds))
    return tally


def _problems(runtime, found, true):
    for key, result in true.items():
        if found.get(key) not in (result, ("unscored", None, False)):
            yield f"{key} is {found.get(key)}, not {result}"
    for turns in runtime.turns.values():
        if len({turn["prompt"] for turn in turns}) < len(turns):
            yield "a turn was sent twice to one session"
