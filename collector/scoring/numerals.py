"""One spelling for each number in a text, so that numbers are compared as numbers."""

import re
import unicodedata
from decimal import Decimal

MINUS = "\u2212"  # in the result, always a sign and never a hyphen
NUMBER = re.compile(rf"{MINUS}?\d+(?:\.\d+)*")
CURRENCY = "[$\u00a2-\u00a5\u20a0-\u20bf]"
_POWERS = {"hundred": 2, "k": 3, "thousand": 3, "lakh": 5, "million": 6, "crore": 7, "bn": 9, "billion": 9}
_POWERS |= {"trillion": 12, "千": 3, "万": 4, "萬": 4, "만": 4, "億": 8, "亿": 8, "억": 8}
# What follows a number that is only the start of another: decimals, minutes, a fraction, a power or a magnitude.
# A mark such as 4/5 or 8/10 is still that number.
_GOES_ON = (
    rf"\.?\d|:(?!00)\d\d|(?<!/\d)(?<!/\d\d)/(?!(?:5|10)\b)\d\d?+(?!/?\d)|\u2044|(?:e\+?|\^)[-{MINUS}]?\d"
    r"|(?:k|bn| ?(?:hundred|thousand|lakhs?|crores?|(?:m|b|tr)illi(?:on|ard)[a-z]*|millones|mio|млн|тыс))\b"
    r"|[百万萬만億亿억π]|千(?![克米瓦卡])| [1-3]/[2-4](?![\d/])"
)
NUMBER_GOES_ON = re.compile(_GOES_ON)
WITHIN_NUMBER = re.compile(rf"(?<=[\d{MINUS}\u2044\u221a])|(?<=\d[.:e^])|(?<=\de[-+])|(?<=(?<![\d/])\d/)(?!\d+/)")
WHOLE_NUMBER = re.compile(rf"\d{{4}}-\d\d-\d\d|{MINUS}?\d(?:{_GOES_ON})*")

_GROUP_MARKS = " '\u2019\u066c"
_NUMERAL = re.compile(
    rf"(?:(?<![\w%)\]\u00c0-\u058f-])(?P<sign>[-\u2010\u2013{MINUS}])(?P<currency>{CURRENCY} ?)?)?"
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
_LATEX = {
    r"(?<=\d)(?:\{,\}|\\,|,\\!)(?=\d{3})": ",",
    r"\\[dt]?frac\{(\d+)\}\{(\d+)\}": r" \1/\2",
    r"\\sqrt\{(\d+)\}": "\u221a\\1",
    r"\\([$%])": r"\1",
}
_HOURS_NOUGHT = re.compile(r"0(?<![\d:]0)(?=\d:\d\d)")
_SHORT_MAGNITUDE = re.compile(rf"({CURRENCY} ?\d[\d.]*)([mb])\b")  # without the currency, 5m may be metres
_SCALED = re.compile(
    rf"(?<![\w.,])(\d{{1,15}}(?:\.\d{{1,9}})?)(?:(?: (?!k))?({'|'.join(_POWERS)})|e\+?(-?\d\d?))"
    r"(?![a-z\d克米瓦卡百万萬億亿])",
    re.ASCII,
)


def with_plain_digits(text: str) -> str:
    """Before Unicode's normalisation, which would run 10 and a raised 2 together."""
    text = _RAISED_OR_FRACTION.sub("^", text).replace("\u066b", ".")
    return _OTHER_DIGIT.sub(lambda digit: str(unicodedata.decimal(digit[0])), text)


def with_numbers_respelt(text: str) -> str:
    """1,250.50 and 1 250,5 both become 1250.5. A lone comma before three digits groups, and a lone point never does."""
    if "minus" in text or "negative" in text:
        text = _SPOKEN_SIGN.sub(r"\1-", text)
    if "\\" in text or "{" in text:
        for written, plain in _LATEX.items():
            text = re.sub(written, plain, text)
    text = _NUMERAL.sub(_respelt, text.replace(MINUS, "-"))
    return _SHORT_MAGNITUDE.sub(r"\1 \2illion", _HOURS_NOUGHT.sub("", text))


def in_figures(respelt: str) -> str:
    """1.2 million and 1.2e6 become 1200000. This is a second spelling, since a check may look for the word."""
    return _SCALED.sub(lambda found: f"{Decimal(found[1]).scaleb(int(found[3] or _POWERS[found[2]])):f}", respelt)


def _respelt(found: re.Match[str]) -> str:
    if (digits := found["digits"]) == found[0] and digits.isdigit():  # as most are
        return digits
    if any(mark in digits for mark in _GROUP_MARKS):
        digits = re.sub(f"[{_GROUP_MARKS}]", "", digits)
    elif mark := next((mark for mark, form in _GROUPED.items() if form.fullmatch(digits)), None):
        digits = digits.replace(mark, "")
    if plain := _PLAIN.fullmatch(digits):  # anything else is a date, a version or a list, and stays
        digits = f"{plain[1] or 0}.{plain[2].rstrip('0')}".rstrip(".")
    return f"{found['currency'] or ''}{MINUS if found['sign'] and digits != '0' else ''}{digits}"
