"""A reference such as `B` or `no` turns up in most sentences, so it counts only where it stands as the answer."""

import re
from string import ascii_lowercase

_PAIRS = (
    *("yes no", "true false", "ja nein", "oui non", "si no", "s\u00ed no", "sim n\u00e3o", "none", "ok"),
    *("да нет", "是 否", "是 不是", "对 不对", "可以 不可以", "はい いいえ", "네 아니요", "हाँ नहीं", "نعم لا"),
)
_OPENED = r"""[("'`\[]*"""
_ENDED = r"(?=$|[^\w\s'+#/-]| -| because\b)(?!\.\w|\. \d+ )"  # unlike a.m., C# and No. 5
_DECLARED = (
    rf"""(?:\banswer"?(?: is|:|>)+ ?|\b(?:correct|right|best) (?:option|choice) is:? |\\boxed\{{)(?:option |choice )?"""
    rf"{_OPENED}(CHOICE){_ENDED}ALONE"
    r"|(?:^|[.!:] |\boption |\bchoice )\(?(CHOICE)\)? is (?:the )?(?:correct|right)\b"
)
_FIRST_OR_LAST = (
    rf"^(?:(?:option|choice|it is|it's) )?{_OPENED}(CHOICE){_ENDED}ALONE"
    rf"""|(?:[.!?:] |\bis |\bsay |\bchoose ){_OPENED}(CHOICE)[)"'`\].!]*$"""
)
_ALONE = r"(?!\)?(?:,| or| and)+ \(?(?:CHOICE)(?:$|[,.)]| or\b| and\b))"  # unlike the first of "A, B or C"


def options_beside(reference: str) -> set[str]:
    """The choice and its rivals. Empty when the normalised reference is no choice."""
    sets = [list(ascii_lowercase), *map(str.split, _PAIRS)]
    return {option for options in sets if reference in options for option in options}


def chosen(text: str, options: set[str]) -> str | None:
    """The last that a normalised text declares its answer, or else the one with which it begins or ends."""

    def found(pattern: str) -> list[str]:
        pattern = pattern.replace("ALONE", _ALONE).replace("CHOICE", "|".join(sorted(options)))
        return [first or second for first, second in re.findall(pattern, text)]

    answers = set(found(_DECLARED)[-1:] or found(_FIRST_OR_LAST))
    return answers.pop() if len(answers) == 1 else None
