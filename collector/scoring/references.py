"""Whether a response gives a reference as its answer, and does not merely have its words."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import pairwise

from regate.collector.messages.values import parsed
from regate.collector.scoring.choices import DECLARATION
from regate.collector.scoring.numerals import CURRENCY, NUMBER
from regate.collector.scoring.words import neighbours, normalised
from regate.datasets.arguments import same_value

_DENIAL = re.compile(
    r"(?:(?:\b(?:(?:can)?not|never|no longer|(?:is|are|was|has|have) no|nicht|keine?|pas|n\u00e3o|не)|n't)"
    rf"(?: an?| the| be| been| yet| currently| actually| really)* |不是? ?)[\"'*`]*{CURRENCY}?$"
)
_DENIED_LABEL = re.compile(r"\b(?:not?-|non )$")
_LATIN = "a-z\u00df-\u024f"
_INFLECTION = "e?[sdn]?|[a-z]?(?:ed|ing)|(?:ful)?ly"
_LIST_MARK = re.compile(r"^[ #*]*(\d\d?)[.)](?=\** )", re.MULTILINE)
# A step's number, a citation, and the digits in a name such as H2O or GPT-4.
_NO_AMOUNT = re.compile(r"\bstep \d+:|(?<=.)(?<!is )(?<![:=] )\[\d\d?\]|(?<![a-z\d])[a-z]+-?\d\d?(?!\d|[.:]\d)")
_MAGNITUDE = re.compile(r"(?<=\d)[MB]\b")  # once the case is folded, 5M cannot be told from 5 metres
# "42 or 43" gives neither, but "0.5 or 50%" and "12 kg or 26 lb" say one amount twice.
_HEDGE = re.compile(
    rf"(?<![\d./]){NUMBER.pattern}(?P<unit>%| ?[a-z]+)?,? (?:or|oder|ou|o|или)(?: maybe| perhaps| possibly)? "
    rf"{CURRENCY}?(?>{NUMBER.pattern})(?(unit)(?P=unit)(?![a-z])|(?![%/]| ?(?:per ?cent|cents?|pence)))"
)
_UNIT = re.compile(f"{CURRENCY}|[%\u2030]")
_SIGN = re.compile(r"!=|(?<=.)[<>]=?|[+\u00b1\u221a]|(?<=[a-z])#|(?<=\b[a-z])-(?!\w)")
_EITHER_WAY = re.compile(r",|\b(?:and|or|is|are|was|und|oder|ist|et|ou|est|y|o|es|e|и|или)\b")
_TOKEN = re.compile(rf"{NUMBER.pattern}|\w+|,")
_FENCE = re.compile(r"\A```\w*\s|```\Z")


def is_number(reference: str) -> bool:
    return bool(NUMBER.fullmatch(normalised(_bare(reference))))


def holds(response: str, said: str, reference: str) -> bool:
    """`said` is the normalised response."""
    bare = _bare(reference)
    if re.fullmatch("[A-Z]{2}", bare) and bare not in response:  # US is not in "contact us"
        return False
    if is_number(bare):
        said = _amounts_given(response)
    return any(not _is_denied(before, bare) for before in _before_each(said, bare))


def denies(said: str, reference: str) -> bool:
    bare = _bare(reference)
    return any(_is_denied(before, bare) for before in _before_each(said, bare))


def _is_denied(before: str, bare: str) -> bool:
    """Before a name or a number, "no" is as likely "in the" or "number": no Brasil, room no 5."""
    if _DENIAL.search(before):
        return True
    is_common = bare[:1].islower() or bare[:2].isupper()
    return bare[:1].isalpha() and bool(_DENIED_LABEL.search(before) or (is_common and re.search(r"\bno $", before)))


def same_json(response: str, reference: str) -> bool | None:
    """None unless both are a JSON object or list."""
    if not reference.lstrip().startswith(("{", "[")):
        return None
    given, wanted = (parsed(_FENCE.sub("", text.strip()).casefold()) for text in (response, reference))
    return same_value(given, wanted) if isinstance(given, dict | list) and isinstance(wanted, dict | list) else None


def says_otherwise(said: str, reference: str) -> bool:
    """Of two normalised texts with the same words: whether a unit or a sign differs, or two have changed places."""
    units = [set(_UNIT.findall(text)) for text in (said, reference)]
    signs = [sorted(_SIGN.findall(text)) for text in (said, reference)]
    is_quoted = not signs[1] and set(signs[0]) == {">"}
    return (
        (all(units) and units[0] != units[1])
        or (signs[0] != signs[1] and not is_quoted)
        or any(unicodedata.category(symbol) == "So" for symbol in set(reference) - set(said) - {"\u00b0"})
        or _numbers_swapped(said, reference)
        or _words_swapped(_TOKEN.findall(said), _TOKEN.findall(reference))
    )


def _bare(reference: str) -> str:
    return reference.rstrip(".!\u3002 \n") or reference


def _before_each(said: str, bare: str) -> Iterator[str]:
    """What precedes each place where the reference stands whole. Niger is not in Nigeria, nor `paid` in `paid_late`."""
    ending = "s?" if bare.rpartition(" ")[2][:1].isupper() else _INFLECTION
    joint = "[_.]" if re.search(r"[a-z][.@][a-z]", bare) else "_"
    is_word = re.search(rf"(?:[{_LATIN}]|\b[a-z]+-?\d+)$", bare.lower())  # or a code, which takes no unit
    for before, after in neighbours(said, bare):
        if re.search(rf"[^\W_]{joint}$", before.removesuffix("www.")) or re.match(rf"{joint}[^\W_]", after):
            continue
        if not is_word or re.match(rf"(?:{ending})(?![{_LATIN}])", after):
            yield before


def _amounts_given(response: str) -> str:
    """Without the numbers that are no amounts or only guesses, and without the working where an answer is declared."""
    if {"1", "2"} <= set(_LIST_MARK.findall(response)):
        response = _LIST_MARK.sub("", response)
    said = _NO_AMOUNT.sub(" ", normalised(_MAGNITUDE.sub(r" \g<0>illion", response)))
    declared = re.split(rf"(?:{DECLARATION})(?=\W{{0,4}}\d)", said)[-1]
    return _HEDGE.sub(lambda found: found[0] if len(set(NUMBER.findall(found[0]))) == 1 else " ", declared)


def _numbers_swapped(said: str, reference: str) -> bool:
    """As in "from 10 to 5". A number that moved with a word beside it still means the same."""
    if NUMBER.findall(said) == NUMBER.findall(reference):
        return False
    ours, theirs = (set(pairwise(re.findall(rf"{NUMBER.pattern}|\w+", text))) for text in (said, reference))
    return not all(any(number in pair for pair in ours & theirs) for number in NUMBER.findall(reference))


def _words_swapped(said: list[str], wanted: list[str]) -> bool:
    """As in "from Rome to Oslo", but not in "Rome and Oslo"."""
    moved = [place for place, (ours, theirs) in enumerate(zip(said, wanted, strict=False)) if ours != theirs]
    if len(moved) != 2 or sorted(said) != sorted(wanted):
        return False
    between = " ".join(wanted[moved[0] + 1 : moved[1]])
    return bool(between) and not _EITHER_WAY.search(between)
