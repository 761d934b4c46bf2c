"""Two trials side by side: which calls correspond, and which arguments and words differ."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Literal

from pydantic import JsonValue

from regate.datasets.arguments import differing_arguments
from regate.warehouse.records import ToolCall

Kind = Literal["same", "arguments", "result", "replaced", "missing", "extra", "moved"]
Words = list[tuple[str, bool]]  # stretches of a text, and whether each differs

MOST_CALLS = 200  # of one trial
LONGEST_TEXT = 20_000  # of one response, reason or result
LONGEST_ARGUMENT = 2_000
LEAD = 80  # characters shown before a difference that lies far into a value
MOST_WORDS = 1_500  # matching takes time by the square of them
LEAST_LIKENESS = 0.4  # below it nearly every word differs, and marking them only hinders reading


@dataclass(frozen=True)
class AlignedCall:
    before: ToolCall | None
    after: ToolCall | None
    kind: Kind
    changed: frozenset[str] = frozenset()  # the names of arguments

    def marked_arguments(self, side: int) -> dict[str, Words]:
        """Those of the call before (0) or after (1), with what differs marked."""
        old, new = (_named(call) if call else {} for call in (self.before, self.after))
        call = (self.before, self.after)[side]
        found = {name: [(text, name in self.changed)] for name, text in (arguments(call) if call else {}).items()}
        for name in self.changed & old.keys() & new.keys():
            found[name] = _marked_values(old[name], new[name])[side]
        return found

    def marked_result(self, side: int) -> Words | None:
        """None unless the same tool returned something else."""
        if (
            self.before
            and self.after
            and self.kind in ("arguments", "result")
            and _results_differ(self.before, self.after)
        ):
            return _marked_values(self.before.result, self.after.result)[side]
        return None


def aligned(before: Sequence[ToolCall], after: Sequence[ToolCall]) -> list[AlignedCall]:
    before, after = before[:MOST_CALLS], after[:MOST_CALLS]
    pairs: list[tuple[ToolCall | None, ToolCall | None]] = []
    # Equal calls first, so that one left out of a row of like-named calls shows as that one.
    for left, right in _stretches(before, after, [*map(_whole, before)], [*map(_whole, after)]):
        for named in _stretches(left, right, [call.name for call in left], [call.name for call in right]):
            pairs += zip_longest(*named)
    unmatched = [(old, new) for old, new in pairs if not (old and new and old.name == new.name)]
    moved = {_whole(old) for old, _ in unmatched if old} & {_whole(new) for _, new in unmatched if new}
    return [_step(old, new, moved) for old, new in pairs]


def arguments(call: ToolCall) -> dict[str, str]:
    return {name: as_text(value)[:LONGEST_ARGUMENT] for name, value in _named(call).items()}


def clipped(text: str, longest: int = LONGEST_TEXT) -> str:
    return text if len(text) <= longest else text[:longest] + "…"


def as_text(value: JsonValue) -> str:
    return json.dumps(value, ensure_ascii=False, sort_keys=True)


def marked(before: str, after: str) -> tuple[Words, Words]:
    old, new = re.findall(r"\s+|\S+\s*", before), re.findall(r"\s+|\S+\s*", after)
    if max(len(old), len(new)) <= MOST_WORDS:
        matcher = SequenceMatcher(None, [word.strip() for word in old], [word.strip() for word in new])
        if matcher.ratio() >= LEAST_LIKENESS:
            codes = matcher.get_opcodes()
            return (
                [("".join(old[start:end]), tag != "equal") for tag, start, end, _, _ in codes if end > start],
                [("".join(new[start:end]), tag != "equal") for tag, _, _, start, end in codes if end > start],
            )
    return [(before, False)], [(after, False)]


def _results_differ(old: ToolCall, new: ToolCall) -> bool:
    """A result that was not recorded differs from nothing."""
    left, right = {"": old.result}, {"": new.result}
    return None not in (old.result, new.result) and bool(
        differing_arguments(left, right) + differing_arguments(right, left)
    )


def _marked_values(before: JsonValue, after: JsonValue) -> tuple[Words, Words]:
    """Long ones are shown from just before their first difference."""
    texts = as_text(before), as_text(after)
    first = next((place for place, (a, b) in enumerate(zip_longest(*texts)) if a != b), 0)
    start = first - LEAD if first > LONGEST_ARGUMENT - LEAD else 0
    old, new = ("…" * bool(start) + text[start : start + LONGEST_ARGUMENT] for text in texts)
    pair = marked(old, new)
    return pair if any(differs for words in pair for _, differs in words) else ([(old, True)], [(new, True)])


def _stretches(
    before: Sequence[ToolCall], after: Sequence[ToolCall], old_keys: list[str], new_keys: list[str]
) -> list[tuple[Sequence[ToolCall], Sequence[ToolCall]]]:
    codes = SequenceMatcher(None, old_keys, new_keys, autojunk=False).get_opcodes()
    return [
        (before[old_start:old_end], after[new_start:new_end]) for _, old_start, old_end, new_start, new_end in codes
    ]


def _named(call: ToolCall) -> dict[str, JsonValue]:
    return call.arguments if isinstance(call.arguments, dict) else {"": call.arguments} if call.arguments else {}


def _whole(call: ToolCall) -> str:
    return as_text([call.name, call.arguments])


def _step(old: ToolCall | None, new: ToolCall | None, moved: set[str]) -> AlignedCall:
    if old and new and old.name == new.name:
        left, right = _named(old), _named(new)
        changed = frozenset(differing_arguments(left, right) + differing_arguments(right, left))
        returned = _results_differ(old, new) or old.error != new.error
        return AlignedCall(old, new, "arguments" if changed else "result" if returned else "same", changed)
    if all(_whole(call) in moved for call in (old, new) if call):
        return AlignedCall(old, new, "moved")
    return AlignedCall(old, new, "replaced" if old and new else "missing" if old else "extra")
