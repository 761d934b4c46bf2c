"""Two values that differ, in few words, and whether only a date or a random id sets them apart."""

import difflib
import json
import re
from typing import Any

_WIDTH = 160
_LEAD = 40
_MOST_LINES = 6
_MONTHS = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
_VARYING = (
    r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}",
    r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?",
    r"\d{4}-\d\d-\d\d",
    r"\d\d?[/.]\d\d?[/.]\d{4}",
    rf"{_MONTHS} \d\d?, \d{{4}}",
    rf"\d\d? {_MONTHS} \d{{4}}",
    r"(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day",
    r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?",
    r"\b[12]\d{9}(?:\d{3,9}|\.\d+)?\b",  # since 1970
    r"(?<![0-9a-zA-Z])[0-9a-fA-F]{8,}(?![0-9a-zA-Z])",
)


def text_of(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def excerpts(new: Any, old: Any) -> tuple[str, str]:
    """Each whole if it is short, else from just before the place where they part."""
    texts = [text_of(new), text_of(old)]
    parting = next((at for at, (a, b) in enumerate(zip(*texts, strict=False)) if a != b), min(map(len, texts)))
    start = max(0, parting - _LEAD) if max(map(len, texts)) > _WIDTH else 0
    first, second = (_cut(text, start) or "nothing" for text in texts)
    return first, second


def changed_lines(new: str, old: str) -> list[str]:
    """Those gained after a plus, and those lost after a minus."""
    before, after = old.split("\n"), new.split("\n")
    lines = []
    for tag, i, j, k, m in difflib.SequenceMatcher(None, before, after).get_opcodes():
        if tag == "replace" and j - i == m - k:
            for pair in map(excerpts, after[k:m], before[i:j]):
                lines += [f"- {pair[1]}", f"+ {pair[0]}"]
        elif tag != "equal":
            lines += [*(f"- {_cut(line, 0)}" for line in before[i:j]), *(f"+ {_cut(line, 0)}" for line in after[k:m])]
    more = len(lines) - _MOST_LINES
    return lines if more <= 1 else [*lines[:_MOST_LINES], f"and {more} more lines"]


def varying(new: Any, old: Any) -> tuple[str, str] | None:
    """If dates and ids are all that differs: a pattern that would mark them, and the first of them."""
    texts, patterns, first = [text_of(new), text_of(old)], [], None
    for pattern in _VARYING:
        now, before = (re.findall(pattern, text) for text in texts)
        if now != before and len(now) == len(before):
            first = first or next(one for one, other in zip(now, before, strict=True) if one != other)
            patterns.append(pattern)
            texts = [re.sub(pattern, "\0", text) for text in texts]
    return ("|".join(patterns), first) if first and texts[0] == texts[1] else None


def _cut(text: str, start: int) -> str:
    shown = text[start : start + _WIDTH].replace("\n", "\\n")
    return f"{'…' if start else ''}{shown}{'…' if len(text) > start + _WIDTH else ''}"
