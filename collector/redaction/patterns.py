"""Where text holds a secret: in a well-known shape, or after a name that says so. Each search takes linear time."""

import base64
import re
from collections.abc import Callable, Iterator

from regate.collector.redaction.names import secrecy

REDACTED = "[redacted]"

Span = tuple[int, int]

_SHORTEST_DOUBTFUL = 6  # of a value whose name has an everyday meaning too
_SHORTEST_RANDOM = 16
_LONGEST_DOUBTFUL = 200
_PREFIXED = "sk- sk_live_ sk_test_ rk_live_ whsec_ gsk_ xai- pplx- tvly- lsv2_ pcsk_ nvapi- r8_ pypi-AgE dop_v1_"
_PREFIXED += " shpat_ ya29. GOCSPX- hvs. xapp- ATATT"
# Each shape with words of which it must hold one, since looking for those is many times faster than the pattern.
_SHAPES = [
    (hints.split("|"), pattern)
    for hints, pattern in [
        ("AKIA|ASIA", r"\bA[KS]IA[0-9A-Z]{16}\b"),
        ("ABSK|bedrock-api-key-", r"\b(?:ABSK|bedrock-api-key-)[A-Za-z0-9+/=]{40,}"),
        (
            _PREFIXED.replace(" ", "|"),
            rf"(?:\b|(?<=\\[nrt]))(?:{'|'.join(map(re.escape, _PREFIXED.split()))})"
            r"(?=[\w-]{0,200}\d)[A-Za-z0-9_-]{20,}",
        ),
        ("ghp_|gho_|ghu_|ghs_|ghr_|github_pat_", r"\b(?:gh[pousr]|github_pat)_\w{20,}"),
        ("npm_", r"\bnpm_[A-Za-z0-9]{36}"),
        ("%3D|%3d", r"(?i)(?:(?<=key%3D)|(?<=token%3D)|(?<=secret%3D)|(?<=password%3D))(?:[\w.~-]|%(?!26)){6,}"),
        ("glpat-", r"\bglpat-[\w-]{20,}"),
        ("xox", r"\bxox[abeprs]-[A-Za-z0-9-]{10,}"),
        ("hooks.slack.com", r"(?<=hooks\.slack\.com/services/)[\w/]{20,}"),
        ("/api/webhooks/", r"(?<=/api/webhooks/)\d{15,22}/[\w-]{30,}"),
        ("AIza", r"\bAIza[A-Za-z0-9_-]{35}"),
        ("SG.", r"\bSG\.[\w-]{22}\.[\w-]{43}"),
        ("hf_", r"\bhf_[A-Za-z0-9]{30,}"),
        ("eyJ", r"(?<![\w-])eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*"),
        ("earer ", r"(?<=[Bb]earer )(?=[\w.~+/-]{0,200}\d|\w{20})[\w.~+/-]{12,}=*"),
        # A URL's user and password, which is no port and may hold / or @. Then a token in the user's place.
        ("://", r"(?<=://)[^\s/:\"\[]{0,200}+:(?!\d{1,5}[/?#,'])[^\s@\"]{1,400}+(?:@[^\s/@\",']{0,99}+){0,9}(?=@)"),
        ("://", r"(?<=://)(?=[\w.~%+=-]{0,200}\d|[\w-]{20})[\w.~%+=-]{8,400}+(?=:?@)"),
        ("curl ", r"(?:(?<= -u )|(?<= -u ['\"])|(?<= --user ))[^\s:'\"]{1,200}+:[^\s'\"\\]+"),
        ("PRIVATE KEY", r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[\w\s+/=\\:,]*(?:-----END [A-Z ]{0,20}KEY-----)?"),
    ]
]
SHAPE_HINTS = ["Basic ", *dict.fromkeys(hint for hints, _ in _SHAPES for hint in hints)]
_ANY_HINT = re.compile("|".join(map(re.escape, SHAPE_HINTS)))
_BASIC = re.compile(r"(?<=Basic )(?:[A-Za-z0-9+/]{4})++(?:[A-Za-z0-9+/]{2,3}=*)?")

# What follows a name that has a value, or at least a flag's. Python and Arrow read it alike.
AFTER_NAME = r"""(?:\\*["']|[ \t]*[:=>]| [^ ]{0,24}[0-9])"""
_QUOTE = r"""\\{0,63}+["']"""  # JSON or a repr inside another puts backslashes before its quotes
_NAME = re.compile(
    rf"""(?<![\w.-])(?P<name>(?P<flag>--)?[\w.-]{{1,120}}+)(?P<quote>{_QUOTE})?
    (?: (?P<sign>\]?[ \t]{{0,40}}+(?::=|=>|=(?!=)|:(?!:|//)))[ \t]{{0,40}}+
      | (?(quote),\s{{0,40}}+{_QUOTE}[Vv]alue{_QUOTE}:\s?|(?!))
      | (?P<beside>(?(quote),\ ?(?=b?{_QUOTE})|(?(flag)\ (?!-)|>)))
    )""",
    re.VERBOSE,
)
_OPENING = re.compile(rf"(?:SecretStr\(|b)?({_QUOTE})")
_QUOTES = re.compile(r"""(?<!\\)(\\*+)(["'])(?!\w)""")
_AFTER_STRING = re.compile(rf"$|[)\]}}]|, ?{_QUOTE}")
_IN_BRACKETS = re.compile(rf"[\[\]{{}}()]|{_QUOTE}")
_SCHEME = re.compile(r"(?:bearer|basic|token|bot|api-?key|key|negotiate) +", re.IGNORECASE)
_BARE = re.compile(r"""(?:[^\s"'\\,;<]|,(?=\w))+""")
_IN_QUERY = re.compile(r"""[^\s"'\\&#<>]+""")
_COOKIES = re.compile(r"""[^\s"'\\;=]+=[^\s"'\\;]*(?:; ?[^\s"'\\;=]+=[^\s"'\\;]*)*""")
_UP_TO_SEMICOLON = re.compile(r"""[^;"'\\\n]{1,128}(?=;)""")
_LINE_END = re.compile(r"[ \t]*(?:$|[\r\n]|\\+n)")
_PLAIN = re.compile(r"[A-Z]?[a-z]{1,15}(?:[ _-][a-z]{1,15}){0,2}")
_NOTHING = re.compile(r"null|none|true|false|undefined|\**|\$\{?\w+\}?|\[redacted\]?", re.IGNORECASE)


def is_plain(text: str) -> bool:
    """A word or three, such as `postgres`, which ordinary text and names hold too."""
    return bool(_PLAIN.fullmatch(text))


def looks_random(text: str, shortest: int = _SHORTEST_RANDOM) -> bool:
    return len(text) >= shortest and " " not in text and any(map(str.isdigit, text)) and any(map(str.isalpha, text))


def is_secret(name: str, value: str | None, in_query: bool = False) -> bool:
    """Whether this value is a secret, given its name. None stands for a list or a mapping."""
    kind = secrecy(name, in_query)
    if kind == "key":
        return value is not None and looks_random(value) and "." not in value
    if kind == "maybe" and value is not None:
        return len(value) >= _SHORTEST_DOUBTFUL and not (name.lower() == "pwd" and value.startswith("/"))
    return kind is not None


def shapes(text: str) -> Iterator[Span]:
    if not _ANY_HINT.search(text):
        return
    for hints, shape in _SHAPES:
        if any(hint in text for hint in hints):
            yield from (found.span() for found in re.finditer(shape, text))
    for found in _BASIC.finditer(text) if "Basic " in text else ():
        decoded = base64.b64decode(found[0] + "==").decode("latin-1")
        if ":" in decoded and decoded.isascii() and decoded.isprintable():
            yield found.span()


def named_values(text: str, declared: Callable[[str], bool]) -> Iterator[Span]:
    """In JSON or a repr at any depth, YAML, XML, headers, queries, connection strings and command lines."""
    at = 0
    while found := _NAME.search(text, at):
        at = found.end()
        name, before = _name(found)
        in_query = before in ("?", "&") or text.endswith("&amp;", 0, found.start())
        if not ((sure := declared(name)) or secrecy(name, in_query)):
            continue
        is_element = found["beside"] == ">" and before == "<"
        if found["beside"] and not (found["quote"] or is_element or found["flag"]):
            continue
        if text.startswith(("[", "{", "("), at) and not text.startswith(REDACTED, at):
            if found["beside"] or not (sure or is_secret(name, None)):
                continue
            inside, end = _bracketed(text, at)
            yield from inside or ([(at + 1, end - 1)] if found["sign"] == "=" and end > at + 2 else [])
            at = end
            continue
        # What may turn out to be no secret is searched again, so only its start is read, or time would be quadratic.
        doubtful = found["beside"] or (not sure and (secrecy(name, in_query) == "key" or name.lower() == "pwd"))
        start, end, quoted = _value(text, at, at + _LONGEST_DOUBTFUL if doubtful else len(text), name, in_query)
        value = text[start:end]
        if _NOTHING.fullmatch(value) or not (sure or is_secret(name, value, in_query)):
            continue
        if found["beside"] and not is_element and not looks_random(value, _SHORTEST_DOUBTFUL):
            continue  # a list of fields, or a flag without a value
        in_prose = not quoted and not found["quote"] and (found["sign"] or "").endswith(":") and is_plain(value)
        if (
            in_prose
            and not re.search("[_-]", name)
            and not (_LINE_END.match(text, end) and (sure or secrecy(name) == "sure"))
        ):
            continue  # "Forgot your password: click here"
        if doubtful:
            end = _value(text, at, len(text), name, in_query)[1]
        yield start, end
        at = end


def _name(found: re.Match[str]) -> tuple[str, str]:
    """The name, and the character before it."""
    name, before = found["name"], found.string[max(0, found.start() - 4) : found.start()]
    if before.endswith("\\"):  # an & as JSON may escape it, or the n of a line break
        return (name[5:], "&") if name.startswith("u0026") else (name[1:], " ")
    return (f"api {name}", " ") if before.lower() == "api " else (name, before[-1:])


def _value(text: str, at: int, limit: int, name: str, in_query: bool) -> tuple[int, int, bool]:
    """Its start and end, and whether it is in quotes. A scheme such as Bearer is no part of it."""
    if opening := _OPENING.match(text, at):
        end = _closing(text, opening.end(), limit, opening[1])
        scheme = _SCHEME.match(text, opening.end(), end)
        return (scheme or opening).end(), end, True
    start = scheme.end() if (scheme := _SCHEME.match(text, at)) else at
    whole = _COOKIES.match(text, start, limit) if "cookie" in name.lower() and not in_query else None
    if name.lower() in ("password", "pwd") and text.endswith(f";{name}=", 0, at):  # a connection string allows spaces
        whole = _UP_TO_SEMICOLON.match(text, start, limit)
    bare = whole or (_IN_QUERY if in_query else _BARE).match(text, start, limit)
    return start, start + len(bare[0].rstrip(".)]}") if bare else ""), False


def _closing(text: str, start: int, limit: int, quote: str) -> int:
    """Where the string ends, which for one that was cut short is the limit."""
    escapes = len(quote) - 1
    for found in _QUOTES.finditer(text, start, limit):
        more = len(found[1]) - escapes  # those of an escaped quote, or of a string that ends in a backslash
        if found[2] == quote[-1] and (
            more == 0 or (more > 0 and more % (2 * escapes + 2) == 0 and _AFTER_STRING.match(text, found.end()))
        ):
            return found.end() - len(quote)
    return min(limit, len(text))


def _bracketed(text: str, at: int) -> tuple[list[Span], int]:
    """The strings of a list or a mapping other than its keys, and where it ends."""
    strings, depth = list[Span](), 0
    while found := _IN_BRACKETS.search(text, at):
        at = found.end()
        if found[0] in "[{(":
            depth += 1
        elif found[0] in "]})":
            if not (depth := depth - 1):
                return strings, at
        else:
            end = _closing(text, at, len(text), found[0])
            if end > at and not text.startswith(":", end + len(found[0])):
                strings.append((at, end))
            at = end + len(found[0])
    return strings, len(text)
