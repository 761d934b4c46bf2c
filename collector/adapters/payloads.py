"""The JSON that a remote agent is sent for a turn."""

import json
import re
from typing import Any

from regate.collector.adapters.interface import LiveTrial
from regate.collector.worker.parameters import messages_of, payload_of
from regate.datasets.support.errors import RegateError
from regate.datasets.support.validation import did_you_mean

_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_PINNED = ("language", "role", "tools", "fixtures")


def payload_for(attempt: LiveTrial, template: Any = None) -> Any:
    """For the attempt's next turn. Without a template, an input that is a mapping is the whole payload."""
    turn = len(attempt.responses)
    prompt = attempt.scenario.turns[turn].input
    context = attempt.scenario.context.model_dump(mode="json", exclude_defaults=True)
    if template is None:
        return payload_of(prompt, attempt.session_id, context)
    messages = messages_of(zip(attempt.prompts, attempt.responses, strict=False), prompt)
    values = {"prompt": prompt, "messages": messages, "session_id": attempt.session_id, "turn": turn}
    return _filled(template, values | {"context": context} | {name: context.get(name) for name in _PINNED})


def _filled(template: Any, values: dict[str, Any]) -> Any:
    """A placeholder that stands alone keeps its value's type. What is filled in is never searched for more."""

    def value(found: re.Match[str]) -> Any:
        if found[1] not in values:
            hint = did_you_mean(found[1], values) or f" There are {', '.join(values)}."
            raise RegateError(f"The payload template has an unknown placeholder {found[0]}.{hint}")
        return values[found[1]]

    if isinstance(template, dict):
        return {key: _filled(item, values) for key, item in template.items()}
    if isinstance(template, list):
        return [_filled(item, values) for item in template]
    if not isinstance(template, str):
        return template
    if whole := _PLACEHOLDER.fullmatch(template):
        return value(whole)
    return _PLACEHOLDER.sub(lambda found: prompt_text(value(found)), template)


def prompt_text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)
