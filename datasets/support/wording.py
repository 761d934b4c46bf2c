"""Counts and lists as a sentence says them."""

import math
from collections.abc import Iterable
from itertools import accumulate

ROOM_FOR_A_NAME = 30  # characters


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def listed(names: Iterable[str], most: int = 5) -> str:
    """Long names leave room for fewer."""
    names = list(names)
    most = max(1, sum(length <= ROOM_FOR_A_NAME * most for length in accumulate(map(len, names[:most]))))
    if len(names) > most:
        return f"{', '.join(names[:most])} and {len(names) - most:,} more"
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence naming the nearest known word, with a space before it, or nothing when none is near."""
    from difflib import get_close_matches

    by_lowercase = {name.lower(): name for name in known}
    nearest = get_close_matches(word.lower(), by_lowercase, n=1)
    return f" Did you mean {by_lowercase[nearest[0]]!r}?" if nearest else ""


def dollars(amount: float) -> str:
    """In cents, or to two significant digits where cents would hide it."""
    decimals = 2 if not 0 < amount < 0.1 else min(1 - math.floor(math.log10(amount)), 9)
    whole, _, fraction = f"{amount:,.{decimals}f}".partition(".")
    return f"${whole}.{fraction.rstrip('0').ljust(2, '0')}"
