"""A record of tool calls, and how far it can be taken to hold them all."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from enum import IntEnum
from typing import Any, NamedTuple

from regate.collector.messages.parts import Call, Result, listed, parts_of, unwrapped
from regate.collector.messages.values import as_text, first_at, jsonable, parsed
from regate.datasets.arguments import same_value
from regate.warehouse.records import ToolCall


class Completeness(IntEnum):
    PARTIAL = 0  # a call is known to be missing
    EXCERPT = 1  # a conversation without its prompt, so that its beginning may be gone
    SOME_TOOLS = 2  # only those that passed one place, such as `context.call_tool` or a model's last message
    TEXT_ONLY = 3  # a whole conversation without a call, which is complete if the agent keeps calls there
    COMPLETE = 4


class CallRecord(NamedTuple):
    calls: list[ToolCall] | None  # None: it does not say
    coverage: Completeness


def read_messages(messages: Iterable[Any]) -> CallRecord:
    """Each call with its result. Those of one message were issued together.

    It is complete as far as the messages can tell: whether they are all of them is for the caller to know.
    """
    calls: dict[object, tuple[Call, int]] = {}
    unanswered: list[object] = []
    whole = True
    for step, message in enumerate(_with_sub_agents(messages)):
        for part in parts_of(message):
            if isinstance(part, Call):
                whole &= part.name is not None
                # Some servers use an id again once its call is answered.
                key = next((key for key in unanswered if part.id and _is_same(calls[key][0], part)), None)
                if key is None:
                    unanswered.append(key := object())
                    calls[key] = part, step
                elif calls[key][0].arguments in (None, "", {}):
                    calls[key] = part, calls[key][1]
            elif key := next((key for key in unanswered if _answers(part, calls[key][0])), None):
                unanswered.remove(key)
                calls[key] = replace(calls[key][0], result=part.content, error=part.error), calls[key][1]
            elif not any(_answers(part, call) for call, _ in calls.values() if part.id):
                whole = False  # its call was trimmed away, though the result may still name the tool
                calls[object()] = Call(part.name, None, part.id, part.content, part.error), step
    made = [tool_call(call, step) for call, step in calls.values() if call.name and not _is_the_answer(call)]
    return CallRecord(made, Completeness.COMPLETE if whole else Completeness.PARTIAL)


def tool_call(call: Call, step: int | None = None) -> ToolCall:
    return ToolCall(
        name=call.name or "",
        arguments=parsed(call.arguments) if isinstance(call.arguments, str) else jsonable(call.arguments),
        result=jsonable(call.result),
        error=as_text(call.error) if call.error else None,
        step=step,
    )


def merged(*sources: Sequence[ToolCall]) -> list[ToolCall]:
    """The fullest account of a trial's calls, with any that only another account has."""
    fullest = max(sources, key=len)
    calls = [*fullest]
    for source in (source for source in sources if source is not fullest):
        unmatched = dict(enumerate(calls))
        for call in source:
            twin = next((index for index, other in unmatched.items() if _agree(call, other)), None)
            if twin is None:
                calls.append(call.model_copy(update={"step": None}))
            elif unmatched.pop(twin).arguments is None:
                calls[twin] = calls[twin].model_copy(update={"arguments": call.arguments})
    return sorted(calls, key=lambda call: call.turn)


def _agree(call: ToolCall, other: ToolCall) -> bool:
    """On the way from the model to the tool, arguments gain defaults and change their type."""
    first, second = call.arguments, other.arguments
    if call.name != other.name or not (isinstance(first, dict) and isinstance(second, dict)):
        return call.name == other.name
    shared = first.keys() & second.keys()
    return all(same_value(first[key], second[key]) or as_text(first[key]) == as_text(second[key]) for key in shared)


def _with_sub_agents(messages: Iterable[Any]) -> Iterable[Any]:
    """A tool that is itself an agent may hand back its own conversation."""
    for message in messages:
        yield from _with_sub_agents(listed(first_at(unwrapped(message), "artifact.messages", "content.messages")))
        yield message


def _is_the_answer(call: Call) -> bool:
    """pydantic-ai asks for a structured answer in the form of a tool, which runs nothing."""
    return (call.name or "").startswith("final_result") and as_text(call.result) == "Final result processed."


def _is_same(call: Call, other: Call) -> bool:
    if (call.id, call.name) != (other.id, other.name):
        return False
    first, second = tool_call(call).arguments, tool_call(other).arguments
    return not first or not second or same_value(first, second)


def _answers(result: Result, call: Call) -> bool:
    return result.id == call.id if result.id and call.id else result.name in (None, call.name)
