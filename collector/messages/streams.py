"""The tool calls in a stream, where one may arrive whole or in fragments."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from regate.collector.messages.bodies import listed_calls, messages_of_turn
from regate.collector.messages.parts import TOOL_ROLES, Call, listed, parts_of, read_call, role_of
from regate.collector.messages.record import CallRecord, Completeness, merged, read_messages
from regate.collector.messages.values import first_at, value_at

Fragment = tuple[Any, Call]  # its place in the model's reply; with a name it begins a call, and else it continues one


def streamed_calls(events: Sequence[Any], prompts: Sequence[Any] = ()) -> CallRecord:
    declared = [calls for event in events if (calls := _listed(event)) is not None]
    messages: list[Any] = []
    begun: dict[Any, dict[str, Any]] = {}
    states: list[list[Any]] = []
    for event in events:
        fragments = list(_fragments(event))
        for place, piece in fragments:
            if piece.name and not (piece.id and piece.id == value_at(begun.get(place), "id")):
                begun[place] = {"type": "tool_call", "name": piece.name, "id": piece.id}
                messages.append(begun[place])
            if place in begun and piece.arguments:
                so_far = begun[place].get("arguments")
                joins = isinstance(so_far, str) and isinstance(piece.arguments, str)
                begun[place]["arguments"] = so_far + piece.arguments if joins else piece.arguments
        for held in () if fragments else _holders(event):
            turn = messages_of_turn(held, prompts)
            if turn.whole:
                states.append(turn.messages)
            else:
                messages += turn.messages
    records = [read_messages(each) for each in (*reversed(states), messages)]  # later states have more results
    shown = merged(*(record.calls or () for record in records))
    if declared:
        return CallRecord(merged([call for calls in declared for call in calls], shown), Completeness.COMPLETE)
    if any(record.coverage is Completeness.PARTIAL for record in records):
        return CallRecord(shown, Completeness.PARTIAL)
    reach = Completeness.SOME_TOOLS if not states else Completeness.COMPLETE if shown else Completeness.TEXT_ONLY
    return CallRecord(shown or None, reach)


def _listed(event: Any) -> Any:
    return None if role_of(event) in TOOL_ROLES else listed_calls(event)


def _holders(event: Any) -> list[Any]:
    """LangGraph sends a node's update under the node's name, and OpenAI a finished item under `item`."""
    if isinstance(event, tuple):  # LangGraph's (mode, update) and (chunk, metadata)
        return [held for part in event for held in _holders(part)]
    updates = event.values() if isinstance(event, Mapping) else ()
    nodes = [update for update in updates if value_at(update, "messages")]
    return nodes or [first_at(event, "item") or event]


def _fragments(event: Any) -> Iterator[Fragment]:
    if isinstance(event, tuple):
        yield from (fragment for part in event for fragment in _fragments(part))
        return
    if isinstance(inner := value_at(event, "event"), Mapping):  # Strands wraps Bedrock's
        event = inner
    for chunk in listed(first_at(event, "choices.0.delta.tool_calls", "tool_call_chunks")):
        yield value_at(chunk, "index"), read_call(chunk)
    if (legacy := value_at(event, "choices.0.delta.function_call")) is not None:
        yield None, read_call(legacy)
    for part in parts_of(value_at(event, "content_block")):  # Anthropic
        if isinstance(part, Call):
            yield value_at(event, "index"), part
    if (piece := value_at(event, "delta.partial_json")) is not None:
        yield value_at(event, "index"), Call(None, piece)
    if (use := first_at(event, "contentBlockStart.start.toolUse", "contentBlockDelta.delta.toolUse")) is not None:
        place = first_at(event, "contentBlockStart.contentBlockIndex", "contentBlockDelta.contentBlockIndex")
        yield place, read_call(use)
