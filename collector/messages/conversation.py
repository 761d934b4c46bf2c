"""A trial's tool calls, from the responses that asked for them and the later requests that answered them."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from regate.collector.messages.parts import Call, Result, listed, parts_of
from regate.collector.messages.record import paired, tool_call
from regate.collector.messages.responses import ModelExchange
from regate.collector.messages.values import as_text, first_at, parsed
from regate.warehouse.records import ToolCall

# How frameworks name and describe the tool that takes a structured answer. pydantic-ai adds a type's name to its own;
# with a function's name there, code runs.
_ANSWER_TOOL = re.compile(
    r"(?:final_result(?:_[A-Z]\w*|_(?:text|str|int|float|bool|list|dict))?|json_tool_call)\n"  # pydantic-ai, LiteLLM
    r"|set_model_response\nSet your final response"  # Google ADK
    r"|.*\nIMPORTANT: This StructuredOutputTool"  # Strands
)
_ANSWER_TAKEN = re.compile("Final result processed|Returning structured response:")  # pydantic-ai, LangChain
_ANSWER_SET_ASIDE = re.compile(r"Output (?:tool )?(?:not used|processed)|.*Fix the errors and try again", re.DOTALL)
_REFUSAL = re.compile(
    "error|unknown|not (?:found|a valid|available)|no such", re.IGNORECASE
)  # in any framework's words


@dataclass(slots=True, eq=False)
class Asked:
    """A tool call, and the model call that showed it."""

    call: Call
    exchange: ModelExchange
    step: int
    answered: bool = False

    @property
    def recorded(self) -> ToolCall:
        call = replace(self.call, result=_plain(self.call.result), error=_plain(self.call.error))
        told = as_text(call.error or call.result)
        if call.name not in self.exchange.request.tools and call.name and call.name in told and _REFUSAL.search(told):
            call = replace(call, result=None, error=f"The tool {call.name} is not on offer: {told}")
        return tool_call(call, self.step).model_copy(update={"turn": self.exchange.call.turn})

    def is_the_answer(self, result: Any, replies: Sequence[str]) -> bool:
        """Whether it only hands over a structured answer, and so runs nothing. `result` is from any account."""
        request, name = self.exchange.request, self.call.name or ""
        told = None if result is None else as_text(result)
        if told and _ANSWER_TAKEN.match(told):
            return True
        if name in request.tools and is_answer_tool(name, request.tools[name]):
            return not (name.startswith("final_result") and told) or bool(_ANSWER_SET_ASIDE.match(told or ""))
        return request.forces_a_call and told is None and self.call.arguments in map(parsed, replies)


def is_answer_tool(name: str, description: str) -> bool:
    return _ANSWER_TOOL.match(f"{name}\n{description}") is not None


class Conversation:
    """Its sub-agents' too, whose calls come between the call that began them and the next."""

    def __init__(self, exchanges: Sequence[ModelExchange]) -> None:
        self.asked: list[Asked] = []
        self.has_stray_result = False  # of a call that was seen nowhere
        self._parts: dict[str, list[Call | Result]] = {}  # each request repeats the messages of the one before
        for exchange in exchanges:
            self._read_history(exchange)
            step = self._next_step(exchange)
            self.asked += [Asked(_decoded(call), exchange, step, call.hosted) for call in exchange.calls]

    def _read_history(self, exchange: ModelExchange) -> None:
        """Before the prompt, a call that no response made is an example. After it, the agent made it by other means."""
        start = exchange.request.after_prompt
        found, _ = paired(map(self._parts_of, exchange.request.messages))
        history = [(_decoded(call), index >= start) for call, index in found]
        unclaimed = self.asked[::-1]
        for fits in (_is_identical, _has_its_id, _has_its_arguments):
            history = [each for each in history[::-1] if not _claim(each[0], unclaimed, fits)][::-1]
        unclaimed = [each for each in unclaimed if each.exchange.call.turn == exchange.call.turn]
        for call, is_recent in history:
            if not is_recent or _claim(call, unclaimed, _has_its_name):
                continue
            if call.name:
                self.asked.append(Asked(call, exchange, self._next_step(exchange), answered=True))
            else:
                self.has_stray_result = True

    def _parts_of(self, message: Any) -> list[Call | Result]:
        if (key := repr(message)) not in self._parts:
            self._parts[key] = list(parts_of(message))
        return self._parts[key]

    def _next_step(self, exchange: ModelExchange) -> int:
        return 1 + max((each.step for each in self.asked if each.exchange.call.turn == exchange.call.turn), default=-1)


def _claim(call: Call, unclaimed: list[Asked], fits: Callable[[Call, Call], bool]) -> bool:
    """Give the result to the newest call that fits, preferring one that has none."""
    fitting = [each for each in unclaimed if fits(call, each.call)]
    if not fitting:
        return False
    unclaimed.remove(asked := min(fitting, key=lambda each: each.answered))
    if not asked.answered and (call.result is not None or call.error):
        asked.call, asked.answered = replace(asked.call, result=call.result, error=call.error), True
    return True


# Gemini gives no ids, some servers repeat one, and frameworks rewrite ids and arguments.
def _is_identical(call: Call, other: Call) -> bool:
    return call.id == other.id and _has_its_arguments(call, other)


def _has_its_id(call: Call, other: Call) -> bool:
    return call.id is not None and call.id == other.id and call.name in (None, other.name)


def _has_its_arguments(call: Call, other: Call) -> bool:
    return call.name == other.name and (call.arguments or {}) == (other.arguments or {})


def _has_its_name(call: Call, other: Call) -> bool:
    return call.name == other.name and not (call.id and other.id)


def _decoded(call: Call) -> Call:
    return replace(call, arguments=parsed(call.arguments)) if isinstance(call.arguments, str) else call


def _plain(result: Any) -> Any:
    """What the tool returned, out of the text or the single block that carried it."""
    if len(blocks := listed(result)) == 1 and (inner := first_at(blocks[0], "text", "json")) is not None:
        result = inner
    return parsed(result) if isinstance(result, str) and result.startswith(("{", "[")) else result
