"""YAML as the values that JSON has, built from libyaml's events.

PyYAML's own loader reads `no` as false and `007` as 7, keeps the last of two equal keys, and has no bound on nesting
(where its C code overflows the stack) or on aliases.
"""

import math
import re
from typing import Any, NoReturn

import yaml

MOST_LEVELS = 64
TOO_DEEP = f"Nested more than {MOST_LEVELS} levels deep."
MOST_REPEATED = 64 * 2**20  # the weight that aliases may add; a value weighs its length and _VALUE_WEIGHT
_VALUE_WEIGHT = 32

Parser = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_WORDS = {"": None, "~": None} | {
    spelling: value
    for word, value in (("null", None), ("true", True), ("false", False))
    for spelling in (word, word.title(), word.upper())
}
_NUMBER = re.compile(r"(?!-0$)-?(?:(?:0|[1-9][0-9]{0,99})(\.[0-9]+)?|(\.[0-9]+))([eE][-+]?[0-9]{1,2})?")
_NUMBER_SIGN = re.compile(r" #[\w-]*\d")  # as in "Where is order #A-1001?"


class RefusedYamlError(yaml.MarkedYAMLError):
    """Well-formed YAML that is ambiguous or past a limit."""


class _Decimal(float):
    spelling: str


def decimal(spelling: str) -> float:
    """A number that remembers how it was typed, in case it turns out to be text such as the id 1.10."""
    number = _Decimal(spelling)
    if not math.isfinite(number):
        raise ValueError(f"{spelling} is not a JSON number")
    number.spelling = spelling
    return number


def read_yaml(text: str) -> Any:
    reader = _Reader(text)
    documents: list[Any] = []
    while (event := reader.next_event()) is not None:
        if isinstance(event, yaml.DocumentStartEvent) and (value := reader.value(reader.next_event(), 0)) is not None:
            if documents:
                _refuse(event, "A second document begins here. Keep one to a file.")
            documents.append(value)
    return documents[0] if documents else None


def _refuse(event: Any, cause: str) -> NoReturn:
    raise RefusedYamlError(problem=cause, problem_mark=event.start_mark)


def _plain(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if number := _NUMBER.fullmatch(text):
        return decimal(text) if number.lastindex else int(text)
    return text


class _Reader:
    def __init__(self, text: str) -> None:
        self.next_event: Any = Parser(text).get_event
        self._cut_short = {match.start() for match in _NUMBER_SIGN.finditer(text)}
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # each value with its weight and its height
        self._weight = 0
        self._repeated = 0
        self._deepest = 0

    def value(self, event: Any, level: int) -> Any:
        kind = type(event)
        if kind is yaml.AliasEvent:
            return self._repeat(event, level)
        if event.anchor:
            return self._remember(event, level)
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            _refuse(
                event, f"YAML tags such as {event.tag!r} are not read. Put quotes around text that begins with '!'."
            )
        if kind is yaml.ScalarEvent:
            return self._scalar(event)
        self._weight += _VALUE_WEIGHT
        self._descend(event, level + 1)
        if kind is yaml.MappingStartEvent:
            return self._mapping(level + 1)
        items = []
        while type(event := self.next_event()) is not yaml.SequenceEndEvent:
            items.append(self.value(event, level + 1))
        return items

    def _scalar(self, event: Any) -> Any:
        self._weight += _VALUE_WEIGHT + len(event.value)
        if event.style or event.tag:
            return event.value
        if self._cut_short and event.end_mark.index in self._cut_short and " " in event.value:
            _refuse(event, "YAML takes the rest of this line, from '#', as a comment. Put quotes around the text.")
        return _plain(event.value)

    def _descend(self, event: Any, level: int) -> None:
        if level > self._deepest:
            self._deepest = level
            if level > MOST_LEVELS:
                _refuse(event, TOO_DEEP)

    def _mapping(self, level: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while type(key := self.next_event()) is not yaml.MappingEndEvent:
            if type(key) is not yaml.ScalarEvent:
                _refuse(key, "A key must be text. Put quotes around text that begins with '{' or '['.")
            if key.value in mapping:
                _refuse(key, f"Duplicate key {key.value!r}. Keep one, or begin a new entry with '- '.")
            self._weight += len(key.value)
            value = self.value(self.next_event(), level)
            if key.value != "<<" or key.style:
                mapping[key.value] = value
                continue
            for other in value if isinstance(value, list) else [value]:
                if not isinstance(other, dict):
                    _refuse(key, "Only mappings can be merged with '<<'.")
                merged = other | merged
        return merged | mapping if merged else mapping

    def _remember(self, event: Any, level: int) -> Any:
        anchor, event.anchor = event.anchor, None
        weight, deepest, self._deepest = self._weight, self._deepest, level
        value = self.value(event, level)
        self._anchors[anchor] = value, self._weight - weight, self._deepest - level
        self._deepest = max(deepest, self._deepest)
        return value

    def _repeat(self, event: Any, level: int) -> Any:
        if event.anchor not in self._anchors:
            _refuse(event, f"No complete &{event.anchor} comes before this alias. If it is text, put quotes around it.")
        value, weight, height = self._anchors[event.anchor]
        self._descend(event, level + height)
        self._weight += weight
        self._repeated += weight
        if self._repeated > MOST_REPEATED:
            _refuse(event, f"The aliases repeat more than {MOST_REPEATED >> 20} MiB. Put what is shared in 'defaults'.")
        return value
