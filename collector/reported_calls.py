"""The tool calls that an agent's reply shows: in a list of its own, or in the messages of a model."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from regate.collector.failures import UnscoredError
from regate.collector.values import as_text, first_at, jsonable, parsed, value_at
from regate.warehouse.records import ToolCall

_USER_ROLES = ("user", "human")
_MODEL_ROLES = ("assistant", "ai", "AIMessageChunk")


def listed_calls(reply: Any) -> list[ToolCall] | None:
    """None when the reply does not say. Nor does a model's last message, whose list is empty after any calls."""
    if isinstance(steps := value_at(reply, "intermediate_steps"), list):  # LangChain's (action, result) pairs
        return [_call(value_at(step, "0"), outcome={"result": value_at(step, "1")}) for step in steps]
    calls = None if value_at(reply, "tool_call_chunks") else value_at(reply, "tool_calls")  # chunks hold half a call
    if calls is not None and not isinstance(calls, list | tuple):
        raise UnscoredError(f"The reply's `tool_calls` is a {type(calls).__name__}, where a list is needed.")
    if calls is None or (not calls and _role(reply) in _MODEL_ROLES):
        return None
    return [_call(call) for call in calls]


def messages_of_turn(reply: Any) -> Sequence[Any]:
    """The messages since the user last spoke, as LangGraph, OpenAI, Anthropic and Bedrock write them."""
    if completion := first_at(reply, "choices.0.message", "output.message"):
        return [completion]
    if _role(reply) in _MODEL_ROLES:
        return [reply]
    messages = value_at(reply, "messages")
    if not isinstance(messages, list | tuple):
        return []
    asked = max((index for index, message in enumerate(messages) if _is_prompt(message)), default=-1)
    return messages[asked + 1 :]


def calls_in(messages: Sequence[Any]) -> list[ToolCall]:
    """Those of one message were issued together."""
    outcomes = dict(outcome for message in messages for outcome in _outcomes(message))
    return [
        _call(use, step, outcomes.get(str(first_at(use, "id", "toolUseId"))))
        for step, message in enumerate(messages)
        for use in value_at(message, "tool_calls") or _blocks(message, "tool_use", "toolUse")
    ]


def merged(*sources: Sequence[ToolCall]) -> list[ToolCall]:
    """The fullest account of a trial's calls, with any that only another account has."""
    calls = [*max(sources, key=len)]
    for source in sources:
        unmatched = Counter(call.name for call in calls)
        for call in source:
            unmatched[call.name] -= 1
            if unmatched[call.name] < 0:
                calls.append(call.model_copy(update={"step": None}))
    return sorted(calls, key=lambda call: call.turn)


def is_from_others(message: Any) -> bool:
    """Whether it holds the words of the user or a tool, which are no part of the answer."""
    return _role(message) in (*_USER_ROLES, "tool", "tool_result")


def _role(message: Any) -> Any:
    return first_at(message, "role", "type")


def _is_prompt(message: Any) -> bool:
    return _role(message) in _USER_ROLES and not any(_outcomes(message))


def _blocks(message: Any, kind: str, bedrock_key: str) -> Iterator[Any]:
    content = value_at(message, "content")
    for block in content if isinstance(content, list) else ():
        if found := block if value_at(block, "type") == kind else value_at(block, bedrock_key):
            yield found


def _outcomes(message: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    """The results and errors of tools, by the id of their call."""
    for answer in [message] if _role(message) == "tool" else _blocks(message, "tool_result", "toolResult"):
        failed = value_at(answer, "is_error") or value_at(answer, "status") == "error"
        call_id = first_at(answer, "tool_call_id", "tool_use_id", "toolUseId")
        yield str(call_id), {"error" if failed else "result": value_at(answer, "content")}


def _call(item: Any, step: int | None = None, outcome: Any = None) -> ToolCall:
    name = item if isinstance(item, str) else first_at(item, "name", "function.name", "tool", "tool_name")
    if not isinstance(name, str):
        raise UnscoredError("One of the reply's tool calls has no `name`.")
    arguments = first_at(item, "arguments", "function.arguments", "args", "input", "parameters", "tool_input")
    error, own_step = value_at(outcome or item, "error"), value_at(item, "step")
    return ToolCall(
        name=name,
        arguments=parsed(arguments) if isinstance(arguments, str) else jsonable(arguments),
        result=jsonable(first_at(outcome or item, "result", "output")),
        error=as_text(error) if error else None,
        step=own_step if isinstance(own_step, int) else step,
    )
