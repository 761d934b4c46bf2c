"""Checks of all that a run needs, each of which reports its problem and lets the others go on."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

from regate.collector.adapters.interface import Agent, LiveTrial
from regate.collector.adapters.payloads import payload_for
from regate.collector.agentcore.agent import AgentCoreAgent
from regate.collector.agentcore.invocation import new_session_id
from regate.collector.agentcore.logs import SPANS_GROUP
from regate.collector.agents.function import FunctionAgent
from regate.collector.agents.opening import open_agent
from regate.collector.config import Config, HookSettings, is_agentcore
from regate.collector.failures import InfrastructureError
from regate.collector.judging.simulator import Simulator
from regate.collector.redaction.redactor import Redactor
from regate.collector.running.console import prints_diverted
from regate.collector.running.options import Options
from regate.collector.scoring.scorer import Scorer
from regate.datasets.suite import Suite
from regate.datasets.support.errors import RegateError
from regate.datasets.support.wording import counted
from regate.warehouse.store import Warehouse

State = Literal["ok", "warning", "problem"]


class Diagnosis(NamedTuple):
    state: State
    subject: str
    text: str


class Doctor:
    def __init__(self, config: Config, options: Options) -> None:
        self.config, self.options = options.over(config), options
        self.redactor = Redactor(config.secret_variables())
        self.findings: list[Diagnosis] = []
        self.suite: Suite | None = None
        self._folders = [self.config.suite.parent] if self.config.suite else []

    def report(self, subject: str, text: str, state: State = "ok") -> None:
        self.findings.append(Diagnosis(state, subject, self.redactor.text(text)))

    @contextmanager
    def checking(self, subject: str) -> Iterator[None]:
        try:
            yield
        except (RegateError, InfrastructureError) as error:
            self.report(subject, str(error), "problem")

    async def run(self, location: str) -> list[Diagnosis]:
        with self.checking("suite"):
            self.suite = self.options.load_suite(self.config)
            self.report("suite", f"{self.suite.name}, {counted(len(self.suite.scenarios), 'scenario')}")
        with self.checking("warehouse"):
            warehouse = Warehouse(location)
            latest = warehouse.latest_run()
            self.report("warehouse", f"{warehouse.location}, " + (f"last run {latest.run_id}" if latest else "empty"))
        with prints_diverted(self.redactor):
            await self._check_evaluators(await self._check_agent())
        await self._check_simulated_users()
        return self.findings

    async def _check_agent(self) -> Agent | None:
        given, agent = self.options.agent or self.config.agent, None
        with self.checking("agent"):
            agent = open_agent(given, self.config, self.redactor, [Path.cwd(), self.config.folder, *self._folders])
            self.redactor.read_environment()
            try:
                if isinstance(given, str) and is_agentcore(given):
                    await diagnose(self, agent)
                elif isinstance(agent, FunctionAgent):
                    await agent.prepare()
                    self.report("agent", f"{agent.name}, imported by {agent.worker.python}, not called")
                else:
                    self.report("agent", f"{agent.name}, not called")
            finally:
                await agent.close()
        return agent

    async def _check_evaluators(self, agent: Agent | None) -> None:
        if self.suite is None:
            return
        if hooks := self.config.hooks.by_scope:
            with self.checking("hooks"):
                bare = self.suite.model_copy(update={"evaluators": ()})
                async with Scorer(bare, self.config, agent, self._folders, redactor=self.redactor):
                    self.report("hooks", f"{' and '.join(hooks.values())}, not called")
        without_hooks = self.config.model_copy(update={"hooks": HookSettings()})
        for declared in self.suite.evaluators:
            with self.checking(declared.name):
                alone = self.suite.model_copy(update={"evaluators": (declared,)})
                async with Scorer(alone, without_hooks, agent, self._folders, redactor=self.redactor):
                    scored = sum(map(declared.applies_to, self.suite.scenarios))
                    untried = ", its model and key not tried" if declared.asks_a_model else ""
                    text = f"scores {counted(scored, 'scenario')}{untried}"
                    self.report(declared.name, text, "ok" if scored else "warning")

    async def _check_simulated_users(self) -> None:
        if not (simulated := [each for each in (self.suite.scenarios if self.suite else ()) if each.simulated_user]):
            return
        simulator = Simulator(simulated, self.config, self.redactor)
        with self.checking("simulated user"):
            await simulator.prepare()
            self.report("simulated user", f"in {counted(len(simulated), 'scenario')}, its model and key not tried")
        await simulator.close()


async def diagnose(doctor: Doctor, agent: Agent) -> None:
    assert isinstance(agent, AgentCoreAgent)
    caller = None
    with doctor.checking("credentials"):
        caller = await agent.services.call("sts", "GetCallerIdentity", "the caller")
        doctor.report("credentials", f"{caller['Arn']} in {agent.services.region}")
    if caller is None:
        return
    with doctor.checking("runtime"):
        await agent.locate()
        for each in (agent.deployment, *agent.servers):
            doctor.report(
                "runtime" if each is agent.deployment else "MCP runtime",
                f"{each.runtime.name} is READY at {each.runtime.endpoint}: version {each.version}, {each.image}",
            )
        await _check_callers(doctor, agent)
        if agent.settings.traces:
            await _check_log_groups(doctor, agent)
    if doctor.suite and agent.settings.payload is not None:
        with doctor.checking("payload"):
            scenario = doctor.suite.scenarios[0].as_played(["Hello"])
            payload_for(LiveTrial(scenario, 0, new_session_id()), agent.settings.payload)


async def _check_callers(doctor: Doctor, agent: AgentCoreAgent) -> None:
    roles = dict.fromkeys(scenario.context.role for scenario in doctor.suite.scenarios) if doctor.suite else [None]
    checked = set()
    for role in roles:
        with doctor.checking("token"):
            if (account := agent.account(role)) and account not in checked:
                checked.add(account)
                await agent.services.retrying(account.token)
                doctor.report("token", f"got one for {account.table}")
    if any(roles) and agent.deployment.takes_tokens and not agent.settings.roles:
        text = "Scenarios have roles, but a machine's token skips role checks. Add [agentcore.roles.NAME]."
        doctor.report("token", text, "warning")


async def _check_log_groups(doctor: Doctor, agent: AgentCoreAgent) -> None:
    with doctor.checking("log group"):
        await agent.logs.fetch([new_session_id()], [], time.time())
        if problem := agent.logs.problem():
            return doctor.report("log group", problem, "problem")
        for group in agent.logs.groups:
            if group not in agent.logs.absent:
                doctor.report("log group", f"{group} can be queried")
            elif group == SPANS_GROUP:
                text = f"{group} does not exist. Unless the runtime's telemetry is unified, turn on Transaction Search."
                doctor.report("log group", text, "warning")
            else:
                doctor.report("log group", f"{group} does not exist yet. The first request should make it.", "warning")
    return None
