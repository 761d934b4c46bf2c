"""Which of a judge's reasons say the same thing. It goes by shared words, and would rather split than merge."""

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache

LEAST_SHARED = 0.6  # of two reasons' words together
_FILLER = frozenset(
    """a about agent also an and answer answers any anything anywhere are as assistant at be been but by can clearly
    could customer did do does explicitly for from give given gives had has have however in include included includes
    information is it its mention mentioned mentioning mentions model of on or out output provide provided provides
    reply response s said say says should specify state stated states tell tells than that the their them there
    they this to told user was were which with would""".split()  # noqa: SIM905
)
_CONTRASTS = ("instead", "rather", "got")
_ABSENT = re.compile(
    r"not?|never|nothing|nowhere|without|cannot|\w+n't|omi[ts]\w*|miss\w*|lack\w*|fail\w*|forg[eo]t\w*|le(ft|aves)"
)
_WRONG = re.compile(r"wrong\w*|incorrect\w*|inaccurate\w*|mistaken\w*|false\w*")


def gist(reason: str) -> tuple[str, frozenset[str]]:
    """Whether it speaks of something wrong, absent or present, and the stems of what. Numbers do not count."""
    words = re.findall(r"[^\W\d_]+(?:'t)?", reason.casefold().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'"))
    # "Euros instead of pounds" is the opposite of "pounds instead of euros".
    turn = next((place for place, word in enumerate(words) if word in _CONTRASTS), len(words))
    read = [(_read(word), "-" * (place > turn)) for place, word in enumerate(words) if place != turn]
    senses = {sense for (sense, _), _ in read}
    return "".join(sorted(senses)), frozenset(side + stem for (_, stem), side in read if stem)


@lru_cache(10_000)
def _read(word: str) -> tuple[str, str]:
    """Its sense, or else its stem. A filler has neither."""
    if word in _FILLER:
        return "", ""
    sense = "wrong" if _WRONG.fullmatch(word) else "absent" if _ABSENT.fullmatch(word) else ""
    return sense, "" if sense else re.sub(r"(?<=\w{3})(ing|ed|es|ly|s|e)$", "", word)


def leaders(counts: Mapping[str, int]) -> dict[str, str]:
    """Each reason with the commonest one like it. It is held against that one, so no chain joins unlike reasons."""
    by_word: dict[tuple[str, str], list[tuple[str, frozenset[str]]]] = defaultdict(list)
    found = {}
    for reason in sorted(counts, key=lambda text: (-counts[text], len(text), text)):
        sense, words = gist(reason)
        # A like reason has most of these words, and so at least one of the rarest of them.
        rarest = sorted(words, key=lambda word: len(by_word[sense, word]))[: int(len(words) * (1 - LEAST_SHARED)) + 1]
        known = {leader for word in rarest for leader in by_word[sense, word]}
        shared, leader = max(((len(words & its) / len(words | its), text) for text, its in known), default=(0, ""))
        found[reason] = leader if shared >= LEAST_SHARED else reason
        for word in words if found[reason] == reason else ():
            by_word[sense, word].append((reason, words))
    return found
