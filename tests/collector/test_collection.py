"""A collection as the gate and the adapters use it."""

import asyncio

import pytest

from regate.collector.adapters.interface import Agent
from regate.collector.config import Config
from regate.collector.failures import AgentFailedError, InfrastructureError
from regate.collector.running.collection import Options, open_collection
from regate.datasets.suite import Suite
from regate.datasets.support.errors import RegateError
from regate.warehouse.store import Warehouse
from tests.collector.project import numbered, scores, stored, trials


class Remote(Agent):
    name = "remote"

    async def prepare(self):
        self.version, self.variant, self.fees_usd = "7", "eu-west-1", 0.5

    async def invoke(self, attempt):
        attempt.responses.append("hello")
        attempt.cost_usd = 0.25


def collect(agent, *plans, scenarios=None, **options):
    suite = Suite(name="shop", scenarios=scenarios or numbered(2))
    with open_collection(Warehouse(".regate"), Config(), Options(suite=suite, agent=agent, **options)) as collection:
        for plan in plans or [collection.full_plan()]:
            collection.run(plan)
        collection.store()
    return collection


def test_rounds_add_up_to_one_run():
    collection = collect(Remote(), {"s0": 1, "s1": 1}, {"s1": 2}, {})
    assert [(trial.scenario_id, trial.trial) for trial in trials()] == [("s0", 0), ("s1", 0), ("s1", 1), ("s1", 2)]
    assert [scenario.trials for scenario in stored().outline.scenarios] == [1, 3]
    info = stored().info
    assert (info.rounds, info.agent_version, info.series.variant, info.cost_usd) == (2, "7", "eu-west-1", 1.5)
    assert collection.table()["run_id"].to_pylist() == [info.run_id] * 4


def test_a_trial_that_waits_for_its_trace_holds_no_slot():
    everyone_waits = asyncio.Barrier(6)

    class Traced(Remote):
        async def observe(self, attempt, failure):
            await asyncio.wait_for(everyone_waits.wait(), 20)

    collect(Traced(), concurrency=1)
    assert len(trials()) == 6


def test_a_missing_trace_leaves_only_the_tool_checks_unscored():
    class Late(Remote):
        async def observe(self, attempt, failure):
            attempt.trace_problem = "trace incomplete"

    collect(Late(), scenarios=numbered(1, forbidden_tools=["refund"]), trials=1)
    assert [(score.score, score.reason) for score in scores()] == [(1, None), (None, "trace incomplete")]


def test_the_trace_can_take_the_blame_off_the_agent():
    class Throttled(Remote):
        async def invoke(self, attempt):
            await asyncio.sleep(99)

        async def observe(self, attempt, failure):
            assert isinstance(failure, AgentFailedError)
            raise InfrastructureError("its model was throttled")

    collect(Throttled(), timeout=0.01)
    assert {score.status for score in scores()} == {"unscored"}


def test_a_round_in_which_the_agent_changed_is_no_evidence():
    class Swapped(Remote):
        rounds = 0

        async def verify(self):
            self.rounds += 1
            if self.rounds == 2:
                raise RegateError("now version 8")

    with pytest.raises(RegateError, match="now version 8"):
        collect(Swapped(), {"s0": 1}, {"s1": 1})
    assert [score.status for score in scores()] == ["scored", "unscored"]
    assert not stored().info.complete


@pytest.mark.parametrize("step", ["prepare", "verify"])
def test_an_outage_before_or_after_the_trials_is_stored_as_an_unscored_run(step):
    async def fail(_):
        raise InfrastructureError("the service is down")

    collect(type("Unreachable", (Remote,), {step: fail})())
    assert {(score.status, score.reason) for score in scores()} == {("unscored", "the service is down")}
    assert stored().info.complete
