"""Notices one trial's conversation in another's requests to a model."""

from collections import defaultdict
from typing import NamedTuple

from regate.collector.adapters.interface import LiveTrial
from regate.collector.messages.model_calls import ModelCall
from regate.collector.messages.parts import USER_ROLES, role_of
from regate.collector.messages.requests import read_request, words_of


class Leak(NamedTuple):
    scenario_id: str  # whose prompt it was
    with_answer: bool  # that trial's answer came with it


class Leaks:
    def __init__(self) -> None:
        self._asked: dict[str, str] = {}  # each prompt that a trial has begun with, and its scenario
        self._answers: defaultdict[str, set[str]] = defaultdict(set)
        self._examples: set[str] | None = None  # the agent's own: sent before any trial could have left them

    def begin(self, attempt: LiveTrial) -> None:
        self._asked.update(dict.fromkeys(_prompts(attempt), attempt.scenario.id))

    def answered(self, prompt: object, response: str) -> None:
        if isinstance(prompt, str) and self._examples is not None:
            self._answers[prompt.strip()].add(response.strip())

    def found_in(self, call: ModelCall, attempt: LiveTrial) -> Leak | None:
        messages, own = read_request(call).messages, _prompts(attempt)
        said = [words_of(message).strip() for message in messages]
        users = {text for text, message in zip(said, messages, strict=True) if role_of(message) in USER_ROLES}
        if self._examples is None:
            self._examples = users - own
        self._examples |= users - self._asked.keys()
        # Without its own prompt beside it, it may be this one's translation or summary.
        foreign = users - own - self._examples if any(prompt in text for prompt in own for text in users) else ()
        leaks = [Leak(self._asked[text], bool(self._answers[text].intersection(said) - {""})) for text in foreign]
        return max(leaks, key=lambda leak: leak.with_answer, default=None)


def _prompts(attempt: LiveTrial) -> set[str]:
    return {turn.input.strip() for turn in attempt.scenario.turns if isinstance(turn.input, str)}
