"""A record of tool calls, and how far it can be taken to hold them all."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from enum import IntEnum
from typing import TYPE_CHECKING, Any, NamedTuple

from regate.collector.messages.parts import Call, Result, listed, parts_of, unwrapped
from regate.collector.messages.values import as_text, first_at, jsonable, parsed
from regate.datasets.arguments import same_value
from regate.datasets.tool_names import covers
from regate.warehouse.records import ToolCall

if TYPE_CHECKING:
    from regate.datasets.scenario import Scenario

UNKNOWN_TURN = -1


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
    calls, whole = paired(map(parts_of, _with_sub_agents(messages)))
    made = [tool_call(call, step) for call, step in calls if call.name and not _is_the_answer(call)]
    return CallRecord(made, Completeness.COMPLETE if whole else Completeness.PARTIAL)


def paired(messages: Iterable[Iterable[Call | Result]]) -> tuple[list[tuple[Call, int]], bool]:
    """Each call with its result and its message's index, and whether every call is there with its name."""
    calls: dict[object, tuple[Call, int]] = {}
    unanswered: list[object] = []
    whole = True
    for step, parts in enumerate(messages):
        for part in parts:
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
    return list(calls.values()), whole


def tool_call(call: Call, step: int | None = None) -> ToolCall:
    return ToolCall(
        name=call.name or "",
        arguments=parsed(call.arguments) if isinstance(call.arguments, str) else jsonable(call.arguments),
        result=jsonable(call.result),
        error=as_text(call.error) if call.error else None,
        step=step,
    )


def in_unknown_turns(calls: Iterable[ToolCall], scenario: "Scenario") -> list[ToolCall]:
    """Calls whose turns are only a guess. Where one turn expects something, a guess must not decide its check."""
    if len(scenario.turns) == 1 or not any(turn.expects_of_calls for turn in scenario.turns):
        return list(calls)
    return [call.model_copy(update={"turn": UNKNOWN_TURN}) for call in calls]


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


def overlaid(
    asked: Sequence[ToolCall], reported: Sequence[ToolCall], constrained: Collection[str]
) -> list[tuple[int | None, ToolCall]]:
    """The calls that a model asked for, with their indexes, and among them those that only the agent reported.

    The model's account has the turns and steps, and the agent's what each tool got and gave. Where they differ on the
    arguments of a `constrained` tool, both are kept, so that both are checked.
    """
    if not asked:
        return [(None, call) for call in reported]
    tests: tuple[Callable[[ToolCall, ToolCall], bool], ...] = (
        lambda one, other: one.turn == other.turn and one.arguments == other.arguments,
        lambda one, other: one.turn == other.turn and _agree(one, other),
        _agree,
        lambda one, other: one.turn == other.turn and not any(covers(name, one.name) for name in constrained),
    )
    twins: dict[int, int] = {}
    free = dict(enumerate(asked))
    for fits in tests:
        for own, call in enumerate(reported):
            fitting = (index for index, other in free.items() if other.name == call.name and fits(call, other))
            if own not in twins and (twin := next(fitting, None)) is not None:
                twins[own] = twin
                del free[twin]
    calls = dict(enumerate(asked)) | {twin: _as_it_ran(asked[twin], reported[own]) for own, twin in twins.items()}
    placed: list[tuple[tuple[int, int, int], int | None, ToolCall]] = [
        ((call.turn, index, 1), index, call) for index, call in calls.items()
    ]
    for own, call in enumerate(reported):
        if own not in twins:
            before = min((twin for later, twin in twins.items() if later > own), default=len(asked))
            placed.append(((call.turn, before, 0), None, call.model_copy(update={"step": None})))
    return [(index, call) for _, index, call in sorted(placed, key=lambda each: each[0])]


def _as_it_ran(asked: ToolCall, reported: ToolCall) -> ToolCall:
    arguments = asked.arguments if reported.arguments is None else reported.arguments
    if isinstance(asked.arguments, dict) and isinstance(arguments, dict):
        arguments = asked.arguments | arguments
    outcome = asked if reported.result is None and not reported.error else reported
    return asked.model_copy(update={"arguments": arguments, "result": outcome.result, "error": outcome.error})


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
