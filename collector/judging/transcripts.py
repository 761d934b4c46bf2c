"""A trial as a judge is shown it: redacted, and with each thing that was said on a line of JSON of its own."""

import json
from dataclasses import dataclass
from typing import Any

from regate.collector.adapters.interface import LiveTrial
from regate.collector.adapters.payloads import prompt_text
from regate.collector.messages.record import Completeness
from regate.collector.redaction.redactor import REDACTED, Redactor
from regate.warehouse.records import ToolCall

# What a model might take for the end of a line, or a server for one of the model's own control tokens.
_ESCAPES = {ord(mark): f"\\u{ord(mark):04x}" for mark in "\x85\u2028\u2029"}
_CONTROL_TOKENS = {"<|": "\\u003c|", "[INST]": "\\u005bINST]", "[/INST]": "\\u005b/INST]", "</": "<\\/"}


@dataclass(frozen=True)
class Transcript:
    text: str
    gaps: tuple[str, ...]  # what it is known to lack, in sentences for the judge
    has_results: bool  # of all the tool calls that were made


def transcript_of(attempt: LiveTrial, redactor: Redactor, *, tools_matter: bool = True) -> Transcript:
    turns, calls = attempt.scenario.turns, attempt.tool_calls or []
    payloads = [ToolCall(name="", arguments=turn.input) for turn in turns if isinstance(turn.input, dict)]
    hidden = redactor.sensitive_values([*calls, *payloads])
    unrecorded = max(len(turns) - len(attempt.responses), 0)  # an import may hold only the last response
    last = max(len(turns), len(attempt.responses)) - 1
    events: list[dict[str, Any]] = []
    for index in range(last + 1):
        if index < len(turns):
            events.append({"user": prompt_text(redactor.value(turns[index].input, hidden))})
        events += [_event(call, redactor, hidden) for call in calls if min(max(call.turn, 0), last) == index]
        if index >= unrecorded:
            events.append({"agent": redactor.text(attempt.responses[index - unrecorded], hidden)})
    text = "\n".join(map(line, events))
    has_calls = attempt.tool_calls is not None and attempt.coverage is not Completeness.PARTIAL
    has_results = not calls or any(call.result is not None or call.error for call in calls)
    gaps = {
        "The agent may have made tool calls that were not recorded.": tools_matter and not has_calls,
        "The tools' results were not recorded.": tools_matter and not has_results,
        "Some of the agent's responses were not recorded.": unrecorded > 0,
        f"{REDACTED} stands where there was a secret or a sensitive value.": REDACTED in text,
    }
    return Transcript(text, tuple(gap for gap, is_so in gaps.items() if is_so), has_calls and has_results)


def line(value: Any) -> str:
    """JSON, from which no text can break out."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    for token, escaped in _CONTROL_TOKENS.items():
        text = text.replace(token, escaped)
    return text if text.isascii() else text.translate(_ESCAPES).encode(errors="replace").decode()


def _event(call: ToolCall, redactor: Redactor, hidden: set[str]) -> dict[str, Any]:
    parts = {"arguments": call.arguments, "result": call.result, "error": call.error}
    shown = {key: redactor.value(value, hidden, call.name) for key, value in parts.items() if value is not None}
    return {"tool": redactor.name(call.name), **shown}
