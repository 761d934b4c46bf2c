"""A recorded session as a scenario, so that a failure in production becomes a test."""

import hashlib
import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

import yaml

from regate.collector.config import Config
from regate.collector.importers.columns import Columns
from regate.collector.importers.formats import read_file
from regate.collector.importers.source import open_source
from regate.collector.importers.suites import find_suite
from regate.collector.importers.trace_files import TraceFile, session_name
from regate.collector.redaction.redactor import REDACTED, Redactor
from regate.collector.traces.sessions import Session
from regate.datasets.support.errors import RegateError
from regate.datasets.support.wording import counted
from regate.warehouse.records import ToolCall

WORDS_IN_AN_ID = 6
ADVICE = """\
# Made from a recorded session. Keys, e-mail addresses, and phone, card and account numbers were replaced;
# read it for names and addresses before you commit it.
# expected_trajectory is what the agent DID. Correct it, and add what a right answer must hold (required_concepts).
"""
# Each with a stand-in that is reserved for examples, and that a tool will still take for what it is.
SHAPES = {
    "email": (r"(?<![\w.+-])[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+", "person{}@example.com"),
    "iban": (r"\b[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){3,7}(?: ?[A-Z0-9]{1,3})?\b", "XX00{:016}"),
    "card": (r"(?<![\w.])(?:\d{13,19}|\d{4}(?:[ -]\d{4,6}){2,3}(?:[ -]\d{3})?)(?![\w-])", "4000{:012}"),
    "account": (r"(?<![\w.+-])\d{12}(?![\w-])", "{:012}"),
    "ssn": (r"\b\d{3}-\d\d-\d{4}\b", "000-00-{:04}"),
    "phone": (
        r"(?<![\w.-])(?:\+\d(?:[ ().-]{0,2}\d){7,14}|"
        r"\(?\d{3}\)?[ .-]\d{3}[ .-]\d{4}|0\d{1,4}[ -]\d{3,4}[ -]?\d{4})(?![\w-])",
        "+1-202-555-01{:02}",
    ),
    "address": (r"(?<![\w.])(?:\d{1,3}\.){3}\d{1,3}(?!\w|\.\d)", "192.0.2.{}"),
}
ANY_SHAPE = re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, (pattern, _) in SHAPES.items()))


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)  # lists are indented, as in the suites that `analyzer init` writes

    def ignore_aliases(self, data: Any) -> bool:
        return True


def scenarios_from_file(
    file: str | Path, session_id: str | None, scenario_id: str | None, every: bool, config: Config
) -> tuple[str, list[str]]:
    """The YAML of a suite with one session's scenario, or with `every` session's, and notices."""
    if every and (session_id or scenario_id):
        raise RegateError("--all takes every session and names each by its prompt. Leave out --session and --id.")
    with open_source(file) as source:
        traces = read_file(source, Columns())
    if not isinstance(traces, TraceFile):
        raise RegateError(f"{source.name} holds results, and no traces or chat log.")
    return _as_suite(traces, config, None if every else _choose(traces, session_id), scenario_id)


def scenarios_from_traces(traces: TraceFile, config: Config) -> tuple[str, list[str]]:
    """The YAML of all its whole sessions, in order, and notices."""
    return _as_suite(traces, config, None, None)


def _as_suite(
    traces: TraceFile, config: Config, only: Session | None, scenario_id: str | None
) -> tuple[str, list[str]]:
    redactor = Redactor(config.secret_variables(), config.sensitive_arguments)
    if suite := find_suite(None, config).suite:
        redactor.add_sensitive(suite.sensitive_arguments)
    sessions = [only] if only else [session for session in traces.sessions if not _flaw(traces, session)]
    if not sessions:
        raise RegateError(_flaw(traces, traces.sessions[0]))
    # One session may repeat what only another's call shows to be sensitive.
    hidden = redactor.sensitive_values(call for session in traces.sessions for call in session.tool_calls)
    by_prompts: dict[str, dict[str, Any]] = {}
    for session in sessions:
        scenario = _scenario(session, scenario_id, redactor, hidden)
        by_prompts.setdefault(repr(scenario.get("turns", scenario.get("prompt"))).casefold(), scenario)
    shared = Counter(scenario["id"] for scenario in by_prompts.values())
    for prompts, scenario in by_prompts.items():
        if shared[scenario["id"]] > 1:
            scenario["id"] += f"-{hashlib.sha256(prompts.encode()).hexdigest()[:6]}"
    notices = []
    if not only and (flawed := [session for session in traces.sessions if _flaw(traces, session)]):
        notices.append(f"Left out {counted(len(flawed), 'session')} without a whole record.{traces.listing(flawed)}")
    if repeats := len(sessions) - len(by_prompts):
        notices.append(f"Left out {counted(repeats, 'session')} with the same prompts as an earlier one.")
    document = {"scenarios": list(by_prompts.values())}
    text = yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=110)
    return ADVICE + text, list(map(redactor.text, notices))


def _scenario(session: Session, scenario_id: str | None, redactor: Redactor, hidden: set[str]) -> dict[str, Any]:
    pseudonyms = Pseudonyms()

    def clean(value: Any, tool: str = "") -> Any:
        return pseudonyms.value(redactor.value(value, hidden, tool))

    prompts = [clean(turn.prompt).strip() for turn in session.turns]
    scenario = {
        "id": scenario_id or "-".join(re.findall(r"\w+", prompts[0].casefold())[:WORDS_IN_AN_ID]) or "recorded",
        "tags": ["recorded"],
        **({"prompt": prompts[0]} if len(prompts) == 1 else {"turns": prompts}),
        "expected_trajectory": [call.name for call in session.tool_calls],
    }
    calls = [
        call.model_copy(
            update={name: clean(getattr(call, name), call.name) for name in ("arguments", "result", "error")}
        )
        for call in session.tool_calls
    ]
    if calls:
        scenario["context"] = {"fixtures": _fixtures(calls)}
    return scenario


def _choose(traces: TraceFile, session_id: str | None) -> Session:
    """A session goes by its id, by that of one of its traces, or by the start of either."""
    sessions = [
        session
        for session in traces.sessions
        if any(name.startswith(session_id or "") for name in (session_name(session), *(t.id for t in session.traces)))
    ]
    sessions = [session for session in sessions if session_name(session) == session_id] or sessions
    if len(sessions) != 1:
        problem = f"holds {len(sessions)} sessions" if sessions else f"has no session {session_id}"
        raise RegateError(
            f"{traces.file} {problem}. Name one with --session, or take them all with --all."
            f"{traces.listing(sessions or traces.sessions)}"
        )
    if flaw := _flaw(traces, sessions[0]):
        raise RegateError(flaw)
    return sessions[0]


def _flaw(traces: TraceFile, session: Session) -> str | None:
    if gap := traces.missing(session):
        whole = "both of its log groups" if traces.source == "cloudwatch" else "it"
        return f"The session in {traces.file} is incomplete: {gap}. Export {whole} in full."
    if not all(turn.prompt for turn in session.turns):
        return f"{traces.file} does not record the prompts. Turn on the capture of message content."
    return None


def _fixtures(calls: list[ToolCall]) -> list[dict[str, Any]]:
    """A tool that always answered alike does so for any arguments, since the agent may word them differently."""
    fixtures: dict[str, dict[str, Any]] = {}
    for call in calls:
        varies = any(
            (other.result, other.error) != (call.result, call.error) for other in calls if other.name == call.name
        )
        arguments = call.arguments if varies and isinstance(call.arguments, dict) else {}
        known = {name: value for name, value in arguments.items() if REDACTED not in json.dumps(value)}
        answer = {"error": call.error} if call.error else {"result": call.result}
        fixture = {"tool": call.name, **({"arguments": known} if known else {}), **answer}
        fixtures.setdefault(json.dumps([call.name, known], sort_keys=True), fixture)
    return sorted(fixtures.values(), key=lambda fixture: -len(fixture.get("arguments", ())))  # the first match answers


class Pseudonyms:
    """The same value always gets the same stand-in, so that a prompt and a tool's result still agree."""

    def __init__(self) -> None:
        self._numbers: dict[str, dict[str, int]] = {kind: {} for kind in SHAPES}

    def value(self, value: Any) -> Any:
        if isinstance(value, str):
            return ANY_SHAPE.sub(self._stand_in, value)
        if isinstance(value, dict):
            return {self.value(key): self.value(item) for key, item in value.items()}
        if isinstance(value, int) and len(str(value)) >= 15:  # shorter ones are mostly times in milliseconds
            return int(self.value(str(value)))
        return list(map(self.value, value)) if isinstance(value, list) else value

    def _stand_in(self, found: re.Match[str]) -> str:
        kind = str(found.lastgroup)
        numbers = self._numbers[kind]
        spelling = found[0].casefold() if kind in ("email", "address") else re.sub(r"\W", "", found[0])
        return SHAPES[kind][1].format(numbers.setdefault(spelling, len(numbers) + 1))
