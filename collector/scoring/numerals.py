"""One spelling for each number in a text, so that numbers are compared as numbers."""

import re
import unicodedata

MINUS = "\u2212"  # in the result, always a sign and never a hyphen
NUMBER = re.compile(rf"{MINUS}?\d+(?:\.\d+)*")
# What follows a number that is only the start of another: decimals, minutes, a fraction, a power or a magnitude.
# A mark such as 4/5 or 8/10 is still that number.
_GOES_ON = (
    rf"\.?\d|:(?!00)\d\d|(?<!/\d)(?<!/\d\d)/(?!(?:5|10)\b)\d\d?+(?!/?\d)|\u2044|(?:e\+?|\^)[-{MINUS}]?\d"
    r"|(?:k|bn| ?(?:hundred|thousand|million|billion|trillion))\b|[\u4e07\u5104\u4ebf]"
)
NUMBER_GOES_ON = re.compile(_GOES_ON)
WITHIN_NUMBER = re.compile(rf"(?<=[\d{MINUS}\u2044])|(?<=\d[.:e^])|(?<=\de[-+])|(?<=(?<![\d/])\d/)(?!\d+/)")
WHOLE_NUMBER = re.compile(rf"\d{{4}}-\d\d-\d\d|{MINUS}?\d(?:{_GOES_ON})*")

_GROUP_MARKS = " '\u2019\u066c"
_NUMERAL = re.compile(
    rf"(?:(?<![\w%)\]\u00c0-\u058f-])(?P<sign>[-\u2010\u2013{MINUS}])(?P<currency>[$\u00a2-\u00a5\u20a0-\u20bf] ?)?)?"
    rf"(?P<digits>(?<![\d.,:/])[1-9]\d{{0,2}}(?:[{_GROUP_MARKS}]\d{{3}})+(?!\d)(?:[.,]\d+)?"
    r"|\d+(?:[.,]\d+)*|(?<![\w.)\]])\.\d+(?!\.\d))",
    re.ASCII,
)
_GROUPED = {
    ",": re.compile(r"[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?|[1-9]\d?(?:,\d\d)+,\d{3}(?:\.\d+)?"),  # the second is India's
    ".": re.compile(r"[1-9]\d{0,2}(?:(?:\.\d{3})+,\d+|(?:\.\d{3}){2,})"),
}
_PLAIN = re.compile(r"(0|[1-9]\d*|)[.,](\d+)")
_RAISED_OR_FRACTION = re.compile("(?<=\\d)(?=[\u00b2\u00b3\u00b9\u2070-\u2079\u00bc-\u00be\u2150-\u215e])")
_SPOKEN_SIGN = re.compile(r"(^|\b(?:is|was|to|at|equals) )(?:minus|negative) (?=\d)")
_OTHER_DIGIT = re.compile(r"[^\D0-9]")


def with_plain_digits(text: str) -> str:
    """Before Unicode's normalisation, which would run 10 and a raised 2 together."""
    text = _RAISED_OR_FRACTION.sub("^", text).replace("\u066b", ".")
    return _OTHER_DIGIT.sub(lambda digit: str(unicodedata.decimal(digit[0])), text)


def with_numbers_respelt(text: str) -> str:
    """1,250.50 and 1 250,5 both become 1250.5. A lone comma before three digits groups, and a lone point never does."""
    if "minus" in text or "negative" in text:
        text = _SPOKEN_SIGN.sub(r"\1-", text)
    return _NUMERAL.sub(_respelt, text.replace(MINUS, "-"))


def _respelt(found: re.Match[str]) -> str:
    digits = found["digits"]
    if any(mark in digits for mark in _GROUP_MARKS):
        digits = re.sub(f"[{_GROUP_MARKS}]", "", digits)
    elif mark := next((mark for mark, form in _GROUPED.items() if form.fullmatch(digits)), None):
        digits = digits.replace(mark, "")
    if plain := _PLAIN.fullmatch(digits):  # anything else is a date, a version or a list, and stays
        digits = f"{plain[1] or 0}.{plain[2].rstrip('0')}".rstrip(".")
    return f"{found['currency'] or ''}{MINUS if found['sign'] and digits != '0' else ''}{digits}"
