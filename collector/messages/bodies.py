"""Where a reply, or the body of a model call, keeps its messages, and which of them belong to this turn."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from regate.collector.failures import UnscoredError
from regate.collector.messages.parts import (
    MODEL_ROLES,
    USER_ROLES,
    Call,
    Result,
    listed,
    parts_of,
    read_call,
    role_of,
    text_of,
    unwrapped,
)
from regate.collector.messages.record import CallRecord, Completeness, merged, read_messages, tool_call
from regate.collector.messages.values import first_at, value_at
from regate.warehouse.records import ToolCall

_CONVERSATIONS = ("messages", "contents", "history", "chat_history")
_WRAPPERS = ("response", "result", "output", "message", "data", "state")
_DEEPEST = 4


class Messages(NamedTuple):
    messages: list[Any]
    reach: Completeness = Completeness.SOME_TOOLS

    @property
    def whole(self) -> bool:
        """Whether they reach back to the turn's prompt."""
        return self.reach is Completeness.COMPLETE


def calls_of(reply: Any, turn: Messages) -> CallRecord:
    """What the reply lists and what its messages show. A list of its own is its word that there were no others."""
    shown, coverage = read_messages(turn.messages)
    if (declared := listed_calls(reply)) is not None:
        return CallRecord(merged(declared, shown or ()), Completeness.COMPLETE)
    reach = Completeness.TEXT_ONLY if turn.whole and not shown else turn.reach
    return CallRecord(shown or (None if coverage else []), min(coverage, reach))


def listed_calls(reply: Any) -> list[ToolCall] | None:
    """None when the reply does not say. Nor does a model's message, whose list holds only its own calls."""
    if isinstance(steps := value_at(reply, "intermediate_steps"), list):  # LangChain's (action, result) pairs
        pairs = [(read_call(value_at(step, "0")), value_at(step, "1")) for step in steps]
        return [_named(Call(call.name, call.arguments, result=result)) for call, result in pairs]
    calls = None if value_at(reply, "tool_call_chunks") else value_at(reply, "tool_calls")
    if calls is not None and not isinstance(calls, list | tuple):
        raise UnscoredError(f"The reply's `tool_calls` is a {type(calls).__name__}, where a list is needed.")
    if calls is None or role_of(reply) in MODEL_ROLES:
        return None
    return [_named(read_call(call), value_at(call, "step")) for call in calls]


def messages_of_turn(reply: Any, prompts: Sequence[Any] = (), depth: int = _DEEPEST) -> Messages:
    """`prompts` are those of the trial so far, the last being this turn's."""
    if reply is None or isinstance(reply, str) or not depth:
        return Messages([])
    if isinstance(items := value_at(reply, "new_items"), list):  # OpenAI Agents
        return Messages(items, Completeness.COMPLETE)
    if callable(new_messages := getattr(reply, "new_messages", None)):  # pydantic-ai
        return Messages(listed(new_messages()), Completeness.COMPLETE)
    answers = completions(reply)
    if history := listed(first_at(reply, "automatic_function_calling_history", "automaticFunctionCallingHistory")):
        return _since_prompt([*history, *answers], prompts)
    for held in (reply, *(value_at(reply, key) for key in _CONVERSATIONS)):
        if any(map(_is_message, listed(held))):
            return _since_prompt(listed(held), prompts)
    if answers:
        return Messages(answers)
    inner = (messages_of_turn(value_at(reply, key), prompts, depth - 1) for key in _WRAPPERS)
    return max(inner, key=lambda found: (found.whole, len(found.messages)))


def completions(reply: Any) -> list[Any]:
    """What one call of a model answered: OpenAI's choices, Gemini's candidates, or the message itself."""
    choices = [first_at(each, "message", "content") for each in listed(first_at(reply, "choices", "candidates"))]
    is_message = role_of(reply) in MODEL_ROLES and value_at(reply, "output") is None
    if is_message or (value_at(reply, "tool_calls") is None and any(map(_is_linked, parts_of(reply)))):
        return [reply]
    return [choice for choice in choices if choice is not None and not isinstance(choice, str)]


def _is_linked(part: Call | Result) -> bool:
    """A structured answer may happen to have the type `tool`."""
    return bool(part.id) or isinstance(part, Call)


def _is_message(value: Any) -> bool:
    return role_of(value) in (*USER_ROLES, *MODEL_ROLES) or any(map(_is_linked, parts_of(value)))


def _since_prompt(messages: list[Any], prompts: Sequence[Any]) -> Messages:
    """Not since a user last spoke, because workers and reflection steps report in the user's role too."""
    spoken = {index: text_of(message).strip() for index, message in enumerate(messages) if _is_users(message)}
    prompt = first_at(prompts[-1], "prompt") or prompts[-1] if prompts else None
    if isinstance(prompt, str):
        fitting = [index for index, text in spoken.items() if text == prompt.strip()]
        fitting = fitting or [index for index, text in spoken.items() if prompt.strip() in text]
        fitting = fitting[: prompts.count(prompts[-1])]
    else:
        fitting = [index for index in spoken if not value_at(unwrapped(messages[index]), "name")]
        fitting = fitting[: len(prompts) or None]
    return (
        Messages(messages[fitting[-1] + 1 :], Completeness.COMPLETE)
        if fitting
        else Messages(messages, Completeness.EXCERPT)
    )


def _is_users(message: Any) -> bool:
    return role_of(message) in USER_ROLES and not any(isinstance(part, Result) for part in parts_of(message))


def _named(call: Call, step: Any = None) -> ToolCall:
    if not call.name:
        raise UnscoredError("One of the reply's tool calls has no `name`.")
    return tool_call(call, step if isinstance(step, int) else None)
