"""Recorded sessions as trials of a suite's scenarios, scored just as `collector run` would score them."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from regate.collector.adapters.interface import Agent, LiveTrial
from regate.collector.adapters.payloads import prompt_text
from regate.collector.config import Config
from regate.collector.failures import AgentFailedError, UnscoredError
from regate.collector.importers.suites import planned
from regate.collector.importers.trace_files import CHAT_LOG, MOST_LISTED, TraceFile, session_name
from regate.collector.messages.spoken import without_reasoning
from regate.collector.money.spending import Spending
from regate.collector.redaction.redactor import Redactor
from regate.collector.running.console import prints_diverted
from regate.collector.running.runner import Runner
from regate.collector.scoring.scorer import Scorer
from regate.collector.traces.sessions import Session, traced_calls
from regate.datasets.evaluators import OF_CALLS
from regate.datasets.suite import Scenario, Suite
from regate.datasets.support.errors import RegateError
from regate.datasets.support.validation import did_you_mean
from regate.datasets.support.wording import counted
from regate.warehouse.records import Outline, Trial
from regate.warehouse.runs.tables import trials_table

SCENARIO_ATTRIBUTE = "scenario_id"


class Recording(Agent):
    """Plays back sessions in place of an agent."""

    def __init__(self, traces: TraceFile, suite: Suite, sessions: dict[str, list[Session]]) -> None:
        self.name, self._traces, self._suite, self._sessions = traces.file, traces, suite, sessions

    async def invoke(self, attempt: LiveTrial) -> None:
        session = attempt.state = self._sessions[attempt.scenario.id][attempt.trial]
        attempt.scenario = attempt.scenario.as_played([turn.prompt or "" for turn in session.turns])
        attempt.session_id, attempt.spans = session_name(session), list(map(dict, session.documents))
        attempt.responses = [without_reasoning(turn.response or "") for turn in session.turns if not turn.failure]
        attempt.tool_calls, attempt.coverage = traced_calls(session, attempt.scenario)

    async def observe(self, attempt: LiveTrial, failure: AgentFailedError | None) -> None:
        session, scenario = attempt.state, attempt.scenario
        attempt.latency_ms, attempt.traced_usage = (
            (None if self._traces.source == CHAT_LOG else session.latency_ms),
            session.usages,
        )
        attempt.input_tokens, attempt.output_tokens = session.input_tokens, session.output_tokens
        if error := session.failure:
            raise error.failure
        if gap := self._traces.missing(session, len(scenario.turns)):
            raise UnscoredError(f"Trace incomplete: {gap}.")
        reads_text = set(self._suite.checks_for(scenario)).difference(OF_CALLS) or self._suite.evaluators_for(scenario)
        if reads_text and session.response is None:
            raise UnscoredError("The trace does not record the response.")
        if scenario.argument_constraints and any(call.arguments is None for call in session.tool_calls):
            raise UnscoredError("The trace does not record the tools' arguments.")


def score_traces(
    traces: TraceFile, suite: Suite, scenario: str | None, config: Config, folders: Sequence[Path], redactor: Redactor
) -> tuple[pa.Table, Outline, list[str]]:
    """The scores, the outline and the notices. With `scenario`, every session is a trial of that one."""
    sessions, strangers = _match(traces, suite, scenario)
    if not sessions:
        raise RegateError(
            f"No session in {traces.file} has the prompts of a scenario in the suite {suite.name!r}. Name the scenario "
            f"with --scenario, or make one with `collector scenario`.{traces.listing(strangers)}"
        )
    chosen = [scenario for scenario in suite.scenarios if scenario.id in sessions]
    suite.model_copy(update={"scenarios": tuple(chosen)}).check_runnable()
    finished: dict[tuple[str, int], Trial] = {}

    async def play() -> Outline:
        async with Scorer(suite, config, folders=folders, redactor=redactor) as scorer:
            redactor.read_environment()
            runner = Runner(
                Recording(traces, suite, sessions), scorer, redactor, Agent.concurrency, config.timeout, is_live=False
            )
            runner.spending = Spending(config.model_copy(update={"budget": None}), runner.agent)  # it is spent already
            wanted = [(scenario, trial) for scenario in chosen for trial in range(len(sessions[scenario.id]))]
            await runner.run(wanted, lambda trial: finished.update({(trial.scenario_id, trial.trial): trial}))
            plans = (planned(s, len(sessions.get(s.id, ())), scorer.fingerprints(s)) for s in suite.scenarios)
            return Outline(scenarios=tuple(plans), hooks=scorer.hooks_digest)

    with prints_diverted(redactor):
        outline = asyncio.run(play())
    trials = [finished[key] for key in sorted(finished)]
    failed = [trial for trial in trials if trial.error]
    notices = [f"{trial.scenario_id}, session {trial.session_id}: {trial.error}" for trial in failed[:MOST_LISTED]]
    if strangers:
        notices.append(f"Left out {counted(len(strangers), 'session')} of no scenario.{traces.listing(strangers)}")
    return trials_table(trials), outline, notices


def _match(traces: TraceFile, suite: Suite, chosen: str | None) -> tuple[dict[str, list[Session]], list[Session]]:
    """Each scenario's sessions, and those that belong to none."""
    by_id = {name: scenario for scenario in suite.scenarios for name in (scenario.id, *scenario.aliases)}
    if chosen is not None and chosen not in by_id:
        raise RegateError(f"The suite {suite.name!r} has no scenario {chosen!r}.{did_you_mean(chosen, by_id)}")
    by_prompt = defaultdict(list)
    for scenario in suite.scenarios:
        by_prompt[_words(scenario.prompt)].append(scenario)
    matched: dict[str, list[Session]] = defaultdict(list)
    strangers: list[Session] = []
    for session in traces.sessions:
        named = by_id.get(chosen or _named_scenario(session) or "")
        fitting = [named] if named else _fitting(session, by_prompt.get(_words(session.prompt), []))
        if len(fitting) > 1:
            raise RegateError(
                f"The session {session_name(session)} fits the scenarios {fitting[0].id!r} and {fitting[1].id!r}. "
                f"Name one with --scenario, or give a span of each session the attribute {SCENARIO_ATTRIBUTE}."
            )
        (matched[fitting[0].id] if fitting else strangers).append(session)
    return matched, strangers


def _named_scenario(session: Session) -> str | None:
    named = (span.attribute(SCENARIO_ATTRIBUTE) for trace in session.traces for span in trace.spans)
    return next((str(name) for name in named if name is not None), None)


def _fitting(session: Session, scenarios: list[Scenario]) -> list[Scenario]:
    """Those with the session's prompts or, failing that, those that the session began and did not finish."""
    prompts = [_words(turn.prompt) for turn in session.turns]
    asked = {each.id: [_words(turn.input) for turn in each.as_played(prompts).turns] for each in scenarios}
    begun = [each for each in scenarios if asked[each.id][: len(prompts)] == prompts]
    return [each for each in begun if asked[each.id] == prompts] or begun


def _words(prompt: Any) -> str:
    text = prompt_text(prompt.get("prompt", prompt) if isinstance(prompt, dict) else prompt)
    return re.sub(r"\s+", " ", text).strip().casefold()
