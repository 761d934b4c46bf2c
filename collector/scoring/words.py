"""Finds words in a text of any script, whatever its letter case, spacing or way of writing a number."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby, pairwise

from regate.collector.scoring.numerals import (
    NUMBER,
    NUMBER_GOES_ON,
    WITHIN_NUMBER,
    in_figures,
    with_numbers_respelt,
    with_plain_digits,
)

_TYPOGRAPHY = str.maketrans(
    dict.fromkeys("\u2018\u2019\u02bc", "'")
    | dict.fromkeys("\u201c\u201d\u201e", '"')
    | dict.fromkeys("\u00ad\u200b\u2060\ufeff\u0640\u200e\u200f\u061c", "")
    | {"\u2264": "<=", "\u2265": ">=", "\u2260": "!="}
)
_DASHES = str.maketrans(dict.fromkeys("\u2010\u2013\u2014", "-"))
_TURKISH_WORD = re.compile(r"\b\w*[\u011e\u011f\u015e\u015f\u0130\u0131]\w*")
# Thai, Lao, Tibetan, Burmese, Khmer, Chinese and Japanese put no spaces between words.
_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff\u2e80-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]")
_HANGUL = re.compile("[\uac00-\ud7af]")  # particles are written onto a word
_ARABIC_OR_HEBREW = re.compile("[\u0590-\u06ff]")
# "And", "in", "to", "the" and their like, which those two write onto the next word.
_PREFIXES = re.compile(
    "[\u0648\u0641]?(?:[\u0628\u0643\u0644]?(?:\u0627\u0644)?|\u0644\u0644)|\u05d5?\u05e9?[\u05d1\u05db\u05dc\u05de]?\u05d4?"
)
_ASCII_WORD = re.compile(rf"{NUMBER.pattern}|[a-z]+")
_EMPHASIS = re.compile(r"(?<![\w*`])([*_`])(?=\w)([^*_`\n]{1,200})(?<=\S)\1(?![\w*`])")
_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"?')
_SHORTEST_STEM = 4
_NEIGHBOURHOOD = 32
_OPPOSITE_BEFORE = re.compile(r"\b(?:non|un)-$")
_OPPOSITE_AFTER = re.compile(r"(?:n?'t|less)\b")
_HAN_NUMERALS = re.compile("[一二三四五六七八九十百千万]{2}")


def normalised(text: str) -> str:
    if not text.isascii():
        text = unicodedata.normalize("NFKC", with_plain_digits(text)).translate(_TYPOGRAPHY)
        if any(letter in text for letter in "\u011e\u011f\u015e\u015f\u0130\u0131"):
            text = _TURKISH_WORD.sub(lambda word: word[0].replace("I", "\u0131").replace("\u0130", "i"), text)
        text = unicodedata.normalize("NFKC", text.casefold())
    plain = with_numbers_respelt(_without_emphasis(text).lower())
    return " ".join((plain if plain.isascii() else plain.translate(_DASHES)).split()) or text.strip()


def _without_emphasis(text: str) -> str:
    text = text.replace("**", "")
    return _EMPHASIS.sub(r"\2", text) if "*" in text or "_" in text or "`" in text else text


def readings(text: str) -> list[str]:
    """The text, and what it says once the escapes in its JSON strings are read, if that differs."""
    unescaped = _JSON_STRING.sub(_unescaped, text) if "\\" in text else text
    return [text] if unescaped == text else [text, unescaped]


def _unescaped(string: re.Match[str]) -> str:
    try:
        return f'"{json.loads(string[0])}"'
    except ValueError:
        return string[0]


_normalised_term = lru_cache(maxsize=2**16)(normalised)  # every trial seeks it again


def mentions(text: str, term: str) -> bool:
    """Whether normalised text holds the term: "refund" is in "refunded", but "5" is not in "15", "5.99" or "-5"."""
    return any(neighbours(text, term))


def neighbours(text: str, term: str) -> Iterator[tuple[str, str]]:
    """What stands just before and after each place where normalised text holds the term."""
    term = _normalised_term(term)
    yield from _neighbours(text, term)
    if NUMBER.search(term) and (respelt := (in_figures(text), in_figures(term))) != (text, term):
        yield from _neighbours(*respelt)


def _neighbours(text: str, term: str) -> Iterator[tuple[str, str]]:
    start = text.find(term) if term else -1
    while start >= 0:
        end = start + len(term)
        before, after = text[max(0, start - _NEIGHBOURHOOD) : start], text[end : end + _NEIGHBOURHOOD]
        if _starts_cleanly(text, start) and _ends_cleanly(text, end, term) and not _is_another(before, term, after):
            yield before, after
        start = text.find(term, start + 1)


def _is_another(before: str, term: str, after: str) -> bool:
    """Whether its neighbours make it the opposite, or another number."""
    return bool(
        _OPPOSITE_BEFORE.search(before)
        or _OPPOSITE_AFTER.match(after)
        or _HAN_NUMERALS.match(before[-1:] + term[0])
        or _HAN_NUMERALS.match(term[-1] + after[:1])
    )


def word_overlap(text: str, reference: str) -> float:
    """The harmonic mean of the shares of each side's words that the other has (ROUGE-1 F1)."""
    said, wanted = Counter(words_of(text)), Counter(words_of(normalised(reference)))
    shared = (said & wanted).total()
    return 2 * shared / (said.total() + wanted.total()) if shared else 0.0


def words_of(text: str) -> Iterator[str]:
    """Where a script has no spaces, each pair of neighbouring characters stands for a word."""
    if text.isascii():
        yield from _ASCII_WORD.findall(text)
        return
    yield from NUMBER.findall(text)
    for (is_letters, runs_on), letters in groupby(text, lambda each: (_is_letter(each), _runs_on(each))):
        if not is_letters:
            continue
        word = "".join(letters)
        yield from map("".join, pairwise(word)) if runs_on and len(word) > 1 else [word]


def _is_mark(character: str) -> bool:
    return bool(character) and unicodedata.category(character).startswith("M")


def _is_letter(character: str) -> bool:
    return character.isalpha() or _is_mark(character)


def _runs_on(character: str) -> bool:
    return bool(_UNSPACED.match(character) or _HANGUL.match(character))


def _is_wordlike(character: str) -> bool:
    return (character.isalnum() or _is_mark(character)) and not _runs_on(character)


def _starts_cleanly(text: str, start: int) -> bool:
    if start == 0 or not _is_wordlike(text[start]):
        return True
    if text[start].isdigit():
        return not WITHIN_NUMBER.match(text, start)
    first = start
    while first and start - first < 2 * _SHORTEST_STEM and _is_wordlike(text[first - 1]):
        first -= 1
    return first == start or bool(_ARABIC_OR_HEBREW.match(text[start]) and _PREFIXES.fullmatch(text, first, start))


def _ends_cleanly(text: str, end: int, term: str) -> bool:
    following = text[end : end + 1]
    if term[-1].isdigit():
        return not NUMBER_GOES_ON.match(text, end)
    if _is_mark(following) and term[-1].isalpha() and len(term) < _SHORTEST_STEM:  # it makes another syllable
        return False
    if not _is_wordlike(term[-1]) or not _is_wordlike(following):
        return True
    shortest = _SHORTEST_STEM - bool(_ARABIC_OR_HEBREW.match(following))  # their vowels go unwritten
    return len(term) >= shortest and all(map(_is_letter, term[-shortest:]))
