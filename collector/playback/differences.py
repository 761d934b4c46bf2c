"""The first place at which a playback left its recording, in words."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, zip_longest
from typing import Any, Literal

from regate.collector.messages.model_calls import ModelCall
from regate.collector.messages.parts import Call, listed, parts_of, role_of
from regate.collector.messages.record import paired
from regate.collector.messages.requests import ModelRequest, offered_tools, read_request, words_of
from regate.collector.messages.values import first_at
from regate.collector.playback.quoting import changed_lines, excerpts, text_of, varying
from regate.collector.playback.recording import TrialRecording

DifferenceKind = Literal[
    "model", "address", "setting", "system_prompt", "tool_schema", "tool_result", "messages", "calls", "tool_calls",
    "answer", "score", "failure", "scenario", "no_recording",
]  # fmt: skip
Hide = Callable[[Any], Any]  # redacts a JSON value. It comes before any excerpt, which could cut a secret in two.

_SYSTEM = ("system", "instructions", "systemInstruction", "system_instruction")
_SYSTEM_ROLES = ("system", "developer")
_GROUPS = ("inferenceConfig", "generationConfig", "generation_config", "additionalModelRequestFields")


@dataclass(frozen=True)
class FirstDifference:
    kind: DifferenceKind
    summary: str  # without any prompt, answer or value, so fit to publish, and to group scenarios by
    detail: str  # quotes them, redacted
    subject: str | None = None  # the tool, setting or evaluator
    volatile: str | None = None  # a pattern for the suite's `volatile`, if only a date or a random id differs


@dataclass(frozen=True)
class Played:
    """What playback showed of one scenario. Without a difference it is untouched."""

    recordings: int  # that played through
    difference: FirstDifference | None = None


def plainly(kind: DifferenceKind, sentence: str, subject: str | None = None) -> FirstDifference:
    return FirstDifference(kind, sentence, sentence, subject)


def in_requests(
    now: TrialRecording, main: TrialRecording, volatile: Sequence[str], hide: Hide
) -> FirstDifference | None:
    """The first request that the recording has no response to."""
    matcher = main.matcher(volatile)
    left = [(matcher.key(call.request), call.request) for call in main.calls]
    recorded = {key for key, _ in left}
    for call in now.calls:
        key = matcher.key(call.request)
        if (place := next((at for at, each in enumerate(left) if each[0] == key), None)) is not None:
            del left[place]
            continue
        if not left or key in recorded:
            return plainly("calls", "The agent made a model call that main did not make.")
        new, *candidates = map(matcher.comparable, [call.request, *(request for _, request in left)])
        old = max(candidates, key=lambda each: _likeness(new, each))
        return next(_between(hide(new), hide(old)), plainly("messages", "A request to the model differs."))
    return None


def in_outcome(
    now: TrialRecording, main: TrialRecording, volatile: Sequence[str], hide: Hide
) -> FirstDifference | None:
    """Of a playback all of whose requests were answered."""
    steady = main.matcher(volatile).steady
    if len(now.calls) < len(main.calls):
        detail = f"The agent made {len(now.calls)} of main's {len(main.calls)} model calls."
        return FirstDifference("calls", "The agent made fewer model calls than main.", detail)
    if now.coverage != main.coverage or (now.tool_calls is None) != (main.tool_calls is None):
        return plainly("tool_calls", "The agent's tool calls are recorded more or less completely than main's.")
    new, old = (_in_order(steady(each.tool_calls or []), main.is_parallel) for each in (now, main))
    if text_of(new) != text_of(old):
        return _in_tool_calls(hide(new), hide(old))
    for answer, before in zip_longest(steady(now.answers), steady(main.answers)):
        if answer != before:
            return _quoted(
                "answer", "The answer differs.", "The answer is {}, where main's was {}.", *hide([answer, before])
            )
    for name, score in main.scores.items():
        if asked := in_requests(now.of_judge(name), main.of_judge(name), volatile, hide):
            summary = f"`{name}` asked its model something else about the same answer."
            return FirstDifference("score", summary, f"{summary} {asked.detail}", name, asked.volatile)
        if (given := now.scores.get(name)) != score:
            shown = [_score(each) for each in (given, score)]
            detail = f"`{name}` gave {shown[0]} for the same answer, where main got {shown[1]}."
            return FirstDifference("score", f"`{name}` scored the same answer differently.", detail, name)
    return None


def _score(score: list[Any] | None) -> str:
    return "no score" if score is None or score[1] is None else f"{score[1]:g}{' and a veto' if score[2] else ''}"


def _in_order(calls: list[dict[str, Any]], is_parallel: bool) -> list[dict[str, Any]]:
    """Calls that were issued together have no order. Nor have any, where conversations ran side by side."""
    if is_parallel:
        calls = sorted((call | {"step": 0} for call in calls), key=lambda call: call["turn"])
    steps = groupby(
        enumerate(calls), lambda each: each[0] if each[1]["step"] is None else (each[1]["turn"], each[1]["step"])
    )
    ordered = [sorted((call | {"step": None} for _, call in step), key=json.dumps) for _, step in steps]
    return [call | {"step": number} for number, step in enumerate(ordered) for call in step]


def _in_tool_calls(new: list[dict[str, Any]], old: list[dict[str, Any]]) -> FirstDifference:
    names = [[call["name"] for call in calls] for calls in (new, old)]
    if names[0] != names[1]:
        shown = [", ".join(each) for each in names]
        return _quoted(
            "tool_calls", "The agent called other tools.", "It called {}, where main called {}.", shown[0], shown[1]
        )
    for call, before in zip(new, old, strict=True):
        made = [Call(each["name"], each["arguments"], None, each["result"], each["error"]) for each in (call, before)]
        if found := _in_call(*made):
            return found
    return plainly("tool_calls", "The agent's tool calls differ.")


def _in_call(new: Call, old: Call) -> FirstDifference | None:
    name = new.name or "A tool"
    if new.arguments != old.arguments:
        summary, detail = f"`{name}` was called with other arguments.", "was called with {}, where main gave {}."
        return _quoted("tool_calls", summary, detail, new.arguments, old.arguments, name)
    if (new.result, new.error) == (old.result, old.error):
        return None
    results = [_unwrapped(each.result if each.error is None else each.error) for each in (new, old)]
    if new.error is not None and old.error is None:
        return _quoted(
            "tool_result", f"`{name}` failed.", "failed with {}, where main got {}.", results[0], results[1], name
        )
    summary = f"`{name}` returned something else."
    return _quoted("tool_result", summary, "returned {}, where main got {}.", results[0], results[1], name)


def _unwrapped(result: Any) -> Any:
    """Providers wrap a tool's result in a list of blocks, or under a key."""
    if isinstance(result, list) and len(result) == 1 and isinstance(result[0], dict):
        held = first_at(result[0], "text", "json")
        return result if held is None else held
    return (
        next(iter(result.values())) if isinstance(result, dict) and list(result) in (["result"], ["output"]) else result
    )


def _read(request: dict[str, Any]) -> ModelRequest:
    return read_request(ModelCall(0, 0, "POST", request["url"], {}, json.dumps(request["body"]).encode(), 0))


def _likeness(new: dict[str, Any], old: dict[str, Any]) -> tuple[int, ...]:
    mine, theirs = _conversation(_read(new)), _conversation(_read(old))
    shared = (Counter(map(text_of, mine)) & Counter(map(text_of, theirs))).total()
    return new["turn"] == old["turn"], -abs(len(mine) - len(theirs)), shared


def _conversation(request: ModelRequest) -> list[Any]:
    return [message for message in request.messages if role_of(message) not in _SYSTEM_ROLES]


def _between(new: dict[str, Any], old: dict[str, Any]) -> Iterator[FirstDifference]:
    """The most telling first."""
    mine, theirs = _read(new), _read(old)
    if mine.model != theirs.model:
        detail = "The model is {}, where main used {}."
        yield _quoted("model", "The agent asked another model.", detail, mine.model, theirs.model, may_vary=False)
    if new["url"] != old["url"]:
        detail = "The request went to {}, where main's went to {}."
        yield _quoted("address", "The request went to another address.", detail, new["url"], old["url"], may_vary=False)
    prompts = _system_prompt(new["body"], mine), _system_prompt(old["body"], theirs)
    if prompts[0] != prompts[1]:
        detail = "\n".join(["The system prompt changed:", *changed_lines(*prompts)])
        yield _noting_variation(FirstDifference("system_prompt", "The system prompt changed.", detail), *prompts)
    yield from _in_tools(_tools(new["body"]), _tools(old["body"]))
    yield from _in_messages(_conversation(mine), _conversation(theirs))
    settings = _settings(new), _settings(old)
    for name in {**settings[0], **settings[1]}:
        values = [each.get(name, "unset") for each in settings]
        if text_of(values[0]) != text_of(values[1]):
            summary = f"The setting `{name}` changed."
            if any(str(value).startswith("#") for value in values):  # only a digest of it is kept
                yield plainly("setting", summary, name)
            yield _quoted("setting", summary, "is {}, where main's was {}.", values[0], values[1], name)


def _system_prompt(body: Any, request: ModelRequest) -> str:
    given = [each for name in _SYSTEM for each in listed(first_at(body, name)) or [first_at(body, name)]]
    given += [message for message in request.messages if role_of(message) in _SYSTEM_ROLES]
    texts = (each if isinstance(each, str) else words_of(each) or first_at(each, "text") for each in given)
    return "\n".join(text for text in texts if isinstance(text, str))


def _tools(body: Any) -> dict[str, Any]:
    return {str(first_at(tool, "name", "type")): tool for tool in offered_tools(body)}


def _in_tools(new: dict[str, Any], old: dict[str, Any]) -> Iterator[FirstDifference]:
    for name in {**new, **old}:
        if name not in old:
            yield plainly("tool_schema", f"The model is offered a new tool, `{name}`.", name)
        elif name not in new:
            yield plainly("tool_schema", f"The model is no longer offered `{name}`.", name)
        elif (said := first_at(new[name], "description")) != (before := first_at(old[name], "description")):
            summary, detail = f"The description of `{name}` changed.", "is described as {}, where main had {}."
            yield _quoted("tool_schema", summary, detail, said or "", before or "", name)
        elif text_of(new[name]) != text_of(old[name]):
            summary, detail = f"The schema of `{name}` changed.", "has the schema {}, where main had {}."
            yield _quoted("tool_schema", summary, detail, new[name], old[name], name)
    if list(new) != list(old):
        yield plainly("tool_schema", "The tools are offered in another order.")


def _in_messages(new: list[Any], old: list[Any]) -> Iterator[FirstDifference]:
    calls = [[call for call, _ in paired(map(parts_of, messages))[0]] for messages in (new, old)]
    for call, before in zip(*calls, strict=False):
        if call.name == before.name and (found := _in_call(call, before)):
            yield found
    for message, before in zip_longest(new, old, fillvalue=""):
        if text_of(message) != text_of(before):
            words = [words_of(message), words_of(before)]
            shown = words if words[0] != words[1] else [message, before]
            detail = "The model was sent {}, where main sent {}."
            yield _quoted("messages", "The model was sent other messages.", detail, shown[0], shown[1])


def _settings(request: dict[str, Any]) -> dict[str, Any]:
    found = dict(request["settings"])
    for name, value in (request["body"] or {}).items():
        found |= value if name in _GROUPS and isinstance(value, dict) else {name: value}
    return found


def _quoted(
    kind: DifferenceKind,
    summary: str,
    detail: str,
    new: Any,
    old: Any,
    subject: str | None = None,
    may_vary: bool = True,
) -> FirstDifference:
    """`detail` has a place for each value, and follows the name of the subject if there is one."""
    sentence = (f"`{subject}` " if subject else "") + detail.format(*map(_marked, (new, old), excerpts(new, old)))
    found = FirstDifference(kind, summary, sentence, subject)
    return _noting_variation(found, new, old) if may_vary else found


def _marked(value: Any, excerpt: str) -> str:
    return f"“{excerpt}”" if isinstance(value, str) and " " in value else excerpt


def _noting_variation(found: FirstDifference, new: Any, old: Any) -> FirstDifference:
    if (variation := varying(new, old)) is None:
        return found
    pattern, text = variation
    advice = f"If it varies from run to run, add `{pattern}` to the suite's `volatile`."
    summary = f"{found.summary} Only a date or an id differs. {advice}"
    detail = f"{found.detail}\nOnly a date or an id differs: {text}. {advice}"
    return FirstDifference(found.kind, summary, detail, found.subject, pattern)
