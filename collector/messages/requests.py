"""What a request to a model holds: the conversation so far and the tools on offer."""

import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote, urlsplit

from regate.collector.messages.model_calls import ModelCall
from regate.collector.messages.parts import USER_ROLES, listed
from regate.collector.messages.values import first_at, parsed, value_at

_MODEL_IN_PATH = re.compile(r"/model/(.+)/[a-z-]+$|/models/([^/]+):\w+$|/deployments/([^/]+)/")
_FREE_CHOICES = ("auto", "none", "validated", "mode_unspecified")


@dataclass(frozen=True, slots=True)
class ModelRequest:
    model: str | None
    messages: list[Any]
    tools: dict[str, str]  # the description of each
    forces_a_call: bool

    @property
    def after_prompt(self) -> int:
        """The index of the first message since a user last spoke. Examples and earlier turns come before it."""
        return next((i + 1 for i in reversed(range(len(self.messages))) if _is_prompt(self.messages[i])), 0)

    @property
    def prompt(self) -> str:
        return words_of(self.messages[start - 1]) if (start := self.after_prompt) else ""


def read_request(call: ModelCall) -> ModelRequest:
    body = parsed(call.body.decode(errors="replace"))
    in_path = _MODEL_IN_PATH.search(urlsplit(call.url).path)
    model = unquote(next(filter(None, in_path.groups()))) if in_path else value_at(body, "model")
    messages = first_at(body, "messages", "contents", "input")
    tools = offered_tools(body)
    return ModelRequest(
        model if isinstance(model, str) else None,
        [{"role": "user", "content": messages}] if isinstance(messages, str) else listed(messages),
        {str(first_at(tool, "name", "type")): str(value_at(tool, "description") or "") for tool in tools},
        _forces_a_call(body),
    )


def offered_tools(body: Any) -> list[Any]:
    offered = listed(first_at(body, "tools", "toolConfig.tools", "functions"))
    return [
        first_at(each, "function", "custom", "toolSpec") or each
        for tool in offered
        for each in listed(first_at(tool, "functionDeclarations", "function_declarations")) or [tool]
    ]


def words_of(message: Any) -> str:
    """Its own text, without that of the tools' results in it."""
    content = first_at(message, "content", "parts")
    texts = [content] if isinstance(content, str) else [value_at(block, "text") for block in listed(content)]
    return "".join(text for text in texts if isinstance(text, str))


def _is_prompt(message: Any) -> bool:
    """Results come in the user's role too. A prompt may be only a picture, and Gemini's may have no role."""
    if not isinstance(message, dict) or message.get("role", "user" if "parts" in message else None) not in USER_ROLES:
        return False
    blocks = listed(first_at(message, "content", "parts"))
    results = ("tool_use_id", "toolResult", "functionResponse", "function_response")
    return bool(words_of(message)) or not any(first_at(block, *results) for block in blocks)


def _forces_a_call(body: Any) -> bool:
    choice = first_at(
        body, "tool_choice.type", "tool_choice", "toolConfig.toolChoice", "toolConfig.functionCallingConfig.mode"
    )
    return bool(choice) and (
        "auto" not in choice if isinstance(choice, dict) else str(choice).lower() not in _FREE_CHOICES
    )
