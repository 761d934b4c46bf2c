"""Which of a judge's reasons say the same thing. It goes by shared words, and would rather split than merge."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import lru_cache
from itertools import chain

LEAST_SHARED = 0.6  # of two reasons' words together
MOST_SEARCHED, MOST_COMPARED = 50, 10  # for one word and for one reason, or the time would grow with the square
_FILLER = frozenset(
    """a about agent also an and answer answers any anything anywhere are as assistant at be been but by can clearly
    could customer did do does explicitly for from give given gives had has have however in include included includes
    information is it its mention mentioned mentioning mentions model of on or out output provide provided provides
    reply response s said say says should specify state stated states tell tells than that the their them there
    they this to told user was were which with would""".split()  # noqa: SIM905
)
_CONTRASTS = {"instead", "rather", "got"}
_ABSENT = re.compile(
    r"not?|never|nothing|nowhere|without|cannot|\w+n't|omi[ts]\w*|miss\w*|lack\w*|fail\w*|forg[eo]t\w*|le(ft|aves)"
)
_WRONG = re.compile(r"wrong\w*|incorrect\w*|inaccurate\w*|mistaken\w*|false\w*")
_QUOTED_SENTENCE = re.compile(r"""(?<!\w)(['"])(?=\S+ \S+ \S)(?:(?!\1(?!\w)).)*[.!?]\1(?!\w)""")


def without_answer(message: str) -> str:
    """A test may quote the answer, which differs from trial to trial, beside the value that it wanted."""
    rest, quoted = _QUOTED_SENTENCE.subn("...", " ".join(message.split()))
    return rest if quoted == 1 and re.search(r"""(?<!\w)['"]""", rest) else message


def gist(reason: str) -> tuple[str, frozenset[str]]:
    """Whether it speaks of something wrong, absent or present, and the stems of what. Numbers do not count."""
    words = re.findall(r"[^\W\d_]+(?:'t)?", reason.casefold().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'"))
    # "Euros instead of pounds" is the opposite of "pounds instead of euros".
    turn = min(map(words.index, _CONTRASTS.intersection(words)), default=len(words))
    before, after = set(map(_read, words[:turn])), set(map(_read, words[turn + 1 :]))
    stems = [stem for _, stem in before if stem] + [f"-{stem}" for _, stem in after if stem]
    return "".join(sorted({sense for sense, _ in before | after})), frozenset(stems)


@lru_cache(10_000)
def _read(word: str) -> tuple[str, str]:
    """Its sense, or else its stem. A filler has neither."""
    if word in _FILLER:
        return "", ""
    sense = "wrong" if _WRONG.fullmatch(word) else "absent" if _ABSENT.fullmatch(word) else ""
    return sense, "" if sense else re.sub(r"(?<=\w{3})(ing|ed|es|ly|s|e)$", "", word)


def leaders(counts: Mapping[str, int]) -> dict[str, str]:
    """Each reason with the commonest one like it. It is held against that one, so no chain joins unlike reasons."""
    gists = {reason: gist(reason) for reason in sorted(counts, key=lambda text: (-counts[text], len(text), text))}
    uses = Counter(chain.from_iterable(words for _, words in gists.values()))
    ranks = {word: rank for rank, word in enumerate(sorted(uses, key=lambda word: (uses[word], word)))}
    by_sense: dict[str, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
    found = {}
    for reason, (sense, words) in gists.items():
        # Two like reasons have one of the rarest words of each in common (prefix filtering).
        rarest = sorted(map(ranks.__getitem__, words))[: int(len(words) * (1 - LEAST_SHARED)) + 1]
        having = list(map(by_sense[sense].__getitem__, rarest))
        known = Counter(chain.from_iterable(having))
        likely = sorted(known, key=known.__getitem__, reverse=True)[:MOST_COMPARED]
        shared, leader = max([(_shared(words, gists[text][1]), text) for text in likely], default=(0, ""))
        found[reason] = leader if shared >= LEAST_SHARED else reason
        for earlier in having if found[reason] == reason else ():
            if len(earlier) < MOST_SEARCHED:
                earlier.append(reason)
    return found


def _shared(words: frozenset[str], others: frozenset[str]) -> float:
    both = len(words & others)
    return both / (len(words) + len(others) - both)
