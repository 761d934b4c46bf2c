"""A reference such as `B` or `no` turns up in most sentences, so it counts only where it stands as the answer."""

import re
from string import ascii_lowercase

from regate.collector.scoring.words import normalised

_PAIRS = (
    *("yes no", "true false", "ja nein", "oui non", "si no", "s\u00ed no", "sim n\u00e3o", "none", "ok"),
    *("да нет", "是 否", "是 不是", "对 不对", "可以 不可以", "はい いいえ", "네 아니요", "हाँ नहीं", "نعم لا"),
)
_OPENED = r"""[("'`\[]*"""
_ENDED = (
    r"(?=$|[^\w\s'+#/-]| -| because\b|(?:(?<=yes)|(?<=no)) (?:i|it|we|you|they|there|that)\b)"
    r"(?!\.\w|\. \d+ |\)? is (?:wrong|incorrect|not correct|not right)\b)"  # unlike a.m., C# and No. 5
)
DECLARATION = (
    r"""\b(?:answer|antwort|respuesta|r\u00e9ponse|resposta|ответ)"?(?: (?:is|ist|es|est|\u00e9)\b|:|>| -)+ ?"""
    r"|(?:答案|答え|정답)[是为は은:]+ ?|\b(?:correct|right|best) (?:option|choice) is:? |\\boxed\{"
)
_DECLARED = (
    rf"(?:{DECLARATION})(?:option |choice )?{_OPENED}(CHOICE){_ENDED}ALONE"
    r"|(?:^|[.!:] |\boption |\bchoice )\(?(CHOICE)\)? is (?:the )?(?:correct|right)\b"
)
_FIRST_OR_LAST = (
    rf"^(?:(?:option|choice|it is|it's|sorry,|unfortunately,|actually,|well,) )?{_OPENED}(CHOICE){_ENDED}ALONE"
    rf"""|(?:[.!?:] |\bis |\bit's |\bsay |\bchoose |\bpick ){_OPENED}(CHOICE)(?:[)"'`\].!]*$| because\b)"""
)
_ALONE = r"(?!\)?(?:,| or| and)+ \(?(?:CHOICE)(?:$|[,.)]| or\b| and\b))"  # unlike the first of "A, B or C"
_OPTIONS_REPEATED = re.compile(r"^[-*( ]{0,3}a[.):] .*(?:\n[-*( ]{0,3}[b-j][.):] .*)+", re.MULTILINE)


def options_beside(reference: str) -> set[str]:
    """The choice and its rivals. Empty when the normalised reference is no choice."""
    sets = [list(ascii_lowercase), *map(str.split, _PAIRS)]
    return {option for options in sets if reference in options for option in options}


def chosen(response: str, options: set[str]) -> str | None:
    """The last that the response declares its answer, or else the one with which it begins or ends."""
    lines = "\n".join(filter(None, map(normalised, response.splitlines())))
    # The end of a line ends a sentence.
    text = " ".join(re.sub(r"(?<!\bis)(?<![.:!?,\n])\n", "! ", _OPTIONS_REPEATED.sub("", lines).strip()).split())

    def found(pattern: str) -> list[str]:
        pattern = pattern.replace("ALONE", _ALONE).replace("CHOICE", "|".join(sorted(options)))
        return [first or second for first, second in re.findall(pattern, text)]

    answers = set(found(_DECLARED)[-1:] or found(_FIRST_OR_LAST))
    return answers.pop() if len(answers) == 1 else None
