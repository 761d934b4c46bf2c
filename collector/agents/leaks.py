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
        self._running: dict[str, set[str]] = {}  # the prompts of each session in flight
        self.any_found = False
        self._examples: set[str] | None = None  # the agent's own: sent before any trial could have left them

    def begin(self, attempt: LiveTrial) -> None:
        self._running[attempt.session_id] = prompts = _prompts(attempt)
        self._asked.update(dict.fromkeys(prompts, attempt.scenario.id))

    def end(self, attempt: LiveTrial) -> None:
        del self._running[attempt.session_id]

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
        foreign = users - own - self._examples
        if any(prompt in text for prompt in own for text in users):
            leaks = [Leak(self._asked[text], bool(self._answers[text].intersection(said) - {""})) for text in foreign]
        else:  # it may be this one's translation or summary, unless another trial is waiting for an answer to it
            awaited = (text for text in foreign if any(text in prompts for prompts in self._running.values()))
            leaks = [Leak(self._asked[text], with_answer=False) for text in awaited]
        self.any_found |= bool(leaks)
        return max(leaks, key=lambda leak: leak.with_answer, default=None)


def _prompts(attempt: LiveTrial) -> set[str]:
    return {turn.input.strip() for turn in attempt.scenario.turns if isinstance(turn.input, str)}
