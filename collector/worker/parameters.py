"""What each parameter of an agent's function asks for, by its name and place."""

import inspect
from collections.abc import Callable, Iterable
from copy import deepcopy
from typing import Any

from regate.datasets.agents import Context
from regate.datasets.support.errors import RegateError

_OF_THE_SESSION = {
    **{name: name for name in ("context", "session_id", "history", "language", "role", "tools", "fixtures")},
    **dict.fromkeys(("thread_id", "conversation_id", "chat_id", "user_id"), "session_id"),
    **dict.fromkeys(("chat_history", "conversation_history"), "history"),
    "ctx": "context",
}
_WHOLE_INPUTS = ("payload", "messages")
# An optional first parameter with another name is an option of a function that builds the agent.
_INPUTS = (*_WHOLE_INPUTS, "prompt", "message", "question", "query", "input", "text")


class Parameters:
    def __init__(self, function: Callable[..., Any], agent: str) -> None:
        self._positional: list[str] = []
        self._named: dict[str, str] = {}
        for index, parameter in enumerate(inspect.signature(function).parameters.values()):
            if (what := _meaning(parameter, index, agent)) is None:
                continue
            if len(self._positional) == index and parameter.kind != parameter.KEYWORD_ONLY:
                self._positional.append(what)
            else:
                self._named[parameter.name] = what
        given = {*self._positional, *self._named.values()}
        self.takes_input = not given.isdisjoint(("prompt", *_WHOLE_INPUTS))
        self.takes_context = "context" in given
        self.takes_pins = not given.isdisjoint(("fixtures", "tools", "payload"))  # other than in the context

    def arguments(self, prompt: Any, context: Context, pinned: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """Positional and named. `pinned` is the scenario's context as JSON."""
        positional = [_value(what, prompt, context, pinned) for what in self._positional]
        return positional, {name: _value(what, prompt, context, pinned) for name, what in self._named.items()}


def payload_of(prompt: Any, session_id: str, pinned: dict[str, Any]) -> dict[str, Any]:
    """What an HTTP agent is sent. An input that is a mapping is the whole payload."""
    asked = prompt if isinstance(prompt, dict) else {"prompt": prompt, "session_id": session_id}
    return {"context": pinned, **asked} if pinned else asked


def messages_of(history: Iterable[tuple[Any, str]], prompt: Any) -> list[dict[str, Any]]:
    """The conversation up to the prompt, as chat APIs take it."""
    messages = []
    for earlier, response in history:
        messages += [{"role": "user", "content": earlier}, {"role": "assistant", "content": response}]
    return [*messages, {"role": "user", "content": prompt}]


def _meaning(parameter: inspect.Parameter, index: int, agent: str) -> str | None:
    name, kind = parameter.name, parameter.kind
    if kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
        return "prompt" if index == 0 and kind == parameter.VAR_POSITIONAL else None
    required = parameter.default is parameter.empty
    if name in _OF_THE_SESSION and (required or parameter.default is None):
        return _OF_THE_SESSION[name]
    if index == 0 and (required or name in _INPUTS):
        return name if name in _WHOLE_INPUTS else "prompt"
    if required and index > 1:
        raise RegateError(
            f"The agent {agent} needs an argument {name!r}. "
            "Write it as `def agent(prompt)` or `def agent(prompt, context)`."
        )
    return "context" if required else None


def _value(what: str, prompt: Any, context: Context, pinned: dict[str, Any]) -> Any:
    """An input is copied, since the history keeps it."""
    if what == "prompt":
        return prompt if isinstance(prompt, str) else deepcopy(prompt)
    if what == "payload":
        return deepcopy(payload_of(prompt, context.session_id, pinned))
    if what == "messages":
        return deepcopy(messages_of(context.history, prompt))
    return context if what == "context" else getattr(context, what)
