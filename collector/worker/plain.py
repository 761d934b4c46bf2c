"""Copies any library's objects as plain data, which the parent can read without that library."""

import dataclasses
import datetime
import enum
import inspect
import numbers
import warnings
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Any

# The attributes that the readers of replies, messages and scores look for. The rest of an object may be a whole
# agent with its clients and keys.
ATTRIBUTES = frozenset(
    """
    action additional_kwargs answer args arguments artifact automaticFunctionCallingHistory
    automatic_function_calling_history call_id candidates chat_history choices chunk comment completion
    completion_tokens content contentBlockDelta contentBlockIndex contentBlockStart content_block contents custom data
    delta error error_type event executableCode executable_code explanation final_output function functionCall
    functionResponse function_call function_call_arguments function_response history id index input inputParameters
    inputTokens input_parameters input_tokens intermediate_steps invalid_tool_calls is_error item kind message messages
    name new_items output outputTokens output_index output_text output_tokens parameters part_kind partial_json parts
    prompt prompt_tokens raw_item reason reasoning reply response result role score start state status step text token
    tool toolCallId toolCalls toolName toolResult toolUse toolUseId tool_call_chunks tool_call_id tool_calls tool_input
    tool_name tool_outputs tool_result tool_use_id type usage usage_metadata
    content_delta done event_kind execution_order final_answer node_history node_id part part_delta_kind partial results
    inputTextDelta thought toolCallName author block_type blocks error_code error_message raw refusal tasks_output
    artifacts body citationsContent detail errorCode errorMessage force_stop force_stop_reason isError messageStart
    reasoningContent statusCode toolInvocations
    """.split()  # noqa: SIM905
)
_SCALARS = (type(None), bool, int, float, str, bytes)
_DEEPEST = 100
_MOST_NESTED_OBJECTS = 12  # a property may make a new object each time


class Copy:
    """Stands for an object: it has the attributes that readers look for, and the whole as JSON."""

    whole: Any = None  # None if the object has no way to show itself

    def as_json(self) -> Any:
        return object.__repr__(self) if self.whole is None else self.whole

    @property
    def new_messages(self) -> Any:
        """A method, where the object had it."""
        return (lambda: vars(self)["messages_of_run"]) if "messages_of_run" in vars(self) else None


@cache
def _class_named(name: str) -> type[Copy]:
    return type(name, (Copy,), {})


def copy_named(name: str) -> Copy:
    return _class_named(name)()


def copied(value: Any) -> Any:
    """Built-in values stay what they are, and other objects become a `Copy`."""
    return value if type(value) in _SCALARS else _Copier().copy(value, _DEEPEST, _MOST_NESTED_OBJECTS)


def as_json(value: Any) -> Any:
    """Built-in values only. An object becomes its fields, or the text that it prints."""
    return value if type(value) in _SCALARS else _Copier().copy(value, _DEEPEST, 0)


class _Copier:
    def __init__(self) -> None:
        self._done: dict[tuple[int, bool], tuple[Any, Any]] = {}  # with the original, so that its id is not reused

    def copy(self, value: Any, depth: int, objects: int) -> Any:
        if type(value) in _SCALARS:
            return value
        key = id(value), objects > 0
        if key not in self._done:
            self._done[key] = value, "..."  # what it shows where it holds itself
            if depth:
                self._done[key] = value, self._fresh(value, depth - 1, objects)
        return self._done[key][1]

    def _fresh(self, value: Any, depth: int, objects: int) -> Any:
        if isinstance(value, enum.Enum):
            return self.copy(value.value, depth, objects)
        if isinstance(value, str):
            return "".join(value)
        if isinstance(value, numbers.Real):
            return int(value) if isinstance(value, numbers.Integral) else float(value)
        if isinstance(value, Mapping):
            return {_key(key): self.copy(item, depth, objects) for key, item in list(value.items())}
        is_record = objects and hasattr(value, "_fields")
        is_spent = objects and inspect.isgenerator(value)  # a tool's is left for the agent to read
        if is_spent or (isinstance(value, list | tuple | set | frozenset | deque) and not is_record):
            items = [self.copy(item, depth, objects) for item in list(value)]
            return tuple(items) if isinstance(value, tuple) else items
        return self._object(value, depth, objects) if objects else self.copy(_shown(value), depth, 0)

    def _object(self, value: Any, depth: int, objects: int) -> Copy:
        copy = copy_named(type(value).__name__)
        found = _attributes(value) | (
            {str(n): item for n, item in enumerate(value)} if isinstance(value, tuple) else {}
        )
        vars(copy).update({name: self.copy(item, depth, objects - 1) for name, item in found.items()})
        if (whole := self.copy(value, depth, 0)) != object.__repr__(value):
            copy.whole = whole
        return copy


def _key(key: Any) -> Any:
    key = as_json(key)
    return key if type(key) in _SCALARS else str(key)


def _attributes(value: Any) -> dict[str, Any]:
    found = {}
    is_dynamic = hasattr(type(value), "__getattr__") and not hasattr(value, "model_fields_set")
    extra = getattr(value, "__pydantic_extra__", None) or ()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of deprecated attributes
        for name in ATTRIBUTES if is_dynamic else ATTRIBUTES.intersection([*dir(value), *extra]):
            with suppress(Exception):
                if (item := getattr(value, name)) is not None and not callable(item):
                    found[name] = item
    if callable(new_messages := getattr(value, "new_messages", None)):  # pydantic-ai
        found["messages_of_run"] = new_messages()
    return found


def _shown(value: Any) -> Any:
    with suppress(Exception):
        if hasattr(value, "model_dump"):
            return value.model_dump(by_alias=True, warnings=False)
        if dataclasses.is_dataclass(value):
            return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        if isinstance(value, datetime.date | datetime.time):
            return value.isoformat()
        return str(value)
    return object.__repr__(value)
