"""A Python agent. It runs in the worker, and what that reports becomes the trial's record here."""

import re
from collections.abc import Callable, Coroutine, Sequence
from pathlib import Path
from typing import Any

from regate.collector.adapters.interface import Agent, LiveTrial
from regate.collector.adapters.replies import join_stream, reply_of
from regate.collector.adapters.wire import add_model_calls
from regate.collector.adapters.workers import DisplacedError, Worker
from regate.collector.agents.errands import wronged_by
from regate.collector.agents.leaks import Leak, Leaks
from regate.collector.config import Config
from regate.collector.failures import AgentFailedError, Failure, InfrastructureError, TimedOutError, UnscoredError
from regate.collector.messages.model_calls import take_event
from regate.collector.messages.record import Completeness, merged
from regate.collector.messages.values import jsonable
from regate.collector.redaction.redactor import Redactor
from regate.datasets.support.commandline import notice
from regate.datasets.support.errors import RegateError
from regate.warehouse.records import ToolCall

_WRONG_THREAD = re.compile("only be used in that same thread|only works in main thread|no current event loop in thread")
_ERRAND = "another trial may have called a model for this one; `concurrency=1` rules that out"
_KEEP_APART = "Keep each conversation under its `session_id`, or name a `Class.method` or a function that builds it."


class FunctionAgent(Agent):
    """A function, a class or a framework's object, either named as `module:name` or handed over."""

    keeps_time = True
    worker: Worker

    def __init__(
        self, given: str | Callable[..., Any], name: str, worker: Worker | None = None, folders: Sequence[Path] = ()
    ) -> None:
        self.name = name
        self.worker = worker or Worker(Config(), Redactor(), in_process=True)
        self.file: str | None = None  # of the module that defines it
        self._given, self._folders, self._key = given, folders, f"agent {id(self)}"
        self._loaded: dict[str, Any] | None = None
        self._leaks = Leaks()
        self._pinned: dict[str, dict[str, Any]] = {}
        self._sharing: dict[str, LiveTrial] = {}  # by session: the trials in flight in the process that they share

    async def prepare(self) -> None:
        if self._loaded is not None:
            return
        if not isinstance(self._given, str):
            from regate.collector.worker.host import given

            given[self._key] = self._given
        folders = list(map(str, self._folders))
        self._loaded = await self.worker.prepare("load_agent", key=self._key, reference=self.name, folders=folders)
        self.file = self._loaded["file"]

    async def close(self) -> None:
        await self.worker.close()

    async def invoke(self, attempt: LiveTrial) -> None:
        scenario, reports = attempt.scenario, _Reports(attempt, self._leaks, self._sharing)
        if scenario.id not in self._pinned:
            self._pinned[scenario.id] = scenario.context.model_dump(mode="json", exclude_defaults=True)
        attempt.could_show_calls = bool(self._loaded and self._loaded["takes_context"])
        self._leaks.begin(attempt)
        if not self.worker.is_apart():
            self._sharing[attempt.session_id] = attempt
        failure: Failure | None = None
        try:
            reports.ending = await self.worker.ask(
                "play",
                seconds=attempt.timeout,
                on_event=reports.take,
                key=self._key,
                session_id=attempt.session_id,
                scenario_id=scenario.id,
                trial=attempt.trial,
                prompts=[turn.input for turn in scenario.turns],
                pinned=self._pinned[scenario.id],
                is_open_ended=attempt.speak is not None,
                playback=attempt.playback and attempt.playback.for_worker(attempt.session_id, None),
            )
            if last := reports.ending["reply"]:
                reports.take("reply", last)
        except (AgentFailedError, UnscoredError) as error:
            self._refuse_misconfiguration(vars(error).get("raised"))
            failure = error
        except DisplacedError:
            reports.finish(None)
            raise
        finally:
            self._leaks.end(attempt)
            self._sharing.pop(attempt.session_id, None)
        failure = reports.finish(failure)
        self._keep_apart(reports.ending.get("kept_in"), reports.leak, attempt)
        if attempt.unplaced_reason is _ERRAND and not self.worker.in_process:
            raise DisplacedError
        if failure:
            raise failure

    def _keep_apart(self, kept_in: str | None, leak: Leak | None, attempt: LiveTrial) -> None:
        """An agent that remembers gets a fresh process for each trial. What it remembers even so stops the run."""
        worker, had_company = self.worker, self.worker.had_company()
        if leak and leak.with_answer and (worker.in_process or not had_company):
            raise RegateError(
                f"In a trial of {attempt.scenario.id!r}, {self.name} sent its model the conversation of a trial of "
                f"{leak.scenario_id!r}, so it keeps conversations where all trials find them. {_KEEP_APART}"
            )
        if worker.in_process:
            if kept_in:
                raise RegateError(f"{self.name} remembers one trial's prompts in the next. {_KEEP_APART}")
            return
        # Whichever trial ends first after a leak must not be kept: its calls may be in another's record.
        if (kept_in or (self._leaks.any_found and had_company)) and worker.reuses:
            worker.keeps_apart, worker.reuses = True, False
            how = f"keeps prompts in `{kept_in}`" if kept_in else "sent its model another trial's prompt"
            notice(f"{self.name} {how}, so each trial gets a process of its own, which is slower. {_KEEP_APART}")
        if had_company and not worker.reuses:
            raise DisplacedError(is_evidence=False)

    def _refuse_misconfiguration(self, raised: dict[str, Any] | None) -> None:
        if raised is None:
            return
        text = raised["text"]
        if raised["type"] == "ModuleNotFoundError":
            raise RegateError(f"The agent {self.name} needs a module that is not installed: {text}")
        if raised["credentials"]:
            raise RegateError(f"The agent {self.name} lacks credentials or a permission: {text}")
        if raised["type"] == "ConcurrencyException":  # Strands
            raise RegateError(
                f"{self.name} uses one Strands agent for all trials, which would share a conversation. "
                "Build the agent inside the function, or name the agent itself with --agent."
            )
        if _WRONG_THREAD.search(text):
            raise RegateError(
                f"The agent {self.name} cannot run on a worker thread: {text}. Make what belongs to a thread, "
                "such as a database connection or an event loop, inside the function."
            )


class _Reports:
    """What the worker says of one trial."""

    def __init__(self, attempt: LiveTrial, leaks: Leaks, sharing: dict[str, LiveTrial]) -> None:
        self._attempt, self._leaks, self._sharing = attempt, leaks, sharing
        self._calls: dict[int, dict[str, Any]] = {}
        self.ending: dict[str, Any] = {}
        self.leak: Leak | None = None

    def take(self, kind: str, fields: dict[str, Any]) -> str | Coroutine[Any, Any, str] | None:
        """A reply is answered with its text."""
        attempt = self._attempt
        if kind == "listening":
            return self._next_prompt()
        if kind == "reply":
            prompts = attempt.prompts
            if fields["streamed"]:
                reply = join_stream(fields["answer"], prompts=prompts)
            else:
                reply = reply_of(fields["answer"], prompts=prompts, fields=attempt.scenario.response_fields)
            reply.add_to(attempt)
            self._leaks.answered(prompts[-1], reply.response)
            return reply.response
        if kind == "tool_call":
            self._calls[fields["place"]] = fields["call"]
        elif kind == "ending":
            self.ending = fields
        elif kind == "unplaced_call":
            attempt.unplaced_calls += 1
            attempt.unplaced_reason = attempt.unplaced_reason or fields["reason"]
        elif kind == "doubted":
            attempt.doubted = fields["sessions"]
        else:
            self._take_of_model(kind, fields)
        return None

    async def _next_prompt(self) -> str:
        """Empty when the simulated user has no more to say."""
        return str(self._attempt.prompts[-1]) if await self._attempt.goes_on() else ""

    def _take_of_model(self, kind: str, fields: dict[str, Any]) -> None:
        attempt = self._attempt
        call = take_event(attempt.model_calls, kind, fields)
        if call and kind == "model_request":
            self.leak = self._leaks.found_in(call, attempt) or self.leak
        elif call and kind == "model_response" and attempt.session_id in self._sharing:
            for other in wronged_by(call, attempt, self._sharing.values()):
                other.unplaced_calls, other.unplaced_reason = other.unplaced_calls + 1, _ERRAND

    def finish(self, failure: Failure | None) -> Failure | None:
        attempt, ending = self._attempt, self.ending
        attempt.could_show_calls |= ending.get("takes_context", False)
        if isinstance(failure, TimedOutError):
            attempt.latency_ms = attempt.timeout * 1000
        elif ending:
            attempt.latency_ms = ending["seconds"] * 1000
        outage = _add_trace(attempt, ending["spans"], ending["open_spans"]) if "spans" in ending else None
        if self._calls:
            made = [{key: jsonable(value) for key, value in call.items()} for _, call in sorted(self._calls.items())]
            attempt.tool_calls = merged([ToolCall(**call) for call in made], attempt.tool_calls or ())
        elif ending.get("traced_late") and not attempt.model_calls:
            attempt.trace_problem = "Strands was imported after the trial began. Import it at the module's top."
        if outage and isinstance(failure, TimedOutError) and not attempt.model_calls:  # it was still retrying
            failure = InfrastructureError(f"Timed out while its model was failing: {outage}")
        return add_model_calls(attempt, failure)


def _add_trace(attempt: LiveTrial, ended: list[dict[str, Any]], still_open: list[dict[str, Any]]) -> object:
    """Gives the outage that its model's last spans show."""
    from regate.collector.traces.sessions import lasting_outage, read_session, traced_calls

    documents = ended + still_open
    session = read_session(documents)
    outage = lasting_outage(read_session(ended) if still_open else session)
    if not session.turns and not session.tool_calls:
        return outage
    attempt.spans = documents
    calls, coverage = traced_calls(session, attempt.scenario)
    attempt.tool_calls = merged(attempt.tool_calls or (), calls or ())
    if coverage is not Completeness.SOME_TOOLS and attempt.coverage is not Completeness.COMPLETE:
        attempt.coverage = coverage
    if attempt.input_tokens is None:
        attempt.input_tokens, attempt.output_tokens = session.input_tokens, session.output_tokens
    return outage
