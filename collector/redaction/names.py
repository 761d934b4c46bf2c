"""Which names say that they hold a secret, judged by their words."""

import re
from functools import lru_cache
from typing import Literal

# "maybe": the word has an everyday meaning too. "key": only a value that looks random gives it away.
Secrecy = Literal["sure", "maybe", "key"]

_SURE = "password|passwd|passphrase|secret|apikey|authorization"
_MAYBE = "token|cookie|credential|auth|pass|pwd|jwt|bearer|sessid|authentication"
_KEY_OF = "api|access|secret|private|subscription|account|signing|encryption|master|auth|consumer|functions|ssh"
_TOKEN_OF = "access|refresh|auth|api|id|session|security|bearer"
_NO_KEY_OF = "cache|partition|sort|range|primary|foreign|idempotency|public|object|s3|row|lookup|project|issue|dedup"
_NO_TOKEN_OF = (
    "page|paging|pagination|next|prev|previous|continuation|continue|cursor|sync|starting|idempotency|request|"
    "cancellation|progress|max|min|num|per|first|last|eos|bos|pad|unk|stop|input|output"
)
_FILLER = "value|header|string|str|b64|base64|hash|prod|production|staging|dev|test|live|old|new|confirm|confirmation"
_IN_QUERY = "key|sig|signature|code|sas"

# Each such name holds one of these, which are quicker to look for than a pattern.
NAME_STEMS = f"{_MAYBE}|secret|{_IN_QUERY}".split("|")
# Matches, in lower case, the end of every name that `secrecy` knows. Python and Arrow read it alike.
NAME_ENDINGS = (
    rf"(?:(?:{_SURE}|cookie|credential)s?|{_MAYBE}|[a-z0-9][_. -]?keys?|(?:{_TOKEN_OF})[_.-]?tokens"
    rf"|(?:[?&;-]|u0026)(?:{_IN_QUERY}))"
    rf"(?:[_.-]*(?:{_FILLER}|[0-9])){{0,4}}[_.-]*"
)

_WORD = re.compile(r"[A-Z]+[0-9]*(?![a-z])|[A-Z]?[a-z]+[0-9]*|[0-9]+")
_TRAILING = re.compile(rf"(?:_(?:{_FILLER})|_?[0-9])+$")
_KINDS: list[tuple[re.Pattern[str], Secrecy | None]] = [
    (re.compile(rf"(?:{_SURE})s?$|(?:{_KEY_OF})_?keys?$|(?:^|_)(?:{_TOKEN_OF})_?tokens?$"), "sure"),
    (re.compile(rf"(?:^|_)(?:(?:{_NO_KEY_OF})_?key|(?:{_NO_TOKEN_OF})_?token)$"), None),
    (re.compile(rf"(?:^|_)(?:{_MAYBE}|cookies|credentials)$|(?:token|sessid)$"), "maybe"),
    (re.compile(r"_key$"), "key"),
]
_SECRET_VARIABLE = re.compile(
    rf"(?:^|_)(?:[a-z0-9]*(?:key|token|secret|password)|(?:{_SURE}|credential|cookie)s?|{_MAYBE}|pat|dsn)[0-9]*(?:_|$)"
    r"|connection_?string|conn_?str"
)
_ABOUT_A_SECRET = re.compile(
    r"_(?:url|uri|endpoint|file|path|dir|sock|name|arn|type|mode|scope|region|limit|budget|count|ttl|method|provider)$"
    rf"|(?:^|_)(?:(?:{_NO_KEY_OF})_?key|(?:{_NO_TOKEN_OF})_?token)$|^(?:old)?pwd$"
)


def is_secret_variable(name: str) -> bool:
    """Whether an environment variable's name says that it holds a secret."""
    words = _words(name)
    if "webhook" in words or secrecy(name) == "sure" or words.endswith("primary_key"):  # Azure's word for one
        return True
    return bool(_SECRET_VARIABLE.search(words)) and not _ABOUT_A_SECRET.search(words)


@lru_cache(maxsize=4096)
def secrecy(name: str, in_query: bool = False) -> Secrecy | None:
    """Of an argument, a field or a header. The last word decides: `db_password` is one, `password_length` is not."""
    words = _TRAILING.sub("", _words(name[-80:]))
    if in_query and re.fullmatch(rf"(?:x_\w+_)?(?:{_IN_QUERY})", words):
        return "key" if words == "code" else "maybe"
    return next((kind for pattern, kind in _KINDS if pattern.search(words)), None)


def _words(name: str) -> str:
    return "_".join(_WORD.findall(name)).lower()
