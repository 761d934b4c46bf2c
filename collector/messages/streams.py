"""The tool calls in a stream, where one may arrive whole or in fragments."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from regate.collector.messages.bodies import completions, listed_calls, messages_of_turn
from regate.collector.messages.parts import TOOL_ROLES, Call, listed, parts_of, read_call, role_of
from regate.collector.messages.record import CallRecord, Completeness, merged, read_messages
from regate.collector.messages.values import first_at, value_at

# The events of AG-UI and of Vercel's AI SDK.
_OF_USER_INTERFACES = (
    *("TOOL_CALL_START", "TOOL_CALL_ARGS", "TOOL_CALL_CHUNK"),
    *("tool-input-start", "tool-input-delta", "tool-input-available"),
)
Fragment = tuple[Any, Call]  # its place in the model's reply; with a name it begins a call, and else it continues one


def streamed_calls(events: Sequence[Any], prompts: Sequence[Any] = ()) -> CallRecord:
    declared = [calls for event in events if (calls := _listed(event)) is not None]
    messages: list[Any] = []
    begun: dict[Any, dict[str, Any]] = {}
    states: list[list[Any]] = []
    for event in events:
        fragments = list(_fragments(event))
        messages += _join(fragments, begun)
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


def joined_fragments(events: Sequence[Any]) -> list[Any]:
    """The messages and calls in the stream of one model call."""
    messages: list[Any] = []
    begun: dict[Any, dict[str, Any]] = {}
    items: dict[Any, Any] = {}  # those of OpenAI's Responses, each sent when it begins, when it is done and at the end
    for event in events:
        if fragments := list(_fragments(event)):
            messages += _join(fragments, begun)
        elif (item := value_at(event, "item")) is not None:
            items[str(value_at(event, "output_index"))] = item
        elif value_at(event, "type") == "response.function_call_arguments.delta":
            if isinstance(item := items.get(str(event.get("output_index"))), dict):
                item["arguments"] = f"{item.get('arguments') or ''}{event.get('delta')}"
        elif output := listed(value_at(event, "response.output")):
            messages += output
            items = {place: item for place, item in items.items() if not any(_is_item(item, each) for each in output)}
        else:
            messages += completions(event) or [first_at(event, "content_block", "message")]
    return [*messages, *items.values()]


def _is_item(item: Any, other: Any) -> bool:
    return bool(first_at(item, "call_id", "id") == first_at(other, "call_id", "id"))


def _join(fragments: Sequence[Fragment], begun: dict[Any, dict[str, Any]]) -> list[dict[str, Any]]:
    """Add each to its call in `begun`, and give the calls that they begin."""
    new = []
    for place, piece in fragments:
        call = begun.get(place)
        if call is None and not (piece.name or piece.id or piece.arguments):
            continue
        if call is None or (piece.name and call["name"] and not (piece.id and piece.id == call["id"])):
            call = begun[place] = {
                "type": "server_tool_call" if piece.hosted else "tool_call",
                "name": None,
                "id": None,
            }
            new.append(call)
        call.update(name=call["name"] or piece.name, id=call["id"] or piece.id)
        if piece.arguments:
            so_far = call.get("arguments")
            joins = isinstance(so_far, str) and isinstance(piece.arguments, str)
            call["arguments"] = so_far + piece.arguments if joins else piece.arguments
    return new


def is_adk_event(event: Any) -> bool:
    return bool(value_at(event, "author") and value_at(event, "content.parts"))


def _listed(event: Any) -> Any:
    return None if role_of(event) in TOOL_ROLES else listed_calls(event)


def _holders(event: Any) -> list[Any]:
    """LangGraph sends a node's update under the node's name, and OpenAI a finished item under `item`."""
    if isinstance(event, tuple):  # LangGraph's (mode, update) and (chunk, metadata)
        return [held for part in event for held in _holders(part)]
    updates = event.values() if isinstance(event, Mapping) else ()
    nodes = [update for update in updates if value_at(update, "messages")]
    return nodes or [first_at(event, "content" if is_adk_event(event) else "item") or event]


def _fragments(event: Any) -> Iterator[Fragment]:
    if isinstance(event, tuple):
        yield from (fragment for part in event for fragment in _fragments(part))
        return
    if isinstance(inner := value_at(event, "event"), Mapping):  # Strands wraps Bedrock's
        event = inner
    for chunk in listed(value_at(event, "tool_call_chunks")):
        yield value_at(chunk, "index"), read_call(chunk)
    for choice in listed(value_at(event, "choices")):
        yield from _fragments_of_choice(choice)
    for part in parts_of(value_at(event, "content_block")):  # Anthropic
        if isinstance(part, Call):
            yield value_at(event, "index"), part
    if (call_id := value_at(event, "toolCallId")) and str(value_at(event, "type")) in _OF_USER_INTERFACES:
        name, piece = first_at(event, "toolCallName", "toolName"), first_at(event, "delta", "inputTextDelta", "input")
        yield call_id, Call(name, piece, call_id)
    if (piece := value_at(event, "delta.partial_json")) is not None:
        yield value_at(event, "index"), Call(None, piece)
    if (use := first_at(event, "contentBlockStart.start.toolUse", "contentBlockDelta.delta.toolUse")) is not None:
        place = first_at(event, "contentBlockStart.contentBlockIndex", "contentBlockDelta.contentBlockIndex")
        yield place, read_call(use)


def _fragments_of_choice(choice: Any) -> Iterator[Fragment]:
    for chunk in listed(value_at(choice, "delta.tool_calls")):
        yield f"{value_at(choice, 'index') or 0}.{value_at(chunk, 'index')}", read_call(chunk)
    if legacy := value_at(choice, "delta.function_call"):
        yield None, read_call(legacy)
