"""An agent on AgentCore Runtime, as the collector sees it."""

import asyncio
import json
import time
from contextlib import nullcontext

import httpx

from regate.collector.adapters.interface import Agent, LiveTrial
from regate.collector.adapters.payloads import payload_for
from regate.collector.adapters.replies import read_reply
from regate.collector.agentcore.blame import (
    AgentTimeoutError,
    blame,
    explanation,
    hidden_outage,
    refuse_missing_credentials,
)
from regate.collector.agentcore.headers import Headers
from regate.collector.agentcore.invocation import Invoker, StartError, new_session_id, warm_agent, warm_server
from regate.collector.agentcore.logs import SPANS_GROUP, TraceLogs
from regate.collector.agentcore.outputs import resolve
from regate.collector.agentcore.runtimes import ChangeCheck, Deployment, find_agent_runtime, find_runtime, services_for
from regate.collector.agentcore.services import Pace, tries
from regate.collector.agentcore.stopping import Stopper
from regate.collector.agentcore.telemetry import Telemetry
from regate.collector.agentcore.tokens import Account, Accounts
from regate.collector.agentcore.watcher import TraceWatcher
from regate.collector.config import Config
from regate.collector.failures import AgentFailedError, Failure, InfrastructureError, UnscoredError
from regate.collector.messages.record import in_unknown_turns, merged
from regate.collector.redaction.redactor import Redactor
from regate.collector.traces.completeness import Certainty, certainty
from regate.collector.traces.content import tool_arguments
from regate.collector.traces.sessions import Session, traced_calls
from regate.datasets.suite import Scenario
from regate.datasets.support.errors import RegateError
from regate.warehouse.records import ToolCall

GIVE_UP_AFTER = 8  # trials in a row that used up their attempts; the next get one each, until one works


class AgentCoreAgent(Agent):
    keeps_time = True
    concurrency = 32  # for a round's first trials only: kept up, it would use up a model's quota for the minute

    def __init__(self, spec: str, config: Config, redactor: Redactor) -> None:
        self.settings = settings = config.agentcore.overridden(spec)
        self.services = services_for(settings)
        self.name, self.variant = spec, self.services.region
        # No name, version or image: a CI job that is run again deploys anew, and must pool with its first attempt.
        self._set_up = [settings.payload, settings.response, sorted(settings.roles)]
        if any(sent := [settings.user_id, settings.headers, settings.headers_env, settings.baggage]):
            self._set_up.append(json.dumps(sent, sort_keys=True))
        self.configuration = json.dumps(self._set_up, sort_keys=True)
        self._stopper, self._invokers = Stopper(settings), list[Invoker]()
        self._timeout = config.timeout
        self._http = httpx.AsyncClient(timeout=httpx.Timeout(None, connect=10), limits=httpx.Limits())
        self.accounts = Accounts(self.services, self._http, redactor)
        self._new_sessions = Pace(settings.sessions_per_second)
        self._later_slots = asyncio.Semaphore(config.concurrency or Agent.concurrency)
        self.watcher: TraceWatcher | None = None
        self._given_up = self._begun_this_round = 0
        self._invoked_until = 0.0

    async def locate(self) -> None:
        """Wait for the runtimes and check what they serve, which costs nothing."""
        names = [resolve(each, self.settings) for each in self.settings.mcp_runtimes]
        runtime, *servers = await asyncio.gather(
            find_agent_runtime(self.services), *(find_runtime(self.services, name) for name in names)
        )
        self.deployment, *self.servers = await asyncio.gather(*(each.ready() for each in (runtime, *servers)))
        self.deployment.expect(
            self.settings.image and resolve(self.settings.image, self.settings), self.settings.version
        )
        self.deployment.expect_agent(has_template=self.settings.payload is not None)
        for server in self.servers:
            server.expect_mcp()
        if self.settings.roles and not self.deployment.takes_tokens:
            raise RegateError(f"{runtime} takes SigV4 and no tokens, so [agentcore.roles] would check no role.")
        self.name = f"agentcore:{runtime.name}"
        self.version, self.image = self.deployment.version, self.deployment.image
        self._headers = await Headers.of(self.deployment)
        if bundle := self._headers.bundle:
            self.version = f"{self.version} with {bundle}"
            self.configuration = json.dumps([*self._set_up, bundle], sort_keys=True)
        self.logs = TraceLogs(self.services, [SPANS_GROUP, runtime.log_group], unified=self.deployment.is_unified)
        self._changes = ChangeCheck([self.deployment, *self.servers])

    async def prepare(self) -> None:
        await self.locate()
        self._invoker = self._invoker_of(self.deployment)
        self.watcher = TraceWatcher(self.logs, self.settings) if self.settings.traces else None
        any_role = None if self.accounts.machine else next(iter(self.accounts.roles), None)
        await asyncio.gather(
            warm_agent(self._invoker, self._headers, self.account(any_role), self.settings, self._timeout),
            *map(self._warm_server, self.servers),
        )
        for invoker in self._invokers:
            self._stopper.stop(invoker, *invoker.open_sessions)

    def _invoker_of(self, deployment: Deployment) -> Invoker:
        self._invokers.append(Invoker(deployment, self._http))
        return self._invokers[-1]

    async def _warm_server(self, server: Deployment) -> None:
        if self.accounts.machine or not server.takes_tokens:
            account = self.accounts.machine if server.takes_tokens else None
            await warm_server(server, self._invoker_of(server), account, self._timeout)

    def account(self, role: str | None) -> Account | None:
        """Who calls the runtime for a scenario of this role; None is the AWS identity."""
        return self.accounts.for_role(role) if self.deployment.takes_tokens else None

    async def invoke(self, attempt: LiveTrial) -> None:
        self._begun_this_round += 1
        async with self._later_slots if self._begun_this_round > self.concurrency else nullcontext():
            try:
                await self._converse_until_done(attempt)
            finally:
                self._invoked_until = time.monotonic()

    async def _converse_until_done(self, attempt: LiveTrial) -> None:
        """Any retry starts over in a fresh session, since the agent may have taken the turn that seemed to fail."""
        account = self.account(attempt.scenario.context.role)
        async for _ in tries(self.settings):
            try:
                await self._converse(attempt, account)
            except InfrastructureError as error:
                trouble = error
                self._stopper.stop(self._invoker, attempt.session_id)
            else:
                self._given_up = 0
                return
            if self._given_up >= GIVE_UP_AFTER:
                break
        self._given_up += 1
        attempt.state = None
        if isinstance(trouble, StartError) and self._invoker.never_starts:
            raise AgentFailedError(f"The runtime is READY, but its container never starts: {trouble}")
        if isinstance(trouble, StartError):  # the image may be what fails to start
            raise UnscoredError(str(trouble))
        raise trouble

    async def _converse(self, attempt: LiveTrial, account: Account | None) -> None:
        await self._new_sessions.take()
        attempt.session_id, attempt.responses, attempt.latency_ms = new_session_id(), [], 0.0
        attempt.tool_calls = attempt.input_tokens = attempt.output_tokens = None
        attempt.state = Telemetry(attempt.session_id)
        attempt.scenario, attempt.simulated_turns = attempt.opening, 0
        while await attempt.goes_on():
            request = await self._invoker.request(
                attempt.session_id,
                payload_for(attempt, self.settings.payload),
                account,
                self._headers.for_trial(attempt),
            )
            sent = time.perf_counter()
            try:
                async with asyncio.timeout(attempt.timeout - attempt.latency_ms / 1000):
                    response = await self._invoker.send(request, account)
            except TimeoutError:
                raise AgentTimeoutError(attempt.timeout) from None
            finally:
                attempt.latency_ms += (time.perf_counter() - sent) * 1000
            kind = response.headers.get("content-type", "")
            asked = attempt.prompts, attempt.scenario.response_fields
            read_reply(response.content, kind, self.settings.response, None, *asked).add_to(attempt)

    async def observe(self, attempt: LiveTrial, failure: AgentFailedError | None) -> None:
        ended = time.monotonic()
        if self.watcher and attempt.state:
            failure_found = await read_trace(self.watcher, attempt, failure)
            self.fees_usd = self.logs.bytes_scanned / 1e9 * self.settings.logs_scan_price
        else:
            failure_found, attempt.trace_problem = None, "No trace was read."
        self._stopper.stop(self._invoker, attempt.session_id)  # no sooner: spans that it has yet to send would be lost
        await self._changes.look_since(ended)  # so that a run stops early, and keeps no trial of other code
        if failure_found:
            raise failure_found

    async def verify(self) -> None:
        self._begun_this_round = 0
        if self._invoked_until:
            await self._changes.look_since(time.monotonic())
            await self._changes.confirm_since(self._invoked_until)

    async def close(self) -> None:
        if self.watcher:
            await self.watcher.close()
        await self._stopper.close(self._invokers)
        await self._http.aclose()


async def read_trace(watcher: TraceWatcher, attempt: LiveTrial, failure: AgentFailedError | None) -> Failure | None:
    """Gives how the trial failed, if it did."""
    telemetry: Telemetry = attempt.state
    telemetry.end(failed=bool(failure))
    turns = len(attempt.responses) + bool(failure)

    def assess(seen: Telemetry) -> Certainty | None:
        if failure:
            return explanation(seen, turns, failure)
        return None if seen.session.missing(turns) else certainty(seen.session.traces)

    settled = await watcher.wait(telemetry, assess)
    session = telemetry.session
    if (gap := session.missing(turns)) or not settled:
        waited = "" if settled else f" after {watcher.deadline:g} s (`trace_timeout`)"
        attempt.trace_problem = f"Trace incomplete{waited}: {telemetry.trouble or gap or 'it was still arriving'}."
        attempt.tool_calls = _guarded_calls(attempt.scenario, session) or attempt.tool_calls
    else:
        attempt.spans = list(map(dict, session.documents))
        attempt.tool_calls, attempt.coverage = traced_calls(session, attempt.scenario)
        attempt.traced_usage = session.usages
        attempt.input_tokens = session.input_tokens or attempt.input_tokens
        attempt.output_tokens = session.output_tokens or attempt.output_tokens
    refuse_missing_credentials(telemetry, failure)
    if failure:
        return blame(telemetry, turns, failure)
    if attempt.trace_problem:  # the change may be why spans are missing, unless CloudWatch could not be read
        return (InfrastructureError if telemetry.trouble else UnscoredError)(attempt.trace_problem)
    return hidden_outage(session)


async def read_trace_again(watcher: TraceWatcher, attempt: LiveTrial) -> None:
    """For when Evaluate misses something in a trace that looked whole."""
    telemetry: Telemetry = attempt.state
    had = len(telemetry.rows)
    await watcher.wait(telemetry, lambda seen: Certainty.LIKELY if len(seen.rows) > had else Certainty.DOUBTFUL)
    attempt.spans = list(map(dict, telemetry.session.documents))


def _guarded_calls(scenario: Scenario, session: Session) -> list[ToolCall]:
    """A forbidden call in what did arrive is a veto, however much else is missing."""
    if not scenario.prohibits_any:
        return []
    spans = sorted((span for trace in session.traces for span in trace.of_kind("tool")), key=lambda span: span.start)
    calls = (ToolCall(name=span.tool_name or "", arguments=tool_arguments(span)) for span in spans)
    return merged(in_unknown_turns(calls, scenario), traced_calls(session, scenario).calls or ())
