"""One cell's text, as people and their programs write it. A `ValueError` says what is wrong with the cell."""

import math
import re
import unicodedata
from datetime import UTC, datetime, timedelta
from enum import IntEnum

from regate.collector.traces.content import decoded
from regate.datasets.reading.sheet import FORMULA_ERROR

NOTHING = {"", "-", "—", "n/a", "na", "#n/a", "nan", "none", "null", "<na>", "nat", "\\n"}
VERDICTS = dict.fromkeys(["pass", "passed", "success", "correct", "ok", "✓", "✔", "✅"], 1.0) | dict.fromkeys(
    ["fail", "failed", "failure", "incorrect", "✗", "✘", "❌"], 0.0
)
# A spreadsheet saves TRUE and FALSE in its own language.
TRUTHS = dict.fromkeys(["true", "yes", "y", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar", "истина"], 1.0)
TRUTHS |= dict.fromkeys(["false", "no", "n", "falsch", "faux", "falso", "onwaar", "ложь"], 0.0)
STATUSES = ("scored", "agent_failed", "unscored", "not_applicable")
STATUS_WORDS = {
    **{status: status for status in STATUSES},
    **{word: "scored" if passed else "failed" for word, passed in (VERDICTS | TRUTHS).items()},
    **dict.fromkeys(["completed", "done"], "scored"),
    **dict.fromkeys(["error", "errored", "exception", "crash", "crashed", "timeout", "timed_out", "timedout"], "error"),
    **dict.fromkeys(["skipped", "cancelled", "canceled"], "unscored"),
}
SEVERITIES = ("minor", "normal", "critical")
INVISIBLE = " \0\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}"
GROUPED_BY_POINTS = r"-?[1-9]\d{0,2}(\.\d{3})+"
RAGAS_RESULT = re.compile(r"MetricResult\(value=([^,()]*)(?:\)$|, reason=)")  # as its experiments save one
NUMPY_NUMBER = re.compile(r"np\.(?:float|int)\d+\(([^()]*)\)$")
PROMPTFOO_RESULT = re.compile(r"\[(PASS|FAIL|ERROR)\](?: \((0\.\d\d|1\.00)[,)])?")  # and then the answer
MARKED_VERDICT = re.compile("[✓✔✅✗✘❌]\N{VARIATION SELECTOR-16}?_?(?=[a-z])")
LARGEST_COUNT = 2**31 - 1


class Spelling(IntEnum):
    NUMBER = 0  # on the evaluator's own scale
    SHARE = 1  # TRUE or 80%: a share of any range, though low may be the good end
    VERDICT = 2  # pass or fail, whatever the range and direction


class DecimalMark(IntEnum):
    UNKNOWN = 0  # the file has both
    POINT = 1
    LIKELY_COMMA = 2  # by its semicolons alone
    COMMA = 3


def keyword(text: str) -> str:
    """The text without what people vary in a keyword: case, width, spaces and a closing full stop."""
    return re.sub(r"[\s_-]+(?=\S)", "_", unicodedata.normalize("NFKC", text).strip().removesuffix(".").casefold())


def is_nothing(text: str) -> bool:
    return text.strip().casefold() in NOTHING


def name(text: str) -> str | None:
    """An id keeps its spelling: 007, 1.10 and None are names like any other."""
    return unicodedata.normalize("NFC", text).strip().strip(INVISIBLE) or None


def scenario_id(text: str) -> str | None:
    if FORMULA_ERROR.fullmatch(text):
        raise ValueError("is a formula's error")
    return name(text)


def branch(text: str) -> str:
    """As git and CI servers also spell it: refs/heads/main, origin/main."""
    return re.sub(r"^(?:refs/heads/|(?:refs/remotes/)?origin/)", "", text)


def error(text: str) -> str | None:
    return None if is_nothing(text) or text.strip().casefold() in ("false", "no", "0", "{}", "[]") else text


def number(text: str, mark: DecimalMark) -> float:
    """NaN for no value. The file's decimal mark settles a number such as 1,234 or 2.100."""
    if is_nothing(text) or FORMULA_ERROR.fullmatch(text.strip()):
        return math.nan
    digits = unicodedata.normalize("NFKC", text).strip().replace("\N{MINUS SIGN}", "-")
    digits = re.sub(r"(?<=\d)[ '\N{RIGHT SINGLE QUOTATION MARK}](?=\d{3}(?!\d))", "", digits)
    if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", digits) and mark < DecimalMark.LIKELY_COMMA:
        raise ValueError("may have a decimal comma or a thousands separator. Write it without the comma")
    if re.fullmatch(GROUPED_BY_POINTS, digits) and (mark != DecimalMark.POINT or digits.count(".") > 1):
        if mark != DecimalMark.COMMA and digits.count(".") == 1:
            raise ValueError("may have a decimal point or a thousands separator. Write it without the point")
        digits = digits.replace(".", "")
    if re.fullmatch(r"-?\d{1,3}((,\d{3})+\.\d*|(,\d{3}){2,})", digits):
        digits = digits.replace(",", "")
    elif re.fullmatch(r"-?\d{1,3}(\.\d{3})+,\d*", digits):
        digits = digits.replace(".", "")
    try:
        return float(digits.replace(",", ".").replace("_", " "))
    except ValueError:
        raise ValueError("is not a number") from None


def whole_number(text: str, mark: DecimalMark) -> float:
    """Here 1,234 can only be in thousands, and so can 1.234 where the comma is the decimal mark."""
    grouped = re.fullmatch(r"\s*[1-9]\d{0,2}([.,]\d{3})+\s*", text) and (mark != DecimalMark.POINT or "." not in text)
    return number(re.sub(r"[.,]", "", text) if grouped else text, mark)


def score(text: str, mark: DecimalMark) -> tuple[float, Spelling]:
    if result := PROMPTFOO_RESULT.match(text):
        value = float(result[2] or result[1] == "PASS")
        return {"PASS": value, "FAIL": value if value < 1 else 0.0, "ERROR": math.nan}[result[1]], Spelling.VERDICT
    if printed := RAGAS_RESULT.match(text) or NUMPY_NUMBER.match(text):
        text = printed[1]
    word = _unmarked(text)
    if word in VERDICTS:
        return VERDICTS[word], Spelling.VERDICT
    if word in TRUTHS:
        return TRUTHS[word], Spelling.SHARE
    if word.endswith("%"):
        return number(text.strip()[:-1], mark) / 100, Spelling.SHARE
    try:
        return number(text, mark), Spelling.NUMBER
    except ValueError as problem:
        raise ValueError(f"{problem}. A score is a number, pass or fail, TRUE or FALSE, or empty") from None


def _unmarked(text: str) -> str:
    """As a keyword, without the tick or cross before a word."""
    return MARKED_VERDICT.sub("", keyword(text)).removesuffix("\N{VARIATION SELECTOR-16}")


def status(text: str) -> str | None:
    """One of `STATUSES`, or `failed` or `error`, whose meaning the rest of the row settles."""
    if is_nothing(text):
        return None
    if _unmarked(text) not in STATUS_WORDS:
        raise ValueError(f"is none of {', '.join(STATUSES)}")
    return STATUS_WORDS[_unmarked(text)]


def truth(text: str) -> bool | None:
    if is_nothing(text):
        return None
    if (value := (VERDICTS | TRUTHS | {"1": 1, "0": 0, "1.0": 1, "0.0": 0}).get(_unmarked(text))) is None:
        raise ValueError("is neither true nor false")
    return bool(value)


def severity(text: str) -> str | None:
    if is_nothing(text):
        return None
    if keyword(text) not in SEVERITIES:
        raise ValueError(f"is none of {', '.join(SEVERITIES)}")
    return keyword(text)


def names(text: str) -> tuple[str, ...] | None:
    """A list in JSON or Python, or names between commas, semicolons, bars or arrows. Only `[]` is the empty list."""
    if is_nothing(text) or FORMULA_ERROR.fullmatch(text.strip()):
        return None
    listed = decoded(text)
    if not isinstance(listed, list) or re.search(r"['\"]\s+['\"]", text):  # numpy prints a list without commas
        if "{" in text or "[" in text.strip()[1:]:
            raise ValueError("is not a list of names")
        parts = re.split(r"[,;|>→\n]|[-=]>|(?<=['\"])\s+(?=['\"])", text.strip().strip("[]"))
        listed = [part.strip().strip("'\"") for part in parts]
    if any(isinstance(item, list | dict) for item in listed):
        raise ValueError("is not a list of names")
    return tuple(found for item in listed if item is not None and (found := name(str(item))))


def moments(text: str) -> tuple[datetime, datetime] | None:
    """The time read day first and month first, which are equal unless it is ambiguous. Without a zone it is UTC."""
    text = text.strip()
    if is_nothing(text):
        return None
    if _may_begin_with_year(text):
        raise ValueError("may have the year first or last. Write the year in full, as in 2026-03-14")
    try:
        readings = _readings(text)
        day_first, month_first = (at.astimezone(UTC) if at.tzinfo else at.replace(tzinfo=UTC) for at in readings)
    except (ValueError, OverflowError, OSError, Warning):
        raise ValueError("is not a date and time. Write it as 2026-03-14T09:30:00Z") from None
    return day_first, month_first


def _may_begin_with_year(text: str) -> bool:
    """26-03-14 may. No agent was tested in 2014, so 14-03-26 does not."""
    found = re.match(r"(\d\d)(?:[/. -]+(?:0?\d|1[0-2]|[^\W\d]+)[/. -]+|\d\d(?=\d\d))(\d\d?)(?![\d:])", text)
    return bool(found and int(found[1]) >= 20 and found[1] != found[2] and int(found[2]) <= 31)


def date_order(text: str) -> str | None:
    """What a date such as 14/03/2026 shows of the order of its day and month."""
    found = re.match(r"\s*(\d\d?)[/-](\d\d?)[/-]", text)
    return found and ("day first" if int(found[1]) > 12 else "month first" if int(found[2]) > 12 else None)


def _readings(text: str) -> tuple[datetime, datetime]:
    if re.fullmatch(r"\d{5}([.,]\d+)?", text):  # a spreadsheet counts days
        at = datetime(1899, 12, 30, tzinfo=UTC) + timedelta(seconds=round(float(text.replace(",", ".")) * 86400))
    elif found := re.fullmatch(r"(\d{10})(?:\.?(\d{3}|\d{6}|\d{9})|\.(\d+))?", text):  # seconds or their fractions
        at = datetime.fromtimestamp(float(f"{found[1]}.{found[2] or found[3] or 0}"), UTC)
    else:
        try:
            at = datetime.fromisoformat(text)
        except ValueError:
            return _spelled_readings(unicodedata.normalize("NFKC", text))
    return at, at


def _spelled_readings(text: str) -> tuple[datetime, datetime]:
    import warnings

    from dateutil import parser

    def read(day_first: bool, unsaid: int) -> datetime:
        with warnings.catch_warnings(action="error"):  # of a zone's name that it does not know
            return parser.parse(text, dayfirst=day_first, default=datetime(2000 + unsaid, unsaid, unsaid, tzinfo=UTC))

    text = re.sub(r"(\d{4})年(\d+)月(\d+)日", r"\1-\2-\3 ", text)
    text = re.sub(r"(?:GMT|UTC)(?=[+-])", " ", text)  # dateutil would turn the sign round, as POSIX does
    if read(False, 1) != read(False, 3):
        raise ValueError("a part of the date is missing")
    if re.match(r"\d{4}", text):
        return read(False, 1), read(False, 1)
    return read(True, 1), read(bool(re.match(r"\d+\.", text)), 1)  # no country puts the month first with full stops
